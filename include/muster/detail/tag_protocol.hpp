// Tagged rounds. Each member sends every member a word with its tag and the number of the round.
//
// Within an LSA team those words are the barrier's flags, so a tag costs no second flight. Over the
// network they are puts beside the usual round, and cost no signal. Tagged rounds have storage and
// a count of their own, and alternate between two sets of words, as mailboxes do.
#pragma once

#include <cstdint>

#include "muster/detail/hierarchical_protocol.hpp"

#include "muster/detail/prologue.hpp"

namespace muster::detail {

/// A thread's share of a record's words: `planes` from each member but this rank.
template <class Machine>
struct TagRoll {
  std::uint64_t* record;
  int planes;
  Members members;
  Site where;
  std::uint32_t epoch;
  std::uint32_t tag;
  std::uint32_t other;  ///< the last tag seen that differs
  bool acquire;
  int first;
  int stride;
  int next = first;

  MUSTER_DEVICE int member(int item) const {
    return item < members.size ? item : item - members.size;
  }

  MUSTER_DEVICE bool has_come(int item) {
    if (member(item) == members.rank) return true;
    const std::uint64_t word = Machine::poll(TagRecord::words(record, item) + epoch % 2, acquire);
    if (word >> 32 != epoch) return false;
    if (static_cast<std::uint32_t>(word) != tag) other = static_cast<std::uint32_t>(word);
    return true;
  }
  MUSTER_DEVICE bool poll() {
    MUSTER_ROLLED
    while (next < planes * members.size && has_come(next)) next += stride;
    return next >= planes * members.size;
  }
  MUSTER_DEVICE Account account() const { return where.account(first == 0); }
  MUSTER_DEVICE int lacking() const { return members.world_rank(member(next)); }
  template <class Visit>
  MUSTER_DEVICE void each(Visit visit) const {
    MUSTER_ROLLED
    for (int item = first; item < planes * members.size; item += stride) {
      visit(item, [&] {
        return Awaited{TagRoll(*this).has_come(item), members.world_rank(member(item)), epoch};
      });
    }
  }
  MUSTER_DEVICE Notice* notice() const { return where.notice; }
  MUSTER_DEVICE Site site() const { return where; }
};

/// One tag that differs from `tag`, if any thread saw one as `other`; or else `tag`.
template <class Actors>
MUSTER_DEVICE std::uint32_t dissent(const Actors& actors, std::uint32_t tag, std::uint32_t other) {
  return MUSTER_UNLIKELY(actors.any(other != tag)) ? tag ^ greatest<32>(actors, tag ^ other) : tag;
}

/// Any protocol, with tagged rounds in place of its own.
template <class Base>
struct Tagged : Base {
  using Machine = typename Base::Machine;
  static constexpr bool tagged = true;
  std::uint32_t tag;

  MUSTER_DEVICE auto local() const {
    return Tagged<std::decay_t<decltype(Base::local())>>{Base::local(), tag};
  }

  MUSTER_DEVICE State load() const {
    State state = Base::load();
    if constexpr (!Base::has_lsa) {
      state.tagged_epoch = Machine::load_own(count());
      state.tag = Machine::load_own(count() + 1);
    }
    return state;
  }

  /// This and roll() serve plain rounds only.
  template <class Crew>
  MUSTER_DEVICE bool send(const Crew& crew, State& state, Order order, Permit permit,
                          bool /*plain*/) const {
    release<Machine>(order);
    const bool allowed = permit(crew.coop.present());
    const std::uint32_t epoch = ++state.tagged_epoch;
    if (allowed) Machine::store_relaxed(this->ends().tag_out + epoch % 2, word(epoch, tag));
    if (allowed) Machine::commit(count(), epoch);
    return allowed;
  }

  /// To the shortcut, a tag that differs has not come.
  template <class Crew>
  MUSTER_DEVICE auto roll(const Crew& /*crew*/, const State& state, Order order,
                          bool /*plain*/) const {
    const bool acquire = has(order, Order::acquire);
    const std::uint32_t epoch = state.tagged_epoch & this->ends().mask;
    const auto equal = [acquire, in = this->ends().tag_in + epoch % 2,
                        expected = word(epoch, tag & this->ends().mask)] {
      return Machine::poll(in, acquire) == expected;
    };
    return SingleRoll<decltype(equal)>{equal, acquire, {}, -1, 0};
  }

