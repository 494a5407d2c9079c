// The algorithms for small and medium messages, which execute no release fence.
#include "kernels/inbox.cuh"
#include "kernels/kernels.hpp"
#include "kernels/norm.cuh"
#include "kernels/pull.cuh"

namespace muster::collectives {
namespace {

/// Fewer threads have more registers, which eight packs in flight need.
constexpr int inbox_threads(int most) { return most == 8 ? 384 : max_threads; }

/// Reduces this rank's pack with those of its peers, whose slots lie `step` apart from `slot`.
/// With `from_self`, its own is among them.
template <bool from_self, class Team>
INLINE bool receive_total(const Launch& launch, const Team& ranks, const Inbox& inbox,
                          std::uint32_t slot, std::uint32_t step, Pack& pack) {
  const auto wanted = [&](int rank) {
    return from_self ? rank < ranks.count : ranks.is_peer(rank);
  };
  Pack packs[Team::batch];
  if constexpr (Team::usual) {
    if (!inbox.receive(0, slot, step, wanted, pack, packs)) return false;
    pack = usual_sum(launch.type, packs);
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
      : parts(2 * (blockIdx.x - 1) * ranks * launch.slice), totals(parts + ranks * launch.slice) {}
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
#pragma unroll 1
  for (std::uint32_t j = threadIdx.x; j < span.slice; j += blockDim.x) {
    const auto wanted = [&](int rank) {
      return ranks.is_peer(rank) && span.first_of(rank) + j < span.end;
    };
    const bool ok = ranks.in_batches([&](int first) {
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
    if (!ok) return false;
  }
  return true;
}

/// Every rank sends the whole message to every peer: one flight.
template <int most>
ALL_REDUCE_KERNEL(one_shot, inbox_threads(most)) {
  if (!moves_data(launch, comm)) return;
  const Ranks<most> ranks(comm);
  const Span span(launch);
  const auto input = input_of(launch, ranks);
  // Treating itself as a peer spares a third of the instructions, for little more traffic. Ranks
  // that differ in this still agree, since only the rank itself uses that slot.
  constexpr bool to_self = most == 8;
  const std::uint32_t step = (gridDim.x - 1) * launch.span;
  const std::uint32_t first = span.begin + threadIdx.x;
  Pack pack = first < span.end ? input.load(first) : Pack{};  // in flight beside the claim
  prefetch_for_norm(launch);
  Turn turn(launch, comm);
  if (!turn.granted(known_failure(comm))) return;

  const Inbox inbox(launch, comm, turn);
#pragma unroll 1
  for (std::uint32_t index = first; index < span.end; index += blockDim.x) {
    const Pack next = index + blockDim.x < span.end ? input.load(index + blockDim.x) : Pack{};
    inbox.broadcast(ranks, ranks.own * step + index, pack, to_self);
    pack = next;
  }
  bool ok = true;
#pragma unroll 1
  for (std::uint32_t index = first; ok && index < span.end; index += blockDim.x) {
    if (!to_self) pack = input.load(index);
    ok = receive_total<to_self>(launch, ranks, inbox, index, step, pack);
    if (ok) output_of(launch, ranks).store(index, pack);
  }
  if (turn.end(ok)) normalize<ranks.usual, 2>(launch, Span(launch));
}

/// Each rank gets one slice from every peer, and sends them its totals: two flights.
template <int most>
ALL_REDUCE_KERNEL(two_shot, inbox_threads(most)) {
  if (!moves_data(launch, comm)) return;
  const Ranks<most> ranks(comm);
  const Span span(launch);
  const auto input = input_of(launch, ranks);
  const Slots slots(launch, ranks.count);
  const auto index_of = [&](std::uint32_t item) { return span.begin + item; };
  Pack pack = index_of(threadIdx.x) < span.end ? input.load(index_of(threadIdx.x)) : Pack{};
  prefetch_for_norm(launch);
  Turn turn(launch, comm);
  if (!turn.granted(known_failure(comm))) return;

  const Inbox inbox(launch, comm, turn);
  int owner = 0;
#pragma unroll 1
  for (std::uint32_t index = span.begin + threadIdx.x; index < span.end; index += blockDim.x) {
    const Pack next = index + blockDim.x < span.end ? input.load(index + blockDim.x) : Pack{};
    while (index >= span.first_of(owner + 1)) ++owner;
    const std::uint32_t slot = slots.parts + ranks.own * span.slice + index - span.first_of(owner);
    if (owner != ranks.own) inbox.send(owner, slot, pack);
    pack = next;
  }
  // In place, a total can only overwrite a part that has been sent.
  bool ok = true;
  const std::uint32_t own = span.first_of(ranks.own);
#pragma unroll 1
  for (std::uint32_t index = own + threadIdx.x; ok && index < span.end_of(ranks.own);
       index += blockDim.x) {
    pack = input.load(index);
    ok = receive_total<false>(launch, ranks, inbox, slots.parts + index - own, span.slice, pack);
    if (ok) share_total(launch, ranks, inbox, index, pack);
  }
  if (turn.end(ok && gather_totals(launch, ranks, inbox)))
    normalize<ranks.usual, 2>(launch, Span(launch));
}

/// The same for a symmetric input, from which each rank reads its slice.
template <int most>
ALL_REDUCE_KERNEL(pull_two_shot, inbox_threads(most)) {
  if (!moves_data(launch, comm)) return;
  Turn turn(launch, comm);
  Barrier barrier(Cta{}, comm, blockIdx.x);
  if (!meet_for_inputs(launch, barrier) || !turn.granted({})) return;

  const Ranks<most> ranks(comm);
  const Span span(launch);
  const Inbox inbox(launch, comm, turn);
  pull_totals<1>(launch, ranks, launch.input, span.first_of(ranks.own), span.end_of(ranks.own),
                 [&](std::uint32_t index, const auto& total) {
                   share_total(launch, ranks, inbox, index, rounded(total));
                 });
  if (!turn.end(gather_totals(launch, ranks, inbox))) return;
  // A peer that gave up may have reused its input before all had read it.
  succeeded(launch, check_peers(Cta{}, comm));
}

/// Every rank reads the whole of a symmetric input. The output must lie apart from it.
template <int most>
ALL_REDUCE_KERNEL(pull_one_shot, max_threads) {
  if (!moves_data(launch, comm)) return;
  Turn turn(launch, comm);
  Barrier barrier(Cta{}, comm, blockIdx.x);
  if (!meet_for_inputs(launch, barrier) || !turn.granted({})) return;

  const Ranks<most> ranks(comm);
  const Span span(launch);
  pull_totals<ranks.width>(launch, ranks, launch.input, span.begin, span.end,
                           [&](std::uint32_t index, const auto& total) {
                             output_of(launch, ranks).store(index, rounded(total));
                           });
  // No peer reads this rank's input any more. They have used what they read, and publish nothing,
  // so only the letter of the memory model asks them to release.
  const Order order = launch.order == Order::acq_rel ? Order::acq_rel : Order::acquire;
  turn.end(succeeded(launch, barrier.sync(order, launch.timeout)));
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

}  // namespace muster::collectives
