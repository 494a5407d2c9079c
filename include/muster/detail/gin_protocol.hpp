// The GIN barrier.
//
// A Network supplies GIN's operations (nccl.cuh for the GPU):
//
//   bool strong_signals()                      whether a signal lands after its sender's puts
//   Members connected()                        the ranks that GIN reaches
//   bool flush(context, world_rank, deadline)  waits for local completion; false on a timeout
//   Channel channel(context)                   one context, which supplies:
//     void signal(world_rank, signal)            adds 1
//     uint32_t poll(signal, acquire)
//     uint32_t* shadow(signal)                   two local words that belong to the signal
//
// Every signal is strong where the network allows it, also without a Put fence: a weak signal of
// the next round could otherwise overtake this round's puts and be counted in its place.
#pragma once

#include <cstdint>

#include "muster/detail/gin_schedule.hpp"
#include "muster/detail/session.hpp"
#include "muster/detail/spin.hpp"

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

/// One barrier index, as signals.
struct GinView {
  /// The fan-out on NCCL's handles: one step, on every context, as NCCL's session expects.
  static constexpr int as_nccl = 0;

  bool valid;
  Members members;
  std::uint32_t first_signal;
  Contexts contexts;
  int fan_out;  ///< larger teams take several steps where no Put fence forbids it
  MonitorPage* monitor;
  Label label;
};

/// Waits until the calling thread's share of this rank's gets has landed and its puts have left.
/// The shares are dealt from the coop's last thread down, so that they overlap with the polls,
/// which are dealt from the first thread up.
template <class Machine, class Coop, class Network>
MUSTER_DEVICE Status drain(const Coop& coop, const Network& network, Contexts contexts,
                           const MonitorPage* monitor, const Deadline<Machine>& deadline) {
  // NCCL's flush ends on abort as if it had succeeded, but only after 10,000 polls. The abort flag
  // is slow to read, so only a flush that took long is checked.
  constexpr std::uint64_t suspicious_nanoseconds = 50'000;
  const Members connected = network.connected();
  MUSTER_ROLLED
  for (int item = coop.size() - 1 - coop.rank(); item < contexts.count * connected.size;
       item += coop.size()) {
    const int rank = connected.world_rank(item % connected.size);
    const std::uint64_t start = Machine::nanoseconds();
    const bool done = network.flush(contexts.first + item / connected.size, rank, deadline);
    if (Machine::nanoseconds() - start > suspicious_nanoseconds && is_aborted<Machine>(monitor)) {
      return StatusCode::aborted;
    }
    if (!done) return {StatusCode::timed_out, rank};
  }
  return {};
}

template <class MachineType, class Network>
class GinProtocol {
 public:
  using Machine = MachineType;

  MUSTER_DEVICE GinProtocol(const Network& network, const GinView& view)
      : network_(network),
        view_(view),
        first_channel_(network.channel(valid() ? view.contexts.first : 0)) {}

  MUSTER_DEVICE bool valid() const { return view_.valid && view_.contexts.count > 0; }
  MUSTER_DEVICE bool serves(Fence fence) const {
    return !fences_puts(fence) || network_.strong_signals();
  }

  /// NCCL's session uses only the low word of a shadow.
  MUSTER_DEVICE std::uint32_t* note() const {
    return first_channel_.shadow(view_.first_signal + view_.members.rank) + 1;
  }

  template <class Coop>
  MUSTER_DEVICE void bind(const Coop& /*coop*/) {}

  /// Each signal has its own epoch, in its shadow.
  MUSTER_DEVICE std::uint32_t load_epoch() const { return 0; }

  template <class Coop>
  MUSTER_DEVICE void arrive(const Coop& coop, const SessionState& state, Order order,
                            bool allowed) const {
    if (allowed) send(coop, Roll(*this, state.round), order);
  }

  template <class Coop>
  MUSTER_DEVICE Status wait(const Coop& coop, SessionState& state, Order order,
                            const Deadline<Machine>& deadline) const {
    const Fence fence = state.round.fence();
    const Order relay = state.round.relay_order(order);
    MUSTER_ROLLED
    while (true) {
      Roll roll(*this, state.round);
      roll.acquire = acquires(roll.step.last() ? order : relay, fence);
      Status mine = spin(coop, roll, deadline);
      if (roll.step.last() && has(fence, Fence::get)) {
        // A flush towards a late peer may not end, so a timed wait first makes sure none is late.
        if (deadline.limited() ? !coop.any(!mine) : static_cast<bool>(mine)) {
          mine = drain(coop, network_, view_.contexts, view_.monitor, deadline);
        }
      }
      const Status status = agree(coop, mine);
      if (!status || roll.step.last()) return status;
      state.round.go_to(state.round.step() + 1);
      send(coop, Roll(*this, state.round), relay);
    }
  }

  /// One direct step on one context, with a thread for each member. A Get fence has none: its flush
  /// overlaps with the polls of wait(), which saves more.
  template <class Coop>
  MUSTER_DEVICE bool has_shortcut(const Coop& coop, Fence fence) const {
    const Round round(Order::relaxed, fence);
    return !has(fence, Fence::get) && is_direct(fence) && contexts_of(round) == 1 &&
           view_.members.size <= coop.size();
  }

