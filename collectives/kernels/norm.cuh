// The residual and RMSNorm that may follow any algorithm, in the same CTA: its span is whole rows.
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

/// Enough for the longest row. So many pieces also stay in the L1 cache between the two passes.
inline constexpr std::uint32_t most_pieces =
    MUSTER_MAX_HIDDEN_SIZE * sizeof(float) / pack_bytes / 32;

template <muster_type_t type>
INLINE void normalize_rows(const Launch& launch, float (&squares)[most_pieces]) {
  const Norm& norm = launch.norm;
  const Span span(launch);
  const std::uint32_t pieces = (norm.row_bytes + 32 * pack_bytes - 1) / (32 * pack_bytes);
  const std::uint32_t end = min(span.end * pack_bytes, launch.bytes);
  const std::uint32_t group = most_pieces / pieces * norm.row_bytes;
  const std::uint32_t lane = threadIdx.x % 32;
  const Source weight{norm.weight, norm.row_bytes};

#pragma unroll 1
  for (std::uint32_t start = span.begin * pack_bytes; start < end; start += group) {
    // Calls `act` with each of this warp's pieces: where its row starts, and the lane's pack of it.
    const auto for_each_piece = [&](auto act) {
      std::uint32_t row = start;
      std::uint32_t first = 0;
#pragma unroll 1
      for (std::uint32_t piece = threadIdx.x / 32;; piece += blockDim.x / 32) {
        for (; piece >= first + pieces; first += pieces) row += norm.row_bytes;
        if (row >= min(start + group, end)) return;
        const std::uint32_t index = (piece - first) * 32 + lane;
        const Pack sum = Source{launch.output.own + row, norm.row_bytes}.load(index);
        const Wide residual =
            Wide::of<type>(Source{norm.residual + row, norm.row_bytes}.load(index));
        Wide hidden = Wide::of<type>(sum);
#pragma unroll
        for (int i = 0; i < elements_in_pack(type); ++i) hidden.values[i] += residual.values[i];
        act(piece, first, row, index, hidden.rounded<type>());
      }
    };

    for_each_piece(
        [&](std::uint32_t piece, auto /*first*/, auto /*row*/, auto /*index*/, Pack rounded) {
          const Wide hidden = Wide::of<type>(rounded);
          float sum = 0;
#pragma unroll
          for (int i = 0; i < elements_in_pack(type); ++i)
            sum = fmaf(hidden.values[i], hidden.values[i], sum);
          sum = sum_over_warp(sum);
          if (lane == 0) squares[piece] = sum;
        });
    __syncthreads();

    for_each_piece([&](auto /*piece*/, std::uint32_t first, std::uint32_t row, std::uint32_t index,
                       Pack rounded) {
      Wide scaled = Wide::of<type>(weight.load(index));
      float sum = 0;
#pragma unroll 1
      for (std::uint32_t piece = lane; piece < pieces; piece += 32) sum += squares[first + piece];
      const auto elements =
          static_cast<float>(norm.row_bytes / (pack_bytes / elements_in_pack(type)));
      const float scale = rsqrtf(__fdividef(sum_over_warp(sum), elements) + norm.epsilon);
      const Wide hidden = Wide::of<type>(rounded);
#pragma unroll
      for (int i = 0; i < elements_in_pack(type); ++i) scaled.values[i] *= hidden.values[i] * scale;
      Target{norm.residual_output + row, norm.row_bytes}.store(index, rounded);
      Target{launch.output.own + row, norm.row_bytes}.store(index, scaled.rounded<type>());
    });
    if (start + group < end) __syncthreads();
  }
}

/// Starts the loads that the norm will need first, while the reduction is in flight.
INLINE void prefetch_for_norm(const Launch& launch) {
  const std::uint32_t offset = threadIdx.x * pack_bytes;
  if (offset >= launch.norm.row_bytes) return;
  const char* residual = launch.norm.residual + Span(launch).begin * pack_bytes;
  asm volatile("prefetch.global.L1 [%0]; prefetch.global.L1 [%1];" ::"l"(residual + offset),
               "l"(launch.norm.weight + offset));
}

/// Collective, once the CTA sees the sums in its span of the output.
INLINE void normalize(const Launch& launch) {
  if (launch.norm.row_bytes == 0) return;
  __shared__ float squares[most_pieces];
  with_float_type(launch.type, [&](auto type) { normalize_rows<type.value>(launch, squares); });
}

}  // namespace muster::collectives
