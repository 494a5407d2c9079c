// Waiting for a rank's own puts and gets.
//
// Beside what gin_protocol.hpp lists, a Network supplies:
//
//   Mark mark(context, world_rank)           not taken where that would have to be waited for
//   bool flush(context, world_rank, deadline, mark)
//                                            waits for local completion, up to a mark that was
//                                            taken; false on a timeout
//   bool flushes_whole_contexts()            whether flush() waits for nothing, as on EFA. Then:
//   Status flush_context(context, deadline)  waits until all that was posted there has landed
#pragma once

#include <cstdint>

#include "muster/detail/gin_schedule.hpp"
#include "muster/detail/options.hpp"
#include "muster/detail/round.hpp"
#include "muster/detail/spin.hpp"

#include "muster/detail/prologue.hpp"

namespace muster::detail {

/// The GIN contexts that a session covers.
struct Contexts {
  int first;
  int count;  ///< 0 where the choice is out of range

  MUSTER_HOST_DEVICE static constexpr Contexts choose(GinContext choice, int available) {
    if (choice == GinContext::all) return {0, available};
    const int context = static_cast<int>(choice);
    return {context, context >= 0 && context < available ? 1 : 0};
  }
};

/// Makes the calling thread's next signals strong. A network that flushes whole contexts has only
/// weak ones, and NCCL promises that they are as good after a flush. False on abort: a signal would
/// then vouch for puts that may not have landed.
template <class Machine, class Network>
MUSTER_DEVICE bool settle_puts(const Network& network, Contexts contexts) {
  if (MUSTER_LIKELY(!network.flushes_whole_contexts())) return true;
  MUSTER_ROLLED
  for (int context = contexts.first; context < contexts.first + contexts.count; ++context) {
    if (!network.flush_context(context, Deadline<Machine>(Timeout{}))) return false;
  }
  return true;
}

/// Flushes are dealt from the coop's last thread down, so that they overlap with the polls, which
/// are dealt from the first thread up.
template <class Coop>
MUSTER_DEVICE int first_to_drain(const Coop& coop) {
  return coop.size() - 1 - coop.rank();
}

/// Lets drain() leave out what is posted from here on, for the first of the calling thread's share.
/// Precondition: the coop has synchronised since its last put or get.
template <class Coop, class Network>
MUSTER_DEVICE Mark mark_transfers(const Coop& coop, const Network& network, Contexts contexts) {
  const Members connected = network.connected();
  const int item = first_to_drain(coop);
  if (item < 0 || item >= connected.size) return {};
  return network.mark(contexts.first, connected.world_rank(item));
}

/// Waits until the calling thread's share of this rank's gets has landed and its puts have left.
template <class Machine, class Coop, class Network>
MUSTER_DEVICE Status drain(const Coop& coop, const Network& network, Contexts contexts,
                           const MonitorPage* monitor, const Deadline<Machine>& deadline,
                           Mark mark = {}) {
  if (MUSTER_UNLIKELY(network.flushes_whole_contexts())) {
    Status status;
    MUSTER_ROLLED
    for (int item = first_to_drain(coop); status && item < contexts.count; item += coop.size()) {
      status = network.flush_context(contexts.first + item, deadline);
    }
    return status;
  }

  // NCCL's flush ends on abort as if it had succeeded, but only after 10,000 polls. The abort flag
  // is slow to read, so only a flush that took long is checked.
  constexpr std::uint64_t suspicious_nanoseconds = 50'000;
  const Members connected = network.connected();
  MUSTER_ROLLED
  for (int item = first_to_drain(coop); item < contexts.count * connected.size;
       item += coop.size()) {
    const int rank = connected.world_rank(item % connected.size);
    const std::uint64_t start = Machine::nanoseconds();
    const bool done = network.flush(contexts.first + item / connected.size, rank, deadline, mark);
    mark.taken = false;
    if (Machine::nanoseconds() - start > suspicious_nanoseconds && is_aborted<Machine>(monitor)) {
      return StatusCode::aborted;
    }
    if (!done) return {StatusCode::timed_out, rank};
  }
  return {};
}

}  // namespace muster::detail

#include "muster/detail/epilogue.hpp"
