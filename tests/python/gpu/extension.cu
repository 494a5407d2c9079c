// A PyTorch extension that borrows Python's Comm. It includes none of PyTorch's slow headers.
#include <cstdint>
#include <muster/borrow.hpp>
#include <muster/lsa_barrier.cuh>
#include <stdexcept>

namespace {

/// Each rank writes its own copy, and then sums those of its LSA team.
__global__ void write_and_sum(muster::DeviceComm comm, int* const* copies, int* sums, int value) {
  const auto timeout = muster::Timeout::nanoseconds(20'000'000'000);
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  muster::LsaBarrier barrier(muster::Cta{}, comm, blockIdx.x);
  copies[comm.lsa_rank()][i] = value + static_cast<int>(i);
  if (!barrier.sync(muster::Order::acq_rel, timeout)) return;
  int sum = 0;
  for (int peer = 0; peer < comm.lsa_size(); ++peer) sum += copies[peer][i];
  if (!barrier.sync(muster::Order::acq_rel, timeout)) return;
  sums[i] = sum;
}

/// `Owner` is a Comm or Barriers.
template <class Owner>
void launch(const Owner& owner, int ctas, int threads, std::uintptr_t copies, std::uintptr_t sums,
            int value, std::uintptr_t stream) {
  write_and_sum<<<ctas, threads, 0, reinterpret_cast<cudaStream_t>(stream)>>>(
      owner.device(), reinterpret_cast<int* const*>(copies), reinterpret_cast<int*>(sums), value);
  if (const cudaError_t result = cudaGetLastError(); result != cudaSuccess)
    throw std::runtime_error(cudaGetErrorString(result));
}

}  // namespace

#ifdef TORCH_EXTENSION_NAME  // the linter has no pybind11
#include <pybind11/pybind11.h>

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) {
  pybind11::class_<muster::Comm>(module, "Comm")
      .def(pybind11::init(&muster::borrow_comm))
      .def("rank", &muster::Comm::rank)
      .def("launch", &launch<muster::Comm>);
  pybind11::class_<muster::Barriers>(module, "Barriers")
      .def(pybind11::init(&muster::borrow_barriers))
      .def("name", &muster::Barriers::name)
      .def("launch", &launch<muster::Barriers>);
}
#endif
