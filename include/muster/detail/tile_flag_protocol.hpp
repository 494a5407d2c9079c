// Tile flags: words that hold an epoch above a count, and never need clearing.
//
// An epoch is a launch. Each CTA that opens the flags reads its rank's tally and then adds its
// share, so all CTAs of a launch read the same epoch, and the next launch reads the next. Producers
// and consumers have a tally each, since they may be different kernels.
//
// A producer first raises the word to its own epoch, which wipes an older count, and then adds. So
// a launch may leave flags unused, and expect other counts than the last did. Epochs alternate
// between two sets of words, so a producer may be one launch ahead; a consumer can tell if it is
// further.
#pragma once

#include <cstddef>
#include <cstdint>

#include "muster/detail/copies.hpp"
#include "muster/detail/options.hpp"
#include "muster/detail/spin.hpp"
#include "muster/detail/tally.hpp"

#include "muster/detail/prologue.hpp"

namespace muster::detail {

/// The storage is this, and then uint64_t[2][count].
struct TileFlagRecord {
  /// So many CTAs remember the last epoch that they opened, to notice a launch where some did not.
  static constexpr std::uint32_t watchers = 256;

  std::uint64_t tallies[2];  ///< of the producers, and of the consumers
  std::uint64_t padding[14];
  std::uint32_t tickets[watchers][2];

  MUSTER_HOST_DEVICE static constexpr std::size_t bytes(std::uint32_t count) {
    return sizeof(TileFlagRecord) + 2 * sizeof(std::uint64_t) * count;
  }
};

/// What opening found: the epoch above the roles. 0 if it failed.
struct TileFlagState {
  std::uint64_t bits = 0;

  MUSTER_HOST_DEVICE constexpr std::uint64_t epoch() const { return Tally::wholes(bits); }
  MUSTER_HOST_DEVICE constexpr FlagRole role() const {
    return FlagRole{static_cast<std::uint32_t>(bits % Tally::whole)};
  }
  MUSTER_HOST_DEVICE constexpr std::uint64_t word(std::uint32_t count) const {
    return epoch() << Tally::part_bits | count;
  }
};

template <class Machine>
class TileFlagProtocol {
 public:
  static constexpr int every_peer = -1;
  /// What set() leaves, so that it satisfies any wait.
  static constexpr std::uint32_t max_count = Tally::whole - 1;

  MUSTER_DEVICE TileFlagProtocol(const Copies& copies, std::uint32_t count,
                                 TileFlagState state = {})
      : copies_(copies), count_(count), state_(state) {}

  MUSTER_DEVICE TileFlagState state() const { return state_; }

  template <class Coop>
  MUSTER_DEVICE Status open(const Coop& coop, Place place, FlagRole role) {
    if (const Status misuse = admit(coop); !misuse)
      return fail<Machine>(coop, copies_.site, misuse);
    if (place.count > Tally::whole) return refused(coop, Refusal::grid, place.count, Tally::whole);
    if (role < FlagRole::producer || role > FlagRole::both) return refused(coop, Refusal::role);
    Machine::await_earlier_kernels();  // which may not have opened yet

    TileFlagRecord* const own = record(copies_.rank);
    const bool produces = has(role, FlagRole::producer);
    const bool consumes = has(role, FlagRole::consumer);
    const bool watches = place.number < TileFlagRecord::watchers;
    std::uint32_t* const tickets = own->tickets[watches ? place.number : 0];
    const std::uint32_t last[2] = {Machine::load_relaxed(tickets),
                                   Machine::load_relaxed(tickets + 1)};
    std::uint64_t tallies[2] = {};
    Machine::load_pair(own->tallies, tallies[0], tallies[1]);
    const std::uint64_t epoch = Tally::wholes(produces ? tallies[0] : tallies[1]) + 1;
    const auto ticket = static_cast<std::uint32_t>(epoch);
    const bool again =
        watches && ((produces && last[0] == ticket) || (consumes && last[1] == ticket));
    const bool apart = consumes && Tally::wholes(tallies[1]) + 1 != epoch;
    // The vote also keeps every thread's load ahead of the add that may end the epoch.
    if (MUSTER_UNLIKELY(coop.any(again || apart))) return refused(coop, Refusal::epoch);
    if (MUSTER_UNLIKELY(!coop.any(coop.rank() == 0))) return refused(coop, Refusal::partial_coop);
    if (coop.rank() == 0) {
      for (int side = 0; side < 2; ++side) {
        if (side == 0 ? !produces : !consumes) continue;
        Machine::add_unless_zero(own->tallies + side, Tally::share(place));
        if (watches) Machine::commit(tickets + side, ticket);
      }
    }
    state_ = {epoch << Tally::part_bits | static_cast<std::uint32_t>(role)};
    return {};
  }

