// A spare warp that runs a barrier for a CTA's workers, so that they never wait for its fence.
#pragma once

#include <cstdint>

#include "muster/coop.cuh"
#include "muster/flag.cuh"

#include "muster/detail/prologue.hpp"

namespace muster {

/// How the helper learns that the workers have written.
enum class Cue : std::uint32_t {
  named_barrier = 0,  ///< they call HelperWarp::arrive()
  mbarrier = 1,       ///< they, or their copies, complete a phase of the caller's mbarrier
};

/// Who does what, by the warps' numbers in the CTA.
struct HelperRoles {
  int helper;
  int first_worker;
  int workers;
  /// This span id and the next are taken. These two are the last, so that they meet no WarpSpan or
  /// WarpGroup of the workers. Lower ones let more than four CTAs share an SM.
  int first_id = WarpSpan::max_id - 1;
  Cue cue = Cue::named_barrier;

  /// The CTA's last warp helps all the others.
  MUSTER_DEVICE static HelperRoles last_warp(Cue cue = Cue::named_barrier) {
    const int last = (Cta{}.size() - 1) / 32;
    return {last, 0, last, WarpSpan::max_id - 1, cue};
  }

  /// What the calling thread is.
  MUSTER_DEVICE bool is_helper() const { return Cta{}.rank() / 32 == helper; }
  MUSTER_DEVICE bool is_worker() const { return works(Cta{}.rank() / 32); }

  /// Whether the warps lie within the CTA, and apart.
  MUSTER_DEVICE bool valid() const {
    const int warps = (Cta{}.size() + 31) / 32;
    return helper >= 0 && helper < warps && first_worker >= 0 && workers > 0 &&
           workers <= warps - first_worker && !works(helper) && first_id >= 0 &&
           first_id < WarpSpan::max_id && cue <= Cue::mbarrier;
  }

 private:
  MUSTER_DEVICE bool works(int warp) const {
    return warp >= first_worker && warp - first_worker < workers;
  }
};

/// A phase of an mbarrier in this CTA's shared memory.
struct MbarrierPhase {
  const void* mbarrier;
  std::uint32_t parity;  ///< 0 for its first phase, 1 for its second, and so on in turn
};

/// The workers arrive and go on at once. The helper fences, meets the peers, and hands back the
/// status, so a round costs the workers little more than it outlasts their work.
///
///     muster::HelperWarp helper(comm);
///     if (helper.is_helper()) {
///       muster::LsaBarrier barrier(muster::Warp{}, comm, blockIdx.x);
///       for (int i = 0; i < rounds && helper.serve(barrier); ++i) {}
///       return;
///     }
///     for (int i = 0; i < rounds; ++i) {
///       produce();
///       if (!helper.arrive()) return;
///       other_work();
///       if (!helper.wait()) return;
///       consume();
///     }
///
/// Both sides get the same status, and must stop at the same round: they meet at hardware barriers,
/// where neither a timeout nor an abort ends the wait for a warp that has left.
class HelperWarp {
 public:
  MUSTER_DEVICE explicit HelperWarp(const DeviceComm& comm,
                                    HelperRoles roles = HelperRoles::last_warp())
      : HelperWarp(comm, roles, false) {}

  /// Goes on where another object of this thread stopped, with its in_round().
  MUSTER_DEVICE HelperWarp(const DeviceComm& comm, HelperRoles roles, bool in_round)
      : comm_(comm), roles_(roles), in_round_(in_round) {}

  HelperWarp(const HelperWarp&) = delete;
  HelperWarp& operator=(const HelperWarp&) = delete;

  MUSTER_DEVICE bool is_helper() const { return roles_.is_helper(); }
  MUSTER_DEVICE bool is_worker() const { return roles_.is_worker(); }

  /// Whether the roles are valid. If not, every call is a bad_argument.
  MUSTER_DEVICE bool valid() const { return roles_.valid(); }

  /// Whether the calling thread has begun a round and not ended it.
  MUSTER_DEVICE bool in_round() const { return in_round_; }

