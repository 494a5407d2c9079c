// What a GIN barrier's session knows of its index.
#pragma once

#include <cstdint>

#include "muster/detail/gin_drain.hpp"
#include "muster/detail/gin_schedule.hpp"
#include "muster/detail/gin_signal.hpp"

#include "muster/detail/prologue.hpp"

namespace muster::detail {

/// The window that holds a communicator's barriers.
struct Storage {
  void* window;
  char* start;  ///< of this rank's copy
};

/// One barrier index, as signals.
struct GinView {
  /// The fan-out on NCCL's handles: one step, on every context, as NCCL's session expects.
  static constexpr int as_nccl = 0;
  /// The fan-out that stands for the compact layout.
  static constexpr int compact = 1;

  bool valid;
  Members members;
  std::uint32_t first_signal;
  Contexts contexts;
  int fan_out;  ///< larger teams take several steps where no Put fence forbids it
  Site site;
  std::uint64_t* tags = nullptr;
  const Storage* storage = nullptr;

  MUSTER_HOST_DEVICE bool is_direct(bool puts) const {
    return fan_out != compact && (puts || fan_out == as_nccl || members.size <= fan_out);
  }
  MUSTER_HOST_DEVICE GinStep step(bool puts, int number) const {
    if (is_direct(puts)) return GinStep::direct(members, puts);
    if (fan_out == compact) return GinStep::compact(members, puts, number);
    return GinStep::logarithmic(members, fan_out, number);
  }
  /// Order holds only within a context, so a Put fence signals on each one that it covers.
  MUSTER_HOST_DEVICE int contexts_to_signal(bool puts) const {
    return puts || fan_out == as_nccl ? contexts.count : 1;
  }
};

/// One of an index's signals, and the count that it has to reach.
template <class Machine, class Channel>
struct GinFlag {
  std::uint32_t epoch;
  typename Channel::Signal signal;

  MUSTER_DEVICE GinFlag(const Channel& channel, std::uint32_t number)
      : epoch(Machine::load_own(channel.shadow(number))), signal(channel.find(number)) {}

  MUSTER_DEVICE bool raised(bool acquire) const {
    return signal_reached(signal.poll(acquire), epoch);
  }

  /// Data that a fence let land is of no use without an acquire.
  MUSTER_DEVICE static bool acquires(Order order, Fence fence) {
    return has(order, Order::acquire) || fence != Fence::none;
  }
};

}  // namespace muster::detail

#include "muster/detail/epilogue.hpp"
