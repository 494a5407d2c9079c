// How a call ends: with one status for the coop, and after a failure with word to the host and,
// where timeouts are final, to the peers.
#pragma once

#include <cstdint>

#include "muster/detail/crew.hpp"
#include "muster/detail/statistics.hpp"

#include "muster/detail/prologue.hpp"

namespace muster::detail {

/// Where timeouts are final, each rank has one of these, at the same place of a window.
struct alignas(8) Notice {
  /// Makes a status negative, so that a wait for 0 can poll it like any flag.
  static constexpr std::uint32_t raised = 1U << 31;

  std::uint32_t status;  ///< 0, or `raised` and StatusCode::broken with the rank that failed
  std::uint32_t sent;    ///< whether this rank has passed it on over the network
  int rank;
  int lsa_rank;
  int lsa_size;
  std::int64_t peer_stride;
  void* window;
  std::uint64_t offset;
};

/// What a call is, and whom it answers to. Either pointer may be null.
struct Site {
  MonitorPage* monitor;
  Notice* notice;
  Label label;
  Switch statistics = {};
  bool is_step = false;  ///< of a round that another call counts

  MUSTER_HOST_DEVICE Account account(bool counts, bool books = true) const {
    return {statistics, label, books, counts && !is_step};
  }
};

/// Until it has been reported, a bad_argument carries its cause in place of a rank.
MUSTER_HOST_DEVICE constexpr Status refuse(Refusal cause) {
  return Status::from_bits(Status(StatusCode::bad_argument).bits() |
                           static_cast<std::uint32_t>(cause));
}

template <class Machine>
MUSTER_DEVICE bool is_aborted(const MonitorPage* monitor) {
  return monitor != nullptr && Machine::load_relaxed(&monitor->abort) != 0;
}

template <class Machine>
MUSTER_DEVICE bool takes_reports(const MonitorPage* monitor) {
  // The alignment makes it safe to look behind an abort flag that is not Muster's.
  return monitor != nullptr &&
         reinterpret_cast<std::uintptr_t>(monitor) % alignof(MonitorPage) == 0 &&
         Machine::load_relaxed(&monitor->signature) == MonitorPage::muster_signature;
}

/// Ok, unless some rank's final failure has reached this one.
template <class Machine>
MUSTER_DEVICE Status read_notice(const Notice* notice) {
  return Status::from_bits(
      notice != nullptr ? Machine::load_relaxed(&notice->status) & ~Notice::raised : 0);
}

template <class Machine>
MUSTER_DEVICE void tell_host(const Site& site, Status status, std::uint32_t first,
                             std::uint32_t second) {
  if (!takes_reports<Machine>(site.monitor)) return;
  const bool misuse = status.code() == StatusCode::bad_argument || status == StatusCode::mismatch;
  FailureEntry* entry = misuse ? &site.monitor->refusal : &site.monitor->failed_wait;
  if (Machine::load_relaxed(&entry->key) != 0) return;
  Machine::store_relaxed(&entry->nanoseconds, Machine::nanoseconds());
  Machine::store_pair(&entry->key, FailureEntry::make_key(status, site.label),
                      std::uint64_t{first} << 32 | second);
}

/// A rank that only heard of a failure passes it on too: the first notice may still be on its way
/// to a peer that reads this rank's data.
template <class Machine>
MUSTER_DEVICE void tell_lsa_team(Notice* notice) {
  Machine::mark_notice();
  Status status = read_notice<Machine>(notice);
  if (status) status = {StatusCode::broken, notice->rank};
  MUSTER_ROLLED
  for (int peer = 0; peer < notice->lsa_size; ++peer) {
    char* copy = reinterpret_cast<char*>(notice) + (peer - notice->lsa_rank) * notice->peer_stride;
    Machine::store_relaxed(&reinterpret_cast<Notice*>(copy)->status,
                           status.bits() | Notice::raised);
  }
  // Pairs with the fence of a peer's last round or check: whoever sees what this rank writes from
  // here on sees the notice too.
  Machine::fence();
}

/// For calls that cannot reach the network.
struct NoNetwork {
  MUSTER_DEVICE void pass_on(Notice* /*notice*/) const {}
};

/// Returns the failure as the caller is to see it.
template <class Machine, class Network>
MUSTER_DEVICE Status report(const Site& site, Status failure, const Network& network,
                            std::uint32_t first, std::uint32_t second, bool tells = true) {
  if (tells) tell_host<Machine>(site, failure, first, second);
  if (tells && site.notice != nullptr && failure != refuse(Refusal::closed_comm)) {
    tell_lsa_team<Machine>(site.notice);
    network.pass_on(site.notice);
  }
  if (failure.code() == StatusCode::bad_argument) failure = StatusCode::bad_argument;
  if (failure) __builtin_unreachable();  // spares the caller a second test
  return failure;
}

/// Collective, after a failure in any thread: reports the gravest, and returns it to all.
/// If no thread has one, those that should have acted have exited.
template <class Machine, class Coop, class Network = NoNetwork>
MUSTER_DEVICE Status fail(const Coop& coop, const Site& site, Status mine,
                          const Network& network = {}, std::uint32_t first = 0,
                          std::uint32_t second = 0) {
  Status status = refuse(Refusal::coop);
  bool tells = true;
  if (coop.valid()) {
    status = Status::from_bits(greatest<Status::bit_count>(coop, mine.bits()));
    if (status) status = refuse(Refusal::partial_coop);
    tells = !coop.any(coop.rank() == 0) || coop.rank() == 0;
  }
  status = report<Machine>(site, status, network, first, second, tells);
  if (coop.valid()) coop.sync();
  return status;
}

/// For a crew whose lanes each have a part of their own.
template <class Crew>
MUSTER_DEVICE Status require_whole(const Crew& crew) {
  const bool whole = (crew.coop.lanes(crew.size()) & ~crew.coop.assemble()) == 0;
  return MUSTER_LIKELY(whole) ? Status{} : refuse(Refusal::partial_coop);
}

/// Synchronises the threads, and makes all fail if one has. fail() finds the gravest later.
template <class Coop>
MUSTER_DEVICE Status agree(const Coop& coop, Status mine) {
  if (MUSTER_LIKELY(!coop.any(!mine))) return {};
  return mine ? StatusCode::timed_out : mine;  // with no rank, the mildest failure
}

}  // namespace muster::detail

#include "muster/detail/epilogue.hpp"
