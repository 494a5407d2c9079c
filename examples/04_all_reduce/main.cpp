// The all-reduce library on ordinary device memory and any topology: a sum, and then the sum,
// residual and RMSNorm that end a transformer's block.
//
//   scripts/launch build/bin/example_all_reduce
#include <algorithm>
#include <cmath>
#include <memory>
#include <stdexcept>
#include <vector>

#include "muster/all_reduce.hpp"
#include "support/mpi_rank.hpp"

namespace {

constexpr std::size_t hidden_size = 4096;
constexpr std::size_t count = 16 * hidden_size;

using Array = std::unique_ptr<float, cudaError_t (*)(void*)>;

Array filled(std::size_t size, float value, cudaStream_t stream) {
  float* memory = nullptr;
  example::check(cudaMalloc(&memory, size * sizeof(float)));
  Array array(memory, cudaFree);
  const std::vector<float> values(size, value);
  example::check(
      cudaMemcpyAsync(memory, values.data(), size * sizeof(float), cudaMemcpyDefault, stream));
  example::check(cudaStreamSynchronize(stream));
  return array;
}

bool holds(const Array& array, float expected) {
  std::vector<float> values(count);
  example::check(cudaMemcpy(values.data(), array.get(), count * sizeof(float), cudaMemcpyDefault));
  return std::ranges::all_of(values, [&](float x) { return std::abs(x / expected - 1) < 1e-5F; });
}

bool reduce_and_normalize(ncclComm_t nccl) {
  const muster::Comm comm(nccl);
  const muster::AllReduce all_reduce(comm, {.timeout = muster::Timeout::seconds(10)});
  cudaStream_t stream = cudaStreamPerThread;
  const Array input = filled(count, static_cast<float>(comm.rank() + 1), stream);
  const Array sum = filled(count, 0, stream);
  const Array residual = filled(count, 1, stream);
  const Array weight = filled(hidden_size, 0.5F, stream);

  all_reduce(stream, input.get(), sum.get(), count);
  // In place: the residual gains the sum, and the input becomes the normalised residual.
  all_reduce(stream, input.get(), input.get(), count,
             muster::RmsNorm<float>{.hidden_size = hidden_size,
                                    .residual = residual.get(),
                                    .residual_output = residual.get(),
                                    .weight = weight.get()});
  example::check(cudaStreamSynchronize(stream));
  if (!all_reduce.status()) throw std::runtime_error(comm.status().message);
  example::finish_kernels();

  const float total = static_cast<float>(comm.size() * (comm.size() + 1)) / 2;
  return holds(sum, total) && holds(residual, total + 1) && holds(input, 0.5F);
}

}  // namespace

int main() { return example::run("all-reduce", reduce_and_normalize); }
