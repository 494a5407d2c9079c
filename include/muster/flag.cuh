// Waits on the caller's own flags, which end on a timeout or an abort and answer the roll call.
#pragma once

#include <cstdint>

#include "muster/coop.cuh"
#include "muster/detail/checked.hpp"
#include "muster/detail/spin.hpp"
#include "muster/device_comm.hpp"

#include "muster/detail/prologue.hpp"

namespace muster {

/// A flag does not say who should raise it, so the caller does.
struct FlagOptions {
  Timeout timeout;
  int sender = -1;          ///< the world rank that a timeout and the roll call name, or -1
  std::uint32_t label = 0;  ///< the index that the roll call gives this wait, below 2^24
  bool counted = true;      ///< whether statistics cover it
};

namespace detail {

MUSTER_DEVICE Status check_options(const DeviceComm& comm, const FlagOptions& options) {
  if (options.sender < -1 || options.sender >= comm.size()) return refuse(Refusal::sender);
  return options.label > Label::max_index ? refuse(Refusal::label) : Status{};
}

MUSTER_DEVICE Status check_flag(const std::uint32_t* flag) {
  const auto address = reinterpret_cast<std::uintptr_t>(flag);
  return address != 0 && address % sizeof *flag == 0 ? Status{} : refuse(Refusal::address);
}

template <class Coop>
MUSTER_DEVICE Status raise_flag(Coop coop, const Site& site, std::uint32_t* flag,
                                std::uint32_t value) {
  if constexpr (is_checked_build) {
    if (const Status misuse = admit<Gpu>(coop, site); !misuse) return misuse;
  }
  const Status status = check_flag(flag);
  // The vote brings every thread's writes under the release.
  if (!coop.valid() || !status || !coop.any(coop.rank() == 0)) return fail<Gpu>(coop, site, status);
  if (coop.rank() == 0) {
    Gpu::fence_release();  // pairs with the acquire in wait_flag
    Gpu::store_relaxed(flag, value);
  }
  return {};
}

}  // namespace detail

/// Waits until `condition()` has been true in every thread of the coop. Once true it must stay so.
/// It must read memory afresh on each call, with atomic or volatile loads, and those loads supply
/// whatever order the caller needs. The wait holds no state, so one that timed out can be repeated.
/// Each thread may name a sender of its own. Statistics cover the first 32 threads.
template <class Coop, class Condition>
MUSTER_DEVICE Status wait_until(Coop coop, const DeviceComm& comm, Condition condition,
                                const FlagOptions& options = {}) {
  const detail::Site site = detail::site_of(comm, detail::WaitKind::flag, 0, options.label);
  if constexpr (detail::is_checked_build) {
    if (const Status misuse = detail::admit<detail::Gpu>(coop, site); !misuse) return misuse;
  }
  Status mine = detail::check_options(comm, options);
  if (coop.valid()) {
    detail::SingleRoll<Condition&> roll{condition, false, site, options.sender, 0};
    roll.counts = coop.rank() == 0;
    roll.books = options.counted && coop.rank() < 32;
    if (mine)
      mine = detail::spin(detail::Alone{}, roll, detail::Deadline<detail::Gpu>(options.timeout));
    if (MUSTER_LIKELY(!coop.any(!mine))) return {};
  }
  return detail::fail<detail::Gpu>(coop, site, mine, {}, options.sender, options.label);
}

/// For code that polls by itself before it calls wait_until. While statistics are on it should do
/// so only a few times, and if that was enough, have one thread call count_wait.
MUSTER_DEVICE bool statistics_enabled(const DeviceComm& comm) {
  return detail::commons_of(detail::attachment_of(comm)).statistics.read<detail::Gpu>().is_on();
}

/// Adds a round with no wait to the statistics of a flag's label.
MUSTER_DEVICE void count_wait(const DeviceComm& comm, std::uint32_t label = 0) {
  const detail::Site site = detail::site_of(comm, detail::WaitKind::flag, 0, label);
  if (const detail::Table table = site.statistics.read<detail::Gpu>(); table.is_on())
    detail::Stopwatch<detail::Gpu>().count(table, site.account(true));
}

/// Releases what the coop has written, at system scope, and stores `value` to a word of global
/// memory, this rank's or a peer's. A null or misaligned flag is a bad_argument.
template <class Coop>
MUSTER_DEVICE Status raise_flag(Coop coop, const DeviceComm& comm, std::uint32_t* flag,
                                std::uint32_t value) {
  return detail::raise_flag(coop, detail::site_of(comm, detail::WaitKind::flag, 0, 0), flag, value);
}

/// The same, where no host need hear of a refusal.
template <class Coop>
MUSTER_DEVICE Status raise_flag(Coop coop, std::uint32_t* flag, std::uint32_t value) {
  return detail::raise_flag(coop, detail::Site{}, flag, value);
}

/// Waits until a word of global memory has reached `least`, also across wrap-around, and acquires.
template <class Coop>
MUSTER_DEVICE Status wait_flag(Coop coop, const DeviceComm& comm, const std::uint32_t* flag,
                               std::uint32_t least, const FlagOptions& options = {}) {
  const detail::Site site = detail::site_of(comm, detail::WaitKind::flag, 0, options.label);
  if constexpr (detail::is_checked_build) {
    if (const Status misuse = detail::admit<detail::Gpu>(coop, site); !misuse) return misuse;
  }
  Status status = detail::check_flag(flag);
  if (status) status = detail::check_options(comm, options);
  const auto raised = [=] { return detail::reached(detail::Gpu::poll(flag, true), least); };
  detail::SingleRoll<decltype(raised)> roll{raised, true, site, options.sender, least};
  roll.books = options.counted;
  if (detail::first_thread_waits<detail::Gpu>(coop, roll, options.timeout, status)) return {};
  return detail::fail<detail::Gpu>(coop, site, status, {}, options.sender, options.label);
}

}  // namespace muster

#include "muster/detail/epilogue.hpp"
