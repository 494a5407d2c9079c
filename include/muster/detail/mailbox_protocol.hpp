// The mailbox: each thread sends a packet to its twin on every rank, and polls for theirs.
//
// Rounds alternate between two sets of packets. A rank sends round k + 2 only after it has every
// rank's round k + 1, which each sent only after it had read round k. Every packet is rewritten
// every second round, so an old flag cannot survive until the count wraps around to it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "muster/detail/copies.hpp"
#include "muster/detail/packet_format.hpp"
#include "muster/detail/spin.hpp"

#include "muster/detail/prologue.hpp"

namespace muster::detail {

/// The storage of `count` mailboxes: a row for each of two sets and each sender, then their states.
template <class Format>
MUSTER_HOST_DEVICE constexpr std::size_t mailbox_bytes(Format format, std::uint32_t count,
                                                       int size) {
  return 2 * format.row_bytes(count) * size + sizeof(std::uint32_t) * count;
}

/// The state word counts sends and completed receives. It is odd while a round is open, and is
/// then that round's flag, which therefore never matches zeroed memory.
///
/// `compose(lsa_rank)` gives the value for a rank, and `visit(lsa_rank, value)` takes one.
template <class Machine, class Format = Halves>
class MailboxProtocol {
 public:
  /// Every instruction of a round adds to its time, so the addresses are pinned in registers.
  MUSTER_DEVICE MailboxProtocol(const Copies& copies, std::uint32_t count, std::uint32_t index,
                                Format format = {})
      : copies_(copies),
        count_(count),
        index_(index),
        format_(format),
        ranks_(Machine::hold(unusable() == Refusal::none ? std::uint32_t(copies.size) : 0U)),
        in_(Machine::hold(copies.of(copies.rank) + 16 * std::size_t{index})),
        out_(Machine::hold(copies.of(0) + rows(copies.rank) + 16 * std::size_t{index})),
        state_word_(Machine::hold(
            reinterpret_cast<std::uint32_t*>(copies.of(copies.rank) + rows(2 * copies.size)) +
            index)) {}

  MailboxProtocol(const MailboxProtocol&) = delete;
  MailboxProtocol& operator=(const MailboxProtocol&) = delete;

  MUSTER_DEVICE bool valid() const { return ranks_ != 0; }
  MUSTER_DEVICE bool in_round() const { return valid() && Machine::load_own(state_word_) % 2 != 0; }

  template <class Compose>
  MUSTER_DEVICE Status send(const Compose& compose) {
    const bool sent = in_batch([&](auto batch) {
      if (MUSTER_UNLIKELY(!enter(true))) return false;
      post(batch, compose);
      Machine::store_relaxed(state_word_, state_);
      return true;
    });
    return MUSTER_LIKELY(sent) ? Status{} : reported(refuse(Refusal::round_open));
  }

  template <class Visit>
  MUSTER_DEVICE Status receive(Visit& visit, Timeout timeout) {
    return collect(nullptr, visit, timeout);
  }

  template <class Compose, class Visit>
  MUSTER_DEVICE Status exchange(const Compose& compose, Visit& visit, Timeout timeout) {
    return collect(compose, visit, timeout);
  }

 private:
  using Letter = typename Format::Letter;

  /// From `least` to `most` ranks, served by straight-line code: in a loop, each store or load
  /// would wait for the registers of the last. Only with `more` can there be others.
  template <int least_ranks, int most_ranks, bool more_ranks = false>
  struct Batch {
    static constexpr int least = least_ranks;
    static constexpr int most = most_ranks;
    static constexpr bool more = more_ranks;
  };

  /// Returns `act(batch)`, or false if the mailbox is not valid.
  template <int least = 1, int most = (Format::batch < 2 ? 1 : 2), class Act>
  MUSTER_DEVICE bool in_batch(Act act) const {
    if (ranks_ - least <= std::uint32_t{most - least}) return act(Batch<least, most>{});
    if constexpr (most < Format::batch) {
      return in_batch<most + 1, 2 * most>(act);
    } else {
      return valid() && act(Batch<most, most, true>{});
    }
  }

