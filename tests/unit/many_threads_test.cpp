// Teams and coops with more threads than ThreadSanitizer follows in good time.
#include <gtest/gtest.h>

#include <utility>

#include "variants.hpp"

namespace muster::seam {
namespace {

using ManyThreads = OnEachVariant;

TEST_P(ManyThreads, ACoopServesATeamLargerThanItself) {
  for (const auto& [ranks, threads] : {std::pair{4, 1}, {33, 1}, {33, 3}, {72, 1}, {72, 3}}) {
    Cluster cluster(layout(ranks));
    check_rounds(cluster, threads, 1);
  }
}

INSTANTIATE_TEST_SUITE_P(, ManyThreads, testing::ValuesIn(variants()),
                         testing::PrintToStringParamName());

using ManyThreadsOnLsa = OnEachVariant;

TEST_P(ManyThreadsOnLsa, AWarpServesATeamLargerThanItself) {
  for (const int ranks : {33, 72}) {
    Cluster cluster(layout(ranks));
    check_rounds(cluster, 32, 1);
  }
}

TEST_P(ManyThreadsOnLsa, EachOf128ThreadsIsToldWhichRankIsLate) {
  Cluster cluster(layout(4));
  for (const int rank : {0, 1, 3}) EXPECT_TRUE(arrive(*cluster.open({rank})));
  cluster.launch(1, 128, [&](const Place& place) {
    if (place.rank == 2) return;
    EXPECT_EQ(wait(*cluster.open(place), Timeout::milliseconds(50)),
              Status(StatusCode::timed_out, 2));
  });
  check_rounds(cluster, 128, 1, {.index = 1});
}

INSTANTIATE_TEST_SUITE_P(, ManyThreadsOnLsa, testing::Values(variants()[0], variants()[1]),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace muster::seam
