// The algorithms in which every rank reduces the whole message. They execute no release fence.
#include "kernels/exchange.cuh"
#include "kernels/kernels.hpp"
#include "kernels/norm.cuh"
#include "kernels/pull.cuh"

namespace muster::collectives {
namespace {

/// The distance between two senders' slots.
INLINE std::uint32_t step_of(const Launch& launch) { return (gridDim.x - 1) * launch.span; }

/// A thread sends all of its packs before it waits for any.
INLINE bool exchange_all(const Launch& launch, const Ranks<any_team>& ranks, const Inbox& inbox,
                         Pack pack) {
  const Span span(launch);
  const auto input = input_of(launch, ranks);
#pragma unroll 1
  for (std::uint32_t index = span.begin + threadIdx.x; index < span.end; index += blockDim.x) {
    const Pack next = index + blockDim.x < span.end ? input.load(index + blockDim.x) : Pack{};
    inbox.broadcast(ranks, ranks.own * step_of(launch) + index, pack);
    pack = next;
  }
#pragma unroll 1
  for (std::uint32_t index = span.begin + threadIdx.x; index < span.end; index += blockDim.x) {
    const Taken total = receive_total(ranks, inbox, index, step_of(launch), input.load(index));
    if (!total.ok) return false;
    output_of(launch, ranks).store(index, total.pack);
  }
  return true;
}

/// Every rank sends the whole message to every peer: one flight.
template <int most>
ALL_REDUCE_KERNEL(one_shot, inbox_threads(most)) {
  beside_signatures<most>(launch, comm, [&]<class Team>(const Team& ranks) {
    const Span span(launch);
    const std::uint32_t index = span.begin + threadIdx.x;
    Turn turn(launch, comm);
    const Pack pack = index < span.end ? input_of(launch, ranks).load(index) : Pack{};
    turn.ask();
    if (!turn.granted()) return;

    const Inbox inbox(launch, comm, turn.half());
    bool ok = true;
    if constexpr (!Team::usual) {
      ok = exchange_all(launch, ranks, inbox, pack);
    } else if (index < span.end) {
      const Taken total = exchange(ranks, inbox, index, step_of(launch), pack);
      if (total.ok) output_of(launch, ranks).store(index, total.pack);
      ok = total.ok;
    }
    turn.end(ok);
  });
}

/// The same, with a norm. A CTA has one row, and a thread one pack, which never leaves registers.
template <int most>
ALL_REDUCE_KERNEL(one_shot_norm, max_threads) {
  __shared__ float squares[max_threads / 32];
  beside_signatures<most>(launch, comm, [&]<class Team>(const Team& ranks) {
    const Norm& norm = launch.norm;
    const std::uint32_t index = Span(launch).begin + threadIdx.x;
    const bool inside = threadIdx.x * pack_bytes < norm.row_bytes;
    const auto load = [&](const char* packs, std::uint32_t at) {
      return inside ? reinterpret_cast<const Pack*>(packs)[at] : Pack{};
    };
    // Eight ranks' packs leave no registers for the weight until they are summed.
    constexpr bool early_weight = most < 8;
    Turn turn(launch, comm);
    const Pack own = load(launch.input.own, index);
    const Pack residual = load(norm.residual, index);
    Pack weight = early_weight ? load(norm.weight, threadIdx.x) : Pack{};
    turn.ask();
    if (!turn.granted()) return;

    Taken total{{}, true};
    if (inside) total = exchange(ranks, {launch, comm, turn.half()}, index, step_of(launch), own);
    if (!early_weight) weight = load(norm.weight, threadIdx.x);
    const Pack hidden = add_residual<Team::type>(total.pack, residual, squares[threadIdx.x / 32]);
    if (inside && total.ok) reinterpret_cast<Pack*>(norm.residual_output)[index] = hidden;
    if (!turn.end(total.ok)) return;
    const float scale = scale_of<max_threads / 32>(norm, squares);
    if (inside) output_of(launch, ranks).store(index, scaled<Team::type>(hidden, weight, scale));
  });
}

/// Every rank reads the whole of a symmetric input. The output must lie apart from it.
template <int most>
ALL_REDUCE_KERNEL(pull_one_shot, max_threads) {
  with_ranks<most>(launch, comm, [&](const auto& ranks) {
    const Span span(launch);
    const bool timed = is_timed(comm);
    prefetch(launch);
    Turn turn(launch, comm);
    if (!may_pull(launch, comm, ranks, turn, timed)) return;
    pull_totals(launch, ranks, launch.input, span.begin, span.end,
                [&](std::uint32_t index, const auto& total) {
                  output_of(launch, ranks).store(index, rounded(total));
                });
    // Twins tell each other that they read no more. They have used what they read, and publish
    // nothing, so only the letter of the memory model asks them to release.
    __syncthreads();
    bool ok = true;
    if (threadIdx.x == blockDim.x - 1) {
      if (UNLIKELY(launch.order == Order::acq_rel)) __threadfence_system();
      ok = exchange(ranks, {launch, comm, turn.half()}, blockIdx.x * ranks.count, 1, {}).ok;
      if (UNLIKELY(launch.order == Order::acq_rel)) __threadfence_system();
    }
    vouch_for_inputs(launch, comm);
    turn.end(ok);
  });
}

}  // namespace

const void* find_one_shot_kernel(muster_algorithm_t algorithm, int lsa_size) {
  return for_team(lsa_size, [&](auto most) {
    return algorithm == MUSTER_ALGORITHM_ONE_SHOT ? one_shot<most.value>
                                                  : pull_one_shot<most.value>;
  });
}

const void* find_one_shot_norm_kernel(int lsa_size) {
  return for_team(lsa_size, [](auto most) -> KernelPointer {
    if constexpr (most.value != any_team) return one_shot_norm<most.value>;
    return nullptr;
  });
}

}  // namespace muster::collectives
