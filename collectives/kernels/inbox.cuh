// Packs that are their own flags: 16 bytes of data in 16, and no fence.
//
// A pack is stored and loaded as one atomic access, and an empty slot is zero. The first word is
// sent XORed with a rare pattern, so it is hardly ever 0 or 1. If it is, 1 stands in for it, and it
// follows in a word of its own: so any bits can travel. The receiver empties a slot when it takes
// the pack, and no peer writes there again before this rank has begun its next launch.
#pragma once

#include <cstdint>

#include "kernels/doorbell.cuh"

namespace muster::collectives {

/// What a function out of line gives back, in registers.
struct Taken {
  Pack pack;
  bool ok;
};

class Inbox {
 public:
  INLINE Inbox(const Launch& launch, const DeviceComm& comm, std::uint32_t half)
      : launch_(launch), comm_(comm), half_(half) {}

  INLINE const Launch& launch() const { return launch_; }
  INLINE const DeviceComm& comm() const { return comm_; }
  INLINE std::uint32_t half() const { return half_; }

  /// Sends `packs[i]` to each rank `first + i` that `wanted` admits.
  template <int batch, class Wanted>
  INLINE void scatter(int first, std::uint32_t slot, Wanted wanted, Pack (&packs)[batch]) const {
    Pack* copy = moved(at(launch_.inbox.first, position(slot)), first * launch_.inbox.stride);
#pragma unroll
    for (int i = 0; i < batch; ++i, copy = moved(copy, launch_.inbox.stride)) {
      Pack& pack = packs[i];
      pack.x ^= mask;
      if (UNLIKELY(wanted(first + i) && pack.x <= escape))
        pack.x = send_aside(launch_, comm_, first + i, first + i + 1, position(slot), pack.x);
      store_if(wanted(first + i), copy, pack);
    }
  }

  /// To every peer.
  template <class Team>
  INLINE void broadcast(const Team& ranks, std::uint32_t slot, Pack pack) const {
    pack.x ^= mask;
    if (UNLIKELY(pack.x <= escape))
      pack.x = send_aside(launch_, comm_, 0, ranks.count, position(slot), pack.x);
    store_to_peers(true, ranks, slot, pack);
  }

  /// The same with no branch, unless the pack has a rare word. Returns whether it sent.
  template <class Team>
  INLINE bool try_broadcast(const Team& ranks, std::uint32_t slot, Pack pack) const {
    pack.x ^= mask;
    store_to_peers(pack.x > escape, ranks, slot, pack);
    return pack.x > escape;
  }

  /// Polls for the ranks `first + i` that `wanted` admits, whose slots lie `step` apart from
  /// `slot`. If all come soon and have no rare word, it takes their packs into `packs[i]`.
  template <int batch, class Wanted>
  INLINE bool take_soon(int first, std::uint32_t slot, std::uint32_t step, Wanted wanted,
                        Pack (&packs)[batch]) const {
    Pack* const start = at(launch_.inbox.own, position(slot));
    std::uint32_t least = 0;
    int polls = brief_polls;
#pragma unroll 1
    do {
      least = ~0U;
#pragma unroll
      for (int i = 0; i < batch; ++i) packs[i] = load_if(wanted(first + i), start + i * step);
#pragma unroll
      for (int i = 0; i < batch; ++i) least = min(least, wanted(first + i) ? packs[i].x : ~0U);
    } while (least == 0 && --polls > 0);
    if (UNLIKELY(least <= escape)) return false;
#pragma unroll
    for (int i = 0; i < batch; ++i) {
      store_if(wanted(first + i), start + i * step, Pack{});
      packs[i].x ^= mask;
    }
    return true;
  }

  /// Waits for one rank's pack, however late or rare, and takes it.
  INLINE Taken take(int rank, std::uint32_t slot) const {
    return await(launch_, comm_, rank, position(slot));
  }

 private:
  static constexpr std::uint32_t mask = 0xFFB5'FE6A;  // NaNs, in every floating-point type
  static constexpr std::uint32_t escape = 1;

