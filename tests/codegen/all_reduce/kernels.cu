// The kernels that test_ptx.py reads.
#include "kernels/flag_in_data.cuh"
#include "kernels/multimem.cuh"

namespace all_reduce {

using Entry = void (*)(Call, muster::DeviceComm);
Entry entries[] = {flag_in_data<float>, multimem<float>, multimem<__half>, multimem<__nv_bfloat16>,
                   multimem<std::int32_t>};

}  // namespace all_reduce

__global__ void swap_by_flags(muster::DeviceComm comm, std::uint32_t* mine, std::uint32_t* peers) {
  asm volatile("// mark: written");
  if (!muster::raise_flag(muster::Thread{}, peers, 1)) return;
  if (muster::wait_flag(muster::Thread{}, comm, mine, 1)) asm volatile("// mark: read");
}
