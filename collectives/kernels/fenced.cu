// The algorithms for large messages, where a release fence costs less than emptying an inbox.
#include "kernels/kernels.hpp"
#include "kernels/pull.cuh"

namespace muster::collectives {
namespace {

/// For any pointers. Each rank reduces its slice into its staging memory, where the peers read it.
template <int most>
ALL_REDUCE_KERNEL(staged, max_threads) {
  const Ranks<most> team(launch, comm);
  Turn turn(launch, comm);
  turn.ask();
  if (!turn.granted()) return;
  announce(launch, comm, team, turn);
  const Mirrored staging = staging_of(launch, turn);
  const Mirrored inputs = offer_input(launch, team, staging);
  Barrier barrier(Cta{}, comm, blockIdx.x);
  if (!meet_for_inputs(launch, barrier)) return;

  const Span span(launch);
  with_ranks<most>(launch, comm, [&]<class Team>(const Team& ranks) {
    pull_totals(launch, ranks, inputs, span.first_of(ranks.own),
                             span.end_of(ranks.own), [&](std::uint32_t index, const auto& total) {
                               const Pack pack = rounded(total);
                               packs_of(staging, 0)[index] = pack;
                               output_of(launch, ranks).store(index, pack);
                             });
  });
  // After this, the totals are ready and no peer still reads this rank's input.
  if (!succeeded(launch, barrier.sync(launch.timeout))) return;
  collect_totals(launch, team, staging);
  turn.end(true);
}

/// For symmetric buffers. Each rank writes its slice of totals to every rank's output. A pack is
/// read and written by one thread alone, so the output may be the input.
template <int most>
ALL_REDUCE_KERNEL(direct, max_threads) {
  const Span span(launch);
  Barrier barrier(Cta{}, comm, blockIdx.x);
  with_inputs(launch, comm, Ranks<most>(launch, comm), [&](const Turn& turn) {
    with_ranks<most>(launch, comm, [&]<class Team>(const Team& ranks) {
      pull_totals(launch, ranks, launch.input, span.first_of(ranks.own),
                               span.end_of(ranks.own), [&](std::uint32_t index, const auto& total) {
                                 store_to_team(launch, ranks, index, rounded(total));
                               });
    });
    // After this, this rank's output is complete and no peer still reads its input.
    turn.end(succeeded(launch, barrier.sync(launch.timeout)));
  });
}

}  // namespace

const void* find_fenced_kernel(muster_algorithm_t algorithm, int lsa_size) {
  return for_team(lsa_size, [&](auto most) {
    return algorithm == MUSTER_ALGORITHM_STAGED ? staged<most.value> : direct<most.value>;
  });
}

const void* find_kernel(muster_algorithm_t algorithm, int lsa_size) {
  if (algorithm == MUSTER_ALGORITHM_HIERARCHICAL) return find_hierarchical_kernel();
  if (algorithm == MUSTER_ALGORITHM_MULTIMEM) return find_multimem_kernel();
  const bool fenced = algorithm == MUSTER_ALGORITHM_STAGED || algorithm == MUSTER_ALGORITHM_DIRECT;
  return fenced ? find_fenced_kernel(algorithm, lsa_size)
                : find_unfenced_kernel(algorithm, lsa_size);
}

}  // namespace muster::collectives
