// The kernels that test_ptx.py reads.
#include "kernels/flag_in_data.cuh"
#include "kernels/multimem.cuh"

namespace all_reduce {

using Entry = void (*)(Call, muster::DeviceComm);
Entry entries[] = {flag_in_data<float>, multimem<float>, multimem<__half>, multimem<__nv_bfloat16>,
                   multimem<std::int32_t>};

}  // namespace all_reduce

__global__ void raise_a_flag(std::uint32_t* flag) { muster::raise_flag(muster::Cta{}, flag, 1); }

__global__ void await_a_flag(muster::DeviceComm comm, const std::uint32_t* flag) {
  if (muster::wait_flag(muster::Thread{}, comm, flag, 1)) asm volatile("// mark: raised");
}
