// Tile flags, over launches that never clear them.
#include <gmock/gmock.h>

#include "muster/detail/tile_flag_protocol.hpp"
#include "reports.hpp"
#include "seam/symmetric.hpp"
#include "variants.hpp"

namespace muster::seam {
namespace {

using detail::Refusal;
using testing::ElementsAre;
using testing::Pair;
using Flags = detail::TileFlagProtocol<Cpu>;

constexpr Timeout at_once = Timeout::nanoseconds(0);
constexpr Status timed_out = StatusCode::timed_out;
constexpr Coop alone;

class TileFlags : public testing::Test {
 protected:
  static constexpr int ranks = 3;
  static constexpr std::uint32_t count = 12;

  Flags closed(int rank) { return {storage.copies(rank), count}; }

  Flags open(const Place& place, FlagRole role = FlagRole::both) {
    Flags flags = closed(place.rank);
    EXPECT_TRUE(flags.open(place.coop, place.in_grid(), role));
    return flags;
  }

  Status try_open(const Place& place, FlagRole role = FlagRole::both) {
    return closed(place.rank).open(place.coop, place.in_grid(), role);
  }

  Refusal cause(Status status) { return cause_of(status, storage.monitor(0)); }

  Cluster cluster{{.ranks = ranks}};
  SymmetricStorage storage{ranks, detail::TileFlagRecord::bytes(count)};
};

TEST_F(TileFlags, ARangeLongerThanTheCrewBringsTheTilesOfEveryThread) {
  constexpr int tiles = count / ranks;
  for (int launch = 1; launch <= scaled(4); ++launch) {
    const int threads = launch % 2 == 0 ? Crew::width + 1 : 1;
    Slots slots(count, threads);
    cluster.launch({1, 2, 1 + launch % 3}, threads, [&](const Place& place) {
      const Flags flags = open(place);
      EXPECT_EQ(flags.state().epoch(), static_cast<std::uint64_t>(launch));
      for (int tile = place.block; tile < tiles; tile += place.blocks) {
        const int flag = place.rank * tiles + tile;
        if (flag == 11 * launch % 12 && place.coop.rank() == threads - 1) be_late();
        slots.write({flag, 0, place.coop}, launch);
        EXPECT_TRUE(flags.set(place.coop, Flags::every_peer, flag));
      }
      EXPECT_TRUE(flags.wait(place.coop, 0, count, {}));
      slots.check(place, launch);
    });
  }
}

TEST_F(TileFlags, ACountStartsEachLaunchAtZeroWhateverTheLastOnesReached) {
  for (const int producers : {4, 3, 1, 2, 4, 1}) {
    Slots slots(producers, 2);
    cluster.launch({1, producers, 0}, 2, [&](const Place& place) {
      if (place.rank == 1) {
        if (place.block == 0) be_late();
        slots.write({place.block, 0, place.coop}, 1);
        EXPECT_TRUE(open(place).add(place.coop, 0, 5, 3));
        return;
      }
      const Flags flags = open(place);
      const std::uint32_t total = 3 * producers;
      EXPECT_TRUE(flags.wait(place.coop, 5, 1, {.least = total}));
      slots.check(place, 1);
      EXPECT_EQ(flags.wait(place.coop, 5, 1, {at_once, total + 1}), timed_out);
    });
  }
}

TEST_F(TileFlags, OnlyTheFlagsOfThisLaunchAreUpAndOnlyOnTheirPeer) {
  for (std::uint32_t launch = 0; launch < 6; ++launch) {
    const std::uint32_t used = launch % 3 == 0 ? 0 : count - launch;
    const Flags producer = open({1});
    const Flags consumer = open({0});
    EXPECT_TRUE(producer.set(alone, 0, used));
    for (std::uint32_t flag = 0; flag < count; ++flag) {
      EXPECT_EQ(consumer.wait(alone, flag, 1, {at_once}), flag == used ? Status{} : timed_out);
    }
    EXPECT_TRUE(consumer.wait(alone, used, 1, {at_once, Flags::max_count}));
    EXPECT_EQ(producer.wait(alone, used, 1, {at_once}), timed_out);
  }
}

TEST_F(TileFlags, AWaitForNoFlagOrForACountOfZeroEndsAtOnce) {
  const Flags flags = open({0});
  EXPECT_TRUE(flags.wait(alone, count, 0, {at_once}));
  EXPECT_TRUE(flags.wait(alone, 0, count, {at_once, 0}));
}

TEST_F(TileFlags, ProducerAndConsumerLaunchesPairByTheirNumber) {
  for (int launch = 1; launch <= 3; ++launch) {
    Slots slots(1, 1);
    // Block 0 of rank 0 is a kernel of its own, beside a consumer of two CTAs.
    cluster.launch({3, 0, 0}, 1, [&](const Place& place) {
      if (place.block == 0) {
        be_late();
        slots.write(place, launch);
        EXPECT_TRUE(open({0}, FlagRole::producer).set(alone, 0, 2));
        return;
      }
      const Flags flags = open({0, place.block - 1, {}, 2}, FlagRole::consumer);
      EXPECT_EQ(flags.state().epoch(), static_cast<std::uint64_t>(launch));
      EXPECT_TRUE(flags.wait(alone, 2, 1, {}));
      slots.check(place, launch);
    });
  }
}

TEST_F(TileFlags, AProducerMayBeOneLaunchAheadAndTwoAreAMismatch) {
  const Flags consumer = open({0}, FlagRole::consumer);
  EXPECT_TRUE(open({1}, FlagRole::producer).add(alone, 0, 4, 2));
  EXPECT_TRUE(open({1}, FlagRole::producer).add(alone, 0, 4, 5));
  EXPECT_TRUE(consumer.wait(alone, 4, 1, {at_once, 2}));
  EXPECT_EQ(consumer.wait(alone, 4, 1, {at_once, 3}), timed_out);

  EXPECT_TRUE(open({1}, FlagRole::producer).add(alone, 0, 4, 1));
  cluster.launch({1, 0, 0}, Crew::width + 1, [&](const Place& place) {
    EXPECT_EQ(consumer.wait(place.coop, 2, 3, {at_once, 2}), StatusCode::mismatch);
  });
  EXPECT_THAT(numbers_of(storage.monitor(0)), Pair(1, 3));
}

TEST_F(TileFlags, ACtaThatOpensTwiceOrAfterAnotherNeverOpenedIsRefused) {
  for (const FlagRole role : {FlagRole::both, FlagRole::producer, FlagRole::consumer}) {
    open({0, 1, {}, 2}, role);
    const std::vector<std::uint64_t> before = storage.snapshot();
    EXPECT_EQ(cause(try_open({0, 1, {}, 2}, role)), Refusal::epoch);
    EXPECT_EQ(cause(try_open({0, 1, {}, 5}, role)), Refusal::epoch) << "in a later launch";
    EXPECT_EQ(storage.snapshot(), before);
    open({0, 0, {}, 2}, role);
  }
}

TEST_F(TileFlags, BothRolesAreRefusedWhileOneIsAhead) {
  open({0}, FlagRole::producer);
  EXPECT_EQ(cause(try_open({0})), Refusal::epoch);
  open({0}, FlagRole::consumer);
  EXPECT_EQ(open({0}).state().epoch(), 2U);
}

TEST_F(TileFlags, AGridOfMoreCtasThanWatchersSharesOneEpoch) {
  constexpr int ctas = detail::TileFlagRecord::watchers + 2;
  for (std::uint64_t launch = 1; launch <= 2; ++launch) {
    for (int block = ctas; block-- > 0;) {
      ASSERT_EQ(open({0, block, {}, ctas}).state().epoch(), launch);
    }
  }
}

TEST_F(TileFlags, ATimeoutAndTheRollCallNameTheSendersOfTheMissingFlags) {
  const Flags flags = open({0});
  for (std::uint32_t flag = 2; flag < 7; ++flag) EXPECT_TRUE(flags.set(alone, 0, flag));
  const auto wait = [&](const TileWait& options) { return flags.wait(alone, 2, 9, options); };
  EXPECT_EQ(wait({at_once}), timed_out);
  EXPECT_EQ(wait({at_once, 1, 102}), Status(StatusCode::timed_out, 102));
  EXPECT_EQ(wait({at_once, 1, 100, 3}), Status(StatusCode::timed_out, 101));
  EXPECT_EQ(storage.monitor(0).failed_wait.label().index, SymmetricStorage::label);
  EXPECT_THAT(named_in_roll_call(storage.monitor(0), [&] { return wait({{}, 1, 100, 3}); }),
              ElementsAre(101, 102));
}

TEST_F(TileFlags, AnOpeningThatIsRefusedCountsForNothingAndAllowsNoCall) {
  const std::vector<std::uint64_t> before = storage.snapshot();
  constexpr int most = detail::Tally::whole;
  EXPECT_FALSE(try_open({0, 0, {}, most + 1}));
  EXPECT_THAT(numbers_of(storage.monitor(0)), Pair(most + 1, most));
  EXPECT_EQ(cause(StatusCode::bad_argument), Refusal::grid);
  EXPECT_EQ(cause(try_open({0}, FlagRole{0})), Refusal::role);
  EXPECT_EQ(cause(try_open({0}, FlagRole{4})), Refusal::role);
  Block block;
  EXPECT_EQ(cause(try_open({0, 0, Coop(block, 2, 2)})), Refusal::coop);

  const auto spoilt = [&](auto spoil) {
    detail::Copies copies = storage.copies(0);
    spoil(copies);
    return cause(Flags(copies, count).open(alone, {0, 1}, FlagRole::both));
  };
  EXPECT_EQ(spoilt([](auto& copies) { copies.first = nullptr; }), Refusal::address);
  EXPECT_EQ(spoilt([](auto& copies) { copies.first += 8; }), Refusal::address);
  EXPECT_EQ(spoilt([](auto& copies) { copies.site.label.index = 1 << 24; }), Refusal::label);

  EXPECT_EQ(cause(closed(0).set(alone, 0, 0)), Refusal::role);
  EXPECT_EQ(cause(closed(0).wait(alone, 0, 1, {at_once})), Refusal::role);
  EXPECT_EQ(storage.snapshot(), before);
}

TEST_F(TileFlags, BadCallsAreRefusedWithTheirCauseAndNumbers) {
  const Flags producer = open({0}, FlagRole::producer);
  const Flags consumer = open({0}, FlagRole::consumer);
  const std::vector<std::uint64_t> before = storage.snapshot();
  const auto expect = [&](Status status, Refusal why, std::uint32_t given, std::uint32_t most) {
    EXPECT_THAT(numbers_of(storage.monitor(0)), Pair(given, most));
    EXPECT_EQ(cause(status), why);
  };
  constexpr std::uint32_t most = Flags::max_count;
  expect(consumer.set(alone, 0, 0), Refusal::role, 0, 0);
  expect(consumer.add(alone, 0, 0, 1), Refusal::role, 0, 0);
  expect(producer.wait(alone, 0, 1, {at_once}), Refusal::role, 0, 0);
  expect(producer.set(alone, 0, count), Refusal::flag, count, count);
  expect(producer.add(alone, 0, ~0U, 1), Refusal::flag, ~0U, count);
  expect(consumer.wait(alone, 3, count - 2, {at_once}), Refusal::flag, count, count);
  expect(consumer.wait(alone, 3, ~0U, {at_once}), Refusal::flag, count, count);
  expect(producer.add(alone, 0, 0, most + 1), Refusal::count, most + 1, most);
  expect(consumer.wait(alone, 0, 1, {at_once, most + 1}), Refusal::count, most + 1, most);
  expect(producer.set(alone, ranks, 0), Refusal::lsa_peer, ranks, ranks);
  expect(producer.set(alone, -2, 0), Refusal::lsa_peer, -2U, ranks);
  expect(consumer.wait(alone, 0, 1, {at_once, 1, -2}), Refusal::sender, -2U, 0);
  expect(consumer.wait(alone, 0, 7, {at_once, 1, 100, 2}), Refusal::sender, 103, 0);
  EXPECT_EQ(storage.snapshot(), before);
}

TEST_F(TileFlags, ACoopThatLacksItsFirstThreadIsRefused) {
  const Flags flags = open({0});
  const std::vector<std::uint64_t> before = storage.snapshot();
  const auto expect_refused = [&](const std::function<Status(const Place&)>& call) {
    const auto kernel = [&](const Place& place) {
      EXPECT_EQ(call(place), StatusCode::bad_argument);
    };
    cluster.launch({1, 0, 0}, 3, kernel, [](int thread) { return thread != 0; });
    EXPECT_EQ(cause(StatusCode::bad_argument), Refusal::partial_coop);
  };
  expect_refused([&](const Place& place) { return try_open(place); });
  expect_refused([&](const Place& place) { return flags.set(place.coop, 0, 0); });
  expect_refused([&](const Place& place) { return flags.wait(place.coop, 0, 1, {at_once}); });
  EXPECT_EQ(storage.snapshot(), before);
}

}  // namespace
}  // namespace muster::seam
