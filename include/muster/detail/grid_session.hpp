// Arrive, wait and sync on a grid barrier. Its rounds belong to a whole grid, not to a coop, so it
// has no note of an open round; the part that crosses the network is an ordinary session.
#pragma once

#include <cstdint>

#include "muster/detail/grid_protocol.hpp"
#include "muster/detail/session.hpp"

#include "muster/detail/prologue.hpp"

namespace muster::detail {

template <class Coop, class Machine, class Reach>
class Session<Coop, GridProtocol<Machine, Reach>> {
 public:
  MUSTER_DEVICE Session(Coop coop, const GridProtocol<Machine, Reach>& protocol, bool open = false)
      : coop_(coop), grid_(protocol), open_(open) {
    grid_.bind(coop_.rank());
    const auto crew = crew_of(coop_);
    const bool acts = valid() && crew.holds_caller() && grid_.is_plain(crew.size());
    plain_lanes_ = Machine::hold(crew.coop.lanes(crew.size()) * std::uint32_t{acts});
  }

  MUSTER_DEVICE bool valid() const {
    return coop_.valid() && grid_.valid() && grid_.place.count <= GridRecord::max_ctas;
  }
  MUSTER_DEVICE bool open() const { return open_; }
  MUSTER_DEVICE bool in_round() const { return open_; }

  template <class Unwanted>
  MUSTER_DEVICE const Session& with(Unwanted /*tag*/) const {
    static_assert(sizeof(Unwanted) == 0, "A GridBarrier takes no Tag");
    return *this;
  }

  MUSTER_DEVICE Status arrive(Order order, Fence fence) const {
    if (MUSTER_LIKELY(may_hurry(order, fence) && !open_ && arrives_at_once(order)))
      return ended({}, true);
    return play(true, false, order, fence, Deadline<Machine>(Timeout{}));
  }

  MUSTER_DEVICE Status wait(Order order, Timeout timeout) const {
    return meet<false>(order, Fence::none, timeout);
  }

  MUSTER_DEVICE Status sync(Order order, Fence fence, Timeout timeout) const {
    return meet<true>(order, fence, timeout);
  }

 private:
  MUSTER_DEVICE bool may_hurry(Order order, Fence fence) const {
    Machine::await_earlier_kernels();  // which may still be arriving
    return !is_checked_build && coop_.valid() && Round::is_order(order) && Round::is_fence(fence);
  }

  /// The vote also keeps every lane's load of the state ahead of the adds to it.
  MUSTER_DEVICE bool may_send(const GridState& state) const {
    const auto crew = crew_of(coop_);
    const bool partial = crew.coop.present() != plain_lanes_;
    return !crew.any(partial || state.needs_care());
  }

  /// The coop votes before the fence, so that only the crew waits for that.
  MUSTER_DEVICE bool arrives_at_once(Order order) const {
    GridState state{};
    if (plain_lanes_ != 0) state = grid_.load();
    // Brings every thread's writes under the crew's release.
    if (!coop_.any(plain_lanes_ != 0 && may_send(state))) return false;
    if (plain_lanes_ != 0) {
      grid_.release(order, Fence::none, true);
      grid_.send(crew_of(coop_), state.next(), Fence::none, true);
    }
    return true;
  }

  /// A plain round that ends soon is one run of instructions. play() does all that is rare.
  template <bool arrives>
  MUSTER_DEVICE Status meet(Order order, Fence fence, Timeout timeout) const {
    const Deadline<Machine> deadline(timeout);
    bool sent = false;
    if (MUSTER_LIKELY(may_hurry(order, fence) && !(arrives && open_))) {
      const auto crew = crew_of(coop_);
      Finding found;
      const Ballot<Coop> ballot(coop_);  // brings every thread's writes under the crew's release
      if (plain_lanes_ != 0) {
        const GridState state = grid_.load();
        found.statistics = grid_.view.site.statistics.template read<Machine>();
        if (arrives) grid_.release(order, fence, true);  // hides the loads
        const GridRound round = arrives ? state.next() : state.latest();
        sent = arrives ? may_send(state) : !crew.any(crew.coop.present() != plain_lanes_);
        if (MUSTER_LIKELY(sent)) {
          if (arrives) grid_.send(crew, round, fence, true);
          auto tallies = grid_.roll(crew, round, order, true);
          found.set(glance(crew, tallies, deadline, found.statistics));  // polls, and acquires
          if (!arrives && found.met && crew.rank() == 0) grid_.note(round.number, {});
        }
      }
      // Brings every thread under the crew's acquire.
      if (MUSTER_LIKELY(found.close(ballot, deadline, grid_.account(crew.rank()))))
        return ended({}, false);
      if (arrives) sent = coop_.any(sent);
    }
    return play(arrives && !sent, true, order, fence, deadline);
  }

