// The norm as a kernel of its own, after the one that leaves the sums in the output.
#include "kernels/kernels.hpp"
#include "kernels/norm.cuh"
#include "muster/dependent_launch.cuh"

namespace muster::collectives {
namespace {

constexpr int most_warps = max_threads / 32;
constexpr int most_pieces = MUSTER_MAX_HIDDEN_SIZE * sizeof(float) / pack_bytes / 32;

__shared__ float squares[most_pieces];

#define NORM_KERNEL(name) \
  __global__ void __launch_bounds__(max_threads, 2) name(const __grid_constant__ Launch launch)

/// The usual call. The CTA keeps so many `rows` in registers, each of which takes it `passes`.
template <muster_type_t type, int passes, int rows>
NORM_KERNEL(normalize_in_registers) {
  const Norm& norm = launch.norm;
  const Span span(launch);
  const std::uint32_t row_packs = norm.row_bytes / pack_bytes;
  Pack* const output = packs_of(launch.output, 0);
  wait_for_dependencies();
  launch_dependents();
  std::uint32_t start = span.begin;
#pragma unroll 1
  do {
    const auto for_each = [&](auto act) {
#pragma unroll
      for (int item = 0; item < rows * passes; ++item) {
        const std::uint32_t column = item % passes * blockDim.x + threadIdx.x;
        const std::uint32_t index = start + item / passes * row_packs + column;
        act(item, column < row_packs && index < span.end, column, index);
      }
    };
    const auto squares_of = [](int item) { return squares + item / passes * passes * most_warps; };
    const auto load = [](bool wanted, const void* packs, std::uint32_t index) {
      return wanted ? static_cast<const Pack*>(packs)[index] : Pack{};
    };
    Pack hidden[rows * passes];
    Pack other[rows * passes];
    Pack weights[passes];
    for_each([&](int item, bool inside, std::uint32_t column, std::uint32_t index) {
      hidden[item] = load(inside, output, index);
      other[item] = load(inside, norm.residual, index);
      if (item < passes && passes < 4) weights[item] = load(inside, norm.weight, column);
    });
    for_each([&](int item, bool inside, std::uint32_t column, std::uint32_t index) {
      hidden[item] = add_residual<type>(hidden[item], other[item], squares_of(item)[column / 32]);
      if (passes == 4) weights[item] = load(inside, norm.weight, column);  // no registers before
      if (inside) reinterpret_cast<Pack*>(norm.residual_output)[index] = hidden[item];
    });
    __syncthreads();
    float scale = 0;
    for_each([&](int item, bool inside, std::uint32_t /*column*/, std::uint32_t index) {
      if (item % passes == 0) scale = scale_of<passes * most_warps>(norm, squares_of(item));
      if (inside) output[index] = scaled<type>(hidden[item], weights[item % passes], scale);
    });
    start += rows * row_packs;
    if (start >= span.end) return;
    __syncthreads();
  } while (rows * passes == 4);
}

/// Any call. The CTA takes one row at a time, and reads it back for its second pass.
template <muster_type_t type>
NORM_KERNEL(normalize_any) {
  const Norm& norm = launch.norm;
  const Span span(launch);
  const std::uint32_t end = min(span.end * pack_bytes, launch.bytes);
  const std::uint32_t row_packs = (norm.row_bytes + pack_bytes - 1) / pack_bytes;
  const auto load = [&](const char* row, std::uint32_t column) {
    return column < row_packs ? Source<false>{row, norm.row_bytes}.load(column) : Pack{};
  };
  const auto store = [&](char* row, std::uint32_t column, Pack pack) {
    if (column < row_packs) Target<false>{row, norm.row_bytes}.store(column, pack);
  };
  wait_for_dependencies();
  launch_dependents();
#pragma unroll 1
  for (std::uint32_t row = span.begin * pack_bytes; row < end; row += norm.row_bytes) {
    char* const output = launch.output.own + row;
    char* const hidden = norm.residual_output + row;
#pragma unroll 1
    for (std::uint32_t column = threadIdx.x; column / 32 * 32 < row_packs; column += blockDim.x) {
      store(hidden, column,
            add_residual<type>(load(output, column), load(norm.residual + row, column),
                               squares[column / 32]));
    }
    __syncthreads();
    const float scale = scale_of<most_pieces>(norm, squares);
#pragma unroll 1
    for (std::uint32_t column = threadIdx.x; column < row_packs; column += blockDim.x)
      store(output, column, scaled<type>(load(hidden, column), load(norm.weight, column), scale));
    __syncthreads();
  }
}

template <muster_type_t type>
auto kernel_for(NormShape shape) -> void (*)(Launch) {
  const bool one = shape.one_row;
  switch (shape.passes) {
    case 1:
      return one ? normalize_in_registers<type, 1, 1> : normalize_in_registers<type, 1, 4>;
    case 2:
      return one ? normalize_in_registers<type, 2, 1> : normalize_in_registers<type, 2, 2>;
    case 4:
      return normalize_in_registers<type, 4, 1>;
    default:
      return normalize_any<type>;
  }
}

}  // namespace

const void* find_norm_kernel(muster_type_t type, NormShape shape) {
  return reinterpret_cast<const void*>(
      type == MUSTER_TYPE_BFLOAT16  ? kernel_for<MUSTER_TYPE_BFLOAT16>(shape)
      : type == MUSTER_TYPE_FLOAT16 ? kernel_for<MUSTER_TYPE_FLOAT16>(shape)
                                    : kernel_for<MUSTER_TYPE_FLOAT32>(shape));
}

}  // namespace muster::collectives
