// Every byte of a buffer after an all-reduce, against the CPU's.
#include <algorithm>
#include <cstring>
#include <random>
#include <sstream>

#include "reference.hpp"
#include "rig.hpp"

namespace muster::test {
namespace {

constexpr std::size_t guard = 64;

struct Case {
  std::size_t count;
  Choice choice;
  Op op = Op::sum;
  std::size_t input_shift = 0;  ///< in elements, from an aligned address
  std::size_t output_shift = 0;
  bool in_place = false;
};

/// Enough for a case of this many 4-byte elements.
constexpr std::size_t room(std::size_t count) { return 8 * count + 8 * guard; }

/// Reduces `element(rank, index)`. The input and the guards around both arrays must stay as they
/// were.
template <class T, class Element>
void expect_exact(const Rig& rig, const Case& given, Element element) {
  const std::size_t bytes = given.count * sizeof(T);
  const std::size_t input = guard + given.input_shift * sizeof(T);
  const std::size_t output =
      given.in_place ? input : (bytes / guard + 3) * guard + given.output_shift * sizeof(T);
  std::vector<char> before(output + bytes + guard, static_cast<char>(0xA0 + rig.rank.rank));
  for (std::size_t i = 0; i < given.count; ++i) {
    const T value = element(rig.rank.rank, i);
    std::memcpy(&before[input + i * sizeof(T)], &value, sizeof value);
  }
  std::vector<char> expected = before;
  for (std::size_t i = 0; i < given.count; ++i) {
    const T value = reference<T>(given.op, rig.comm.size(), rig.comm.lsa_size(),
                                 [&](int rank) { return element(rank, i); });
    std::memcpy(&expected[output + i * sizeof(T)], &value, sizeof value);
  }

  check(cudaMemcpyAsync(rig.buffer.data(), before.data(), before.size(), cudaMemcpyDefault,
                        rig.rank.stream));
  rig.rank.finish();
  rig.reduce(rig.rank.stream, rig.at<T>(input), rig.at<T>(output), given.count, given.op,
             given.choice);
  rig.rank.finish();
  const std::vector<char> after = rig.rank.read(rig.buffer.data(), expected.size());

  EXPECT_EQ(rig.reduce.status().bits(), 0U);
  const auto first_wrong = std::ranges::mismatch(after, expected).in1;
  EXPECT_TRUE(first_wrong == after.end())
      << "byte " << first_wrong - after.begin() << " is wrong: " << name(given.choice.kernel)
      << " on " << given.choice.ctas << " CTAs, operation " << static_cast<int>(given.op) << ", "
      << given.count << " of " << testing::internal::GetTypeName<T>() << " from byte " << input
      << " to " << output;
}

void expect_sum_of_ranks(const Rig& rig, const Case& given) {
  const auto element = [](int rank, std::size_t /*index*/ = 0) { return rank + 1.0F; };
  const int size = rig.comm.size();
  ASSERT_EQ(reference<float>(Op::sum, size, rig.comm.lsa_size(), element), size * (size + 1) / 2);
  expect_exact<float>(rig, given, element);
}

/// Calls `action` with the tag of each element type in turn, as `number` counts up.
template <class Action>
void with_type(std::size_t number, Action action) {
  if (number % 4 == 0) action(float{});
  if (number % 4 == 1) action(__half{});
  if (number % 4 == 2) action(__nv_bfloat16{});
  if (number % 4 == 3) action(std::int32_t{});
}

void expect_random(const Rig& rig, const Case& given, std::size_t type, std::uint64_t seed) {
  with_type(type, [&]<class T>(T) {
    expect_exact<T>(rig, given, [seed](int rank, std::size_t index) {
      return random_element<T>(seed, rank, index);
    });
  });
}

TEST(AllReduce, ServesCountsThatLeaveCtasIdle) {
  for (const int size : {1, 2, 8}) {
    if (!fills_teams(size)) continue;
    run_ranks(size, [](const Rank& rank) {
      const Rig rig(rank, room(4097), {.tuning = {.max_ctas = 32}, .timeout = patient.timeout},
                    {.multimem = true});
      for (const Kernel kernel : rig.kernels()) {
        for (const std::size_t count : {0, 1, 3, 5, 4097}) {
          expect_sum_of_ranks(rig, {count, {kernel, 32}});
        }
      }
    });
  }
}

TEST(AllReduce, ServesAnyRankCountAndAlignment) {
  for (const int size : {3, 5, 6, 7}) {
    if (!fills_teams(size)) continue;
    run_ranks(size, [](const Rank& rank) {
      const Rig rig(rank, room(1027), patient, {.multimem = true});
      for (const Kernel kernel : rig.kernels()) {
        for (const std::size_t input : {0, 1, 2, 3}) {
          for (const std::size_t output : {input, std::size_t{0}}) {
            expect_sum_of_ranks(rig, {1027, {kernel}, Op::sum, input, output});
          }
        }
      }
    });
  }
}

void expect_random_cases(const Rank& rank) {
  constexpr int largest_power = 16;
  const Rig rig(rank, room(1 << largest_power));
  std::vector<Kernel> kernels = rig.kernels();
  kernels.push_back(Kernel::automatic);
  std::mt19937_64 random(rank.size);
  // Each type with each operation, in place and not, and with the kernels taking turns.
  for (int number = 0; number < 24; ++number) {
    for (const Kernel kernel : kernels) {
      const std::size_t limit = std::size_t{4} << random() % (largest_power - 1);
      const Case given{.count = random() % limit + 1,
                       .choice = {kernel, static_cast<int>(random() % 6)},
                       .op = Op{number / 4 % 3},
                       .input_shift = random() % 8,
                       .output_shift = random() % 8,
                       .in_place = number >= 12};
      expect_random(rig, given, number, random());
    }
  }
}

TEST(AllReduce, GivesTheRankOrderResultOfRandomInputsBitForBit) {
  for (const int size : {2, 4, 6, 7, 8}) {
    if (fills_teams(size)) run_ranks(size, expect_random_cases);
  }
}

TEST(AllReduce, ALoneRankGetsItsOwnInput) { run_ranks(1, expect_random_cases); }

TEST(AllReduce, ServesMessagesLargerThanItsScratchMemory) {
  if (!fills_teams(4)) GTEST_SKIP() << "four ranks do not fill the teams";
  run_ranks(4, [](const Rank& rank) {
    // A single CTA has a sixteenth of the scratch memory, so it takes many rounds.
    constexpr std::size_t count = 600'011;
    const Rig rig(rank, room(count));
    EXPECT_LE(rig.reduce.scratch_bytes(), std::size_t{16} << 20);
    for (const Kernel kernel : rig.kernels()) {
      expect_random(rig, {count, {kernel, 1}}, 0, 1);
      expect_random(rig, {count, {kernel, 3}, Op::sum, 3, 3, true}, 2, 2);
    }
  });
}

TEST(AllReduce, MultimemServesEveryTypeAndOperationThatTheSwitchHas) {
  bool ran = false;
  run_ranks(4, [&](const Rank& rank) {
    constexpr std::size_t count = 70'001;
    const Rig rig(rank, room(count), patient, {.multimem = true});
    if (rig.kernels().back() != Kernel::multimem) return;
    if (rank.rank == 0) ran = true;
    for (int number = 0; number < 12; ++number) {
      const Case given{count, {Kernel::multimem, 2}, Op{number / 4}, 1, 1, number % 3 == 0};
      if (number % 4 == 0 && given.op != Op::sum) continue;
      // Small integers, because the switch chooses the order.
      with_type(number, [&]<class T>(T) {
        expect_exact<T>(rig, given, [](int member, std::size_t index) {
          return static_cast<T>(static_cast<float>(scramble(8 * index + member) % 32 + 1));
        });
      });
    }
  });
  if (!ran) GTEST_SKIP() << "these GPUs have no multicast";
}

}  // namespace
}  // namespace muster::test
