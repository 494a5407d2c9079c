// The algorithms for small and medium messages, which execute no release fence.
#include "kernels/inbox.cuh"
#include "kernels/kernels.hpp"
#include "kernels/norm.cuh"
#include "kernels/pull.cuh"

namespace muster::collectives {
namespace {

/// Calls `act(index)` for the thread's packs from `begin` to `end`, while that returns true. In the
/// usual kernels a thread has at most one.
template <class Team, class Act>
INLINE bool each_of_thread(std::uint32_t begin, std::uint32_t end, Act act) {
#pragma unroll 1
  for (std::uint32_t index = begin + threadIdx.x; index < end; index += blockDim.x) {
    if (!act(index)) return false;
    if (Team::usual) break;
  }
  return true;
}

/// Adds to `total` the ranks from `first` on, one by one: `own`, and the peers' packs, whose slots
/// lie `step` apart from `slot`.
INLINE Taken total_slowly(const Inbox& inbox, Total& total, int first, std::uint32_t slot,
                          std::uint32_t step, Pack own) {
#pragma unroll 1
  for (int rank = first; rank < inbox.comm().lsa_size(); ++rank) {
    Taken next{own, true};
    if (rank != inbox.launch().lsa_rank) next = inbox.take(rank, slot + rank * step);
    if (!next.ok) return {};
    const Pack packs[] = {next.pack};
    total.add(packs, 1);
  }
  return {total.rounded(), true};
}

ASIDE Taken whole_total_slowly(const Launch& launch, const DeviceComm& comm, std::uint32_t half,
                               std::uint32_t slot, std::uint32_t step, Pack own) {
  Total total(launch);
  return total_slowly({launch, comm, half}, total, 0, slot, step, own);
}

/// Reduces this rank's pack with those of its peers, whose slots lie `step` apart from `slot`.
template <class Team>
INLINE Taken receive_total(const Team& ranks, const Inbox& inbox, std::uint32_t slot,
                           std::uint32_t step, Pack own) {
  const auto is_peer = [&](int rank) { return ranks.is_peer(rank); };
  Pack packs[Team::batch];
  const auto take = [&](int first) {
    if (!inbox.take_soon(first, slot + first * step, step, is_peer, packs)) return false;
#pragma unroll
    for (int i = 0; i < Team::batch; ++i) packs[i] = is_peer(first + i) ? packs[i] : own;
    return true;
  };
  if constexpr (Team::usual) {
    if (UNLIKELY(!take(0)))
      return whole_total_slowly(inbox.launch(), inbox.comm(), inbox.half(), slot, step, own);
    return {usual_sum<Team::type>(packs), true};
  } else {
    Total total(inbox.launch());
    int first = 0;
#pragma unroll 1
    for (; first < ranks.count && take(first); first += Team::batch)
      total.add(packs, ranks.count - first);
    return total_slowly(inbox, total, first, slot, step, own);
  }
}

/// The slots of a two-shot: for each CTA, a slice of parts from each rank, and then one of totals.
struct Slots {
  std::uint32_t parts;
  std::uint32_t totals;

