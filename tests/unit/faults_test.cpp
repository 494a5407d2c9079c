// Rounds that do not succeed: timeouts, aborts, the roll call and bad arguments.
#include <gtest/gtest.h>

#include <set>

#include "reports.hpp"
#include "variants.hpp"

namespace muster::seam {
namespace {

using detail::MonitorPage;
using detail::StallEntry;
using Faults = OnEachVariant;

constexpr Timeout limit = Timeout::milliseconds(5);
constexpr Status aborted = StatusCode::aborted;
constexpr Status bad_argument = StatusCode::bad_argument;

/// Whether following `blamed` from `rank` ends at `culprit`.
bool leads_to(const std::vector<int>& blamed, int rank, int culprit) {
  for (std::size_t hop = 0; hop < blamed.size() && rank >= 0 && rank != culprit; ++hop) {
    rank = blamed[rank];
  }
  return rank == culprit;
}

/// Runs the ranks other than `absent` as far as they can get, so that what a wait reports after
/// this does not depend on how fast they are.
void advance_without(Cluster& cluster, const std::set<int>& absent, Fence fence,
                     const Target& target = {}) {
  for (int pass = 0; pass < 6; ++pass) {
    for (int rank = 0; rank < cluster.layout().ranks; ++rank) {
      if (absent.contains(rank)) continue;
      const auto barrier = cluster.open({rank}, target);
      if (pass == 0) {
        EXPECT_TRUE(barrier->arrive(Order::acq_rel, fence));
      }
      EXPECT_EQ(barrier->wait(Order::acq_rel, Timeout::nanoseconds(0)).code(),
                StatusCode::timed_out);
    }
    while (!cluster.fabric().idle()) cluster.fabric().step();
  }
}

TEST_P(Faults, EveryThreadGetsTheSameTimeoutAndItLeadsToTheAbsentRank) {
  constexpr int threads = 5;
  Cluster cluster(layout(4));
  advance_without(cluster, {2}, fence());
  std::vector<std::vector<Status>> statuses(4, std::vector<Status>(threads));
  cluster.launch(1, threads, [&](const Place& place) {
    if (place.rank == 2) return;
    statuses[place.rank][place.coop.rank()] = wait(*cluster.open(place), limit);
  });

  std::vector<int> blamed(4, -1);
  for (const int rank : {0, 1, 3}) {
    EXPECT_EQ(statuses[rank][0].code(), StatusCode::timed_out);
    EXPECT_EQ(statuses[rank], std::vector<Status>(threads, statuses[rank][0]));
    blamed[rank] = statuses[rank][0].late_rank();
  }
  const Layout& shape = cluster.layout();
  const bool one_step =
      shape.fan_out != 2 && !shape.compact && (shape.lsa_size == 1 || shape.lsa_size == 4);
  for (const int rank : {0, 1, 3}) {
    EXPECT_TRUE(one_step ? blamed[rank] == 2 : leads_to(blamed, rank, 2)) << "rank " << rank;
  }
  check_rounds(cluster, 2, 2, {.index = 1});
}

TEST_P(Faults, ATimeoutComesNoSoonerThanItsLimit) {
  Cluster cluster(layout(2));
  const auto barrier = cluster.open({0});
  const Clock::time_point start = Clock::now();
  EXPECT_EQ(sync(*barrier, Timeout::milliseconds(30)), Status(StatusCode::timed_out, 1));
  EXPECT_GE(Clock::now() - start, std::chrono::milliseconds(30));
}

TEST_P(Faults, AWaitThatTimedOutResumesAndLaterRoundsStayInStep) {
  for (const bool reopen : {false, true}) {
    Cluster cluster(layout(6));
    Slots slots(6, 2);
    Tally timed_out;
    cluster.launch(1, 2, [&](const Place& place) {
      auto barrier = cluster.open(place);
      if (place.rank == 1) timed_out.await(5 * 2);
      slots.write(place, 1);
      Status status = sync(*barrier, limit);
      if (place.rank != 1) {
        EXPECT_EQ(status.code(), StatusCode::timed_out);
        EXPECT_EQ(arrive(*barrier), bad_argument);
        timed_out.add();
      }
      await("a retried wait", [&] {
        if (reopen) barrier = cluster.open(place);
        if (status.code() == StatusCode::timed_out) status = wait(*barrier, limit);
        return status.code() != StatusCode::timed_out;
      });
      EXPECT_TRUE(status);
      slots.check(place, 1);
    });
    check_rounds(cluster, 2, 3);
  }
}

TEST_P(Faults, AnAbortEndsEveryWaitForARankThatLeft) {
  for (const Timeout timeout : {Timeout{}, Timeout::seconds(3600)}) {
    Cluster cluster(layout(4));
    Slots slots(4, 2);
    Tally waiting;
    cluster.launch(1, 2, [&](const Place& place) {
      const auto barrier = cluster.open(place);
      round_check(*barrier, slots, place, 1);
      if (place.rank == 3) {
        waiting.await(3 * 2);
        be_late();
        for (int rank = 0; rank < 3; ++rank) Cpu::store_relaxed(&cluster.monitor(rank).abort, 1U);
        return;
      }
      waiting.add();
      EXPECT_EQ(sync(*barrier, timeout), aborted);
      EXPECT_EQ(wait(*barrier), aborted);
      EXPECT_EQ(sync(*cluster.open(place)), aborted);
    });
  }
}

TEST_P(Faults, AnAbortOutranksATimeoutAndLastsWhenTheLateRankComes) {
  Cluster cluster(layout(2));
  cluster.monitor(0).abort = 1;
  EXPECT_EQ(sync(*cluster.open({0}), Timeout::nanoseconds(0)), aborted);
  EXPECT_TRUE(arrive(*cluster.open({1})));
  while (!cluster.fabric().idle()) cluster.fabric().step();
  EXPECT_EQ(wait(*cluster.open({0})), aborted);
}

TEST_P(Faults, AStalledWaitReportsWhileItSpinsAndWithdrawsWhenItEnds) {
  Cluster cluster(layout(4));
  const Target target{.index = 3};
  advance_without(cluster, {3}, fence(), target);
  for (int rank = 0; rank < 3; ++rank) cluster.monitor(rank).stall_ticks = 2;
  cluster.launch(1, 1, [&](const Place& place) {
    const auto barrier = cluster.open(place, target);
    if (place.rank != 3) {
      EXPECT_TRUE(wait(*barrier));
      return;
    }
    std::vector<int> blamed(4, -1);
    for (int rank = 0; rank < 3; ++rank) {
      const MonitorPage& page = cluster.monitor(rank);
      await("a report", [&] { return Cpu::load_relaxed(&page.posted) != 0; });
      EXPECT_EQ(late_ranks(page).size(), 1U) << "rank " << rank;
      for (const std::uint64_t key : report_keys(page)) {
        EXPECT_EQ(static_cast<int>(StallEntry::label(key).kind),
                  static_cast<int>(cluster.layout().kind));
        EXPECT_EQ(StallEntry::label(key).index, 3U);
        blamed[rank] = StallEntry::late_rank(key);
      }
    }
    for (int rank = 0; rank < 3; ++rank) EXPECT_TRUE(leads_to(blamed, rank, 3)) << "rank " << rank;
    EXPECT_TRUE(sync(*barrier));
  });
  for (int rank = 0; rank < 4; ++rank) EXPECT_TRUE(report_keys(cluster.monitor(rank)).empty());
}

TEST_P(Faults, BadArgumentsAreRefusedAndChangeNothing) {
  Cluster cluster(layout(4));
  const std::vector<std::uint32_t> before = cluster.snapshot();
  const auto expect_refused = [&](const Place& place, const Target& target) {
    const auto barrier = cluster.open(place, target);
    ASSERT_FALSE(barrier->valid());
    EXPECT_EQ(arrive(*barrier), bad_argument);
    EXPECT_EQ(wait(*barrier), bad_argument);
    EXPECT_EQ(sync(*barrier), bad_argument);
  };
  expect_refused({1}, {.index = 4});
  expect_refused({1}, {.index = ~0U});
  expect_refused({1}, {.team = declared_team(0), .hierarchy = declared_hierarchy(0)});
  expect_refused({1}, {.team = Team{-1}, .hierarchy = Hierarchy{-1}});
  Block block;
  expect_refused({1, 0, Coop(block, 2, 2)}, {});
  if (const int contexts = cluster.layout().gin_contexts; contexts > 0) {
    expect_refused({1}, {.context = GinContext{contexts}});
    expect_refused({1}, {.context = GinContext{-2}});
  }

  const auto barrier = cluster.open({1});
  EXPECT_EQ(barrier->arrive(Order{4}, fence()), bad_argument);
  EXPECT_EQ(barrier->sync(Order::acq_rel, Fence{8}, limit), bad_argument);
  EXPECT_EQ(cluster.snapshot(), before);
  EXPECT_TRUE(cluster.fabric().idle());
}

TEST_P(Faults, CallsOutOfTurnAreRefusedAndTheRoundGoesOn) {
  for (const int threads : {2, 4}) {  // with a thread for each member, GIN takes its shortcut
    Cluster cluster(layout(4));
    Slots slots(4, threads);
    cluster.launch(1, threads, [&](const Place& place) {
      const auto barrier = cluster.open(place);
      EXPECT_EQ(wait(*barrier), bad_argument);
      if (place.rank == 2) be_late();
      slots.write(place, 1);
      EXPECT_TRUE(arrive(*barrier));
      // Ranks differ in their number, or signals sent in error would cancel out.
      for (int call = 0; call <= place.rank; ++call) EXPECT_EQ(arrive(*barrier), bad_argument);
      EXPECT_EQ(sync(*barrier), bad_argument);
      EXPECT_EQ(sync(*cluster.open(place)), bad_argument);
      EXPECT_EQ(barrier->wait(Order{4}, {}), bad_argument);
      EXPECT_TRUE(wait(*barrier));
      slots.check(place, 1);
      EXPECT_EQ(wait(*barrier), bad_argument);
    });
    check_rounds(cluster, 2, 2);
  }
}

INSTANTIATE_TEST_SUITE_P(, Faults, testing::ValuesIn(variants()),
                         testing::PrintToStringParamName());

/// Lets `rank` wait until its monitor has named `expected`, and then aborts it.
void expect_report(Cluster& cluster, int rank, const std::set<int>& expected,
                   const Target& target = {}) {
  const auto wait = [&] { return cluster.open({rank}, target)->wait(Order::acq_rel, {}); };
  EXPECT_EQ(named_in_roll_call(cluster.monitor(rank), wait), expected) << "rank " << rank;
}

TEST(RollCall, AtTwoByTwoEachSurvivorNamesTheAbsentRankOrOneThatDoes) {
  Cluster cluster({.kind = Kind::hierarchical, .lsa_size = 2, .gin_contexts = 1});
  advance_without(cluster, {3}, Fence::none);
  expect_report(cluster, 0, {1});
  expect_report(cluster, 1, {3});
  expect_report(cluster, 2, {3});
}

TEST(RollCall, NamesEveryLateMemberOfAStridedTeamByWorldRank) {
  for (Layout layout : {Layout{.ranks = 8}, Layout{.ranks = 8, .multimem = true},
                        Layout{.kind = Kind::gin, .ranks = 8, .gin_contexts = 1}}) {
    layout.declared_teams = {{1, 2, 4}};
    Cluster cluster(layout);
    const Target target{.team = declared_team(0)};
    advance_without(cluster, {0, 2, 4, 6, 1, 7}, Fence::none, target);
    expect_report(cluster, 3, {1, 7}, target);
  }
}

TEST(RollCall, AnEntryHoldsTheEpochAndHowLongTheWaitHasLasted) {
  Cluster cluster({.ranks = 2, .epoch = 41});
  advance_without(cluster, {1}, Fence::none);
  expect_report(cluster, 0, {1});
  const StallEntry& entry = *cluster.monitor(0).entry({detail::WaitKind::lsa, 0, 0}, 0);
  EXPECT_EQ(entry.epoch_and_ticks >> 32, 42U);
  EXPECT_GE(static_cast<std::uint32_t>(entry.epoch_and_ticks), cluster.monitor(0).stall_ticks);
}

TEST(RollCall, NothingIsWrittenBeforeTheThresholdOrBehindSomebodyElsesAbortFlag) {
  Cluster cluster({.ranks = 3});
  cluster.monitor(1).stall_ticks = 1;
  cluster.monitor(1).signature = 0;
  cluster.launch(1, 1, [&](const Place& place) {
    if (place.rank == 2) return;
    const Status status =
        cluster.open(place)->sync(Order::acq_rel, Fence::none, Timeout::milliseconds(200));
    EXPECT_EQ(status.code(), StatusCode::timed_out);
    EXPECT_EQ(cluster.monitor(place.rank).posted, 0U);
  });
}

TEST(RollCall, AKeyHoldsTheLargestOfEachField) {
  using detail::Label;
  for (const int rank : {-1, 0, Status::max_ranks - 1}) {
    const std::uint64_t key =
        StallEntry::make_key({detail::WaitKind::flag, Label::unnumbered, Label::max_index}, rank);
    EXPECT_EQ(StallEntry::label(key).kind, detail::WaitKind::flag);
    EXPECT_EQ(StallEntry::label(key).team, Label::unnumbered);
    EXPECT_EQ(StallEntry::label(key).index, Label::max_index);
    EXPECT_EQ(StallEntry::late_rank(key), rank);
  }
}

TEST(Timeouts, TheLowestOfSeveralLateRanksIsNamed) {
  for (const int threads : {1, 2, 7}) {
    Cluster cluster({.ranks = 8});
    advance_without(cluster, {3, 4, 6}, Fence::none);
    cluster.launch(1, threads, [&](const Place& place) {
      if (place.rank != 5) return;
      EXPECT_EQ(cluster.open(place)->wait(Order::acq_rel, limit), Status(StatusCode::timed_out, 3));
    });
  }
}

TEST(Timeouts, KeepAFraction) {
  EXPECT_EQ(Timeout::seconds(0.5).in_nanoseconds(), 500'000'000U);
  EXPECT_EQ(Timeout::milliseconds(0.3).in_nanoseconds(), 300'000U);
  EXPECT_EQ(Timeout::microseconds(1.5F).in_nanoseconds(), 1500U);
  EXPECT_EQ(Timeout::seconds(0.0).in_nanoseconds(), 0U);
  EXPECT_FALSE(Timeout::seconds(1e300).limited());
}

TEST(Timeouts, ANegativeCountIsNoLimit) {
  EXPECT_FALSE(Timeout::milliseconds(-1).limited());
  EXPECT_FALSE(Timeout::milliseconds(-1.0).limited());
  EXPECT_FALSE(Timeout::nanoseconds(-5.0).limited());
  EXPECT_FALSE(Timeout::nanoseconds(std::int64_t{-5}).limited());
  EXPECT_FALSE(Timeout::seconds(-0.001F).limited());
}

TEST(Teams, ANegativePositionIsNoBuiltInTeam) {
  for (const int position : {-1, -2, -3}) {
    EXPECT_LT(static_cast<int>(declared_team(position)), 0);
    EXPECT_LT(static_cast<int>(declared_hierarchy(position)), 0);
  }
}

TEST(Timeouts, OneTooLongToAddToAClockIsNoLimit) {
  EXPECT_FALSE(Timeout::nanoseconds(~std::uint64_t{0} - 1).limited());
  EXPECT_FALSE(Timeout::seconds(std::uint64_t{1} << 40).limited());
  EXPECT_EQ(Timeout::seconds(3).in_nanoseconds(), 3'000'000'000U);
}

}  // namespace
}  // namespace muster::seam
