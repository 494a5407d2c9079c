// Sums of the packs that come through the inbox.
//
// Each usual kernel tries the quick way in one run of instructions. What is late or rare it leaves
// to a function out of line, which takes the ranks one by one.
#pragma once

#include <cstdint>

#include "kernels/inbox.cuh"
#include "kernels/total.cuh"

namespace muster::collectives {

/// Adds to `total` the ranks from `first` on: `own`, and the peers' packs, whose slots lie `step`
/// apart from `slot`.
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

ASIDE Taken exchange_slowly(const Launch& launch, const DeviceComm& comm, std::uint32_t half,
                            std::uint32_t slot, std::uint32_t step, Pack own, bool sent) {
  const Inbox inbox(launch, comm, half);
  const Ranks<any_team> ranks(launch, comm);
  if (!sent) inbox.broadcast(ranks, slot + ranks.own * step, own);
  Total total(launch);
  return total_slowly(inbox, total, 0, slot, step, own);
}

/// Reduces this rank's pack with those of its peers, whose slots lie `step` apart from `slot`. In a
/// usual kernel, the pack may have yet to be `sent` to its own of those slots on every peer.
template <class Team>
INLINE Taken receive_total(const Team& ranks, const Inbox& inbox, std::uint32_t slot,
                           std::uint32_t step, Pack own, bool sent = true) {
  const auto is_peer = [&](int rank) { return ranks.is_peer(rank); };
  Pack packs[Team::batch];
  const auto take = [&](int first) {
    if (!inbox.take_soon(first, slot + first * step, step, is_peer, packs)) return false;
#pragma unroll
    for (int i = 0; i < Team::batch; ++i) packs[i] = is_peer(first + i) ? packs[i] : own;
    return true;
  };
  if constexpr (Team::usual) {
    if (UNLIKELY(!sent || !take(0)))
      return exchange_slowly(inbox.launch(), inbox.comm(), inbox.half(), slot, step, own, sent);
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

/// Sends a pack to every peer, and reduces it with theirs.
template <class Team>
INLINE Taken exchange(const Team& ranks, const Inbox& inbox, std::uint32_t slot, std::uint32_t step,
                      Pack own) {
  const std::uint32_t own_slot = slot + ranks.own * step;
  if constexpr (Team::usual) {
    return receive_total(ranks, inbox, slot, step, own, inbox.try_broadcast(ranks, own_slot, own));
  } else {
    inbox.broadcast(ranks, own_slot, own);
    return receive_total(ranks, inbox, slot, step, own);
  }
}

/// Calls `push(ranks)` in every CTA but the first.
template <int most, class Push>
INLINE void beside_signatures(const Launch& launch, const DeviceComm& comm, Push push) {
  if (is_first_cta()) return compare_signatures(launch, comm, Ranks<most>(launch, comm));
  with_ranks<most>(launch, comm, push);
}

}  // namespace muster::collectives
