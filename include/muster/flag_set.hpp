// The storage of a set of tile flags, for host code to size and to pass to kernels.
#pragma once

#include <cstddef>
#include <cstdint>

#include "muster/detail/tile_flag_protocol.hpp"
#include "muster/device_comm.hpp"

#include "muster/detail/prologue.hpp"

namespace muster {

/// Equal on all ranks. tile_flags.cuh says how a kernel uses one.
///
///     auto buffer = comm.allocate<char>(muster::FlagSet::bytes(32));
///     buffer.clear_on_reset();
///     muster::FlagSet flags{buffer.device(), 32};
struct FlagSet {
  Symmetric<char> storage;  ///< bytes() long, aligned to 16, and zeroed before its first use
  std::uint32_t count = 0;
  std::uint32_t label = 0;  ///< the flag index that the roll call gives them all, below 2^24

  MUSTER_HOST_DEVICE static constexpr std::size_t bytes(std::uint32_t count) {
    return detail::TileFlagRecord::bytes(count);
  }
};

}  // namespace muster

#include "muster/detail/epilogue.hpp"
