// Wait statistics: the table in device memory, and the stopwatch with which the wait loop fills it.
#pragma once

#include <cstddef>
#include <cstdint>

#include "muster/detail/monitor.hpp"

#include "muster/detail/prologue.hpp"

namespace muster::detail {

/// A set of barriers' table, as one word: its address plus its last index. That is all that a wait
/// loads, so booking waits for no memory. It holds a Head, Totals for each row, and then a Lateness
/// for each rank and row, those of the unknown sender first.
struct Table {
  static constexpr std::uint32_t kinds = 8;
  static constexpr std::uint32_t max_indices = 256;  ///< also the table's alignment
  /// A tick is 32 ns, the step of the finest global timer.
  static constexpr int tick_shift = 5;

  struct alignas(16) LongWait {
    static constexpr std::uint64_t least_nanoseconds = 10'000;

    std::uint64_t start;
    std::uint64_t what;  ///< from the top: 32 bits of ticks, 12 of row, 20 of the late rank plus 1
  };
  struct Head {
    static constexpr std::uint32_t kept = 1024;

    std::uint32_t count;
    LongWait latest[kept];
  };
  struct Totals {
    static constexpr std::uint64_t tagged = std::uint64_t{1} << 32;

    std::uint64_t rounds;
    std::uint64_t waited;
    std::uint64_t longest;
    std::uint64_t tag;
  };
  struct Lateness {
    std::uint64_t rounds;
    std::uint64_t waited;
  };

  std::uint64_t bits;  ///< 0 while statistics are off

  MUSTER_HOST_DEVICE std::uint32_t last_index() const { return bits % max_indices; }
  MUSTER_HOST_DEVICE std::uint32_t rows() const { return kinds * (last_index() + 1); }
  /// The last index stands for all higher ones too.
  MUSTER_HOST_DEVICE std::uint32_t row(WaitKind kind, std::uint32_t index) const {
    return (index < last_index() ? index : last_index()) * kinds + static_cast<std::uint32_t>(kind);
  }

  MUSTER_HOST_DEVICE Head* head() const { return at<Head>(0); }
  MUSTER_HOST_DEVICE Totals* totals(std::uint32_t row) const {
    return at<Totals>(sizeof(Head) + sizeof(Totals) * row);
  }
  MUSTER_HOST_DEVICE Lateness* lateness(std::uint32_t row, int rank) const {
    return at<Lateness>(bytes(rank) + sizeof(Lateness) * row);
  }
  MUSTER_HOST_DEVICE std::size_t bytes(int ranks) const {
    return sizeof(Head) + (sizeof(Totals) + sizeof(Lateness) * std::size_t(ranks + 1)) * rows();
  }

 private:
  template <class T>
  MUSTER_HOST_DEVICE T* at(std::size_t offset) const {
    return reinterpret_cast<T*>(bits - last_index() + offset);
  }
};

/// Where a thread books a wait.
struct Account {
  const std::uint64_t* table;  ///< holds a Table. Null where the thread books nothing
  Label label;
  bool counts;  ///< whether it is the thread that counts the round
};

/// One thread's view of one call, which may wait several times.
///
/// It takes part in no vote of the coop, so statistics may be switched while kernels run. Lanes
/// that wait side by side sort out among themselves who books: Machine::any_beside() and
/// first_beside() concern those that happen to be in step with the caller.
template <class Machine>
class Stopwatch {
 public:
  /// What a Roll's lacking() gives in a lane that waits for no rank of its own.
  static constexpr int nobody = -2;

  MUSTER_DEVICE void set_tag(std::uint32_t tag) { tag_ = Table::Totals::tagged | tag; }

  /// After each poll: whether this thread's part had `come`, and whether any voter's was `late`.
  /// `call_start` is 0 unless the call has lasted long.
  template <class Roll>
  MUSTER_DEVICE void observe(Table table, const Roll& roll, bool come, bool late,
                             std::uint64_t call_start) {
    const Account account = roll.account();
    const std::uint32_t row = table.row(account.label.kind, Machine::opaque(account.label.index));
    const bool others_wait = Machine::any_beside(late);
    if (tag_ != 0 && account.counts && !running_) Machine::record(&table.totals(row)->tag, tag_);
    if (late) {
      const std::uint32_t now = Machine::nanoseconds() >> Table::tick_shift;
      if (!running_) since_ = now;
      running_ = true;
      if (now - since_ >= even_ticks) lacked_ = come ? nobody : roll.lacking();
      return;
    }
    if (account.counts && !counted_) Machine::record_sum(&table.totals(row)->rounds, 1);
    if (lacked_ != nobody && !others_wait) book(table, row, call_start);
    counted_ = true;
    running_ = false;
    lacked_ = nobody;
  }

 private:
  /// Half a microsecond: ranks that arrive together may wait so long, and nobody is to blame.
  static constexpr std::uint32_t even_ticks = 16;

  MUSTER_DEVICE void book(Table table, std::uint32_t row, std::uint64_t call_start) const {
    Table::Lateness* const culprit = table.lateness(row, lacked_);
    if (!Machine::first_beside(culprit)) return;
    const std::uint64_t now = Machine::nanoseconds();
    std::uint64_t waited = static_cast<std::uint32_t>((now >> Table::tick_shift) - since_);
    waited <<= Table::tick_shift;
    if (call_start != 0 && (now - call_start) >> 36 != 0) waited = now - call_start;  // may wrap
    Machine::record_sum(&culprit->rounds, 1);
    Machine::record_sum(&culprit->waited, waited);
    if (Table::Totals* const totals = table.totals(row); Machine::first_beside(totals)) {
      Machine::record_sum(&totals->waited, waited);
      Machine::record_peak(&totals->longest, waited);
    }
    if (waited < Table::LongWait::least_nanoseconds) return;
    const std::uint64_t ticks = waited >> Table::tick_shift;
    Table::Head* const head = table.head();
    Machine::record_pair(
        &head->latest[Machine::draw_number(&head->count) % Table::Head::kept].start, now - waited,
        (ticks < UINT32_MAX ? ticks : UINT32_MAX) << 32 | row << 20 | std::uint32_t(lacked_ + 1));
  }

  std::uint64_t tag_ = 0;
  std::uint32_t since_ = 0;  ///< in ticks
  int lacked_ = nobody;      ///< at the last poll that failed
  bool running_ = false;
  bool counted_ = false;
};

}  // namespace muster::detail

#include "muster/detail/epilogue.hpp"