  template <class Ranks>
  MUSTER_DEVICE bool holds(Ranks /*batch*/, int rank) const {
    return rank < Ranks::least || static_cast<std::uint32_t>(rank) < ranks_;
  }

  /// Whether the call is in turn.
  MUSTER_DEVICE bool enter(bool sends) {
    state_ = Machine::load_own(state_word_) + (sends ? 1 : 0);
    return state_ % 2 != 0;
  }

  template <class Ranks, class Compose>
  MUSTER_DEVICE void post(Ranks batch, const Compose& compose) const {
    char* const first = out_ + set();
    const auto post_to = [&](int peer) {
      format_.template store<Machine>({first + peer * copies_.stride, count_, index_}, state_,
                                      compose(+peer));
    };
    MUSTER_UNROLLED
    for (int peer = 0; peer < Ranks::most; ++peer) {
      if (holds(batch, peer)) post_to(peer);
    }
    MUSTER_ROLLED
    for (int peer = Ranks::most; Ranks::more && peer < copies_.size; ++peer) post_to(peer);
  }

  /// Sends first, unless `compose` is null. Visits no rank until all have sent, so that a retry
  /// visits none twice.
  template <class Compose, class Visit>
  MUSTER_DEVICE Status collect(const Compose& compose, Visit& visit, Timeout timeout) {
    constexpr bool sends = !std::is_null_pointer_v<Compose>;
    const Deadline<Machine> deadline(timeout);
    state_ = 0;
    if (MUSTER_LIKELY(in_batch([&](auto batch) {
          const Table statistics = copies_.site.statistics.template read<Machine>();
          if (MUSTER_UNLIKELY(!enter(sends))) return false;
          if constexpr (sends) post(batch, compose);
          return take(batch, visit, deadline, statistics);
        }))) {
      return {};
    }
    Status status = refuse(sends ? Refusal::round_open : Refusal::no_round);
    if (state_ % 2 != 0) {
      Machine::store_relaxed(state_word_, state_);
      Letter letter[1] = {};  // a slow wait has no registers to spare for more
      Roll<Batch<1, 1, true>> roll{*this, letter};
      status = spin(Alone{}, roll, deadline);
    }
    if (!status) return reported(status);
    visit_from(0, visit);
    Machine::store_relaxed(state_word_, state_ + 1);
    return {};
  }

  /// Polls a batch's packets side by side and keeps them, and any others in turn.
  template <class Ranks>
  struct Roll {
    static constexpr bool acquire = false;

    const MailboxProtocol& box;
    Letter (&letters)[Ranks::most];  ///< as a member, it would keep `box` out of registers
    int next = Ranks::most;

    MUSTER_DEVICE bool poll() {
      MUSTER_ROLLED
      while (Ranks::more && next < box.copies_.size && has_come(next)) ++next;
      // A spare letter repeats the first, since a branch would keep the loads apart.
      MUSTER_UNROLLED
      for (int sender = 0; sender < Ranks::most; ++sender) {
        letters[sender] = box.load(box.holds(Ranks{}, sender) ? sender : 0);
      }
      std::uint32_t difference = 0;
      MUSTER_UNROLLED
      for (const Letter& letter : letters) difference |= letter.difference(box.state_);
      return difference == 0 && (!Ranks::more || next == box.copies_.size);
    }
    /// The first mailboxes keep the statistics: a whole warp, whose lanes poll together.
    MUSTER_DEVICE Account account() const {
      return site().account(box.index_ == 0, box.index_ < 32);
    }
    MUSTER_DEVICE int lacking() const {
      int sender = next;
      MUSTER_UNROLLED
      for (int held = Ranks::most - 1; held >= 0; --held) {
        if (letters[held].difference(box.state_) != 0) sender = held;
      }
      return box.copies_.first_world_rank + sender;
    }
    MUSTER_DEVICE bool has_come(int sender) const {
      return box.load(sender).difference(box.state_) == 0;
    }
    template <class Visit>
    MUSTER_DEVICE void each(Visit visit) const {
      MUSTER_ROLLED
      for (int sender = 0; sender < box.copies_.size; ++sender) {
        visit(sender, [&] {
          return Awaited{has_come(sender), box.copies_.first_world_rank + sender, box.state_};
        });
      }
    }
    MUSTER_DEVICE Notice* notice() const { return site().notice; }
    MUSTER_DEVICE Site site() const { return box.copies_.site; }
  };

