#pragma once

#include "loop.h"

namespace muster::bench {

/// Runs `meet`, which returns whether it succeeded, as struct Loop describes. `checks` is true in
/// one thread of the coop.
template <bool checked, class Meet>
__device__ __forceinline__ void run_loop(const Loop& loop, bool checks, Meet meet) {
#pragma unroll 1
  for (uint32_t round = 1; round <= loop.rounds; ++round) {
    const uint32_t word = 2 * blockIdx.x + round % 2;
    if (checked && checks) loop.outgoing[word] = round;
    if (!meet() || (checked && checks && loop.incoming[word] != round)) {
      *loop.faults = 1;
      if (!checked) return;
    }
  }
}

}  // namespace muster::bench
