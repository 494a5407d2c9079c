// All of Muster's inline PTX, and the GPU as the protocols' Machine.
#pragma once

#include <cstdint>
#include <type_traits>

// MUSTER_IF_SM90 starts a statement for sm_90 and later. One bitcode file serves every
// architecture, so there the back end that finally compiles the kernel chooses.
#if defined(MUSTER_BITCODE)
#define MUSTER_IF_SM90 if (::muster::detail::linked_architecture() >= 900)
#elif defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
#define MUSTER_IF_SM90 if constexpr (true)
#else
#define MUSTER_IF_SM90 if constexpr (false)
#endif

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
#error "Muster needs sm_80 or later: pass -arch=sm_80 or set CMAKE_CUDA_ARCHITECTURES"
#endif

#include "muster/detail/prologue.hpp"

namespace muster::detail {

#ifdef MUSTER_BITCODE
MUSTER_DEVICE int linked_architecture() {
  const int architecture = __nvvm_reflect("__CUDA_ARCH");
  // An optimiser that was not told the target would drop the sm_90 paths silently. Stop ptxas.
  if (architecture < 800) asm volatile("muster_needs_mcpu_sm_80_or_later_for_opt_and_llc;");
  return architecture;
}
#endif

struct Gpu {
  // One-way fences need sm_90 and PTX 8.6, which LLVM's back end reaches only in version 20.
#if defined(MUSTER_ONE_WAY_FENCES)
  static constexpr bool one_way_fences = MUSTER_ONE_WAY_FENCES;
#elif !defined(__clang__) && defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  static constexpr bool one_way_fences = true;
#else
  static constexpr bool one_way_fences = false;
#endif

  /// Whether a poll that acquires is an acquire load, in place of a fence after the last one.
  /// Each such load empties the SM's L1 cache, but a two-way fence would cost far more.
  static constexpr bool polls_acquire = !one_way_fences;

  /// Whether what a session works out when it opens is kept for its rounds. nvJitLink repeats that
  /// work in each call of the C ABI, so there it is left to the warps that need it.
#ifdef MUSTER_LTO_IR
  static constexpr bool keeps_addresses = false;
#else
  static constexpr bool keeps_addresses = true;
#endif

  /// A word that only this coop writes.
  MUSTER_DEVICE static std::uint32_t load_own(const std::uint32_t* word) {
    std::uint32_t value;
    asm volatile("ld.global.u32 %0, [%1];" : "=r"(value) : "l"(word) : "memory");
    return value;
  }

  MUSTER_DEVICE static uint4 load_four(const std::uint32_t* words) {
    uint4 four;
    asm volatile("ld.global.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(four.x), "=r"(four.y), "=r"(four.z), "=r"(four.w)
                 : "l"(words)
                 : "memory");
    return four;
  }

  /// Three words, and zeros up to 32 bytes.
  MUSTER_DEVICE static void store_sector(std::uint32_t* words, std::uint32_t x, std::uint32_t y,
                                         std::uint32_t z) {
    asm volatile(
        "st.global.v4.u32 [%0], {%1, %2, %3, 0}; st.global.v4.u32 [%0+16], {0, 0, 0, 0};" ::"l"(
            words),
        "r"(x), "r"(y), "r"(z)
        : "memory");
  }

  /// load_own(), where the caller may not use the value: then it emits nothing.
  MUSTER_DEVICE static std::uint32_t peek(const std::uint32_t* word) { return *word; }

  /// An epoch or a note. Peers read it at most to find who is late, so it needs no order.
  MUSTER_DEVICE static void commit(std::uint32_t* word, std::uint32_t epoch) {
    asm volatile("// mark: epoch\n\tst.relaxed.sys.global.u32 [%0], %1;" ::"l"(word), "r"(epoch)
                 : "memory");
  }

  template <class Word>
  MUSTER_DEVICE static Word load_relaxed(const Word* word) {
    return poll(word, false);
  }

  /// With `acquire`, the last poll and acquire_polled() together are an acquire.
  MUSTER_DEVICE static std::uint32_t poll(const std::uint32_t* word, bool acquire) {
    std::uint32_t value;
    if (polls_acquire && acquire) {
      asm volatile("ld.acquire.sys.global.u32 %0, [%1];" : "=r"(value) : "l"(word) : "memory");
    } else {
      asm volatile("ld.relaxed.sys.global.u32 %0, [%1];" : "=r"(value) : "l"(word) : "memory");
    }
    return value;
  }

