/* What any kernel that checks a primitive needs. It is GNU C, for NVRTC, nvcc and clang alike. */
#ifndef MUSTER_CHECK_BASICS_H
#define MUSTER_CHECK_BASICS_H

#include "muster/constants.h"

#ifdef __CUDACC__
#define DEVICE __device__ __forceinline__
#define THREAD(axis) threadIdx.axis
#define THREADS(axis) blockDim.axis
#define CTA(axis) blockIdx.axis
#define CTAS(axis) gridDim.axis
#else
#define DEVICE static inline __attribute__((always_inline))
#define THREAD(axis) ((uint32_t)__nvvm_read_ptx_sreg_tid_##axis())
#define THREADS(axis) ((uint32_t)__nvvm_read_ptx_sreg_ntid_##axis())
#define CTA(axis) ((uint32_t)__nvvm_read_ptx_sreg_ctaid_##axis())
#define CTAS(axis) ((uint32_t)__nvvm_read_ptx_sreg_nctaid_##axis())
#endif

DEVICE void add_to(uint32_t* total, uint32_t amount) {
  asm volatile("red.add.u32 [%0], %1;" ::"l"(total), "r"(amount));
}

DEVICE void raise_to(uint32_t* most, uint32_t value) {
  asm volatile("red.max.u32 [%0], %1;" ::"l"(most), "r"(value));
}

DEVICE uint32_t mix(uint32_t first, uint32_t second) {
  const uint32_t product = (first * 2654435761U ^ second) * 2246822519U;
  return product ^ product >> 15;
}

DEVICE uint64_t nanoseconds(void) {
  uint64_t now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now)::"memory");
  return now;
}

DEVICE void idle_for(uint64_t delay_ns) {
  const uint64_t end = nanoseconds() + delay_ns;
  while (nanoseconds() < end) {
  }
}

#endif
