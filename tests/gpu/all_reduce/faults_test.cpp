// An all-reduce that a rank stays away from, and calls that cannot work.
#include <gmock/gmock.h>

#include <algorithm>
#include <chrono>
#include <stdexcept>
#include <thread>

#include "rig.hpp"

namespace muster::test {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr int ranks = 4;
constexpr int absent = 2;
constexpr std::size_t count = 2000;

std::vector<Kernel> kernels() {
  if (lsa_team_size() != 0 && lsa_team_size() < ranks) return {Kernel::hierarchical};
  return {Kernel::flag_in_data, Kernel::one_shot, Kernel::two_shot};
}

/// In teams of two, rank 1 waits for rank 3, which waits for the absent rank.
int awaited_by(int rank) { return lsa_team_size() == 2 && rank == 1 ? 3 : absent; }

void enqueue(const Rig& rig, Kernel kernel) {
  rig.reduce(rig.rank.stream, rig.at<float>(0), rig.at<float>(0), count, Op::sum, {kernel});
}

TEST(AllReduceFaults, ATimeoutNamesTheLateRankAndIsFinal) {
  for (const Kernel kernel : kernels()) {
    run_ranks(ranks, [&](const Rank& rank) {
      SCOPED_TRACE(name(kernel));
      const Rig rig(rank, count * sizeof(float), {.timeout = Timeout::milliseconds(300)});
      if (rank.rank != absent) enqueue(rig, kernel);
      rank.finish();
      if (rank.rank == absent) return;
      const int late = awaited_by(rank.rank);
      EXPECT_EQ(rig.reduce.status().bits(), Status(StatusCode::timed_out, late).bits());
      EXPECT_THAT([&] { enqueue(rig, kernel); },
                  ThrowsMessage<std::runtime_error>(HasSubstr("rank " + std::to_string(late))));
    });
  }
}

TEST(AllReduceFaults, AStalledKernelAnswersTheRollCallAndEndsOnAbort) {
  for (const Kernel kernel : kernels()) {
    run_ranks(ranks, [&](const Rank& rank) {
      SCOPED_TRACE(name(kernel));
      const Rig rig(rank, count * sizeof(float), patient,
                    {.stall_seconds = 0.02, .print_stalls = false});
      if (rank.rank == absent) return;
      enqueue(rig, kernel);
      const auto named = [&] {
        return std::ranges::count(rig.comm.roll_call(), awaited_by(rank.rank), &Stall::late_rank) >
               0;
      };
      for (int tries = 0; tries < 400 && !named(); ++tries) std::this_thread::sleep_for(10ms);
      EXPECT_TRUE(named());
      rig.comm.abort();
      check(cudaStreamSynchronize(rank.stream));
      EXPECT_EQ(rig.reduce.status().code(), StatusCode::aborted);
    });
  }
}

TEST(AllReduceFaults, BadCallsAreRefusedWithTheirCause) {
  run_ranks(ranks, [](const Rank& rank) {
    const Rig rig(rank, count * sizeof(float));
    const auto refused = [](const char* cause) {
      return ThrowsMessage<std::invalid_argument>(HasSubstr(cause));
    };
    EXPECT_THAT([&] { rig.reduce(rank.stream, rig.at<float>(0), rig.at<float>(4), 2); },
                refused("overlap"));
    EXPECT_THAT([&] { rig.reduce(rank.stream, Symmetric<float>(), rig.at<float>(0), 2); },
                refused("no window"));
    EXPECT_THAT([&] { all_reduce::AllReduce(rig.comm, {.first_barrier = 60}).status(); },
                refused("need 76 barriers"));
    rank.rendezvous();
    enqueue(rig, Kernel::automatic);
    rank.finish();
    EXPECT_EQ(rig.reduce.status().bits(), 0U);
  });
}

}  // namespace
}  // namespace muster::test
