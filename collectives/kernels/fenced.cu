// The algorithms for large messages, where a release fence costs less than emptying an inbox,
// and the norm that follows them.
#include "kernels/kernels.hpp"
#include "kernels/norm.cuh"
#include "kernels/pull.cuh"

namespace muster::collectives {
namespace {

/// For any pointers. Each rank reduces its slice into its staging memory, where the peers read it.
template <int most>
ALL_REDUCE_KERNEL(staged, max_threads) {
  if (!moves_data(launch, comm)) return;
  Turn turn(launch, comm);
  if (!turn.granted(known_failure(comm))) return;
  const Ranks<most> ranks(comm);
  const Mirrored staging = staging_of(launch, turn);
  const Mirrored inputs = offer_input(launch, ranks, staging);
  Barrier barrier(Cta{}, comm, blockIdx.x);
  if (!meet_for_inputs(launch, barrier)) return;

  const Span span(launch);
  pull_totals<ranks.width>(launch, ranks, inputs, span.first_of(ranks.own), span.end_of(ranks.own),
                           [&](std::uint32_t index, const auto& total) {
                             const Pack pack = rounded(total);
                             packs_of(staging, 0)[index] = pack;
                             output_of(launch, ranks).store(index, pack);
                           });
  // After this, the totals are ready and no peer still reads this rank's input.
  if (!succeeded(launch, barrier.sync(launch.timeout))) return;
  collect_totals(launch, ranks, staging);
  turn.end(true);
}

/// For symmetric buffers. Each rank writes its slice of totals to every rank's output. A pack is
/// read and written by one thread alone, so the output may be the input.
template <int most>
ALL_REDUCE_KERNEL(direct, max_threads) {
  if (!moves_data(launch, comm)) return;
  Turn turn(launch, comm);
  Barrier barrier(Cta{}, comm, blockIdx.x);
  if (!meet_for_inputs(launch, barrier) || !turn.granted({})) return;

  const Ranks<most> ranks(comm);
  const Span span(launch);
  pull_totals<ranks.width>(launch, ranks, launch.input, span.first_of(ranks.own),
                           span.end_of(ranks.own), [&](std::uint32_t index, const auto& total) {
                             store_to_team(launch, ranks, index, rounded(total));
                           });
  // After this, this rank's output is complete and no peer still reads its input.
  turn.end(succeeded(launch, barrier.sync(launch.timeout)));
}

template <bool usual>
ALL_REDUCE_KERNEL(norm, max_threads) {
  begin_kernel(launch, comm);
  launch_dependents();
  normalize<usual, 4>(launch, Span(launch, blockIdx.x));
}

}  // namespace

const void* find_norm_kernel(bool usual) {
  return reinterpret_cast<const void*>(usual ? norm<true> : norm<false>);
}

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
