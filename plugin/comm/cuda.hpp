// Checked CUDA calls, and owners for the CUDA objects that the library keeps.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <memory>
#include <new>
#include <string>

#include "error.hpp"

namespace muster::host {

/// `action` completes "cannot ...".
inline void check(cudaError_t result, const char* action) {
  if (result == cudaSuccess) return;
  cudaGetLastError();  // or a later, unrelated call would report it again
  throw Failure(MUSTER_ERROR_CUDA, "cannot ", action, ": ", cudaGetErrorString(result));
}

struct DestroyStream {
  void operator()(cudaStream_t stream) const { cudaStreamDestroy(stream); }
};
using Stream = std::unique_ptr<CUstream_st, DestroyStream>;

inline Stream make_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream");
  return Stream(stream);
}

struct FreeOnDevice {
  void operator()(void* memory) const { cudaFree(memory); }
};
using DeviceMemory = std::unique_ptr<void, FreeOnDevice>;

/// In stream order, because cudaFree would wait for the kernels of ranks that share this GPU.
struct FreeInStream {
  cudaStream_t stream;
  void operator()(void* memory) const { cudaFreeAsync(memory, stream); }
};
using StreamMemory = std::unique_ptr<void, FreeInStream>;

inline StreamMemory allocate_in_stream(std::size_t bytes, cudaStream_t stream) {
  void* memory = nullptr;
  check(cudaMallocAsync(&memory, bytes, stream), "allocate device memory");
  return {memory, {stream}};
}

struct FreePinned {
  void operator()(void* memory) const { cudaFreeHost(memory); }
};

/// Zeroed host memory that every device reaches at the same address.
template <class T>
using Pinned = std::unique_ptr<T, FreePinned>;

template <class T>
Pinned<T> make_pinned() {
  void* memory = nullptr;
  check(cudaHostAlloc(&memory, sizeof(T), cudaHostAllocPortable | cudaHostAllocMapped),
        "allocate pinned host memory");
  return Pinned<T>(new (memory) T{});
}

}  // namespace muster::host
