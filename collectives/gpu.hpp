// What the library asks of CUDA, apart from its launches.
#pragma once

#include <cuda.h>
#include <cuda_runtime.h>

#include "call.hpp"

namespace muster::collectives {

/// `action` completes "cannot ...".
void check(cudaError_t result, const char* action);

/// Makes a device current, and then gives the thread its context back, or its lack of one.
class OnDevice {
 public:
  explicit OnDevice(int device);
  ~OnDevice();
  OnDevice(const OnDevice&) = delete;
  OnDevice& operator=(const OnDevice&) = delete;

 private:
  CUcontext before_ = nullptr;
  decltype(&cuCtxSetCurrent) restore_ = nullptr;  ///< null if the device was current
};

/// Lets this thread load, allocate and wait while a stream is being captured.
class BesideCaptures {
 public:
  BesideCaptures() { cudaThreadExchangeStreamCaptureMode(&mode_); }
  ~BesideCaptures() { cudaThreadExchangeStreamCaptureMode(&mode_); }
  BesideCaptures(const BesideCaptures&) = delete;
  BesideCaptures& operator=(const BesideCaptures&) = delete;

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

/// Throws unless all of the operand is memory of `device`, as far as CUDA can tell.
/// Precondition: the device is current.
void require_device_memory(const Operand& operand, int device);

}  // namespace muster::collectives
