// Each file's kernels, for find_kernel() and find_fused_kernel().
#pragma once

#include <type_traits>

#include "launch.hpp"

namespace muster::collectives {

const void* find_one_shot_kernel(muster_algorithm_t algorithm, int lsa_size);
const void* find_two_shot_kernel(muster_algorithm_t algorithm, int lsa_size);
const void* find_fenced_kernel(muster_algorithm_t algorithm, int lsa_size);
const void* find_one_shot_norm_kernel(int lsa_size);
const void* find_staged_norm_kernel(int lsa_size);
const void* find_multimem_kernel();
const void* find_hierarchical_kernel();

using KernelPointer = void (*)(Launch, DeviceComm);

/// Returns `pick(most)` for the Ranks<most> that serves the team.
template <class Pick>
const void* for_team(int lsa_size, Pick pick) {
  if (lsa_size == 2) return reinterpret_cast<const void*>(pick(std::integral_constant<int, 2>{}));
  if (lsa_size == 4) return reinterpret_cast<const void*>(pick(std::integral_constant<int, 4>{}));
  if (lsa_size == 8) return reinterpret_cast<const void*>(pick(std::integral_constant<int, 8>{}));
  return reinterpret_cast<const void*>(pick(std::integral_constant<int, any_team>{}));
}

}  // namespace muster::collectives

/// A kernel lets the next one start early, so it keeps to half of an SM.
#define ALL_REDUCE_KERNEL(name, threads)        \
  __global__ void __launch_bounds__(threads, 2) \
      name(const __grid_constant__ Launch launch, const __grid_constant__ DeviceComm comm)
