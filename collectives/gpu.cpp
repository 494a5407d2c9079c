#include "gpu.hpp"

#include "error.hpp"

namespace muster::collectives {
namespace {

/// Found through the runtime, so that the library loads where there is no driver.
template <class Function>
struct Entry {
  explicit Entry(const char* name) {
    void* found = nullptr;
    check(cudaGetDriverEntryPointByVersion(name, &found, 12000, cudaEnableDefault),
          "reach CUDA's driver");
    if (found == nullptr) throw error(MUSTER_ERROR_CUDA, "CUDA's driver lacks ", name);
    call = reinterpret_cast<Function*>(found);
  }

  Function* call;
};

struct Driver {
  Entry<decltype(cuCtxGetCurrent)> get_context{"cuCtxGetCurrent"};
  Entry<decltype(cuCtxSetCurrent)> set_context{"cuCtxSetCurrent"};
  Entry<decltype(cuMemGetAddressRange)> address_range{"cuMemGetAddressRange"};
  Entry<decltype(cuMemRetainAllocationHandle)> retain{"cuMemRetainAllocationHandle"};
  Entry<decltype(cuMemRelease)> release{"cuMemRelease"};
};

const Driver& driver() {
  static const Driver found;
  return found;
}

/// The end of the allocation or mapping that holds an address, or 0 if CUDA knows none.
CUdeviceptr end_of_piece(CUdeviceptr address) {
  CUdeviceptr start = 0;
  std::size_t size = 0;
  return driver().address_range.call(&start, &size, address) == CUDA_SUCCESS ? start + size : 0;
}

/// Whether cuMemMap put memory there. An allocator may then have joined it to its neighbours.
bool is_mapped_piece(CUdeviceptr address) {
  CUmemGenericAllocationHandle handle = 0;
  if (driver().retain.call(&handle, reinterpret_cast<void*>(address)) != CUDA_SUCCESS) return false;
  driver().release.call(handle);
  return true;
}

}  // namespace

void check(cudaError_t result, const char* action) {
  if (result == cudaSuccess) return;
  cudaGetLastError();
  throw error(MUSTER_ERROR_CUDA, "cannot ", action, ": ", cudaGetErrorString(result));
}

OnDevice::OnDevice(int device) {
  driver().get_context.call(&before_);
  int current = -1;
  if (before_ != nullptr) cudaGetDevice(&current);
  if (current == device) return;
  check(cudaSetDevice(device), "choose this rank's GPU");
  restore_ = driver().set_context.call;
}

OnDevice::~OnDevice() {
  if (restore_ != nullptr) restore_(before_);
}

void require_device_memory(const Operand& operand, int device) {
  cudaPointerAttributes memory{};
  check(cudaPointerGetAttributes(&memory, operand.memory.own), "look up an address");
  require(memory.type == cudaMemoryTypeDevice || memory.type == cudaMemoryTypeManaged, "the ",
          operand.name, " is host memory, or has been freed: pass device memory");
  require(memory.type == cudaMemoryTypeManaged || memory.device == device, "the ", operand.name,
          " is memory of GPU ", memory.device, ", but this rank has GPU ", device);

  const auto start = reinterpret_cast<CUdeviceptr>(operand.memory.own);
  CUdeviceptr end = end_of_piece(start);
  if (end == 0 || operand.bytes <= end - start) return;
  if (is_mapped_piece(start)) {
    while (end - start < operand.bytes && is_mapped_piece(end)) {
      const CUdeviceptr next = end_of_piece(end);
      if (next <= end) return;
      end = next;
    }
  }
  require(operand.bytes <= end - start, "the ", operand.name, " needs ", operand.bytes,
          " bytes, but its allocation ends after ", end - start, ": check the count");
}

}  // namespace muster::collectives