  INLINE Slots(const Launch& launch, int ranks)
      : parts(2 * blockIdx.x * ranks * launch.slice), totals(parts + ranks * launch.slice) {}
};

template <class Team>
INLINE void share_total(const Launch& launch, const Team& ranks, const Inbox& inbox,
                        std::uint32_t index, Pack total) {
  const std::uint32_t slot = Slots(launch, ranks.count).totals + index - Span(launch).begin;
  inbox.broadcast(ranks, slot, total);
  output_of(launch, ranks).store(index, total);
}

/// Puts pack `j` of each peer's slice of totals in the output, one by one from the rank `first` on.
ASIDE bool gather_slowly(const Launch& launch, const DeviceComm& comm, std::uint32_t half,
                         int first, std::uint32_t j) {
  const Ranks<any_team> ranks(launch, comm);
  const Span span(launch);
#pragma unroll 1
  for (int rank = first; rank < ranks.count && span.first_of(rank) + j < span.end; ++rank) {
    if (rank == ranks.own) continue;
    const std::uint32_t slot = Slots(launch, ranks.count).totals + rank * span.slice + j;
    const Taken total = Inbox(launch, comm, half).take(rank, slot);
    if (!total.ok) return false;
    output_of(launch, ranks).store(span.first_of(rank) + j, total.pack);
  }
  return true;
}

template <class Team>
INLINE bool gather_totals(const Launch& launch, const Team& ranks, const Inbox& inbox) {
  const Span span(launch);
  return each_of_thread<Team>(0, span.slice, [&](std::uint32_t j) {
    const auto wanted = [&](int rank) {
      return ranks.is_peer(rank) && span.first_of(rank) + j < span.end;
    };
    int next = 0;
    const bool soon = ranks.in_batches([&](int first) {
      Pack packs[Team::batch];
      const std::uint32_t slot = Slots(launch, ranks.count).totals + first * span.slice + j;
      next = first;
      if (!inbox.take_soon(first, slot, span.slice, wanted, packs)) return false;
#pragma unroll
      for (int i = 0; i < Team::batch; ++i) {
        if (wanted(first + i))
          output_of(launch, ranks).store(span.first_of(first + i) + j, packs[i]);
      }
      return true;
    });
    return !UNLIKELY(!soon) || gather_slowly(launch, inbox.comm(), inbox.half(), next, j);
  });
}

/// Calls `push(ranks)` in every CTA but the last.
template <int most, class Push>
INLINE void beside_signatures(const Launch& launch, const DeviceComm& comm, Push push) {
  if (is_last_cta()) return compare_signatures(launch, comm, Ranks<most>(launch, comm));
  with_ranks<most>(launch, comm, push);
}

/// Of a one-shot: the distance between two senders' slots.
INLINE std::uint32_t one_shot_step(const Launch& launch) { return (gridDim.x - 1) * launch.span; }

/// Every rank sends the whole message to every peer: one flight.
template <int most>
ALL_REDUCE_KERNEL(one_shot, inbox_threads(most)) {
  beside_signatures<most>(launch, comm, [&]<class Team>(const Team& ranks) {
    const Span span(launch);
    const std::uint32_t step = one_shot_step(launch);
    const auto load = [&](std::uint32_t index) {
      return index < span.end ? input_of(launch, ranks).load(index) : Pack{};
    };
    Turn turn(launch, comm);
    Pack pack = load(span.begin + threadIdx.x);
    turn.ask();
    if (!turn.granted()) return;

    const Inbox inbox(launch, comm, turn.half());
    each_of_thread<Team>(span.begin, span.end, [&](std::uint32_t index) {
      const Pack next = Team::usual ? pack : load(index + blockDim.x);
      inbox.broadcast(ranks, ranks.own * step + index, pack);
      pack = next;
      return true;
    });
    turn.end(each_of_thread<Team>(span.begin, span.end, [&](std::uint32_t index) {
      if (!Team::usual) pack = load(index);
      const Taken total = receive_total(ranks, inbox, index, step, pack);
      if (total.ok) output_of(launch, ranks).store(index, total.pack);
      return total.ok;
    }));
  });
}

/// The same, with a norm. A CTA has one row, and a thread one pack, which never leaves registers.
template <int most>
ALL_REDUCE_KERNEL(one_shot_norm, max_threads) {
  __shared__ float squares[max_threads / 32];
  beside_signatures<most>(launch, comm, [&]<class Team>(const Team& ranks) {
    const Norm& norm = launch.norm;
    const std::uint32_t step = one_shot_step(launch);
    const std::uint32_t index = Span(launch).begin + threadIdx.x;
    const bool inside = threadIdx.x * pack_bytes < norm.row_bytes;
    const auto load = [&](const char* packs, std::uint32_t at) {
      return inside ? reinterpret_cast<const Pack*>(packs)[at] : Pack{};
    };
    Turn turn(launch, comm);
    Pack pack = load(launch.input.own, index);
    const Pack residual = load(norm.residual, index);
    if (inside) asm volatile("prefetch.global.L1 [%0];" ::"l"(norm.weight + threadIdx.x * pack_bytes));
    turn.ask();
    if (!turn.granted()) return;

    const Inbox inbox(launch, comm, turn.half());
    Taken total{{}, true};
    if (inside) {
      inbox.broadcast(ranks, ranks.own * step + index, pack);
      total = receive_total(ranks, inbox, index, step, pack);
    }
    pack = add_residual<Team::type>(total.pack, residual, squares[threadIdx.x / 32]);
    const Pack weight = load(norm.weight, threadIdx.x);  // no registers before
    if (inside && total.ok) reinterpret_cast<Pack*>(norm.residual_output)[index] = pack;
    if (!turn.end(total.ok)) return;
    const float scale = scale_of<max_threads / 32>(norm, squares);
    if (inside) output_of(launch, ranks).store(index, scaled<Team::type>(pack, weight, scale));
  });
}

/// Each rank gets one slice from every peer, and sends them its totals: two flights. A thread has
/// the same packs of every slice throughout, so the output may be the input.
template <int most>
ALL_REDUCE_KERNEL(two_shot, inbox_threads(most)) {
  beside_signatures<most>(launch, comm, [&]<class Team>(const Team& ranks) {
    const Span span(launch);
    const Slots slots(launch, ranks.count);
    const auto input = input_of(launch, ranks);
    Pack parts[Team::batch];
    const auto load_parts = [&](int first, std::uint32_t j) {
#pragma unroll
      for (int i = 0; i < Team::batch; ++i) {
        const std::uint32_t index = span.first_of(first + i) + j;
        parts[i] = index < span.end ? input.load(index) : Pack{};
      }
    };
    Turn turn(launch, comm);
    load_parts(0, threadIdx.x);
    turn.ask();
    if (!turn.granted()) return;

    const Inbox inbox(launch, comm, turn.half());
    each_of_thread<Team>(0, span.slice, [&](std::uint32_t j) {
      return ranks.in_batches([&](int first) {
        if (first != 0 || j != threadIdx.x) load_parts(first, j);
        const auto wanted = [&](int rank) {
          return ranks.is_peer(rank) && span.first_of(rank) + j < span.end;
        };
        inbox.scatter(first, slots.parts + ranks.own * span.slice + j, wanted, parts);
        return true;
      });
    });
    const std::uint32_t own = span.first_of(ranks.own);
    const bool ok = each_of_thread<Team>(own, span.end_of(ranks.own), [&](std::uint32_t index) {
      const Taken total =
          receive_total(ranks, inbox, slots.parts + index - own, span.slice, input.load(index));
      if (total.ok) share_total(launch, ranks, inbox, index, total.pack);
      return total.ok;
    });
    turn.end(ok && gather_totals(launch, ranks, inbox));
  });
}

/// The same for a symmetric input, from which each rank reads its slice. No rank's may be empty.
template <int most>
ALL_REDUCE_KERNEL(pull_two_shot, inbox_threads(most)) {
  with_ranks<most>(launch, comm, [&]<class Team>(const Team& ranks) {
    const Span span(launch);
    const std::uint32_t end = span.end_of(ranks.own);
    with_inputs(launch, comm, ranks, [&](const Turn& turn) {
      const Inbox inbox(launch, comm, turn.half());
      each_of_thread<Team>(span.first_of(ranks.own), end, [&](std::uint32_t index) {
        pull_some<1>(launch, ranks, launch.input, index, end, [&](auto /*at*/, const auto& total) {
          share_total(launch, ranks, inbox, index, rounded(total));
        });
        return true;
      });
      if (turn.end(gather_totals(launch, ranks, inbox))) vouch_for_inputs(launch, comm);
    });
  });
}

/// Every rank reads the whole of a symmetric input. The output must lie apart from it.
template <int most>
ALL_REDUCE_KERNEL(pull_one_shot, max_threads) {
  with_ranks<most>(launch, comm, [&]<class Team>(const Team& ranks) {
    const Span span(launch);
    with_inputs(launch, comm, ranks, [&](const Turn& turn) {
      pull_totals(launch, ranks, launch.input, span.begin, span.end,
                               [&](std::uint32_t index, const auto& total) {
                                 output_of(launch, ranks).store(index, rounded(total));
                               });
      // Twins tell each other that they read no more. They have used what they read, and publish
      // nothing, so only the letter of the memory model asks them to release.
      __syncthreads();
      const Inbox inbox(launch, comm, turn.half());
      const std::uint32_t slots = blockIdx.x * ranks.count;
      bool ok = true;
      if (threadIdx.x == blockDim.x - 1) {
        if (UNLIKELY(launch.order == Order::acq_rel)) __threadfence_system();
        inbox.broadcast(ranks, slots + ranks.own, {});
        ok = receive_total(ranks, inbox, slots, 1, {}).ok;
        if (UNLIKELY(launch.order == Order::acq_rel)) __threadfence_system();
      }
      vouch_for_inputs(launch, comm);
      turn.end(ok);
    });
  });
}

}  // namespace

const void* find_unfenced_kernel(muster_algorithm_t algorithm, int lsa_size) {
  return for_team(lsa_size, [&](auto most) {
    if (algorithm == MUSTER_ALGORITHM_ONE_SHOT) return one_shot<most.value>;
    if (algorithm == MUSTER_ALGORITHM_TWO_SHOT) return two_shot<most.value>;
    return algorithm == MUSTER_ALGORITHM_PULL_TWO_SHOT ? pull_two_shot<most.value>
                                                       : pull_one_shot<most.value>;
  });
}

const void* find_fused_kernel(int lsa_size) {
  return for_team(lsa_size, [](auto most) -> void (*)(Launch, DeviceComm) {
    if constexpr (most.value != any_team) return one_shot_norm<most.value>;
    return nullptr;
  });
}

}  // namespace muster::collectives
