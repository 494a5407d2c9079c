// The library's choices and launches, also for topologies that no test machine has.
#include "planner.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <random>

#include "muster/muster.hpp"

namespace muster::collectives {
namespace {

using std::size_t;

constexpr size_t kib = 1 << 10;
constexpr size_t mib = 1 << 20;

constexpr size_t divide_up(size_t a, size_t b) { return (a + b - 1) / b; }

Message ordinary(size_t bytes) {
  return {bytes, MUSTER_TYPE_FLOAT32, MUSTER_OP_SUM, 0, false, false, false};
}

Message symmetric(size_t bytes, bool apart = true) {
  return {bytes, MUSTER_TYPE_FLOAT32, MUSTER_OP_SUM, 0, true, true, apart};
}

auto refused(const char* cause) { return testing::ThrowsMessage<Error>(testing::HasSubstr(cause)); }

constexpr Crossings crossings{sizeof(Crossings), 1000, 2000, 500, 3000, 100};

muster_algorithm_t chosen(const Topology& topology, const Message& message) {
  return Planner(topology, mib, 16).choose(message, crossings);
}

TEST(Planner, EachCrossingIsTheLastSizeOfItsAlgorithm) {
  constexpr Topology four{4, 1, false};
  EXPECT_EQ(chosen(four, ordinary(1000)), MUSTER_ALGORITHM_ONE_SHOT);
  EXPECT_EQ(chosen(four, ordinary(1004)), MUSTER_ALGORITHM_TWO_SHOT);
  EXPECT_EQ(chosen(four, ordinary(2000)), MUSTER_ALGORITHM_TWO_SHOT);
  EXPECT_EQ(chosen(four, ordinary(2004)), MUSTER_ALGORITHM_STAGED);
  EXPECT_EQ(chosen(four, symmetric(500)), MUSTER_ALGORITHM_ONE_SHOT);
  EXPECT_EQ(chosen(four, symmetric(504)), MUSTER_ALGORITHM_PULL_TWO_SHOT);
  EXPECT_EQ(chosen(four, symmetric(3000)), MUSTER_ALGORITHM_PULL_TWO_SHOT);
  EXPECT_EQ(chosen(four, symmetric(3004)), MUSTER_ALGORITHM_DIRECT);
}

Message rows(size_t count, size_t row_bytes) {
  Message message = ordinary(count * row_bytes);
  message.row_bytes = row_bytes;
  return message;
}

TEST(Planner, AOneShotFusesANormWhereEachRowHasACtaAndEachPackAThread) {
  const Planner planner({4, 1, false}, mib, 16);
  const auto fuses = [&](const Message& message, size_t crossing = mib, int ctas = 0) {
    return planner.fuses(MUSTER_ALGORITHM_ONE_SHOT, message, {.fused = crossing}, ctas);
  };
  EXPECT_TRUE(fuses(rows(15, 8 * kib)));
  EXPECT_FALSE(fuses(rows(16, 8 * kib))) << "one CTA compares the signatures";
  EXPECT_FALSE(fuses(rows(1, 8 * kib + 16)));
  EXPECT_FALSE(fuses(rows(4, 4)));
  EXPECT_FALSE(fuses(ordinary(kib)));
  EXPECT_TRUE(fuses(rows(3, 16), 48));
  EXPECT_FALSE(fuses(rows(3, 16), 47));
  EXPECT_FALSE(fuses(rows(3, kib), mib, 2));
}

TEST(Planner, OfTheOthersOnlyTheStagedAlgorithmFusesAndOnlyRowsThatFillACta) {
  const Planner planner({4, 1, false}, mib, 16);
  for (int number = MUSTER_ALGORITHM_TWO_SHOT; number <= MUSTER_ALGORITHM_HIERARCHICAL; ++number) {
    const auto algorithm = static_cast<muster_algorithm_t>(number);
    for (const size_t row_bytes : {4 * kib, 4 * kib + 16, 8 * kib + 4, 16 * kib, 16 * kib + 16}) {
      EXPECT_EQ(planner.fuses(algorithm, rows(1000, row_bytes), {.fused = SIZE_MAX}, 0),
                algorithm == MUSTER_ALGORITHM_STAGED &&
                    (row_bytes == 4 * kib + 16 || row_bytes == 16 * kib));
    }
  }
}

TEST(Planner, ANormsOwnKernelHasThreadsForAWholeRow) {
  const Planner planner({4, 1, false}, mib, 16);
  for (size_t row_bytes = 16; row_bytes <= 32 * kib; row_bytes += 16) {
    for (const size_t count : {1, 16, 17, 1000}) {
      const Message message = rows(count, row_bytes);
      const Shape shape = planner.next_norm_launch(message, message.bytes);
      const NormShape norm = Planner::norm_shape(message, shape);
      ASSERT_GE(size_t{norm.passes} * shape.threads * pack_bytes, row_bytes);
      ASSERT_GE(size_t{norm.rows} * shape.ctas, count);
      ASSERT_LE(shape.ctas * shape.threads, 16 * max_threads);
    }
  }
}

TEST(Planner, ByDefaultThreadsHaveOnePackEachInTheKernelsWithAnInbox) {
  for (const int ranks : {2, 4, 8}) {
    for (const int max_ctas : {2, 16, 33, 132}) {
      const Planner planner({ranks, 1, false}, 8 * mib, max_ctas);
      for (size_t bytes = 16; bytes <= 8 * mib; bytes = (bytes + bytes / 8 + 15) / 16 * 16) {
        for (const Message& message : {ordinary(bytes), symmetric(bytes, false)}) {
          const muster_algorithm_t algorithm = planner.choose(message, planner.default_crossings());
          const Shape shape =
              planner.next_launch(algorithm, message, bytes, 0, inbox_threads(ranks));
          ASSERT_TRUE(Planner::is_usual(algorithm, shape))
              << name(algorithm) << " of " << bytes << " on " << ranks << " with " << max_ctas;
        }
      }
    }
  }
}

TEST(Planner, APullingTwoShotPushesWhereARankWouldSendNothing) {
  const Planner planner({4, 1, false}, mib, 16);
  const auto serving = [&](size_t bytes) {
    constexpr auto algorithm = MUSTER_ALGORITHM_PULL_TWO_SHOT;
    return planner.serving(algorithm,
                           planner.next_launch(algorithm, symmetric(bytes), bytes, 0, 512));
  };
  EXPECT_EQ(serving(0), MUSTER_ALGORITHM_TWO_SHOT);
  EXPECT_EQ(serving(384), MUSTER_ALGORITHM_TWO_SHOT);
  EXPECT_EQ(serving(388), MUSTER_ALGORITHM_PULL_TWO_SHOT);
}

TEST(Planner, ASecondShotOrTheSwitchServesOnlyWhereItSavesTraffic) {
  EXPECT_EQ(chosen({2, 1, true}, symmetric(mib)), MUSTER_ALGORITHM_PULL_ONE_SHOT);
  EXPECT_EQ(chosen({2, 1, true}, symmetric(mib, false)), MUSTER_ALGORITHM_DIRECT);
  EXPECT_EQ(chosen({8, 1, true}, symmetric(mib)), MUSTER_ALGORITHM_MULTIMEM);
  Message maximum = symmetric(mib);
  maximum.op = MUSTER_OP_MAX;
  EXPECT_EQ(chosen({8, 1, true}, maximum), MUSTER_ALGORITHM_DIRECT);
  maximum.type = MUSTER_TYPE_BFLOAT16;
  EXPECT_EQ(chosen({8, 1, true}, maximum), MUSTER_ALGORITHM_MULTIMEM);
}

TEST(Planner, SeveralTeamsAlwaysTakeTheHierarchicalAlgorithm) {
  EXPECT_EQ(chosen({4, 2, false}, ordinary(8)), MUSTER_ALGORITHM_HIERARCHICAL);
  EXPECT_EQ(chosen({1, 8, true}, symmetric(mib)), MUSTER_ALGORITHM_HIERARCHICAL);
}

TEST(Planner, MoreRanksLeaveTheOneShotSooner) {
  const auto crossing = [](int ranks) {
    return Planner({ranks, 1, false}, mib, most_ctas).default_crossings().one_shot;
  };
  for (int ranks = 2; ranks < 72; ++ranks) EXPECT_GT(crossing(ranks), crossing(ranks + 1));
}

TEST(Planner, WhatCannotBeDoneIsRefusedWithItsCause) {
  constexpr Topology four{4, 1, false};
  EXPECT_THAT([&] { Planner(four, mib - 1, 16); }, refused("launch_bytes is 1048575"));
  EXPECT_THAT([&] { Planner(four, 257 * mib, 16); }, refused("from 1 to 256 MiB"));
  EXPECT_THAT([&] { Planner(four, mib, 1); }, refused("max_ctas is 1"));
  EXPECT_THAT([&] { Planner(four, mib, 257); }, refused("max_ctas is 257"));

  const auto expect_objection = [](const Topology& topology, muster_algorithm_t algorithm,
                                   const Message& message, const char* cause) {
    EXPECT_THAT(Planner(topology, mib, 16).objection(algorithm, message),
                testing::HasSubstr(cause));
  };
  Message half_symmetric = symmetric(kib);
  half_symmetric.symmetric_output = false;
  Message minimum = symmetric(kib);
  minimum.op = MUSTER_OP_MIN;
  expect_objection(four, MUSTER_ALGORITHM_HIERARCHICAL, ordinary(4), "needs several LSA teams");
  expect_objection({4, 2, false}, MUSTER_ALGORITHM_STAGED, ordinary(4), "cannot serve several");
  expect_objection(four, MUSTER_ALGORITHM_PULL_TWO_SHOT, ordinary(4), "input in a symmetric");
  expect_objection(four, MUSTER_ALGORITHM_DIRECT, half_symmetric, "output in a symmetric");
  expect_objection(four, MUSTER_ALGORITHM_PULL_ONE_SHOT, symmetric(4, false), "in place");
  expect_objection(four, MUSTER_ALGORITHM_MULTIMEM, symmetric(4), "needs multicast");
  expect_objection({4, 1, true}, MUSTER_ALGORITHM_MULTIMEM, minimum, "no minimum or maximum");
}

/// A call on some machine.
struct Trial {
  Topology topology;
  size_t launch_bytes;
  int max_ctas;
  Message message;

