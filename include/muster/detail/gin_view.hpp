// What a GIN barrier's session knows of its index.
#pragma once

#include <cstdint>

#include "muster/detail/gin_drain.hpp"
#include "muster/detail/gin_schedule.hpp"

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

}  // namespace muster::detail

#include "muster/detail/epilogue.hpp"
