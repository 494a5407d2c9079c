// The network's messages: any order that GIN allows will do, and large teams need few.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <map>
#include <random>

#include "muster/detail/gin_schedule.hpp"
#include "transfers.hpp"
#include "variants.hpp"

namespace muster::seam {
namespace {

using detail::GinStep;

/// Plays rounds on one thread, so that a seed decides everything: which rank moves or which message
/// lands next, each round's fence, and the puts and gets before it. A rank's move is an arrive, or
/// a wait with no time, in a session of its own.
class Game {
 public:
  Game(const Layout& layout, std::vector<Fence> fences, bool transfers)
      : cluster_(layout),
        random_(layout.seed),
        fences_(std::move(fences)),
        transfers_(transfers),
        arrivals_(fences_.size()),
        rounds_(layout.ranks),
        puts_(transfers ? rounds() : 0, layout.ranks),
        gets_(transfers ? rounds() : 0, layout.ranks) {}

  void play() {
    const int ranks = cluster_.layout().ranks;
    const int straggler = pick(ranks);
    // Enough for thousands of times the moves that a round needs.
    for (long moves = 100'000L * ranks * rounds(); finished_ < ranks; --moves) {
      ASSERT_GT(moves, 0) << "deadlock";
      if (const int rank = pick(ranks); rank != straggler || pick(8) == 0) move(rank);
      for (int steps = pick(4); steps > 0; --steps) cluster_.fabric().step();
      if (testing::Test::HasFailure()) return;
    }
  }

  const Fabric& fabric() { return cluster_.fabric(); }

 private:
  int rounds() const { return static_cast<int>(fences_.size()); }
  int pick(int count) { return static_cast<int>(random_() % count); }

  bool on_one_rail(int a, int b) const { return (a - b) % cluster_.layout().lsa_size == 0; }
  bool connected(int a, int b) const { return !cluster_.layout().rail_only || on_one_rail(a, b); }

  void move(int rank) {
    const int round = rounds_[rank];
    if (round == rounds()) return;
    const auto barrier = cluster_.open({rank});
    if (!barrier->in_round()) {
      if (transfers_) post_transfers(rank, round);
      ++arrivals_[round];
      EXPECT_TRUE(barrier->arrive(Order::acq_rel, fences_[round]));
    } else if (const Status status = barrier->wait(Order::acq_rel, Timeout::nanoseconds(0))) {
      EXPECT_EQ(arrivals_[round], cluster_.layout().ranks) << "rank " << rank << " left early";
      if (transfers_) check_transfers(rank, round);
      if (++rounds_[rank] == rounds()) ++finished_;
    } else {
      EXPECT_EQ(status.code(), StatusCode::timed_out);
    }
  }

  void post_transfers(int rank, int round) {
    const int contexts = cluster_.layout().gin_contexts;
    for (int peer = 0; peer < cluster_.layout().ranks; ++peer) {
      if (!connected(rank, peer)) continue;
      cluster_.fabric().put({rank, peer, pick(contexts)}, puts_.word(round, peer, rank), 1);
      cluster_.fabric().get({rank, peer, pick(contexts)}, gets_.word(round, rank, peer), 1);
    }
  }

  /// A fence also covers what earlier rounds left in flight.
  void check_transfers(int rank, int round) {
    const Fence fence = fences_[round];
    const bool all_puts = fence == Fence::put || fence == Fence::all;
    const Strided windows = readable(cluster_.layout(), rank);
    for (int earlier = 0; earlier <= round; ++earlier) {
      for (int peer = 0; peer < cluster_.layout().ranks; ++peer) {
        if ((fence == Fence::get || fence == Fence::all) && connected(rank, peer)) {
          EXPECT_EQ(gets_.word(earlier, rank, peer)[0], 1U) << "get of rank " << rank;
        }
        for (int window = windows.first; window < windows.first + windows.size; ++window) {
          if (all_puts ? connected(peer, window)
                       : fence == Fence::rail_put && on_one_rail(peer, window)) {
            EXPECT_EQ(puts_.word(earlier, window, peer)[0], 1U) << "put to rank " << window;
          }
        }
      }
    }
  }

