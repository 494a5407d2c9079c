#include "call.hpp"

#include <array>
#include <bit>
#include <initializer_list>
#include <limits>

#include "error.hpp"

namespace muster::collectives {
namespace {

using Given = muster_all_reduce_call_t;

void check_numbers(const Given& given, int data_ctas) {
  require(given.type >= 0 && given.type <= MUSTER_TYPE_INT32, given.type, " is not a type");
  require(given.op >= 0 && given.op <= MUSTER_OP_MAX, given.op, " is not an operation");
  require(given.algorithm >= 0 && given.algorithm <= MUSTER_ALGORITHM_HIERARCHICAL, given.algorithm,
          " is not an algorithm");
  require(given.ctas >= 0 && given.ctas <= data_ctas, "ctas is ", given.ctas,
          ", but must be from 0 to ", data_ctas, ", one below max_ctas");
  require(given.count < std::size_t{1} << 46, given.count, " elements are more than any GPU holds");
}

void check_norm(const Given& given) {
  if (given.hidden_size == 0) {
    require(
        given.residual == nullptr && given.residual_output == nullptr && given.weight == nullptr,
        "a residual or a weight is given, but hidden_size is 0");
    return;
  }
  require(given.hidden_size <= MUSTER_MAX_HIDDEN_SIZE, "hidden_size is ", given.hidden_size,
          ", but must be from 1 to ", int{MUSTER_MAX_HIDDEN_SIZE});
  require(given.count % given.hidden_size == 0, "the count, ", given.count,
          ", is not a multiple of hidden_size, ", given.hidden_size);
  require(given.type != MUSTER_TYPE_INT32, "a norm needs floating-point elements");
  require(given.op == MUSTER_OP_SUM, "a norm follows a sum, and no minimum or maximum");
  require(given.epsilon >= 0 && given.epsilon <= std::numeric_limits<float>::max(), "epsilon is ",
          given.epsilon, ", but must be finite and not negative");
}

std::uintptr_t start_of(const Operand& operand) {
  return reinterpret_cast<std::uintptr_t>(operand.memory.own);
}

void check_overlaps(const Call& call) {
  // Each even one is read, and the one after it is written and may take its place.
  const std::array all{&call.input, &call.output, &call.residual, &call.residual_output,
                       &call.weight};
  for (std::size_t i = 0; i < all.size(); ++i) {
    for (std::size_t j = i + 1; j < all.size(); ++j) {
      const Operand& a = *all[i];
      const Operand& b = *all[j];
      if (start_of(a) + a.bytes <= start_of(b) || start_of(b) + b.bytes <= start_of(a)) continue;
      const bool may_be_equal = i % 2 == 0 && (j == i + 1 || j % 2 == 0);
      require(may_be_equal && start_of(a) == start_of(b) && a.bytes == b.bytes, "the ", a.name,
              " and the ", b.name, " overlap: ", may_be_equal ? "make them equal or " : "",
              "keep them apart");
    }
  }
}

/// Every bit of the result depends on every bit of the values.
std::uint64_t hash(std::initializer_list<std::uint64_t> values) {
  constexpr std::uint64_t golden = 0x9E3779B97F4A7C15;
  std::uint64_t state = golden;
  for (const std::uint64_t value : values) {
    state = (state ^ value) * golden;
    state = (state ^ state >> 32) * golden;
    state ^= state >> 29;
  }
  return state;
}

std::uint64_t place_of(const Operand& operand) {
  return operand.is_symmetric() ? hash({operand.buffer, operand.offset}) : 0;
}

}  // namespace

Mirrored Operand::from(std::size_t skipped) const {
  if (!is_symmetric()) return {memory.own + skipped, 0, nullptr};
  return {memory.own + skipped, memory.stride,
          memory.multicast != nullptr ? memory.multicast + skipped : nullptr};
}

Call Call::check(const Given& given, int data_ctas, const Locate& locate) {
  check_numbers(given, data_ctas);
  check_norm(given);
  const auto type = static_cast<muster_type_t>(given.type);
  const auto operand = [&](const char* name, const void* address, std::size_t count) {
    Operand made{name, count * size_of(type), {static_cast<char*>(const_cast<void*>(address))}};
    require(address != nullptr || given.count == 0, "the ", name, " is null");
    require(start_of(made) % size_of(type) == 0, "the ", name, " must be aligned to its ",
            size_of(type), "-byte elements");
    if (address != nullptr) locate(made);
    return made;
  };

  Call call{.type = type,
            .op = static_cast<muster_op_t>(given.op),
            .algorithm = static_cast<muster_algorithm_t>(given.algorithm),
            .ctas = given.ctas,
            .input = operand("input", given.input, given.count),
            .output = operand("output", given.output, given.count)};
  if (given.hidden_size != 0 && given.count != 0) {
    call.epsilon = static_cast<float>(given.epsilon);
    call.residual = operand("residual", given.residual, given.count);
    call.residual_output = operand("residual output", given.residual_output, given.count);
    call.weight = operand("weight", given.weight, given.hidden_size);
  }
  check_overlaps(call);
  return call;
}

Message Call::message() const {
  return {.bytes = input.bytes,
          .type = type,
          .op = op,
          .row_bytes = weight.bytes,
          .symmetric_input = input.is_symmetric(),
          .symmetric_output = output.is_symmetric(),
          .apart = input.memory.own != output.memory.own};
}

bool Call::is_usual() const {
  std::uintptr_t bits = 0;
  for (const Operand* operand : {&input, &output, &residual, &residual_output, &weight}) {
    bits |= reinterpret_cast<std::uintptr_t>(operand->memory.own) | operand->bytes;
  }
  return op == MUSTER_OP_SUM && type != MUSTER_TYPE_INT32 && bits % pack_bytes == 0;
}

std::uint64_t Call::signature(muster_algorithm_t chosen, std::size_t skipped, const Shape& shape,
                              std::uint64_t sequence) const {
  return hash({sequence, input.bytes, type, op, weight.bytes, std::bit_cast<std::uint32_t>(epsilon),
               chosen, skipped, shape.bytes, shape.ctas, shape.span, shape.slice, place_of(input),
               place_of(output)});
}

}  // namespace muster::collectives
