#include "driver.hpp"

#include <dlfcn.h>

#include "error.hpp"

namespace muster::host {
namespace {

Driver load() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW);
  if (library == nullptr) throw Failure(MUSTER_ERROR_CUDA, "cannot load CUDA: ", dlerror());
  const auto find = [&]<class Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(dlsym(library, name));
    if (function == nullptr) throw Failure(MUSTER_ERROR_CUDA, "CUDA's driver lacks ", name);
  };
  Driver found{};
  find(found.error_string, "cuGetErrorString");
  find(found.get_context, "cuCtxGetCurrent");
  find(found.set_context, "cuCtxSetCurrent");
  find(found.primary_context_state, "cuDevicePrimaryCtxGetState");
  find(found.address_range, "cuMemGetAddressRange_v2");
  find(found.pointer_attribute, "cuPointerGetAttribute");
  find(found.retain, "cuMemRetainAllocationHandle");
  find(found.release, "cuMemRelease");
  find(found.reserve_addresses, "cuMemAddressReserve");
  find(found.free_addresses, "cuMemAddressFree");
  find(found.map, "cuMemMap");
  find(found.unmap, "cuMemUnmap");
  find(found.set_access, "cuMemSetAccess");
  find(found.device_uuid, "cuDeviceGetUuid_v2");
  find(found.device_attribute, "cuDeviceGetAttribute");
  find(found.kernel_function, "cuKernelGetFunction");
  find(found.function_attribute, "cuFuncGetAttribute");
  find(found.active_ctas, "cuOccupancyMaxActiveBlocksPerMultiprocessor");
  find(found.active_clusters, "cuOccupancyMaxActiveClusters");
  return found;
}

}  // namespace

const Driver& driver() {
  static const Driver loaded = load();
  return loaded;
}

void check(CUresult result, const char* action) {
  if (result == CUDA_SUCCESS) return;
  const char* cause = "unknown error";
  driver().error_string(result, &cause);
  throw Failure(MUSTER_ERROR_CUDA, "cannot ", action, ": ", cause);
}

}  // namespace muster::host
