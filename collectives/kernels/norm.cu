// The norm as a kernel of its own, after the one that leaves the sums in the output.
#include "kernels/kernels.hpp"
#include "kernels/norm.cuh"
#include "kernels/turn.cuh"
#include "muster/dependent_launch.cuh"

namespace muster::collectives {
namespace {

constexpr int most_pieces = MUSTER_MAX_HIDDEN_SIZE * sizeof(float) / pack_bytes / 32;

#define NORM_KERNEL(name) \
  __global__ void __launch_bounds__(max_threads, 2) name(const __grid_constant__ Launch launch)

template <muster_type_t type, int passes, int rows>
NORM_KERNEL(normalize_usual) {
  prefetch(launch);
  normalize_span<type, passes, rows, /*follows=*/true>(
      launch, [&](std::uint32_t /*index*/) { return launch.output.own; });
}

/// Any call. The CTA takes one row at a time, and reads it back for its second pass.
template <muster_type_t type>
NORM_KERNEL(normalize_any) {
  __shared__ float squares[most_pieces];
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
  switch (shape.passes) {
    case 1:
      return shape.rows == 1   ? normalize_usual<type, 1, 1>
             : shape.rows == 2 ? normalize_usual<type, 1, 2>
                               : normalize_usual<type, 1, 4>;
    case 2:
      return shape.rows == 1 ? normalize_usual<type, 2, 1> : normalize_usual<type, 2, 2>;
    case 4:
      return normalize_usual<type, 4, 1>;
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
