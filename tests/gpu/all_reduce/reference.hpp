// Inputs, and on the CPU the results that docs/all-reduce.md promises for them.
#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>
#include <vector>

#include "muster/all_reduce.hpp"

namespace muster::test {

inline std::uint64_t scramble(std::uint64_t x) {
  x = (x ^ x >> 32) * 0xD6E8FEB86659FD93;
  x = (x ^ x >> 32) * 0xD6E8FEB86659FD93;
  return x ^ x >> 32;
}

/// Most elements are numbers whose sum depends on its order. Some are any bits at all, and some the
/// values that a protocol might mistake for a sentinel or a flag, or that arithmetic treats apart.
template <class T>
T random_element(std::uint64_t seed, int rank, std::size_t index) {
  const std::uint64_t place = scramble(scramble(seed) + index + 1);
  const std::uint64_t bits = scramble(place + rank);
  if (place % 4 >= 2 && !std::is_integral_v<T>) {
    return static_cast<T>(std::ldexp(static_cast<float>(static_cast<std::int32_t>(bits)),
                                     static_cast<int>(bits >> 61) - 31));
  }
  constexpr std::array<std::uint32_t, 8> special{0,          0x80000000, 0xFFFFFFFF, 0x7FFFFFFF,
                                                 0x7F800000, 0xFC000000, 1,          3};
  // Often the same one on all ranks, so that it is the result too.
  const std::uint64_t pick = (place % 8 == 0 ? place : bits) >> 61;
  const std::uint32_t word = place % 4 == 0 ? special.at(pick) : static_cast<std::uint32_t>(bits);
  if constexpr (std::is_same_v<T, __half>) {
    return __half_raw{static_cast<std::uint16_t>(word >> 16 | word)};
  } else if constexpr (std::is_same_v<T, __nv_bfloat16>) {
    return __nv_bfloat16_raw{static_cast<std::uint16_t>(word >> 16 | word)};
  } else {
    return std::bit_cast<T>(word);
  }
}

inline std::int32_t apply(Op op, std::int32_t a, std::int32_t b) {
  if (op == Op::sum) return static_cast<std::int32_t>(std::int64_t{a} + b);
  return (a < b) == (op == Op::min) ? a : b;
}

inline float apply(Op op, float a, float b) {
  if (op == Op::sum) return a + b;
  if (std::isnan(a) || std::isnan(b)) return std::isnan(a) ? b : a;
  const bool less = a < b || (a == b && std::signbit(a));
  return less == (op == Op::min) ? a : b;
}

/// Reduces `element(rank)` within each LSA team in rank order, and then the teams in order.
template <class T, class Element>
T reference(Op op, int ranks, int lsa_size, Element element) {
  using Wide = std::conditional_t<std::is_integral_v<T>, T, float>;
  Wide total{};
  for (int first = 0; first < ranks; first += lsa_size) {
    auto team = static_cast<Wide>(element(first));
    for (int rank = first + 1; rank < first + lsa_size; ++rank) {
      team = apply(op, team, static_cast<Wide>(element(rank)));
    }
    total = first == 0 ? team : apply(op, total, team);
  }
  if constexpr (!std::is_integral_v<T>) {
    if (std::isnan(total)) total = std::bit_cast<float>(0x7FFFFFFF);
  }
  return static_cast<T>(total);
}

/// `element(index)` for the first `count` indices.
template <class Element>
auto tabulate(std::size_t count, Element element) {
  std::vector<decltype(element(count))> values(count);
  for (std::size_t index = 0; index < count; ++index) values[index] = element(index);
  return values;
}

}  // namespace muster::test
