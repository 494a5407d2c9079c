// Waits on the caller's own flags, which end on a timeout or an abort and answer the roll call.
#pragma once

#include <cstdint>

#include "muster/coop.cuh"
#include "muster/detail/flag_roll.hpp"
#include "muster/device_comm.hpp"

namespace muster {

/// A flag does not say who should raise it, so the caller does.
struct FlagOptions {
  Timeout timeout;
  int sender = -1;          ///< the world rank that a timeout and the roll call name, or -1
  std::uint32_t label = 0;  ///< the index that the roll call gives this wait, below 2^24
};

namespace detail {

template <class Coop, class Condition>
MUSTER_DEVICE Status wait_until(Coop coop, const DeviceComm& comm, Condition condition,
                                bool acquire, std::uint32_t epoch, const FlagOptions& options) {
  if (!coop.valid() || options.sender < -1 || options.sender >= comm.size() ||
      options.label > Label::max_index) {
    return StatusCode::bad_argument;
  }
  const FlagRoll<Condition> roll{condition,     acquire,
                                 epoch,         options.sender,
                                 options.label, attachment_of(comm).topology.monitor};
  const Deadline<Gpu> deadline(options.timeout);
  const bool soon = rises<Gpu>(roll, deadline.blind_polls());
  if (acquire) Gpu::acquire_polled();  // pairs with the release in raise_flag
  if (MUSTER_UNLIKELY(coop.any(!soon))) return agree(coop, spin(Thread{}, roll, deadline));
  return {};
}

MUSTER_DEVICE bool is_flag(const std::uint32_t* flag) {
  return flag != nullptr && reinterpret_cast<std::uintptr_t>(flag) % sizeof *flag == 0;
}

}  // namespace detail

/// Waits until `condition()` has been true in every thread of the coop. Once true it must stay so.
/// It must read memory afresh on each call, with atomic or volatile loads, and those loads supply
/// whatever order the caller needs. The wait holds no state, so one that timed out can be repeated.
template <class Coop, class Condition>
MUSTER_DEVICE Status wait_until(Coop coop, const DeviceComm& comm, Condition condition,
                                const FlagOptions& options = {}) {
  return detail::wait_until(coop, comm, condition, false, 0, options);
}

/// Releases what the coop has written, at system scope, and stores `value` to a word of global
/// memory, this rank's or a peer's. A null or misaligned flag is a bad_argument.
template <class Coop>
MUSTER_DEVICE Status raise_flag(Coop coop, std::uint32_t* flag, std::uint32_t value) {
  if (!coop.valid() || !detail::is_flag(flag)) return StatusCode::bad_argument;
  coop.sync();
  if (coop.rank() == 0) {
    detail::Gpu::fence_release();  // pairs with the acquire in wait_flag
    detail::Gpu::store_relaxed(flag, value);
  }
  return {};
}

/// Waits until a word of global memory has reached `least`, also across wrap-around, and acquires.
template <class Coop>
MUSTER_DEVICE Status wait_flag(Coop coop, const DeviceComm& comm, const std::uint32_t* flag,
                               std::uint32_t least, const FlagOptions& options = {}) {
  if (!coop.valid() || !detail::is_flag(flag)) return StatusCode::bad_argument;
  const bool polls = coop.rank() == 0;
  const auto raised = [=] {
    return !polls || detail::reached(detail::Gpu::poll(flag, true), least);
  };
  return detail::wait_until(coop, comm, raised, polls, least, options);
}

}  // namespace muster
