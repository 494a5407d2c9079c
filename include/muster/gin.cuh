// The GIN operations that go with a barrier, with checked arguments and waits that can end.
// For anything more, use NCCL's ncclGin on comm.nccl().
#pragma once

#include <cstddef>
#include <cstdint>

#include "muster/coop.cuh"
#include "muster/detail/checked.hpp"
#include "muster/detail/nccl.cuh"
#include "muster/device_comm.hpp"

#include "muster/detail/prologue.hpp"

namespace muster {

/// A coop's use of one GIN context. Every call is collective over the coop, and names peers by
/// world rank. Signals are numbered from 0 to the `gin_signals` given when attaching; each context
/// has its own. A context, peer or signal out of range is a bad_argument. In a checked build,
/// so is a transfer that leaves its buffer.
template <class Coop>
class Gin {
 public:
  /// `comm` must outlive this object.
  MUSTER_DEVICE Gin(Coop coop, const DeviceComm& comm, GinContext context = GinContext{0})
      : coop_(coop), comm_(comm), context_(static_cast<int>(context)) {}

  /// Starts to copy `count` elements to `peer`, including what the coop has just written to them.
  /// A Put fence shows that they have landed; flush() that `source` may change.
  template <class T>
  MUSTER_DEVICE Status put(int peer, Symmetric<T> destination, Symmetric<T> source,
                           std::size_t count) const {
    if constexpr (detail::is_checked_build) {
      if (const Status misuse = admit(destination, source, count); !misuse) return misuse;
    }
    return post(peer, [&](const ncclGin& gin) {
      send(gin, peer, destination, source, count, ncclGin_None{});
      return Status{};
    });
  }

  /// put(), and adds `value` to the peer's signal once this and the earlier puts of this context
  /// to that peer have landed. On EFA the call itself waits for that, with no timeout, and then
  /// sends `value` messages.
  template <class T>
  MUSTER_DEVICE Status put_signal(int peer, Symmetric<T> destination, Symmetric<T> source,
                                  std::size_t count, std::uint32_t signal,
                                  std::uint64_t value = 1) const {
    if constexpr (detail::is_checked_build) {
      if (const Status misuse = admit(destination, source, count); !misuse) return misuse;
    }
    if (!can_raise(signal, value)) return fail(detail::refuse(detail::Refusal::signal), signal);
    return post(peer, [&](const ncclGin& gin) {
      if (MUSTER_UNLIKELY(detail::is_efa(gin))) {
        send(gin, peer, destination, source, count, ncclGin_None{});
        return flush_and_raise(gin, peer, signal, value);
      }
      send(gin, peer, destination, source, count, ncclGin_StrongSignalAdd{signal, value});
      return Status{};
    });
  }

  /// put_signal() with no data.
  MUSTER_DEVICE Status signal(int peer, std::uint32_t signal, std::uint64_t value = 1) const {
    if constexpr (detail::is_checked_build) {
      if (const Status misuse = admit(); !misuse) return misuse;
    }
    if (!can_raise(signal, value)) return fail(detail::refuse(detail::Refusal::signal), signal);
    return post(peer, [&](const ncclGin& gin) {
      if (MUSTER_UNLIKELY(detail::is_efa(gin))) return flush_and_raise(gin, peer, signal, value);
      raise(gin, peer, ncclGin_StrongSignalAdd{signal, value});
      return Status{};
    });
  }

  /// Starts to copy `count` elements from `peer`. A Get fence or flush() shows that they are here.
  template <class T>
  MUSTER_DEVICE Status get(int peer, Symmetric<T> destination, Symmetric<T> source,
                           std::size_t count) const {
    if constexpr (detail::is_checked_build) {
      if (const Status misuse = admit(destination, source, count); !misuse) return misuse;
    }
    return post(peer, [&](const ncclGin& gin) {
      gin.get(ncclTeamWorld(gin.comm), peer, source.window(), source.byte_offset(),
              destination.window(), destination.byte_offset(), count * sizeof(T));
      return Status{};
    });
  }

  /// Waits until this rank's signal has reached `least`, and acquires. A signal does not say who
  /// should raise it: `sender` is the rank that a timeout and the roll call name. On EFA, `least`
  /// must be within 2^30 of the signal's count.
  MUSTER_DEVICE Status wait_signal(std::uint32_t signal, std::uint64_t least, Timeout timeout = {},
                                   int sender = -1) const {
    if constexpr (detail::is_checked_build) {
      if (const Status misuse = admit(detail::WaitKind::signal, signal); !misuse) return misuse;
    }
    Status status = check_context();
    if (status && !is_signal(signal)) status = detail::refuse(detail::Refusal::signal);
    const bool names_a_rank = sender >= -1 && sender < comm_.size();
    if (status && !names_a_rank) return fail(detail::refuse(detail::Refusal::sender), sender);
    const auto raised = [=, *this] {
      const std::uint64_t count = network().channel(context_).find(signal).read(true);
      return detail::signal_reached(count, least, network().signal_bits());
    };
    const detail::Site where = site(detail::WaitKind::signal, signal);
    detail::SingleRoll<decltype(raised)> roll{raised, true, where, sender,
                                              static_cast<std::uint32_t>(least)};
    if (detail::first_thread_waits<detail::Gpu>(coop_, roll, timeout, status)) return {};
    return detail::fail<detail::Gpu>(coop_, where, status, courier(), signal);
  }

