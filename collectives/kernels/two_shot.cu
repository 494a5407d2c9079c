// The algorithms in which each rank reduces a slice, and sends the totals through the inbox. They
// execute no release fence.
#include "kernels/exchange.cuh"
#include "kernels/kernels.hpp"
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

/// The slots of a two-shot: for each CTA, a slice of parts from each rank, and then one of totals.
struct Slots {
  std::uint32_t parts;
  std::uint32_t totals;

  INLINE Slots(const Launch& launch, int ranks)
      : parts(2 * span_number(launch) * ranks * launch.slice),
        totals(parts + ranks * launch.slice) {}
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
    prefetch(launch);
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

/// The same for a symmetric input, from which each rank reads its slice. In the first CTA,
/// none may be empty.
template <int most>
ALL_REDUCE_KERNEL(pull_two_shot, inbox_threads(most)) {
  with_ranks<most>(launch, comm, [&]<class Team>(const Team& ranks) {
    const Span span(launch);
    const std::uint32_t end = span.end_of(ranks.own);
    const bool timed = is_timed(comm);
    prefetch(launch);
    Turn turn(launch, comm);
    if (!may_pull(launch, comm, ranks, turn, timed)) return;

    const Inbox inbox(launch, comm, turn.half());
    each_of_thread<Team>(span.first_of(ranks.own), end, [&](std::uint32_t index) {
      pull_some<1>(launch, ranks, launch.input, index, end, [&](auto /*at*/, const auto& total) {
        share_total(launch, ranks, inbox, index, rounded(total));
      });
      return true;
    });
    if (turn.end(gather_totals(launch, ranks, inbox))) vouch_for_inputs(launch, comm);
  });
}

}  // namespace

const void* find_two_shot_kernel(muster_algorithm_t algorithm, int lsa_size) {
  return for_team(lsa_size, [&](auto most) {
    return algorithm == MUSTER_ALGORITHM_TWO_SHOT ? two_shot<most.value>
                                                  : pull_two_shot<most.value>;
  });
}

}  // namespace muster::collectives
