// A caller's arguments: checking them, and what the ranks must agree on. No CUDA call here.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>

#include "planner.hpp"

namespace muster::collectives {

/// One of a call's arrays.
struct Operand {
  const char* name = "";
  std::size_t bytes = 0;
  /// In a symmetric buffer `own` is the window's address, whichever of the two the caller gave.
  Mirrored memory{};
  std::uint64_t buffer = 0;  ///< its number, or 0 for other memory
  std::size_t offset = 0;    ///< in that buffer

  /// Whether peers may reach it.
  bool is_symmetric() const { return buffer != 0 && offset % pack_bytes == 0; }
  /// As a launch takes it, `skipped` bytes into the message.
  Mirrored from(std::size_t skipped) const;
};

/// Fills in where an operand with a name, a size and an address lies. Throws if it is unusable.
using Locate = std::function<void(Operand&)>;

/// A call that has passed every check but those that depend on its algorithm.
struct Call {
  /// Throws muster::Error with the cause.
  static Call check(const muster_all_reduce_call_t& given, int data_ctas, const Locate& locate);

  Message message() const;
  /// As find_kernel() means it. Ranks may differ in this.
  bool is_usual() const;

  /// For a launch that starts `skipped` bytes into the message, after `sequence` earlier launches.
  std::uint64_t signature(muster_algorithm_t chosen, std::size_t skipped, const Shape& shape,
                          std::uint64_t sequence) const;

  muster_type_t type;
  muster_op_t op;
  muster_algorithm_t algorithm;
  int ctas;
  float epsilon;
  std::optional<bool> fuses;  ///< for tuning, in place of the crossing
  Operand input;
  Operand output;
  Operand residual;  ///< these three are empty without a norm
  Operand residual_output;
  Operand weight;
};

/// Launch::unit: odd, from 2^22 to 2^23, and far from those of the launches before and after.
constexpr std::uint32_t unit_of(std::uint64_t sequence) {
  constexpr std::uint32_t golden_step = 1'296'111;  // 2^21 over the golden ratio
  return 1U << 22 | static_cast<std::uint32_t>(sequence * golden_step % (1U << 21)) << 1 | 1;
}

/// Modulo 2^32. An odd number is its own inverse in 3 bits, and each of Newton's steps doubles
/// them.
constexpr std::uint32_t inverse_of(std::uint32_t odd) {
  std::uint32_t inverse = odd;
  for (int step = 0; step < 4; ++step) inverse *= 2 - odd * inverse;
  return inverse;
}

}  // namespace muster::collectives