  template <class Coop>
  MUSTER_DEVICE Status set(const Coop& coop, int peer, std::uint32_t flag) const {
    return raise(coop, peer, flag, max_count, 0);
  }

  template <class Coop>
  MUSTER_DEVICE Status add(const Coop& coop, int peer, std::uint32_t flag,
                           std::uint32_t amount) const {
    return raise(coop, peer, flag, 0, amount);
  }

  template <class Coop>
  MUSTER_DEVICE Status wait(const Coop& coop, std::uint32_t first, std::uint32_t count,
                            const TileWait& options) const {
    if (const Status status = check(coop, FlagRole::consumer, first, count, options.least);
        MUSTER_UNLIKELY(!status)) {
      return status;
    }
    const std::int64_t last_sender = sender_of(options, count == 0 ? 0 : count - 1);
    if (MUSTER_UNLIKELY(options.sender < -1 || last_sender >= copies_.world_size)) {
      return refused(coop, Refusal::sender, static_cast<std::uint32_t>(last_sender));
    }
    const auto crew = crew_of(coop);
    Roll roll{*this,
              options,
              words(copies_.rank) + first,
              options.least == 0 ? 0 : count,
              static_cast<std::uint32_t>(crew.rank()),
              static_cast<std::uint32_t>(crew.size())};
    Status mine;
    if (crew.holds_caller()) {
      mine = require_whole(crew);
      if (MUSTER_LIKELY(mine)) mine = spin(crew, roll, Deadline<Machine>(options.timeout));
      if (MUSTER_UNLIKELY(crew.any(roll.lead != 0))) mine = StatusCode::mismatch;
    }
    // Brings every thread under the crew's acquire.
    if (MUSTER_LIKELY(coop.any(crew.holds_caller() && mine))) return {};
    return failed(coop, mine, roll.lead);
  }

 private:
  MUSTER_DEVICE static std::int64_t sender_of(const TileWait& options, std::uint32_t item) {
    const bool shared = options.sender >= 0 && options.per_sender != 0;
    return std::int64_t{options.sender} + (shared ? item / options.per_sender : 0);
  }

  /// What a thread of the crew waits for: the flags `first`, `first + stride`... of a range.
  struct Roll {
    static constexpr bool acquire = true;

    const TileFlagProtocol& flags;
    const TileWait& options;
    const std::uint64_t* words;
    std::uint32_t count;
    std::uint32_t first;
    std::uint32_t stride;
    std::uint32_t next = first;
    std::uint32_t lead = 0;  ///< by how many epochs a producer is ahead, if that has lost a flag

    MUSTER_DEVICE bool poll() {
      MUSTER_ROLLED
      for (; next < count; next += stride) {
        const std::uint64_t word = Machine::poll(words + next, acquire);
        if (word < flags.state_.word(options.least)) return false;
        if (lead == 0) lead = flags.lead_of(word);
      }
      return true;
    }
    MUSTER_DEVICE Account account() const { return site().account(first == 0); }
    MUSTER_DEVICE int lacking() const { return static_cast<int>(sender_of(options, next)); }
    template <class Visit>
    MUSTER_DEVICE void each(Visit visit) const {
      MUSTER_ROLLED
      for (std::uint32_t item = first; item < count; item += stride) {
        visit(static_cast<int>(item), [&] {
          return Awaited{Machine::load_relaxed(words + item) >= flags.state_.word(options.least),
                         static_cast<int>(sender_of(options, item)),
                         static_cast<std::uint32_t>(flags.state_.epoch())};
        });
      }
    }
    MUSTER_DEVICE Notice* notice() const { return site().notice; }
    MUSTER_DEVICE Site site() const { return flags.copies_.site; }
  };