  /// Visits every rank and ends the round, if all come soon.
  template <class Ranks, class Visit>
  MUSTER_DEVICE bool take(Ranks batch, Visit& visit, const Deadline<Machine>& deadline,
                          Table statistics) const {
    Letter letters[Ranks::most] = {};
    Roll<Ranks> roll{*this, letters};
    // A slow wait takes the senders in turn. Unless the peers poll for longer than that, it sends
    // them into theirs, round after round.
    constexpr int more_polls = Ranks::most > 2 ? 2 * (Ranks::most - 2) : 0;
    if (MUSTER_UNLIKELY(!glance(Alone{}, roll, deadline, statistics, false, more_polls)))
      return false;
    MUSTER_UNROLLED
    for (int sender = 0; sender < Ranks::most; ++sender) {
      if (holds(batch, sender)) visit(+sender, letters[sender].value());
    }
    if constexpr (Ranks::more) visit_from(Ranks::most, visit);
    Machine::store_relaxed(state_word_, state_ + 1);
    if (MUSTER_UNLIKELY(statistics.is_on())) Stopwatch<Machine>().count(statistics, roll.account());
    return true;
  }

  template <class Visit>
  MUSTER_DEVICE void visit_from(int sender, Visit& visit) const {
    MUSTER_ROLLED
    for (; sender < copies_.size; ++sender) visit(+sender, load(sender).value());
  }

  MUSTER_DEVICE Refusal unusable() const {
    const Refusal storage = copies_.unusable();
    return storage == Refusal::none && index_ >= count_ ? Refusal::mailbox : storage;
  }

  /// Why a call came out of turn. After an abort or a final failure, that is why a round is open.
  MUSTER_DEVICE Status cause_of(Status out_of_turn) const {
    if (!valid()) return refuse(unusable());
    if (in_round() && is_aborted<Machine>(copies_.site.monitor)) return StatusCode::aborted;
    const Status notice = read_notice<Machine>(copies_.site.notice);
    return notice ? out_of_turn : notice;
  }

  MUSTER_DEVICE Status reported(Status failure) const {
    if (failure.code() == StatusCode::bad_argument) failure = cause_of(failure);
    return report<Machine>(copies_.site, failure, NoNetwork{}, index_, count_);
  }

  MUSTER_DEVICE Letter load(int sender) const {
    return format_.template load<Machine>({in_ + set() + rows(sender), count_, index_});
  }

  MUSTER_DEVICE std::size_t rows(int number) const {
    return format_.row_bytes(count_) * static_cast<std::uint32_t>(number);
  }
  MUSTER_DEVICE std::size_t set() const { return (state_ & 2) != 0 ? rows(ranks_) : 0; }

  Copies copies_;
  std::uint32_t count_;
  std::uint32_t index_;
  Format format_;
  std::uint32_t ranks_;  ///< 0 unless it is valid
  char* in_;             ///< this mailbox's packet in this rank's first row
  char* out_;            ///< and in this rank's row on the first rank
  std::uint32_t* state_word_;
  std::uint32_t state_ = 0;  ///< during a call
};

}  // namespace muster::detail

#include "muster/detail/epilogue.hpp"
