// The benchmark's own kernels: its data, the check of a result, and the floor.
#pragma once

#include <cstddef>
#include <cstdint>

#include "muster/device_comm.hpp"

namespace muster::bench {

/// Pseudo-random integers that differ by rank and seed. Their sum is exact in any order.
void fill(cudaStream_t stream, float* input, std::size_t count, int rank, unsigned seed);

/// Waits for the stream, and says whether `output` is the sum of what fill() gave the ranks.
bool is_sum(cudaStream_t stream, const float* output, std::size_t count, int ranks, unsigned seed);

/// A launch and one flight: a warp's barrier with no ordering and no data.
void meet(cudaStream_t stream, const DeviceComm& comm, std::uint32_t barrier);

/// Copies on as many CTAs as the bytes can use, rounded up to 16.
void copy(cudaStream_t stream, void* target, const void* source, std::size_t bytes);

}  // namespace muster::bench
