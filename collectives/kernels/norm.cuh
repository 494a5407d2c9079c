// The residual and RMSNorm that may follow the sum, in the same kernel or in the next.
//
// A warp takes a piece of 32 packs of a row, and the pieces' sums of squares are added in a fixed
// order. So the bits of a row depend on neither the number of rows nor the shape of the launch.
#pragma once

#include <cstdint>
#include <cuda/std/bit>
#include <type_traits>

#include "kernels/total.cuh"
#include "muster/dependent_launch.cuh"

namespace muster::collectives {

INLINE float sum_over_warp(float value) {
#pragma unroll
  for (int distance = 16; distance > 0; distance /= 2)
    value += __shfl_xor_sync(~0U, value, distance);
  return value;
}

/// For two terms, adding halves gives the bits that adding floats and rounding would.
template <muster_type_t type>
INLINE std::uint32_t add_words(std::uint32_t a, std::uint32_t b) {
  using cuda::std::bit_cast;
  if constexpr (type == MUSTER_TYPE_FLOAT32) {
    return __float_as_uint(__uint_as_float(a) + __uint_as_float(b));
  } else {
    constexpr bool half = type == MUSTER_TYPE_FLOAT16;
    using Pair = std::conditional_t<half, __half2, __nv_bfloat162>;
    using Raw = std::conditional_t<half, __half2_raw, __nv_bfloat162_raw>;
    return bit_cast<std::uint32_t>(Raw(Pair(bit_cast<Raw>(a)) + Pair(bit_cast<Raw>(b))));
  }
}

/// Collective over a warp, whose lanes beyond the row pass zeros. Adds the residual to `sum`, and
/// leaves the sum of the piece's squares in `squares`.
template <muster_type_t type>
INLINE Pack add_residual(Pack sum, Pack residual, float& squares) {
  const Pack hidden{add_words<type>(sum.x, residual.x), add_words<type>(sum.y, residual.y),
                    add_words<type>(sum.z, residual.z), add_words<type>(sum.w, residual.w)};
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

/// Collective, for the usual call: normalises the CTA's span, whose pack `index` it finds summed in
/// the copy `sums(index)` of the message. It keeps so many `rows` in registers, each of which takes
/// it `passes`. With fewer than four packs for each thread, that must be the whole span.
///
/// A norm that `follows` the kernel that sums waits for it here, with the residual and the weight
/// already in flight. That kernel writes neither, and lets this one start only once all earlier
/// ones have ended. Those loads pass by the SM's cache, which only the wait makes fresh.
template <muster_type_t type, int passes, int rows, bool follows = false, class Sums>
INLINE void normalize_span(const Launch& launch, Sums sums) {
  constexpr int most_warps = max_threads / 32;
  __shared__ float squares[rows * passes * most_warps];
  const Norm& norm = launch.norm;
  const Span span(launch);
  const std::uint32_t row_packs = norm.row_bytes / pack_bytes;
  Pack* const output = packs_of(launch.output, 0);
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
    const auto load_operand = [&](bool wanted, const void* packs, std::uint32_t index) {
      if (!follows) return load(wanted, packs, index);
      return wanted ? __ldcg(static_cast<const Pack*>(packs) + index) : Pack{};
    };
    Pack hidden[rows * passes];
    Pack other[rows * passes];
    Pack weights[passes];
    for_each([&](int item, bool inside, std::uint32_t column, std::uint32_t index) {
      if (!follows) hidden[item] = load(inside, sums(index), index);
      other[item] = load_operand(inside, norm.residual, index);
      if (item < passes && passes < 4) weights[item] = load_operand(inside, norm.weight, column);
    });
    if constexpr (follows) {
      wait_for_dependencies();
      launch_dependents();
      for_each([&](int item, bool inside, std::uint32_t /*column*/, std::uint32_t index) {
        hidden[item] = load(inside, sums(index), index);
      });
    }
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

}  // namespace muster::collectives