  /// For all workers, with a named barrier as the cue: hands their writes to the helper.
  MUSTER_DEVICE Status arrive() {
    const Status status = begin(is_worker(), Cue::named_barrier);
    if (MUSTER_LIKELY(status)) detail::named_barrier_arrive(1 + roles_.first_id, threads());
    return status;
  }

  /// For all workers: returns the status of the helper's round, and sees what that acquired.
  MUSTER_DEVICE Status wait() { return end(is_worker(), {}); }

  /// For the helper: takes the cue, calls `barrier.sync(options...)`, and replies. The barrier is
  /// of any kind, opened on `Warp{}`.
  template <class Barrier, class... Options>
  MUSTER_DEVICE Status serve(Barrier& barrier, Options... options) {
    const Status status = take_cue();
    return status ? reply(barrier.sync(options...)) : status;
  }

  /// The same with an mbarrier as the cue. The wait for that has no timeout, and ends on abort.
  template <class Barrier, class... Options>
  MUSTER_DEVICE Status serve(MbarrierPhase phase, Barrier& barrier, Options... options) {
    const Status status = take_cue(phase);
    return in_round_ ? reply(status ? barrier.sync(options...) : status) : status;
  }

  /// The two ends of serve(), for a helper that does something else between them, such as setting
  /// flags or waiting again after a timeout. While in_round(), it owes the workers a reply.
  MUSTER_DEVICE Status take_cue() {
    const Status status = begin(is_helper(), Cue::named_barrier);
    if (MUSTER_LIKELY(status)) detail::named_barrier_sync(1 + roles_.first_id, threads());
    return status;
  }
  MUSTER_DEVICE Status take_cue(MbarrierPhase phase, Timeout timeout = {}) {
    if (is_helper() && roles_.cue == Cue::mbarrier) in_round_ = false;  // so that it can be retried
    if (const Status status = begin(is_helper(), Cue::mbarrier); !status) return status;
    if (!__isShared(phase.mbarrier) || reinterpret_cast<std::uintptr_t>(phase.mbarrier) % 8 != 0) {
      return refused(detail::Refusal::address);
    }
    const auto passed = [=] { return detail::mbarrier_passed(phase.mbarrier, phase.parity % 2); };
    return wait_until(Warp{}, comm_, passed, {timeout, comm_.rank()});
  }
  MUSTER_DEVICE Status reply(Status status) { return end(is_helper(), status); }

 private:
  /// The workers and the helper, as far as votes need them to be a coop.
  struct Party {
    int barrier;
    int threads;

    MUSTER_DEVICE bool any(bool vote) const {
      return detail::named_barrier_any(barrier, threads, vote);
    }
  };

  MUSTER_DEVICE int threads() const { return 32 * (roles_.workers + 1); }

  MUSTER_DEVICE Status begin(bool in_role, Cue cue) {
    if (MUSTER_UNLIKELY(!valid() || !in_role || cue != roles_.cue || in_round_)) {
      return refused(in_round_ ? detail::Refusal::round_open : detail::Refusal::helper);
    }
    in_round_ = true;
    return {};
  }

  MUSTER_DEVICE Status end(bool in_role, Status status) {
    const bool begun = in_round_ || (roles_.cue == Cue::mbarrier && !is_helper());
    if (MUSTER_UNLIKELY(!valid() || !in_role || !begun)) {
      return refused(valid() && in_role ? detail::Refusal::no_round : detail::Refusal::helper);
    }
    in_round_ = false;
    const Party party{2 + roles_.first_id, threads()};
    // Brings the workers under the helper's acquire.
    if (MUSTER_LIKELY(party.any(is_helper() && status))) return {};
    status = Status::from_bits(detail::greatest<Status::bit_count>(party, status.bits()));
    return status ? refused(detail::Refusal::partial_coop) : status;
  }

  MUSTER_DEVICE Status refused(detail::Refusal cause) const {
    return detail::report<detail::Gpu>(detail::site_of(comm_, detail::WaitKind::flag, 0, 0),
                                       detail::refuse(cause), detail::NoNetwork{}, 0, 0);
  }

  const DeviceComm& comm_;
  HelperRoles roles_;
  bool in_round_;
};

}  // namespace muster

#include "muster/detail/epilogue.hpp"