  template <class Actors>
  MUSTER_DEVICE void arrive(const Actors& actors, State& state, Order order, Permit permit) const {
    const std::uint32_t epoch = state.tagged_epoch + 1;
    if (this->needs_network(state.round.fence())) {
      Base::arrive(actors, state, order, permit);
      if (permit()) put_tag(actors, epoch);
    } else if (actors.crew().holds_caller()) {
      release<Machine>(order);
      if (permit()) store_tag(actors.crew(), epoch, 0, tag);
    }
    if (permit()) state.tagged_epoch = epoch;
    if (permit() && actors.rank() == 0) Machine::commit(count(), epoch);
  }

  template <class Actors>
  MUSTER_DEVICE Status wait(const Actors& actors, State& state, Order order,
                            const Deadline<Machine>& deadline) const {
    const std::uint32_t epoch = state.tagged_epoch;
    const bool networked = this->needs_network(state.round.fence());
    std::uint32_t other = tag;
    if constexpr (Base::has_network) {
      if (networked && state.round.step() != Round::tag_step) {
        if (const Status status = Base::wait(actors, state, order, deadline); !status)
          return status;
        state.round.go_to(Round::tag_step);
      }
      if (networked) {
        TagRoll<Machine> roll{this->outer().tags,
                              1,
                              this->outer().members,
                              this->site(),
                              epoch,
                              tag,
                              other,
                              false,
                              actors.rank(),
                              actors.size()};
        const bool polls = actors.rank() < roll.members.size;
        const Status status = agree(actors, polls ? spin(Alone{}, roll, deadline) : Status{});
        if (!status) return status;
        other = dissent(actors, tag, roll.other);
      }
    }
    if constexpr (Base::has_lsa) {
      const LsaView& view = this->inner();
      const auto crew = actors.crew();
      TagRoll<Machine> roll{
          view.tags,
          networked ? 2 : 1,
          strided_members(view.size, view.rank, view.world_stride, view.world_rank),
          view.site,
          epoch,
          tag,
          other,
          !networked && has(order, Order::acquire),
          crew.rank(),
          crew.size()};
      Status mine;
      if (crew.holds_caller()) {
        // The inner team hears of this rank's tag, and of one that differs. A retry repeats that.
        if (networked) store_tag(crew, epoch, 0, tag);
        if (networked) store_tag(crew, epoch, 1, other);
        mine = spin(crew, roll, deadline);
      }
      if (const Status status = agree(actors, mine); !status) return status;
      other = dissent(actors, tag, roll.other);
    }
    if (MUSTER_LIKELY(other == tag)) return {};
    state.round = {};  // it is over: every member has arrived
    if (actors.rank() == 0) tell_host<Machine>(this->site(), StatusCode::mismatch, tag, other);
    return StatusCode::mismatch;
  }

  MUSTER_DEVICE bool valid() const {
    if constexpr (Base::has_lsa) {
      return Base::valid() && this->inner().is_record;
    } else {
      return Base::valid() && this->outer().tags != nullptr;
    }
  }
  MUSTER_DEVICE void note_tag() const { Machine::commit(count() + 1, tag); }

 private:
  MUSTER_DEVICE static std::uint64_t word(std::uint32_t epoch, std::uint32_t value) {
    return std::uint64_t{epoch} << 32 | value;
  }

  MUSTER_DEVICE std::uint32_t* count() const {
    if constexpr (Base::has_lsa) {
      return this->inner().epoch + 2;  // an LsaRecord has it
    } else {
      return reinterpret_cast<std::uint32_t*>(this->outer().tags);
    }
  }

  template <class Crew>
  MUSTER_DEVICE void store_tag(const Crew& crew, std::uint32_t epoch, int plane,
                               std::uint32_t value) const {
    if constexpr (Base::has_lsa) {
      const LsaView& view = this->inner();
      std::uint64_t* own = TagRecord::words(view.tags, plane * view.size + view.rank) + epoch % 2;
      MUSTER_ROLLED
      for (int item = crew.rank(); item < view.peers(); item += crew.size()) {
        Machine::store_relaxed(view.on_member(view.member(item), own), word(epoch, value));
      }
    }
  }

  template <class Actors>
  MUSTER_DEVICE void put_tag(const Actors& actors, std::uint32_t epoch) const {
    if constexpr (Base::has_network) {
      const GinView& view = this->outer();
      const auto* own =
          reinterpret_cast<char*>(TagRecord::words(view.tags, view.members.rank) + epoch % 2);
      MUSTER_ROLLED
      for (int member = actors.rank(); member < view.members.size; member += actors.size()) {
        if (member == view.members.rank) continue;
        this->network()
            .network.channel(view.contexts.first)
            .put(view.members.world_rank(member), view.storage->window, own - view.storage->start,
                 word(epoch, tag));
      }
    }
  }
};

}  // namespace muster::detail

#include "muster/detail/epilogue.hpp"
