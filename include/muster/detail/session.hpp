// The life of a session, the same for every kind of barrier: open, then rounds of arrive and wait.
//
// A Protocol holds one barrier index's addresses and supplies:
//
//   Machine                               the memory operations
//   bool valid()                          whether the index and team are usable
//   bool serves(fence)                    whether it can keep this fence's promise
//   uint32_t* note()                      a word of its own storage that peers never write
//   void bind(coop)                       works out the calling thread's part, once
//   uint32_t load_epoch()
//   void arrive(coop, state, order, allowed)    follows a coop sync; stores nothing unless allowed
//   Status wait(coop, state, order, deadline)   ends in a coop sync
//   bool has_shortcut(coop, fence)
//   bool shortcut(coop, state, order, allowed, timeout)    arrive, and a brief try at wait
#pragma once

#include <cstdint>

#include "muster/detail/options.hpp"
#include "muster/detail/spin.hpp"
#include "muster/types.hpp"

namespace muster::detail {

/// How far the open round has come; 0 between rounds. Ten bits, so that the C ABI can return it
/// beside an epoch and a status.
class Round {
 public:
  static constexpr int bit_count = 10;
  /// Steps below this are GIN's.
  static constexpr std::uint32_t lsa_step = 30;

  constexpr Round() = default;
  MUSTER_HOST_DEVICE constexpr explicit Round(std::uint32_t bits) : bits_(bits) {}
  MUSTER_HOST_DEVICE constexpr Round(Order order, Fence fence)
      : bits_(open_bit | (order != Order::relaxed ? ordered_bit : 0) |
              static_cast<std::uint32_t>(fence)) {}

  MUSTER_HOST_DEVICE constexpr std::uint32_t bits() const { return bits_; }
  MUSTER_HOST_DEVICE constexpr bool open() const { return bits_ != 0; }
  MUSTER_HOST_DEVICE constexpr Fence fence() const { return Fence{bits_ & fence_mask}; }
  MUSTER_HOST_DEVICE constexpr std::uint32_t step() const { return bits_ >> step_shift; }
  MUSTER_HOST_DEVICE constexpr bool aborted() const { return step() == aborted_step; }

  MUSTER_HOST_DEVICE constexpr void go_to(std::uint32_t step) {
    bits_ = (bits_ & ((1U << step_shift) - 1)) | step << step_shift;
  }
  MUSTER_HOST_DEVICE constexpr void abort() { go_to(aborted_step); }

  /// A rank between two steps passes on other ranks' writes and puts, so it acquires and releases
  /// unless the round promises nothing at all.
  MUSTER_HOST_DEVICE constexpr Order relay_order(Order wait_order) const {
    const bool ordered = (bits_ & (ordered_bit | fence_mask)) != 0 || wait_order != Order::relaxed;
    return ordered ? Order::acq_rel : Order::relaxed;
  }

  MUSTER_HOST_DEVICE static constexpr bool is_fence(Fence fence) {
    return static_cast<std::uint32_t>(fence) <= fence_mask;
  }

 private:
  static constexpr std::uint32_t fence_mask = 7;
  static constexpr std::uint32_t ordered_bit = 8;
  static constexpr std::uint32_t open_bit = 16;
  static constexpr int step_shift = 5;
  static constexpr std::uint32_t aborted_step = 31;

  std::uint32_t bits_ = 0;
};

/// All that changes in a session. Every thread of the coop holds an equal copy.
struct SessionState {
  std::uint32_t epoch = 0;
  Round round;

  constexpr SessionState() = default;
  MUSTER_HOST_DEVICE constexpr SessionState(std::uint32_t its_epoch, Round its_round)
      : epoch(its_epoch), round(its_round) {}

  // Field by field: LLVM makes a trivial copy into one 64-bit value, in which it no longer sees the
  // round's order and fence as constants.
  // NOLINTBEGIN(modernize-use-equals-default,bugprone-unhandled-self-assignment,cert-oop54-cpp)
  MUSTER_HOST_DEVICE constexpr SessionState(const SessionState& other)
      : epoch(other.epoch), round(other.round) {}
  MUSTER_HOST_DEVICE constexpr SessionState& operator=(const SessionState& other) {
    epoch = other.epoch;
    round = other.round;
    return *this;
  }
  // NOLINTEND(modernize-use-equals-default,bugprone-unhandled-self-assignment,cert-oop54-cpp)
};

/// A call that returns in mid-round leaves the round in the protocol's note, where a later session,
/// even in another kernel, finds it. A sync that succeeds never touches the note.
template <class Coop, class Protocol>
class Session {
  using Machine = typename Protocol::Machine;

