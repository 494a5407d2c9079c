// The algorithms for large messages, where a release fence costs less than emptying an inbox.
#include "kernels/kernels.hpp"
#include "kernels/pull.cuh"

namespace muster::collectives {
namespace {

/// For any pointers. Each rank reduces its slice into its staging memory, where the peers read it.
template <int most>
ALL_REDUCE_KERNEL(staged, max_threads) {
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
  const bool timed = is_timed(comm);
  Barrier barrier(Cta{}, comm, blockIdx.x);
  prefetch(launch);
  prefetch(comm);
  Turn turn(launch, comm);
  turn.look_for_failure();  // a peer that has given up may have another use for its output
  if (!may_pull(launch, comm, Ranks<most>(launch, comm), turn, timed)) return;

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

const void* find_kernel(muster_algorithm_t algorithm, int lsa_size) {
  switch (algorithm) {
    case MUSTER_ALGORITHM_ONE_SHOT:
    case MUSTER_ALGORITHM_PULL_ONE_SHOT:
      return find_one_shot_kernel(algorithm, lsa_size);
    case MUSTER_ALGORITHM_TWO_SHOT:
    case MUSTER_ALGORITHM_PULL_TWO_SHOT:
      return find_two_shot_kernel(algorithm, lsa_size);
    case MUSTER_ALGORITHM_MULTIMEM:
      return find_multimem_kernel();
    case MUSTER_ALGORITHM_HIERARCHICAL:
      return find_hierarchical_kernel();
    default:
      return find_fenced_kernel(algorithm, lsa_size);
  }
}

}  // namespace muster::collectives
