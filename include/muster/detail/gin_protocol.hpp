// The GIN barrier.
//
// A Network supplies GIN's operations (nccl.cuh for the GPU):
//
//   bool usable()
//   bool strong_signals()                      whether a signal lands after its sender's puts,
//                                              given settle_puts()
//   Members connected()                        the ranks that GIN reaches
//   Channel channel(context)                   one context, which supplies:
//     void signal(world_rank, signal)            adds 1
//     void put(world_rank, window, offset, word)
//     uint32_t warm_up()                         loads what signal() will, and returns any of it
//     Signal find(signal)                        which supplies uint32_t poll(acquire)
//     uint32_t* shadow(signal)                   two local words that belong to the signal
//
// Every signal is strong where the network allows it, also without a Put fence: a weak signal of
// the next round could otherwise overtake this round's puts and be counted in its place.
#pragma once

#include <cstdint>

#include "muster/detail/gin_drain.hpp"
#include "muster/detail/gin_schedule.hpp"
#include "muster/detail/gin_shortcut.hpp"
#include "muster/detail/gin_view.hpp"
#include "muster/detail/round.hpp"
#include "muster/detail/spin.hpp"

#include "muster/detail/prologue.hpp"

namespace muster::detail {

/// What a Put fence does where signals are weak. NCCL's own barrier flushes the puts and then
/// signals, which is only as strong as the backend's flush, and its callers rely on that.
enum class WeakSignals { refuse, flush };

/// Posts a notice to the ranks beyond the LSA team. It waits for none, since some may be dead.
template <class Machine, class Network>
struct Courier {
  Network network;

  MUSTER_DEVICE void pass_on(Notice* notice) const {
    if (!network.usable() || Machine::load_relaxed(&notice->sent) != 0) return;
    const Members connected = network.connected();
    const std::uint32_t status = Machine::load_relaxed(&notice->status);
    MUSTER_ROLLED
    for (int member = 0; member < connected.size; ++member) {
      const int rank = connected.world_rank(member);
      if (rank / notice->lsa_size == notice->rank / notice->lsa_size) continue;
      network.channel(0).put(rank, notice->window, notice->offset, status);
    }
    Machine::store_relaxed(&notice->sent, 1U);
  }
};

template <class MachineType, class Network, WeakSignals weak_signals = WeakSignals::refuse>
class GinProtocol {
 public:
  using Machine = MachineType;

  MUSTER_DEVICE GinProtocol(const Network& network, const GinView& view)
      : network_(network), view_(view) {}

  /// Sends all of a step's signals before any is awaited, so that a coop of any size will do. Each
  /// signal that comes back has an epoch of its own, in its shadow.
  template <class Actors>
  MUSTER_DEVICE void arrive(const Actors& actors, const State& state, Order order,
                            Permit permit) const {
    const Share share(*this, state.round, actors);
    if (share.first >= share.count()) return;
    release<Machine>(order);
    if (!permit()) return;
    const bool puts = fences_puts(state.round.fence());
    // After an abort nothing is sent. The signals are still expected, so the wait ends as aborted.
    const bool settled = !puts || settle_puts<Machine>(network_, view_.contexts);
    const bool counted = share.step.raises_counter();
    MUSTER_ROLLED
    for (int item = share.first; item < share.count(); item += share.stride) {
      const auto [context, peer] = share.split(item);
      const int receiver = view_.members.world_rank(share.step.receiver(peer));
      if (weak_signals == WeakSignals::flush && puts && !network_.strong_signals()) {
        network_.flush(context, receiver, Deadline<Machine>(Timeout{}), Mark{});
      }
      const Channel channel = network_.channel(context);
      const std::uint32_t slot = counted ? counter(channel) : share.step.slot_out(peer);
      if (MUSTER_LIKELY(settled)) channel.signal(receiver, view_.first_signal + slot);
      if (!counted) expect(channel, share.step.slot_in(peer), 1);
    }
  }

  template <class Actors>
  MUSTER_DEVICE Status wait(const Actors& actors, State& state, Order order,
                            const Deadline<Machine>& deadline) const {
    const Fence fence = state.round.fence();
    const Order relay = state.round.relay_order(order);
    bool met = false;
    if (MUSTER_LIKELY(shortcut(fence).serves(actors.size()))) {
      met = shortcut(fence).comes(actors.rank(), order, deadline);
      if (MUSTER_LIKELY(!has(fence, Fence::get) && !actors.any(!met))) return {};
    }
    Status mine;
    MUSTER_ROLLED
    while (MUSTER_UNLIKELY(!met)) {
      const Share share(*this, state.round, actors);
      const bool last = share.step.last();
      const bool acquire = Flag::acquires(last ? order : relay, fence);
      const int awaited = share.step.raises_counter() ? 0 : share.count();
      MUSTER_ROLLED
      for (int item = share.first; mine && item < awaited; item += share.stride) {
        Roll roll{share, item, share.flag(item), acquire};
        mine = spin(Alone{}, roll, deadline);
      }
      if (last) break;
      if (const Status status = agree(actors, mine); !status) return status;
      state.round.go_to(state.round.step() + 1);
      go_on(Share(*this, state.round, actors), relay);
    }
    if (has(fence, Fence::get)) {
      // A flush towards a late peer may not end, so a timed wait first makes sure none is late.
      if (deadline.limited() ? !actors.any(!mine) : static_cast<bool>(mine)) {
        mine =
            drain(actors, network_, view_.contexts, view_.site.monitor, deadline, state.transfers);
      }
    }
    return agree(actors, mine);
  }

