// Arrive, wait and sync, the same for every kind of barrier.
//
// A Protocol holds one barrier index's addresses and supplies:
//
//   Machine, has_lsa, has_network, tagged
//   bool valid(), Site site(), network()
//   bool serves(fence)           whether it can keep this fence's promise
//   bool needs_network(fence)
//   void bind(thread)            works out the calling thread's part, once
//   State load(), uint32_t* note()
//   void arrive(actors, state, order, permit)     changes nothing unless permitted
//   shortcut(fence)              with has_network: a GinShortcut, for rounds that need the network
//   Status wait(actors, state, order, deadline)   ends in a vote: all succeed, or none does
//   local()                      with has_lsa: is_plain(), send() and roll(), for meets_at_once()
#pragma once

#include <cstdint>

#include "muster/detail/checked.hpp"
#include "muster/detail/tag_protocol.hpp"

#include "muster/detail/prologue.hpp"

namespace muster::detail {

/// Muster refuses a call out of turn. NCCL's sessions cannot, so for them it joins the round.
enum class OutOfTurn { refused, joins };

/// A call that returns in mid-round leaves the round in the protocol's note, where any later call,
/// even in another kernel, finds it. The usual LSA sync never writes the note.
template <class Coop, class Protocol, OutOfTurn out_of_turn = OutOfTurn::refused>
class Session {
  using Machine = typename Protocol::Machine;
  static constexpr bool joins = out_of_turn == OutOfTurn::joins;

 public:
  MUSTER_DEVICE Session(Coop coop, const Protocol& protocol)
      : coop_(coop), protocol_(protocol), valid_(coop.valid() && protocol.valid()) {
    protocol_.bind(coop_.rank());
    if constexpr (Protocol::has_lsa) {
      const bool plain = protocol_.local().is_plain(crew_of(coop_).size());
      plain_lanes_ = Machine::pin(crew_lanes() * std::uint32_t{plain});
    }
  }

  MUSTER_DEVICE bool valid() const { return valid_; }

  /// Synchronises the coop, and returns in_round().
  MUSTER_DEVICE bool open() const {
    if (valid_) coop_.sync();
    return in_round();
  }
  /// Collective. Precondition: the coop has synchronised since the last arrive, as a call that
  /// fails does.
  MUSTER_DEVICE bool in_round() const {
    return valid_ && inspect() != refuse(Refusal::closed_comm) &&
           Machine::peek(protocol_.note()) != 0;
  }

  MUSTER_DEVICE Session<Coop, Tagged<Protocol>> with(Tag tag) const {
    return {coop_, {protocol_, tag.value}, plain_lanes_};
  }

  MUSTER_DEVICE Status arrive(Order order, Fence fence) const {
    if (const Status misuse = inspect(); !misuse) return conclude(misuse);
    if constexpr (Protocol::has_lsa) {
      if (MUSTER_LIKELY(is_local(order, fence) && valid_ && arrives_at_once(order, fence)))
        return {};
    }
    const Session slow = rare();
    return slow.conclude(
        slow.template play<!joins>(true, false, order, fence, Deadline<Machine>(Timeout{})));
  }

  MUSTER_DEVICE Status wait(Order order, Timeout timeout) const {
    return meet<false>(order, Fence::all, timeout);
  }

  MUSTER_DEVICE Status sync(Order order, Fence fence, Timeout timeout) const {
    return meet<true>(order, fence, timeout);
  }

 private:
  template <class, class, OutOfTurn>
  friend class Session;

  MUSTER_DEVICE Session(Coop coop, const Protocol& bound, std::uint32_t plain_lanes)
      : coop_(coop),
        protocol_(bound),
        valid_(coop.valid() && bound.valid()),
        plain_lanes_(bound.valid() ? plain_lanes : 0) {}

  template <bool arrives>
  MUSTER_DEVICE Status meet(Order order, Fence fence, Timeout timeout) const {
    if (const Status misuse = inspect(); !misuse) return conclude(misuse);
    const Deadline<Machine> deadline(timeout);
    if constexpr (Protocol::tagged) deadline.stopwatch.set_tag(protocol_.tag);
    if constexpr (Protocol::has_network) deadline.stopwatch.expect_several_waits();
    bool allowed = false;
    if constexpr (Protocol::has_lsa) {
      if (MUSTER_LIKELY(is_local(order, fence))) {
        if (MUSTER_LIKELY(meets_at_once<arrives>(protocol_.local(), coop_, plain_lanes_, true,
                                                 order, deadline, allowed)))
          return {};
      }
    }
    return rare().template meet_slowly<arrives>(order, fence, deadline, allowed);
  }

  template <bool arrives>
  MUSTER_DEVICE Status meet_slowly(Order order, Fence fence, const Deadline<Machine>& deadline,
                                   bool allowed) const {
    bool begun = !arrives && !joins;
    if constexpr (Protocol::has_lsa) {
      if (is_local(order, fence)) {
        const auto& lsa = protocol_.local();
        if (!Protocol::tagged && !lsa.is_plain(crew_of(coop_).size()) &&
            meets_at_once<arrives>(lsa, coop_, crew_lanes(), false, order, deadline, allowed)) {
          return {};
        }
        if (arrives && allowed) write_note(Round(order, fence, Protocol::tagged));
        if (arrives) begun = coop_.any(allowed);
      }
    }
    return conclude(play < arrives && !joins > (!begun, true, order, fence, deadline));
  }

