// The kernels that test_ptx.py reads beside the library's.
#include "muster/flag.cuh"

__global__ void raise_a_flag(std::uint32_t* flag) { muster::raise_flag(muster::Cta{}, flag, 1); }

__global__ void await_a_flag(muster::DeviceComm comm, const std::uint32_t* flag) {
  if (muster::wait_flag(muster::Thread{}, comm, flag, 1)) asm volatile("// mark: raised");
}
