// Packs that are their own flags: 16 bytes of data in 16, and no fence.
//
// A pack is stored and loaded as one atomic access, and an empty slot is zero. The first word is
// sent XORed with a rare pattern, so it is hardly ever 0 or 1. If it is, 1 stands in for it, and it
// follows in a word of its own: so any bits can travel. The receiver empties a slot when it takes
// the pack, and no peer writes there again before this rank has begun its next launch.
#pragma once

#include <cstdint>

#include "kernels/turn.cuh"
#include "muster/flag.cuh"

namespace muster::collectives {

class Inbox {
 public:
  INLINE Inbox(const Launch& launch, const DeviceComm& comm, const Turn& turn)
      : launch_(launch),
        comm_(comm),
        slots_(packs_of(launch.inbox, 0) + turn.half() * (launch.inbox_packs / 4 * 5)) {}

  INLINE void send(int rank, std::uint32_t slot, Pack pack) const {
    post(slot, pack, [&](auto deliver) { deliver(true, rank); });
  }

  template <class Team>
  INLINE void broadcast(const Team& ranks, std::uint32_t slot, Pack pack) const {
    post(slot, pack, [&](auto deliver) { ranks.for_each(deliver); });
  }

  /// Waits for the ranks `first + i` that `wanted` admits, whose slots lie `step` apart from
  /// `slot`, and gives `packs[i]` their packs. The others get `own`.
  template <int batch, class Wanted>
  INLINE bool receive(int first, std::uint32_t slot, std::uint32_t step, Wanted wanted, Pack own,
                      Pack (&packs)[batch]) const {
    own.x ^= mask;
    bool awaited = false;
#pragma unroll 1
    for (int polls = 1;; ++polls) {
      bool plain = true;
#pragma unroll
      for (int i = 0; i < batch; ++i)
        packs[i] = load_if(wanted(first + i), slots_ + slot + i * step, own);
#pragma unroll
      for (int i = 0; i < batch; ++i) plain &= !wanted(first + i) || packs[i].x > escape;
      if (__builtin_expect(plain, 1)) break;
      if (awaited) {
#pragma unroll
        for (int i = 0; i < batch; ++i) {
          if (wanted(first + i) && packs[i].x == escape) packs[i].x = take_side(slot + i * step);
        }
        break;
      }
      awaited = polls == brief_polls;
#pragma unroll 1
      for (int i = 0; awaited && i < batch; ++i) {
        if (wanted(first + i) && !await(first + i, slot + i * step)) return false;
      }
    }
#pragma unroll
    for (int i = 0; i < batch; ++i) {
      store_if(wanted(first + i), slots_ + slot + i * step, Pack{});
      packs[i].x ^= mask;
    }
    return true;
  }

 private:
  static constexpr std::uint32_t mask = 0xFFB5'FE6A;  // NaNs, in every floating-point type
  static constexpr std::uint32_t escape = 1;
  static constexpr int brief_polls = 32;

  /// `receivers(deliver)` calls `deliver(wanted, rank)` for some ranks.
  template <class Receivers>
  INLINE void post(std::uint32_t slot, Pack pack, Receivers receivers) const {
    const std::int64_t stride = launch_.inbox.stride;
    const std::int64_t to_first = -comm_.lsa_rank() * stride;
    pack.x ^= mask;
    if (__builtin_expect(pack.x <= escape, 0)) {
      receivers([&](bool wanted, int rank) {
        if (wanted) *moved(side(slot), to_first + rank * stride) = pack.x + 1;
      });
      pack.x = escape;
    }
    Pack* const first = moved(slots_ + slot, to_first);
    receivers([&](bool wanted, int rank) { store_if(wanted, moved(first, rank * stride), pack); });
  }

  INLINE bool await(int rank, std::uint32_t slot) const {
    const auto has_come = [&] {
      const Pack pack = load_if(true, slots_ + slot, {});
      return pack.x > escape || (pack.x == escape && *side(slot) != 0);
    };
    const int sender = comm_.rank() - comm_.lsa_rank() + rank;
    // This sender may itself be waiting. So the first CTA, which knows who is absent, times out
    // first.
    const Timeout timeout = launch_.timeout.limited()
                                ? Timeout::nanoseconds(launch_.timeout.in_nanoseconds() + 1'000'000)
                                : Timeout{};
    return succeeded(launch_, wait_until(Thread{}, comm_, has_come, {timeout, sender}));
  }

  INLINE volatile std::uint32_t* side(std::uint32_t slot) const {
    return reinterpret_cast<std::uint32_t*>(slots_ + launch_.inbox_packs) + slot;
  }

  INLINE std::uint32_t take_side(std::uint32_t slot) const {
    const std::uint32_t word = *side(slot) - 1;
    *side(slot) = 0;
    return word;
  }

  template <class T>
  INLINE static T* moved(T* address, std::int64_t bytes) {
    return reinterpret_cast<T*>(reinterpret_cast<std::uintptr_t>(address) + bytes);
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

  /// With no branch, which would keep a batch's loads apart.
  INLINE static Pack load_if(bool wanted, const Pack* slot, Pack otherwise) {
    asm volatile(
        "{ .reg .pred p; .reg .b64 a, b; .reg .b128 w; setp.ne.u32 p, %5, 0; "
        "mov.b64 a, {%0, %1}; mov.b64 b, {%2, %3}; mov.b128 w, {a, b}; "
        "@p ld.relaxed.sys.global.b128 w, [%4]; mov.b128 {a, b}, w; "
        "mov.b64 {%0, %1}, a; mov.b64 {%2, %3}, b; }"
        : "+r"(otherwise.x), "+r"(otherwise.y), "+r"(otherwise.z), "+r"(otherwise.w)
        : "l"(slot), "r"(static_cast<std::uint32_t>(wanted))
        : "memory");
    return otherwise;
  }

  const Launch& launch_;
  const DeviceComm& comm_;
  Pack* slots_;
};

}  // namespace muster::collectives