  Cluster cluster_;
  std::mt19937 random_;
  std::vector<Fence> fences_;
  bool transfers_;
  std::vector<int> arrivals_;  ///< in each round
  std::vector<int> rounds_;    ///< that each rank has finished
  int finished_ = 0;
  Landings puts_;
  Landings gets_;
};

/// Plays a game of random shape, and returns how many signals passed a put.
int play_random_game(std::uint32_t seed, bool strong_signals, const std::vector<Fence>& choices,
                     bool compact = false) {
  SCOPED_TRACE(testing::Message() << "seed " << seed);
  std::mt19937 random(seed);
  const auto up_to = [&](int most) { return 1 + static_cast<int>(random() % most); };
  const int teams = up_to(4);
  Layout layout = seed % 2 == 0 ? gin(teams + 1) : hierarchy(teams, up_to(3));
  layout.gin_contexts = up_to(3);
  layout.fan_out = std::array{0, 2, 3, 64}[random() % 4];
  layout.compact = compact;
  layout.rail_only = up_to(2) == 1;
  layout.multimem = up_to(2) == 1;
  layout.epoch = 0U - up_to(4);
  layout.strong_signals = strong_signals;
  layout.seed = seed;
  std::vector<Fence> fences(6);
  for (Fence& fence : fences) fence = choices[random() % choices.size()];
  Game game(layout, fences, true);
  game.play();
  return game.fabric().signals_past_puts();
}

TEST(Reordering, EachFenceHoldsWhenFencesChangeFromRoundToRound) {
  for (int seed = 0; seed < scaled(150) && !HasFailure(); ++seed) {
    play_random_game(seed, true,
                     {Fence::none, Fence::put, Fence::get, Fence::all, Fence::rail_put});
  }
}

TEST(Reordering, EachFenceHoldsInTheCompactLayout) {
  for (int seed = 0; seed < scaled(150) && !HasFailure(); ++seed) {
    play_random_game(seed, true, {Fence::none, Fence::put, Fence::get, Fence::all, Fence::rail_put},
                     /*compact=*/true);
  }
}

TEST(Reordering, NobodyLeavesEarlyWhenWeakSignalsPassPuts) {
  int signals_past_puts = 0;
  for (int seed = 0; seed < scaled(50) && !HasFailure(); ++seed) {
    signals_past_puts += play_random_game(seed, false, {Fence::none, Fence::get});
  }
  EXPECT_GT(signals_past_puts, 0);
}

/// The signals that each rank sends in a round.
int signals_per_round(Layout layout, Fence fence) {
  layout.barriers = 1;
  Game game(layout, {fence, fence}, false);
  game.play();
  for (int rank = 1; rank < layout.ranks; ++rank) {
    EXPECT_EQ(game.fabric().signals_from(rank), game.fabric().signals_from(0));
  }
  return game.fabric().signals_from(0) / 2;
}

TEST(Messages, TheRailFenceSignalsEachLsaTeamOnceAndTheFullFenceEachRank) {
  EXPECT_EQ(signals_per_round(hierarchy(3, 4), Fence::none), 2);
  EXPECT_EQ(signals_per_round(hierarchy(3, 4), Fence::rail_put), 2 + 1);  // and itself
  EXPECT_EQ(signals_per_round(hierarchy(3, 4), Fence::put), 12);
  EXPECT_EQ(signals_per_round(hierarchy(1, 4), Fence::none), 0);
}

TEST(Messages, OnlyAPutFenceOrNcclsHandlesSignalOnEveryContext) {
  Layout layout = gin(5, 3);
  EXPECT_EQ(signals_per_round(layout, Fence::get), 4);
  EXPECT_EQ(signals_per_round(layout, Fence::put), 5 * 3);
  layout.fan_out = 0;
  EXPECT_EQ(signals_per_round(layout, Fence::none), 4 * 3);
}

TEST(Messages, TheCompactLayoutRaisesOnlyItsCountersOnEveryContext) {
  Layout layout = hierarchy(3, 4, 2);
  layout.compact = true;
  EXPECT_EQ(signals_per_round(layout, Fence::get), 2);
  EXPECT_EQ(signals_per_round(layout, Fence::rail_put), 2 + 3 * 2);
  EXPECT_EQ(signals_per_round(layout, Fence::put), 2 + 2 + 12 * 2);
}

struct Cost {
  int ranks;
  int fan_out;
  int steps;
  int signals;
};

TEST(LogStep, LargeTeamsMeetWithFewSignals) {
  for (const Cost cost : {Cost{3, 2, 2, 2},
                          {17, 4, 3, 7},
                          {129, 2, 8, 8},
                          {333, 7, 3, 18},
                          {1023, 4, 5, 15},
                          {1024, 2, 10, 10}}) {
    Layout layout = gin(cost.ranks);
    layout.fan_out = cost.fan_out;
    EXPECT_EQ(signals_per_round(layout, Fence::none), cost.signals) << cost.ranks << " ranks";
  }
}

/// Follows one member through its steps. The schedule is the same for all, turned by their rank, so
/// a sender has heard from as many members behind it as this one has.
Cost follow_schedule(int ranks, int fan_out) {
  const detail::Members members{ranks, ranks / 2, 0, 1};
  Cost cost{ranks, fan_out, 0, 0};
  std::vector<int> slots;
  int heard = 1;  // itself, and an unbroken run of the members behind it
  for (bool last = false; !last; ++cost.steps) {
    const GinStep step = GinStep::logarithmic(members, fan_out, cost.steps);
    const int heard_before = heard;
    for (int peer = 0; peer < step.peers(); ++peer, ++cost.signals) {
      const int distance = (members.rank - step.sender(peer) + ranks) % ranks;
      EXPECT_LE(distance, heard);
      heard = std::max(heard, distance + heard_before);
      const GinStep senders =
          GinStep::logarithmic({ranks, step.sender(peer), 0, 1}, fan_out, cost.steps);
      EXPECT_EQ(senders.receiver(peer), members.rank);
      EXPECT_EQ(senders.slot_out(peer), step.slot_in(peer));
      slots.push_back(step.slot_in(peer));
    }
    last = step.last();
  }
  EXPECT_GE(heard, ranks) << ranks << " ranks, fan-out " << fan_out;
  // The slots follow those of the direct barrier, and none has two senders.
  EXPECT_EQ(slots.front(), ranks);
  EXPECT_EQ(std::ranges::adjacent_find(slots, std::greater_equal{}), slots.end());
  EXPECT_EQ(slots.back() + 1, GinStep::signal_count(ranks, fan_out));
  return cost;
}

TEST(LogStep, EveryMemberHearsFromAllInLogarithmicallyManySteps) {
  for (const int fan_out : {2, 3, 8, 32}) {
    for (int ranks = fan_out + 1; ranks <= 100'000 && !HasFailure(); ranks += 1 + ranks / 200) {
      int steps = 0;
      for (long reach = 1; reach < ranks; reach *= fan_out) ++steps;
      const Cost cost = follow_schedule(ranks, fan_out);
      EXPECT_EQ(cost.steps, steps);
      EXPECT_LE(cost.signals, steps * (fan_out - 1));
    }
  }
}

TEST(LogStep, ACompactSignalHasOneSenderWhateverTheFence) {
  for (const auto& [lsa_size, teams] : {std::pair{2, 3}, {8, 128}, {72, 14}}) {
    const int rank = lsa_size + 1;
    const auto rail = detail::strided_members(teams, 1, lsa_size, rank);
    const auto all = product(detail::strided_members(lsa_size, 1, 1, rank), rail);
    std::map<int, int> senders;
    for (const auto& [members, puts] : {std::pair{rail, false}, {rail, true}, {all, true}}) {
      bool last = false;
      for (int number = 0; !last; ++number) {
        const GinStep step = GinStep::compact(members, puts, number);
        last = step.last();
        if (step.raises_counter() || step.awaits_counter()) continue;
        const int sender = members.world_rank(step.sender(0));
        EXPECT_EQ(senders.emplace(step.slot_in(0), sender).first->second, sender);
      }
    }
    EXPECT_EQ(senders.begin()->first, 2);  // after the counters
    EXPECT_EQ(senders.rbegin()->first + 1, GinStep::compact_signal_count(lsa_size, teams));
  }
}

TEST(LogStep, TheDefaultFanOutCostsWhatTheManualSays) {
  for (const Cost expected :
       {Cost{256, 16, 2, 30}, {1024, 16, 3, 33}, {10'000, 16, 4, 47}, {100'000, 16, 5, 61}}) {
    const Cost cost = follow_schedule(expected.ranks, expected.fan_out);
    EXPECT_EQ(cost.steps, expected.steps);
    EXPECT_EQ(cost.signals, expected.signals);
  }
}

}  // namespace
}  // namespace muster::seam
