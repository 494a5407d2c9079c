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
      : coop_(coop), grid_(protocol), open_(open) {}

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

  /// The vote comes before the fence, so that only the crew waits for that.
  MUSTER_DEVICE Status arrive(Order order, Fence fence) const {
    if (const Status misuse = admit(order, fence); MUSTER_UNLIKELY(!misuse))
      return conclude(misuse);
    const auto crew = crew_of(coop_);
    GridState state{};
    Status mine;
    if (crew.holds_caller()) {
      state = grid_.load();
      mine = permit(crew, state);
    }
    // Brings every thread's writes under the crew's release.
    if (MUSTER_UNLIKELY(!coop_.any(crew.holds_caller() && mine))) return conclude(mine);
    if (crew.holds_caller()) {
      grid_.release(order, fence);
      grid_.send(crew, state.next(), fence);
    }
    open_ = true;
    return {};
  }

  MUSTER_DEVICE Status wait(Order order, Timeout timeout) const {
    return meet<false>(order, Fence::none, timeout);
  }

  MUSTER_DEVICE Status sync(Order order, Fence fence, Timeout timeout) const {
    return meet<true>(order, fence, timeout);
  }

 private:
  template <bool arrives>
  MUSTER_DEVICE Status meet(Order order, Fence fence, Timeout timeout) const {
    if (const Status misuse = admit(order, fence); MUSTER_UNLIKELY(!misuse))
      return conclude(misuse);
    const Deadline<Machine> deadline(timeout);
    const auto crew = crew_of(coop_);
    GridRound round{};
    Status mine;
    const Ballot<Coop> ballot(coop_);  // brings every thread's writes under the release
    if (crew.holds_caller()) {
      const GridState state = grid_.load();
      if (arrives) grid_.release(order, fence);  // hides the load
      mine = arrives ? permit(crew, state) : require_whole(crew);
      round = arrives ? state.next() : state.latest();
      if (MUSTER_LIKELY(mine)) {
        if (arrives) grid_.send(crew, round, fence);
        mine = grid_.wait(crew, round, order, deadline);
      }
    }
    // Brings every thread under the crew's acquire.
    Status status;
    if (MUSTER_UNLIKELY(!ballot.any(crew.holds_caller() && mine))) {
      status = conclude(mine);
    } else if (MUSTER_UNLIKELY(grid_.view.has_gin)) {
      status = cross(round.number, timeout, deadline);
    }
    if (status.code() != StatusCode::bad_argument) open_ = !status;
    return status;
  }

  /// Takes the round over the network, if it needs that. The first thread knows which round it is.
  MUSTER_DEVICE Status cross(std::uint32_t round, Timeout timeout,
                             const Deadline<Machine>& deadline) const {
    const bool first = coop_.rank() == 0;
    const Fence fence{
        greatest<3>(coop_, first ? static_cast<std::uint32_t>(grid_.fence_of(round)) : 0)};
    if (!grid_.reach().needs_network(fence)) return {};
    bool leads = false;
    const Status mine = first ? grid_.follow(round, deadline, leads) : Status{};
    if (!coop_.any(leads)) return coop_.any(!mine) ? conclude(mine) : Status{};

    const detail::Session<Coop, decltype(grid_.reach()), OutOfTurn::joins> session(coop_,
                                                                                   grid_.reach());
    const Status status = session.sync(Order::acq_rel, fence, rest_of(timeout, deadline));
    if (first) grid_.hand_back(round, status);
    coop_.sync();  // the next arrive, by any part of the coop, finds the baton back
    return status;
  }

  /// What the first thread has left of the timeout, for all.
  MUSTER_DEVICE Timeout rest_of(Timeout timeout, const Deadline<Machine>& deadline) const {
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
    Machine::await_earlier_kernels();  // which may still be arriving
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

  /// The vote also keeps every lane's load of the state ahead of the adds to it.
  template <class Crew>
  MUSTER_DEVICE Status permit(const Crew& crew, const GridState& state) const {
    if (const Status status = require_whole(crew); !status) return status;
    return crew.any(!grid_.may_arrive(state)) ? refuse(Refusal::round_open) : Status{};
  }

  MUSTER_DEVICE Status conclude(Status mine) const {
    return fail<Machine>(coop_, grid_.view.site, mine, grid_.reach().network(), grid_.place.count,
                         GridRecord::max_ctas);
  }

  Coop coop_;
  GridProtocol<Machine, Reach> grid_;
  mutable bool open_;  ///< only for in_round(): no call depends on it
};

}  // namespace muster::detail

#include "muster/detail/epilogue.hpp"
