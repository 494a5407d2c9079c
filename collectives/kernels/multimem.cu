// The direct algorithm with the NVLink switch doing the work: one load reduces every rank's copy of
// a pack, and one store writes them all. The switch chooses the order of a sum. PTX 8.2, sm_90.
#include "kernels/kernels.hpp"
#include "kernels/pull.cuh"

namespace muster::collectives {
namespace {

#if __CUDA_ARCH__ >= 900
// An instruction's name has to be a string literal.
#define LOAD_VECTOR(suffix)                                                               \
  asm volatile("multimem.ld_reduce.relaxed.sys.global." suffix " {%0, %1, %2, %3}, [%4];" \
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])           \
               : "l"(source)                                                              \
               : "memory")
#define LOAD_WORDS(suffix)                                                  \
  for (int i = 0; i < 4; ++i)                                               \
  asm volatile("multimem.ld_reduce.relaxed.sys.global." suffix " %0, [%1];" \
               : "=r"(words[i])                                             \
               : "l"(&source->x + i)                                        \
               : "memory")

/// Floats have only a sum, and integers have no vector form.
template <muster_type_t type, muster_op_t op>
INLINE Pack load_reduced(const Pack* source) {
  std::uint32_t words[4];
  // NOLINTBEGIN(bugprone-branch-clone): the check does not compare the text of asm statements
  if constexpr (type == MUSTER_TYPE_FLOAT32) {
    LOAD_VECTOR("add.v4.f32");
  } else if constexpr (type == MUSTER_TYPE_FLOAT16) {
    if constexpr (op == MUSTER_OP_SUM) LOAD_VECTOR("add.acc::f32.v4.f16x2");
    if constexpr (op == MUSTER_OP_MIN) LOAD_VECTOR("min.v4.f16x2");
    if constexpr (op == MUSTER_OP_MAX) LOAD_VECTOR("max.v4.f16x2");
  } else if constexpr (type == MUSTER_TYPE_BFLOAT16) {
    if constexpr (op == MUSTER_OP_SUM) LOAD_VECTOR("add.acc::f32.v4.bf16x2");
    if constexpr (op == MUSTER_OP_MIN) LOAD_VECTOR("min.v4.bf16x2");
    if constexpr (op == MUSTER_OP_MAX) LOAD_VECTOR("max.v4.bf16x2");
  } else {
    if constexpr (op == MUSTER_OP_SUM) LOAD_WORDS("add.s32");
    if constexpr (op == MUSTER_OP_MIN) LOAD_WORDS("min.s32");
    if constexpr (op == MUSTER_OP_MAX) LOAD_WORDS("max.s32");
  }
  // NOLINTEND(bugprone-branch-clone)
  return {words[0], words[1], words[2], words[3]};
}

#undef LOAD_VECTOR
#undef LOAD_WORDS

INLINE void store_multicast(Pack* target, Pack pack) {
  asm volatile("multimem.st.relaxed.sys.global.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(target),
               "r"(pack.x), "r"(pack.y), "r"(pack.z), "r"(pack.w)
               : "memory");
}

/// Orders accesses through a buffer's multicast address with those through its ordinary one.
INLINE void fence_aliases() { asm volatile("fence.proxy.alias;" ::: "memory"); }

template <muster_type_t type, muster_op_t op>
INLINE void reduce_in_switch(const Launch& launch, const Ranks<any_team>& ranks) {
  constexpr int width = 8;
  const Span span(launch);
  const std::uint32_t end = span.end_of(ranks.own);
#pragma unroll 1
  for (std::uint32_t index = span.first_of(ranks.own) + threadIdx.x; index < end;
       index += width * blockDim.x) {
    Pack packs[width] = {};
#pragma unroll
    for (int k = 0; k < width; ++k) {
      const std::uint32_t at = index + k * blockDim.x;
      if (at < end)
        packs[k] = load_reduced<type, op>(reinterpret_cast<Pack*>(launch.input.multicast) + at);
    }
#pragma unroll
    for (int k = 0; k < width; ++k) {
      const std::uint32_t at = index + k * blockDim.x;
      if (at < min(end, launch.bytes / pack_bytes)) {
        store_multicast(reinterpret_cast<Pack*>(launch.output.multicast) + at, packs[k]);
      } else if (at < end) {
        store_to_team(launch, ranks, at, packs[k]);
      }
    }
  }
}
#endif

ALL_REDUCE_KERNEL(multimem, max_threads) {
#if __CUDA_ARCH__ >= 900
  const Ranks<any_team> ranks(launch, comm);
  Turn turn(launch, comm);
  turn.ask();
  if (!turn.granted()) return;
  announce(launch, comm, ranks, turn);
  Barrier barrier(Cta{}, comm, blockIdx.x);
  if (!meet_for_inputs(launch, barrier)) return;

  fence_aliases();  // after the ranks' ordinary stores to their inputs
  with_type(launch.type, [&](auto type) {
    if (launch.op == MUSTER_OP_SUM || type.value == MUSTER_TYPE_FLOAT32) {
      return reduce_in_switch<type.value, MUSTER_OP_SUM>(launch, ranks);
    }
    if (launch.op == MUSTER_OP_MIN)
      return reduce_in_switch<type.value, MUSTER_OP_MIN>(launch, ranks);
    reduce_in_switch<type.value, MUSTER_OP_MAX>(launch, ranks);
  });
  fence_aliases();  // before the ranks' ordinary loads from their outputs
  turn.end(succeeded(launch, barrier.sync(launch.timeout)));
#endif
}

}  // namespace

const void* find_multimem_kernel() { return reinterpret_cast<const void*>(multimem); }

}  // namespace muster::collectives
