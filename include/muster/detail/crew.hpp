// Which of a coop's threads act. Its crew is those in its first warp: they vote without a hardware
// barrier, and only they pay for an LSA barrier's fence.
#pragma once

#include <cstdint>

#include "muster/detail/prologue.hpp"

namespace muster::detail {

/// One thread, as a crew. A thread outside a crew has a rank of `width` or more in it.
struct Alone {
  static constexpr int width = 1;
  int position = 0;

  MUSTER_DEVICE int rank() const { return position; }
  MUSTER_DEVICE void sync() const {}
  MUSTER_DEVICE bool any(bool vote) const { return vote; }
  /// As bits: the crew's lanes, if it has `count`; and those that are here, in step with the
  /// caller. If the two are equal, none has exited, and each has issued its earlier loads.
  MUSTER_DEVICE std::uint32_t lanes(int /*count*/) const { return 1; }
  MUSTER_DEVICE std::uint32_t present() const { return 1; }
  /// Waits for the lanes that have not exited, and returns them.
  MUSTER_DEVICE std::uint32_t assemble() const { return 1; }
};

/// What will do for any coop. coop.cuh does better for Muster's own.
template <class Coop>
struct CoopTraits {
  MUSTER_DEVICE static Alone crew(const Coop& coop) { return {coop.rank()}; }

  /// Synchronises the coop, and counts its threads that have not exited.
  MUSTER_DEVICE static int count(const Coop& coop) {
    coop.sync();
    return coop.size();
  }
};

/// The first threads of a coop or of its crew.
template <class Coop>
struct Actors {
  Coop coop;
  int count;

  MUSTER_DEVICE int rank() const { return coop.rank(); }
  MUSTER_DEVICE int size() const { return count; }
  MUSTER_DEVICE bool any(bool vote) const { return coop.any(vote); }
  MUSTER_DEVICE bool holds_caller() const { return rank() < count; }

  MUSTER_DEVICE auto crew() const {
    auto first = CoopTraits<Coop>::crew(coop);
    return Actors<decltype(first)>{first, count < first.width ? count : first.width};
  }
};

template <class Coop>
MUSTER_DEVICE auto crew_of(const Coop& coop) {
  return Actors<Coop>{coop, coop.size()}.crew();
}

/// Synchronises the coop, and leaves out as many of its last threads as have exited.
template <class Coop>
MUSTER_DEVICE Actors<Coop> gather(const Coop& coop) {
  return {coop, CoopTraits<Coop>::count(coop)};
}

/// A sync and the vote that follows it. To a coop that votes in memory, the pair is cheaper.
template <class Coop>
struct Ballot {
  Coop coop;

  /// Synchronises the coop.
  MUSTER_DEVICE explicit Ballot(const Coop& voters) : coop(voters) { coop.sync(); }
  /// As the coop's any(), where only the crew votes true, and has made any access since the sync.
  MUSTER_DEVICE bool any(bool vote) const { return coop.any(vote); }
};

/// The greatest of the threads' values, spelt out in votes, which need no shared memory.
template <int bits, class Coop>
MUSTER_DEVICE std::uint32_t greatest(const Coop& coop, std::uint32_t mine) {
  std::uint32_t found = 0;
  MUSTER_ROLLED
  for (std::uint32_t bit = 1U << (bits - 1); bit != 0; bit >>= 1) {
    if (coop.any(mine >= (found | bit))) found |= bit;
  }
  return found;
}

}  // namespace muster::detail

#include "muster/detail/epilogue.hpp"