  /// This session, for paths that should hold no registers in between: see LsaRoute.
  MUSTER_DEVICE Session rare() const {
    Protocol protocol = protocol_;
    if constexpr (!Protocol::has_network) protocol.turn_rare();
    return {coop_, protocol, 0};
  }

  /// The usual LSA arrive. Every thread reads the state, so that none waits for the crew's fence.
  MUSTER_DEVICE bool arrives_at_once(Order order, Fence fence) const {
    const auto& lsa = protocol_.local();
    const bool acts = plain_lanes_ != 0;
    coop_.sync();  // brings every thread's writes under the crew's release
    const Round found = lsa.load().round;
    // The vote also keeps every thread's load of the state ahead of the stores to it.
    if (!coop_.any(acts && crew_of(coop_).coop.present() == plain_lanes_)) return false;
    if (acts) {
      State state = lsa.load();  // again: ptxas hides only a load that lies beside the fence
      crew_of(coop_).coop.sync();
      if (lsa.send(crew_of(coop_), state, order, {true, state.round, 0}, true)) {
        write_note(Round(order, fence, Protocol::tagged));
      }
    }
    return Machine::is_zero_by_now(found.bits());
  }

  /// Any call on any barrier. A failure is the calling thread's own, until conclude().
  /// `own_round` says that no earlier call began the round, so that its order is a constant.
  template <bool own_round>
  MUSTER_DEVICE Status play(bool arrives, bool waits, Order order, Fence fence,
                            const Deadline<Machine>& deadline) const {
    if (!valid_) return refuse(Refusal::barrier);
    const auto actors = gather(coop_);  // brings every thread's writes under the release
    State state = protocol_.load();
    const Round found = state.round;
    const Status notice = read_notice<Machine>(protocol_.site().notice);
    const bool served =
        Round::is_order(order) && (!arrives || (Round::is_fence(fence) && protocol_.serves(fence)));
    bool hindered = false;
    const auto admit = [&] {
      if constexpr (Protocol::has_network) Machine::mark_admission();
      // The vote also keeps every thread's load of the state ahead of the stores to it.
      hindered = coop_.any(!actors.holds_caller() || !notice);
      return Permit{!hindered && served, found};
    };
    if (arrives || own_round) state.round = Round(order, fence, Protocol::tagged);
    if (arrives && served && is_plain_on_network(fence, actors.size())) {
      if constexpr (Protocol::has_network)
        state.transfers = protocol_.shortcut(fence).arrive(actors, order, waits, admit);
    } else {
      const Permit permit = admit();
      if (arrives) protocol_.arrive(actors, state, order, permit);
    }
    const bool usable = !hindered && served;
    if (found.open() && !own_round) state.round = found;

    const bool in_turn = found.open() ? (joins || !arrives) && resumes(protocol_, state) : arrives;
    if (MUSTER_UNLIKELY(!usable || !in_turn)) {
      if (found.step() == Round::aborted_step) return StatusCode::aborted;
      if (!notice) return notice;
      if (hindered) return refuse(Refusal::partial_coop);
      if (!usable) return refuse(Round::is_order(order) ? Refusal::fence : Refusal::order);
      if (arrives) return refuse(Refusal::round_open);
      return refuse(found.open() ? Refusal::tag : Refusal::no_round);
    }
    const Status mine = waits ? protocol_.wait(actors, state, order, deadline) : Status{};
    if (!waits) {
      write_note(state.round);
    } else if (!mine || found.open()) {
      write_note(mine ? Round{} : state.round);
      coop_.sync();  // from here on, any part of the coop may use the index
    }
    return mine;
  }

  MUSTER_DEVICE bool is_local(Order order, Fence fence) const {
    return coop_.valid() && Round::is_order(order) && Round::is_fence(fence) &&
           !protocol_.needs_network(fence);
  }

  MUSTER_DEVICE bool is_plain_on_network(Fence fence, int threads) const {
    if constexpr (Protocol::has_network && !Protocol::tagged)
      return protocol_.needs_network(fence) && protocol_.shortcut(fence).serves(threads);
    return false;
  }

  /// 0 unless the calling thread is in the crew of a valid session.
  MUSTER_DEVICE std::uint32_t crew_lanes() const {
    return crew_of(coop_).coop.lanes(crew_of(coop_).size()) *
           std::uint32_t{valid_ && crew_of(coop_).holds_caller()};
  }

  MUSTER_DEVICE Status inspect() const {
    if constexpr (is_checked_build) return detail::inspect<Machine>(coop_, protocol_.site());
    return {};
  }

  MUSTER_DEVICE Status conclude(Status mine) const {
    if (MUSTER_LIKELY(mine)) return {};
    if (valid_ && coop_.any(mine.code() == StatusCode::aborted)) {
      Round aborted(Order::relaxed, Fence::none);
      aborted.go_to(Round::aborted_step);
      write_note(aborted);
    }
    return fail<Machine>(coop_, protocol_.site(), mine, protocol_.network());
  }

  MUSTER_DEVICE void write_note(Round round) const {
    if (coop_.rank() != 0) return;
    Machine::commit(protocol_.note(), round.bits());
    if constexpr (Protocol::tagged) protocol_.note_tag();
  }

  Coop coop_;
  Protocol protocol_;
  bool valid_;
  std::uint32_t plain_lanes_ = 0;  ///< crew_lanes(), where rounds are plain
};

}  // namespace muster::detail

#include "muster/detail/epilogue.hpp"
