// The headers' own macros. Each header includes this last and epilogue.hpp at its end, so that none
// reaches users' code. The protocols also compile as plain C++, for tests on CPU threads.
#ifdef __CUDACC__
#define MUSTER_DEVICE __device__ __forceinline__
#define MUSTER_HOST_DEVICE __host__ __device__ __forceinline__
#else
#define MUSTER_DEVICE inline
#define MUSTER_HOST_DEVICE inline
#endif

// For NCCL's posts, with all their backends. nvJitLink takes twice as long if it may inline them.
#ifdef MUSTER_LTO_IR
#define MUSTER_BULKY __device__ __noinline__
#else
#define MUSTER_BULKY MUSTER_DEVICE
#endif

#ifdef __CUDA_ARCH__
#define MUSTER_ROLLED _Pragma("unroll 1")
#define MUSTER_UNROLLED _Pragma("unroll")
#else
#define MUSTER_ROLLED
#define MUSTER_UNROLLED
#endif

#define MUSTER_LIKELY(condition) __builtin_expect(static_cast<bool>(condition), 1)
#define MUSTER_UNLIKELY(condition) __builtin_expect(static_cast<bool>(condition), 0)
