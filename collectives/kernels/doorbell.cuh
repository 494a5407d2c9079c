// How ranks learn that their peers have begun a launch, and that their calls are equal.
//
// A rank's first CTA stores one word on each rank of its LSA team: the call's signature, above a
// count of launches. Launches take two words by turns, since a peer may be one launch ahead.
#pragma once

#include <cstdint>

#include "kernels/turn.cuh"
#include "muster/flag.cuh"

namespace muster::collectives {

/// About half a millisecond. With few, a rank that leaves the slow wait is late enough to send its
/// peers into it, launch after launch.
inline constexpr int brief_polls = 2048;

/// It starts before the others, so a grid that is not resident all at once still drains.
INLINE bool is_first_cta() { return blockIdx.x == 0; }

INLINE bool is_timed(const DeviceComm& comm) { return is_first_cta() && statistics_enabled(comm); }

/// For a CTA's first warp.
template <class Team>
class Doorbell {
 public:
  INLINE Doorbell(const Launch& launch, const DeviceComm& comm, const Team& ranks, const Turn& turn)
      : launch_(launch),
        comm_(comm),
        ranks_(ranks),
        turn_(turn),
        number_(__shfl_sync(~0U, turn.number(), 0)) {}

  INLINE void ring() const {
    for_each_rank([&](int rank) {
      const auto* bell = moved(bell_of(ranks_.own), (rank - ranks_.own) * launch_.inbox.stride);
      asm volatile("st.relaxed.sys.global.u64 [%0], %1;" ::"l"(bell), "l"(word()) : "memory");
      return true;
    });
  }

  /// Whether every rank has rung for this same call. If so, it acquires. A mismatch is reported,
  /// which ends the other CTAs' waits. This is the wait that statistics show, if it is `timed`.
  /// If it `watches`, it also fails where some rank had failed by its last poll.
  INLINE bool hear(bool timed, bool watches = false) const {
    timed = __any_sync(~0U, timed) != 0;
    return for_each_rank([&](int rank) {
      const std::uint64_t* const bell = bell_of(rank);
      int polls = timed ? even_polls : brief_polls;
      bool late = true;
#pragma unroll 1
      do {
        const Status known = watches ? known_failure(comm_) : Status{};
        late = __any_sync(~0U, load(bell) != word() || !known) != 0;
      } while (late && --polls > 0);
      if (UNLIKELY(late))
        return await(launch_, comm_, bell, word(), rank, threadIdx.x != 0 || turn_.is_free());
      if (timed && rank == 0 && threadIdx.x == 0) count_wait(comm_);
      return true;
    });
  }

 private:
  static constexpr std::uint64_t counts = 256;
  static constexpr int even_polls = 12;

  /// The ranks are shared among the lanes. Spare lanes repeat the last rank, so that none diverges.
  template <class Act>
  INLINE bool for_each_rank(Act act) const {
    int first = 0;
#pragma unroll 1
    do {
      if (!act(min(first + static_cast<int>(threadIdx.x), ranks_.count - 1))) return false;
      first += 32;
    } while (!Team::usual && first < ranks_.count);
    return true;
  }

  /// Zeroed memory matches neither of the first two launches.
  INLINE std::uint64_t word() const {
    return launch_.signature / counts * counts | (number_ + 1) % counts;
  }
  INLINE std::uint64_t* bell_of(int sender) const {
    return launch_.doorbells + (2 * sender + number_ % 2);
  }

  INLINE static std::uint64_t load(const std::uint64_t* bell) {
    std::uint64_t value;
    asm volatile("ld.acquire.sys.global.u64 %0, [%1];" : "=l"(value) : "l"(bell) : "memory");
    return value;
  }

  __device__ __noinline__ static bool await(const Launch& launch, const DeviceComm& comm,
                                            const std::uint64_t* bell, std::uint64_t wanted,
                                            int rank, bool is_free) {
    if (!is_free) give_up(launch, comm, launch.signature);  // the peers may never get this far
    if (__all_sync(~0U, is_free) == 0) return false;
    std::uint64_t found = 0;
    const auto has_come = [&] { return (found = load(bell)) % counts == wanted % counts; };
    const int sender = comm.rank() - comm.lsa_rank() + rank;
    if (!succeeded(launch,
                   wait_until(Warp{}, comm, has_come, {launch.timeout, sender, 0, is_first_cta()})))
      return false;
    if (found != wanted) give_up(launch, comm, found);
    return __all_sync(~0U, found == wanted) != 0;
  }

  const Launch& launch_;
  const DeviceComm& comm_;
  Team ranks_;
  const Turn& turn_;
  std::uint32_t number_;
};

/// All that the first CTA of a pushing kernel does, so it costs the others no flight.
///
/// A launch therefore ends only once every peer has begun it, and so has ended the one before.
template <class Team>
INLINE void compare_signatures(const Launch& launch, const DeviceComm& comm, const Team& ranks) {
  const bool timed = is_timed(comm);
  Turn turn(launch, comm);
  turn.ask();
  if (!turn.granted()) return;
  bool ok = true;
  if (threadIdx.x < 32) {
    const Doorbell doorbell(launch, comm, ranks, turn);
    doorbell.ring();
    ok = doorbell.hear(timed);
  }
  turn.end(ok);
}

/// Collective, in place of ask() and granted(): whether the CTA has its turn, and may read the
/// peers' symmetric inputs. `timed` is is_timed(), from before the Turn.
///
/// It rings once the launch's number is its own, before it knows of its turn. So no peer must be
/// able to end the launch without hearing more from this rank.
template <class Team>
INLINE bool may_pull(const Launch& launch, const DeviceComm& comm, const Team& ranks, Turn& turn,
                     bool timed, bool watches = false) {
  const Doorbell doorbell(launch, comm, ranks, turn);
  if (threadIdx.x < 32 && is_first_cta() && __all_sync(~0U, threadIdx.x != 0 || turn.is_alone())) {
    if (UNLIKELY(launch.order == Order::acq_rel)) __threadfence_system();
    doorbell.ring();
  }
  turn.ask();
  if (threadIdx.x < 32 && UNLIKELY(!doorbell.hear(timed, watches)) && threadIdx.x == 0)
    turn.withdraw();
  return turn.granted();
}

}  // namespace muster::collectives
