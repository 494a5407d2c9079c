// Rounds that succeed: nobody leaves early, and what was written before the barrier is visible.
#include <gtest/gtest.h>

#include <array>
#include <random>

#include "variants.hpp"

namespace muster::seam {
namespace {

using Rounds = OnEachVariant;

TEST_P(Rounds, DataIsVisibleWhicheverRankIsLate) {
  for (const int ranks : {1, 2, 3, 6}) {
    Cluster cluster(layout(ranks));
    check_rounds(cluster, 3, ranks + 1);
  }
}

TEST_P(Rounds, TwoIndicesStayInStepUnderRandomDelays) {
  for (const int ranks : {4, 8}) {
    Cluster cluster(layout(ranks));
    std::vector<Slots> slots(2, Slots(ranks, 2));
    cluster.launch(2, 2, [&](const Place& place) {
      std::minstd_rand random(1 + place.rank * 4 + place.block * 2 + place.coop.rank());
      const auto barrier = cluster.open(place, {.index = static_cast<std::uint32_t>(place.block)});
      for (int round = 1, last = scaled(40); round <= last; ++round) {
        if (random() % 16 == 0) std::this_thread::sleep_for(Fabric::Delay(random() % 300));
        round_check(*barrier, slots[place.block], place, round);
      }
    });
  }
}

TEST_P(Rounds, NobodyLeavesEarlyWhenTheEpochWraps) {
  for (const std::uint32_t epoch : {0x7FFFFFFDU, 0xFFFFFFFDU}) {
    for (const int ranks : {3, 4}) {
      Layout wrapping = layout(ranks);
      wrapping.epoch = epoch;
      Cluster cluster(wrapping);
      check_rounds(cluster, 1, 8);
    }
  }
}

TEST_P(Rounds, EachLaunchWaitsThoughNoSessionIsClosed) {
  Cluster cluster(layout(4));
  for (const int threads : {2, 1, 5}) check_rounds(cluster, threads, 1);
}

TEST_P(Rounds, ANewSessionForEachCallStaysInStep) {
  Cluster cluster(layout(4));
  Slots slots(4, 3);
  cluster.launch(1, 3, [&](const Place& place) {
    for (int round = 1, last = scaled(12); round <= last; ++round) {
      if (place.rank == round % 4) be_late();
      slots.write(place, round);
      EXPECT_TRUE(arrive(*cluster.open(place)));
      EXPECT_TRUE(wait(*cluster.open(place)));
      slots.check(place, round);
      EXPECT_TRUE(sync(*cluster.open(place)));
    }
  });
}

TEST_P(Rounds, ASessionWaitsAfterAnotherHasUsedItsIndex) {
  Cluster cluster(layout(4));
  Slots slots(4, 5);
  cluster.launch(1, 5, [&](const Place& place) {
    const auto outer = cluster.open(place);
    for (int round = 1; round <= 3; ++round) {
      if (place.rank == round) be_late();
      round_check(*outer, slots, place, round);
      // The helper is the whole coop, or one thread that is not in its crew.
      if (round == 2 && place.coop.rank() != 4) continue;
      const auto helper = cluster.open(round == 2 ? Place{place.rank} : place);
      for (int i = 0; i < round; ++i) EXPECT_TRUE(sync(*helper));
    }
  });
}

TEST_P(Rounds, ThreadsAtTheEndOfTheCoopMayHaveExited) {
  for (const int left : {1, 2, 6}) {
    Cluster cluster(layout(4));
    Slots slots(4, left);
    const auto kernel = [&](const Place& place) {
      const auto barrier = cluster.open(place);
      for (int round = 1; round <= 4; ++round) {
        if (place.rank == round - 1) be_late();
        round_check(*barrier, slots, place, round);
      }
    };
    cluster.launch(1, 8, kernel, [&](int thread) { return thread < left; });
  }
}

TEST_P(Rounds, ArriveDoesNotWaitForALateRank) {
  Cluster cluster(layout(4));
  Slots slots(4, 2);
  Tally arrived;
  cluster.launch(1, 2, [&](const Place& place) {
    const auto barrier = cluster.open(place);
    if (place.rank == 3) arrived.await(3 * 2);
    slots.write(place, 1);
    EXPECT_TRUE(arrive(*barrier));
    EXPECT_TRUE(barrier->in_round());
    arrived.add();
    EXPECT_TRUE(wait(*barrier));
    EXPECT_FALSE(barrier->in_round());
    slots.check(place, 1);
  });
}

TEST_P(Rounds, AnotherLaunchWithAnotherCoopMayWaitForAnArrive) {
  Cluster cluster(layout(6));
  Slots slots(6, 1);
  cluster.launch(1, 3, [&](const Place& place) {
    if (place.rank != 4) {
      EXPECT_TRUE(arrive(*cluster.open(place)));
    }
  });
  cluster.launch(1, 1, [&](const Place& place) {
    const auto barrier = cluster.open(place);
    EXPECT_EQ(barrier->in_round(), place.rank != 4);
    if (place.rank == 4) {
      be_late();
      slots.write(place, 1);
      EXPECT_TRUE(arrive(*barrier));
    }
    EXPECT_TRUE(wait(*barrier));
    slots.check(place, 1, {4, 1, 1});
  });
  check_rounds(cluster, 2, 2);
}

TEST_P(Rounds, AfterAWaitAnyOneThreadMayOpenTheIndex) {
  Cluster cluster(layout(4));
  Slots slots(4, 1);
  cluster.launch(1, 3, [&](const Place& place) {
    const auto barrier = cluster.open(place);
    EXPECT_TRUE(arrive(*barrier));
    EXPECT_TRUE(wait(*barrier));
    if (place.coop.rank() != 2) return;
    const Place alone{place.rank};
    if (place.rank == 1) be_late();
    round_check(*cluster.open(alone), slots, alone, 1);
  });
}

TEST_P(Rounds, RanksThatReleaseReachARankThatAcquires) {
  for (int reader = 0; reader < 6; ++reader) {
    // A late rank finds every flag raised, and with a thread for each it takes the shortcut.
    const int threads = reader % 2 == 0 ? 2 : 6;
    const int late = reader % 2 == 0 ? (reader + 3) % 6 : reader ^ 1;
    Cluster cluster(layout(6));
    Slots slots(6, threads);
    cluster.launch(1, threads, [&](const Place& place) {
      if (place.rank == late) be_late();
      slots.write(place, 1);
      const Order order = place.rank == reader ? Order::acquire : Order::release;
      EXPECT_TRUE(cluster.open(place)->sync(order, fence(), {}));
      if (place.rank == reader) slots.check(place, 1);
    });
  }
}

TEST_P(Rounds, AReleasingArrivePairsWithAnAcquiringWait) {
  Cluster cluster(layout(6));
  Slots slots(6, 2);
  cluster.launch(1, 2, [&](const Place& place) {
    const auto barrier = cluster.open(place);
    if (place.rank == 5) be_late();
    if (place.rank % 5 == 0) slots.write(place, 1);
    EXPECT_TRUE(barrier->arrive(place.rank % 5 == 0 ? Order::release : Order::relaxed, fence()));
    EXPECT_TRUE(barrier->wait(place.rank % 5 == 0 ? Order::relaxed : Order::acquire, {}));
    if (place.rank % 5 != 0) slots.check(place, 1, {0, 5, 2});
  });
}

TEST_P(Rounds, ARelaxedBarrierStillWaitsForEveryRank) {
  Cluster cluster(layout(6));
  std::atomic<int> arrivals = 0;
  cluster.launch(1, 2, [&](const Place& place) {
    const auto barrier = cluster.open(place);
    for (int round = 1; round <= 6; ++round) {
      if (place.rank == round % 6) be_late();
      arrivals.fetch_add(1);
      EXPECT_TRUE(barrier->sync(Order::relaxed, Fence::none, {}));
      EXPECT_GE(arrivals.load(), round * 6 * 2);
    }
    if (!cluster.layout().multimem) {
      EXPECT_EQ(Cpu::fences().releases + Cpu::fences().acquires, 0);
    } else if (place.coop.rank() == 0) {
      EXPECT_GE(Cpu::fences().releases, 6);
      EXPECT_GE(Cpu::fences().acquires, 6);
    }
  });
}

INSTANTIATE_TEST_SUITE_P(, Rounds, testing::ValuesIn(variants()),
                         testing::PrintToStringParamName());

TEST(Lsa, OnlyTheCrewFencesAndOnlyAsTheOrderAsks) {
  for (const Order order : {Order::acquire, Order::release, Order::acq_rel}) {
    Cluster cluster({.ranks = 3});
    cluster.launch(1, Crew::width + 3, [&](const Place& place) {
      EXPECT_TRUE(cluster.open(place)->sync(order, Fence::none, {}));
      const bool may_fence = place.coop.rank() < Crew::width;
      EXPECT_LE(Cpu::fences().releases, may_fence && order != Order::acquire ? 1 : 0);
      if (!may_fence || order == Order::release) {
        EXPECT_EQ(Cpu::fences().acquires, 0);
      }
    });
  }
}

TEST(Multimem, AFastRanksNextAddCarriesWhatASlowAddWouldHaveReleased) {
  for (const Order fast : {Order::relaxed, Order::acquire, Order::release}) {
    Cluster cluster({.ranks = 3, .multimem = true});
    Slots slots(3, 1);
    Tally read;
    cluster.launch(1, 1, [&](const Place& place) {
      const Order order = std::array{Order::release, fast, Order::acquire}[place.rank];
      const auto barrier = cluster.open(place);
      if (place.rank == 0) {
        be_late();
        slots.write(place, 1);
        // So rank 2 ends its first round on one add of its own and two of rank 1's.
        Cpu::delay_multicast([&] { read.await(1); });
      }
      EXPECT_TRUE(barrier->sync(order, Fence::none, {}));
      if (place.rank == 2) {
        slots.check(place, 1, {0, 1, 1});
        read.add();
      }
      EXPECT_TRUE(barrier->sync(order, Fence::none, {}));
    });
  }
}

TEST(Lsa, ARankThatHasArrivedHoldsNobodyUp) {
  for (const bool multimem : {false, true}) {
    Cluster cluster({.ranks = 3, .multimem = multimem});
    Slots slots(3, 1);
    Tally left;
    cluster.launch(1, 1, [&](const Place& place) {
      const auto barrier = cluster.open(place);
      slots.write(place, 1);
      EXPECT_TRUE(barrier->arrive(Order::acq_rel, Fence::none));
      if (place.rank == 0) left.await(2);
      EXPECT_TRUE(barrier->wait(Order::acq_rel, {}));
      left.add();
      slots.check(place, 1);
    });
  }
}

TEST(Teams, OverlappingStridedTeamsShareAnIndex) {
  const std::vector<Strided> teams{{0, 2, 4}, {0, 3, 3}, {1, 1, 5}, {7, -2, 4}};
  for (Layout layout : {Layout{.ranks = 8}, Layout{.ranks = 8, .multimem = true},
                        Layout{.kind = Kind::gin, .ranks = 8, .gin_contexts = 1, .fan_out = 3}}) {
    layout.declared_teams = teams;
    Cluster cluster(layout);
    std::vector<Slots> slots(teams.size(), Slots(8, 2));
    cluster.launch(static_cast<int>(teams.size()), 2, [&](const Place& place) {
      const Strided team = teams[place.block];
      const int member = (place.rank - team.first) / team.stride;
      const bool belongs =
          member >= 0 && member < team.size && team.first + member * team.stride == place.rank;
      const auto barrier = cluster.open(place, {.index = 1, .team = declared_team(place.block)});
      ASSERT_EQ(barrier->valid(), belongs);
      for (int round = 1; belongs && round <= 4 + place.block; ++round) {
        if (member == round % team.size) be_late();
        slots[place.block].write(place, round);
        EXPECT_TRUE(barrier->sync(Order::acq_rel, Fence::none, {}));
        slots[place.block].check(place, round, team);
        EXPECT_TRUE(barrier->sync(Order::acq_rel, Fence::none, {}));
      }
    });
  }
}

}  // namespace
}  // namespace muster::seam