  MUSTER_DEVICE static std::uint64_t poll(const std::uint64_t* word, bool acquire) {
    std::uint64_t value;
    if (polls_acquire && acquire) {
      asm volatile("ld.acquire.sys.global.u64 %0, [%1];" : "=l"(value) : "l"(word) : "memory");
    } else {
      asm volatile("ld.relaxed.sys.global.u64 %0, [%1];" : "=l"(value) : "l"(word) : "memory");
    }
    return value;
  }

  MUSTER_DEVICE static void acquire_polled() {
    if constexpr (!polls_acquire) asm volatile("fence.acquire.sys;" ::: "memory");
  }

  MUSTER_DEVICE static void fence_acquire() {
    if constexpr (one_way_fences) {
      acquire_polled();
    } else {
      fence();
    }
  }

  MUSTER_DEVICE static void fence_release() {
    if constexpr (one_way_fences) {
      asm volatile("fence.release.sys;" ::: "memory");
    } else {
      fence();
    }
  }

  MUSTER_DEVICE static void store_relaxed(std::uint32_t* word, std::uint32_t value) {
    asm volatile("st.relaxed.sys.global.u32 [%0], %1;" ::"l"(word), "r"(value) : "memory");
  }

  MUSTER_DEVICE static void store_relaxed(std::uint64_t* word, std::uint64_t value) {
    asm volatile("st.relaxed.sys.global.u64 [%0], %1;" ::"l"(word), "l"(value) : "memory");
  }

  /// Relaxed, and with no branch.
  MUSTER_DEVICE static void add_unless_zero(std::uint64_t* word, std::uint32_t value) {
    asm volatile(
        "{ .reg .pred p; setp.ne.u64 p, %1, 0; @p red.relaxed.sys.global.add.u64 [%0], %1; }" ::"l"(
            word),
        "l"(std::uint64_t{value})
        : "memory");
  }

  MUSTER_DEVICE static void raise_relaxed(std::uint64_t* word, std::uint64_t least) {
    asm volatile("red.relaxed.sys.global.max.u64 [%0], %1;" ::"l"(word), "l"(least) : "memory");
  }

  /// Acquires. Returns whether the word was `expected`, and now is `value`.
  MUSTER_DEVICE static bool swap_if(std::uint64_t* word, std::uint64_t expected,
                                    std::uint64_t value) {
    std::uint64_t found;
    asm volatile("atom.acquire.sys.global.cas.b64 %0, [%1], %2, %3;"
                 : "=l"(found)
                 : "l"(word), "l"(expected), "l"(value)
                 : "memory");
    return found == expected;
  }

  MUSTER_DEVICE static void fence() { asm volatile("fence.acq_rel.sys;" ::: "memory"); }

  /// PTX 8.1, sm_90.
  MUSTER_DEVICE static void multicast_increment([[maybe_unused]] std::uint32_t* multicast) {
    MUSTER_IF_SM90 {
      asm volatile("multimem.red.relaxed.sys.global.add.u32 [%0], 1;" ::"l"(multicast) : "memory");
    }
  }

  /// Two words, aligned to 16 bytes, in one instruction. Each word is atomic; the pair is not.
  MUSTER_DEVICE static void load_pair(const std::uint64_t* words, std::uint64_t& first,
                                      std::uint64_t& second) {
    asm volatile("ld.relaxed.sys.global.v2.u64 {%0, %1}, [%2];"
                 : "=l"(first), "=l"(second)
                 : "l"(words)
                 : "memory");
  }

  MUSTER_DEVICE static void store_pair(std::uint64_t* words, std::uint64_t first,
                                       std::uint64_t second) {
    asm volatile("st.relaxed.sys.global.v2.u64 [%0], {%1, %2};" ::"l"(words), "l"(first),
                 "l"(second)
                 : "memory");
  }

