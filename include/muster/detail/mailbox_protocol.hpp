// The mailbox: flags that travel with their data.
//
// A packet is two 64-bit words, each with half of the value and a copy of the flag. A word is
// written whole, so whoever sees the round's flag in it has the data too, with no fence and with
// no value set aside to mean "empty".
//
// Rounds alternate between two sets of packets. A rank sends round k + 2 only after it has every
// rank's round k + 1, which each sent only after it had read round k. Every packet is rewritten
// every second round, so an old flag cannot survive until the count wraps around to it.
#pragma once

#include <cstddef>
#include <cstdint>

#include "muster/detail/spin.hpp"

namespace muster::detail {

struct alignas(16) Packet {
  std::uint64_t words[2];

  /// 0 if both words carry `flag`.
  MUSTER_DEVICE std::uint32_t difference(std::uint32_t flag) const {
    return static_cast<std::uint32_t>(((words[0] >> 32) ^ flag) | ((words[1] >> 32) ^ flag));
  }
  MUSTER_DEVICE std::uint64_t value() const { return words[1] << 32 | (words[0] & 0xFFFFFFFF); }
};

/// One of `count` mailboxes. Their storage is Packet[2][size][count], then a state word for each,
/// so that neighbouring threads touch neighbouring addresses.
struct MailboxView {
  char* first_peer;  ///< LSA rank 0's copy of the storage
  std::int64_t peer_stride;
  int size;
  int rank;
  int first_world_rank;
  std::uint32_t count;
  std::uint32_t index;
  std::uint32_t label;
  MonitorPage* monitor;

  MUSTER_HOST_DEVICE static constexpr std::size_t bytes(std::uint32_t count, int size) {
    return (2 * sizeof(Packet) * size + sizeof(std::uint32_t)) * count;
  }
};

/// The state word counts sends and completed receives. It is odd while a round is open, and is
/// then that round's flag, which therefore never matches zeroed memory.
template <class Machine>
class MailboxProtocol {
 public:
  MUSTER_DEVICE explicit MailboxProtocol(const MailboxView& view)
      : view_(view), state_(valid() ? Machine::load_own(state_word()) : 0) {}

  MailboxProtocol(const MailboxProtocol&) = delete;
  MailboxProtocol& operator=(const MailboxProtocol&) = delete;

  MUSTER_DEVICE bool valid() const {
    return view_.index < view_.count && view_.label <= Label::max_index &&
           view_.first_peer != nullptr &&
           reinterpret_cast<std::uintptr_t>(view_.first_peer) % alignof(Packet) == 0;
  }
  MUSTER_DEVICE bool in_round() const { return state_ % 2 != 0; }

  MUSTER_DEVICE Status send(std::uint64_t value) {
    if (MUSTER_UNLIKELY(!valid() || in_round())) {
      return is_aborted<Machine>(view_.monitor) ? StatusCode::aborted : StatusCode::bad_argument;
    }
    const std::uint64_t flag = std::uint64_t{++state_} << 32;
    char* target = reinterpret_cast<char*>(packet(0, view_.rank));
    MUSTER_ROLLED
    for (int peer = 0; peer < view_.size; ++peer, target += view_.peer_stride) {
      Machine::store_pair(reinterpret_cast<Packet*>(target)->words, flag | (value & 0xFFFFFFFF),
                          flag | value >> 32);
    }
    Machine::store_relaxed(state_word(), state_);
    return {};
  }

  template <class Visit>
  MUSTER_DEVICE Status receive(Visit& visit, Timeout timeout) {
    if (MUSTER_UNLIKELY(!in_round())) return StatusCode::bad_argument;
    const Deadline<Machine> deadline(timeout);
    int polls = deadline.blind_polls();
    MUSTER_ROLLED
    for (int next = 0; next < view_.size;) {
      const int left = view_.size - next;
      const bool taken = left >= 8   ? take<8>(next, polls, visit)
                         : left >= 4 ? take<4>(next, polls, visit)
                         : left >= 2 ? take<2>(next, polls, visit)
                                     : take<1>(next, polls, visit);
      if (MUSTER_UNLIKELY(!taken)) {
        if (const Status status = spin(Alone{}, Roll{*this}, deadline); !status) return status;
      }
    }
    Machine::store_relaxed(state_word(), ++state_);
    return {};
  }

 private:
  struct Alone {
    MUSTER_DEVICE int rank() const { return 0; }
    MUSTER_DEVICE int size() const { return 1; }
  };

  struct Flag {
    const Packet* packet;
    std::uint32_t epoch;

    MUSTER_DEVICE bool raised() const { return load(packet).difference(epoch) == 0; }
  };

  struct Roll {
    static constexpr bool acquire = false;

    const MailboxProtocol& box;

    MUSTER_DEVICE int count() const { return box.view_.size; }
    MUSTER_DEVICE Flag flag(int item) const {
      return {box.packet(box.view_.rank, item), box.state_};
    }
    MUSTER_DEVICE int rank(int item) const { return box.view_.first_world_rank + item; }
    MUSTER_DEVICE bool suspect(int /*item*/) const { return true; }
    MUSTER_DEVICE MonitorPage* monitor() const { return box.view_.monitor; }
    MUSTER_DEVICE Label label() const { return {WaitKind::flag, 0, box.view_.label}; }
  };

  MUSTER_DEVICE static Packet load(const Packet* source) {
    Packet packet;
    Machine::load_pair(source->words, packet.words[0], packet.words[1]);
    return packet;
  }

  /// Polls the packets of the `batch` ranks from `next` on, side by side, and visits them from the
  /// registers of the poll that found them all. False means "call spin()".
  template <int batch, class Visit>
  MUSTER_DEVICE bool take(int& next, int& polls, Visit& visit) const {
    const Packet* first = packet(view_.rank, next);
    Packet packets[batch];
    MUSTER_ROLLED
    while (true) {
      for (int i = 0; i < batch; ++i) packets[i] = load(first + std::size_t{view_.count} * i);
      std::uint32_t difference = 0;
      for (const Packet& polled : packets) difference |= polled.difference(state_);
      if (difference == 0) break;
      if (MUSTER_UNLIKELY(--polls <= 0)) return false;
      Machine::pause();
    }
    for (const Packet& polled : packets) visit(next++, polled.value());
    return true;
  }

  MUSTER_DEVICE Packet* row(int owner, int number) const {
    return reinterpret_cast<Packet*>(view_.first_peer + owner * view_.peer_stride) +
           std::size_t{view_.count} * static_cast<std::uint32_t>(number);
  }
  MUSTER_DEVICE Packet* packet(int owner, int sender) const {
    return row(owner, ((state_ & 2) != 0 ? view_.size : 0) + sender) + view_.index;
  }
  MUSTER_DEVICE std::uint32_t* state_word() const {
    return reinterpret_cast<std::uint32_t*>(row(view_.rank, 2 * view_.size)) + view_.index;
  }

  MailboxView view_;
  std::uint32_t state_;
};

}  // namespace muster::detail
