// How every kernel begins and ends.
#pragma once

#include <cstdint>

#include "kernels/pack.cuh"
#include "muster/check.cuh"
#include "muster/dependent_launch.cuh"
#include "muster/mailbox.cuh"

namespace muster::collectives {

/// Whether `status` is ok. If not, tells the host, unless it knows of an earlier failure.
INLINE bool succeeded(const Launch& launch, Status status) {
  if (__builtin_expect(static_cast<bool>(status), 1)) return true;
  volatile std::uint32_t* failure = launch.failure + (status.code() == StatusCode::broken ? 1 : 0);
  if (*failure == 0) *failure = status.bits();
  return false;
}

INLINE Tag tag_of(std::uint64_t signature) { return Tag{static_cast<std::uint32_t>(signature)}; }

/// Returns true in the CTAs that move data. The first CTA only compares the ranks' signatures,
/// which so costs no flight. If they differ, its report ends the others' waits.
///
/// A launch therefore ends only once every peer has begun it, and so has ended the one before.
INLINE bool begin_kernel(const Launch& launch, const DeviceComm& comm, bool leaves_room = true) {
  wait_for_dependencies();
  if (leaves_room) launch_dependents();
  if (blockIdx.x != 0) return true;
  if (threadIdx.x != 0) return false;
  std::uint64_t other = launch.signature;
  const auto compare = [&](int /*rank*/, std::uint64_t theirs) {
    if (theirs != launch.signature) other = theirs;
  };
  Status status = Mailbox(comm, launch.signatures, 0).exchange(other, compare, launch.timeout);
  if (status && other != launch.signature) {
    status = report_mismatch(comm, tag_of(launch.signature), tag_of(other));
  }
  succeeded(launch, status);
  return false;
}

/// A CTA's claim on the scratch memory. The CTAs of a launch add shares that sum to 2^32, once as
/// they begin and once as they end, so the upper words count launches whatever their grids.
///
/// Shares at the beginning are multiples of a unit that differs from call to call. So a launch that
/// runs beside another finds an unequal count or a strange remainder, before it touches anything.
class Turn {
 public:
  /// Asks, and does not wait for the answer.
  INLINE Turn(const Launch& launch, const DeviceComm& comm) : launch_(launch), comm_(comm) {
    if (threadIdx.x != 0) return;
    begun_ = atomicAdd(&launch.ledger->begun, share(launch.unit));
    ended_ = *static_cast<volatile unsigned long long*>(&launch.ledger->ended);
    status_ = known_failure(comm);
  }

  /// Collective.
  INLINE bool granted() {
    __shared__ std::uint32_t number;
    if (threadIdx.x == 0) {
      number = static_cast<std::uint32_t>(begun_ >> 32);
      const std::uint32_t others = static_cast<std::uint32_t>(begun_) * launch_.inverse_unit;
      const bool alone = number == ended_ >> 32 && others + most_ctas <= 2 * most_ctas;
      if (__builtin_expect(status_ && !alone, 0)) {
        status_ = report_mismatch(comm_, tag_of(launch_.signature), tag_of(launch_.signature));
      }
    }
    if (__syncthreads_or(!succeeded(launch_, status_)) != 0) return false;
    half_ = number % 2;
    return true;
  }

  /// Of the scratch memory.
  INLINE std::uint32_t half() const { return half_; }

  /// Collective. Returns whether every thread succeeded; then the CTA sees all that it has written.
  INLINE bool end(bool ok) const {
    if (__syncthreads_or(!ok) != 0) return false;
    if (threadIdx.x == 0) atomicAdd(&launch_.ledger->ended, share(1));
    return true;
  }

 private:
  INLINE static unsigned long long share(std::uint32_t unit) {
    return blockIdx.x == 1 ? (1ULL << 32) - (gridDim.x - 2) * unit : unit;
  }

  const Launch& launch_;
  const DeviceComm& comm_;
  unsigned long long begun_ = 0;
  unsigned long long ended_ = 0;
  Status status_;
  std::uint32_t half_ = 0;
};

}  // namespace muster::collectives