  /// The same, but the pair is atomic. PTX 8.4.
  MUSTER_DEVICE static void load_wide(const std::uint64_t* words, std::uint64_t& first,
                                      std::uint64_t& second) {
    asm volatile("{ .reg .b128 w; ld.relaxed.sys.global.b128 w, [%2]; mov.b128 {%0, %1}, w; }"
                 : "=l"(first), "=l"(second)
                 : "l"(words)
                 : "memory");
  }

  MUSTER_DEVICE static void store_wide(std::uint64_t* words, std::uint64_t first,
                                       std::uint64_t second) {
    asm volatile(
        "{ .reg .b128 w; mov.b128 w, {%1, %2}; st.relaxed.sys.global.b128 [%0], w; }" ::"l"(words),
        "l"(first), "l"(second)
        : "memory");
  }

  /// Where this kernel was launched to overlap with them, waits until they have ended.
  /// PTX 7.8, sm_90.
  MUSTER_DEVICE static void await_earlier_kernels() {
    MUSTER_IF_SM90 asm volatile("griddepcontrol.wait;" :: : "memory");
  }

  /// Whether the code being compiled has multimem instructions.
  MUSTER_DEVICE static bool has_multimem() { return is_sm90_or_later(); }

  MUSTER_DEVICE static bool is_sm90_or_later() {
    MUSTER_IF_SM90 return true;
    return false;
  }

  MUSTER_DEVICE static std::uint64_t nanoseconds() {
    std::uint64_t value;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(value));
    return value;
  }

  /// Keeps a value in a register. nvcc and ptxas would each work it out again at every use, between
  /// a fence and its flag. The first stops at an asm, and the second at a bit reversal.
  MUSTER_DEVICE static std::uint32_t pin(std::uint32_t word) {
    word = __brev(__byte_perm(__brev(word), 0, 0x3210));
#ifndef __clang__  // which would not move an asm out of a loop
    asm("" : "+r"(word));
#endif
    return word;
  }

  template <class T>
  MUSTER_DEVICE static T* pin(T* address) {
    const auto bits = reinterpret_cast<std::uintptr_t>(address);
    return reinterpret_cast<T*>(std::uint64_t{pin(bits >> 32)} << 32 | pin(bits));
  }

  /// pin(), also in a kernel so large that ptxas would rather repeat the bit reversal. The C ABI
  /// opens in every call, and needs a form that can leave a loop.
  template <class T>
  MUSTER_DEVICE static T hold(T value) {
#if defined(__clang__) || defined(MUSTER_LTO_IR)
    return pin(value);
#else
    if constexpr (std::is_pointer_v<T>) {
      const auto bits = reinterpret_cast<std::uintptr_t>(value);
      return reinterpret_cast<T>(afresh(bits >> 32) << 32 | afresh(bits & UINT32_MAX));
    } else {
      return afresh(value);
    }
#endif
  }

  /// The same value, which the optimiser takes for a new one. Emits nothing.
  template <class T>
  MUSTER_DEVICE static T opaque(T value) {
    if constexpr (alignof(T) == alignof(std::uint64_t)) {
      asm volatile("" : "+l"(value));
    } else {
      asm volatile("" : "+r"(value));
    }
    return value;
  }

  /// The same address. ptxas sees through opaque(), and would take read-only loads out of a loop.
  MUSTER_DEVICE static std::uint64_t afresh(std::uint64_t address) {
    auto low = static_cast<std::uint32_t>(address);
    asm volatile("{ .reg .b32 m; activemask.b32 m; prmt.b32 %0, %0, m, 0x3210; }" : "+r"(low));
    return address >> 32 << 32 | low;
  }

  /// The same value, once `loaded` has come. ptxas would drop a load that nothing waits for.
  MUSTER_DEVICE static std::uint32_t after(std::uint32_t loaded, std::uint32_t value) {
    asm volatile("prmt.b32 %0, %0, %1, 0x3210;" : "+r"(value) : "r"(loaded));
    return value;
  }

  /// Whether a word is 0. ptxas cannot ask any sooner, and so wait for the word's load.
  MUSTER_DEVICE static bool is_zero_by_now(std::uint32_t word) {
    return min(word, __activemask()) == 0;
  }

  // For statistics, which order nothing. The marks tell that to the tests that read PTX.

