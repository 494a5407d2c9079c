// What the ranks settle when they make an all-reduce: its options, and its kernels.
#pragma once

#include <array>
#include <cstdint>

#include "planner.hpp"

namespace muster::collectives {

struct Kernel {
  /// See find_kernel(). Both are null if this topology has no use for it.
  const void* usual = nullptr;
  const void* general = nullptr;
  std::uint32_t most_threads = 0;  ///< of either
  const void* fused = nullptr;     ///< see find_fused_kernel(). It takes max_threads

  const void* for_call(bool is_usual) const { return is_usual ? usual : general; }
};

struct Setup {
  /// Collective. When it returns, every rank has loaded all that it may launch: a lazy load could
  /// wait for a kernel that is waiting for a peer. `options` may be null.
  static Setup agree(muster_comm_t* comm, const muster_all_reduce_options_t* options);

  muster_all_reduce_options_t options;  ///< with the max_ctas that 0 came to
  Topology topology;
  int device;
  bool has_sm90_code;
  std::array<Kernel, MUSTER_ALGORITHM_HIERARCHICAL + 1> kernels;
};

}  // namespace muster::collectives
