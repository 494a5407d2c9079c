#include "kernels.hpp"
#include "muster/dependent_launch.cuh"
#include "muster/lsa_barrier.cuh"
#include "support/job.hpp"

namespace muster::bench {
namespace {

constexpr int threads = 256;
constexpr int copies_per_thread = 4;

__device__ int mismatch;

__device__ std::size_t thread_index() { return std::size_t{blockIdx.x} * threads + threadIdx.x; }

__device__ float element(std::size_t index, int rank, unsigned seed) {
  const auto mixed = static_cast<unsigned>(index + 1) * 0x9E3779B1 + seed * 0x85EBCA6B;
  return static_cast<float>(mixed * (2 * rank + 1) >> 20);
}

__global__ void fill_kernel(float* input, std::size_t count, int rank, unsigned seed) {
  if (const std::size_t i = thread_index(); i < count) input[i] = element(i, rank, seed);
}

__global__ void check_kernel(const float* output, std::size_t count, int ranks, unsigned seed) {
  const std::size_t i = thread_index();
  if (i >= count) return;
  float sum = 0;
  for (int rank = 0; rank < ranks; ++rank) sum += element(i, rank, seed);
  if (output[i] != sum) mismatch = 1;
}

__global__ void meet_kernel(const __grid_constant__ DeviceComm comm, std::uint32_t index) {
  wait_for_dependencies();
  launch_dependents();
  LsaBarrier barrier(Warp{}, comm, index);
  if (!barrier.sync(Order::relaxed)) mismatch = 1;
}

__global__ void copy_kernel(uint4* __restrict__ target, const uint4* __restrict__ source,
                            std::size_t count) {
  wait_for_dependencies();
  launch_dependents();
  const std::size_t first = std::size_t{blockIdx.x} * threads * copies_per_thread + threadIdx.x;
  uint4 values[copies_per_thread] = {};
  for (int k = 0; k < copies_per_thread; ++k) {
    if (first + k * threads < count) values[k] = source[first + k * threads];
  }
  for (int k = 0; k < copies_per_thread; ++k) {
    if (first + k * threads < count) target[first + k * threads] = values[k];
  }
}

unsigned ctas(std::size_t items, int per_cta) { return (items + per_cta - 1) / per_cta; }

/// With dependent launch where the kernel has it, as both all-reduces do.
template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), cudaStream_t stream, dim3 grid, dim3 block,
            const Arguments&... arguments) {
  cudaFuncAttributes attributes;
  check(cudaFuncGetAttributes(&attributes, kernel));
  cudaLaunchAttribute overlap{.id = cudaLaunchAttributeProgrammaticStreamSerialization};
  overlap.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{grid, block, 0, stream, &overlap, attributes.ptxVersion >= 90};
  check(cudaLaunchKernelEx(&config, kernel, arguments...));
}

}  // namespace

void fill(cudaStream_t stream, float* input, std::size_t count, int rank, unsigned seed) {
  fill_kernel<<<ctas(count, threads), threads, 0, stream>>>(input, count, rank, seed);
}

bool is_sum(cudaStream_t stream, const float* output, std::size_t count, int ranks, unsigned seed) {
  check_kernel<<<ctas(count, threads), threads, 0, stream>>>(output, count, ranks, seed);
  check(cudaGetLastError());
  int wrong = 1;
  check(cudaMemcpyFromSymbolAsync(&wrong, mismatch, sizeof wrong, 0, cudaMemcpyDefault, stream));
  check(cudaStreamSynchronize(stream));
  return wrong == 0;
}

void meet(cudaStream_t stream, const DeviceComm& comm, std::uint32_t barrier) {
  launch(meet_kernel, stream, 1, 32, comm, barrier);
}

void copy(cudaStream_t stream, void* target, const void* source, std::size_t bytes) {
  const std::size_t count = (bytes + sizeof(uint4) - 1) / sizeof(uint4);
  launch(copy_kernel, stream, ctas(count, threads * copies_per_thread), threads,
         static_cast<uint4*>(target), static_cast<const uint4*>(source), count);
}

}  // namespace muster::bench
