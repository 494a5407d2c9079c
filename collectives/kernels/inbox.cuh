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
    post(slot, pack, rank, rank + 1, true, [&](auto deliver) { deliver(true, rank); });
  }

  /// To every peer, and perhaps `to_self`.
  template <class Team>
  INLINE void broadcast(const Team& ranks, std::uint32_t slot, Pack pack,
                        bool to_self = false) const {
    post(slot, pack, 0, ranks.count, to_self, [&](auto deliver) {
      ranks.for_each(
          [&](bool is_peer, int rank) { deliver(to_self ? rank < ranks.count : is_peer, rank); });
    });
  }

  /// Waits for the ranks `first + i` that `wanted` admits, whose slots lie `step` apart from
  /// `slot`, and gives `packs[i]` their packs. The others get `own`.
  template <int batch, class Wanted>
  INLINE bool receive(int first, std::uint32_t slot, std::uint32_t step, Wanted wanted, Pack own,
                      Pack (&packs)[batch]) const {
    Pack* const start = slots_ + slot;
    bool awaited = false;
    own.x ^= mask;
#pragma unroll 1
    while (true) {
#pragma unroll
      for (Pack& pack : packs) pack = own;
      std::uint32_t least = 0;
#pragma unroll 1
      for (int polls = awaited ? 1 : brief_polls; least == 0 && polls > 0; --polls) {
        least = ~0U;
#pragma unroll
        for (int i = 0; i < batch; ++i)
          packs[i] = load_if(wanted(first + i), start + i * step, packs[i]);
#pragma unroll
        for (int i = 0; i < batch; ++i) least = min(least, wanted(first + i) ? packs[i].x : ~0U);
      }
      if (__builtin_expect(least > escape || awaited, 1)) break;
#pragma unroll 1
      for (int i = 0; i < batch; ++i) {
        if (wanted(first + i) &&
            !await(launch_, comm_, start + i * step, side(slot + i * step), first + i))
          return false;
      }
      awaited = true;
    }
#pragma unroll
    for (int i = 0; i < batch; ++i) {
      store_if(wanted(first + i), start + i * step, Pack{});
      packs[i].x ^= mask;
    }
    return true;
  }

  /// Collective over a warp: each `wanted` lane takes the pack of its `rank`, whose first word is
  /// not a rare one. This is the wait that statistics show, if it is `timed`.
  INLINE bool receive_in_step(bool wanted, int rank, std::uint32_t slot, bool timed,
                              Pack& pack) const {
    Pack* const start = slots_ + slot;
    pack = {mask, 0, 0, 0};
    bool late = true;
#pragma unroll 1
    for (int polls = timed ? even_polls : brief_polls; late && polls > 0; --polls) {
      pack = load_if(wanted, start, pack);
      late = __any_sync(~0U, pack.x == 0) != 0;
    }
    if (__builtin_expect(late, 0)) {
      if (!await_in_step(launch_, comm_, wanted ? start : nullptr, rank)) return false;
      pack = load_if(wanted, start, pack);
    } else if (timed && rank == 0) {
      count_wait(comm_);
    }
    store_if(wanted, start, Pack{});
    return true;
  }

 private:
  static constexpr std::uint32_t mask = 0xFFB5'FE6A;  // NaNs, in every floating-point type
  static constexpr std::uint32_t escape = 1;
  /// About a millisecond. With few, a rank that leaves the slow wait is late enough to send its
  /// peers into it, launch after launch.
  static constexpr int brief_polls = 2048;
  static constexpr int even_polls = 12;

  /// `receivers(deliver)` calls `deliver(wanted, rank)` for the ranks from `first` to `end`.
  template <class Receivers>
  INLINE void post(std::uint32_t slot, Pack pack, int first, int end, bool to_self,
                   Receivers receivers) const {
    const std::int64_t stride = launch_.inbox.stride;
    const std::int64_t to_first = -comm_.lsa_rank() * stride;
    pack.x ^= mask;
    if (__builtin_expect(pack.x <= escape, 0)) {
#pragma unroll 1
      for (int rank = first; rank < end; ++rank) {
        if (to_self || rank != comm_.lsa_rank())
          *moved(side(slot), to_first + rank * stride) = pack.x + 1;
      }
      pack.x = escape;
    }
    Pack* const start = moved(slots_ + slot, to_first);
    receivers([&](bool wanted, int rank) { store_if(wanted, moved(start, rank * stride), pack); });
  }

  /// Waits for a pack, and puts back a first word that has come aside.
  __device__ __noinline__ static bool await(const Launch& launch, const DeviceComm& comm,
                                            Pack* slot, volatile std::uint32_t* word, int rank) {
    const auto has_come = [&] {
      const std::uint32_t first = load_if(true, slot, {}).x;
      return first > escape || (first == escape && *word != 0);
    };
    // A sender of data may itself be waiting. So the first CTA, which knows who is absent, times
    // out first.
    Timeout timeout = launch.timeout;
    if (timeout.limited() && blockIdx.x != 0)
      timeout = Timeout::nanoseconds(timeout.in_nanoseconds() + 1'000'000);
    const int sender = comm.rank() - comm.lsa_rank() + rank;
    if (!succeeded(launch, wait_until(Thread{}, comm, has_come, {timeout, sender, 0, false})))
      return false;
    if (Pack pack = load_if(true, slot, {}); pack.x == escape) {
      pack.x = *word - 1;
      *word = 0;
      store_if(true, slot, pack);
    }
    return true;
  }

  __device__ __noinline__ static bool await_in_step(const Launch& launch, const DeviceComm& comm,
                                                    const Pack* slot, int rank) {
    const auto has_come = [&] { return slot == nullptr || load_if(true, slot, {}).x != 0; };
    const int sender = slot != nullptr ? comm.rank() - comm.lsa_rank() + rank : -1;
    return succeeded(launch, wait_until(Warp{}, comm, has_come, {launch.timeout, sender}));
  }

  INLINE volatile std::uint32_t* side(std::uint32_t slot) const {
    return reinterpret_cast<std::uint32_t*>(slots_ + launch_.inbox_packs) + slot;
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

/// All that a launch's first CTA does, so it costs the others no flight. If the ranks' signatures
/// differ, its report ends their waits.
///
/// A launch therefore ends only once every peer has begun it, and so has ended the one before.
INLINE void compare_signatures(const Launch& launch, const DeviceComm& comm) {
  Turn turn(launch, comm);
  const bool enabled = statistics_enabled(comm);
  if (!turn.granted(known_failure(comm))) return;
  const Inbox inbox(launch, comm, turn);
  const std::uint32_t slots = launch.inbox_packs - comm.lsa_size();
  const Pack own{0, 0, static_cast<std::uint32_t>(launch.signature),
                 static_cast<std::uint32_t>(launch.signature >> 32)};
#pragma unroll 1
  for (int rank = static_cast<int>(threadIdx.x); rank < comm.lsa_size();
       rank += static_cast<int>(blockDim.x)) {
    inbox.send(rank, slots + comm.lsa_rank(), own);
  }
  const bool timed = __any_sync(~0U, enabled) != 0;
  bool ok = true;
#pragma unroll 1
  for (int rank = static_cast<int>(threadIdx.x); rank / 32 * 32 < comm.lsa_size();
       rank += static_cast<int>(blockDim.x)) {
    const bool wanted = rank < comm.lsa_size();
    Pack theirs;
    if (!inbox.receive_in_step(wanted, rank, slots + rank, timed, theirs)) {
      ok = false;
      break;
    }
    const std::uint64_t other = std::uint64_t{theirs.w} << 32 | theirs.z;
    if (__builtin_expect(wanted && other != launch.signature, 0)) {
      give_up(launch, comm, {}, other);
      ok = false;
    }
  }
  turn.end(ok);
}

/// Returns true in the CTAs that move data.
INLINE bool moves_data(const Launch& launch, const DeviceComm& comm) {
  begin_kernel(launch, comm);
  launch_dependents();
  if (__builtin_expect(blockIdx.x != 0, 1)) return true;
  compare_signatures(launch, comm);
  return false;
}

}  // namespace muster::collectives
