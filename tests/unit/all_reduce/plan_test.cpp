// The launcher's choices, for topologies that no test machine has too.
#include "plan.hpp"

#include <gmock/gmock.h>

#include <random>
#include <stdexcept>

namespace all_reduce {
namespace {

constexpr std::size_t kib = 1 << 10;

Message floats(std::size_t bytes, Op op = Op::sum) { return {Type::float32, op, bytes / 4}; }

Kernel chosen(const Topology& topology, const Message& message, int ctas = 0) {
  return Planner(topology, {}).plan(message, {.ctas = ctas}).kernel;
}

auto refused(const char* cause) {
  return testing::ThrowsMessage<std::invalid_argument>(testing::HasSubstr(cause));
}

TEST(Plan, LargerMessagesMoreRanksAndFewerCtasMoveOnToLaterKernels) {
  EXPECT_EQ(chosen({2, 1}, floats(8)), Kernel::flag_in_data);
  EXPECT_EQ(chosen({2, 1}, floats(128 * kib)), Kernel::flag_in_data);
  EXPECT_EQ(chosen({2, 1}, floats(144 * kib)), Kernel::one_shot);
  EXPECT_EQ(chosen({2, 1}, floats(256 * kib)), Kernel::two_shot);
  EXPECT_EQ(chosen({8, 1}, floats(128 * kib)), Kernel::two_shot);
  EXPECT_EQ(chosen({2, 1}, floats(128 * kib), 2), Kernel::two_shot);
}

TEST(Plan, SeveralTeamsAlwaysTakeTheHierarchicalKernel) {
  EXPECT_EQ(chosen({4, 2}, floats(8)), Kernel::hierarchical);
  EXPECT_EQ(chosen({1, 8, true}, floats(kib * kib)), Kernel::hierarchical);
}

TEST(Plan, MultimemReplacesTwoShotWhereTheSwitchCanDoTheWorkAndSavesTraffic) {
  EXPECT_EQ(chosen({8, 1, true}, floats(kib * kib)), Kernel::multimem);
  EXPECT_EQ(chosen({8, 1, true}, {Type::bfloat16, Op::max, kib * kib}), Kernel::multimem);
  EXPECT_EQ(chosen({8, 1, true}, floats(kib * kib, Op::max)), Kernel::two_shot);
  EXPECT_EQ(chosen({2, 1, true}, floats(kib * kib)), Kernel::two_shot);
  EXPECT_EQ(chosen({8, 1, true}, floats(kib)), Kernel::flag_in_data);
}

TEST(Plan, ScratchMemoryStaysWithin16MiB) {
  for (const Topology topology : {Topology{1, 1}, {2, 1}, {8, 1}, {72, 1}, {8, 2}, {8, 256}}) {
    for (const int ctas : {1, 16, 128}) {
      const Scratch scratch = Planner(topology, {.max_ctas = ctas}).scratch();
      EXPECT_LE(scratch.bytes, 16 * kib * kib);
      EXPECT_GE(scratch.slot_bytes, 2 * pack_bytes);  // a pack of halves, as floats
    }
  }
}

TEST(Plan, TheGridCoversTheMessageAndFitsTheScratchMemory) {
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat
  for (int trial = 0; trial < 20'000; ++trial) {
    const int ranks = 1 + random() % 72;
    const int most = 1 + random() % 128;
    const Planner planner({ranks, 1}, {.max_ctas = most});
    const Message message{Type{trial % 4}, Op::sum, 1 + random() % (1ULL << random() % 36),
                          4 * (random() % 9)};
    const Choice choice{Kernel{static_cast<int>(random() % 4)}, static_cast<int>(random() % most)};
    const Plan plan = planner.plan(message, choice);

    const bool flags = plan.kernel == Kernel::flag_in_data;
    const std::size_t pack = flags ? 8 : 16;
    const std::size_t end = plan.lead + message.count * size_of(message.type);
    ASSERT_EQ((message.input_offset - plan.lead) % pack, 0U);
    ASSERT_EQ(plan.packs, (end + pack - 1) / pack);
    ASSERT_TRUE(plan.ctas >= 1 && plan.ctas <= (choice.ctas > 0 ? choice.ctas : most));
    ASSERT_TRUE(plan.threads >= 32 && plan.threads <= max_threads);
    if (flags) {
      ASSERT_LE(static_cast<std::uint32_t>(plan.ctas * plan.threads), planner.scratch().mailboxes);
    } else {
      ASSERT_GE(plan.share * plan.ctas * (plan.kernel == Kernel::one_shot ? 1 : ranks), plan.packs);
      ASSERT_TRUE(plan.threads == max_threads || plan.share <= std::size_t(plan.threads));
    }
  }
}

TEST(Plan, BadCallsAreRefusedWithTheirCause) {
  const Planner one_team({4, 1}, {});
  const auto plan = [&](Message message, Choice choice = {}) {
    return [=] { one_team.plan(message, choice); };
  };
  EXPECT_THAT(plan({Type::float32, Op::sum, 4, 2, 0}), refused("aligned to their 4-byte"));
  EXPECT_THAT(plan({Type::float16, Op::sum, 4, 0, 1}), refused("aligned to their 2-byte"));
  EXPECT_THAT(plan({Type::float32, Op::sum, 4, 12, 0, true}), refused("overlap"));
  EXPECT_NO_THROW(plan({Type::float32, Op::sum, 4, 16, 0, true})());
  EXPECT_THAT(plan({Type::float32, Op::sum, std::size_t(-1)}), refused("more than any GPU"));
  EXPECT_THAT(plan(floats(4), {.ctas = 17}), refused("max_ctas is 16"));
  EXPECT_THAT(plan(floats(4), {Kernel::hierarchical}), refused("cannot serve 1 LSA team"));
  EXPECT_THAT(plan(floats(4), {Kernel::multimem}), refused("needs multicast"));
  EXPECT_THAT([] { Planner({4, 2}, {}).plan(floats(4), {Kernel::two_shot}); },
              refused("cannot serve 2 LSA teams"));
  EXPECT_THAT([] { Planner({4, 1, true}, {}).plan(floats(4, Op::min), {Kernel::multimem}); },
              refused("no minimum or maximum of floats"));
  EXPECT_THAT([] { Planner({4, 1}, {.max_ctas = 0}); }, refused("max_ctas is 0"));
  EXPECT_THAT([] { Planner({8, 4096}, {}); }, refused("lower max_ctas"));
}

}  // namespace
}  // namespace all_reduce
