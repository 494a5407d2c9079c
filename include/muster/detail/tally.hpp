// Counting a grid's CTAs, where grids differ between ranks and from one launch to the next.
//
// Each CTA adds its share to a 64-bit word, and the shares of any grid sum to the same whole. So
// the word's upper bits count the times that a whole grid has come, and a reader needs no grid's
// size.
#pragma once

#include <cstdint>

#include "muster/detail/prologue.hpp"

namespace muster::detail {

/// A CTA's place in its grid, or a cluster's.
struct Place {
  std::uint32_t number;
  std::uint32_t count;  ///< saturated
};

struct Tally {
  static constexpr int part_bits = 20;
  static constexpr std::uint32_t whole = 1U << part_bits;

  /// Precondition: the grid has at most `whole` CTAs.
  MUSTER_HOST_DEVICE static constexpr std::uint32_t share(Place place) {
    return place.number == 0 ? whole - (place.count - 1) : 1;
  }
  MUSTER_HOST_DEVICE static constexpr std::uint64_t wholes(std::uint64_t tally) {
    return tally >> part_bits;
  }
};

}  // namespace muster::detail

#include "muster/detail/epilogue.hpp"
