// The GIN barrier of a lone rank, on a network like EFA's.
#include <gtest/gtest.h>

#include <array>

#include "muster/detail/gin_protocol.hpp"
#include "seam/machine.hpp"

namespace muster::seam {
namespace {

constexpr int contexts = 2;

struct Nic {
  std::array<int, contexts> transfers_in_flight{};
  std::array<std::uint32_t, contexts> counts{};
  std::array<std::array<std::uint32_t, 2>, contexts> shadows{};
  int signals_past_transfers = 0;
  int flushes = 0;
  Status flush_result;
};

/// Signals land at once and wrap at 2^31. Transfers land only when their context is flushed.
struct Efa {
  Nic* nic;

  struct Channel {
    struct Signal {
      const std::uint32_t* count;

      std::uint32_t poll(bool /*acquire*/) const { return *count; }
    };

    Nic* nic;
    int context;

    void signal(int /*world_rank*/, std::uint32_t /*signal*/) const {
      nic->signals_past_transfers += nic->transfers_in_flight[context];
      nic->counts[context] = (nic->counts[context] + 1) % (1U << 31);
    }
    Signal find(std::uint32_t /*signal*/) const { return {&nic->counts[context]}; }
    std::uint32_t* shadow(std::uint32_t /*signal*/) const { return nic->shadows[context].data(); }
  };

  Channel channel(int context) const { return {nic, context}; }
  static bool strong_signals() { return true; }
  static detail::Members connected() { return {1, 0, 0, 1}; }
  static bool flush(int /*context*/, int /*world_rank*/, const detail::Deadline<Cpu>& /*limit*/,
                    detail::Mark /*mark*/) {
    return true;
  }
  static bool flushes_whole_contexts() { return true; }
  Status flush_context(int context, const detail::Deadline<Cpu>& /*limit*/) const {
    ++nic->flushes;
    if (nic->flush_result) nic->transfers_in_flight[context] = 0;
    return nic->flush_result;
  }
};

struct OneThread : detail::Alone {
  static int size() { return 1; }
};

Status sync(Nic& nic, Fence fence) {
  const detail::GinProtocol<Cpu, Efa> barrier({&nic}, {true, Efa::connected(), 0, {0, contexts}});
  detail::State state{0, detail::Round(Order::acq_rel, fence)};
  barrier.arrive(OneThread{}, state, Order::acq_rel, {});
  return barrier.wait(OneThread{}, state, Order::acq_rel,
                      detail::Deadline<Cpu>(Timeout::milliseconds(20)));
}

TEST(WeakBackend, APutFenceSignalsOnlyAfterThePutsOfEveryContextHaveLanded) {
  Nic nic{.transfers_in_flight = {1, 1}};
  EXPECT_TRUE(sync(nic, Fence::put));
  EXPECT_EQ(nic.counts, (std::array{1U, 1U}));
  EXPECT_EQ(nic.signals_past_transfers, 0);
}

TEST(WeakBackend, APutFenceTakesNoShortcutPastItsFlush) {
  const detail::GinProtocol<Cpu, Efa> barrier({}, {true, Efa::connected(), 0, {0, 1}});
  EXPECT_TRUE(barrier.shortcut(Fence::none).serves(1));
  EXPECT_FALSE(barrier.shortcut(Fence::put).serves(1));
}

TEST(WeakBackend, APutFenceWhoseFlushIsAbortedSignalsNobodyAndDoesNotPass) {
  Nic nic{.transfers_in_flight = {1, 1}, .flush_result = StatusCode::aborted};
  EXPECT_FALSE(sync(nic, Fence::put));
  EXPECT_EQ(nic.counts, (std::array{0U, 0U}));
}

TEST(WeakBackend, AGetFenceLandsTheGetsOfEveryContext) {
  Nic nic{.transfers_in_flight = {1, 1}};
  EXPECT_TRUE(sync(nic, Fence::get));
  EXPECT_EQ(nic.transfers_in_flight, (std::array{0, 0}));
}

TEST(WeakBackend, AGetFenceFailsAsItsFlushDoes) {
  for (const StatusCode code : {StatusCode::timed_out, StatusCode::aborted}) {
    Nic nic{.flush_result = code};
    EXPECT_EQ(sync(nic, Fence::get).code(), code);
  }
}

TEST(WeakBackend, ARoundWithoutAFenceFlushesNothing) {
  Nic nic;
  EXPECT_TRUE(sync(nic, Fence::none));
  EXPECT_EQ(nic.flushes, 0);
}

TEST(WeakBackend, RoundsGoOnWhenTheSignalsWrap) {
  for (const std::uint32_t epoch : {0x7FFFFFFDU, 0xFFFFFFFDU}) {
    Nic nic;
    nic.counts.fill(epoch % (1U << 31));
    nic.shadows.fill({epoch, 0});
    for (int round = 0; round < 6; ++round) EXPECT_TRUE(sync(nic, Fence::put));
  }
}

TEST(Signal, IsReachedNeitherEarlyNorLateAroundEachWrap) {
  for (const int bits : {31, 64}) {
    const std::uint64_t mask = ~0ULL >> (64 - bits);
    for (const std::uint64_t wrap : {0ULL, 1ULL << 31, 1ULL << 32, 3ULL << 31}) {
      for (int target = -2; target <= 2; ++target) {
        for (int count = -2; count <= 2; ++count) {
          const std::uint64_t seen = (wrap + count) & mask;
          EXPECT_EQ(detail::signal_reached(seen, wrap + target, bits), count >= target);
          EXPECT_EQ(detail::signal_reached(seen, wrap + target), count >= target);
        }
      }
    }
  }
}

TEST(Signal, OfSixtyFourBitsIsNotReachedFromFarBehind) {
  EXPECT_FALSE(detail::signal_reached(0, 1ULL << 32, 64));
}

}  // namespace
}  // namespace muster::seam
