// Two-shot with the NVLink switch doing the work: one load reduces every rank's copy of a pack, and
// one store writes them all. The switch chooses the order of a sum. PTX 8.2, sm_90.
#pragma once

#include "kernels/message.cuh"

namespace all_reduce {

// An instruction's name has to be a string literal.
#define ALL_REDUCE_LOAD_VECTOR(suffix)                                                    \
  asm volatile("multimem.ld_reduce.relaxed.sys.global." suffix " {%0, %1, %2, %3}, [%4];" \
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])           \
               : "l"(source)                                                              \
               : "memory")
#define ALL_REDUCE_LOAD_WORDS(suffix)                                       \
  for (int i = 0; i < 4; ++i)                                               \
  asm volatile("multimem.ld_reduce.relaxed.sys.global." suffix " %0, [%1];" \
               : "=r"(words[i])                                             \
               : "l"(source->words + i)                                     \
               : "memory")

/// Floats have only a sum, and integers have no vector form.
template <Op op, class T>
__device__ __forceinline__ void load_reduced(Pack<T>& result, const Pack<T>* source) {
  std::uint32_t* words = result.words;
  // NOLINTBEGIN(bugprone-branch-clone): the check does not compare the text of asm statements
  if constexpr (std::is_same_v<T, float>) {
    ALL_REDUCE_LOAD_VECTOR("add.v4.f32");
  } else if constexpr (std::is_same_v<T, __half>) {
    if constexpr (op == Op::sum) ALL_REDUCE_LOAD_VECTOR("add.acc::f32.v4.f16x2");
    if constexpr (op == Op::min) ALL_REDUCE_LOAD_VECTOR("min.v4.f16x2");
    if constexpr (op == Op::max) ALL_REDUCE_LOAD_VECTOR("max.v4.f16x2");
  } else if constexpr (std::is_same_v<T, __nv_bfloat16>) {
    if constexpr (op == Op::sum) ALL_REDUCE_LOAD_VECTOR("add.acc::f32.v4.bf16x2");
    if constexpr (op == Op::min) ALL_REDUCE_LOAD_VECTOR("min.v4.bf16x2");
    if constexpr (op == Op::max) ALL_REDUCE_LOAD_VECTOR("max.v4.bf16x2");
  } else {
    if constexpr (op == Op::sum) ALL_REDUCE_LOAD_WORDS("add.s32");
    if constexpr (op == Op::min) ALL_REDUCE_LOAD_WORDS("min.s32");
    if constexpr (op == Op::max) ALL_REDUCE_LOAD_WORDS("max.s32");
  }
  // NOLINTEND(bugprone-branch-clone)
}

#undef ALL_REDUCE_LOAD_VECTOR
#undef ALL_REDUCE_LOAD_WORDS

template <class T>
__device__ __forceinline__ void store_multicast(Pack<T>* target, const Pack<T>& pack) {
  asm volatile("multimem.st.relaxed.sys.global.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(target),
               "r"(pack.words[0]), "r"(pack.words[1]), "r"(pack.words[2]), "r"(pack.words[3])
               : "memory");
}

/// Orders accesses through a buffer's multicast address with those through its ordinary one.
__device__ __forceinline__ void fence_aliases() { asm volatile("fence.proxy.alias;" ::: "memory"); }

template <class T>
__global__ void __launch_bounds__(max_threads, 1)
    multimem([[maybe_unused]] const __grid_constant__ Call call,
             [[maybe_unused]] const __grid_constant__ muster::DeviceComm comm) {
#if __CUDA_ARCH__ >= 900
  constexpr int width = 8;
  const Range range = share(call, cta_in_team(comm));
  const auto* input = reinterpret_cast<const Pack<T>*>(call.input.multicast());
  auto* output = reinterpret_cast<Pack<T>*>(call.output.multicast());
  muster::wait_for_dependencies();

  muster::LsaBarrier barrier(muster::Cta{}, comm, call.first_barrier + blockIdx.x);
  if (!succeeded(call, barrier.sync(call.timeout))) return;
  muster::launch_dependents();
  fence_aliases();  // after the ranks' ordinary stores to their inputs

  std::size_t i = range.begin + threadIdx.x;
#pragma unroll 1
  while (i < range.end) {
    // Whole packs go several at a time. The others go singly, by ordinary stores.
    int used = min((range.end - i - 1) / max_threads + 1, std::size_t{width});
    const bool multicast = whole<Pack<T>>(call, i, i + (used - 1) * max_threads);
    if (!multicast) used = 1;
    Pack<T> results[width] = {};
    with_op(call.op, [&](auto op) {
      for (int k = 0; k < width; ++k) {
        if (k < used) load_reduced<op.value>(results[k], input + i + k * max_threads);
      }
    });
    if (multicast) {
      for (int k = 0; k < width; ++k) {
        if (k < used) store_multicast(output + i + k * max_threads, results[k]);
      }
    } else {
      store_to_team(call, comm, i, results[0]);
    }
    i += used * max_threads;
  }

  fence_aliases();  // before the ranks' ordinary loads from their outputs
  succeeded(call, barrier.sync(call.timeout));
#endif
}

}  // namespace all_reduce
