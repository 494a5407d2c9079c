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

  /// Every instruction between one flag and the next adds to the barrier's time. So where the coop
  /// has a thread for each member, thread r serves member r with one store and one poll. The thread
  /// of this rank itself commits the epoch instead, and ignores what it polls.
  template <class Coop>
  MUSTER_DEVICE void bind(const Coop& coop) {
    thread_per_member_ = view_.valid && !multimem() && view_.size > 1 && view_.size <= coop.size();
    const bool self = coop.rank() == view_.rank;
    out_ = Machine::pin(self ? view_.epoch : on_member(coop.rank(), view_.inbox + view_.rank));
  }

  template <class Coop>
  MUSTER_DEVICE void arrive(const Coop& coop, SessionState& state, Order order,
                            bool allowed) const {
    state.epoch += multimem() ? view_.size : 1;
    if (coop.rank() >= (multimem() ? 1 : thread_per_member_ ? view_.size : peer_count())) return;
    release(order);
    if (!allowed) return;
    if (thread_per_member_) return Machine::store_relaxed(out_, state.epoch);
    if (multimem()) {
      Machine::multimem_increment(view_.multicast);
    } else {
      MUSTER_ROLLED
      for (int item = coop.rank(); item < peer_count(); item += coop.size()) {
        Machine::store_relaxed(on_member(peer(item), view_.inbox + view_.rank), state.epoch);
      }
    }
    // Last, so that it travels in the shadow of the flags.
    if (coop.rank() == 0) Machine::store_relaxed(view_.epoch, state.epoch);
  }

  template <class Coop>
  MUSTER_DEVICE Status wait(const Coop& coop, const SessionState& state, Order order,
                            const Deadline<Machine>& deadline) const {
    const Roll roll{*this, state.epoch, has(order, Order::acquire)};
    if (MUSTER_UNLIKELY(coop.any(!glance(coop, roll, deadline))))
      return agree(coop, spin(coop, roll, deadline));
    return {};
  }

  MUSTER_DEVICE bool has_shortcut(Fence /*fence*/) const { return thread_per_member_; }

  /// The usual round as one run of instructions, with one branch after it for all that is rare.
  template <class Coop>
  MUSTER_DEVICE bool shortcut(const Coop& coop, SessionState& state, Order order, bool allowed,
                              Timeout timeout) const {
    const bool acquire = has(order, Order::acquire);
    ++state.epoch;
    std::int32_t lead = 0;  // of the peer's epoch over this rank's
    if (coop.rank() < view_.size) {
      release(order);
      if (allowed) Machine::store_relaxed(out_, state.epoch);
      int polls = blind_polls(timeout);
      MUSTER_ROLLED
      do {
        Machine::pause();
        lead = lead_over(Machine::poll(view_.inbox + coop.rank(), acquire), state.epoch);
        if (coop.rank() == view_.rank) lead = 0;
      } while (lead < 0 && --polls > 0);
      if (acquire) Machine::acquire_polled();  // pairs with the peer's release
    }
    return !coop.any(lead < 0 || !allowed);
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
    MUSTER_DEVICE Flag flag(int item) const {
      return {barrier.view_.inbox + (barrier.multimem() ? 0 : barrier.peer(item)), epoch, acquire};
    }
    MUSTER_DEVICE int rank(int item) const {
      const LsaView& view = barrier.view_;
      return view.world_rank + (barrier.peer(item) - view.rank) * view.world_stride;
    }
    /// A counter does not say whose add it lacks, but the peers' own epochs do.
    MUSTER_DEVICE bool suspect(int item) const {
      return !barrier.multimem() ||
             !reached(
                 Machine::load_relaxed(barrier.on_member(barrier.peer(item), barrier.view_.epoch)),
                 epoch);
    }
    MUSTER_DEVICE MonitorPage* monitor() const { return barrier.view_.monitor; }
    MUSTER_DEVICE Label label() const { return barrier.view_.label; }
  };

  MUSTER_DEVICE static void release(Order order) {
    if (has(order, Order::release)) Machine::fence_release();  // pairs with the peers' acquire
  }

  MUSTER_DEVICE bool multimem() const { return view_.multicast != nullptr; }
  MUSTER_DEVICE int peer_count() const { return view_.size - 1; }
  MUSTER_DEVICE int peer(int item) const { return item + (item >= view_.rank ? 1 : 0); }

  /// A member's copy of one of this rank's words.
  MUSTER_DEVICE std::uint32_t* on_member(std::uint32_t member, std::uint32_t* word) const {
    const std::uintptr_t first =
        reinterpret_cast<std::uintptr_t>(word) - view_.rank * view_.peer_stride;
    return reinterpret_cast<std::uint32_t*>(first + member * view_.peer_stride);
  }

  LsaView view_;
  bool thread_per_member_ = false;
  std::uint32_t* out_ = nullptr;
};

}  // namespace muster::detail
