// The grid barrier: every CTA of every rank, within one LSA team and across several.
#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <random>

#include "muster/detail/grid_protocol.hpp"
#include "reports.hpp"
#include "transfers.hpp"
#include "variants.hpp"

namespace muster::seam {
namespace {

using namespace std::chrono_literals;
using detail::Refusal;
using testing::ElementsAre;

constexpr Timeout limit = Timeout::milliseconds(2);
constexpr Timeout at_once = Timeout::nanoseconds(0);

std::vector<Variant> grid_variants() {
  constexpr Kind grid = Kind::grid;
  return {{"one_team", {.kind = grid}, Fence::all},
          {"two_teams", {.kind = grid, .gin_contexts = 2}},
          {"two_teams_fenced", {.kind = grid, .gin_contexts = 1}, Fence::all},
          {"compact_fenced", {.kind = grid, .gin_contexts = 1, .compact = true}, Fence::all},
          {"rails_multimem",
           {.kind = grid, .multimem = true, .gin_contexts = 1, .fan_out = 2, .rail_only = true},
           Fence::get}};
}

Layout teams(int count, int size, int contexts) {
  return {.kind = Kind::grid, .ranks = count * size, .lsa_size = size, .gin_contexts = contexts};
}

/// A CTA of one thread, for tests that play each CTA in turn.
std::unique_ptr<Barrier> cta(Cluster& cluster, int rank, int block = 0, int blocks = 1) {
  return cluster.open({rank, block, {}, blocks});
}

void arrive_in_turn(Cluster& cluster, int rank, int blocks, Fence fence = Fence::none) {
  for (int block = 0; block < blocks; ++block) {
    ASSERT_TRUE(cta(cluster, rank, block, blocks)->arrive(Order::acq_rel, fence));
  }
}

/// Slots, with a row for each CTA of each rank.
class GridSlots {
 public:
  GridSlots(const Grids& grids, int threads)
      : grids_(grids), slots_(std::reduce(grids.begin(), grids.end()), threads) {}

  int number(const Place& place) const {
    return std::reduce(grids_.begin(), grids_.begin() + place.rank, place.block);
  }
  void write(const Place& place, int round) { slots_.write({number(place), 0, place.coop}, round); }
  void check(const Place& place, int round) const { slots_.check(place, round); }