  /// Waits until the coop's gets have landed and the sources of its puts may change.
  MUSTER_DEVICE Status flush(Timeout timeout = {}) const {
    if constexpr (detail::is_checked_build) {
      if (const Status misuse = admit(); !misuse) return misuse;
    }
    Status mine = check_context();
    if (coop_.valid() && mine) {
      const auto actors = detail::gather(coop_);
      mine = actors.holds_caller()
                 ? detail::drain(actors, network(), {context_, 1}, topology().monitor,
                                 detail::Deadline<detail::Gpu>(timeout))
                 : detail::refuse(detail::Refusal::partial_coop);
      if (mine) mine = detail::read_notice<detail::Gpu>(site().notice);
      if (MUSTER_LIKELY(!coop_.any(!mine))) return {};
    }
    return fail(mine);
  }

 private:
  MUSTER_DEVICE const detail::Topology& topology() const {
    return detail::attachment_of(comm_).topology;
  }
  MUSTER_DEVICE detail::NcclNetwork network() const { return detail::NcclNetwork(comm_.nccl()); }

  MUSTER_DEVICE detail::Courier<detail::Gpu, detail::NcclNetwork> courier() const {
    return {network()};
  }
  MUSTER_DEVICE detail::Site site(detail::WaitKind kind = detail::WaitKind::transfer,
                                  std::uint32_t index = 0) const {
    return detail::site_of(comm_, kind, context_, index);
  }
  MUSTER_DEVICE Status fail(Status mine, std::uint32_t number = 0) const {
    return detail::fail<detail::Gpu>(coop_, site(), mine, courier(), number);
  }

  MUSTER_DEVICE Status admit(detail::WaitKind kind = detail::WaitKind::transfer,
                             std::uint32_t index = 0) const {
    return detail::admit<detail::Gpu>(coop_, site(kind, index), courier());
  }

  template <class T>
  MUSTER_DEVICE Status admit(Symmetric<T> destination, Symmetric<T> source,
                             std::size_t count) const {
    // The C ABI refuses the context where it cannot read NCCL's layout, and so not its table.
    if (const Status misuse = admit(); !misuse || count == 0 || !check_context()) return misuse;
    const auto look_at = [&](Symmetric<T> start) {
      return detail::find_trespass(comm_.nccl(), start.window(), detail::serial_of(start),
                                   start.byte_offset(), count, sizeof(T));
    };
    detail::Trespass found = look_at(destination);
    if (found.cause == detail::Refusal::none) found = look_at(source);
    if (found.cause == detail::Refusal::none) return {};
    return detail::fail<detail::Gpu>(coop_, site(), detail::refuse(found.cause), courier(),
                                     found.end, found.size);
  }

  MUSTER_DEVICE Status check_context() const {
    const bool exists = context_ >= 0 && context_ < comm_.gin_contexts();
    return exists ? Status{} : detail::refuse(detail::Refusal::context);
  }
  MUSTER_DEVICE bool is_signal(std::uint32_t signal) const {
    return signal < static_cast<std::uint32_t>(topology().gin_signals);
  }
  MUSTER_DEVICE bool can_raise(std::uint32_t signal, std::uint64_t value) const {
    const int bits = network().signal_bits();
    return is_signal(signal) && network().strong_signals() &&
           (bits == 64 || value >> (bits - 1) == 0);
  }

  template <class T, class Action>
  MUSTER_DEVICE static void send(const ncclGin& gin, int peer, Symmetric<T> destination,
                                 Symmetric<T> source, std::size_t count, Action action) {
    gin.put(ncclTeamWorld(gin.comm), peer, destination.window(), destination.byte_offset(),
            source.window(), source.byte_offset(), count * sizeof(T), action, ncclGin_None{},
            ncclCoopThread{}, ncclGin_None{}, cuda::thread_scope_system);
  }

  template <class Action>
  MUSTER_DEVICE static void raise(const ncclGin& gin, int peer, Action action) {
    gin.signal(ncclTeamWorld(gin.comm), peer, action, ncclCoopThread{}, ncclGin_None{},
               cuda::thread_scope_system);
  }

  /// A strong signal, from a weak one.
  MUSTER_DEVICE Status flush_and_raise(const ncclGin& gin, int peer, std::uint32_t signal,
                                       std::uint64_t value) const {
    if (!detail::settle_puts<detail::Gpu>(network(), {context_, 1})) return StatusCode::aborted;
    if (value != 0) raise(gin, peer, ncclGin_WeakSignalAdd{signal, value});  // EFA adds 1 for 0
    return {};
  }

  template <class Operation>
  MUSTER_DEVICE Status post(int peer, Operation operation) const {
    Status mine = check_context();
    if (mine && !network().reaches(peer)) mine = detail::refuse(detail::Refusal::peer);
    if (coop_.valid() && mine) {
      coop_.sync();
      if (coop_.rank() == 0) {
        // A rank that has failed must not write to its peers: they may still use what is there.
        mine = detail::read_notice<detail::Gpu>(site().notice);
        detail::Gpu::fence_release();  // before the network reads or overwrites what the coop wrote
        if (mine) mine = operation(ncclGin(comm_.nccl(), context_));
      }
      // Also keeps this operation ahead of any thread's next one.
      if (MUSTER_LIKELY(coop_.any(coop_.rank() == 0 && mine))) return {};
    }
    return fail(mine, peer);
  }

  Coop coop_;
  const DeviceComm& comm_;
  int context_;
};

}  // namespace muster

#include "muster/detail/epilogue.hpp"
