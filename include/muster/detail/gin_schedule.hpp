// Who signals whom in a GIN barrier, and on which signal.
//
// Direct: one step, in which each member signals every other one. A Put fence needs this, because
// a strong signal vouches only for its sender's puts. Its signals are laid out as NCCL's are.
// Log-step (dissemination): in step s a member signals those 1 to k-1 times k^s places ahead, for
// a fan-out of k. After the step it has heard, at first or second hand, from the k^(s+1) - 1
// behind.
// Compact: always log-step, with a fan-out of 2, so that an index needs few signals. A Put fence
// adds a first step, which signals every member on one counter, and a last, which waits for that
// counter. Such rounds take two counters by turns: a member can be one round ahead, but not two.
// Whoever is late is missed in the steps between, whose signals each have one sender.
#pragma once

#include <cstdint>

#include "muster/detail/prologue.hpp"

namespace muster::detail {

/// A strided team, or the product of an inner and an outer one.
struct Members {
  int size;
  int rank;
  int first;  ///< the world rank of member 0
  int stride;
  int inner_size = 1;
  int inner_stride = 0;

  MUSTER_HOST_DEVICE constexpr int world_rank(int member) const {
    if (inner_size == 1) return first + member * stride;
    return first + member / inner_size * stride + member % inner_size * inner_stride;
  }
};

MUSTER_HOST_DEVICE constexpr Members strided_members(int size, int rank, int stride,
                                                     int world_rank) {
  return {size, rank, world_rank - rank * stride, stride};
}

MUSTER_HOST_DEVICE constexpr Members product(const Members& inner, const Members& outer) {
  return {inner.size * outer.size,
          outer.rank * inner.size + inner.rank,
          outer.first - inner.rank * inner.stride,
          outer.stride,
          inner.size,
          inner.stride};
}

/// One member's part in one step: `peers` signals out, and as many in.
class GinStep {
 public:
  /// With `self`, the member also signals itself, to fence the puts that it sent there.
  MUSTER_HOST_DEVICE static constexpr GinStep direct(const Members& members, bool self) {
    return {members, self ? members.size : members.size - 1, 1, by_sender, true};
  }

  MUSTER_HOST_DEVICE static constexpr GinStep logarithmic(const Members& members, int fan_out,
                                                          int step) {
    int span = 1;
    MUSTER_ROLLED
    for (int i = 0; i < step; ++i) span *= fan_out;
    const int within_reach = (members.size - 1) / span;
    const bool last = within_reach < fan_out;
    return {members, last ? within_reach : fan_out - 1, span, members.size + step * (fan_out - 1),
            last};
  }

  /// The steps along the outer team come first. So they have the same senders, and can have the
  /// same signals, whether the members are a product or its outer team alone.
  MUSTER_HOST_DEVICE static constexpr GinStep compact(const Members& members, bool puts, int step) {
    if (puts && step-- == 0) return {members, members.size, 1, all_to_counter, false};
    const int outer = doublings(members.inner_size, members.size);
    const int steps = outer + doublings(1, members.inner_size);
    if (step == steps) return {members, puts ? 1 : 0, 0, counter_from_all, true};
    const int span = step < outer ? members.inner_size << step : 1 << (step - outer);
    return {members, 1, span, counters + step, !puts && step + 1 == steps};
  }

  /// The signals that one barrier index needs on each context.
  static constexpr int compact_signal_count(int inner_size, int outer_size) {
    return counters + doublings(1, outer_size) + doublings(1, inner_size);
  }
  static constexpr std::int64_t signal_count(int size, int fan_out) {
    if (size <= fan_out) return size;
    for (int number = 0;; ++number) {
      const GinStep step = logarithmic({size, 0, 0, 1}, fan_out, number);
      if (step.last()) return step.first_slot_ + step.peers();
    }
  }

  MUSTER_HOST_DEVICE constexpr int peers() const { return peers_; }
  MUSTER_HOST_DEVICE constexpr bool last() const { return last_; }
  /// The two steps that use a counter, and no slots. Nothing comes in the one, or goes in the
  /// other.
  MUSTER_HOST_DEVICE constexpr bool raises_counter() const { return first_slot_ == all_to_counter; }
  MUSTER_HOST_DEVICE constexpr bool awaits_counter() const {
    return first_slot_ == counter_from_all;
  }

  MUSTER_HOST_DEVICE constexpr int receiver(int peer) const {
    return wrap(rank_ + (peer + 1) * span_);
  }
  MUSTER_HOST_DEVICE constexpr int sender(int peer) const {
    return wrap(rank_ + size_ - (peer + 1) * span_);
  }

  /// Each slot has a single sender, so its count is that sender's number of rounds.
  MUSTER_HOST_DEVICE constexpr int slot_out(int peer) const {
    return first_slot_ < 0 ? rank_ : first_slot_ + peer;
  }
  MUSTER_HOST_DEVICE constexpr int slot_in(int peer) const {
    return first_slot_ < 0 ? sender(peer) : first_slot_ + peer;
  }

 private:
  static constexpr int counters = 2;  ///< the first signals of a compact index
  // In place of a first slot.
  static constexpr int by_sender = -1, all_to_counter = -2, counter_from_all = -3;

  MUSTER_HOST_DEVICE static constexpr int doublings(int from, int to) {
    int count = 0;
    MUSTER_ROLLED
    while (from << count < to) ++count;
    return count;
  }

  MUSTER_HOST_DEVICE constexpr GinStep(const Members& members, int peers, int span, int first_slot,
                                       bool last)
      : size_(members.size),
        rank_(members.rank),
        peers_(peers),
        span_(span),
        first_slot_(first_slot),
        last_(last) {}

  MUSTER_HOST_DEVICE constexpr int wrap(int member) const {
    return member >= size_ ? member - size_ : member;
  }

  int size_;
  int rank_;
  int peers_;
  int span_;
  int first_slot_;
  bool last_;
};

}  // namespace muster::detail

#include "muster/detail/epilogue.hpp"
