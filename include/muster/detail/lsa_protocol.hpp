// The LSA barrier: sync, release, store, poll, acquire, vote.
//
// A rank stores its epoch to its own slot on each peer, and polls its own inbox. With multimem, one
// add raises a counter on every rank, and the epoch grows by the team's size. A round is "plain"
// where it takes one store and one poll of each thread of the crew.
#pragma once

#include <cstdint>

#include "muster/detail/lsa_route.hpp"

#include "muster/detail/prologue.hpp"

namespace muster::detail {

/// A sync or a wait that ends soon, as one run of instructions. `lanes` is 0 outside the crew.
/// If it fails, the session does all that is rare; `allowed` says whether the round has begun.
template <bool arrives, class Lsa, class Coop, class Deadline>
MUSTER_DEVICE bool meets_at_once(const Lsa& lsa, const Coop& coop, std::uint32_t lanes, bool plain,
                                 Order order, const Deadline& deadline, bool& allowed) {
  const auto crew = crew_of(coop);
  Finding found;
  const Ballot<Coop> ballot(coop);  // brings every thread's writes under the crew's release
  if (lanes != 0) {
    // Preparing to watch waits for earlier loads. Those that no release hides come after it.
    const bool watches = plain && has(order, Order::acquire);
    const bool eager = plain && !(arrives && has(order, Order::release));
    const Switch statistics = lsa.inner().site.statistics;
    if (watches && !arrives) lsa.prepare_to_watch();
    State state = lsa.load();
    if (!eager) found.statistics = statistics.read<typename Lsa::Machine>();
    if (arrives) allowed = lsa.send(crew, state, order, {true, state.round, lanes}, plain);
    if (watches && arrives) lsa.prepare_to_watch();
    if (eager) found.statistics = statistics.read<typename Lsa::Machine>();
    auto flags = lsa.roll(crew, state, order, plain);
    bool met = glance(crew, flags, deadline, found.statistics, eager);  // polls, and acquires
    if (!arrives) allowed = crew.coop.present() == lanes && resumes(lsa, state);
    met &= allowed;
    found.set(met);
    if (!arrives && met && crew.rank() == 0) Lsa::Machine::commit(lsa.note(), 0);
    if (plain && met && order == Order::acquire) lsa.keep_cached(state);
  }
  // Brings every thread under the crew's acquire.
  return found.close(ballot, deadline, lsa.inner().site.account(crew.rank() == 0));
}

template <class MachineType, class Reload = KeepView<MachineType>>
struct LsaProtocol : LsaRoute<MachineType, Reload> {
  using Machine = MachineType;
  using LsaRoute<Machine, Reload>::LsaRoute;

  /// A counter may take a fast rank's next add for a slow rank's last. So with multimem, each rank
  /// passes on what the others released.
  MUSTER_DEVICE Order needed(Order order, bool plain) const {
    return !plain && this->inner().multimem ? Order::acq_rel : order;
  }

  /// A round that is not allowed sends the old epoch again, which spares the flag a branch.
  template <class Crew>
  MUSTER_DEVICE bool send(const Crew& crew, State& state, Order order, Permit permit,
                          bool plain) const {
    const LsaView& view = this->inner();
    release<Machine>(needed(order, plain));
    const bool allowed = permit(crew.coop.present());  // after every thread's load of the state
    state.epoch += std::uint32_t{allowed} * (!plain && view.multimem ? this->rare().size : 1);
    if (MUSTER_LIKELY(plain)) {
      Machine::store_relaxed(this->ends().out, state.epoch);
    } else if (view.multimem) {
      if (allowed && crew.rank() == 0) Machine::multicast_increment(this->ends().out);
    } else {
      MUSTER_ROLLED
      for (int item = crew.rank(); item < view.peers(); item += crew.size()) {
        Machine::store_relaxed(this->rare().flag_to(item), state.epoch);
      }
    }
    Machine::commit(view.epoch, state.epoch);
    return allowed;
  }

  template <class Crew>
  MUSTER_DEVICE auto roll(const Crew& crew, const State& state, Order order, bool plain) const {
    const bool acquire = has(needed(order, plain), Order::acquire);
    return LsaRoll<Machine, LsaProtocol>{*this,       state.epoch, acquire,
                                         crew.rank(), crew.size(), plain};
  }

  template <class Actors>
  MUSTER_DEVICE void arrive(const Actors& actors, State& state, Order order, Permit permit) const {
    const auto crew = actors.crew();
    if (crew.holds_caller()) send(crew, state, order, permit, this->is_plain(crew.size()));
  }

  template <class Actors>
  MUSTER_DEVICE Status wait(const Actors& actors, const State& state, Order order,
                            const Deadline<Machine>& deadline) const {
    const auto crew = actors.crew();
    auto flags = roll(crew, state, order, false);
    return agree(actors, crew.holds_caller() ? spin(crew, flags, deadline) : Status{});
  }

  MUSTER_DEVICE const LsaProtocol& local() const { return *this; }
};

}  // namespace muster::detail

#include "muster/detail/epilogue.hpp"
