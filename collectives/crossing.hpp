// Where one algorithm should give way to another, from their times. No CUDA call here.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace muster::collectives {

/// The largest message for the algorithm with the times `small`. The sizes double, and the times
/// are positive. It loses the least over all sizes, so one noisy time cannot move it far.
std::size_t find_crossing(std::span<const std::size_t> sizes, std::span<const std::int64_t> small,
                          std::span<const std::int64_t> large);

}  // namespace muster::collectives