  /// Such a round as one run of instructions. The general loops add half a microsecond to it.
  template <class Coop>
  MUSTER_DEVICE bool shortcut(const Coop& coop, const SessionState& state, Order order,
                              bool allowed, Timeout timeout) const {
    const Fence fence = state.round.fence();
    const GinStep step = GinStep::direct(view_.members, fences_puts(fence));
    bool late = !allowed;
    if (allowed && coop.rank() < step.peers()) {
      release(order);
      const Flag flag{first_channel_, view_.first_signal + step.slot_in(coop.rank()),
                      signal(first_channel_, step, coop.rank()), acquires(order, fence)};
      late = !rises<Machine>(flag, blind_polls(timeout));
      if (flag.acquire) Machine::acquire_polled();  // pairs with the sender's release
    }
    return !coop.any(late);
  }

 private:
  using Channel = typename Network::Channel;

  struct Flag {
    Channel channel;
    std::uint32_t signal;
    std::uint32_t epoch;
    bool acquire;

    MUSTER_DEVICE bool raised() const { return reached(channel.poll(signal, acquire), epoch); }
  };

  /// The current step's signals: each of the step's peers on each context.
  struct Roll {
    const GinProtocol& barrier;
    GinStep step;
    int contexts;
    bool acquire = false;

    MUSTER_DEVICE Roll(const GinProtocol& owner, Round round)
        : barrier(owner), step(owner.step_of(round)), contexts(owner.contexts_of(round)) {}

    MUSTER_DEVICE int count() const { return step.peers() * contexts; }
    /// Subtraction, because a division costs more than the few contexts do.
    MUSTER_DEVICE int context_number(int item) const {
      int number = 0;
      MUSTER_ROLLED
      for (; MUSTER_UNLIKELY(item >= step.peers()); item -= step.peers()) ++number;
      return number;
    }
    MUSTER_DEVICE int peer(int item) const { return item - context_number(item) * step.peers(); }
    MUSTER_DEVICE Channel channel(int item) const {
      return barrier.network_.channel(barrier.view_.contexts.first + context_number(item));
    }
    MUSTER_DEVICE Flag flag(int item) const {
      const Channel on = channel(item);
      const std::uint32_t signal = barrier.view_.first_signal + step.slot_in(peer(item));
      return {on, signal, Machine::load_own(on.shadow(signal)), acquire};
    }
    MUSTER_DEVICE int rank(int item) const {
      return barrier.view_.members.world_rank(step.sender(peer(item)));
    }
    MUSTER_DEVICE bool suspect(int /*item*/) const { return true; }
    MUSTER_DEVICE MonitorPage* monitor() const { return barrier.view_.monitor; }
    MUSTER_DEVICE Label label() const { return barrier.view_.label; }
  };

  MUSTER_DEVICE static void release(Order order) {
    if (has(order, Order::release)) Machine::fence_release();  // pairs with the receivers' acquire
  }

  /// Data that a fence let land is of no use without an acquire.
  MUSTER_DEVICE static bool acquires(Order order, Fence fence) {
    return has(order, Order::acquire) || fence != Fence::none;
  }

  MUSTER_DEVICE bool is_direct(Fence fence) const {
    return fences_puts(fence) || view_.fan_out == GinView::as_nccl ||
           view_.members.size <= view_.fan_out;
  }

  MUSTER_DEVICE GinStep step_of(Round round) const {
    if (is_direct(round.fence())) return GinStep::direct(view_.members, fences_puts(round.fence()));
    return GinStep::logarithmic(view_.members, view_.fan_out, static_cast<int>(round.step()));
  }

  /// Order holds only within a context, so a Put fence signals on each one that it covers.
  MUSTER_DEVICE int contexts_of(Round round) const {
    return fences_puts(round.fence()) || view_.fan_out == GinView::as_nccl ? view_.contexts.count
                                                                           : 1;
  }

  /// Sends all of a step's signals before any is awaited, so that a coop of any size will do.
  template <class Coop>
  MUSTER_DEVICE void send(const Coop& coop, const Roll& roll, Order order) const {
    if (coop.rank() >= roll.count()) return;
    release(order);
    MUSTER_ROLLED
    for (int item = coop.rank(); item < roll.count(); item += coop.size()) {
      signal(roll.channel(item), roll.step, roll.peer(item));
    }
  }

  /// Signals one peer. Commits and returns the epoch of the signal that comes back.
  MUSTER_DEVICE std::uint32_t signal(const Channel& channel, const GinStep& step, int peer) const {
    channel.signal(view_.members.world_rank(step.receiver(peer)),
                   view_.first_signal + step.slot_out(peer));
    std::uint32_t* shadow = channel.shadow(view_.first_signal + step.slot_in(peer));
    const std::uint32_t epoch = Machine::load_own(shadow) + 1;
    Machine::commit(shadow, epoch);
    return epoch;
  }

  Network network_;
  GinView view_;
  Channel first_channel_;
};

}  // namespace muster::detail
