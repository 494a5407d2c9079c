// The few calls that CUDA's runtime lacks. libmuster must load where there is no driver.
#pragma once

#include <cuda.h>

namespace muster::host {

struct Driver {
  decltype(&cuGetErrorString) error_string;
  decltype(&cuCtxGetCurrent) get_context;
  decltype(&cuCtxSetCurrent) set_context;
  decltype(&cuDevicePrimaryCtxGetState) primary_context_state;
  decltype(&cuMemGetAddressRange) address_range;
  decltype(&cuPointerGetAttribute) pointer_attribute;
  decltype(&cuMemRetainAllocationHandle) retain;
  decltype(&cuMemRelease) release;
  decltype(&cuMemAddressReserve) reserve_addresses;
  decltype(&cuMemAddressFree) free_addresses;
  decltype(&cuMemMap) map;
  decltype(&cuMemUnmap) unmap;
  decltype(&cuMemSetAccess) set_access;
  decltype(&cuDeviceGetUuid) device_uuid;
  decltype(&cuDeviceGetAttribute) device_attribute;
  decltype(&cuKernelGetFunction) kernel_function;
  decltype(&cuFuncGetAttribute) function_attribute;
  decltype(&cuOccupancyMaxActiveBlocksPerMultiprocessor) active_ctas;
  decltype(&cuOccupancyMaxActiveClusters) active_clusters;
};

/// Throws where there is none.
const Driver& driver();

/// `action` completes "cannot ...".
void check(CUresult result, const char* action);

}  // namespace muster::host
