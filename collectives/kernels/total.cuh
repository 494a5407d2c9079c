// The arithmetic. Every kernel adds the ranks in order, in 32 bits, and rounds once, so the bits of
// a result depend on neither the kernel nor the size of the message.
//
// The type and the operation are chosen at run time, by a branch that all threads take alike. That
// keeps the library to few kernels.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>

#include "kernels/pack.cuh"

namespace muster::collectives {

template <auto constant>
struct Known {
  static constexpr auto value = constant;
};

/// Calls `act` with a floating-point type as a constant.
template <class Act>
INLINE void with_float_type(muster_type_t type, Act act) {
  if (__builtin_expect(type == MUSTER_TYPE_BFLOAT16, 1)) return act(Known<MUSTER_TYPE_BFLOAT16>{});
  if (type == MUSTER_TYPE_FLOAT16) return act(Known<MUSTER_TYPE_FLOAT16>{});
  act(Known<MUSTER_TYPE_FLOAT32>{});
}

template <class Act>
INLINE void with_type(muster_type_t type, Act act) {
  if (type == MUSTER_TYPE_INT32) return act(Known<MUSTER_TYPE_INT32>{});
  with_float_type(type, act);
}

INLINE constexpr int elements_in_pack(muster_type_t type) {
  return type == MUSTER_TYPE_FLOAT16 || type == MUSTER_TYPE_BFLOAT16 ? 8 : 4;
}

/// A pack's elements in 32 bits each. Integers keep their bits.
struct Wide {
  float values[8];

  template <muster_type_t type>
  INLINE static Wide of(Pack pack) {
    const std::uint32_t words[4] = {pack.x, pack.y, pack.z, pack.w};
    Wide wide{};
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if constexpr (type == MUSTER_TYPE_BFLOAT16) {
        wide.values[2 * i] = __uint_as_float(words[i] << 16);
        wide.values[2 * i + 1] = __uint_as_float(words[i] & 0xFFFF0000);
      } else if constexpr (type == MUSTER_TYPE_FLOAT16) {
        wide.values[2 * i] = __half2float(__ushort_as_half(words[i] & 0xFFFF));
        wide.values[2 * i + 1] = __half2float(__ushort_as_half(words[i] >> 16));
      } else {
        wide.values[i] = __uint_as_float(words[i]);
      }
    }
    return wide;
  }

  template <muster_type_t type>
  INLINE Pack rounded() const {
    const auto word = [&](int i) -> std::uint32_t {
      if constexpr (type == MUSTER_TYPE_BFLOAT16) {
        const __nv_bfloat162_raw pair = __floats2bfloat162_rn(values[2 * i], values[2 * i + 1]);
        return std::uint32_t{pair.y} << 16 | pair.x;
      } else if constexpr (type == MUSTER_TYPE_FLOAT16) {
        const __half2_raw pair = __floats2half2_rn(values[2 * i], values[2 * i + 1]);
        return std::uint32_t{pair.y} << 16 | pair.x;
      } else {
        return __float_as_uint(values[i]);
      }
    };
    return {word(0), word(1), word(2), word(3)};
  }
};

/// The sum of a whole team's packs, for the usual call.
template <muster_type_t type, int ranks>
INLINE Pack usual_sum(const Pack (&packs)[ranks]) {
  Wide wide = Wide::of<type>(packs[0]);
#pragma unroll
  for (int rank = 1; rank < ranks; ++rank) {
    const Wide next = Wide::of<type>(packs[rank]);
#pragma unroll
    for (int i = 0; i < elements_in_pack(type); ++i) wide.values[i] += next.values[i];
  }
  return wide.rounded<type>();
}

/// Calls `act(ranks)`. The usual call gets code of its own for each type, so that what it runs lies
/// in one piece.
template <int size, class Act>
INLINE void with_ranks(const Launch& launch, const DeviceComm& comm, Act act) {
  if constexpr (size == any_team) {
    act(Ranks<any_team>(launch, comm));
  } else {
    with_float_type(launch.type, [&](auto type) { act(Ranks<size, type.value>(launch, comm)); });
  }
}

/// The running result of one pack, for any call.
class Total {
 public:
  /// Starts from the value that changes nothing: -0 + x is x even for x = -0, and fminf and fmaxf
  /// pass over a NaN.
  INLINE explicit Total(const Launch& launch) : type_(launch.type), op_(launch.op) {
    const std::uint32_t integer = op_ == MUSTER_OP_SUM   ? 0
                                  : op_ == MUSTER_OP_MIN ? INT32_MAX
                                                         : 1U << 31;
    const std::uint32_t real = op_ == MUSTER_OP_SUM ? 0x80000000 : 0x7FFFFFFF;
#pragma unroll
    for (float& value : wide_.values)
      value = __uint_as_float(type_ == MUSTER_TYPE_INT32 ? integer : real);
  }

  /// Takes the first `count` packs, or all if there are fewer.
  template <int batch>
  INLINE void add(const Pack (&packs)[batch], int count) {
    with_type(type_, [&](auto type) {
      with_op([&](auto sums) {
#pragma unroll
        for (int i = 0; i < batch; ++i) {
          if (i == 0 || i < count) combine<type.value, sums.value>(Wide::of<type.value>(packs[i]));
        }
      });
    });
  }

  INLINE void add(const Wide& subtotal) {
    with_op([&](auto sums) {
      if (type_ == MUSTER_TYPE_INT32) return combine<MUSTER_TYPE_INT32, sums.value>(subtotal);
      combine<MUSTER_TYPE_BFLOAT16, sums.value>(subtotal);
    });
  }

  INLINE const Wide& wide() const { return wide_; }

  INLINE Pack rounded() const {
    Pack pack;
    with_float_type(type_, [&](auto type) { pack = wide_.rounded<type.value>(); });
    return pack;
  }

 private:
  template <class Act>
  INLINE void with_op(Act act) const {
    if (__builtin_expect(op_ == MUSTER_OP_SUM, 1)) return act(Known<true>{});
    act(Known<false>{});
  }

  template <muster_type_t type, bool sums>
  INLINE void combine(const Wide& other) {
#pragma unroll
    for (int i = 0; i < elements_in_pack(type); ++i) {
      float& value = wide_.values[i];
      if constexpr (type == MUSTER_TYPE_INT32) {
        const int a = __float_as_int(value);
        const int b = __float_as_int(other.values[i]);
        const auto wrapped = static_cast<int>(static_cast<unsigned>(a) + static_cast<unsigned>(b));
        value = __int_as_float(sums ? wrapped : op_ == MUSTER_OP_MIN ? min(a, b) : max(a, b));
      } else {
        const float b = other.values[i];
        value = sums ? value + b : op_ == MUSTER_OP_MIN ? fminf(value, b) : fmaxf(value, b);
      }
    }
  }

  muster_type_t type_;
  muster_op_t op_;
  Wide wide_;
};

}  // namespace muster::collectives
