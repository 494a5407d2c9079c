// The grid barrier: each CTA releases, and adds its share to its rank's tally on every member of
// the inner team, this rank too. A round is over where all of those tallies are whole.
//
// Rounds alternate between two tallies, so that a fast CTA's next share cannot stand in for a slow
// CTA's last. A rank's own tallies are its epoch: no round can be whole without the calling CTA.
// Each CTA also keeps a ticket, the last round that it arrived at, which tells whether it is among
// those that a tally has counted so far.
//
// Where a round needs the network, one of the waiting CTAs then takes the baton and runs a
// hierarchical barrier for its whole rank.
#pragma once

#include <cstddef>
#include <cstdint>

#include "muster/detail/options.hpp"
#include "muster/detail/spin.hpp"
#include "muster/detail/tally.hpp"

#include "muster/detail/prologue.hpp"

namespace muster::detail {

/// An index's storage: a cache line with this, lines with a pair of tallies for each member, and
/// the tickets.
struct GridRecord {
  static constexpr std::uint32_t max_ctas = 1U << 18;
  static constexpr std::size_t line_bytes = 128;
  static constexpr std::uint64_t held = 1U << 31;

  /// The last round that a CTA took over the network, above its status; and whether one does now.
  std::uint64_t baton;
  std::uint32_t fences[2];  ///< with GIN, those of the last two rounds
  std::uint32_t awaited;    ///< the last round that a call of wait() has seen end

  MUSTER_HOST_DEVICE static constexpr std::size_t tickets(std::size_t members) {
    return line_bytes * (1 + (members + 7) / 8);
  }
  MUSTER_HOST_DEVICE static constexpr std::size_t bytes(std::size_t members) {
    return tickets(members) + sizeof(std::uint32_t) * max_ctas;
  }
};

/// One grid barrier index, as addresses on the calling rank.
struct GridView {
  bool valid;
  bool has_gin;
  int size;  ///< of the inner team, as are the next four
  int rank;
  int world_rank;
  int world_stride;
  std::int64_t peer_stride;
  GridRecord* record;
  Site site;

  MUSTER_DEVICE int world_rank_of(int member) const {
    return world_rank + (member - rank) * world_stride;
  }
  /// This rank's copy of the pair that `source` adds to.
  MUSTER_DEVICE std::uint64_t* tallies(int source) const {
    return at<std::uint64_t>(GridRecord::line_bytes + 16 * std::int64_t{source});
  }
  /// A member's copy of the pair that this rank adds to.
  MUSTER_DEVICE std::uint64_t* tallies_on(int member) const {
    return at<std::uint64_t>(GridRecord::line_bytes + 16 * std::int64_t{rank} +
                             (member - rank) * peer_stride);
  }
  MUSTER_DEVICE std::uint32_t* ticket(Place place) const {
    return at<std::uint32_t>(GridRecord::tickets(size)) + place.number;
  }

 private:
  template <class Word>
  MUSTER_DEVICE Word* at(std::int64_t offset) const {
    return reinterpret_cast<Word*>(reinterpret_cast<std::uintptr_t>(record) + offset);
  }
};

/// A round, and the count of wholes that ends it.
struct GridRound {
  std::uint32_t number;
  std::uint32_t wholes;
};

/// Where a CTA stands.
struct GridState {
  /// Flipped in the ticket of a round whose wait has failed.
  static constexpr std::uint32_t failed = 1U << 31;

  std::uint64_t tallies[2];
  std::uint32_t ticket;

  /// The last round at which all of this rank's CTAs have arrived, and the one after it.
  MUSTER_DEVICE GridRound whole() const { return round(0); }
  MUSTER_DEVICE GridRound next() const { return round(1); }

  /// Whether either of the next two may hold.
  MUSTER_DEVICE bool needs_care() const { return names_next() || has_failed(); }
  MUSTER_DEVICE bool has_failed() const { return ticket == (whole().number ^ failed); }
  /// A ticket that was never used names a round too, once the numbers wrap around.
  MUSTER_DEVICE bool is_in_next() const {
    return names_next() && tally_of(next().number) % Tally::whole != 0;
  }

  /// What a wait waits for. It is the same whenever the state is read.
  MUSTER_DEVICE GridRound latest() const { return round(is_in_next() ? 1 : 0); }

