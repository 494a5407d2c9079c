// The one wait loop. It alone knows of timeouts, abort, notices, the roll call and statistics.
//
// A Machine supplies memory operations and a clock (ptx.cuh for the GPU). A Roll is what the
// calling thread waits for:
//
//   bool poll()         looks once; true when all of it has come
//   bool acquire        whether that is an acquire, paired with the senders' release
//   Notice* notice()    null if there is none, or if poll() looks at it
//   Account account()   for statistics, in spin()
//   int lacking()       likewise: a world rank that the last poll lacked, or -1
//   Site site()         this and the next serve only a wait that is slow
//   void each(visit)    calls visit(item, look) for each thing; look() gives its Awaited
#pragma once

#include <cstdint>

#include "muster/detail/failure.hpp"

#include "muster/detail/prologue.hpp"

namespace muster::detail {

/// Whether a counter has come to `target`, also across wrap-around.
MUSTER_HOST_DEVICE constexpr bool reached(std::uint32_t value, std::uint32_t target) {
  return static_cast<std::int32_t>(value - target) >= 0;
}

struct Awaited {
  bool come;
  int rank;  ///< the world rank behind it, or -1
  std::uint32_t epoch;
  bool suspect = true;  ///< false where that rank is known to have done its part
};

/// One call's timeout and stopwatch, shared by its steps. Most waits end before they look at the
/// clock, so the timeout runs from the first look.
template <class Machine>
class Deadline {
 public:
  MUSTER_DEVICE explicit Deadline(Timeout timeout) : timeout_(timeout) {}

  MUSTER_DEVICE Timeout timeout() const { return timeout_; }
  MUSTER_DEVICE bool limited() const { return timeout_.limited(); }
  MUSTER_DEVICE int polls_per_look() const {
    return timeout_.in_nanoseconds() < 100'000 ? 1 : unwatched_polls;
  }

  MUSTER_DEVICE std::uint64_t elapsed() const {
    const std::uint64_t now = Machine::nanoseconds();
    if (start_ == 0) start_ = now;
    return now - start_;
  }
  MUSTER_DEVICE std::uint32_t ticks() const { return elapsed() >> MonitorPage::tick_shift; }
  MUSTER_DEVICE bool passed() const { return limited() && nanoseconds_left() == 0; }
  /// Precondition: limited().
  MUSTER_DEVICE std::uint64_t nanoseconds_left() const {
    const std::uint64_t used = elapsed();
    return used < timeout_.in_nanoseconds() ? timeout_.in_nanoseconds() - used : 0;
  }

  mutable Stopwatch<Machine> stopwatch;

 private:
  Timeout timeout_;
  mutable std::uint64_t start_ = 0;
};

/// Whether the roll comes within so many polls. The `voters` poll in step, because a warp that
/// diverges adds a tenth to a barrier's time, and all get the same answer. `come` is the thread's.
/// An `eager` glance polls once more, first, without waiting for the loads that give `polls`.
template <class Machine, class Voters, class Roll>
MUSTER_DEVICE bool glance(const Voters& voters, Roll& roll, int polls, bool& come,
                          bool eager = false) {
  const auto is_late = [&] {
    Machine::pause();
    come = roll.poll();
    return voters.any(!come);
  };
  bool late = !eager || is_late();
  if (late) {
    MUSTER_ROLLED
    do {
      late = is_late();
    } while (--polls > 0 && late);
  }
  if (roll.acquire) Machine::acquire_polled();
  if (MUSTER_UNLIKELY(roll.notice() != nullptr))
    late |= voters.any(!read_notice<Machine>(roll.notice()));
  return !late;
}

/// A shortcut's glance, which lasts until it is time to look at the clock, or to time the wait. The
/// voters load `statistics` in step, where a fence or some other load hides that, or else `eager`.
template <class Machine, class Voters, class Roll>
MUSTER_DEVICE bool glance(const Voters& voters, Roll& roll, const Deadline<Machine>& deadline,
                          Table statistics, bool eager = false, int more_polls = 0) {
  bool come = false;
  const int polls = deadline.polls_per_look() + more_polls - statistics.fewer_polls();
  return glance<Machine>(voters, roll, polls, come, eager);
}

/// What a shortcut's crew has found. To be counted, a round leaves by way of a second vote, so that
/// statistics have no branch of their own while they are off.
struct Finding {
  Table statistics{};
  bool met = false;
  bool needs_no_count = false;

  MUSTER_DEVICE void set(bool has_met) {
    met = has_met;
    needs_no_count = has_met && !statistics.is_on();
  }

