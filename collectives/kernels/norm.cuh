// The residual and RMSNorm that may follow the sum, in the same kernel or in the next. A CTA's span
// is whole rows.
//
// Each warp takes 32 packs of a row at a time, and a row's partial sums are added in a fixed order.
// So the bits of a row depend on neither the number of rows nor the shape of the launch.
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

/// Of the longest row.
inline constexpr std::uint32_t most_pieces =
    MUSTER_MAX_HIDDEN_SIZE * sizeof(float) / pack_bytes / 32;

/// The CTA takes as many rows at a time as give each warp `width` pieces, which it keeps in
/// registers. A longer row takes several such steps, and is read back for its second pass.
template <muster_type_t type, bool usual, int width>
INLINE void normalize_rows(const Launch& launch, const Span& span, float (&squares)[most_pieces]) {
  const Norm& norm = launch.norm;
  const std::uint32_t pieces = (norm.row_bytes + 32 * pack_bytes - 1) / (32 * pack_bytes);
  const std::uint32_t reciprocal = norm.reciprocal_pieces;
  const auto row_of = [&](std::uint32_t piece) { return piece * reciprocal >> 16; };
  const std::uint32_t end = min(span.end * pack_bytes, launch.bytes);
  const std::uint32_t warps = blockDim.x / 32;
  const std::uint32_t rows = max(row_of(width * warps), 1U);
  const std::uint32_t lane = threadIdx.x % 32;

#pragma unroll 1
  for (std::uint32_t start = span.begin * pack_bytes; start < end; start += rows * norm.row_bytes) {
    // Calls `act(k, piece, row, index)` for the lane's packs of a step: `row` is where the row
    // starts.
    const auto for_each = [&](std::uint32_t step, auto act) {
#pragma unroll
      for (int k = 0; k < width; ++k) {
        const std::uint32_t piece = step + k * warps + threadIdx.x / 32;
        const std::uint32_t row = start + row_of(piece) * norm.row_bytes;
        const std::uint32_t index = (piece - row_of(piece) * pieces) * 32 + lane;
        const bool exists = row_of(piece) < rows && row < end;
        act(k, exists ? piece : most_pieces, exists && index * pack_bytes < norm.row_bytes, row,
            index);
      }
    };
    const auto load = [&](const char* memory, bool wanted, std::uint32_t index) {
      return wanted ? Source<usual>{memory, norm.row_bytes}.load(index) : Pack{};
    };
    Pack hidden[width];
    Pack other[width];

#pragma unroll 1
    for (std::uint32_t step = 0; step < rows * pieces; step += width * warps) {
      for_each(step,
               [&](int k, auto /*piece*/, bool inside, std::uint32_t row, std::uint32_t index) {
                 hidden[k] = load(launch.output.own + row, inside, index);
                 other[k] = load(norm.residual + row, inside, index);
               });
      for_each(step, [&](int k, std::uint32_t piece, bool inside, std::uint32_t row,
                         std::uint32_t index) {
        const Pack terms[] = {hidden[k], other[k]};
        hidden[k] = usual_sum(type, terms);
        other[k] = load(norm.weight, inside, index);
        if (inside)
          Target<usual>{norm.residual_output + row, norm.row_bytes}.store(index, hidden[k]);
        const Wide wide = Wide::of<type>(hidden[k]);
        float sum = 0;
#pragma unroll
        for (int i = 0; i < elements_in_pack(type); ++i)
          sum = fmaf(wide.values[i], wide.values[i], sum);
        sum = sum_over_warp(sum);
        if (lane == 0 && piece < most_pieces) squares[piece] = sum;
      });
    }
    __syncthreads();

#pragma unroll 1
    for (std::uint32_t step = 0; step < rows * pieces; step += width * warps) {
      if (__builtin_expect(pieces > width * warps, 0)) {
        for_each(step,
                 [&](int k, auto /*piece*/, bool inside, std::uint32_t row, std::uint32_t index) {
                   hidden[k] = load(norm.residual_output + row, inside, index);
                   other[k] = load(norm.weight, inside, index);
                 });
      }
      for_each(step, [&](int k, std::uint32_t piece, bool inside, std::uint32_t row,
                         std::uint32_t index) {
        const float* const partial = squares + (piece < most_pieces ? row_of(piece) * pieces : 0);
        float sum = 0;
#pragma unroll 1
        for (std::uint32_t next = lane; next < pieces; next += 32) sum += partial[next];
        const float scale =
            rsqrtf(fmaf(sum_over_warp(sum), norm.reciprocal_elements, norm.epsilon));
        const Wide wide = Wide::of<type>(hidden[k]);
        Wide scaled = Wide::of<type>(other[k]);
#pragma unroll
        for (int i = 0; i < elements_in_pack(type); ++i) scaled.values[i] *= wide.values[i] * scale;
        if (inside)
          Target<usual>{launch.output.own + row, norm.row_bytes}.store(index,
                                                                       scaled.rounded<type>());
      });
    }
    __syncthreads();
  }
}

/// Starts the loads that the norm will need first, while the reduction is in flight.
INLINE void prefetch_for_norm(const Launch& launch) {
  const std::uint32_t offset = threadIdx.x * pack_bytes;
  if (offset >= launch.norm.row_bytes) return;
  const Span span(launch);
  const char* residual = launch.norm.residual + span.begin * pack_bytes;
  asm volatile("prefetch.global.L1 [%0]; prefetch.global.L1 [%1];" ::"l"(residual + offset),
               "l"(launch.norm.weight + offset));
}

/// Collective, once the CTA sees the sums in its span of the output.
template <bool usual, int width>
INLINE void normalize(const Launch& launch, const Span& span) {
  if (launch.norm.row_bytes == 0) return;
  __shared__ float squares[most_pieces];
  with_float_type(launch.type, [&](auto type) {
    if constexpr (usual) {
      if (launch.span > blockDim.x)
        return normalize_rows<type.value, usual, width>(launch, span, squares);
    }
    normalize_rows<type.value, usual, 1>(launch, span, squares);
  });
}

}  // namespace muster::collectives