  /// It may come from the L1 cache.
  MUSTER_DEVICE static std::uint64_t load_switch(const std::uint64_t* word) {
    std::uint64_t value;
    asm volatile("// mark: statistics\n\tld.global.u64 %0, [%1];" : "=l"(value) : "l"(word));
    return value;
  }

  MUSTER_DEVICE static void record(std::uint64_t* word, std::uint64_t value) {
    asm volatile("// mark: statistics\n\tst.global.u64 [%0], %1;" ::"l"(word), "l"(value));
  }

  /// At system scope, where ptxas does not first sum over the warp.
  MUSTER_DEVICE static void record_sum(std::uint64_t* word, std::uint64_t value) {
    asm volatile("// mark: statistics\n\tred.sys.global.add.u64 [%0], %1;" ::"l"(word), "l"(value));
  }

  MUSTER_DEVICE static void record_pair(std::uint64_t* words, std::uint64_t first,
                                        std::uint64_t second) {
    asm volatile("// mark: statistics\n\tst.global.v2.u64 [%0], {%1, %2};" ::"l"(words), "l"(first),
                 "l"(second));
  }

  MUSTER_DEVICE static void record_peak(std::uint64_t* word, std::uint64_t value) {
    asm volatile("// mark: statistics\n\tred.global.max.u64 [%0], %1;" ::"l"(word), "l"(value));
  }

  MUSTER_DEVICE static std::uint32_t draw_number(std::uint32_t* count) {
    std::uint32_t number;
    asm volatile("// mark: statistics\n\tatom.global.add.u32 %0, [%1], 1;"
                 : "=r"(number)
                 : "l"(count));
    return number;
  }

  /// Among the lanes that are in step with the caller.
  MUSTER_DEVICE static std::uint32_t greatest_beside(std::uint32_t value) {
    asm volatile(
        "// mark: statistics\n\t{ .reg .b32 m; activemask.b32 m; redux.sync.max.u32 %0, %0, m; }"
        : "+r"(value));
    return value;
  }

  /// Whether the caller is the first of those lanes that has this address.
  MUSTER_DEVICE static bool first_beside(const void* address) {
    std::uint32_t earlier;
    asm volatile(
        "// mark: statistics\n\t{ .reg .b32 m, same; activemask.b32 m; "
        "match.any.sync.b64 same, %1, m; mov.u32 m, %%lanemask_lt; and.b32 %0, same, m; }"
        : "=r"(earlier)
        : "l"(address));
    return earlier == 0;
  }

  /// Tells the tests that read PTX where a barrier's own work has ended.
  MUSTER_DEVICE static void mark_notice() { asm volatile("// mark: notice" ::: "memory"); }

  /// Tells them that the next vote brings no write that the sync before it has not.
  MUSTER_DEVICE static void mark_admission() { asm volatile("// mark: admission"); }

  /// A polling warp waits on its load anyway.
  MUSTER_DEVICE static void pause() {}
};

/// Makes the optimiser compute an address here, and emits nothing.
MUSTER_DEVICE void keep_alive(const void* address) { asm volatile("" ::"l"(address)); }

/// A word that no kernel changes. Not volatile, so that the optimiser merges equal loads.
MUSTER_DEVICE std::uint32_t load_constant(const std::uint32_t* word) {
  std::uint32_t value;
  asm("ld.global.nc.u32 %0, [%1];" : "=r"(value) : "l"(word));
  return value;
}

