// How every kernel begins and ends.
#pragma once

#include <cstddef>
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

/// Fetches the first bytes of a parameter into both of the caches that serve constants: one for
/// fixed addresses, and one for computed ones. It pays where the kernel before this one runs long
/// enough.
template <class Parameter>
INLINE void prefetch(const Parameter& parameter, int bytes) {
  const auto* words = reinterpret_cast<const std::uint32_t*>(&parameter);
  std::uint32_t sum = 0;
#pragma unroll
  for (int word = 0; word < bytes / 4; word += 16) sum += words[word + threadIdx.y] ^ words[word];
  if (sum == 1) __nanosleep(0);  // a use that no compiler drops
}

INLINE void prefetch(const Launch& launch) { prefetch(launch, offsetof(Launch, timeout)); }
INLINE void prefetch(const DeviceComm& comm) { prefetch(comm, sizeof comm - sizeof comm.nccl()); }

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
  /// Returns once the kernel before this one has ended. Two warps share the work, if there are two.
  INLINE Turn(const Launch& launch, const DeviceComm& comm) : launch_(launch), comm_(comm) {
    if (threadIdx.x == 0) begun_ = atomicAdd(of_thread(&launch.ledger->begun), share(launch.unit));
    // This look may be a whole kernel old. That is enough to write to the peers' scratch memory,
    // since the ledger shows whether this rank has left any of its own in use.
    if (threadIdx.x == blockDim.x - 1) known_ = known_failure(comm);
    wait_for_dependencies();
  }

  /// Counts the rank's launches. In the first thread, and in all once the turn is granted.
  INLINE std::uint32_t number() const { return static_cast<std::uint32_t>(begun_ >> 32); }
  /// Of the scratch memory.
  INLINE std::uint32_t half() const { return number() % 2; }

  /// Asks whether the CTA may go on, and may let the next kernel start. Loads before this call run
  /// beside its own.
  INLINE void ask(bool makes_way = true) const {
    if (threadIdx.x == 0) {
      if (makes_way && is_alone()) launch_dependents();
      answer().claim = {number(), std::uint32_t{!is_alone()}};
    }
    if (threadIdx.x == blockDim.x - 1) answer().state = {ended(), known_.bits()};
  }

  /// For the first thread: whether no other launch's shares lie among this one's.
  INLINE bool is_alone() const {
    const std::uint32_t others = static_cast<std::uint32_t>(begun_) * launch_.inverse_unit;
    return others + (most_ctas - 1) <= 2 * (most_ctas - 1);
  }
  /// For the first thread: whether, besides, every earlier launch has ended.
  INLINE bool is_free() const { return is_alone() && number() == ended(); }
  /// For the first thread, between ask() and granted(): the CTA has failed, and has said why.
  INLINE void withdraw() const { answer().claim.y = withdrawn; }

  /// Collective. After a failure, or beside another launch, a CTA must send no data.
  INLINE bool granted() {
    __syncthreads();
    const auto [claim, state] = answer();
    if (UNLIKELY(((claim.x ^ state.x) | claim.y | state.y) != 0)) {
      if (threadIdx.x == 0 && claim.y != withdrawn) give_up(launch_, comm_, launch_.signature);
      return false;
    }
    begun_ = std::uint64_t{claim.x} << 32;
    return true;
  }

  /// Collective. Returns whether every thread succeeded.
  INLINE bool end(bool ok) const {
    if (UNLIKELY(__syncthreads_or(!ok) != 0)) return false;
    if (threadIdx.x == 0) atomicAdd(of_thread(&launch_.ledger->ended), share(1));
    return true;
  }

 private:
  struct alignas(16) Answer {
    uint2 claim;  ///< the launch's number, and 0 if it is_alone()
    uint2 state;  ///< how many launches have ended, and a failure's bits
  };
  static constexpr std::uint32_t withdrawn = 2;

  INLINE static Answer& answer() {
    __shared__ Answer shared;
    return shared;
  }

  INLINE std::uint32_t ended() const {
    return __ldcg(reinterpret_cast<const std::uint32_t*>(&launch_.ledger->ended) + 1);
  }

  /// The same address. Where lanes may differ, ptxas does not first sum over the warp and wait.
  INLINE static unsigned long long* of_thread(unsigned long long* word) {
    return word + threadIdx.y;
  }

  INLINE static unsigned long long share(std::uint32_t unit) {
    return blockIdx.x == 0 ? (1ULL << 32) - (gridDim.x - 1) * unit : unit;
  }

  const Launch& launch_;
  const DeviceComm& comm_;
  unsigned long long begun_ = 0;
  Status known_;
};

}  // namespace muster::collectives
