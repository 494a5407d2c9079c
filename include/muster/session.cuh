// What every barrier session can do. LsaBarrier, GinBarrier and Barrier say how to open one.
#pragma once

#include "muster/detail/options.hpp"
#include "muster/detail/session.hpp"
#include "muster/types.hpp"

namespace muster {

/// A coop's use of one barrier index. On each member rank, one coop at a time uses an index.
///
/// Opening and every call are collective over the coop, and give all its threads the same Status.
/// The barrier's state lives in device memory: a session needs no closing, and a later one, in this
/// kernel or another, goes on where it stopped.
///
/// Each call takes its options by type, in any order: `sync(Fence::none, Timeout::seconds(5))`.
/// The defaults are Order::acq_rel, Fence::all and no timeout. An LsaBarrier takes no Fence.
template <class Coop, class Protocol, class... FenceIfAny>
class Session {
 public:
  /// Starts a round: tells the members that this coop is here, and does not wait for them.
  /// Options: Order, Fence.
  /// Returns bad_argument, and does nothing, if the session is not valid or a round is open.
  template <class... Options>
  MUSTER_DEVICE Status arrive(Options... options) {
    static_assert((detail::OneOf<Order, FenceIfAny...>::template admits<Options> && ...),
                  "arrive takes an Order and, except on an LsaBarrier, a Fence");
    return session_.arrive(detail::pick(Order::acq_rel, options...),
                           detail::pick(Fence::all, options...));
  }

  /// Ends the round: returns ok once every member has arrived.
  /// Options: Order, Timeout.
  /// After timed_out the round stays open, and another wait resumes it.
  /// Returns bad_argument if no round is open.
  template <class... Options>
  MUSTER_DEVICE Status wait(Options... options) {
    static_assert((detail::OneOf<Order, Timeout>::template admits<Options> && ...),
                  "wait takes an Order and a Timeout");
    return session_.wait(detail::pick(Order::acq_rel, options...),
                         detail::pick(Timeout{}, options...));
  }

  /// arrive, then wait.
  /// Options: Order, Fence, Timeout.
  template <class... Options>
  MUSTER_DEVICE Status sync(Options... options) {
    static_assert((detail::OneOf<Order, Timeout, FenceIfAny...>::template admits<Options> && ...),
                  "sync takes an Order, a Timeout and, except on an LsaBarrier, a Fence");
    return session_.sync(detail::pick(Order::acq_rel, options...),
                         detail::pick(Fence::all, options...), detail::pick(Timeout{}, options...));
  }

  /// Whether the coop, team, index and context are usable. If not, every call is a bad_argument.
  MUSTER_DEVICE bool valid() const { return session_.valid(); }

  /// Whether this index has an arrive whose wait has not yet succeeded.
  MUSTER_DEVICE bool in_round() const { return session_.in_round(); }

 protected:
  MUSTER_DEVICE Session(Coop coop, const Protocol& protocol) : session_(coop, protocol) {}

 private:
  detail::Session<Coop, Protocol> session_;
};

}  // namespace muster
