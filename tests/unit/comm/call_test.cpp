// What the all-reduce's host side makes of a call, with no GPU.
#include "call.hpp"

#include <gmock/gmock.h>

#include <array>
#include <set>

#include "crossing.hpp"
#include "muster/muster.hpp"

namespace muster::collectives {
namespace {

using Given = muster_all_reduce_call_t;

alignas(16) std::array<float, 1024> memory;
constexpr std::size_t count = 64;

float* part(std::size_t number) { return &memory.at(number * count); }

Given with_norm() {
  return {.input = part(0),
          .output = part(1),
          .count = count,
          .hidden_size = 16,
          .residual = part(2),
          .residual_output = part(3),
          .weight = part(4)};
}

/// From part 8 on, the memory counts as a symmetric buffer.
Call checked(const Given& given) {
  return Call::check(given, 4, [](Operand& operand) {
    const auto offset = operand.memory.own - reinterpret_cast<char*>(part(8));
    if (offset < 0) return;
    operand.buffer = 1;
    operand.offset = offset;
    operand.memory.stride = 4096;
  });
}

template <class Change>
Call changed(Change change) {
  Given given = with_norm();
  change(given);
  return checked(given);
}

TEST(Call, BadArgumentsAreRefusedWithTheirCause) {
  const auto expect = [](const char* cause, void (*change)(Given&)) {
    EXPECT_THAT([&] { changed(change); }, testing::ThrowsMessage<Error>(testing::HasSubstr(cause)));
  };
  expect("4 is not a type", [](Given& call) { call.type = 4; });
  expect("-1 is not an operation", [](Given& call) { call.op = -1; });
  expect("9 is not an algorithm", [](Given& call) { call.algorithm = 9; });
  expect("ctas is 5", [](Given& call) { call.ctas = 5; });
  expect("more than any GPU", [](Given& call) { call.count = SIZE_MAX; });
  expect("the weight is null", [](Given& call) { call.weight = nullptr; });
  expect("aligned", [](Given& call) { call.output = reinterpret_cast<char*>(part(1)) + 2; });
  expect("hidden_size is 0", [](Given& call) { call.hidden_size = 0; });
  expect("hidden_size is 16385", [](Given& call) { call.hidden_size = 16385; });
  expect("not a multiple", [](Given& call) { call.hidden_size = 5; });
  expect("floating-point", [](Given& call) { call.type = MUSTER_TYPE_INT32; });
  expect("follows a sum", [](Given& call) { call.op = MUSTER_OP_MAX; });
  expect("epsilon is -1", [](Given& call) { call.epsilon = -1; });
  expect("input and the output overlap", [](Given& call) { call.output = part(1) - 1; });
  expect("output and the residual overlap", [](Given& call) { call.residual = part(1); });
  expect("input and the residual output", [](Given& call) { call.residual_output = part(0); });
  expect("residual output and the weight", [](Given& call) { call.weight = part(4) - 1; });
}

TEST(Call, EachOutputMayTakeItsInputsPlaceAndNoElementsNeedNoMemory) {
  const Call in_place = changed([](Given& call) {
    call.output = part(0);
    call.residual_output = part(2);
  });
  EXPECT_FALSE(in_place.message().apart);
  EXPECT_EQ(in_place.message().row_bytes, 64U);
  EXPECT_TRUE(changed([](Given& call) { call.residual = part(0); }).message().apart);
  EXPECT_EQ(checked({.hidden_size = 16}).message().bytes, 0U);
}

TEST(Call, PeersReachOnlyWhatIsAlignedToAPack) {
  const Call call = changed([](Given& given) {
    given.input = part(8) + 4;
    given.output = part(10) + 1;
  });
  EXPECT_TRUE(call.message().symmetric_input);
  EXPECT_EQ(call.input.from(32).stride, 4096);
  EXPECT_EQ(call.input.from(32).own, reinterpret_cast<char*>(part(8) + 12));
  EXPECT_FALSE(call.message().symmetric_output);
  EXPECT_EQ(call.output.from(0).stride, 0);
}

TEST(Call, ItsTagFollowsAllThatRanksMustShareAndNoOrdinaryAddress) {
  const auto tag = [](void (*change)(Given&), std::uint64_t sequence = 0) {
    return static_cast<std::uint32_t>(
        changed(change).signature(MUSTER_ALGORITHM_STAGED, 0, {}, sequence));
  };
  const auto same = [](Given& /*call*/) {};
  EXPECT_EQ(tag(same), tag([](Given& call) { call.input = part(5); }));
  const std::array tags{tag(same),
                        tag(same, 1),
                        tag([](Given& call) { call.count = 32; }),
                        tag([](Given& call) { call.hidden_size = 32; }),
                        tag([](Given& call) { call.type = MUSTER_TYPE_FLOAT16; }),
                        tag([](Given& call) { call.type = MUSTER_TYPE_BFLOAT16; }),
                        tag([](Given& call) { call.input = part(8); }),
                        tag([](Given& call) { call.input = part(9); }),
                        tag([](Given& call) { call.output = part(8); })};
  EXPECT_EQ(std::set(tags.begin(), tags.end()).size(), tags.size());
}

TEST(Call, UnitsAreOddBoundedInvertibleAndUnlikeTheirNeighbours) {
  for (std::uint64_t sequence = 0; sequence < 1 << 21; sequence += 97) {
    const std::uint32_t unit = unit_of(sequence);
    ASSERT_EQ(unit >> 22, 1U);
    ASSERT_EQ(unit * inverse_of(unit), 1U);
    ASSERT_NE(unit, unit_of(sequence + 1));
  }
}

TEST(Crossing, LiesWhereTheTimesCrossDespiteOneNoisyTime) {
  using Times = std::array<std::int64_t, 5>;
  constexpr std::array<std::size_t, 5> sizes{16, 32, 64, 128, 256};
  constexpr Times large{20, 20, 20, 20, 20};
  EXPECT_EQ(find_crossing(sizes, Times{10, 12, 15, 30, 60}, large), 96U);
  EXPECT_EQ(find_crossing(sizes, Times{10, 22, 15, 30, 19}, large), 96U);
  EXPECT_EQ(find_crossing(sizes, Times{21, 22, 23, 30, 60}, large), 8U);
  EXPECT_EQ(find_crossing(sizes, Times{1, 2, 3, 4, 5}, large), 256U);
}

}  // namespace
}  // namespace muster::collectives
