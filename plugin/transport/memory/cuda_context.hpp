// The CUDA driver, loaded when it is first needed, and the transport's own context on each device.
#pragma once

#include <cuda.h>

#include <memory>
#include <mutex>

#include "base/immovable.hpp"
#include "base/shared_library.hpp"

namespace muster::transport {

struct CudaDriver {
  /// Throws where there is no driver.
  static const CudaDriver& get();

  /// Throws unless `result` is success. `action` completes "cannot ...".
  void check(CUresult result, const char* action) const;

  SharedLibrary library{"libcuda.so.1", "CUDA memory needs a driver for CUDA 12.8 or later"};
  MUSTER_IMPORT(cuCtxCreate_v4);
  MUSTER_IMPORT(cuCtxDestroy);
  MUSTER_IMPORT(cuCtxPopCurrent);
  MUSTER_IMPORT(cuCtxPushCurrent);
  MUSTER_IMPORT(cuCtxSetLimit);
  MUSTER_IMPORT(cuDeviceGet);
  MUSTER_IMPORT(cuDeviceGetAttribute);
  MUSTER_IMPORT(cuGetErrorString);
  MUSTER_IMPORT(cuMemAddressFree);
  MUSTER_IMPORT(cuMemAddressReserve);
  MUSTER_IMPORT(cuMemCreate);
  MUSTER_IMPORT(cuMemGetAddressRange);
  MUSTER_IMPORT(cuMemGetAllocationPropertiesFromHandle);
  MUSTER_IMPORT(cuMemHostGetDevicePointer);
  MUSTER_IMPORT(cuMemHostRegister);
  MUSTER_IMPORT(cuMemHostUnregister);
  MUSTER_IMPORT(cuMemMap);
  MUSTER_IMPORT(cuMemRelease);
  MUSTER_IMPORT(cuMemRetainAllocationHandle);
  MUSTER_IMPORT(cuMemSetAccess);
  MUSTER_IMPORT(cuMemUnmap);
  MUSTER_IMPORT(cuMemcpy2DAsync);
  MUSTER_IMPORT(cuMemcpyDtoH);
  MUSTER_IMPORT(cuMemcpyDtoHAsync);
  MUSTER_IMPORT(cuMemcpyHtoD);
  MUSTER_IMPORT(cuMemcpyHtoDAsync);
  MUSTER_IMPORT(cuPointerGetAttribute);
  MUSTER_IMPORT(cuStreamBatchMemOp);
  MUSTER_IMPORT(cuStreamCreate);
  MUSTER_IMPORT(cuStreamDestroy);
  MUSTER_IMPORT(cuStreamQuery);
  MUSTER_IMPORT(cuStreamSynchronize);
  MUSTER_IMPORT(cuThreadExchangeStreamCaptureMode);
};

/// In the application's context, cudaFree or a lazy kernel load waits for the kernel that waits
/// for the transport, and holds up the transport's copies meanwhile. In this one nothing does.
/// It still reaches NCCL's windows, because cuMemMap maps them for the whole process.
class CudaContext : Immovable {
 public:
  /// While one lives, the thread is in the context, and cannot spoil another's stream capture.
  class Scope : Immovable {
   public:
    explicit Scope(const CudaContext& context);
    ~Scope();

   private:
    const CudaDriver& cuda_;
    CUstreamCaptureMode capture_mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
    bool entered_;
  };

  /// One for each device and process, for as long as somebody holds it.
  static std::shared_ptr<CudaContext> of_device(int ordinal);

  explicit CudaContext(int ordinal);
  ~CudaContext();

  const CudaDriver& cuda = CudaDriver::get();
  std::mutex signal_mutex;

 private:
  CUcontext context_ = nullptr;
};

}  // namespace muster::transport
