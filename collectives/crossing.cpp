#include "crossing.hpp"

#include <cmath>

namespace muster::collectives {

std::size_t find_crossing(std::span<const std::size_t> sizes, std::span<const std::int64_t> small,
                          std::span<const std::int64_t> large) {
  std::size_t crossing = sizes.front() / 2;
  double gain = 0;
  double most_gain = 0;
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    gain += std::log(static_cast<double>(large[i]) / static_cast<double>(small[i]));
    if (gain <= most_gain) continue;
    most_gain = gain;
    // Half way to the size at which it lost, if there is one.
    crossing = i + 1 < sizes.size() ? sizes[i] + sizes[i] / 2 : sizes[i];
  }
  return crossing;
}

}  // namespace muster::collectives
