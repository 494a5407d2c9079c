#include "memory/cuda_context.hpp"

#include <map>

#include "base/log.hpp"

namespace muster::transport {

const CudaDriver& CudaDriver::get() {
  static const CudaDriver driver;
  return driver;
}

void CudaDriver::check(CUresult result, const char* action) const {
  if (result == CUDA_SUCCESS) return;
  const char* text = nullptr;
  cuGetErrorString(result, &text);
  throw Error(Fault::system, "cannot ", action, ": ", text != nullptr ? text : "unknown error",
              " (CUDA error ", result, ")");
}

// Does not throw, so that destructors can use it. If entering fails, so does the next CUDA call.
CudaContext::Scope::Scope(const CudaContext& context)
    : cuda_(context.cuda), entered_(cuda_.cuCtxPushCurrent(context.context_) == CUDA_SUCCESS) {
  cuda_.cuThreadExchangeStreamCaptureMode(&capture_mode_);
}

CudaContext::Scope::~Scope() {
  cuda_.cuThreadExchangeStreamCaptureMode(&capture_mode_);
  if (entered_) cuda_.cuCtxPopCurrent(nullptr);
}

std::shared_ptr<CudaContext> CudaContext::of_device(int ordinal) {
  static std::mutex mutex;
  static std::map<int, std::weak_ptr<CudaContext>> contexts;
  const std::lock_guard lock(mutex);
  std::shared_ptr<CudaContext> context = contexts[ordinal].lock();
  if (!context) contexts[ordinal] = context = std::make_shared<CudaContext>(ordinal);
  return context;
}

CudaContext::CudaContext(int ordinal) {
  log(Severity::info, concat("making a CUDA context on device ", ordinal));
  CUdevice device = 0;
  cuda.check(cuda.cuDeviceGet(&device, ordinal), "find the device of a region");
  int mode = 0;
  cuda.check(cuda.cuDeviceGetAttribute(&mode, CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, device),
             "read the GPU's compute mode");
  // Under MPS any mode serves, so the mode is blamed only on a failure.
  cuda.check(cuda.cuCtxCreate_v4(&context_, nullptr, 0, device),
             mode == CU_COMPUTEMODE_DEFAULT
                 ? "make a CUDA context, which needs some 600 MiB of free GPU memory for a moment"
                 : "make a second CUDA context, which needs MPS or the default compute mode "
                   "(nvidia-smi -c DEFAULT)");
  // No kernel runs here, and what kernels would need is half of the context's memory.
  for (const CUlimit limit :
       {CU_LIMIT_STACK_SIZE, CU_LIMIT_MALLOC_HEAP_SIZE, CU_LIMIT_PRINTF_FIFO_SIZE}) {
    cuda.cuCtxSetLimit(limit, 0);
  }
  cuda.cuCtxPopCurrent(nullptr);
}

CudaContext::~CudaContext() { cuda.cuCtxDestroy(context_); }

}  // namespace muster::transport