/// Not the aligned forms: the threads of a warp leave a wait loop at different times.
MUSTER_DEVICE void named_barrier_sync(int barrier, int threads) {
  asm volatile("barrier.sync %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

MUSTER_DEVICE void named_barrier_arrive(int barrier, int threads) {
  asm volatile("barrier.arrive %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

MUSTER_DEVICE bool named_barrier_any(int barrier, int threads, bool vote) {
  std::uint32_t result;
  asm volatile(
      "{ .reg .pred p; setp.ne.u32 p, %3, 0; barrier.red.or.pred p, %1, %2, p; "
      "selp.u32 %0, 1, 0, p; }"
      : "=r"(result)
      : "r"(barrier), "r"(threads), "r"(static_cast<std::uint32_t>(vote))
      : "memory");
  return result != 0;
}

/// The threads that take part, which leaves out those that have exited.
MUSTER_DEVICE int named_barrier_count(int barrier, int threads) {
  int count;
  asm volatile("barrier.red.popc.u32 %0, %1, %2, 1;"
               : "=r"(count)
               : "r"(barrier), "r"(threads)
               : "memory");
  return count;
}

/// PTX 7.8, sm_90.
MUSTER_DEVICE void grid_launch_dependents() {
  MUSTER_IF_SM90 asm volatile("griddepcontrol.launch_dependents;" :: : "memory");
}

/// Whether an mbarrier's phase of this parity has completed. If so, acquires within the CTA.
MUSTER_DEVICE bool mbarrier_passed(const void* mbarrier, std::uint32_t parity) {
  std::uint32_t passed;
  asm volatile(
      "{ .reg .pred p; mbarrier.test_wait.parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
      : "=r"(passed)
      : "r"(static_cast<std::uint32_t>(__cvta_generic_to_shared(mbarrier))), "r"(parity)
      : "memory");
  return passed != 0;
}

/// A CTA's place in its cluster, and a cluster's in the grid. PTX 7.8, sm_90; before, 0 of 1.
struct ClusterShape {
  std::uint32_t cta = 0;
  std::uint32_t ctas = 1;
  uint3 number{0, 0, 0};
  uint3 count{1, 1, 1};
};

MUSTER_DEVICE ClusterShape cluster_shape() {
  ClusterShape shape;
  MUSTER_IF_SM90 {
    asm("mov.u32 %0, %%cluster_ctarank; mov.u32 %1, %%cluster_nctarank;"
        : "=r"(shape.cta), "=r"(shape.ctas));
    asm("mov.u32 %0, %%clusterid.x; mov.u32 %1, %%clusterid.y; mov.u32 %2, %%clusterid.z;"
        : "=r"(shape.number.x), "=r"(shape.number.y), "=r"(shape.number.z));
    asm("mov.u32 %0, %%nclusterid.x; mov.u32 %1, %%nclusterid.y; mov.u32 %2, %%nclusterid.z;"
        : "=r"(shape.count.x), "=r"(shape.count.y), "=r"(shape.count.z));
  }
  return shape;
}

/// A release waits for the GPU's L2 cache, so only the warps that need one ask. PTX 8.0, sm_90.
MUSTER_DEVICE void cluster_sync(bool releases) {
  MUSTER_IF_SM90 {
    if (releases) {
      if constexpr (Gpu::one_way_fences) {
        asm volatile("fence.release.cluster;" ::: "memory");
      } else {
        asm volatile("fence.acq_rel.cluster;" ::: "memory");
      }
    }
    asm volatile(
        "bar.warp.sync 0xffffffff; barrier.cluster.arrive.relaxed.aligned; "
        "barrier.cluster.wait.acquire.aligned;" ::
            : "memory");
  }
}

MUSTER_DEVICE std::uint32_t load_shared(std::uint32_t address) {
  std::uint32_t value;
  asm volatile("ld.volatile.shared.u32 %0, [%1];" : "=r"(value) : "r"(address) : "memory");
  return value;
}

/// Collective over a warp: adds to a word of each CTA of the cluster. One statement, which keeps
/// the bitcode small.
MUSTER_DEVICE void cluster_add(std::uint32_t address, std::uint32_t amount) {
  MUSTER_IF_SM90 {
    asm volatile(
        "{ .reg .pred p; .reg .b32 lanes, cta, ctas, word;\n\t"
        "vote.sync.ballot.b32 lanes, 1, 0xffffffff; mov.u32 ctas, %%cluster_nctarank;\n\t"
        "mov.u32 cta, %%lanemask_lt; and.b32 cta, cta, lanes; popc.b32 cta, cta; popc.b32 lanes, "
        "lanes;\n"
        "next: setp.lt.u32 p, cta, ctas; mapa.shared::cluster.u32 word, %0, cta;\n\t"
        "@p red.relaxed.cluster.shared::cluster.add.u32 [word], %1;\n\t"
        "add.u32 cta, cta, lanes; setp.lt.u32 p, cta, ctas; @p bra next; }" ::"r"(address),
        "r"(amount)
        : "memory");
  }
}

}  // namespace muster::detail

#undef MUSTER_IF_SM90

#include "muster/detail/epilogue.hpp"
