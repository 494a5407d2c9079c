// The arithmetic: packs of elements, and their reduction in a fixed order.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "plan.hpp"

namespace all_reduce {

/// Unlike std::bit_cast, it takes CUDA's pairs of halves, which have copy constructors of their
/// own.
template <class To, class From>
__device__ __forceinline__ To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(static_cast<void*>(&to), static_cast<const void*>(&from), sizeof to);
  return to;
}

/// What T accumulates in.
template <class T>
using Wide = std::conditional_t<std::is_integral_v<T>, T, float>;

/// Elements that move in one instruction. They are held as words, so that halves stay two to a
/// register until they are used.
template <class T, int n = pack_bytes / sizeof(T)>
struct alignas(n * sizeof(T)) Pack {
  static constexpr int size = n;

  std::uint32_t words[n * sizeof(T) / 4];

  __device__ __forceinline__ T operator[](int i) const {
    if constexpr (sizeof(T) == 4) {
      return bit_cast<T>(words[i]);
    } else {
      return bit_cast<T>(static_cast<std::uint16_t>(words[i / 2] >> 16 * (i % 2)));
    }
  }
};

__device__ __forceinline__ float combine(Op op, float a, float b) {
  return op == Op::sum ? a + b : op == Op::min ? fminf(a, b) : fmaxf(a, b);
}

__device__ __forceinline__ std::int32_t combine(Op op, std::int32_t a, std::int32_t b) {
  const std::uint32_t wrapped = static_cast<std::uint32_t>(a) + static_cast<std::uint32_t>(b);
  return op == Op::sum ? static_cast<std::int32_t>(wrapped) : op == Op::min ? min(a, b) : max(a, b);
}

/// Calls `action` with the operation as a compile-time constant. One kernel thus serves all three,
/// for a branch that every thread takes alike.
template <class Action>
__device__ __forceinline__ void with_op(Op op, Action action) {
  if (op == Op::sum) return action(std::integral_constant<Op, Op::sum>{});
  if (op == Op::min) return action(std::integral_constant<Op, Op::min>{});
  action(std::integral_constant<Op, Op::max>{});
}

/// The running result of a Pack<T, n>.
template <class T, int n = Pack<T>::size>
class Total {
 public:
  /// Starts from the value that changes nothing: -0 + x is x even for x = -0, and fminf and fmaxf
  /// pass over a NaN.
  __device__ __forceinline__ void clear(Op op) {
    for (Wide<T>& value : values_) {
      if constexpr (std::is_integral_v<T>) {
        value = op == Op::sum ? 0 : op == Op::min ? INT32_MAX : INT32_MIN;
      } else {
        value = __uint_as_float(op == Op::sum ? 0x80000000 : 0x7FFFFFFF);
      }
    }
  }

  template <class U>
  __device__ __forceinline__ void add(Op op, const Pack<U, n>& pack) {
    for (int i = 0; i < n; ++i) values_[i] = combine(op, values_[i], static_cast<Wide<T>>(pack[i]));
  }

  /// The result, rounded once to U.
  template <class U = T>
  __device__ __forceinline__ Pack<U, n> pack() const {
    Pack<U, n> result;
    for (int i = 0; i < static_cast<int>(sizeof result / 4); ++i) {
      if constexpr (std::is_same_v<U, __half>) {
        result.words[i] = bit_cast<unsigned>(__floats2half2_rn(values_[2 * i], values_[2 * i + 1]));
      } else if constexpr (std::is_same_v<U, __nv_bfloat16>) {
        result.words[i] =
            bit_cast<unsigned>(__floats2bfloat162_rn(values_[2 * i], values_[2 * i + 1]));
      } else {
        result.words[i] = bit_cast<unsigned>(values_[i]);
      }
    }
    return result;
  }

 private:
  Wide<T> values_[n];
};

/// `count` arrays of packs that lie `stride` bytes apart, such as every rank's input.
template <class P>
struct Sources {
  const char* first;
  std::ptrdiff_t stride;
  int count;

  __device__ __forceinline__ const P* operator[](int source) const {
    return reinterpret_cast<const P*>(first + source * stride);
  }
};

/// Reduces the sources in order. totals[k] gets their packs at `index` + k * max_threads, for the
/// first `used` values of k. The loads of `batch` sources are in flight at once.
template <int batch, class T, int width, class P>
__device__ __forceinline__ void reduce(Op op, Total<T> (&totals)[width], Sources<P> sources,
                                       std::size_t index, int used = width) {
  for (Total<T>& total : totals) total.clear(op);
#pragma unroll 1
  for (int first = 0; first < sources.count; first += batch) {
    P packs[batch][width] = {};
    for (int i = 0; i < batch; ++i) {
      for (int k = 0; k < width; ++k) {
        if (first + i < sources.count && k < used) {
          packs[i][k] = (sources[first + i] + index)[k * max_threads];
        }
      }
    }
    with_op(op, [&](auto constant) {
      for (int i = 0; i < batch; ++i) {
        if (first + i >= sources.count) continue;
        for (int k = 0; k < width; ++k) totals[k].add(constant.value, packs[i][k]);
      }
    });
  }
}

/// The same for one pack of each source.
template <class T, class P>
__device__ __forceinline__ Total<T> reduce(Op op, Sources<P> sources, std::size_t index) {
  Total<T> total[1];
  reduce<8 * pack_bytes / sizeof(P)>(op, total, sources, index);
  return total[0];
}

}  // namespace all_reduce
