#include "kernels/kernels.hpp"

namespace muster::collectives {

const void* find_kernel(muster_algorithm_t algorithm, int lsa_size) {
  switch (algorithm) {
    case MUSTER_ALGORITHM_ONE_SHOT:
    case MUSTER_ALGORITHM_PULL_ONE_SHOT:
      return find_one_shot_kernel(algorithm, lsa_size);
    case MUSTER_ALGORITHM_TWO_SHOT:
    case MUSTER_ALGORITHM_PULL_TWO_SHOT:
      return find_two_shot_kernel(algorithm, lsa_size);
    case MUSTER_ALGORITHM_MULTIMEM:
      return find_multimem_kernel();
    case MUSTER_ALGORITHM_HIERARCHICAL:
      return find_hierarchical_kernel();
    default:
      return find_fenced_kernel(algorithm, lsa_size);
  }
}

const void* find_fused_kernel(muster_algorithm_t algorithm, int lsa_size) {
  if (algorithm == MUSTER_ALGORITHM_ONE_SHOT) return find_one_shot_norm_kernel(lsa_size);
  return algorithm == MUSTER_ALGORITHM_STAGED ? find_staged_norm_kernel(lsa_size) : nullptr;
}

}  // namespace muster::collectives
