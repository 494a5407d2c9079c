// The residual and RMSNorm that may follow the sum, in the same kernel or in the next.
//
// A warp takes a piece of 32 packs of a row, and the pieces' sums of squares are added in a fixed
// order. So the bits of a row depend on neither the number of rows nor the shape of the launch.
#pragma once

#include <cstdint>

#include "kernels/total.cuh"

namespace muster::collectives {

INLINE float sum_over_warp(float value) {
#pragma unroll
  for (int distance = 16; distance > 0; distance /= 2)
    value += __shfl_xor_sync(~0U, value, distance);
  return value;
}

/// Collective over a warp, whose lanes beyond the row pass zeros. Adds the residual to `sum`, and
/// leaves the sum of the piece's squares in `squares`.
template <muster_type_t type>
INLINE Pack add_residual(Pack sum, Pack residual, float& squares) {
  const Pack terms[] = {sum, residual};
  const Pack hidden = usual_sum<type>(terms);
  const Wide wide = Wide::of<type>(hidden);
  float own = 0;
#pragma unroll
  for (int i = 0; i < elements_in_pack(type); ++i) own = fmaf(wide.values[i], wide.values[i], own);
  squares = sum_over_warp(own);
  return hidden;
}

/// Collective over a warp: one over a row's root mean square. A row has at most `most` pieces.
template <int most>
INLINE float scale_of(const Norm& norm, const float* squares) {
  float sum = 0;
#pragma unroll
  for (std::uint32_t first = 0; first < most; first += 32) {
    const std::uint32_t piece = first + threadIdx.x % 32;
    sum += piece * 32 * pack_bytes < norm.row_bytes ? squares[piece] : 0;
  }
  return rsqrtf(fmaf(sum_over_warp(sum), norm.reciprocal_elements, norm.epsilon));
}

template <muster_type_t type>
INLINE Pack scaled(Pack hidden, Pack weight, float scale) {
  const Wide wide = Wide::of<type>(hidden);
  Wide product = Wide::of<type>(weight);
#pragma unroll
  for (int i = 0; i < elements_in_pack(type); ++i) product.values[i] *= wide.values[i] * scale;
  return product.rounded<type>();
}

}  // namespace muster::collectives