  /// The shortcut's closing vote: whether the round is over.
  template <class Machine, class Coop>
  MUSTER_DEVICE bool close(const Ballot<Coop>& ballot, const Deadline<Machine>& deadline,
                           Account account) const {
    if (MUSTER_LIKELY(ballot.any(needs_no_count))) return true;
    if (met) Stopwatch<Machine>(deadline.stopwatch).count(statistics, account);
    return ballot.coop.any(met);
  }
};

/// Each value is fetched where it is used: the registers of this rare path count for the kernel.
template <class Machine, class Roll>
MUSTER_DEVICE void answer_roll_call(const Roll& roll, std::uint32_t ticks) {
  roll.each([&](int item, const auto& look) {
    const Awaited awaited = look();
    const Site site = roll.site();
    StallEntry* entry = site.monitor->entry(site.label, item);
    Machine::store_relaxed(&entry->epoch_and_ticks, std::uint64_t{awaited.epoch} << 32 | ticks);
    Machine::store_relaxed(&entry->key, !awaited.come && awaited.suspect
                                            ? StallEntry::make_key(site.label, awaited.rank)
                                            : 0);
  });
  Machine::store_relaxed(&roll.site().monitor->posted, 1U);
}

/// Says whether a slow wait must end, and answers the roll call for one that has stalled.
template <class Machine, class Roll>
MUSTER_DEVICE Status look_up(const Roll& roll, const Deadline<Machine>& deadline,
                             std::uint32_t polls, bool& reported) {
  Status status = read_notice<Machine>(roll.site().notice);
  const bool expired = deadline.passed();
  // The monitor lies across PCIe, so a wait reads it only about every 40 us.
  if (!status || (!expired && polls % 256 != 0)) return status;
  const MonitorPage* monitor = roll.site().monitor;
  if (is_aborted<Machine>(monitor)) return StatusCode::aborted;
  if (expired) {
    roll.each([&](int /*item*/, const auto& look) {
      if (status.late_rank() >= 0) return;
      const Awaited awaited = look();
      if (!awaited.come) status = {StatusCode::timed_out, awaited.suspect ? awaited.rank : -1};
    });
  } else if (const std::uint32_t ticks = deadline.ticks();
             ticks != 0 && takes_reports<Machine>(monitor) &&
             ticks >= Machine::load_relaxed(&monitor->stall_ticks)) {
    answer_roll_call<Machine>(roll, ticks);
    reported = true;
  }
  return status;
}

/// Waits for the roll. All of the voters succeed, or none does.
template <class Machine, class Voters, class Roll>
MUSTER_DEVICE Status spin(const Voters& voters, Roll& roll, const Deadline<Machine>& deadline) {
  bool reported = false;
  Status status;
  std::uint32_t polls = 0;
  MUSTER_ROLLED
  for (int batch = deadline.polls_per_look() > 1 ? 4 : 1; status; polls += batch) {
    const Table loaded = roll.account().statistics.template read<Machine>();
    bool come = false;
    const bool met = glance<Machine>(voters, roll, batch, come);
    const Table statistics{Machine::afresh(loaded.bits)};  // or the polls would wait for its load
    if (MUSTER_UNLIKELY(statistics.is_on() && roll.account().books)) {
      deadline.stopwatch.count(statistics, roll.account());
      if (!met)
        deadline.stopwatch.run(come ? Stopwatch<Machine>::nobody : roll.lacking(),
                               deadline.elapsed());
    }
    if (MUSTER_LIKELY(met)) break;
    // To learn who comes last, statistics must hear of each poll.
    batch = voters.any(deadline.stopwatch.running()) ? 1 : deadline.polls_per_look();
    status = agree(voters, look_up(roll, deadline, polls + batch, reported));
  }
  if (MUSTER_LIKELY(!reported && !deadline.stopwatch.running())) return status;
  if (deadline.stopwatch.running())
    deadline.stopwatch.stop(roll.account(), polls, deadline.elapsed());
  if (reported) {
    const Site site = roll.site();
    roll.each([&](int item, const auto& /*look*/) {
      Machine::store_relaxed(&site.monitor->entry(site.label, item)->key, std::uint64_t{0});
    });
  }
  return status;
}

/// A roll of one thing, which has come when `condition()` is true.
template <class Condition>
struct SingleRoll {
  Condition condition;
  bool acquire;
  Site where;
  int sender;
  std::uint32_t epoch;
  bool counts = true;
  bool books = true;

  MUSTER_DEVICE bool poll() const { return condition(); }
  MUSTER_DEVICE Account account() const { return where.account(counts, books); }
  MUSTER_DEVICE int lacking() const { return sender; }
  MUSTER_DEVICE Notice* notice() const { return where.notice; }
  MUSTER_DEVICE Site site() const { return where; }
  template <class Visit>
  MUSTER_DEVICE void each(Visit visit) const {
    visit(0, [&] { return Awaited{poll(), sender, epoch}; });
  }
};

/// Whether the coop's first thread has waited for the roll, and the others for it. If not, or if
/// `status` was a failure already, the caller goes on to fail().
template <class Machine, class Coop, class Roll>
MUSTER_DEVICE bool first_thread_waits(const Coop& coop, Roll& roll, Timeout timeout,
                                      Status& status) {
  if (MUSTER_UNLIKELY(!coop.valid() || !status)) return false;
  if (coop.rank() == 0) status = spin(Alone{}, roll, Deadline<Machine>(timeout));
  return coop.any(coop.rank() == 0 && status);
}

}  // namespace muster::detail

#include "muster/detail/epilogue.hpp"
