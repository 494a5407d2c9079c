// The one wait loop: polling, timeout, abort and roll call.
//
// A Machine supplies memory operations and a clock (ptx.cuh for the GPU). A Roll lists what a wait
// expects, as items that the coop's threads share out:
//
//   int count()        how many items there are
//   Flag flag(i)       an object whose `bool raised()` polls item i, and whose `epoch` it waits for
//   bool acquire       whether seeing every flag raised is an acquire, paired with their release
//   int rank(i)        the world rank behind item i
//   bool suspect(i)    while flag(i) is down: whether rank(i) may be the reason
//   MonitorPage* monitor(), Label label()
#pragma once

#include <cstdint>

#include "muster/detail/monitor.hpp"
#include "muster/types.hpp"

namespace muster::detail {

/// How far a counter is past `target`, also across wrap-around; negative if it is short of it.
MUSTER_HOST_DEVICE constexpr std::int32_t lead_over(std::uint32_t value, std::uint32_t target) {
  return static_cast<std::int32_t>(value - target);
}

MUSTER_HOST_DEVICE constexpr bool reached(std::uint32_t value, std::uint32_t target) {
  return lead_over(value, target) >= 0;
}

/// How often a wait may poll without looking at the clock: for about 10 us.
MUSTER_HOST_DEVICE constexpr int blind_polls(Timeout timeout) {
  return timeout.in_nanoseconds() < 100'000 ? 1 : 64;
}

/// A vote among the coop's threads in the calling warp, which keeps them in one loop together.
/// It only saves time, so where a coop has none (see coop.cuh) each thread goes by its own vote.
template <class Coop>
struct InStep {
  MUSTER_DEVICE static bool any(const Coop& /*coop*/, bool vote) { return vote; }
};

/// The end of one call's timeout, shared by all of the call's steps.
template <class Machine>
class Deadline {
 public:
  MUSTER_DEVICE explicit Deadline(Timeout timeout)
      : limited_(timeout.limited()),
        blind_polls_(detail::blind_polls(timeout)),
        end_(limited_ ? Machine::nanoseconds() + timeout.in_nanoseconds() : 0) {}

  MUSTER_DEVICE bool limited() const { return limited_; }
  MUSTER_DEVICE bool passed() const { return limited_ && Machine::nanoseconds() >= end_; }

  MUSTER_DEVICE int blind_polls() const { return blind_polls_; }

  /// Precondition: limited().
  MUSTER_DEVICE std::uint64_t nanoseconds_left() const {
    const std::uint64_t now = Machine::nanoseconds();
    return now < end_ ? end_ - now : 0;
  }