  explicit Trial(std::mt19937_64& random) {
    const auto up_to = [&](size_t most) { return 1 + random() % most; };
    const auto coin = [&] { return random() % 2 == 0; };
    topology = {static_cast<int>(up_to(coin() ? 8 : 72)),
                coin() ? 1 : static_cast<int>(up_to(coin() ? 5 : 128)), coin()};
    launch_bytes = coin() ? mib << random() % 9 : mib + random() % (8 * mib);
    max_ctas = 1 + static_cast<int>(up_to(most_ctas - 1));
    message.type = static_cast<muster_type_t>(random() % 4);
    message.op = static_cast<muster_op_t>(random() % 3);
    const bool fused = message.type != MUSTER_TYPE_INT32 && coin();
    const size_t hidden_size = coin() ? up_to(MUSTER_MAX_HIDDEN_SIZE) : size_t{1} << random() % 15;
    message.row_bytes = fused ? hidden_size * size_of(message.type) : 0;
    const size_t unit = fused ? message.row_bytes : size_of(message.type);
    message.bytes = divide_up(random() % (size_t{1} << random() % 32), unit) * unit;
    message.bytes = std::min(message.bytes, 20 * launch_bytes / unit * unit);
    message.symmetric_input = coin();
    message.symmetric_output = coin();
    message.apart = message.symmetric_input && coin();
  }

