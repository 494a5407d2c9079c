#include <algorithm>

#include "kernels.hpp"
#include "muster/dependent_launch.cuh"

namespace muster::bench {
namespace {

/// A CTA takes a row, and a thread 16 bytes of it.
struct alignas(16) Pack {
  static constexpr int size = 8;
  Element values[size];
};
constexpr int threads = hidden_size / Pack::size;
constexpr int warps = threads / 32;

__device__ int mismatch;

__device__ Pack& pack_of(Element* array, int row) {
  return reinterpret_cast<Pack*>(array)[row * threads + threadIdx.x];
}

__device__ float warp_sum(float value) {
  for (int lanes = 16; lanes > 0; lanes /= 2) value += __shfl_xor_sync(~0U, value, lanes);
  return value;
}

__device__ float scale_of(float squares) { return rsqrtf(squares / hidden_size + epsilon); }

/// The data of element `i` of the calling thread's pack. bfloat16 has every integer up to 256.
struct Data {
  int ranks;
  unsigned seed;

  __device__ float input(int i, int rank) const {
    return integer(blockIdx.x, i, rank, max(1, 128 / ranks));
  }
  __device__ float residual(int i) const { return integer(blockIdx.x, i, ranks, 64); }
  __device__ float weight(int i) const { return 1 + integer(0, i, ranks + 1, 32) / 64; }

  __device__ float integer(unsigned row, int i, unsigned series, int limit) const {
    unsigned bits = (row * threads + threadIdx.x) * Pack::size + i;
    bits = (bits + seed * 0x85EBCA6B + series * 0xC2B2AE35) * 0x9E3779B1;
    bits = (bits ^ bits >> 15) * 0x9E3779B1;
    return static_cast<float>(static_cast<int>(bits >> 8) % (2 * limit + 1) - limit);
  }
};

__global__ void __launch_bounds__(threads) prepare_kernel(Operands operands, Data data, int rank) {
  const auto fill = [](Element* array, auto value) {
    Pack pack;
    for (int i = 0; i < Pack::size; ++i) pack.values[i] = value(i);
    if (array != nullptr) pack_of(array, blockIdx.x) = pack;
  };
  fill(operands.input, [&](int i) { return data.input(i, rank); });
  fill(operands.residual, [&](int i) { return data.residual(i); });
  if (blockIdx.x == 0) fill(operands.weight, [&](int i) { return data.weight(i); });
  fill(operands.output, [](int) { return NAN; });
  fill(operands.residual_output, [](int) { return NAN; });
}

__global__ void __launch_bounds__(threads) check_kernel(Operands operands, Data data, bool norm) {
  __shared__ float squares;
  if (threadIdx.x == 0) squares = 0;
  __syncthreads();
  const Pack exact = pack_of(norm ? operands.residual_output : operands.output, blockIdx.x);
  float sums[Pack::size];
  float own_squares = 0;
  for (int i = 0; i < Pack::size; ++i) {
    sums[i] = norm ? data.residual(i) : 0;
    for (int rank = 0; rank < data.ranks; ++rank) sums[i] += data.input(i, rank);
    if (static_cast<float>(exact.values[i]) != sums[i]) mismatch = 1;
    own_squares += sums[i] * sums[i];
  }
  if (!norm) return;
  own_squares = warp_sum(own_squares);
  if (threadIdx.x % 32 == 0) atomicAdd(&squares, own_squares);
  __syncthreads();
  const Pack output = pack_of(operands.output, blockIdx.x);
  for (int i = 0; i < Pack::size; ++i) {
    const float expected = sums[i] * scale_of(squares) * data.weight(i);
    const float error = fabsf(static_cast<float>(output.values[i]) - expected);
    if (!(error <= fabsf(expected) / 128)) mismatch = 1;  // two roundings' worth
  }
}

/// A CTA has the loads of `batch` rows in flight at once. It takes half of an SM at most.
template <int batch>
__global__ void __launch_bounds__(threads, 2) norm_kernel(Operands operands, int rows) {
  __shared__ float partial_squares[batch][warps];
  const Pack weight = pack_of(operands.weight, 0);
  wait_for_dependencies();
  launch_dependents();
  for (int first = blockIdx.x * batch; first < rows; first += gridDim.x * batch) {
    Pack hidden[batch];
    Pack residual[batch];
#pragma unroll
    for (int k = 0; k < batch; ++k) {
      hidden[k] = pack_of(operands.output, first + k);
      residual[k] = pack_of(operands.residual, first + k);
    }
#pragma unroll
    for (int k = 0; k < batch; ++k) {
      float squares = 0;
#pragma unroll
      for (int i = 0; i < Pack::size; ++i) {
        hidden[k].values[i] += residual[k].values[i];
        const float value = hidden[k].values[i];
        squares += value * value;
      }
      pack_of(operands.residual_output, first + k) = hidden[k];
      squares = warp_sum(squares);
      if (threadIdx.x % 32 == 0) partial_squares[k][threadIdx.x / 32] = squares;
    }
    __syncthreads();
#pragma unroll
    for (int k = 0; k < batch; ++k) {
      const unsigned lane = threadIdx.x % 32;
      const float scale = scale_of(warp_sum(lane < warps ? partial_squares[k][lane] : 0));
#pragma unroll
      for (int i = 0; i < Pack::size; ++i) {
        const float value = hidden[k].values[i];
        hidden[k].values[i] = value * scale * static_cast<float>(weight.values[i]);
      }
      pack_of(operands.output, first + k) = hidden[k];
    }
    __syncthreads();
  }
}

}  // namespace

void prepare(const Job& job, const Operands& operands, int rows, unsigned seed) {
  prepare_kernel<<<rows, threads, 0, job.stream>>>(operands, {job.size, seed}, job.rank);
  check(cudaGetLastError());
  check(cudaStreamSynchronize(job.stream));
}

bool is_right(const Job& job, const Operands& operands, int rows, unsigned seed) {
  int wrong = 0;
  check(cudaMemcpyToSymbolAsync(mismatch, &wrong, sizeof wrong, 0, cudaMemcpyDefault, job.stream));
  check_kernel<<<rows, threads, 0, job.stream>>>(operands, {job.size, seed}, operands.has_norm());
  check(cudaGetLastError());
  check(
      cudaMemcpyFromSymbolAsync(&wrong, mismatch, sizeof wrong, 0, cudaMemcpyDefault, job.stream));
  check(cudaStreamSynchronize(job.stream));
  return wrong == 0;
}

void add_and_normalize(const Job& job, const Operands& operands, int rows) {
  int batch = 1;
  while (batch < 4 && rows > batch * job.sms && rows % (2 * batch) == 0) batch *= 2;
  const auto kernel = batch == 1 ? norm_kernel<1> : batch == 2 ? norm_kernel<2> : norm_kernel<4>;
  cudaFuncAttributes attributes;
  check(cudaFuncGetAttributes(&attributes, kernel));
  cudaLaunchAttribute overlap{.id = cudaLaunchAttributeProgrammaticStreamSerialization};
  overlap.val.programmaticStreamSerializationAllowed = 1;
  // More CTAs, which start early and wait, could take the place of another rank's all-reduce.
  const dim3 grid(std::min(rows / batch, job.sms));
  const cudaLaunchConfig_t config{grid,       threads,  0,
                                  job.stream, &overlap, attributes.ptxVersion >= 90};
  check(cudaLaunchKernelEx(&config, kernel, operands, rows));
}

}  // namespace muster::bench
