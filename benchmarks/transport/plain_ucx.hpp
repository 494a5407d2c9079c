// The transport's yardstick: UCX on its own, between host buffers.
#pragma once

#include <cstddef>
#include <vector>

#include "support/job.hpp"

namespace muster::bench {

/// Collective: samples of the GB/s at which rank 0 sends `count` messages of `size` bytes to rank
/// 1, on the path that the transport's settings choose. Checks the data.
std::vector<double> plain_ucx_bandwidth(const Job& job, std::size_t size, int count);

}  // namespace muster::bench
