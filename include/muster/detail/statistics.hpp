// Wait statistics: the table in device memory, and the stopwatch with which the wait loop fills it.
#pragma once

#include <cstddef>
#include <cstdint>

#include "muster/detail/monitor.hpp"

#include "muster/detail/prologue.hpp"

namespace muster::detail {

/// How many polls a wait makes before it looks at the clock: about 10 us of them on peer memory.
inline constexpr int unwatched_polls = 64;
/// The same while statistics are on. Ranks that arrive together may wait so long.
inline constexpr int untimed_polls = 8;

/// A set of barriers' table, as one word with its address and its last index. That is all that a
/// wait loads, so booking waits for no memory. It holds a Head, Totals for each row, and then a
/// Lateness for each rank and row, those of the unknown sender first.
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

  /// The top byte is what a shortcut takes off its polls, in one instruction.
  static Table of(const void* memory, std::uint32_t last_index) {
    return {std::uint64_t{unwatched_polls - untimed_polls} << address_bits |
            reinterpret_cast<std::uintptr_t>(memory) | last_index};
  }
  MUSTER_HOST_DEVICE int fewer_polls() const { return static_cast<int>(bits >> address_bits); }
  MUSTER_HOST_DEVICE bool is_on() const { return fewer_polls() != 0; }

  MUSTER_HOST_DEVICE std::uint32_t last_index() const { return bits % max_indices; }
  MUSTER_HOST_DEVICE std::uint32_t rows() const { return kinds * (last_index() + 1); }
  /// The last index stands for all higher ones too.
  MUSTER_HOST_DEVICE std::uint32_t row(Label label) const {
    const std::uint32_t index = label.index < last_index() ? label.index : last_index();
    return index * kinds + static_cast<std::uint32_t>(label.kind);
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
  static constexpr int address_bits = 56;

  template <class T>
  MUSTER_HOST_DEVICE T* at(std::size_t offset) const {
    return reinterpret_cast<T*>(bits % (std::uint64_t{1} << address_bits) - last_index() + offset);
  }
};

/// The word in which the host leaves a Table.
struct Switch {
  const std::uint64_t* word;
  bool exists;  ///< not on NCCL's handles. Unlike a null address, the compiler knows this

  template <class Machine>
  MUSTER_DEVICE Table read() const {
    return {exists ? Machine::load_switch(word) : 0};
  }
};

/// Where a thread books a wait.
struct Account {
  Switch statistics;
  Label label;
  bool books;   ///< false where another coop books the same wait
  bool counts;  ///< whether it is the thread that counts the round
};

/// One thread's view of one call, which may wait several times. A round that ends within a few
/// polls is only counted. Longer waits are timed.
///
/// Lanes that wait side by side sort out among themselves who books. Machine::greatest_beside()
/// and first_beside() concern those that happen to be in step with the caller.
template <class Machine>
class Stopwatch {
 public:
  /// What a Roll's lacking() gives in a lane that waits for no rank of its own.
  static constexpr int nobody = -2;

  MUSTER_DEVICE void set_tag(std::uint32_t tag) { tag_ = Table::Totals::tagged | tag; }
  /// A call that waits only once needs no registers for when that wait began.
  MUSTER_DEVICE void expect_several_waits() { several_ = true; }
  MUSTER_DEVICE bool running() const { return state_ > counted; }

  /// Counts the call's round, once.
  MUSTER_DEVICE void count(Table table, Account account) {
    if (state_ != 0) return;
    state_ = counted;
    if (!account.counts || !account.books) return;
    Table::Totals* const totals = table.totals(row(table, account));
    Machine::record_sum(&totals->rounds, 1);
    if (tag_ != 0) Machine::record(&totals->tag, tag_);
  }

  /// After a poll that failed, `elapsed` into the call.
  MUSTER_DEVICE void run(int lacked, std::uint64_t elapsed) {
    if (several_ && !running()) since_ = elapsed;
    state_ = static_cast<std::uint32_t>(lacked + offset);
  }

  /// Books a wait of so many `looks`, however it ended.
  MUSTER_DEVICE void stop(Account account, std::uint32_t looks, std::uint64_t elapsed) {
    const Table table = account.statistics.template read<Machine>();
    if (Machine::greatest_beside(looks) == looks && lacked() != nobody && table.is_on())
      book(table, row(table, account), elapsed - since_);
    state_ = counted;
  }

 private:
  static constexpr std::uint32_t counted = 1;
  static constexpr int offset = int{counted} + 1 - nobody;

  MUSTER_DEVICE static std::uint32_t row(Table table, Account account) {
    return table.row({account.label.kind, 0, Machine::opaque(account.label.index)});
  }

  /// The rank that the last failed poll lacked.
  MUSTER_DEVICE int lacked() const { return static_cast<int>(state_) - offset; }

  MUSTER_DEVICE void book(Table table, std::uint32_t row, std::uint64_t waited) const {
    Table::Lateness* const culprit = table.lateness(row, lacked());
    if (!Machine::first_beside(culprit)) return;
    Machine::record_sum(&culprit->rounds, 1);
    Machine::record_sum(&culprit->waited, waited);
    if (Table::Totals* const totals = table.totals(row); Machine::first_beside(totals)) {
      Machine::record_sum(&totals->waited, waited);
      Machine::record_peak(&totals->longest, waited);
    }
    if (waited < Table::LongWait::least_nanoseconds) return;
    const std::uint64_t length = waited >> 37 == 0 ? waited >> Table::tick_shift : UINT32_MAX;
    Table::Head* const head = table.head();
    Machine::record_pair(
        &head->latest[Machine::draw_number(&head->count) % Table::Head::kept].start,
        Machine::nanoseconds() - waited, length << 32 | row << 20 | std::uint32_t(lacked() + 1));
  }

  std::uint64_t tag_ = 0;
  std::uint64_t since_ = 0;
  std::uint32_t state_ = 0;  ///< 0, `counted`, or lacked(): a wait's registers count for its kernel
  bool several_ = false;
};

}  // namespace muster::detail

#include "muster/detail/epilogue.hpp"