  // The rest of what session.hpp asks for.
  static constexpr bool has_lsa = false, has_network = true, tagged = false;
  MUSTER_DEVICE bool valid() const { return view_.valid && view_.contexts.count > 0; }
  MUSTER_DEVICE bool serves(Fence fence) const {
    return !fences_puts(fence) || network_.strong_signals() || weak_signals == WeakSignals::flush;
  }
  MUSTER_DEVICE bool needs_network(Fence /*fence*/) const { return true; }
  MUSTER_DEVICE GinShortcut<Machine, Network> shortcut(Fence fence) const {
    return {network_, view_, fence};
  }
  MUSTER_DEVICE const GinView& outer() const { return view_; }
  MUSTER_DEVICE Site site() const { return view_.site; }
  MUSTER_DEVICE Courier<Machine, Network> network() const { return {network_}; }
  MUSTER_DEVICE void bind(int /*thread*/) {}
  /// NCCL's session uses only the low word of a shadow.
  MUSTER_DEVICE std::uint32_t* note() const {
    const Channel channel = network_.channel(view_.contexts.first);
    return channel.shadow(view_.first_signal + (is_compact() ? 0 : view_.members.rank)) + 1;
  }
  MUSTER_DEVICE State load() const { return {0, Round(Machine::load_own(note()))}; }

 private:
  using Channel = typename Network::Channel;
  using Flag = GinFlag<Machine, Channel>;

  /// A thread's part of the current step's signals: each of the step's peers on each context.
  struct Share {
    const GinProtocol& barrier;
    GinStep step;
    int contexts;
    int first;
    int stride;

    template <class Actors>
    MUSTER_DEVICE Share(const GinProtocol& owner, Round round, const Actors& actors)
        : barrier(owner),
          step(owner.view_.step(fences_puts(round.fence()), static_cast<int>(round.step()))),
          contexts(owner.contexts_of(round, step)),
          first(actors.rank()),
          stride(actors.size()) {}

    MUSTER_DEVICE int count() const { return step.peers() * contexts; }

    struct Item {
      int context;
      int peer;
    };
    /// Subtraction, because a division costs more than the few contexts do.
    MUSTER_DEVICE Item split(int item) const {
      int context = barrier.view_.contexts.first;
      MUSTER_ROLLED
      for (; MUSTER_UNLIKELY(item >= step.peers()); item -= step.peers()) ++context;
      return {context, item};
    }
    MUSTER_DEVICE int sender(int item) const {
      if (step.awaits_counter()) return -1;
      return barrier.view_.members.world_rank(step.sender(split(item).peer));
    }
    MUSTER_DEVICE Flag flag(int item) const {
      const auto [context, peer] = split(item);
      const Channel channel = barrier.network_.channel(context);
      const std::uint32_t slot =
          step.awaits_counter() ? barrier.counter(channel, /*turned=*/true) : step.slot_in(peer);
      return {channel, barrier.view_.first_signal + slot};
    }
  };

  /// Polls one of a share's flags, and answers for them all.
  struct Roll {
    const Share& share;
    int polled;
    Flag flag;
    bool acquire;

    MUSTER_DEVICE bool poll() const { return flag.raised(acquire); }
    MUSTER_DEVICE Account account() const { return site().account(share.first == 0); }
    MUSTER_DEVICE int lacking() const { return share.sender(polled); }
    MUSTER_DEVICE Notice* notice() const { return site().notice; }
    MUSTER_DEVICE Site site() const { return share.barrier.site(); }
    template <class Visit>
    MUSTER_DEVICE void each(Visit visit) const {
      MUSTER_ROLLED
      for (int item = share.first; item < share.count(); item += share.stride) {
        visit(item, [&] {
          const Flag other = share.flag(item);
          return Awaited{other.raised(acquire), share.sender(item), other.epoch};
        });
      }
    }
  };

  /// Begins a step after the first. Its signals vouch for no puts.
  MUSTER_DEVICE void go_on(const Share& share, Order relay) const {
    if (share.first >= share.count()) return;
    if (share.step.awaits_counter()) {
      MUSTER_ROLLED
      for (int item = share.first; item < share.count(); item += share.stride) {
        const Channel channel = network_.channel(view_.contexts.first + item);
        expect(channel, counter(channel), view_.members.size);
        Machine::commit(turn(channel), Machine::load_own(turn(channel)) ^ 1);
      }
      return;
    }
    release<Machine>(relay);
    MUSTER_ROLLED
    for (int peer = share.first; peer < share.count(); peer += share.stride) {
      const Channel channel = network_.channel(view_.contexts.first);
      channel.signal(view_.members.world_rank(share.step.receiver(peer)),
                     view_.first_signal + share.step.slot_out(peer));
      expect(channel, share.step.slot_in(peer), 1);
    }
  }

  MUSTER_DEVICE void expect(const Channel& channel, std::uint32_t slot, int more) const {
    std::uint32_t* shadow = channel.shadow(view_.first_signal + slot);
    Machine::commit(shadow, Machine::load_own(shadow) + more);
  }

  MUSTER_DEVICE bool is_compact() const { return view_.fan_out == GinView::compact; }

  /// Which of a compact index's two counters this context raises next: 0 or 1. It turns as a
  /// round's last step begins, when no thread has a signal left to send.
  MUSTER_DEVICE std::uint32_t* turn(const Channel& channel) const {
    return channel.shadow(view_.first_signal + 1) + 1;
  }
  MUSTER_DEVICE std::uint32_t counter(const Channel& channel, bool turned = false) const {
    return Machine::load_own(turn(channel)) ^ std::uint32_t{turned};
  }

  MUSTER_DEVICE int contexts_of(Round round, const GinStep& step) const {
    if (is_compact() && !step.raises_counter() && !step.awaits_counter()) return 1;
    return view_.contexts_to_signal(fences_puts(round.fence()));
  }

  Network network_;
  GinView view_;
};

}  // namespace muster::detail

#include "muster/detail/epilogue.hpp"
