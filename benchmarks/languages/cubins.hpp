// What compile_kernels.py writes.
#pragma once

#include <string_view>
#include <vector>

namespace muster::bench {

/// An image that holds one kernel.
struct Cubin {
  std::string_view language;
  int architecture;
  int threads;  ///< 0 where the kernel serves any block
  bool checked;
  const void* image;
};

extern const std::vector<Cubin> python_cubins;

}  // namespace muster::bench
