// The hierarchical barrier: a GIN barrier, then an LSA barrier, with an acquire and a release
// between them.
//
// The network goes first so that a rank enters the LSA step only once the puts to it have landed.
// After that step every rank may read them, whichever of its LSA team's windows they went to.
#pragma once

#include <cstdint>

#include "muster/detail/gin_protocol.hpp"
#include "muster/detail/lsa_protocol.hpp"

#include "muster/detail/prologue.hpp"

namespace muster::detail {

struct HierarchicalView {
  LsaView inner;
  bool has_gin;
  /// Without GIN only the size counts, and it must be 1.
  GinView outer;
  /// For the full Put fence: every member that can put to this rank. Not valid where there are no
  /// signals for them.
  GinView senders;

  MUSTER_HOST_DEVICE HierarchicalView reported_as(Site site) const {
    HierarchicalView view = *this;
    view.inner.site = view.outer.site = view.senders.site = site;
    return view;
  }
};

template <class MachineType, class Network, WeakSignals weak_signals = WeakSignals::refuse>
class HierarchicalProtocol {
 public:
  using Machine = MachineType;

  MUSTER_DEVICE HierarchicalProtocol(const Network& network, const HierarchicalView& view)
      : network_(network), view_(view), inner_(view.inner) {}

  template <class Actors>
  MUSTER_DEVICE void arrive(const Actors& actors, State& state, Order order, Permit permit) const {
    if (needs_network(state.round.fence())) {
      gin(state.round.fence()).arrive(actors, state, order, permit);
    } else {
      inner_.arrive(actors, state, order, permit);
    }
  }

  template <class Actors>
  MUSTER_DEVICE Status wait(const Actors& actors, State& state, Order order,
                            const Deadline<Machine>& deadline) const {
    const Fence fence = state.round.fence();
    if (needs_network(fence) && state.round.step() != Round::lsa_step) {
      const Order relay = state.round.relay_order(order);
      const Status status = gin(fence).wait(actors, state, relay, deadline);
      if (!status || view_.inner.size == 1) return status;
      state.round.go_to(Round::lsa_step);
      inner_.arrive(actors, state, relay, {});
    }
    // Data that a fence let land on an LSA peer is of no use without an acquire.
    if (view_.has_gin && fence != Fence::none) order = Order::acquire;
    return inner_.wait(actors, state, order, deadline);
  }

  /// For rounds over the network, where the inner team has met by other means.
  MUSTER_DEVICE void leave_out_inner_team() { view_.inner.size = 1; }

  // The rest of what session.hpp asks for.
  static constexpr bool has_lsa = true, has_network = true, tagged = false;
  MUSTER_DEVICE bool valid() const {
    return inner_.valid() &&
           (view_.has_gin ? gin(Fence::none).valid() : view_.outer.members.size == 1);
  }
  MUSTER_DEVICE bool serves(Fence fence) const {
    return !needs_network(fence) || (gin(fence).valid() && gin(fence).serves(fence));
  }
  MUSTER_DEVICE bool needs_network(Fence fence) const {
    return view_.has_gin && (view_.outer.members.size > 1 || fence != Fence::none);
  }
  MUSTER_DEVICE auto shortcut(Fence fence) const { return gin(fence).shortcut(fence); }
  MUSTER_DEVICE const LsaProtocol<Machine>& local() const { return inner_; }
  MUSTER_DEVICE const LsaView& inner() const { return view_.inner; }
  MUSTER_DEVICE const GinView& outer() const { return view_.outer; }
  MUSTER_DEVICE Site site() const { return view_.inner.site; }
  MUSTER_DEVICE Courier<Machine, Network> network() const { return {network_}; }
  MUSTER_DEVICE void bind(int thread) { inner_.bind(thread); }
  MUSTER_DEVICE std::uint32_t* note() const { return inner_.note(); }
  MUSTER_DEVICE State load() const { return inner_.load(); }

 private:
  MUSTER_DEVICE GinProtocol<Machine, Network, weak_signals> gin(Fence fence) const {
    // By value: a choice between two references would force the views onto the stack.
    GinView view = view_.outer;
    if (has(fence, Fence::put)) view = view_.senders;
    return {network_, view};
  }

  Network network_;
  HierarchicalView view_;
  LsaProtocol<Machine> inner_;
};

}  // namespace muster::detail

#include "muster/detail/epilogue.hpp"
