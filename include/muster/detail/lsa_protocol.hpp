// The LSA barrier.
//
// Unicast: a rank stores its epoch into its own slot of each peer's inbox, and polls its own inbox.
// Multimem: one multicast add raises a counter on every rank, and the epoch grows by the team size.
// Only the threads that signal or poll pay for a fence; coop syncs extend it to the others.
#pragma once

#include <cstdint>

#include "muster/detail/session.hpp"
#include "muster/detail/spin.hpp"

namespace muster::detail {

/// One barrier index, as addresses on the calling rank.
struct LsaView {
  bool valid;
  int size;
  int rank;
  int world_rank;
  int world_stride;          ///< from one member's world rank to the next one's
  std::int64_t peer_stride;  ///< bytes from one member's copy of a word to the next one's
  std::uint32_t* inbox;      ///< a slot for each member, or the multimem counter
  std::uint32_t* multicast;  ///< the counter's multicast address; null for unicast
  std::uint32_t* epoch;
  std::uint32_t* note;
  MonitorPage* monitor;
  Label label;
};

template <class MachineType>
class LsaProtocol {
 public:
  using Machine = MachineType;

  MUSTER_DEVICE explicit LsaProtocol(const LsaView& view) : view_(view) {}

  MUSTER_DEVICE bool valid() const {
    return view_.valid && (!multimem() || Machine::has_multimem());
  }
  MUSTER_DEVICE bool serves(Fence /*fence*/) const { return true; }
  MUSTER_DEVICE std::uint32_t* note() const { return view_.note; }
  MUSTER_DEVICE std::uint32_t load_epoch() const { return Machine::load_own(view_.epoch); }

  /// Most threads have one peer or none. Their addresses are ready before the first round, because
  /// every instruction between one flag and the next adds to the barrier's time.
  template <class Coop>
  MUSTER_DEVICE void bind(const Coop& coop) {
    first_out_ = Machine::pin(multimem() ? view_.multicast : slot_on_peer(coop.rank()));
    first_in_ = Machine::pin(slot_of_peer(coop.rank()));
  }

  template <class Coop>
  MUSTER_DEVICE void arrive(const Coop& coop, SessionState& state, Order order) const {
    state.epoch += multimem() ? view_.size : 1;
    if (coop.rank() >= sender_count()) return;
    if (has(order, Order::release)) Machine::fence_release();  // pairs with the acquire in wait
    if (!multimem()) Machine::store_relaxed(first_out_, state.epoch);
    if (MUSTER_UNLIKELY(multimem())) Machine::multimem_increment(first_out_);
    MUSTER_ROLLED
    for (int item = coop.rank() + coop.size(); item < sender_count(); item += coop.size()) {
      Machine::store_relaxed(slot_on_peer(item), state.epoch);
    }
    // Last, so that it travels in the shadow of the flags.
    if (coop.rank() == 0) Machine::store_relaxed(view_.epoch, state.epoch);
  }

  template <class Coop>
  MUSTER_DEVICE Status wait(const Coop& coop, const SessionState& state, Order order,
                            const Deadline<Machine>& deadline) const {
    const Roll roll{*this, state.epoch, has(order, Order::acquire)};
    const Flag first{first_in_, roll.epoch, roll.acquire};
    if (MUSTER_UNLIKELY(coop.any(!glance(coop, roll, first, deadline)))) {
      return agree(coop, spin(coop, roll, deadline));
    }
    return {};
  }

 private:
  struct Flag {
    const std::uint32_t* word;
    std::uint32_t epoch;
    bool acquire;

    MUSTER_DEVICE bool raised() const { return reached(Machine::poll(word, acquire), epoch); }
  };

  struct Roll {
    const LsaProtocol& barrier;
    std::uint32_t epoch;
    bool acquire;

    MUSTER_DEVICE int count() const { return barrier.peer_count(); }
    MUSTER_DEVICE Flag flag(int item) const { return {barrier.slot_of_peer(item), epoch, acquire}; }
    MUSTER_DEVICE int rank(int item) const {
      const LsaView& view = barrier.view_;
      return view.world_rank + (barrier.peer(item) - view.rank) * view.world_stride;
    }
    /// A counter does not say whose add it lacks, but the peers' own epochs do.
    MUSTER_DEVICE bool suspect(int item) const {
      return !barrier.multimem() ||
             !reached(Machine::load_relaxed(barrier.on_peer(item, barrier.view_.epoch)), epoch);
    }
    MUSTER_DEVICE MonitorPage* monitor() const { return barrier.view_.monitor; }
    MUSTER_DEVICE Label label() const { return barrier.view_.label; }
  };

  MUSTER_DEVICE bool multimem() const { return view_.multicast != nullptr; }
  MUSTER_DEVICE int peer_count() const { return view_.size - 1; }
  MUSTER_DEVICE int sender_count() const { return multimem() ? 1 : peer_count(); }
  MUSTER_DEVICE int peer(int item) const { return item + (item >= view_.rank ? 1 : 0); }

  MUSTER_DEVICE std::uint32_t* on_peer(int item, std::uint32_t* word) const {
    return reinterpret_cast<std::uint32_t*>(reinterpret_cast<char*>(word) +
                                            (peer(item) - view_.rank) * view_.peer_stride);
  }

  MUSTER_DEVICE std::uint32_t* slot_on_peer(int item) const {
    return on_peer(item, view_.inbox + view_.rank);
  }
  MUSTER_DEVICE const std::uint32_t* slot_of_peer(int item) const {
    return view_.inbox + (multimem() ? 0 : peer(item));
  }

  LsaView view_;
  std::uint32_t* first_out_ = nullptr;
  const std::uint32_t* first_in_ = nullptr;
};

}  // namespace muster::detail