  testing::Message describe(muster_algorithm_t algorithm) const {
    return testing::Message() << name(algorithm) << " of " << message.bytes << " bytes of type "
                              << message.type << " in rows of " << message.row_bytes << ", on "
                              << topology.teams << " teams of " << topology.lsa_size << " with "
                              << max_ctas << " CTAs and launches of " << launch_bytes;
  }
};

/// How far into a half of the inbox and of the staging a launch reaches, in packs. These follow the
/// kernels' own indices, for the last pack of the last CTA from the last rank.
struct Reach {
  size_t inbox = 0;
  size_t staging = 0;

  Reach(const Trial& trial, muster_algorithm_t algorithm, const Shape& shape) {
    const size_t ranks = trial.topology.lsa_size;
    const size_t teams = trial.topology.teams;
    const size_t packs = divide_up(shape.bytes, pack_bytes);
    const size_t last = shape.ctas - 1;
    if (algorithm == MUSTER_ALGORITHM_ONE_SHOT) {
      inbox = (ranks - 1) * shape.ctas * shape.span + packs;
    } else if (algorithm == MUSTER_ALGORITHM_TWO_SHOT ||
               algorithm == MUSTER_ALGORITHM_PULL_TWO_SHOT) {
      const size_t totals = (2 * last + 1) * ranks * shape.slice;
      inbox = totals + packs - last * shape.span;
    } else if (algorithm == MUSTER_ALGORITHM_PULL_ONE_SHOT) {
      inbox = ranks * shape.ctas;
    } else if (algorithm == MUSTER_ALGORITHM_STAGED) {
      staging = packs;
    } else if (algorithm == MUSTER_ALGORITHM_HIERARCHICAL) {
      const size_t width = size_of(trial.message.type) == 2 ? 2 : 1;
      const size_t part = teams > few_teams ? divide_up(shape.slice, teams) : shape.slice;
      const size_t outgoing =
          size_t{shape.ctas} * shape.span + last * width * (shape.slice + teams * part);
      staging = outgoing + width * shape.slice + width * teams * part;
    }
  }
};

void expect_sound(const Trial& trial, const Scratch& scratch, muster_algorithm_t algorithm,
                  const Shape& shape) {
  const size_t packs = divide_up(shape.bytes, pack_bytes);
  ASSERT_GE(size_t{shape.ctas} * shape.span, std::max<size_t>(packs, 1));
  ASSERT_LT(size_t{shape.ctas - 1} * shape.span, std::max<size_t>(packs, 1)) << "a CTA is idle";
  ASSERT_LT(size_t{shape.ctas} * shape.span * pack_bytes, size_t{1} << 31);
  ASSERT_GE(size_t{shape.slice} * trial.topology.lsa_size, shape.span);
  if (const size_t row = trial.message.row_bytes; row != 0) {
    ASSERT_EQ(shape.bytes % row, 0U);
    ASSERT_TRUE(shape.ctas == 1 || size_t{shape.span} * pack_bytes % row == 0);
  }
  const Reach reach(trial, algorithm, shape);
  ASSERT_LE(reach.inbox, scratch.inbox_packs);
  ASSERT_LE(reach.staging * pack_bytes, scratch.staging_bytes);
}

void expect_launches_to_cover(const Trial& trial, const Planner& planner,
                              muster_algorithm_t algorithm, int ctas, std::uint32_t threads) {
  size_t left = trial.message.bytes;
  do {
    Shape shape{};
    try {
      shape = planner.next_launch(algorithm, trial.message, left, ctas, threads);
    } catch (const Error& error) {
      ASSERT_THAT(error.what(), testing::HasSubstr("launch_bytes is too small"));
      ASSERT_EQ(left, trial.message.bytes) << "refused in mid-call";
      ASSERT_LT(trial.launch_bytes, 8 * mib) << "refused with the default options";
      return;
    }
    ASSERT_TRUE(shape.bytes <= left && (shape.bytes > 0 || left == 0));
    left -= shape.bytes;
    ASSERT_TRUE(left == 0 || shape.bytes % pack_bytes == 0);
    ASSERT_TRUE(ctas == 0 || static_cast<int>(shape.ctas) <= ctas);
    ASSERT_LE(static_cast<int>(shape.ctas) + pushes(planner.serving(algorithm, shape)),
              trial.max_ctas);
    ASSERT_TRUE(shape.threads >= 32 && shape.threads <= threads && shape.threads % 32 == 0);
    ASSERT_NO_FATAL_FAILURE(expect_sound(trial, planner.scratch(), algorithm, shape));
  } while (left != 0);
}

TEST(Planner, LaunchesCoverTheMessageInWholeRowsAndStayWithinTheScratchMemory) {
  std::mt19937_64 random(1);
  for (int number = 0; number < 20'000; ++number) {
    Trial trial(random);
    const Planner planner(trial.topology, trial.launch_bytes, trial.max_ctas);
    const auto given = static_cast<muster_algorithm_t>(1 + random() % 8);
    const muster_algorithm_t algorithm =
        planner.objection(given, trial.message) == nullptr
            ? given
            : planner.choose(trial.message, planner.default_crossings());
    const auto ctas = static_cast<int>(number % 2 == 0 ? 0 : 1 + random() % planner.data_ctas());
    if (!planner.fuses(algorithm, trial.message, {.fused = SIZE_MAX}, ctas))
      trial.message.row_bytes = 0;
    SCOPED_TRACE(trial.describe(algorithm));
    ASSERT_EQ(planner.objection(algorithm, trial.message), nullptr);
    ASSERT_NO_FATAL_FAILURE(
        expect_launches_to_cover(trial, planner, algorithm, ctas, number % 3 == 0 ? 384 : 512));
  }
}

TEST(Planner, ThePartsOfTheScratchMemoryAreAlignedAndApart) {
  std::mt19937_64 random(2);
  for (int number = 0; number < 2000; ++number) {
    const Trial trial(random);
    SCOPED_TRACE(trial.describe(MUSTER_ALGORITHM_AUTOMATIC));
    const Scratch scratch = Planner(trial.topology, trial.launch_bytes, trial.max_ctas).scratch();
    const size_t inbox_half = scratch.inbox_packs * (pack_bytes + sizeof(std::uint32_t));
    ASSERT_GE(scratch.doorbells, sizeof(Ledger));
    ASSERT_GE(scratch.inbox,
              scratch.doorbells + 2 * sizeof(std::uint64_t) * trial.topology.lsa_size);
    ASSERT_GE(scratch.staging, scratch.inbox + 2 * inbox_half);
    ASSERT_GE(scratch.bytes, scratch.staging + 2 * scratch.staging_bytes);
    ASSERT_LE(scratch.bytes, 8 * trial.launch_bytes + 16 * kib);
    for (const size_t offset :
         {scratch.inbox, inbox_half, scratch.staging, scratch.staging_bytes}) {
      ASSERT_EQ(offset % pack_bytes, 0U);
    }
  }
}

}  // namespace
}  // namespace muster::collectives
