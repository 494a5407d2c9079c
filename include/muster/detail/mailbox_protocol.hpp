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
  MUSTER_DEVICE MailboxProtocol(const Copies& copies, std::uint32_t count, std::uint32_t index,
                                Format format = {})
      : copies_(copies), count_(count), index_(index), format_(format) {}

  MailboxProtocol(const MailboxProtocol&) = delete;
  MailboxProtocol& operator=(const MailboxProtocol&) = delete;

  MUSTER_DEVICE bool valid() const { return unusable() == Refusal::none; }
  MUSTER_DEVICE bool in_round() const { return load_state() % 2 != 0; }

  template <class Compose>
  MUSTER_DEVICE Status send(const Compose& compose) {
    if (MUSTER_UNLIKELY(!begin())) return reported(refuse(Refusal::round_open));
    in_batches([&](auto batch) { return post<decltype(batch)::value>(compose); });
    Machine::store_relaxed(state_word(), state_);
    return {};
  }

  template <class Visit>
  MUSTER_DEVICE Status receive(Visit& visit, Timeout timeout) {
    state_ = load_state();
    if (MUSTER_UNLIKELY(state_ % 2 == 0)) return reported(refuse(Refusal::no_round));
    return collect([](auto /*batch*/) {}, visit, timeout);
  }

  template <class Compose, class Visit>
  MUSTER_DEVICE Status exchange(const Compose& compose, Visit& visit, Timeout timeout) {
    if (MUSTER_UNLIKELY(!begin())) return reported(refuse(Refusal::round_open));
    return collect([&](auto batch) { post<decltype(batch)::value>(compose); }, visit, timeout);
  }

 private:
  using Letter = typename Format::Letter;

  MUSTER_DEVICE bool begin() {
    state_ = load_state();
    return valid() && state_++ % 2 == 0;
  }

  /// Calls `act` with as many ranks as straight-line code may serve. In a loop, each store or load
  /// would wait for the registers of the last.
  template <class Act>
  MUSTER_DEVICE auto in_batches(Act act) const {
    if constexpr (Format::batch >= 8) {
      if (copies_.size >= 8) return act(std::integral_constant<int, 8>{});
    }
    if constexpr (Format::batch >= 4) {
      if (copies_.size >= 4) return act(std::integral_constant<int, 4>{});
    }
    if constexpr (Format::batch >= 2) {
      if (copies_.size >= 2) return act(std::integral_constant<int, 2>{});
    }
    return act(std::integral_constant<int, 1>{});
  }

  template <int batch, class Compose>
  MUSTER_DEVICE void post(const Compose& compose) const {
    const auto post_to = [&](int peer) {
      format_.template store<Machine>(slot(peer, copies_.rank), state_, compose(+peer));
    };
    for (int peer = 0; peer < batch; ++peer) post_to(peer);
    MUSTER_ROLLED
    for (int peer = batch; MUSTER_UNLIKELY(peer < copies_.size); ++peer) post_to(peer);
  }

  /// Visits no rank until all have sent, so that a retry visits none twice.
  template <class First, class Visit>
  MUSTER_DEVICE Status collect(const First& first, Visit& visit, Timeout timeout) {
    const Deadline<Machine> deadline(timeout);
    if (MUSTER_UNLIKELY(!in_batches([&](auto batch) {
          first(batch);
          return take<decltype(batch)::value>(visit, deadline);
        }))) {
      Machine::store_relaxed(state_word(), state_);
      Letter letter[1] = {};  // a slow wait has no registers to spare for more
      Roll<1> roll{*this, letter};
      if (const Status status = spin(Alone{}, roll, deadline); !status) return reported(status);
      visit_from(0, visit);
    }
    Machine::store_relaxed(state_word(), ++state_);
    return {};
  }

  /// Polls the first `batch` ranks' packets side by side and keeps them, and the others in turn.
  template <int batch>
  struct Roll {
    static constexpr bool acquire = false;

    const MailboxProtocol& box;
    Letter (&letters)[batch];  ///< as a member, it would keep `box` out of registers for too long
    int next = batch;

    MUSTER_DEVICE bool poll() {
      MUSTER_ROLLED
      while (MUSTER_UNLIKELY(next < box.copies_.size) && has_come(next)) ++next;
      for (int sender = 0; sender < batch; ++sender) letters[sender] = box.load(sender);
      std::uint32_t difference = 0;
      for (const Letter& polled : letters) difference |= polled.difference(box.state_);
      return difference == 0 && next == box.copies_.size;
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

  /// Visits every rank, if all come soon.
  template <int batch, class Visit>
  MUSTER_DEVICE bool take(Visit& visit, const Deadline<Machine>& deadline) const {
    Letter letters[batch] = {};
    Roll<batch> roll{*this, letters};
    if (MUSTER_UNLIKELY(!glance(Alone{}, roll, deadline))) return false;
    for (int sender = 0; sender < batch; ++sender) visit(+sender, letters[sender].value());
    visit_from(batch, visit);
    return true;
  }

  template <class Visit>
  MUSTER_DEVICE void visit_from(int sender, Visit& visit) const {
    MUSTER_ROLLED
    for (; MUSTER_UNLIKELY(sender < copies_.size); ++sender) visit(+sender, load(sender).value());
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
    return format_.template load<Machine>(slot(copies_.rank, sender));
  }

  MUSTER_DEVICE std::uint32_t load_state() const {
    return valid() ? Machine::load_own(state_word()) : 0;
  }

  MUSTER_DEVICE char* row(int owner, int number) const {
    return copies_.of(owner) + format_.row_bytes(count_) * static_cast<std::uint32_t>(number);
  }
  MUSTER_DEVICE Slot slot(int owner, int sender) const {
    return {row(owner, ((state_ & 2) != 0 ? copies_.size : 0) + sender), count_, index_};
  }
  MUSTER_DEVICE std::uint32_t* state_word() const {
    return reinterpret_cast<std::uint32_t*>(row(copies_.rank, 2 * copies_.size)) + index_;
  }

  Copies copies_;
  std::uint32_t count_;
  std::uint32_t index_;
  Format format_;
  std::uint32_t state_ = 0;  ///< during a call
};

}  // namespace muster::detail

#include "muster/detail/epilogue.hpp"
