// Reading the peers' memory, between barriers.
#pragma once

#include <cstdint>

#include "kernels/doorbell.cuh"
#include "kernels/total.cuh"
#include "muster/lsa_barrier.cuh"

namespace muster::collectives {

using Barrier = LsaBarrier<Cta>;

/// For a kernel whose tagged rounds compare the calls, in case a peer runs one that has none.
template <class Team>
INLINE void announce(const Launch& launch, const DeviceComm& comm, const Team& ranks,
                     const Turn& turn) {
  if (is_first_cta() && threadIdx.x < 32) Doorbell(launch, comm, ranks, turn).ring();
}

/// A launch's first round. After it the peers' inputs are ready, and their calls equal this one.
INLINE bool meet_for_inputs(const Launch& launch, Barrier& barrier) {
  const Order order = launch.input.stride != 0 ? launch.order : Order::acq_rel;  // after a copy
  return succeeded(launch, barrier.sync(order, tag_of(launch.signature), launch.timeout));
}

/// Precondition: the CTA has synchronised since it last read a peer's input, or totals made from
/// one. A peer that gave up may have reused its input before all had read it.
INLINE void vouch_for_inputs(const Launch& launch, const DeviceComm& comm) {
  if (threadIdx.x == 0) succeeded(launch, check_peers(Thread{}, comm));
}

INLINE Mirrored staging_of(const Launch& launch, const Turn& turn) {
  const Symmetric<char> half = launch.staging + turn.half() * launch.staging_bytes;
  return {half.local(), half.peer(1) - half.peer(0), nullptr};
}

/// Keeps the compiler from holding an address for each rank in registers, ahead of a loop.
INLINE char* unhoisted(Pack* address) {
  asm volatile("" : "+l"(address));
  __builtin_assume(__isGlobal(address));
  return reinterpret_cast<char*>(address);
}

INLINE Pack rounded(Pack pack) { return pack; }
INLINE Pack rounded(const Total& total) { return total.rounded(); }

/// Reduces the ranks' copies of `width` packs, a CTA apart from `index` on, and before `end`. Calls
/// `emit(index, total)`: with a Pack for the usual call, and otherwise with a Total.
/// Symmetric memory is aligned, and holds the whole of its last pack.
template <int width, class Team, class Emit>
INLINE void pull_some(const Launch& launch, const Team& ranks, const Mirrored& copies,
                      std::uint32_t index, std::uint32_t end, Emit emit) {
  Pack packs[width][Team::batch];
  const auto load = [&](int first) {
#pragma unroll
    for (int k = 0; k < width; ++k) {
      // A spare load repeats another, since a branch would keep them apart.
      const std::uint32_t at = index + k * blockDim.x < end ? index + k * blockDim.x : index;
      const char* copy = unhoisted(packs_of(copies, first - ranks.own) + at);
#pragma unroll
      for (int i = 0; i < Team::batch; ++i) {
        packs[k][i] = *reinterpret_cast<const Pack*>(copy);
        if (first + i + 1 < ranks.count) copy += copies.stride;
      }
    }
  };
  if constexpr (!Team::usual) {
    Total total(launch);
    ranks.in_batches([&](int first) {
      load(first);
      total.add(packs[0], ranks.count - first);
      return true;
    });
    emit(index, total);
  } else {
    load(0);
#pragma unroll
    for (int k = 0; k < width; ++k) {
      if (k != 0 && index + k * blockDim.x >= end) break;
      emit(index + k * blockDim.x, usual_sum<Team::type>(packs[k]));
    }
  }
}

/// The same for a whole CTA, from `begin` to `end`.
template <class Team, class Emit>
INLINE void pull_totals(const Launch& launch, const Team& ranks, const Mirrored& copies,
                        std::uint32_t begin, std::uint32_t end, Emit emit) {
#pragma unroll 1
  for (std::uint32_t index = begin + threadIdx.x; index < end; index += Team::width * blockDim.x)
    pull_some<Team::width>(launch, ranks, copies, index, end, emit);
}

/// Precondition: the output is symmetric.
template <class Team>
INLINE void store_to_team(const Launch& launch, const Team& ranks, std::uint32_t index, Pack pack) {
  char* copy = unhoisted(packs_of(launch.output, -ranks.own));
#pragma unroll(Team::batch)
  for (int rank = 0; rank < ranks.count; ++rank, copy += launch.output.stride) {
    Target<Team::usual>{copy, launch.bytes}.store(index, pack);
  }
}

/// Copies the packs from `begin` to `end`, eight for each thread at a time.
template <bool usual>
INLINE void copy_packs(Source<usual> from, Target<usual> to, std::uint32_t begin,
                       std::uint32_t end) {
  constexpr int width = 8;
  std::uint32_t index = begin + threadIdx.x;
  const std::uint32_t whole =
      from.is_whole(0) && to.is_whole(0) ? min(end, min(from.size, to.size) / pack_bytes) : 0;
#pragma unroll 1
  while (index < whole) {
    Pack packs[width];
#pragma unroll
    for (int k = 0; k < width; ++k) {
      const std::uint32_t at = index + k * blockDim.x;
      packs[k] = reinterpret_cast<const Pack*>(from.start)[at < whole ? at : index];
    }
#pragma unroll
    for (const Pack& pack : packs) {
      if (index >= whole) break;
      reinterpret_cast<Pack*>(to.start)[index] = pack;
      index += blockDim.x;
    }
  }
#pragma unroll 1
  for (; !usual && index < end; index += blockDim.x) to.store(index, from.load(index));
}

/// Gives the peers the CTA's span of the input, unless it is symmetric. Returns where they read it.
template <class Team>
INLINE Mirrored offer_input(const Launch& launch, const Team& ranks, const Mirrored& staging) {
  if (launch.input.stride != 0) return launch.input;
  const Span span(launch);
  copy_packs<Team::usual>(input_of(launch, ranks), {staging.own, span.end * pack_bytes}, span.begin,
                          span.end);
  return staging;
}

/// Fills the CTA's span of the output from the peers' slices of totals.
template <class Team>
INLINE void collect_totals(const Launch& launch, const Team& ranks, const Mirrored& staging) {
  const Span span(launch);
  const auto output = output_of(launch, ranks);
  constexpr int width = Team::width;
#pragma unroll 1
  for (std::uint32_t j = threadIdx.x; j < span.slice; j += width * blockDim.x) {
    ranks.in_batches([&](int first) {
      const auto index = [&](int k, int i) {
        return span.first_of(first + i) + j + k * blockDim.x;
      };
      const auto wanted = [&](int k, int i) {
        return ranks.is_peer(first + i) && index(k, i) < span.end_of(first + i);
      };
      Pack packs[width][Team::batch];
#pragma unroll
      for (int item = 0; item < width * Team::batch; ++item) {
        const int k = item / Team::batch;
        const int i = item % Team::batch;
        packs[k][i] = wanted(k, i) ? packs_of(staging, first + i - ranks.own)[index(k, i)] : Pack{};
      }
#pragma unroll
      for (int item = 0; item < width * Team::batch; ++item) {
        const int k = item / Team::batch;
        const int i = item % Team::batch;
        if (wanted(k, i)) output.store(index(k, i), packs[k][i]);
      }
      return true;
    });
  }
}

}  // namespace muster::collectives