 public:
  /// Opens the barrier.
  MUSTER_DEVICE Session(Coop coop, const Protocol& protocol) : Session(coop, protocol, {}) {
    if (!valid_) return;
    coop_.sync();  // orders an earlier session's stores to the epoch and note before these loads
    state_ = {protocol_.load_epoch(), Round(Machine::load_own(protocol_.note()))};
  }

  /// Continues a session whose state was carried elsewhere.
  MUSTER_DEVICE Session(Coop coop, const Protocol& protocol, const SessionState& state)
      : coop_(coop), protocol_(protocol), valid_(coop.valid() && protocol.valid()), state_(state) {
    protocol_.bind(coop_);
  }

  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  MUSTER_DEVICE SessionState state() const { return state_; }
  MUSTER_DEVICE bool valid() const { return valid_; }
  MUSTER_DEVICE bool in_round() const { return state_.round.open(); }

  MUSTER_DEVICE Status arrive(Order order, Fence fence) {
    if (!coop_.valid()) return refusal();
    const bool allowed = may_begin(order, fence);
    SessionState next = begin(order, fence);
    protocol_.arrive(coop_, next, order, allowed);
    if (MUSTER_UNLIKELY(!allowed)) return refusal();
    state_ = next;
    write_note();
    return {};
  }

  MUSTER_DEVICE Status wait(Order order, Timeout timeout) {
    if (MUSTER_UNLIKELY(!in_round() || state_.round.aborted() || !is_order(order)))
      return refusal();
    const Status status = finish(order, timeout);
    if (status) write_note_for_all();
    return status;
  }

  MUSTER_DEVICE Status sync(Order order, Fence fence, Timeout timeout) {
    if (!coop_.valid()) return refusal();
    const bool allowed = may_begin(order, fence);
    SessionState next = begin(order, fence);
    if (MUSTER_UNLIKELY(!protocol_.has_shortcut(coop_, next.round.fence()))) {
      protocol_.arrive(coop_, next, order, allowed);
    } else if (MUSTER_LIKELY(protocol_.shortcut(coop_, next, order, allowed, timeout))) {
      state_ = {next.epoch, {}};
      return {};
    }
    if (MUSTER_UNLIKELY(!allowed)) return refusal();
    state_ = next;
    return finish(order, timeout);
  }

 private:
  MUSTER_DEVICE static bool is_order(Order order) { return order <= Order::acq_rel; }

  MUSTER_DEVICE Status refusal() const {
    return state_.round.aborted() ? StatusCode::aborted : StatusCode::bad_argument;
  }

  /// Whether a round may begin depends on open's load of the note. The protocol is told in place of
  /// being skipped, so that its fence can overlap with that load.
  MUSTER_DEVICE bool may_begin(Order order, Fence fence) const {
    return valid_ && !in_round() && is_order(order) && Round::is_fence(fence) &&
           protocol_.serves(fence);
  }

  MUSTER_DEVICE SessionState begin(Order order, Fence fence) const {
    coop_.sync();  // brings every thread's writes under the release of the threads that signal
    return {state_.epoch, Round(order, fence)};
  }

  MUSTER_DEVICE Status finish(Order order, Timeout timeout) {
    const Status status = protocol_.wait(coop_, state_, order, Deadline<Machine>(timeout));
    if (MUSTER_UNLIKELY(!status)) {
      if (status.code() == StatusCode::aborted) state_.round.abort();
      write_note_for_all();
    } else {
      state_.round = {};
    }
    return status;
  }

  MUSTER_DEVICE void write_note() const {
    if (coop_.rank() == 0) Machine::store_relaxed(protocol_.note(), state_.round.bits());
  }

  /// After a wait, any part of the coop may open the index next.
  MUSTER_DEVICE void write_note_for_all() const {
    write_note();
    coop_.sync();
  }

  Coop coop_;
  Protocol protocol_;
  bool valid_;
  SessionState state_;
};

}  // namespace muster::detail
