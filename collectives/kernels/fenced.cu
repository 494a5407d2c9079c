// The algorithms for large messages, where a release fence costs less than emptying an inbox.
#include "kernels/kernels.hpp"
#include "kernels/norm.cuh"
#include "kernels/pull.cuh"

namespace muster::collectives {
namespace {

/// For any pointers. Each rank reduces its slice into its staging memory, where the peers read it,
/// and perhaps into its output. Then it calls `finish(staging)`.
template <int most, bool to_output, class Finish>
INLINE void reduce_staged(const Launch& launch, const DeviceComm& comm, Finish finish) {
  const Ranks<most> team(launch, comm);
  prefetch(launch);
  prefetch(comm);
  Turn turn(launch, comm);
  turn.ask(/*makes_way=*/false);
  if (!turn.granted()) return;
  launch_dependents();
  announce(launch, comm, team, turn);
  const Mirrored staging = staging_of(launch, turn);
  const Mirrored inputs = offer_input(launch, team, staging);
  Barrier barrier(Cta{}, comm, blockIdx.x);
  if (!meet_for_inputs(launch, barrier)) return;

  const Span span(launch);
  with_ranks<most>(launch, comm, [&](const auto& ranks) {
    pull_totals(launch, ranks, inputs, span.first_of(ranks.own), span.end_of(ranks.own),
                [&](std::uint32_t index, const auto& total) {
                  const Pack pack = rounded(total);
                  packs_of(staging, 0)[index] = pack;
                  if (to_output) output_of(launch, ranks).store(index, pack);
                });
  });
  // After this, the totals are ready and no peer still reads this rank's input.
  if (!succeeded(launch, barrier.sync(launch.timeout))) return;
  finish(staging);
  turn.end(true);
}

template <int most>
ALL_REDUCE_KERNEL(staged, max_threads) {
  reduce_staged<most, true>(launch, comm, [&](const Mirrored& staging) {
    collect_totals(launch, Ranks<most>(launch, comm), staging);
  });
}

/// The same, with a norm that reads each total where it lies. A row takes one pass or two.
template <int most>
ALL_REDUCE_KERNEL(staged_norm, max_threads) {
  reduce_staged<most, false>(launch, comm, [&](const Mirrored& staging) {
    const Span span(launch);
    const auto sums = [&](std::uint32_t index) {
      int owner = 0;
#pragma unroll
      for (int rank = 1; rank < most; ++rank) owner += index >= span.first_of(rank) ? 1 : 0;
      return packs_of(staging, owner - launch.lsa_rank);
    };
    with_float_type(launch.type, [&](auto type) {
      if (launch.norm.row_bytes <= blockDim.x * pack_bytes)
        return normalize_span<type.value, 1, 4>(launch, sums);
      normalize_span<type.value, 2, 2>(launch, sums);
    });
  });
}

/// For symmetric buffers. Each rank writes its slice of totals to every rank's output. A pack is
/// read and written by one thread alone, so the output may be the input.
template <int most>
ALL_REDUCE_KERNEL(direct, max_threads) {
  const Span span(launch);
  const bool timed = is_timed(comm);
  Barrier barrier(Cta{}, comm, blockIdx.x);  // may open early, since it never asks for in_round()
  prefetch(launch);
  prefetch(comm);
  Turn turn(launch, comm);
  // A peer that has given up may have another use for its output.
  if (!may_pull(launch, comm, Ranks<most>(launch, comm), turn, timed, /*watches=*/true)) return;

  with_ranks<most>(launch, comm, [&](const auto& ranks) {
    pull_totals(launch, ranks, launch.input, span.first_of(ranks.own), span.end_of(ranks.own),
                [&](std::uint32_t index, const auto& total) {
                  store_to_team(launch, ranks, index, rounded(total));
                });
  });
  // After this, this rank's output is complete and no peer still reads its input.
  turn.end(succeeded(launch, barrier.sync(launch.timeout)));
}

}  // namespace

const void* find_fenced_kernel(muster_algorithm_t algorithm, int lsa_size) {
  return for_team(lsa_size, [&](auto most) {
    return algorithm == MUSTER_ALGORITHM_STAGED ? staged<most.value> : direct<most.value>;
  });
}

const void* find_staged_norm_kernel(int lsa_size) {
  return for_team(lsa_size, [](auto most) -> KernelPointer {
    if constexpr (most.value != any_team) return staged_norm<most.value>;
    return nullptr;
  });
}

}  // namespace muster::collectives
