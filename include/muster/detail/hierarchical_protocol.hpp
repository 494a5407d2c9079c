// The hierarchical barrier: a GIN barrier, then an LSA barrier, with an acquire and a release
// between them.
//
// The network goes first so that a rank enters the LSA step only once the puts to it have landed.
// After that step every rank may read them, whichever of its LSA team's windows they went to.
#pragma once

#include <cstdint>

#include "muster/detail/gin_protocol.hpp"
#include "muster/detail/lsa_protocol.hpp"

namespace muster::detail {

struct HierarchicalView {
  LsaView inner;
  bool has_gin;
  /// Without GIN only the size counts, and it must be 1.
  GinView outer;
  /// For the full Put fence: every member that can put to this rank. Not valid where there are no
  /// signals for them.
  GinView senders;
};

template <class MachineType, class Network>
class HierarchicalProtocol {
 public:
  using Machine = MachineType;

  MUSTER_DEVICE HierarchicalProtocol(const Network& network, const HierarchicalView& view)
      : network_(network), view_(view), inner_(view.inner) {}

  MUSTER_DEVICE bool valid() const {
    return inner_.valid() &&
           (view_.has_gin ? gin(Fence::none).valid() : view_.outer.members.size == 1);
  }
  MUSTER_DEVICE bool serves(Fence fence) const {
    return !needs_network(fence) || (gin(fence).valid() && gin(fence).serves(fence));
  }
  MUSTER_DEVICE std::uint32_t* note() const { return inner_.note(); }
  MUSTER_DEVICE std::uint32_t load_epoch() const { return inner_.load_epoch(); }

  template <class Coop>
  MUSTER_DEVICE void bind(const Coop& coop) {
    inner_.bind(coop);
  }

  template <class Coop>
  MUSTER_DEVICE void arrive(const Coop& coop, SessionState& state, Order order,
                            bool allowed) const {
    if (needs_network(state.round.fence())) {
      gin(state.round.fence()).arrive(coop, state, order, allowed);
    } else {
      enter_lsa_step(coop, state, order, allowed);
    }
  }

  template <class Coop>
  MUSTER_DEVICE Status wait(const Coop& coop, SessionState& state, Order order,
                            const Deadline<Machine>& deadline) const {
    const Fence fence = state.round.fence();
    if (needs_network(fence) && state.round.step() != Round::lsa_step) {
      const Order relay = state.round.relay_order(order);
      if (const Status status = gin(fence).wait(coop, state, relay, deadline); !status)
        return status;
      enter_lsa_step(coop, state, relay, true);
    }
    return inner_.wait(coop, state, last_order(order, fence), deadline);
  }

  template <class Coop>
  MUSTER_DEVICE bool has_shortcut(const Coop& coop, Fence fence) const {
    if (!needs_network(fence)) return inner_.has_shortcut(coop, fence);
    return gin(fence).has_shortcut(coop, fence) &&
           (view_.inner.size == 1 || inner_.has_shortcut(coop, fence));
  }

  template <class Coop>
  MUSTER_DEVICE bool shortcut(const Coop& coop, SessionState& state, Order order, bool allowed,
                              Timeout timeout) const {
    const Fence fence = state.round.fence();
    if (!needs_network(fence)) {
      state.round.go_to(Round::lsa_step);
      return inner_.shortcut(coop, state, order, allowed, timeout);
    }
    const Order relay = state.round.relay_order(order);
    if (!gin(fence).shortcut(coop, state, halves(order, relay), allowed, timeout)) return false;
    if (view_.inner.size == 1) return true;
    state.round.go_to(Round::lsa_step);
    return inner_.shortcut(coop, state, halves(relay, last_order(order, fence)), true, timeout);
  }

 private:
  /// The release of one order with the acquire of another.
  MUSTER_DEVICE static Order halves(Order arrive, Order wait) {
    if (has(wait, Order::acquire))
      return has(arrive, Order::release) ? Order::acq_rel : Order::acquire;
    return has(arrive, Order::release) ? Order::release : Order::relaxed;
  }

  /// Data that a fence let land on an LSA peer is of no use without an acquire.
  MUSTER_DEVICE Order last_order(Order order, Fence fence) const {
    return view_.has_gin && fence != Fence::none ? Order::acquire : order;
  }

  MUSTER_DEVICE bool needs_network(Fence fence) const {
    return view_.has_gin && (view_.outer.members.size > 1 || fence != Fence::none);
  }

  template <class Coop>
  MUSTER_DEVICE void enter_lsa_step(const Coop& coop, SessionState& state, Order order,
                                    bool allowed) const {
    state.round.go_to(Round::lsa_step);
    inner_.arrive(coop, state, order, allowed);
  }

  MUSTER_DEVICE GinProtocol<Machine, Network> gin(Fence fence) const {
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
