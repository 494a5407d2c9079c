// The protocols compile both as CUDA, for kernels, and as plain C++, for tests on CPU threads.
#pragma once

#ifdef __CUDACC__
#define MUSTER_DEVICE __device__ __forceinline__
#define MUSTER_HOST_DEVICE __host__ __device__ __forceinline__
#else
#define MUSTER_DEVICE inline
#define MUSTER_HOST_DEVICE inline
#endif

#ifdef __CUDA_ARCH__
#define MUSTER_ROLLED _Pragma("unroll 1")
#else
#define MUSTER_ROLLED
#endif

#define MUSTER_LIKELY(condition) __builtin_expect(static_cast<bool>(condition), 1)
#define MUSTER_UNLIKELY(condition) __builtin_expect(static_cast<bool>(condition), 0)
