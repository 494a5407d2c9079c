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
    if (threadIdx.x == 0) begun_ = atomicAdd(of_thread(&launch.ledger->begun), share(launch.unit));
    wait_for_dependencies();
  }

  /// Counts the rank's launches. In the first thread, and in all once the turn is granted.
  INLINE std::uint32_t number() const { return static_cast<std::uint32_t>(begun_ >> 32); }
  /// Of the scratch memory.
  INLINE std::uint32_t half() const { return number() % 2; }

  /// Asks whether the CTA may go on, and may let the next kernel start. Loads before this call run
  /// beside its own.
  INLINE void ask(bool makes_way = true) {
    if (threadIdx.x == 0) {
      ended_ = __ldcg(reinterpret_cast<const std::uint32_t*>(&launch_.ledger->ended) + 1);
      if (makes_way && is_alone()) launch_dependents();
    }
    __syncwarp();  // or the next kernel would wait for that load
  }

  /// For the first thread: whether the rank's earlier launches have all ended well.
  INLINE bool is_free() const { return is_alone() && number() == ended_; }

  /// Collective, and refused unless every thread is `ok`. Until then a CTA must send no data.
  INLINE bool granted(bool ok = true) {
    __shared__ std::uint32_t shared_number;
    if (threadIdx.x == 0) shared_number = number();
    // Another warp, if there is one, looks for a peer's failure.
    const bool hindered = (threadIdx.x == blockDim.x - 1 && !known_failure(comm_)) ||
                          (threadIdx.x == 0 && !is_free());
    if (UNLIKELY(__syncthreads_or(hindered || !ok) != 0)) {
      if (hindered) give_up(launch_, comm_, launch_.signature);
      return false;
    }
    begun_ = std::uint64_t{shared_number} << 32;
    return true;
  }

  /// Collective. Returns whether every thread succeeded.
  INLINE bool end(bool ok) const {
    if (UNLIKELY(__syncthreads_or(!ok) != 0)) return false;
    if (threadIdx.x == 0) atomicAdd(of_thread(&launch_.ledger->ended), share(1));
    return true;
  }

 private:
  /// The same address. Where lanes may differ, ptxas does not first sum over the warp and wait.
  INLINE static unsigned long long* of_thread(unsigned long long* word) {
    return word + threadIdx.y;
  }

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
};

}  // namespace muster::collectives
