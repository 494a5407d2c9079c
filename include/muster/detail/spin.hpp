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

/// Whether a counter has reached `target`, also across wrap-around.
MUSTER_HOST_DEVICE constexpr bool reached(std::uint32_t value, std::uint32_t target) {
  return static_cast<std::int32_t>(value - target) >= 0;
}

/// The end of one call's timeout, shared by all of the call's steps.
template <class Machine>
class Deadline {
 public:
  MUSTER_DEVICE explicit Deadline(Timeout timeout)
      : limited_(timeout.limited()),
        brief_(timeout.in_nanoseconds() < 100'000),
        end_(limited_ ? Machine::nanoseconds() + timeout.in_nanoseconds() : 0) {}

  MUSTER_DEVICE bool limited() const { return limited_; }
  MUSTER_DEVICE bool passed() const { return limited_ && Machine::nanoseconds() >= end_; }

  /// How often a wait may poll without looking at the clock: for about 10 us.
  MUSTER_DEVICE int blind_polls() const { return brief_ ? 1 : 64; }

  /// Precondition: limited().
  MUSTER_DEVICE std::uint64_t nanoseconds_left() const {
    const std::uint64_t now = Machine::nanoseconds();
    return now < end_ ? end_ - now : 0;
  }

 private:
  bool limited_;
  bool brief_;
  std::uint64_t end_;
};

template <class Machine>
MUSTER_DEVICE bool is_aborted(const MonitorPage* monitor) {
  return monitor != nullptr && Machine::load_relaxed(&monitor->abort) != 0;
}

template <class Machine>
MUSTER_DEVICE bool is_stall(const MonitorPage* monitor, std::uint32_t ticks) {
  // The alignment makes it safe to look behind a flag that is not Muster's.
  return ticks != 0 && reinterpret_cast<std::uintptr_t>(monitor) % alignof(MonitorPage) == 0 &&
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

/// spin() for a wait that ends at once, as most do: a few polls with no clock and no monitor, and
/// so with few instructions between the last flag and the caller. `first` is the flag of the
/// calling thread's first item. False means "call spin()".
template <class Machine, class Coop, class Roll, class Flag>
MUSTER_DEVICE bool glance(const Coop& coop, const Roll& roll, Flag first,
                          const Deadline<Machine>& deadline) {
  int polls = deadline.blind_polls();
  const auto poll = [&](const Flag& flag) {
    MUSTER_ROLLED
    while (!flag.raised() && --polls > 0) Machine::pause();
  };
  if (coop.rank() < roll.count()) {
    // The first item comes last, so that no loop has to be left after it.
    MUSTER_ROLLED
    for (int item = coop.rank() + coop.size(); item < roll.count(); item += coop.size()) {
      poll(roll.flag(item));
    }
    poll(first);
    if (roll.acquire) Machine::acquire_polled();
  }
  return polls > 0;
}

/// Waits for the calling thread's share of the roll. Does not synchronise the coop.
template <class Machine, class Coop, class Roll>
MUSTER_DEVICE Status spin(const Coop& coop, const Roll& roll, const Deadline<Machine>& deadline) {
  // The monitor lies across PCIe, so a wait looks at it only about every 40 us.
  constexpr std::uint32_t polls_per_look = 256;
  Status status;
  std::uint32_t polls = 0;
  std::uint32_t first_look = 0;
  bool reported = false;

  MUSTER_ROLLED
  for (int item = coop.rank(); item < roll.count() && status; item += coop.size()) {
    const auto flag = roll.flag(item);
    MUSTER_ROLLED
    while (!flag.raised()) {
      if (MUSTER_UNLIKELY(deadline.passed())) {
        status = is_aborted<Machine>(roll.monitor()) ? Status(StatusCode::aborted)
                                                     : blame(coop, roll, item);
        break;
      }
      Machine::pause();
      if (MUSTER_UNLIKELY(++polls % polls_per_look == 0) && roll.monitor() != nullptr) {
        if (is_aborted<Machine>(roll.monitor())) {
          status = StatusCode::aborted;
          break;
        }
        const auto now =
            static_cast<std::uint32_t>(Machine::nanoseconds() >> MonitorPage::tick_shift);
        if (first_look == 0) first_look = now;
        if (is_stall<Machine>(roll.monitor(), now - first_look)) {
          post_reports<Machine>(coop, roll, now - first_look);
          reported = true;
        }
      }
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
