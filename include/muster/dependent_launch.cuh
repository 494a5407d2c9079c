// Programmatic dependent launch: a kernel starts while the one before it in the stream still runs.
#pragma once

#include "muster/detail/ptx.cuh"

#include "muster/detail/prologue.hpp"

namespace muster {

/// Whether the two calls below do anything in the code being compiled: from sm_90 on.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
inline constexpr bool dependent_launch_enabled = true;
#else
inline constexpr bool dependent_launch_enabled = false;
#endif

/// Lets the next kernel in the stream start, if it was launched to allow that. Orders no memory.
MUSTER_DEVICE void launch_dependents() { detail::grid_launch_dependents(); }

/// Returns once the kernel before this one has ended and its writes are visible. Call it before
/// opening a barrier index that the earlier kernel uses.
MUSTER_DEVICE void wait_for_dependencies() { detail::Gpu::await_earlier_kernels(); }

}  // namespace muster

#include "muster/detail/epilogue.hpp"
