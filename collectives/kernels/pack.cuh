// Moving packs between memory and registers, whatever their type.
#pragma once

#include <cstdint>

#include "launch.hpp"

#define INLINE __device__ __forceinline__
/// For what is rare, so that it does not lie among the usual instructions and slow their fetching.
#define ASIDE __device__ __noinline__ inline
#define UNLIKELY(condition) __builtin_expect(static_cast<bool>(condition), 0)

namespace muster::collectives {

using Pack = uint4;

template <class T>
INLINE T* moved(T* address, std::int64_t bytes) {
  return reinterpret_cast<T*>(reinterpret_cast<std::uintptr_t>(address) + bytes);
}

INLINE void shift_in(Pack& pack, std::uint32_t half) {
  pack = {__funnelshift_r(pack.x, pack.y, 16), __funnelshift_r(pack.y, pack.z, 16),
          __funnelshift_r(pack.z, pack.w, 16), __funnelshift_r(pack.w, half, 16)};
}

/// The caller's memory. Unless the call is `usual`, it may be aligned to only 2 bytes, and may end
/// within a pack.
template <class Byte, bool usual>
struct Bytes {
  Byte* start;
  std::uint32_t size;

  INLINE bool is_whole(std::uint32_t index) const {
    return usual ||
           (reinterpret_cast<std::uintptr_t>(start) % pack_bytes == 0 && index < size / pack_bytes);
  }

  /// Precondition: the pack begins within the memory. What lies beyond the end reads as zeros.
  INLINE Pack load(std::uint32_t index) const {
    if (__builtin_expect(is_whole(index), 1)) return reinterpret_cast<const Pack*>(start)[index];
    Pack pack{};
#pragma unroll 1
    for (std::uint32_t at = index * pack_bytes; at < (index + 1) * pack_bytes; at += 2) {
      shift_in(pack, at < size ? *reinterpret_cast<const std::uint16_t*>(start + at) : 0);
    }
    return pack;
  }

  INLINE void store(std::uint32_t index, Pack pack) const {
    if (__builtin_expect(is_whole(index), 1)) {
      reinterpret_cast<Pack*>(start)[index] = pack;
      return;
    }
#pragma unroll 1
    for (std::uint32_t at = index * pack_bytes; at < min((index + 1) * pack_bytes, size); at += 2) {
      *reinterpret_cast<std::uint16_t*>(start + at) = static_cast<std::uint16_t>(pack.x);
      shift_in(pack, 0);
    }
  }
};

template <bool usual>
using Source = Bytes<const char, usual>;
template <bool usual>
using Target = Bytes<char, usual>;

template <class Team>
INLINE Source<Team::usual> input_of(const Launch& launch, const Team& /*ranks*/) {
  return {launch.input.own, launch.bytes};
}
template <class Team>
INLINE Target<Team::usual> output_of(const Launch& launch, const Team& /*ranks*/) {
  return {launch.output.own, launch.bytes};
}

/// The copy of the rank that lies `distance` LSA ranks from this one.
INLINE Pack* packs_of(const Mirrored& memory, int distance) {
  return reinterpret_cast<Pack*>(memory.own + distance * memory.stride);
}

INLINE std::uint32_t span_number(const Launch& launch) { return blockIdx.x - launch.spare_ctas; }

/// A CTA's packs, and each rank's part of them.
struct Span {
  std::uint32_t begin;
  std::uint32_t end;
  std::uint32_t slice;

  INLINE explicit Span(const Launch& launch)
      : begin(span_number(launch) * launch.span),
        end(min(begin + launch.span, launch.packs)),
        slice(launch.slice) {}

  INLINE std::uint32_t first_of(int rank) const { return begin + rank * slice; }
  INLINE std::uint32_t end_of(int rank) const { return min(first_of(rank + 1), end); }
};

/// The LSA team. With `size` ranks its code is straight, and knows the type; any team takes them in
/// batches.
template <int size, muster_type_t usual_type = muster_type_t{}>
struct Ranks {
  static constexpr bool usual = size != any_team;
  static constexpr muster_type_t type = usual_type;
  static constexpr int batch = usual ? size : 4;
  /// How many packs of each rank keep eight loads of a thread in flight.
  static constexpr int width = usual ? 8 / batch : 1;

  int own;
  int count;

  INLINE Ranks(const Launch& launch, const DeviceComm& comm)
      : own(launch.lsa_rank), count(usual ? size : comm.lsa_size()) {}

  /// Calls `act(first)` for each batch, while that returns true.
  template <class Act>
  INLINE bool in_batches(Act act) const {
    int first = 0;
#pragma unroll 1
    do {
      if (!act(first)) return false;
      first += batch;
    } while (!usual && first < count);
    return true;
  }

  INLINE bool is_peer(int rank) const { return rank < count && rank != own; }

  /// Calls `act(is_peer(rank))` for every rank in order, and perhaps some more.
  template <class Act>
  INLINE void for_each(Act act) const {
    in_batches([&](int first) {
#pragma unroll
      for (int i = 0; i < batch; ++i) act(is_peer(first + i));
      return true;
    });
  }
};

}  // namespace muster::collectives
