// The LSA barrier.
//
// Unicast: a rank stores its epoch into its own slot of each peer's inbox, and polls its own inbox.
// Multimem: one multicast add raises a counter on every rank, and the epoch grows by the team size.
// Only the warps that signal or poll pay for a fence; coop syncs extend it to the others.
#pragma once

#include <cstdint>

#include "muster/detail/session.hpp"
#include "muster/detail/spin.hpp"

namespace muster::detail {

/// One barrier index, as addresses on the calling rank.
struct LsaView {
  bool valid;
  bool multimem;
  int size;
  int rank;
  int world_rank;
  int world_stride;          ///< from one member's world rank to the next one's
  std::int64_t peer_stride;  ///< bytes from one member's copy of a word to the next one's
  std::uint32_t* inbox;      ///< a slot for each member, or the multimem counter
  std::uint32_t* multicast;  ///< with multimem, the counter's multicast address
  std::uint32_t* epoch;
  std::uint32_t* note;
  MonitorPage* monitor;
  Label label;

  // Items number the peers: the members other than this rank.
  MUSTER_HOST_DEVICE int peer_count() const { return size - 1; }
  MUSTER_HOST_DEVICE int peer(int item) const { return item + (item >= rank ? 1 : 0); }

  /// A peer's copy of one of this rank's words.
  MUSTER_HOST_DEVICE std::uint32_t* on_peer(int item, std::uint32_t* word) const {
    return reinterpret_cast<std::uint32_t*>(reinterpret_cast<std::uintptr_t>(word) +
                                            (peer(item) - rank) * peer_stride);
  }
  MUSTER_HOST_DEVICE std::uint32_t* flag_to(int item) const { return on_peer(item, inbox + rank); }
  MUSTER_HOST_DEVICE const std::uint32_t* flag_from(int item) const {
    const std::uint32_t slot = peer(item);
    return inbox + (multimem ? 0 : slot);
  }
};

/// Gives the rare paths their view. A caller whose view came from memory can load it again there,
/// which frees the registers that would hold it in between.
struct KeepView {
  MUSTER_DEVICE LsaView operator()(const LsaView& view) const { return view; }
};

template <class MachineType, class Reload = KeepView>
class LsaProtocol {
 public:
  using Machine = MachineType;

  MUSTER_DEVICE explicit LsaProtocol(const LsaView& view, Reload reload = {})
      : view_(view), reload_(reload) {}

  MUSTER_DEVICE bool valid() const {
    return view_.valid && (!view_.multimem || Machine::has_multimem());
  }
  MUSTER_DEVICE bool serves(Fence /*fence*/) const { return true; }
  MUSTER_DEVICE std::uint32_t* note() const { return view_.note; }
  MUSTER_DEVICE std::uint32_t load_epoch() const { return Machine::load_own(view_.epoch); }

  /// Every instruction between one flag and the next adds to the barrier's time, and a warp that
  /// diverges adds a tenth. So where the coop has a thread for each peer, whole warps act in step,
  /// with one store and one poll each. Their spare lanes repeat what the first thread does.
  template <class Coop>
  MUSTER_DEVICE void bind(const Coop& coop) {
    const int peers = view_.peer_count();
    // No branches, so that the optimiser can merge this with an earlier call of the C ABI.
    const bool enough_threads =
        static_cast<unsigned>(peers - 1) < static_cast<unsigned>(coop.size());
    in_step_ = both(view_.valid, either(view_.multimem, enough_threads));
    acts_ = either(coop.rank() < 32, (coop.rank() & ~31) < peers);
    if constexpr (Machine::keeps_addresses) {
      const Flags flags = find_flags(coop);
      flags_ = {Machine::pin(flags.in), Machine::pin(flags.out)};
    }
  }

  /// Calls `visit` with each value that the usual round needs.
  template <class Visit>
  MUSTER_DEVICE void visit_bound(Visit visit) const {
    visit(reinterpret_cast<std::uintptr_t>(flags_.in));
    visit(reinterpret_cast<std::uintptr_t>(flags_.out));
    visit(in_step_);
    visit(acts_);
    visit(epoch_step());
  }

  template <class Coop>
  MUSTER_DEVICE void arrive(const Coop& coop, SessionState& state, Order order,
                            bool allowed) const {
    state.epoch += epoch_step();
    if (MUSTER_UNLIKELY(!in_step_)) {
      if (allowed) signal_in_turn(coop, reloaded(), state.epoch, order);
    } else if (acts_) {
      signal(coop, state.epoch, order, allowed);
    }
  }

  template <class Coop>
  MUSTER_DEVICE Status wait(const Coop& coop, const SessionState& state, Order order,
                            const Deadline<Machine>& deadline) const {
    if (MUSTER_LIKELY(in_step_)) {
      const bool late = acts_ && !hears(coop, state.epoch, order, deadline.blind_polls());
      if (MUSTER_LIKELY(!coop.any(late))) return {};
    }
    const Roll roll{*this, state.epoch, has(order, Order::acquire)};
    return agree(coop, glance(coop, roll, deadline) ? Status{} : spin(coop, roll, deadline));
  }

