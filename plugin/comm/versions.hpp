// NCCL's version codes.
#pragma once

#include <nccl.h>

#include <string>

#include "error.hpp"

namespace muster::host {

inline constexpr int oldest_nccl = NCCL_VERSION(2, 30, 7);

/// As "2.30.7".
inline std::string dotted(int version) {
  return join(version / 10000, ".", version / 100 % 100, ".", version % 100);
}

}  // namespace muster::host