 private:
  Grids grids_;
  Slots slots_;
};

/// One launch of round checks, in each of which another CTA is late.
void check_grids(Cluster& cluster, const Grids& grids, int threads, int rounds, Fence fence,
                 const Target& target = {}) {
  GridSlots slots(grids, threads);
  const int ctas = std::reduce(grids.begin(), grids.end());
  cluster.launch(grids, threads, [&](const Place& place) {
    const auto barrier = cluster.open(place, target);
    for (int round = 1; round <= rounds; ++round) {
      if (slots.number(place) == (round + threads) % ctas) be_late();
      slots.write(place, round);
      EXPECT_TRUE(barrier->sync(Order::acq_rel, fence, {}));
      slots.check(place, round);
      EXPECT_TRUE(barrier->arrive(Order::release, fence));
      EXPECT_TRUE(barrier->wait(Order::acquire, {}));
    }
  });
}

/// Within one LSA team, rounds are plain where the crew has a thread for each rank.
using Grid = OnEachVariant;

TEST_P(Grid, EveryCtaSeesEveryOtherThoughGridsDifferAndChange) {
  Cluster cluster(layout(4));
  std::mt19937 random(3);  // NOLINT(bugprone-random-generator-seed): a failure must repeat
  for (int launch = 0; launch < scaled(4); ++launch) {
    Grids grids(4);
    for (int& blocks : grids) blocks = 1 + static_cast<int>(random() % 3);
    check_grids(cluster, grids, std::array{1, 2, Crew::width + 1, 1}[launch % 4], 3, fence());
  }
}

TEST_P(Grid, RoundsStayApartWhenTheCountsWrap) {
  for (const std::uint32_t epoch : {0x7FFFFFFEU, 0xFFFFFFFEU}) {
    Layout wrapping = layout(2);
    wrapping.epoch = epoch;
    Cluster cluster(wrapping);
    check_grids(cluster, {3, 2}, 2, 3, fence());
  }
}

TEST_P(Grid, AnyGridMayArriveAndExitAndAnotherMayWaitTwice) {
  Cluster cluster(layout(4));
  for (int round = 1; round <= 3; ++round) {
    const int late = round;
    for (int rank = 0; rank < 4; ++rank) {
      if (rank != late) arrive_in_turn(cluster, rank, round == 2 ? 1 : 40 + rank, fence());
    }
    Slots slots(4, Crew::width);
    Grids grids(4, 2);
    grids[late] = 1;
    cluster.launch(grids, Crew::width, [&](const Place& place) {
      const auto barrier = cluster.open(place);
      if (place.rank == late) {
        be_late();
        slots.write(place, round);
        EXPECT_TRUE(arrive(*barrier));
      }
      EXPECT_TRUE(wait(*barrier));
      slots.check(place, round, {late, 1, 1});
      EXPECT_TRUE(wait(*barrier, at_once));
    });
  }
}

TEST_P(Grid, EveryCtaTimesOutWithoutALateRankAndResumesWhenItComes) {
  Cluster cluster(layout(4));
  const Grids grids{2, 2, 1, 3};
  GridSlots slots(grids, Crew::width);
  Tally timed_out;
  cluster.launch(grids, Crew::width, [&](const Place& place) {
    if (place.rank == 1) timed_out.await(6 * Crew::width);
    slots.write(place, 1);
    const auto barrier = cluster.open(place);
    Status status = sync(*barrier, limit);
    if (place.rank != 1) {
      EXPECT_EQ(status.code(), StatusCode::timed_out);
      EXPECT_TRUE(barrier->in_round());
      EXPECT_EQ(sync(*barrier, limit), StatusCode::bad_argument);
      EXPECT_EQ(arrive(*barrier), StatusCode::bad_argument);
      timed_out.add();
    }
    await("a retried wait", [&] {
      if (status.code() == StatusCode::timed_out) status = wait(*cluster.open(place), limit);
      return status.code() != StatusCode::timed_out;
    });
    EXPECT_TRUE(status);
    slots.check(place, 1);
  });
  check_grids(cluster, {1, 2, 2, 1}, 1, 2, fence());
}

TEST_P(Grid, ALaunchThatFollowsAFailedWaitIsRefusedUntilAnyGridHasWaited) {
  Cluster cluster(layout(4));
  const auto launch = [&](const Grids& grids, const auto& kernel) {
    cluster.launch(grids, Crew::width, [&](const Place& place) { kernel(*cluster.open(place)); });
  };
  const Grids early{2, 0, 2, 2};
  launch(early,
         [](auto& barrier) { EXPECT_EQ(sync(barrier, limit).code(), StatusCode::timed_out); });
  launch(early, [](auto& barrier) { EXPECT_EQ(sync(barrier, limit), StatusCode::bad_argument); });
  cluster.launch({1, 1, 1, 1}, Crew::width, [&](const Place& place) {
    const auto barrier = cluster.open(place);
    EXPECT_TRUE(place.rank == 1 ? sync(*barrier) : wait(*barrier));
  });
  launch({2, 2, 2, 2}, [](auto& barrier) { EXPECT_TRUE(sync(barrier)); });
}

TEST_P(Grid, ARankThatLacksCtasOfItsOwnNamesItselfAndItsPeerNamesIt) {
  Cluster cluster(layout(4));
  const auto first = cta(cluster, 3, 0, 2);
  EXPECT_EQ(sync(*first, limit), Status(StatusCode::timed_out, 3)) << "though rank 2 is late too";
  EXPECT_EQ(cluster.monitor(3).failed_wait.label().kind, detail::WaitKind::grid);
  EXPECT_THAT(named_in_roll_call(cluster.monitor(3), [&] { return wait(*first); }), ElementsAre(3));

  for (int rank = 0; rank < 3; ++rank) arrive_in_turn(cluster, rank, 2, fence());
  const auto peer = cta(cluster, 2, 1, 2);
  EXPECT_EQ(wait(*peer, limit), Status(StatusCode::timed_out, 3));
  EXPECT_THAT(named_in_roll_call(cluster.monitor(2), [&] { return wait(*peer); }), ElementsAre(3));
}

TEST_P(Grid, AnAbortEndsTheWaitOfEveryCta) {
  Cluster cluster(layout(4));
  Tally waiting;
  cluster.launch({2, 3, 2, 1}, 2, [&](const Place& place) {
    if (place.rank == 3) {
      waiting.await(7 * 2);
      be_late();
      for (int rank = 0; rank < 3; ++rank) Cpu::store_relaxed(&cluster.monitor(rank).abort, 1U);
      return;
    }
    waiting.add();
    EXPECT_EQ(sync(*cluster.open(place)), StatusCode::aborted);
  });
}

TEST_P(Grid, AFinalTimeoutEndsTheWaitOfEveryCta) {
  Layout final_layout = layout(4);
  final_layout.final_timeouts = true;
  Cluster cluster(final_layout);
  cluster.launch({2, 2, 1, 0}, 1, [&](const Place& place) {
    const Status status = sync(*cluster.open(place), place.rank == 2 ? limit : Timeout{});
    EXPECT_EQ(status.code(), place.rank == 2 ? StatusCode::timed_out : StatusCode::broken);
  });
}

TEST_P(Grid, ACtaThatArrivesTwiceIsRefusedAndDoesNotStandInForAnother) {
  for (const int threads : {1, Crew::width}) {
    Cluster cluster(layout(2));
    const auto in_second_cta = [&](const std::function<void(Barrier&)>& act) {
      cluster.launch({2, 0}, threads, [&](const Place& place) {
        if (place.block == 1) act(*cluster.open(place));
      });
    };
    in_second_cta([](Barrier& barrier) { EXPECT_TRUE(arrive(barrier)); });
    const std::vector<std::uint32_t> before = cluster.snapshot();
    in_second_cta([](Barrier& barrier) {
      EXPECT_EQ(arrive(barrier), StatusCode::bad_argument);
      EXPECT_EQ(sync(barrier, limit), StatusCode::bad_argument);
    });
    EXPECT_EQ(cluster.monitor(0).refusal.refusal(), Refusal::round_open);
    EXPECT_TRUE(cluster.snapshot() == before);
    cluster.launch({2, 1}, threads, [&](const Place& place) {
      const auto barrier = cluster.open(place);
      EXPECT_TRUE(place.block == 1 ? wait(*barrier) : sync(*barrier));
    });
    check_grids(cluster, {2, 1}, threads, 1, fence());
  }
}

TEST_P(Grid, ASessionThatHasArrivedMustWaitThoughItsGridIsWhole) {
  for (const int threads : {1, Crew::width}) {
    Cluster cluster(layout(2));
    cluster.launch({1, 1}, threads, [&](const Place& place) {
      const auto barrier = cluster.open(place);
      EXPECT_TRUE(arrive(*barrier));
      EXPECT_EQ(arrive(*barrier), StatusCode::bad_argument);
      EXPECT_EQ(sync(*barrier, limit), StatusCode::bad_argument);
      EXPECT_TRUE(wait(*barrier));
    });
    EXPECT_EQ(cluster.monitor(0).refusal.refusal(), Refusal::round_open);
    check_grids(cluster, {1, 1}, threads, 1, fence());
  }
}

TEST_P(Grid, BadArgumentsAreRefusedWithTheirCauseAndChangeNothing) {
  Cluster cluster(layout(2));
  detail::MonitorPage& page = cluster.monitor(0);
  const std::vector<std::uint32_t> before = cluster.snapshot();
  const auto expect_unusable = [&](const Place& place, const Target& target, Refusal cause) {
    const auto barrier = cluster.open(place, target);
    ASSERT_FALSE(barrier->valid());
    EXPECT_EQ(cause_of(arrive(*barrier), page), cause);
    EXPECT_EQ(cause_of(wait(*barrier, limit), page), cause);
    EXPECT_EQ(cause_of(sync(*barrier, limit), page), cause);
  };
  constexpr int most = detail::GridRecord::max_ctas;
  Block block;
  expect_unusable({0}, {.index = 1}, Refusal::barrier);
  expect_unusable({0}, {.index = ~0U}, Refusal::barrier);
  expect_unusable({0}, {.hierarchy = declared_hierarchy(0)}, Refusal::barrier);
  expect_unusable({0, 0, Coop(block, 2, 2)}, {}, Refusal::coop);
  expect_unusable({0, most, {}, most + 1}, {}, Refusal::grid);
  if (const int contexts = cluster.layout().gin_contexts; contexts > 0) {
    expect_unusable({0}, {.context = GinContext{contexts}}, Refusal::barrier);
  }
  EXPECT_EQ(cause_of(cta(cluster, 0)->arrive(Order{4}, fence()), page), Refusal::order);
  EXPECT_EQ(cause_of(cta(cluster, 0)->sync(Order::acq_rel, Fence{8}, limit), page), Refusal::fence);

  for (const int exited : {1, Crew::width}) {
    const auto kernel = [&](const Place& place) {
      EXPECT_EQ(sync(*cluster.open(place), limit), StatusCode::bad_argument);
      EXPECT_EQ(arrive(*cluster.open(place)), StatusCode::bad_argument);
    };
    cluster.launch({1, 0}, Crew::width + 1, kernel, [=](int thread) { return thread >= exited; });
    EXPECT_EQ(std::exchange(page.refusal, {}).refusal(), Refusal::partial_coop);
  }
  EXPECT_TRUE(cluster.snapshot() == before);

  EXPECT_FALSE(arrive(*cta(cluster, 0, 0, most + 1)));
  EXPECT_THAT(numbers_of(page), testing::Pair(most + 1, most));
  EXPECT_TRUE(arrive(*cta(cluster, 0, most - 1, most)));
}

INSTANTIATE_TEST_SUITE_P(, Grid, testing::ValuesIn(grid_variants()),
                         testing::PrintToStringParamName());

TEST(GridTeams, AThreadServesSeveralMembersOfATeamLargerThanItsCrew) {
  Cluster cluster(teams(1, Crew::width + 2, 0));
  for (const int threads : {1, Crew::width}) {
    check_grids(cluster, {1, 2, 1, 1, 1, 2}, threads, 8 / threads, Fence::none);
  }
}

TEST(GridTeams, AnOpenRoundHoldsUpNoOtherIndex) {
  Layout layout = teams(2, 2, 1);
  layout.grid_barriers = 2;
  Cluster cluster(layout);
  arrive_in_turn(cluster, 0, 2);
  arrive_in_turn(cluster, 1, 1);
  EXPECT_EQ(cta(cluster, 0)->wait(Order::acq_rel, limit), Status(StatusCode::timed_out, 2));
  check_grids(cluster, {2, 1, 1, 2}, 1, 2, Fence::none, {.index = 1});
  EXPECT_EQ(cta(cluster, 0)->wait(Order::acq_rel, limit), Status(StatusCode::timed_out, 2));
}

TEST(GridTeams, AnLsaTeamMeetsAloneWithNoSignalAndApartFromTheWorldsOpenRound) {
  Cluster cluster(teams(2, 2, 1));
  const Target lsa{.hierarchy = Hierarchy::lsa};
  EXPECT_TRUE(cta(cluster, 0, 0, 2)->arrive(Order::acq_rel, Fence::none));
  check_grids(cluster, {2, 3, 0, 0}, 2, 3, Fence::all, lsa);
  EXPECT_EQ(cluster.fabric().signals_from(0), 0);
  EXPECT_EQ(cluster.open({3}, lsa)->sync(Order::acq_rel, Fence::none, limit),
            Status(StatusCode::timed_out, 2));
  EXPECT_EQ(cta(cluster, 0, 0, 2)->wait(Order::acq_rel, limit), Status(StatusCode::timed_out, 0));
}

TEST(GridTeams, SeveralWithoutGinHaveNoBarrierOfTheWorld) {
  Cluster cluster(teams(2, 2, 0));
  EXPECT_FALSE(cta(cluster, 0)->valid());
  check_grids(cluster, {0, 0, 1, 2}, 1, 1, Fence::none, {.hierarchy = Hierarchy::lsa});
}

TEST(GridOrders, EachWaitsForEveryCtaAndOnlyTheCrewFencesAsItAsks) {
  for (const Order order : {Order::relaxed, Order::acquire, Order::release, Order::acq_rel}) {
    Cluster cluster(teams(1, 2, 0));
    constexpr int threads = Crew::width + 1;
    std::atomic<int> arrivals = 0;
    cluster.launch({2, 1}, threads, [&](const Place& place) {
      if (place.block == 1 && place.coop.rank() == Crew::width) be_late();
      arrivals.fetch_add(1);
      EXPECT_TRUE(cluster.open(place)->sync(order, Fence::all, {}));
      EXPECT_EQ(arrivals.load(), 3 * threads);
      const bool in_crew = place.coop.rank() < Crew::width;
      EXPECT_EQ(Cpu::fences().releases, in_crew && detail::has(order, Order::release) ? 1 : 0);
      EXPECT_EQ(Cpu::fences().acquires > 0, in_crew && detail::has(order, Order::acquire));
    });
  }
}

TEST(GridOrders, ARelaxedLeaderPassesOnWhatTheOtherCtasReleased) {
  Cluster cluster(teams(2, 1, 1));
  int data = 0;
  cluster.launch({2, 1}, 1, [&](const Place& place) {
    const auto barrier = cluster.open(place);
    if (place.block == 1) {
      be_late();
      data = 1;
      EXPECT_TRUE(barrier->arrive(Order::release, Fence::none));
    } else if (place.rank == 0) {
      EXPECT_TRUE(barrier->sync(Order::relaxed, Fence::none, {}));
    } else {
      EXPECT_TRUE(barrier->sync(Order::acquire, Fence::none, {}));
      EXPECT_EQ(data, 1);
    }
  });
}

TEST(GridNetwork, ARankSignalsOnceInARoundHoweverManyCtasItHas) {
  Cluster cluster(teams(2, 2, 1));
  check_grids(cluster, {4, 1, 2, 3}, 1, 3, Fence::none);
  for (int rank = 0; rank < 4; ++rank) EXPECT_EQ(cluster.fabric().signals_from(rank), 2 * 3);
}

TEST(GridNetwork, OneTeamNeedsItOnlyForAFence) {
  Cluster cluster(teams(1, 2, 1));
  check_grids(cluster, {2, 1}, 1, 1, Fence::none);
  EXPECT_EQ(cluster.fabric().signals_from(0), 0);
  check_grids(cluster, {2, 1}, 1, 1, Fence::put);
  EXPECT_GT(cluster.fabric().signals_from(0), 0);
  check_grids(cluster, {1, 2}, 1, 1, Fence::none);
}

TEST(GridNetwork, ThePutFenceCoversTheLatePutsOfEveryCta) {
  for (const Layout& layout : {teams(2, 2, 2), teams(1, 2, 2)}) {
    Cluster cluster(layout);
    constexpr int ctas = 3;
    for (int late = 0; late < ctas; ++late) {
      Landings landings(ctas, layout.ranks);
      cluster.launch(ctas, 1, [&](const Place& place) {
        if (place.block == late) be_late();
        for (int peer = 0; peer < layout.ranks; ++peer) {
          cluster.fabric().put({place.rank, peer, place.block % 2},
                               landings.word(place.block, peer, place.rank), 1,
                               place.block == late ? 2ms : 0ms);
        }
        EXPECT_TRUE(cluster.open(place)->sync(Order::relaxed, Fence::put, {}));
        for (const int window : {place.rank, place.rank ^ 1}) {
          for (int put = 0; put < ctas * layout.ranks; ++put) {
            EXPECT_EQ(landings.word(put % ctas, window, put / ctas)[0], 1U);
          }
        }
      });
    }
  }
}

TEST(GridNetwork, TheGetFenceCoversTheLateGetsOfACtaThatHasExited) {
  for (const Layout& layout : {teams(2, 1, 2), teams(1, 2, 2)}) {
    Cluster cluster(layout);
    Landings landings(1, 2);
    cluster.launch(3, 2, [&](const Place& place) {
      const auto word = landings.word(0, place.rank, 0);
      const auto barrier = cluster.open(place);
      if (place.block == 2) {
        be_late();
        if (place.coop.rank() == 1) cluster.fabric().get({place.rank, 1, 1}, word, 1, 3ms);
        EXPECT_TRUE(barrier->arrive(Order::relaxed, Fence::get));
        return;
      }
      EXPECT_TRUE(barrier->sync(Order::relaxed, Fence::get, {}));
      EXPECT_EQ(word[0], 1U);
    });
  }
}

TEST(GridNetwork, ThePutFenceIsRefusedWithoutStrongSignals) {
  Layout layout = teams(2, 1, 1);
  layout.strong_signals = false;
  Cluster cluster(layout);
  EXPECT_EQ(cause_of(cta(cluster, 0)->arrive(Order::acq_rel, Fence::put), cluster.monitor(0)),
            Refusal::fence);
}

TEST(GridNetwork, AfterATimeoutAnyCtaTakesTheBatonAndNoneSignalsAgain) {
  Cluster cluster(teams(2, 1, 1));
  arrive_in_turn(cluster, 0, 3);
  cluster.launch({3, 0}, 2, [&](const Place& place) {
    EXPECT_EQ(cluster.open(place)->wait(Order::acq_rel, limit), Status(StatusCode::timed_out, 1));
  });
  Slots slots(2, 1);
  cluster.launch({3, 1}, 1, [&](const Place& place) {
    const auto barrier = cluster.open(place);
    if (place.rank == 1) {
      be_late();
      slots.write(place, 1);
      EXPECT_TRUE(barrier->arrive(Order::acq_rel, Fence::none));
    } else if (place.block != 2) {
      return;
    }
    EXPECT_TRUE(barrier->wait(Order::acq_rel, {}));
    slots.check(place, 1, {1, 1, 1});
  });
  EXPECT_TRUE(cta(cluster, 0, 0, 3)->wait(Order::acq_rel, at_once));
  EXPECT_EQ(cluster.fabric().signals_from(0), 1);
}

TEST(GridNetwork, ARoundThatHasNotCrossedItCannotBeLeftBehind) {
  Cluster cluster(teams(2, 1, 1));
  const auto expect_refused = [&] {
    EXPECT_EQ(cause_of(cta(cluster, 0)->arrive(Order::acq_rel, Fence::none), cluster.monitor(0)),
              Refusal::round_open);
  };
  arrive_in_turn(cluster, 0, 2);
  expect_refused();
  EXPECT_EQ(cta(cluster, 0)->wait(Order::acq_rel, limit), Status(StatusCode::timed_out, 1));
  expect_refused();
  arrive_in_turn(cluster, 1, 1);
  cluster.launch(1, 1, [&](const Place& place) {
    EXPECT_TRUE(cluster.open(place)->wait(Order::acq_rel, {}));
  });
  check_grids(cluster, {2, 2}, 1, 1, Fence::none);
}

}  // namespace
}  // namespace muster::seam