  template <class Coop>
  MUSTER_DEVICE bool has_shortcut(const Coop& /*coop*/, Fence /*fence*/) const {
    return in_step_;
  }

  /// The usual round as one run of instructions, with one branch after it for all that is rare.
  template <class Coop>
  MUSTER_DEVICE bool shortcut(const Coop& coop, SessionState& state, Order order, bool allowed,
                              Timeout timeout) const {
    state.epoch += epoch_step();
    bool late = !allowed;
    if (acts_) {
      signal(coop, state.epoch, order, allowed);
      late |= !hears(coop, state.epoch, order, blind_polls(timeout));
    }
    return !coop.any(late);
  }

 private:
  /// What one thread polls, and where it signals.
  struct Flags {
    const std::uint32_t* in;
    std::uint32_t* out;
  };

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

    MUSTER_DEVICE int count() const { return barrier.view_.peer_count(); }
    MUSTER_DEVICE Flag flag(int item) const {
      return {barrier.reloaded().flag_from(item), epoch, acquire};
    }
    MUSTER_DEVICE int rank(int item) const {
      const LsaView view = barrier.reloaded();
      return view.world_rank + (view.peer(item) - view.rank) * view.world_stride;
    }
    /// A counter does not say whose add it lacks, but the peers' own epochs do.
    MUSTER_DEVICE bool suspect(int item) const {
      const LsaView view = barrier.reloaded();
      return !view.multimem ||
             !reached(Machine::load_relaxed(view.on_peer(item, view.epoch)), epoch);
    }
    MUSTER_DEVICE MonitorPage* monitor() const { return barrier.reloaded().monitor; }
    MUSTER_DEVICE Label label() const { return barrier.reloaded().label; }
  };

  MUSTER_DEVICE static bool both(bool a, bool b) { return a && b; }
  MUSTER_DEVICE static bool either(bool a, bool b) { return a || b; }

  MUSTER_DEVICE LsaView reloaded() const { return reload_(view_); }
  MUSTER_DEVICE std::uint32_t epoch_step() const { return view_.multimem ? view_.size : 1; }

  template <class Coop>
  MUSTER_DEVICE Flags find_flags(const Coop& coop) const {
    const int item = coop.rank() < view_.peer_count() ? coop.rank() : 0;
    std::uint32_t* slot = view_.flag_to(item);
    return {view_.flag_from(item), view_.multimem ? view_.multicast : slot};
  }

  template <class Coop>
  MUSTER_DEVICE Flags flags(const Coop& coop) const {
    return Machine::keeps_addresses ? flags_ : find_flags(coop);
  }

  /// The release pairs with the peers' acquire. The epoch is committed last, so that it travels in
  /// the shadow of the flag.
  template <class Coop>
  MUSTER_DEVICE void signal(const Coop& coop, std::uint32_t epoch, Order order,
                            bool allowed) const {
    const bool release = has(order, Order::release);
    std::uint32_t* out = flags(coop).out;
    if (release) Machine::prepare_to_publish();
    // Flat conditions, which become predicates: a branch here would delay the flag.
    if (allowed && !view_.multimem) Machine::publish(out, epoch, release);
    if (MUSTER_UNLIKELY(view_.multimem) && allowed && coop.rank() == 0) {
      Machine::publish_increment(out, release);
    }
    if (allowed) Machine::commit(view_.epoch, epoch);
  }

  /// Whether the calling thread's flag rises within so many polls.
  template <class Coop>
  MUSTER_DEVICE bool hears(const Coop& coop, std::uint32_t epoch, Order order, int polls) const {
    const Flag flag{flags(coop).in, epoch, has(order, Order::acquire)};
    bool late = true;
    MUSTER_ROLLED
    do {
      Machine::pause();
      late = !flag.raised();
      --polls;
    } while (InStep<Coop>::any(coop, both(late, polls > 0)));
    if (flag.acquire) Machine::acquire_polled();  // pairs with the peer's release
    return !late;
  }

  /// signal() for a coop with fewer threads than peers.
  template <class Coop>
  MUSTER_DEVICE static void signal_in_turn(const Coop& coop, const LsaView& view,
                                           std::uint32_t epoch, Order order) {
    if (coop.rank() < view.peer_count() && has(order, Order::release)) Machine::fence_release();
    MUSTER_ROLLED
    for (int item = coop.rank(); item < view.peer_count(); item += coop.size()) {
      Machine::store_relaxed(view.flag_to(item), epoch);
    }
    if (coop.rank() == 0) Machine::commit(view.epoch, epoch);
  }

  LsaView view_;
  Reload reload_;
  bool in_step_ = false;
  bool acts_ = false;
  Flags flags_{};
};

}  // namespace muster::detail
