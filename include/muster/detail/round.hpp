// What a barrier index keeps in device memory.
#pragma once

#include <cstdint>

#include "muster/detail/options.hpp"

#include "muster/detail/prologue.hpp"

namespace muster::detail {

/// The note of an open round: how it began and how far it has come. 0 between rounds.
class Round {
 public:
  /// Steps below these are GIN's.
  static constexpr std::uint32_t tag_step = 29;
  static constexpr std::uint32_t lsa_step = 30;
  static constexpr std::uint32_t aborted_step = 31;

  constexpr Round() = default;
  MUSTER_HOST_DEVICE constexpr explicit Round(std::uint32_t bits) : bits_(bits) {}
  MUSTER_HOST_DEVICE constexpr Round(Order order, Fence fence, bool tagged = false)
      : bits_(open_bit | (order != Order::relaxed ? ordered_bit : 0) | (tagged ? tagged_bit : 0) |
              (static_cast<std::uint32_t>(fence) & fence_mask)) {}

  MUSTER_HOST_DEVICE constexpr std::uint32_t bits() const { return bits_; }
  MUSTER_HOST_DEVICE constexpr bool open() const { return bits_ != 0; }
  MUSTER_HOST_DEVICE constexpr bool resumable(bool tagged) const {
    return open() && step() != aborted_step && ((bits_ & tagged_bit) != 0) == tagged;
  }
  MUSTER_HOST_DEVICE constexpr Fence fence() const { return Fence{bits_ & fence_mask}; }
  MUSTER_HOST_DEVICE constexpr std::uint32_t step() const { return bits_ >> step_shift & 31; }
  MUSTER_HOST_DEVICE constexpr void go_to(std::uint32_t step) {
    bits_ = (bits_ & ~(31U << step_shift)) | step << step_shift;
  }

  /// A rank between two steps passes on other ranks' writes and puts, so it acquires and releases
  /// unless the round promises nothing at all.
  MUSTER_HOST_DEVICE constexpr Order relay_order(Order wait_order) const {
    const bool ordered = (bits_ & (ordered_bit | fence_mask)) != 0 || wait_order != Order::relaxed;
    return ordered ? Order::acq_rel : Order::relaxed;
  }

  MUSTER_HOST_DEVICE static constexpr bool is_order(Order order) { return order <= Order::acq_rel; }
  MUSTER_HOST_DEVICE static constexpr bool is_fence(Fence fence) {
    return static_cast<std::uint32_t>(fence) <= fence_mask;
  }

 private:
  static constexpr std::uint32_t fence_mask = 7;
  static constexpr std::uint32_t ordered_bit = 8;
  static constexpr std::uint32_t open_bit = 16;
  static constexpr int step_shift = 5;
  static constexpr std::uint32_t tagged_bit = 1024;

  std::uint32_t bits_ = 0;
};

/// How far a rank's puts and gets to one peer had come at some time, in the Network's own terms.
struct Mark {
  bool taken = false;
  std::uint64_t words[2] = {};
};

/// Each call reads this afresh, and no session keeps it.
struct State {
  std::uint32_t epoch;
  Round round;
  std::uint32_t tagged_epoch = 0;  ///< tagged rounds have a count of their own
  std::uint32_t tag = 0;           ///< of a tagged round that is open
  Mark transfers = {};             ///< see mark_transfers()
};

/// Whether a round is open that this protocol may wait for.
template <class Protocol>
MUSTER_DEVICE bool resumes(const Protocol& protocol, const State& state) {
  if constexpr (Protocol::tagged) {
    if (state.tag != protocol.tag) return false;
  }
  return state.round.resumable(Protocol::tagged);
}

/// Whether a round may begin. A protocol asks only after its fence, which so hides the load of the
/// note.
struct Permit {
  bool usable = true;
  Round found;
  std::uint32_t lanes = 0;  ///< of the crew, that must not have exited

  MUSTER_DEVICE bool operator()(std::uint32_t present = 0) const {
    return usable && (found.bits() | (lanes & ~present)) == 0;
  }
};

/// Pairs with the receivers' acquire in glance().
template <class Machine>
MUSTER_DEVICE void release(Order order) {
  if (has(order, Order::release)) Machine::fence_release();
}

}  // namespace muster::detail

#include "muster/detail/epilogue.hpp"
