// NCCL chooses its plugin once, so each of these tests runs in a process of its own.
#include <cstdlib>

#include "muster/muster.hpp"
#include "support/errors.hpp"
#include "support/ranks.hpp"

namespace muster::test {
namespace {

void in_new_process_with_teams_of_two(void (*body)()) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto child = [body] {
    unsetenv("NCCL_RMA_PLUGIN");
    setenv("NCCL_LSA_TEAM_SIZE", "2", 1);
    setenv("NCCL_IB_DISABLE", "1", 1);
    body();
    std::_Exit(testing::Test::HasFailure() ? 1 : 0);
  };
  EXPECT_EXIT(child(), testing::ExitedWithCode(0), "");
}

void expect_working_barrier(const Rank& rank, GinConnections gin) {
  const Comm comm(rank.nccl);
  EXPECT_EQ(comm.gin(), gin);
  comm.stream_barrier(rank.stream, {.timeout = Timeout::seconds(10)});
  rank.finish();
  EXPECT_TRUE(comm.stream_status());
}

TEST(EnableTransport, GivesGinToTheFirstCommunicator) {
  in_new_process_with_teams_of_two([] {
    enable_transport();
    run_ranks(4, [](const Rank& rank) { expect_working_barrier(rank, GinConnections::full); });
  });
}

TEST(EnableTransport, IsNamedAsTheRemedyAndExplainedWhenLate) {
  in_new_process_with_teams_of_two([] {
    run_ranks(2, [](const Rank& rank) { expect_working_barrier(rank, GinConnections::none); });
    run_ranks(4, [](const Rank& rank) {
      expect_error(MUSTER_ERROR_UNSUPPORTED, "NCCL_RMA_PLUGIN=muster",
                   [&] { const Comm comm(rank.nccl); });
    });
    enable_transport();
    run_ranks(4, [](const Rank& rank) {
      expect_error(MUSTER_ERROR_UNSUPPORTED, "came too late", [&] { const Comm comm(rank.nccl); });
    });
  });
}

}  // namespace
}  // namespace muster::test