  /// Any call.
  MUSTER_DEVICE Status play(bool arrives, bool waits, Order order, Fence fence,
                            const Deadline<Machine>& deadline) const {
    const auto crew = crew_of(coop_);
    GridRound round{};
    const bool first = coop_.rank() == 0;
    bool waited = false;
    Status mine = admit(order, fence);
    if (mine && arrives && open_) mine = refuse(Refusal::round_open);
    if (mine) {
      coop_.sync();  // brings every thread's writes under the crew's release
      if (crew.holds_caller()) {
        const GridState state = grid_.load();
        if (arrives) grid_.release(order, fence, false);
        round = arrives ? state.next() : state.latest();
        mine = require_whole(crew);
        // The vote also keeps every lane's load of the state ahead of the adds to it.
        if (mine && arrives && crew.any(!grid_.may_arrive(state)))
          mine = refuse(Refusal::round_open);
        if (mine && arrives) grid_.send(crew, round, fence, false);
        // Whichever CTA takes the round over the network passes on what the team released.
        auto tallies = grid_.roll(crew, round, grid_.view.has_gin ? Order::acquire : order, false);
        if (mine && waits) mine = spin(crew, tallies, deadline);
      }
      // Brings every thread under the crew's acquire.
      if (coop_.any(crew.holds_caller() && mine)) {
        if (!waits) return ended({}, true);
        bool leads = false;
        if (grid_.view.has_gin) {  // the first thread knows the round
          fence = Fence{greatest<3>(
              coop_, first ? static_cast<std::uint32_t>(grid_.fence_of(round.number)) : 0)};
          if (first && grid_.reach().needs_network(fence))
            mine = grid_.follow(round.number, deadline, leads);
          if (coop_.any(leads))
            return noted(round.number, lead(round.number, fence, rest_of(deadline)));
        }
        if (!coop_.any(!mine)) return noted(round.number, {});
      }
      waited = mine.code() != StatusCode::bad_argument;
    }
    const Status status = fail<Machine>(coop_, grid_.view.site, grid_.cause_of(mine), grid_,
                                        grid_.place.count, GridRecord::max_ctas);
    return coop_.valid() && coop_.any(first && waited) ? noted(round.number, status)
                                                       : ended(status, false);
  }

  MUSTER_DEVICE Status noted(std::uint32_t round, Status status) const {
    if (coop_.rank() == 0) grid_.note(round, status);
    coop_.sync();  // from here on, any part of the coop may use the index
    return ended(status, false);
  }

  /// Takes a round over the network, or goes on where an earlier leader timed out.
  MUSTER_DEVICE Status lead(std::uint32_t round, Fence fence, Timeout timeout) const {
    auto network = grid_.reach();
    // The inner team has met already. It meets again only to hear that its puts have landed.
    if (!fences_puts(fence)) network.leave_out_inner_team();
    const Status status = detail::Session<Coop, decltype(network), OutOfTurn::joins>(coop_, network)
                              .sync(Order::acq_rel, fence, timeout);
    if (coop_.rank() == 0) grid_.hand_back(round, status);
    return status;
  }

  MUSTER_DEVICE Status ended(Status status, bool leaves_open) const {
    if (status.code() != StatusCode::bad_argument) open_ = !status || leaves_open;
    return status;
  }

  /// What the first thread has left of the timeout, for all.
  MUSTER_DEVICE Timeout rest_of(const Deadline<Machine>& deadline) const {
    const Timeout timeout = deadline.timeout();
    if (!timeout.limited()) return timeout;
    constexpr int shift = 14;  // 16 us, so that 32 bits hold most of a day
    const std::uint64_t spent = coop_.rank() == 0 ? deadline.elapsed() >> shift : 0;
    if (!coop_.any(spent != 0)) return timeout;
    const auto narrow = static_cast<std::uint32_t>(spent < UINT32_MAX ? spent : UINT32_MAX);
    const std::uint64_t used = std::uint64_t{greatest<32>(coop_, narrow)} << shift;
    const std::uint64_t limit = timeout.in_nanoseconds();
    return Timeout::nanoseconds(used < limit ? limit - used : 0);
  }

  /// The same in every thread.
  MUSTER_DEVICE Status admit(Order order, Fence fence) const {
    if constexpr (is_checked_build) {
      if (const Status misuse = inspect<Machine>(coop_, grid_.view.site); !misuse) return misuse;
    }
    if (!valid()) return refuse(grid_.valid() ? Refusal::grid : Refusal::barrier);
    if (!Round::is_order(order)) return refuse(Refusal::order);
    if (!Round::is_fence(fence) || (grid_.view.has_gin && !grid_.reach().serves(fence))) {
      return refuse(Refusal::fence);
    }
    return {};
  }

  Coop coop_;
  GridProtocol<Machine, Reach> grid_;
  std::uint32_t plain_lanes_;  ///< the crew's, in its threads, where rounds are plain; or else 0
  /// Whether this session owes a wait. The state cannot tell, once all of the rank's CTAs have
  /// come.
  mutable bool open_;
};

}  // namespace muster::detail

#include "muster/detail/epilogue.hpp"
