// Wait statistics: what each protocol books, and how the host reads it.
#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <deque>
#include <functional>

#include "muster/detail/mailbox_protocol.hpp"
#include "muster/detail/tile_flag_protocol.hpp"
#include "readings.hpp"
#include "seam/symmetric.hpp"
#include "variants.hpp"

namespace muster::seam {
namespace {

using detail::Table;
using host::BarrierReading;
using testing::IsEmpty;

constexpr int rounds = 3;
constexpr std::uint64_t delay = 1 << 23;  // nanoseconds
constexpr std::uint64_t most_of_the_delays = rounds * delay / 2;

class Sheet {
 public:
  explicit Sheet(int ranks, std::uint32_t last_index = 8)
      : ranks_(ranks),
        blocks_(Table{last_index}.bytes(ranks) / sizeof(Block) + 1),
        table_(Table::of(blocks_.data(), last_index)) {}

  host::Readings read() const {
    host::Readings readings;
    readings.add("name", table_, ranks_);
    return readings;
  }
  BarrierReading only() const {
    const std::vector<BarrierReading> all = read().barriers;
    EXPECT_EQ(all.size(), 1U);
    return all.at(0);
  }

 private:
  struct alignas(Table::max_indices) Block {
    std::array<std::byte, Table::max_indices> bytes;
  };

  int ranks_;
  std::vector<Block> blocks_;
  Table table_;

 public:
  std::uint64_t word = table_.bits;
};

std::deque<Sheet> sheets_for(Cluster& cluster) {
  std::deque<Sheet> sheets;
  for (int rank = 0; rank < cluster.layout().ranks; ++rank)
    cluster.keep_statistics(rank, &sheets.emplace_back(cluster.layout().ranks).word);
  return sheets;
}

/// A loaded machine may hold up any thread. So a late rank comes only once its peers have reported
/// a stall, which proves that they have waited for the `delay`.
class Stalls {
 public:
  void watch(detail::MonitorPage& page) {
    page.stall_ticks = delay >> detail::MonitorPage::tick_shift;
    page.posted = 0;
    pages_.push_back(&page);
  }
  void await_all() const {
    for (const detail::MonitorPage* page : pages_)
      await("a stall", [&] { return Cpu::load_relaxed(&page->posted) != 0; });
  }

