// A plain GIN round: one step, in which a thread has at most one signal to send and one to await.
//
// A lone warp issues slowly, so the arithmetic of gin_protocol.hpp would cost such a round a tenth
// of its time. Both keep the same signals and shadows, so either can finish what the other began.
#pragma once

#include <cstdint>

#include "muster/detail/gin_drain.hpp"
#include "muster/detail/gin_view.hpp"
#include "muster/detail/round.hpp"
#include "muster/detail/spin.hpp"

#include "muster/detail/prologue.hpp"

namespace muster::detail {

template <class Machine, class Network>
struct GinShortcut {
  Network network;
  GinView view;
  Fence fence;

  MUSTER_DEVICE bool serves(int threads) const {
    const bool puts = fences_puts(fence);
    return view.is_direct(puts) && view.members.size <= threads &&
           view.contexts_to_signal(puts) == 1 &&
           (!puts || (network.strong_signals() && !network.flushes_whole_contexts()));
  }

  /// The first threads release while the last ones mark the coop's transfers. The vote in admit()
  /// then keeps the signals behind the marks, so that a Get fence need not wait for them.
  template <class Actors, class Admit>
  MUSTER_DEVICE Mark arrive(const Actors& actors, Order order, bool waits,
                            const Admit& admit) const {
    const GinStep step = GinStep::direct(view.members, fences_puts(fence));
    const int peer = actors.rank();
    const bool sends = peer < step.peers();
    std::uint32_t* shadow = nullptr;
    std::uint32_t epoch = 0;
    std::uint32_t fetched = 0;
    if (sends) {
      shadow = channel().shadow(view.first_signal + step.slot_in(peer));
      epoch = Machine::load_own(shadow);
      fetched = channel().warm_up();
      release<Machine>(order);  // hides the loads
    }
    Mark mark;
    if (waits && has(fence, Fence::get)) mark = mark_transfers(actors, network, view.contexts);
    const Permit permit = admit();
    if (sends && permit()) {
      channel().signal(view.members.world_rank(step.receiver(peer)),
                       view.first_signal + step.slot_out(peer));
      Machine::commit(shadow, Machine::after(fetched, epoch + 1));
    }
    return mark;
  }

  /// Whether the thread's signal comes soon. It leaves to spin() any wait that statistics count.
  MUSTER_DEVICE bool comes(int peer, Order order, const Deadline<Machine>& deadline) const {
    using Flag = GinFlag<Machine, typename Network::Channel>;
    const GinStep step = GinStep::direct(view.members, fences_puts(fence));
    if (peer >= step.peers()) return true;
    const Table statistics = view.site.statistics.template read<Machine>();
    const Flag flag(channel(), view.first_signal + step.slot_in(peer));
    const bool acquire = Flag::acquires(order, fence);
    const auto raised = [&] { return flag.raised(acquire); };
    SingleRoll<decltype(raised)> roll{raised, acquire, view.site, -1, 0};
    return !statistics.is_on() && glance(Alone{}, roll, deadline, statistics);
  }

 private:
  MUSTER_DEVICE auto channel() const { return network.channel(view.contexts.first); }
};

}  // namespace muster::detail

#include "muster/detail/epilogue.hpp"
