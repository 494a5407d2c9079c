// How every kernel begins and ends.
#pragma once

#include <cstdint>

#include "kernels/pack.cuh"
#include "muster/check.cuh"
#include "muster/dependent_launch.cuh"

namespace muster::collectives {

/// Tells the host, unless it knows of an earlier failure.
ASIDE void note_failure(std::uint32_t* words, Status status) {
  volatile std::uint32_t* failure = words + (status.code() == StatusCode::broken ? 1 : 0);
  if (*failure == 0) *failure = status.bits();
}

INLINE bool succeeded(const Launch& launch, Status status) {
  if (UNLIKELY(!status)) note_failure(launch.failure, status);
  return static_cast<bool>(status);
}

INLINE Tag tag_of(std::uint64_t signature) {
  return Tag{static_cast<std::uint32_t>(signature >> 32)};
}

/// Reports an earlier failure, or else a mismatch. Equal signatures say that two launches overlap.
ASIDE void give_up(const Launch& launch, const DeviceComm& comm, std::uint64_t other) {
  note_failure(launch.failure, known_failure(comm)
                                   ? report_mismatch(comm, tag_of(launch.signature), tag_of(other))
                                   : check_peers(Thread{}, comm));
}

/// Brings a parameter into both of the caches that serve constants: one for fixed addresses, and
/// one for computed ones.
template <class Parameter>
INLINE void prefetch(const Parameter& parameter, int bytes) {
  const auto* words = reinterpret_cast<const std::uint32_t*>(&parameter);
  std::uint32_t sum = 0;
#pragma unroll
  for (int word = 0; word < bytes / 4; word += 16) sum += words[word + threadIdx.y] ^ words[word];
  if (sum == 1) __nanosleep(0);  // a use that no compiler drops
}

/// A CTA's claim on the scratch memory. The CTAs of a launch add shares that sum to 2^32, once as
/// they begin and once as they end, so the upper words count launches whatever their grids.
///
/// Shares at the beginning are multiples of a unit that differs from call to call. So a launch that
/// runs beside another finds an unequal count or a strange remainder, before it touches anything.
///
/// A CTA claims while the kernel before it still runs. The claims are in the stream's order all the
/// same, because a CTA lets the next kernel start only once it has its answer.
class Turn {
 public:
  /// Returns once the kernel before this one has ended.
  INLINE Turn(const Launch& launch, const DeviceComm& comm) : launch_(launch), comm_(comm) {
    // At system scope, where ptxas does not first sum over the warp and wait for the answer.
    if (threadIdx.x == 0) begun_ = atomicAdd_system(&launch.ledger->begun, share(launch.unit));
    prefetch(launch, offsetof(Launch, timeout));
    prefetch(comm, sizeof comm - sizeof comm.nccl());
    wait_for_dependencies();
    if (threadIdx.x != 0) return;
    ended_ = __ldcg(reinterpret_cast<const std::uint32_t*>(&launch.ledger->ended) + 1);
    known_ = known_failure(comm);
  }

  /// Counts the rank's launches. In the first thread, and in all once the turn is granted.
  INLINE std::uint32_t number() const { return static_cast<std::uint32_t>(begun_ >> 32); }
  /// Of the scratch memory.
  INLINE std::uint32_t half() const { return number() % 2; }

  /// Lets the next kernel start.
  INLINE void make_way() const {
    if (threadIdx.x == 0 && is_alone()) launch_dependents();
  }

  /// For the first thread: whether no call has failed, and none runs beside this one.
  INLINE bool is_free() const {
    return is_alone() & (number() == ended_) & static_cast<bool>(known_);
  }

  /// Collective, and refused unless the first thread is `ok`. Until then a CTA must send no data.
  INLINE bool granted(bool ok = true) {
    __shared__ uint2 answer;
    if (threadIdx.x == 0) {
      answer = {number(), std::uint32_t{is_free() && ok}};
      if (UNLIKELY(!is_free())) give_up(launch_, comm_, launch_.signature);
    }
    __syncthreads();
    const uint2 heard = answer;
    begun_ = std::uint64_t{heard.x} << 32;
    return heard.y != 0;
  }

  /// Collective. Returns whether every thread succeeded.
  INLINE bool end(bool ok) const {
    if (UNLIKELY(__syncthreads_or(!ok) != 0)) return false;
    if (threadIdx.x == 0) {
      asm volatile("red.sys.global.add.u64 [%0], %1;" ::"l"(&launch_.ledger->ended), "l"(share(1))
                   : "memory");
    }
    return true;
  }

 private:
  INLINE bool is_alone() const {
    const std::uint32_t others = static_cast<std::uint32_t>(begun_) * launch_.inverse_unit;
    return others + (most_ctas - 1) <= 2 * (most_ctas - 1);
  }

  INLINE static unsigned long long share(std::uint32_t unit) {
    return blockIdx.x == 0 ? (1ULL << 32) - (gridDim.x - 1) * unit : unit;
  }

  const Launch& launch_;
  const DeviceComm& comm_;
  unsigned long long begun_ = 0;
  std::uint32_t ended_ = 0;
  Status known_;
};

}  // namespace muster::collectives