 private:
  MUSTER_DEVICE bool names_next() const { return ((ticket ^ next().number) & ~failed) == 0; }
  MUSTER_DEVICE std::uint64_t tally_of(std::uint32_t number) const {
    return number % 2 != 0 ? tallies[1] : tallies[0];
  }
  MUSTER_DEVICE static std::uint32_t wholes(std::uint64_t tally) {
    return static_cast<std::uint32_t>(Tally::wholes(tally));
  }
  MUSTER_DEVICE GridRound round(std::uint32_t ahead) const {
    const std::uint32_t number = wholes(tallies[0]) + wholes(tallies[1]) + ahead;
    return {number, wholes(tally_of(number)) + ahead};
  }
};

/// What one thread of the crew needs for a round. As for an LSA barrier, it is worked out once and
/// pinned in registers. So that a warp never diverges, spare lanes repeat the first thread's poll.
struct GridEnds {
  std::uint64_t* own;
  std::uint64_t* in;
  std::uint64_t* out;
  std::uint32_t* ticket;
  std::uint32_t share;  ///< 0 in a spare lane
};

/// What a thread of the crew waits for: the tallies of the members `first`, `first + stride`...
template <class Machine>
struct GridRoll {
  const GridView& view;
  const std::uint64_t* in;  ///< the first
  GridRound round;
  bool acquire;
  int first;
  int stride;
  bool plain;  ///< whether the first is all
  Account books;
  int lacked = first;

  MUSTER_DEVICE bool is_whole(const std::uint64_t* tallies) const {
    const std::uint64_t tally = Machine::poll(tallies + round.number % 2, acquire);
    return reached(static_cast<std::uint32_t>(Tally::wholes(tally)), round.wholes);
  }
  MUSTER_DEVICE bool has_come(int member) const { return is_whole(view.tallies(member)); }
  MUSTER_DEVICE bool poll() {
    bool come = is_whole(in);
    lacked = first;
    MUSTER_ROLLED
    for (int member = first + stride; !plain && member < view.size; member += stride) {
      if (come) lacked = member;
      come &= has_come(member);
    }
    return come;
  }
  MUSTER_DEVICE Account account() const { return books; }
  MUSTER_DEVICE int lacking() const {
    return lacked < view.size ? view.world_rank_of(lacked) : Stopwatch<Machine>::nobody;
  }
  /// While CTAs of its own are missing, a rank blames no peer.
  template <class Visit>
  MUSTER_DEVICE void each(Visit visit) const {
    MUSTER_ROLLED
    for (int member = first; member < view.size; member += stride) {
      visit(member, [&] {
        return Awaited{has_come(member), view.world_rank_of(member), round.number,
                       member == view.rank || has_come(view.rank)};
      });
    }
  }
  MUSTER_DEVICE Notice* notice() const { return view.site.notice; }
  MUSTER_DEVICE Site site() const { return view.site; }
};

/// Waits for the CTA that holds the baton. That one answers the roll call, and books the wait.
template <class Condition>
struct BatonRoll : SingleRoll<Condition> {
  MUSTER_DEVICE Account account() const { return {}; }
  template <class Visit>
  MUSTER_DEVICE void each(Visit /*visit*/) const {}
};

/// `Reach` is a function that gives the index's HierarchicalProtocol. Calling it only where the
/// network is needed keeps that protocol out of the caller's registers.
template <class MachineType, class Reach>
struct GridProtocol {
  using Machine = MachineType;

  GridView view;
  Place place;
  Reach reach;
  GridEnds ends = {};

  MUSTER_DEVICE void bind(int thread) {
    const int member = thread < view.size ? thread : 0;
    ends = {Machine::hold(view.tallies(view.rank)), Machine::hold(view.tallies(member)),
            Machine::hold(view.tallies_on(member)), Machine::hold(view.ticket(place)),
            Machine::hold(thread < view.size ? Tally::share(place) : 0)};
  }

  /// Whether a round takes one add and one poll of each thread of the crew, and no more.
  MUSTER_DEVICE bool is_plain(int threads) const { return !view.has_gin && threads >= view.size; }

  MUSTER_DEVICE bool valid() const { return view.valid && (!view.has_gin || reach().valid()); }

  /// As a Network for fail().
  MUSTER_DEVICE void pass_on(Notice* notice) const {
    if (view.has_gin) reach().network().pass_on(notice);
  }

  MUSTER_DEVICE GridState load() const {
    std::uint64_t even = 0;
    std::uint64_t odd = 0;
    Machine::load_pair(ends.own, even, odd);
    return {{even, odd}, Machine::load_own(ends.ticket)};
  }

