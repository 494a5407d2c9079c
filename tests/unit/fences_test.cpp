// The Put and Get fences, with transfers that are late.
#include <gtest/gtest.h>

#include <algorithm>

#include "transfers.hpp"
#include "variants.hpp"

namespace muster::seam {
namespace {

using namespace std::chrono_literals;

TEST(PutFence, StoresToNearPeersAndLatePutsToFarOnesAllLand) {
  Cluster cluster(hierarchy(2, 2));
  const int rounds = scaled(8);
  Landings landings(rounds, 4);
  cluster.launch(1, 2, [&](const Place& place) {
    const auto barrier = cluster.open(place);
    for (int round = 0; round < rounds; ++round) {
      for (int peer = place.coop.rank(); peer < 4; peer += 2) {
        const auto word = landings.word(round, peer, place.rank);
        if (peer / 2 == place.rank / 2) {
          word[0] = 1;
        } else {
          cluster.fabric().put({place.rank, peer}, word, 1, place.rank == round % 4 ? 2ms : 0ms);
        }
      }
      EXPECT_TRUE(barrier->sync(Order::acq_rel, Fence::put, {}));
      for (const int window : {place.rank, place.rank ^ 1}) {
        for (int peer = 0; peer < 4; ++peer) EXPECT_EQ(landings.word(round, window, peer)[0], 1U);
      }
    }
  });
}

TEST(PutFence, LatePutsToAnLsaPeerAndToOneselfLandWhateverTheOrder) {
  // With two contexts, the round does not take GIN's shortcut.
  for (const Layout& layout : {hierarchy(1, 2), hierarchy(1, 1), gin(2), gin(1), gin(2, 2)}) {
    // With a Get fence too, the round does not take the LSA shortcut.
    for (const auto& [order, fence] : {std::pair(Order::acq_rel, Fence::put),
                                       {Order::relaxed, Fence::put},
                                       {Order::relaxed, Fence::all}}) {
      Cluster cluster(layout);
      Landings landings(2, 2);
      cluster.launch(1, 3, [&](const Place& place) {
        const auto barrier = cluster.open(place);
        for (int round = 0; round < 2; ++round) {
          if (const int peer = 2 - place.coop.rank(); peer < layout.ranks) {
            const bool late = (peer == place.rank) == (round == 0);
            cluster.fabric().put({place.rank, peer}, landings.word(round, peer, place.rank), 1,
                                 late ? 3ms : 0ms);
          }
          EXPECT_TRUE(barrier->sync(order, fence, {}));
          const Strided windows = readable(layout, place.rank);
          for (int window = windows.first; window < windows.first + windows.size; ++window) {
            for (int peer = 0; peer < layout.ranks; ++peer) {
              EXPECT_EQ(landings.word(round, window, peer)[0], 1U);
            }
          }
        }
      });
    }
  }
}

TEST(PutFence, CoversEveryContextWhicheverIsLate) {
  constexpr std::ptrdiff_t words = 64 * 1024 / sizeof(std::uint32_t);
  for (const Layout& layout : {gin(2, 4), hierarchy(2, 1, 4)}) {
    for (int late = 0; late < 4; ++late) {
      Cluster cluster(layout);
      std::vector<std::vector<std::uint32_t>> windows(2, std::vector<std::uint32_t>(4 * words));
      cluster.launch(1, 1 + late % 2, [&](const Place& place) {
        for (int context = place.coop.rank(); context < 4; context += place.coop.size()) {
          const auto part = std::span(windows[1 - place.rank]).subspan(context * words, words);
          cluster.fabric().put({place.rank, 1 - place.rank, context}, part, 7,
                               context == late ? 5ms : 0ms);
        }
        EXPECT_TRUE(cluster.open(place)->sync(Order::acq_rel, Fence::put, {}));
        EXPECT_EQ(std::ranges::count(windows[place.rank], 7U), 4 * words);
      });
    }
  }
}

TEST(PutFence, BlocksOnTheirOwnIndicesFinishThoughOneIsHeld) {
  for (const Layout& layout : {gin(2, 2), hierarchy(2, 2, 2)}) {
    Cluster cluster(layout);
    for (int launch = 0; launch < scaled(8); ++launch) {
      Landings landings(4, layout.ranks);
      cluster.launch(4, 2, [&](const Place& place) {
        if (place.rank == 0 && place.block == launch % 4) std::this_thread::sleep_for(10ms);
        const int context = place.block % 2;
        const int next = (place.rank + 1) % layout.ranks;
        if (place.coop.rank() == 1) {
          cluster.fabric().put({place.rank, next, context}, landings.word(place.block, next, 0),
                               place.rank + 1, 1ms);
        }
        const Target target{.index = static_cast<std::uint32_t>(place.block),
                            .context = GinContext{context}};
        EXPECT_TRUE(cluster.open(place, target)->sync(Order::acq_rel, Fence::all, {}));
        EXPECT_EQ(landings.word(place.block, place.rank, 0)[0],
                  static_cast<std::uint32_t>(place.rank == 0 ? layout.ranks : place.rank));
      });
    }
  }
}

TEST(PutFence, IsRefusedWithoutStrongSignals) {
  for (Layout layout : {gin(2), hierarchy(2, 2)}) {
    layout.strong_signals = false;
    Cluster cluster(layout);
    for (const Fence fence : {Fence::put, Fence::rail_put, Fence::all}) {
      EXPECT_EQ(cluster.open({0})->arrive(Order::acq_rel, fence).code(), StatusCode::bad_argument);
    }
  }
}

TEST(GetFence, WaitsForALateGetFromAnyPeerOnAnyContext) {
  for (const Layout& layout : {gin(3, 2), hierarchy(1, 3, 2), hierarchy(2, 2, 2)}) {
    for (const Timeout timeout : {Timeout{}, Timeout::seconds(3600)}) {
      Cluster cluster(layout);
      const int rounds = 2 * layout.ranks;
      Landings landings(rounds, layout.ranks);
      cluster.launch(1, 3, [&](const Place& place) {
        const auto barrier = cluster.open(place);
        for (int round = 0; round < rounds; ++round) {
          const auto word = landings.word(round, place.rank, 0);
          if (place.coop.rank() == 1) {
            cluster.fabric().get({place.rank, round / 2, round % 2}, word, 1, 2ms);
          }
          EXPECT_TRUE(barrier->sync(Order::relaxed, Fence::get, timeout));
          EXPECT_EQ(word[0], 1U);
        }
      });
    }
  }
}

}  // namespace
}  // namespace muster::seam
