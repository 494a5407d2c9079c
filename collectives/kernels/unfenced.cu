// The algorithms for small and medium messages, which execute no release fence.
#include "kernels/inbox.cuh"
#include "kernels/kernels.hpp"
#include "kernels/norm.cuh"
#include "kernels/pull.cuh"

namespace muster::collectives {
namespace {

/// Fewer threads have more registers, which eight packs in flight need.
constexpr int inbox_threads(int most) { return most == 8 ? 384 : max_threads; }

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

/// Reduces this rank's pack with those of its peers, whose slots lie `step` apart from `slot`.
template <class Team>
INLINE bool receive_total(const Launch& launch, const Team& ranks, const Inbox& inbox,
                          std::uint32_t slot, std::uint32_t step, Pack& pack) {
  const auto wanted = [&](int rank) { return ranks.is_peer(rank); };
  Pack packs[Team::batch];
  if constexpr (Team::usual) {
    if (!inbox.receive(0, slot, step, wanted, pack, packs)) return false;
    pack = usual_sum<Team::type>(packs);
    return true;
  } else {
    Total total(launch);
    const bool ok = ranks.in_batches([&](int first) {
      if (!inbox.receive(first, slot + first * step, step, wanted, pack, packs)) return false;
      total.add(packs, ranks.count - first);
      return true;
    });
    pack = total.rounded();
    return ok;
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

template <class Team>
INLINE bool gather_totals(const Launch& launch, const Team& ranks, const Inbox& inbox) {
  const Span span(launch);
  return each_of_thread<Team>(0, span.slice, [&](std::uint32_t j) {
    const auto wanted = [&](int rank) {
      return ranks.is_peer(rank) && span.first_of(rank) + j < span.end;
    };
    return ranks.in_batches([&](int first) {
      Pack packs[Team::batch];
      const std::uint32_t slot = Slots(launch, ranks.count).totals + first * span.slice + j;
      if (!inbox.receive(first, slot, span.slice, wanted, {}, packs)) return false;
#pragma unroll
      for (int i = 0; i < Team::batch; ++i) {
        if (wanted(first + i))
          output_of(launch, ranks).store(span.first_of(first + i) + j, packs[i]);
      }
      return true;
    });
  });
}

/// Calls `push(ranks)` in every CTA but the last.
template <int most, class Push>
INLINE void beside_signatures(const Launch& launch, const DeviceComm& comm, Push push) {
  if (is_last_cta()) return compare_signatures(launch, comm, Ranks<most>(comm));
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
    turn.make_way();
    if (!turn.granted()) return;

    const Inbox inbox(launch, comm, turn);
    each_of_thread<Team>(span.begin, span.end, [&](std::uint32_t index) {
      const Pack next = Team::usual ? pack : load(index + blockDim.x);
      inbox.broadcast(ranks, ranks.own * step + index, pack);
      pack = next;
      return true;
    });
    turn.end(each_of_thread<Team>(span.begin, span.end, [&](std::uint32_t index) {
      if (!Team::usual) pack = load(index);
      if (!receive_total(launch, ranks, inbox, index, step, pack)) return false;
      output_of(launch, ranks).store(index, pack);
      return true;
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
    const Pack weight = load(norm.weight, threadIdx.x);
    turn.make_way();
    if (!turn.granted()) return;

    const Inbox inbox(launch, comm, turn);
    bool ok = true;
    if (inside) {
      inbox.broadcast(ranks, ranks.own * step + index, pack);
      ok = receive_total(launch, ranks, inbox, index, step, pack);
    }
    pack = add_residual<Team::type>(pack, residual, squares[threadIdx.x / 32]);
    if (inside && ok) reinterpret_cast<Pack*>(norm.residual_output)[index] = pack;
    if (!turn.end(ok)) return;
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
    turn.make_way();
    if (!turn.granted()) return;

    const Inbox inbox(launch, comm, turn);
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
      Pack pack = input.load(index);
      if (!receive_total(launch, ranks, inbox, slots.parts + index - own, span.slice, pack))
        return false;
      share_total(launch, ranks, inbox, index, pack);
      return true;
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
      const Inbox inbox(launch, comm, turn);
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
      const Inbox inbox(launch, comm, turn);
      const std::uint32_t slots = blockIdx.x * ranks.count;
      const auto is_peer = [&](int rank) { return ranks.is_peer(rank); };
      bool ok = true;
      if (threadIdx.x == blockDim.x - 1) {
        if (UNLIKELY(launch.order == Order::acq_rel)) __threadfence_system();
        inbox.broadcast(ranks, slots + ranks.own, {});
        ok = ranks.in_batches([&](int first) {
          Pack packs[Team::batch];
          return inbox.receive(first, slots + first, 1, is_peer, {}, packs);
        });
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
