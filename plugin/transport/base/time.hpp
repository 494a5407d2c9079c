#pragma once

#include <chrono>
#include <string>

#include "base/error.hpp"

namespace muster::transport {

using Clock = std::chrono::steady_clock;
using Duration = Clock::duration;

/// Longer than any job, and short enough to add to the present.
inline constexpr Duration never = std::chrono::years(100);

inline std::string to_text(Duration duration) {
  return concat(std::chrono::duration<double>(duration).count(), " s");
}

}  // namespace muster::transport