  template <class Coop>
  MUSTER_DEVICE Status raise(const Coop& coop, int peer, std::uint32_t flag, std::uint32_t floor,
                             std::uint32_t amount) const {
    if (const Status status = check(coop, FlagRole::producer, flag, 1, amount);
        MUSTER_UNLIKELY(!status)) {
      return status;
    }
    if (MUSTER_UNLIKELY(peer < every_peer || peer >= copies_.size)) {
      return refused(coop, Refusal::lsa_peer, peer, copies_.size);
    }
    // The vote brings every thread's writes under the release.
    if (MUSTER_UNLIKELY(!coop.any(coop.rank() == 0))) return refused(coop, Refusal::partial_coop);
    std::uint32_t lead = 0;
    if (coop.rank() == 0) {
      Machine::fence_release();  // pairs with the acquire in glance()
      const int end = peer == every_peer ? copies_.size : peer + 1;
      MUSTER_ROLLED
      for (int target = peer == every_peer ? 0 : peer; target < end; ++target) {
        std::uint64_t* const word = words(target) + flag;
        Machine::raise_relaxed(word, state_.word(floor));
        Machine::add_unless_zero(word, amount);
        // An add that comes two launches late counts for that launch. Finding out takes a flight.
        if constexpr (is_checked_build)
          lead |= lead == 0 ? lead_of(Machine::load_relaxed(word)) : 0;
      }
    }
    if constexpr (is_checked_build) {
      if (coop.any(lead != 0)) return failed(coop, StatusCode::mismatch, lead);
    }
    return {};
  }

  /// By how many launches the producer of a word that has come is ahead.
  MUSTER_DEVICE std::uint32_t lead_of(std::uint64_t word) const {
    const std::uint64_t ahead = Tally::wholes(word) - state_.epoch();
    return ahead < UINT32_MAX ? static_cast<std::uint32_t>(ahead) : UINT32_MAX;
  }

  template <class Coop>
  MUSTER_DEVICE Status failed(const Coop& coop, Status mine, std::uint32_t lead) const {
    const auto epoch = static_cast<std::uint32_t>(state_.epoch());
    return fail<Machine>(coop, copies_.site, mine, {}, epoch, epoch + greatest<32>(coop, lead));
  }

  /// The same in every thread, and not yet reported.
  template <class Coop>
  MUSTER_DEVICE Status admit(const Coop& coop) const {
    if (const Refusal cause = copies_.unusable(); cause != Refusal::none) return refuse(cause);
    if constexpr (is_checked_build) {
      if (const Status misuse = inspect<Machine>(coop, copies_.site); !misuse) return misuse;
    }
    return coop.valid() ? Status{} : refuse(Refusal::coop);
  }

  /// The same in every thread, and reported.
  template <class Coop>
  MUSTER_DEVICE Status check(const Coop& coop, FlagRole role, std::uint32_t first,
                             std::uint32_t flags, std::uint32_t count) const {
    Status status = admit(coop);
    std::uint32_t given = 0;
    std::uint32_t limit = 0;
    if (status && !has(state_.role(), role)) status = refuse(Refusal::role);
    if (status && (first > count_ || flags > count_ - first)) {
      status = refuse(Refusal::flag);
      given = first < count_ ? count_ : first;
      limit = count_;
    }
    if (status && count > max_count) {
      status = refuse(Refusal::count);
      given = count;
      limit = max_count;
    }
    return MUSTER_LIKELY(status) ? Status{}
                                 : fail<Machine>(coop, copies_.site, status, {}, given, limit);
  }

  template <class Coop>
  MUSTER_DEVICE Status refused(const Coop& coop, Refusal cause, std::uint32_t first = 0,
                               std::uint32_t second = 0) const {
    return fail<Machine>(coop, copies_.site, refuse(cause), {}, first, second);
  }

  MUSTER_DEVICE TileFlagRecord* record(int owner) const {
    return reinterpret_cast<TileFlagRecord*>(copies_.of(owner));
  }
  MUSTER_DEVICE std::uint64_t* words(int owner) const {
    return reinterpret_cast<std::uint64_t*>(record(owner) + 1) + state_.epoch() % 2 * count_;
  }

  Copies copies_;
  std::uint32_t count_;
  TileFlagState state_;
};

}  // namespace muster::detail

#include "muster/detail/epilogue.hpp"