 private:
  bool limited_;
  int blind_polls_;
  std::uint64_t end_;
};

template <class Machine>
MUSTER_DEVICE bool is_aborted(const MonitorPage* monitor) {
  return monitor != nullptr && Machine::load_relaxed(&monitor->abort) != 0;
}

template <class Machine>
MUSTER_DEVICE bool is_stall(const MonitorPage* monitor, std::uint32_t ticks) {
  // The alignment makes it safe to look behind a flag that is not Muster's.
  return ticks != 0 && monitor != nullptr &&
         reinterpret_cast<std::uintptr_t>(monitor) % alignof(MonitorPage) == 0 &&
         Machine::load_relaxed(&monitor->signature) == MonitorPage::muster_signature &&
         ticks >= Machine::load_relaxed(&monitor->stall_ticks);
}

template <class Machine, class Coop, class Roll>
MUSTER_DEVICE void post_reports(const Coop& coop, const Roll& roll, std::uint32_t ticks) {
  MUSTER_ROLLED
  for (int item = coop.rank(); item < roll.count(); item += coop.size()) {
    const auto flag = roll.flag(item);
    const bool late = !flag.raised() && roll.suspect(item);
    StallEntry* entry = roll.monitor()->entry(roll.label(), item);
    Machine::store_relaxed(&entry->epoch_and_ticks, std::uint64_t{flag.epoch} << 32 | ticks);
    Machine::store_relaxed(&entry->key,
                           late ? StallEntry::make_key(roll.label(), roll.rank(item)) : 0);
  }
  Machine::store_relaxed(&roll.monitor()->posted, 1U);
}

template <class Machine, class Coop, class Roll>
MUSTER_DEVICE void withdraw_reports(const Coop& coop, const Roll& roll) {
  MUSTER_ROLLED
  for (int item = coop.rank(); item < roll.count(); item += coop.size()) {
    Machine::store_relaxed(&roll.monitor()->entry(roll.label(), item)->key, std::uint64_t{0});
  }
}

template <class Coop, class Roll>
MUSTER_DEVICE Status blame(const Coop& coop, const Roll& roll, int item) {
  MUSTER_ROLLED
  for (; item < roll.count(); item += coop.size()) {
    if (roll.suspect(item)) return {StatusCode::timed_out, roll.rank(item)};
  }
  return StatusCode::timed_out;
}

/// Polls a flag until it rises, `polls` are used up, or the deadline passes.
template <class Machine, class Flag>
MUSTER_DEVICE bool rises(const Flag& flag, int polls,
                         const Deadline<Machine>& deadline = Deadline<Machine>(Timeout{})) {
  MUSTER_ROLLED
  while (!flag.raised()) {
    if (--polls == 0 || deadline.passed()) return false;
    Machine::pause();
  }
  return true;
}

/// Most waits end at once. This polls the calling thread's share of the roll a few times, with no
/// clock and no monitor, and so with few instructions before the caller. False means "call spin()".
template <class Machine, class Coop, class Roll>
MUSTER_DEVICE bool glance(const Coop& coop, const Roll& roll, const Deadline<Machine>& deadline) {
  /// Two items, whose loads are in flight together.
  struct Pair {
    decltype(roll.flag(0)) first, second;

    MUSTER_DEVICE bool raised() const {
      const bool one = first.raised();
      const bool other = second.raised();
      return one && other;
    }
  };
  if (coop.rank() >= roll.count()) return true;
  MUSTER_ROLLED
  for (int item = coop.rank(); item < roll.count(); item += 2 * coop.size()) {
    const int next = item + coop.size();
    const Pair pair{roll.flag(item), roll.flag(next < roll.count() ? next : item)};
    if (!rises<Machine>(pair, deadline.blind_polls())) return false;
  }
  if (roll.acquire) Machine::acquire_polled();
  return true;
}

/// Waits for the calling thread's share of the roll. Does not synchronise the coop.
template <class Machine, class Coop, class Roll>
MUSTER_DEVICE Status spin(const Coop& coop, const Roll& roll, const Deadline<Machine>& deadline) {
  // The monitor lies across PCIe, so a wait looks at it only about every 40 us.
  constexpr int polls_per_look = 256;
  Status status;
  std::uint32_t first_look = 0;
  bool reported = false;

  MUSTER_ROLLED
  for (int item = coop.rank(); item < roll.count();) {
    if (MUSTER_LIKELY(rises(roll.flag(item), polls_per_look, deadline))) {
      item += coop.size();
      continue;
    }
    if (is_aborted<Machine>(roll.monitor())) {
      status = StatusCode::aborted;
      break;
    }
    if (deadline.passed()) {
      status = blame(coop, roll, item);
      break;
    }
    const auto now = static_cast<std::uint32_t>(Machine::nanoseconds() >> MonitorPage::tick_shift);
    if (first_look == 0) first_look = now;
    if (is_stall<Machine>(roll.monitor(), now - first_look)) {
      post_reports<Machine>(coop, roll, now - first_look);
      reported = true;
      item = coop.rank();  // starting over frees a register while the reports are written
    }
  }
  if (roll.acquire && coop.rank() < roll.count()) Machine::acquire_polled();
  if (MUSTER_UNLIKELY(reported)) withdraw_reports<Machine>(coop, roll);
  return status;
}

/// Synchronises the coop and gives every thread the gravest of their statuses. Success costs one
/// vote. Failure is spelt out bit by bit, which needs no shared memory and serves any coop.
template <class Coop>
MUSTER_DEVICE Status agree(const Coop& coop, Status mine) {
  if (MUSTER_UNLIKELY(coop.any(!mine))) {
    std::uint32_t gravest = 0;
    MUSTER_ROLLED
    for (std::uint32_t bit = 1U << 21; bit != 0; bit >>= 1) {
      if (coop.any(mine.bits() >= (gravest | bit))) gravest |= bit;
    }
    if (gravest == 0) __builtin_unreachable();  // spares the caller a second test
    return Status::from_bits(gravest);
  }
  return {};
}

}  // namespace muster::detail
