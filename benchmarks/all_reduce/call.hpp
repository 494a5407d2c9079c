// What every contender is asked to do, and what one is.
#pragma once

#include <cuda_bf16.h>

#include <compare>
#include <cstddef>
#include <functional>
#include <string>

namespace muster::bench {

using Element = __nv_bfloat16;

inline constexpr int hidden_size = 4096;
inline constexpr std::size_t row_bytes = hidden_size * sizeof(Element);
inline constexpr int most_rows = 1024;
inline constexpr std::size_t most_elements = std::size_t{most_rows} * hidden_size;
inline constexpr float epsilon = 1e-6F;

/// Where a contender finds its data. None of the arrays overlap.
struct Operands {
  Element* input;
  Element* output;
  /// The rest are null without a norm.
  Element* residual;
  Element* residual_output;
  Element* weight;

  bool has_norm() const { return residual != nullptr; }
  auto operator<=>(const Operands&) const = default;
};

struct Contender {
  std::string variant;
  Operands operands;
  std::function<void(int rows)> enqueue;
  int fewest_rows = 1;
  int row_limit = most_rows;
};

}  // namespace muster::bench
