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
  if (__builtin_expect(!status, 0)) note_failure(launch.failure, status);
  return static_cast<bool>(status);
}

INLINE Tag tag_of(std::uint64_t signature) { return Tag{static_cast<std::uint32_t>(signature)}; }

/// `known` is an earlier failure, if there is one, of which the communicator hears too. Equal
/// signatures say that two launches overlap.
ASIDE void give_up(const Launch& launch, const DeviceComm& comm, Status known,
                   std::uint64_t other) {
  note_failure(launch.failure, known
                                   ? report_mismatch(comm, tag_of(launch.signature), tag_of(other))
                                   : check_peers(Thread{}, comm));
}

/// Fetches the kernel's parameters while the kernel before it still runs, and waits for that one.
INLINE void begin_kernel(const Launch& launch, const DeviceComm& comm) {
  constexpr int words_in_line = 16;
  std::uint32_t sum = 0;
#pragma unroll
  for (int word = 0; word < int{sizeof launch / 4}; word += words_in_line) {
    sum += reinterpret_cast<const std::uint32_t*>(&launch)[word];
  }
#pragma unroll
  for (int word = 0; word < int{(sizeof comm - sizeof comm.nccl()) / 4}; word += words_in_line) {
    sum += reinterpret_cast<const std::uint32_t*>(&comm)[word];
  }
  if (sum == 1) __nanosleep(0);  // a use that no compiler drops
  wait_for_dependencies();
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
    ended_ = __ldcg(&launch.ledger->ended);
  }

  /// Collective. After a failure a launch must send nothing: `known` is known_failure(), or ok
  /// where a barrier has just looked.
  INLINE bool granted(Status known) {
    constexpr std::uint32_t refused = 2;
    __shared__ std::uint32_t answer;
    if (threadIdx.x == 0) {
      const auto number = static_cast<std::uint32_t>(begun_ >> 32);
      const std::uint32_t others = static_cast<std::uint32_t>(begun_) * launch_.inverse_unit;
      const bool ok = known && number == ended_ >> 32 && others + most_ctas <= 2 * most_ctas;
      answer = ok ? number % 2 : refused;
      if (__builtin_expect(!ok, 0)) give_up(launch_, comm_, known, launch_.signature);
    }
    __syncthreads();
    half_ = answer % 2;
    return answer != refused;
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
    return blockIdx.x == 0 ? (1ULL << 32) - (gridDim.x - 1) * unit : unit;
  }

  const Launch& launch_;
  const DeviceComm& comm_;
  unsigned long long begun_ = 0;
  unsigned long long ended_ = 0;
  std::uint32_t half_ = 0;
};

}  // namespace muster::collectives
