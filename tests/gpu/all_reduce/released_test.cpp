// The released all_reduce.hpp, which is a thin layer over the library.
#include <gmock/gmock.h>

#include <stdexcept>

#include "all_reduce.hpp"
#include "rig.hpp"

namespace muster::test {
namespace {

using all_reduce::Kernel;
using testing::Each;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr std::size_t count = 4097;

/// Collective, as is destroying it.
struct Released {
  explicit Released(const Rank& owner)
      : rank(owner),
        comm(rank.nccl, {.print_stalls = false}),
        buffer(comm.allocate<std::int32_t>(2 * count)),
        reduce(comm, {.timeout = patient().timeout}) {
    const std::vector<std::int32_t> values(count, rank.rank + 1);
    check(cudaMemcpyAsync(buffer.data(), values.data(), count * sizeof values[0], cudaMemcpyDefault,
                          rank.stream));
    rank.finish();
  }
  ~Released() { rank.finish(); }
  Released(const Released&) = delete;
  Released& operator=(const Released&) = delete;

  void enqueue(std::size_t elements = count, all_reduce::Op op = all_reduce::Op::sum,
               Kernel kernel = Kernel::automatic) const {
    reduce(rank.stream, buffer.device(), buffer.device() + count, elements, op, {kernel});
  }

  const Rank& rank;
  Comm comm;
  Buffer<std::int32_t> buffer;
  all_reduce::AllReduce reduce;
};

TEST(ReleasedAllReduce, EachOfItsKernelsStillReduces) {
  run_ranks(ranks, [](const Rank& rank) {
    const Released released(rank);
    std::vector kernels{Kernel::automatic, Kernel::flag_in_data, Kernel::one_shot,
                        Kernel::two_shot};
    if (released.comm.lsa_size() < ranks) kernels = {Kernel::automatic, Kernel::hierarchical};
    for (const Kernel kernel : kernels) {
      SCOPED_TRACE(name(kernel));
      for (const auto& [op, result] : {std::pair{all_reduce::Op::sum, 10},
                                       {all_reduce::Op::min, 1},
                                       {all_reduce::Op::max, 4}}) {
        released.enqueue(count, op, kernel);
        rank.finish();
        EXPECT_EQ(released.reduce.status().bits(), 0U);
        EXPECT_THAT(rank.read(released.buffer.data() + count, count), Each(result));
        rank.rendezvous();
      }
    }
  });
}

TEST(ReleasedAllReduce, BadCallsStillThrowInvalidArgument) {
  run_ranks(ranks, [](const Rank& rank) {
    const Released released(rank);
    const Symmetric<std::int32_t> start = released.buffer.device();
    const auto refused = [](const char* cause) {
      return ThrowsMessage<std::invalid_argument>(HasSubstr(cause));
    };
    EXPECT_THAT([&] { released.reduce(rank.stream, start, start + 1, 2); }, refused("overlap"));
    EXPECT_THAT([&] { released.reduce(rank.stream, {}, start, 2); }, refused("no window"));
    EXPECT_THAT([&] { released.reduce(rank.stream, start, start, 3 * count); }, refused("buffer"));
  });
}

TEST(ReleasedAllReduce, UnequalCountsFailOnEveryRankUntilAReset) {
  run_ranks(ranks, [](const Rank& rank) {
    const Released released(rank);
    released.enqueue(rank.rank == 1 ? count - 512 : count);
    rank.finish();
    EXPECT_THAT(released.reduce.status().code(),
                testing::AnyOf(StatusCode::mismatch, StatusCode::broken));
    EXPECT_THROW(released.enqueue(), std::runtime_error);
    rank.finish();
    released.comm.reset();
    rank.finish();
    released.enqueue();
    rank.finish();
    EXPECT_EQ(released.reduce.status().bits(), 0U);
    EXPECT_THAT(rank.read(released.buffer.data() + count, count), Each(10));
  });
}

}  // namespace
}  // namespace muster::test
