// Signals, gets and flushes, from the templates and from C. The barrier tests cover plain puts.
#include <gmock/gmock.h>

#include "muster/muster.cuh"
#include "support/ranks.hpp"

extern "C" const unsigned long long test_gin_abi_kernel[];

namespace muster::test {
namespace {

__global__ void pass_around(DeviceComm comm, Symmetric<std::uint32_t> words,
                            std::uint32_t* results) {
  const int next = (comm.rank() + 1) % comm.size();
  const int previous = (comm.rank() + comm.size() - 1) % comm.size();
  const Timeout limit = Timeout::seconds(10);
  const Gin gin(Cta{}, comm, GinContext{1});

  *words.local() = comm.rank() + 1;
  std::uint32_t failed = gin.put_signal(next, words + 1, words, 1, 0, 5).bits();
  failed |= gin.wait_signal(0, 5, limit, previous).bits();
  results[0] = words.local()[1];
  failed |= gin.get(previous, words + 2, words, 1).bits();
  failed |= gin.flush(limit).bits();
  results[1] = words.local()[2];
  failed |= gin.signal(previous, 0, 2).bits();
  failed |= gin.wait_signal(0, 7, limit, next).bits();
  results[2] = failed;
  results[3] = gin.wait_signal(1, 1, Timeout::milliseconds(1), previous).bits();
  results[4] = gin.signal(comm.size(), 0).bits();
  results[5] = gin.signal(next, 2).bits();
  results[6] = Gin(Cta{}, comm, GinContext{2}).flush().bits();
}

void expect_ring(
    const std::function<void(const Rank&, const Comm&, const Buffer<std::uint32_t>&)>& launch) {
  if (lsa_team_size() == 0) GTEST_SKIP() << "needs --lsa-team-size";
  run_ranks(4, [&](const Rank& rank) {
    const Comm comm(rank.nccl, {.gin_contexts = 2, .gin_signals = 2});
    const Buffer<std::uint32_t> words = comm.allocate<std::uint32_t>(16);
    launch(rank, comm, words);
    const int previous = (rank.rank + 3) % 4;
    const std::uint32_t refused = Status(StatusCode::bad_argument).bits();
    EXPECT_THAT(rank.read(words.data() + 8, 7),
                testing::ElementsAre(previous + 1, previous + 1, 0,
                                     Status(StatusCode::timed_out, previous).bits(), refused,
                                     refused, refused));
    rank.finish();
  });
}

TEST(Gin, TheTemplatesPassDataRoundARing) {
  expect_ring([](const Rank& rank, const Comm& comm, const Buffer<std::uint32_t>& words) {
    rank.launch(pass_around, 1, 64, comm.device(), words.device(), words.data() + 8);
  });
}

TEST(Gin, TheBitcodePassesDataRoundARing) {
  cudaKernel_t kernel = find_kernel(test_gin_abi_kernel, "pass_around");
  expect_ring([kernel](const Rank& rank, const Comm& comm, const Buffer<std::uint32_t>& words) {
    using Signature = void(std::uint64_t, ncclWindow_t, std::uint32_t*);
    rank.launch(reinterpret_cast<Signature*>(kernel), 1, 64, comm.device_handle(), words.window(),
                words.data() + 8);
  });
}

}  // namespace
}  // namespace muster::test