  /// A CTA is counted once in a round. It may leave out no round that needs the network, and none
  /// whose wait has failed: its peers may still be in the kernel that it gave up.
  MUSTER_DEVICE bool may_arrive(const GridState& state) const {
    const std::uint32_t last = state.whole().number;
    if (view.has_gin && reach().needs_network(fence_of(last)) &&
        Machine::load_relaxed(&view.record->baton) != baton(last, {})) {
      return false;
    }
    if (state.has_failed() && Machine::load_relaxed(&view.record->awaited) != last) return false;
    return !state.is_in_next();
  }

  /// Pairs with the acquire in glance(), and with that of the CTA which fences this one's puts.
  MUSTER_DEVICE void release(Order order, Fence fence, bool plain) const {
    if (has(order, Order::release) || (!plain && view.has_gin && fence != Fence::none)) {
      Machine::fence_release();
    }
  }

  template <class Crew>
  MUSTER_DEVICE void send(const Crew& crew, GridRound round, Fence fence, bool plain) const {
    Machine::add_unless_zero(ends.out + round.number % 2, ends.share);
    Machine::commit(ends.ticket, round.number);
    if (plain) return;
    MUSTER_ROLLED
    for (int member = crew.rank() + crew.size(); member < view.size; member += crew.size()) {
      Machine::add_unless_zero(view.tallies_on(member) + round.number % 2, ends.share);
    }
    if (view.has_gin) {
      Machine::commit(&view.record->fences[round.number % 2], static_cast<std::uint32_t>(fence));
    }
  }

  /// The first CTA keeps the statistics.
  MUSTER_DEVICE Account account(int thread) const {
    return view.site.account(thread == 0, place.number == 0);
  }

  template <class Crew>
  MUSTER_DEVICE GridRoll<Machine> roll(const Crew& crew, GridRound round, Order order,
                                       bool plain) const {
    return {view,        ends.in,     round, has(order, Order::acquire),
            crew.rank(), crew.size(), plain, account(crew.rank())};
  }

  /// For one thread, after a wait. A sync that succeeds at once need not call it.
  MUSTER_DEVICE void note(std::uint32_t round, Status outcome) const {
    if (outcome) return Machine::commit(&view.record->awaited, round);
    Machine::commit(ends.ticket, round ^ GridState::failed);
  }

  /// Why a round is still open, after an abort or a final failure; or else `refusal`.
  MUSTER_DEVICE Status cause_of(Status refusal) const {
    if (refusal != refuse(Refusal::round_open)) return refusal;
    if (is_aborted<Machine>(view.site.monitor)) return StatusCode::aborted;
    const Status notice = read_notice<Machine>(view.site.notice);
    return notice ? refusal : notice;
  }

  MUSTER_DEVICE Fence fence_of(std::uint32_t round) const {
    return Fence{Machine::load_relaxed(&view.record->fences[round % 2])};
  }

  /// For one thread. Returns once the round has crossed the network, or this thread `leads`.
  /// Only the leader can tell who is late, so the others time out after it, with its status.
  MUSTER_DEVICE Status follow(std::uint32_t round, const Deadline<Machine>& deadline,
                              bool& leads) const {
    std::uint64_t seen = 0;
    bool waited = false;
    if (deadline.limited()) deadline.elapsed();  // starts its clock
    const auto outcome = [&] {
      return Status::from_bits(seen >> 32 == round ? seen % GridRecord::held : 0);
    };
    const auto gives_up = [&] { return waited && !outcome() && deadline.passed(); };
    const auto changed = [&] {
      seen = Machine::poll(&view.record->baton, true);
      waited |= (seen & GridRecord::held) != 0;
      return (seen & GridRecord::held) == 0 || gives_up();
    };
    MUSTER_ROLLED
    for (; !leads; waited = true) {
      BatonRoll<decltype(changed)> roll{{changed, true, view.site, -1, round}};
      if (const Status status = spin(Alone{}, roll, Deadline<Machine>(Timeout{})); !status) {
        return status;
      }
      if (seen >> 32 == round + 1) return {};  // another coop of this CTA has gone on
      if (seen == baton(round, {}) || gives_up()) return outcome();
      leads = Machine::swap_if(&view.record->baton, seen, seen | GridRecord::held);
    }
    return {};
  }

  MUSTER_DEVICE void hand_back(std::uint32_t round, Status status) const {
    Machine::fence_release();  // pairs with the acquire in follow()
    Machine::store_relaxed(&view.record->baton, baton(round, status));
  }

 private:
  MUSTER_DEVICE static std::uint64_t baton(std::uint32_t round, Status status) {
    return std::uint64_t{round} << 32 | status.bits();
  }
};

}  // namespace muster::detail

#include "muster/detail/epilogue.hpp"
