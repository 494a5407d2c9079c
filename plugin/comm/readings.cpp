#include "readings.hpp"

#include <algorithm>
#include <functional>
#include <span>

namespace muster::host {

using detail::Table;

muster_barrier_statistics_t BarrierReading::plain() const {
  muster_barrier_statistics_t plain = numbers;
  plain.name = name.c_str();
  plain.last = last.data();
  plain.last_count = last.size();
  return plain;
}

void Readings::add(const std::string& name, Table table, int ranks) {
  for (std::uint32_t kind = 0; kind < Table::kinds; ++kind) {
    for (std::uint32_t index = 0; index <= table.last_index(); ++index) {
      const std::uint32_t row = table.row({detail::WaitKind{kind}, 0, index});
      const Table::Totals& totals = *table.totals(row);
      if ((totals.rounds | totals.waited | totals.tag) == 0) continue;
      BarrierReading& reading = barriers.emplace_back();
      reading.name = name;
      reading.numbers = {.kind = static_cast<std::int32_t>(kind),
                         .index = index,
                         .and_above = index == table.last_index() ? 1 : 0,
                         .tagged = totals.tag != 0 ? 1 : 0,
                         .tag = static_cast<std::uint32_t>(totals.tag),
                         .rounds = totals.rounds,
                         .waited_ns = totals.waited,
                         .longest_ns = totals.longest};
      for (int rank = -1; rank < ranks; ++rank) {
        const Table::Lateness& late = *table.lateness(row, rank);
        if (late.rounds != 0) reading.last.push_back({rank, late.rounds, late.waited});
      }
      std::ranges::stable_sort(reading.last, std::greater{}, &muster_lateness_t::waited_ns);
    }
  }
  for (const Table::LongWait& wait : table.head()->latest) {
    if (wait.what == 0) continue;
    const auto row = static_cast<std::uint32_t>(wait.what) >> 20;
    long_waits.push_back({name, static_cast<int>(row % Table::kinds), row / Table::kinds,
                          static_cast<int>(wait.what & Status::max_ranks) - 1, wait.start,
                          wait.what >> 32 << Table::tick_shift});
  }
}

std::uint32_t last_table_index(int barriers, int ranks) {
  constexpr std::size_t budget = 4 << 20;
  constexpr int labels = 16;  // flags and signals have numbers of their own
  const std::size_t affordable = budget / (Table{0}.bytes(ranks) - sizeof(Table::Head));
  return static_cast<std::uint32_t>(std::min<std::size_t>(
      {static_cast<std::size_t>(std::max(barriers, labels)), affordable, Table::max_indices - 1}));
}

}  // namespace muster::host