  /// In packs, from the start of the first half.
  INLINE std::uint32_t position(std::uint32_t slot) const {
    return half_ * launch_.inbox_half + slot;
  }
  INLINE static Pack* at(char* copy, std::uint32_t position) {
    return reinterpret_cast<Pack*>(copy) + position;
  }
  INLINE static volatile std::uint32_t* side(const Launch& launch, std::uint32_t position) {
    const std::uint32_t half = position < launch.inbox_half ? 0 : launch.inbox_half;
    Pack* const words = at(launch.inbox.own, half + launch.inbox_half / 5 * 4);
    return reinterpret_cast<std::uint32_t*>(words) + (position - half);
  }

  template <class Team>
  INLINE void store_to_peers(bool wanted, const Team& ranks, std::uint32_t slot, Pack pack) const {
    Pack* copy = at(launch_.inbox.first, position(slot));
    ranks.for_each([&](bool is_peer) {
      store_if(wanted && is_peer, copy, pack);
      copy = moved(copy, launch_.inbox.stride);
    });
  }

  /// Sends a rare first word to the peers from `first` to `end`. Returns what stands in for it.
  __device__ __noinline__ static std::uint32_t send_aside(const Launch& launch,
                                                          const DeviceComm& comm, int first,
                                                          int end, std::uint32_t position,
                                                          std::uint32_t word) {
#pragma unroll 1
    for (int distance = first - comm.lsa_rank(); distance < end - comm.lsa_rank(); ++distance) {
      if (distance != 0) *moved(side(launch, position), distance * launch.inbox.stride) = word + 1;
    }
    return escape;
  }

  __device__ __noinline__ static Taken await(const Launch& launch, const DeviceComm& comm, int rank,
                                             std::uint32_t position) {
    Pack* const slot = at(launch.inbox.own, position);
    const auto has_come = [&] {
      const std::uint32_t first = load_if(true, slot).x;
      return first > escape || (first == escape && *side(launch, position) != 0);
    };
    // A sender of data may itself be waiting. So a doorbell's wait, which knows who is absent,
    // times out first.
    Timeout timeout = launch.timeout;
    if (timeout.limited()) timeout = Timeout::nanoseconds(timeout.in_nanoseconds() + 1'000'000);
    const int sender = comm.rank() - comm.lsa_rank() + rank;
    if (!succeeded(launch, wait_until(Thread{}, comm, has_come, {timeout, sender, 0, false})))
      return {};
    Pack pack = load_if(true, slot);
    if (pack.x == escape) {
      pack.x = *side(launch, position) - 1;
      *side(launch, position) = 0;
    }
    store_if(true, slot, {});
    pack.x ^= mask;
    return {pack, true};
  }

  /// PTX 8.4, as is the next.
  INLINE static void store_if(bool wanted, Pack* slot, Pack pack) {
    asm volatile(
        "{ .reg .pred p; .reg .b64 a, b; .reg .b128 w; setp.ne.u32 p, %5, 0; mov.b64 a, {%1, %2}; "
        "mov.b64 b, {%3, %4}; mov.b128 w, {a, b}; @p st.relaxed.sys.global.b128 [%0], w; }" ::"l"(
            slot),
        "r"(pack.x), "r"(pack.y), "r"(pack.z), "r"(pack.w), "r"(static_cast<std::uint32_t>(wanted))
        : "memory");
  }

  /// With no branch, which would keep a batch's loads apart. Unless `wanted`, any bits will do.
  INLINE static Pack load_if(bool wanted, const Pack* slot) {
    Pack pack;
    asm volatile(
        "{ .reg .pred p; .reg .b64 a, b; .reg .b128 w; setp.ne.u32 p, %5, 0; "
        "@p ld.relaxed.sys.global.b128 w, [%4]; mov.b128 {a, b}, w; "
        "mov.b64 {%0, %1}, a; mov.b64 {%2, %3}, b; }"
        : "=r"(pack.x), "=r"(pack.y), "=r"(pack.z), "=r"(pack.w)
        : "l"(slot), "r"(static_cast<std::uint32_t>(wanted))
        : "memory");
    return pack;
  }

  const Launch& launch_;
  const DeviceComm& comm_;
  std::uint32_t half_;
};

}  // namespace muster::collectives
