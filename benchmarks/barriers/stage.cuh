// For benchmarks in which every thread passes data to another rank, and checks it, in every round.
#pragma once

#include <cstdint>
#include <string>

#include "muster/muster.cuh"
#include "rig.hpp"

namespace muster::bench {

/// Muster's waits are timed with a timeout on, which NCCL's lack.
__device__ inline Timeout patience() { return Timeout::seconds(10); }

/// What such a kernel takes, whichever library it uses.
struct Stage {
  DeviceComm comm;
  ncclDevComm nccl;
  Symmetric<std::uint32_t> data;
};

/// Each thread writes to its twin in the next CTA of the next rank, so `meet` must join them all.
template <class Meet>
__device__ __forceinline__ void pass_on(const Loop& loop, const Stage& stage, Meet meet) {
  constexpr std::uint32_t most_threads = 1024;
  const int next = (stage.comm.lsa_rank() + 1) % stage.comm.lsa_size();
  std::uint32_t* const to =
      stage.data.peer(next) + 2 * most_threads * ((blockIdx.x + 1) % gridDim.x) + threadIdx.x;
  const std::uint32_t* const from =
      stage.data.local() + 2 * most_threads * blockIdx.x + threadIdx.x;
  bool wrong = false;
#pragma unroll 1
  for (std::uint32_t round = 1; round <= loop.rounds; ++round) {
    to[round % 2 * most_threads] = round;
    if (!meet()) {
      wrong = true;
      break;
    }
    wrong |= from[round % 2 * most_threads] != round;
  }
  if (wrong) *loop.faults = 1;
}

/// Owns a Stage's memory.
class Staging {
 public:
  explicit Staging(Rig& rig) : rig_(rig), data_(rig.comm.allocate<std::uint32_t>(1 << 18)) {}

  Stage stage() const { return {rig_.comm.device(), rig_.nccl, data_.device()}; }

  template <class Argument>
  void add(Figure figure, void (*kernel)(Loop, Argument), Shape shape, Argument argument) const {
    rig_.add(std::move(figure), {kernel, nullptr}, shape, argument);
  }
  void add(Figure figure, void (*kernel)(Loop, Stage), Shape shape) const {
    add(std::move(figure), kernel, shape, stage());
  }

 private:
  Rig& rig_;
  Buffer<std::uint32_t> data_;
};

}  // namespace muster::bench
