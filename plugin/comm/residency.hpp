// How much of its GPU a rank can count on, for grids whose CTAs all wait for each other.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include "exchange.hpp"

namespace muster::host {

class Residency {
 public:
  /// What a rank tells the others: which GPU it has, and how many of its SMs it may use.
  static Exchange::Fact describe(int device);

  /// `all` has every rank's description.
  Residency(int device, const Exchange::Fact& own, std::span<const Exchange::Fact> all);

  /// As muster_comm_resident_ctas. Precondition: a SetUpScope.
  int ctas(void* kernel, int threads, std::size_t shared_bytes) const;

  int sharers() const { return sharers_; }
  /// This rank's part of its GPU.
  int sms() const { return std::max(fewest_sms_ / sharers_, 1); }

 private:
  int device_;
  int sharers_ = 0;  ///< the ranks on this GPU, this one too
  int fewest_sms_;   ///< that any of them may use
};

}  // namespace muster::host
