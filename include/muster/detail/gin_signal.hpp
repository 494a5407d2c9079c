// Comparing the counts of GIN signals. They have 64 bits, except on EFA, where they wrap at 2^31.
#pragma once

#include <cstdint>

#include "muster/detail/prologue.hpp"

namespace muster::detail {

inline constexpr int narrowest_signal_bits = 31;

/// Whether a barrier's signal has come to `target`, on any backend. They must be within 2^30.
MUSTER_HOST_DEVICE constexpr bool signal_reached(std::uint32_t count, std::uint32_t target) {
  return static_cast<std::int32_t>((count - target) << (32 - narrowest_signal_bits)) >= 0;
}

/// The same for a signal of which the low `bits` count. They must be within half of its range.
MUSTER_HOST_DEVICE constexpr bool signal_reached(std::uint64_t count, std::uint64_t target,
                                                 int bits) {
  return static_cast<std::int64_t>((count - target) << (64 - bits)) >= 0;
}

}  // namespace muster::detail

#include "muster/detail/epilogue.hpp"