 private:
  std::vector<const detail::MonitorPage*> pages_;
};

void meet_with_one_late(Cluster& cluster, int late, int blocks, int threads, Fence fence,
                        const Target& target) {
  for (int round = 0; round < rounds; ++round) {
    Stalls stalls;
    for (int rank = 0; rank < cluster.layout().ranks; ++rank) {
      if (rank != late) stalls.watch(cluster.monitor(rank));
    }
    cluster.launch(blocks, threads, [&](const Place& place) {
      if (place.rank == late) stalls.await_all();
      EXPECT_TRUE(cluster.open(place, target)->sync(Order::acq_rel, fence, {}));
    });
  }
}

/// In barriers of several steps a rank blames the one that it hears from, so this follows the
/// blame.
bool leads_to(const std::deque<Sheet>& sheets, int rank, int late, int steps = 3) {
  if (rank == late || rank < 0 || steps == 0) return rank == late;
  return std::ranges::any_of(sheets[rank].only().last, [&](const muster_lateness_t& last) {
    return last.waited_ns > most_of_the_delays && leads_to(sheets, last.rank, late, steps - 1);
  });
}

void expect_blame(const std::deque<Sheet>& sheets, int late, bool counter_hides_ranks) {
  for (int rank = 0; rank < std::ssize(sheets); ++rank) {
    SCOPED_TRACE("rank " + std::to_string(rank));
    const BarrierReading reading = sheets[rank].only();
    EXPECT_EQ(reading.numbers.rounds, rounds);
    if (rank == late) continue;
    EXPECT_GT(reading.numbers.waited_ns, most_of_the_delays);
    EXPECT_GT(reading.numbers.longest_ns, most_of_the_delays / rounds);
    EXPECT_LT(reading.numbers.longest_ns, reading.numbers.waited_ns);
    EXPECT_TRUE(leads_to(sheets, rank, late) ||
                (counter_hides_ranks && leads_to(sheets, rank, -1)));
  }
}

using Statistics = OnEachVariant;

TEST_P(Statistics, EveryRankCountsEachRoundOnceAndTheBlameLeadsToTheLateRank) {
  for (const int threads : {1, Crew::width + 1}) {
    for (const std::optional<std::uint32_t> tag : {std::optional<std::uint32_t>(), {0U}}) {
      SCOPED_TRACE(testing::Message() << threads << " threads, tagged " << tag.has_value());
      const int late = threads == 1 ? 2 : 1;
      Cluster cluster(layout(4));
      const std::deque<Sheet> sheets = sheets_for(cluster);
      meet_with_one_late(cluster, late, 1, threads, fence(), {.index = 3, .tag = tag});
      expect_blame(sheets, late, cluster.layout().multimem);
      const muster_barrier_statistics_t numbers = sheets[0].only().numbers;
      EXPECT_EQ(numbers.kind, static_cast<int>(cluster.layout().kind));
      EXPECT_EQ(numbers.index, 3U);
      EXPECT_EQ(numbers.and_above, 0);
      EXPECT_EQ(numbers.tagged, tag.has_value() ? 1 : 0);
    }
  }
}

TEST_P(Statistics, AWaitThatFailsLeavesItsTagAndItsTime) {
  Cluster cluster(layout(2));
  const std::deque<Sheet> sheets = sheets_for(cluster);
  Stalls stalls;
  stalls.watch(cluster.monitor(0));
  cluster.launch(1, 1, [&](const Place& place) {
    if (place.rank == 0) {
      EXPECT_EQ(sync(*cluster.open(place, {.tag = 0xFFFFFFFF})), StatusCode::aborted);
    } else {
      stalls.await_all();
      Cpu::store_relaxed(&cluster.monitor(0).abort, 1U);
    }
  });
  EXPECT_EQ(sheets[0].only().numbers.tag, 0xFFFFFFFF);
  EXPECT_GT(sheets[0].only().numbers.waited_ns, delay / 2);
}

INSTANTIATE_TEST_SUITE_P(All, Statistics, testing::ValuesIn(variants()),
                         testing::PrintToStringParamName());

TEST(GridStatistics, ARoundCountsOnceWhateverTheGridAndTheTeams) {
  for (const int contexts : {0, 1}) {
    Cluster cluster({.kind = Kind::grid,
                     .ranks = 4,
                     .lsa_size = contexts == 0 ? 4 : 2,
                     .gin_contexts = contexts});
    const std::deque<Sheet> sheets = sheets_for(cluster);
    meet_with_one_late(cluster, 1, 3, 1, Fence::none, {});
    expect_blame(sheets, 1, false);
  }
}

TEST(Shortcut, ARoundWithNoWaitIsCountedAndBlamesNobody) {
  Cluster cluster({.ranks = 2});
  const std::deque<Sheet> sheets = sheets_for(cluster);
  const auto first = cluster.open({0, 0, {}});
  EXPECT_TRUE(first->arrive(Order::acq_rel, Fence::none));
  EXPECT_TRUE(cluster.open({1, 0, {}})->sync(Order::acq_rel, Fence::none, {}));
  EXPECT_TRUE(first->wait(Order::acq_rel, {}));
  for (const Sheet& sheet : sheets) {
    EXPECT_EQ(sheet.only().numbers.rounds, 1U);
    EXPECT_THAT(sheet.only().last, IsEmpty());
  }
}

TEST(Switch, OffBooksNothingAndRanksMayDiffer) {
  Cluster cluster({.ranks = 3});
  std::deque<Sheet> sheets = sheets_for(cluster);
  sheets[0].word = 0;
  meet_with_one_late(cluster, 2, 1, 1, Fence::none, {});
  EXPECT_THAT(sheets[0].read().barriers, IsEmpty());
  EXPECT_THAT(sheets[0].read().long_waits, IsEmpty());
  EXPECT_EQ(sheets[1].only().last.at(0).rounds, rounds);
}

TEST(Tables, HighIndicesShareTheLastRowAndLongWaitsAreKept) {
  Cluster cluster({.ranks = 2, .barriers = 12});
  const std::deque<Sheet> sheets = sheets_for(cluster);
  const std::uint64_t start = Cpu::nanoseconds();
  for (const std::uint32_t index : {8U, 11U})
    meet_with_one_late(cluster, 1, 1, 1, Fence::none, {.index = index});
  const BarrierReading reading = sheets[0].only();
  EXPECT_EQ(reading.numbers.index, 8U);
  EXPECT_EQ(reading.numbers.and_above, 1);
  EXPECT_EQ(reading.numbers.rounds, 2 * rounds);

  std::uint64_t total = 0;
  for (const host::LongWait& wait : sheets[0].read().long_waits) {
    EXPECT_EQ(std::tuple(wait.kind, wait.index, wait.late_rank),
              std::tuple(MUSTER_WAIT_LSA, 8U, 1));
    EXPECT_GE(wait.start_ns, start);
    EXPECT_LE(wait.start_ns + wait.duration_ns, Cpu::nanoseconds());
    total += wait.duration_ns;
  }
  EXPECT_GT(total, 2 * most_of_the_delays);
  EXPECT_LE(total, reading.numbers.waited_ns);
}

TEST(Tables, TheyStaySmallWithAnyNumberOfRanks) {
  EXPECT_EQ(host::last_table_index(64, 8), 64U);
  EXPECT_EQ(host::last_table_index(1, 8), 16U);
  EXPECT_EQ(host::last_table_index(1 << 20, 8), 255U);
  for (const int ranks : {1, 1024, 10'000, 30'000})
    EXPECT_LT(Table{host::last_table_index(64, ranks)}.bytes(ranks), 8U << 20) << ranks;
  EXPECT_EQ(host::last_table_index(64, 100'000), 0U);
}

/// Each of four ranks plays `round` on its storage, and the third is late.
void expect_late_sender(std::size_t bytes,
                        const std::function<void(const detail::Copies&)>& round) {
  constexpr int ranks = 4;
  constexpr int late = 2;
  SymmetricStorage storage(ranks, bytes);
  Sheet sheet(SymmetricStorage::first_world_rank + ranks);
  for (int number = 0; number < rounds; ++number) {
    Stalls stalls;
    for (const int rank : {0, 1, 3}) stalls.watch(storage.monitor(rank));
    Cluster({.ranks = ranks}).launch(1, 1, [&](const Place& place) {
      detail::Copies copies = storage.copies(place.rank);
      if (place.rank == 0) copies.site.statistics = {&sheet.word, true};
      if (place.rank == late) stalls.await_all();
      round(copies);
    });
  }
  const BarrierReading reading = sheet.only();
  EXPECT_EQ(reading.numbers.kind, MUSTER_WAIT_FLAG);
  EXPECT_EQ(reading.numbers.index, SymmetricStorage::label);
  EXPECT_EQ(reading.numbers.rounds, rounds);
  EXPECT_THAT(reading.last, testing::Contains(testing::FieldsAre(
                                SymmetricStorage::first_world_rank + late, testing::Ge(rounds),
                                testing::Gt(most_of_the_delays))));
}

TEST(MailboxStatistics, TheFirstMailboxCountsTheRoundsAndTheLateSenderIsNamed) {
  expect_late_sender(detail::mailbox_bytes(detail::Halves{}, 2, 4), [](const auto& copies) {
    for (const std::uint32_t index : {0U, 1U}) {
      detail::MailboxProtocol<Cpu> box(copies, 2, index);
      const auto ignore = [](int /*rank*/, std::uint64_t /*value*/) {};
      EXPECT_TRUE(box.exchange([](int /*rank*/) { return std::uint64_t{1}; }, ignore, {}));
    }
  });
}

TEST(TileFlagStatistics, ARangeNamesTheSenderOfItsLastFlag) {
  expect_late_sender(detail::TileFlagRecord::bytes(4), [](const auto& copies) {
    detail::TileFlagProtocol<Cpu> flags(copies, 4);
    EXPECT_TRUE(flags.open(Coop{}, {0, 1}, FlagRole::both));
    EXPECT_TRUE(flags.set(Coop{}, -1, copies.rank));
    EXPECT_TRUE(flags.wait(Coop{}, 0, 4, {.sender = copies.first_world_rank, .per_sender = 1}));
  });
}

}  // namespace
}  // namespace muster::seam
