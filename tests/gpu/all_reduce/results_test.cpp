// Every bit of an all-reduce's output, against the CPU's.
#include <random>

#include "reference.hpp"
#include "rig.hpp"

namespace muster::test {
namespace {

/// A rank's share of `element(rank, index)`, and its reduction.
template <class T>
class Problem {
 public:
  template <class Element>
  Problem(const Rig& rig, std::size_t count, Op op, Element element)
      : rig_(rig),
        op_(op),
        input_(tabulate(count, [&](std::size_t i) { return element(rig.rank.rank, i); })),
        expected_(tabulate(count, [&](std::size_t i) {
          return reference<T>(op, rig.comm.size(), rig.comm.lsa_size(),
                              [&](int rank) { return element(rank, i); });
        })) {}

  /// Of random_element.
  static Problem random(const Rig& rig, std::size_t count, Op op, std::uint64_t seed) {
    return {rig, count, op,
            [seed](int rank, std::size_t index) { return random_element<T>(seed, rank, index); }};
  }

  void expect_exact(const Layout& layout, AllReduceChoice choice) const {
    const std::vector<T> found = output_of(rig_, input_, layout, [&](const T* input, T* output) {
      rig_.reduce(rig_.rank.stream, input, output, input_.size(), op_, choice);
    });
    EXPECT_TRUE(same_bits(found, expected_))
        << testing::internal::GetTypeName<T>() << ", operation " << static_cast<int>(op_);
  }

  void expect_exact_in_every_way(int ctas = 0) const {
    rig_.in_every_way(
        ctas, [&](const Layout& layout, AllReduceChoice choice) { expect_exact(layout, choice); });
    expect_exact_as_chosen();
  }

  void expect_exact_as_chosen() const {
    for (const Layout& layout : {Layout{ordinary, ordinary}, Layout{symmetric, {}}}) {
      SCOPED_TRACE(layout.describe({}));
      expect_exact(layout, {});
    }
  }

 private:
  const Rig& rig_;
  Op op_;
  std::vector<T> input_;
  std::vector<T> expected_;
};

/// Calls `action` with a value of each element type, and each operation.
template <class Action>
void for_each_type_and_op(Action action) {
  for (const Op op : {Op::sum, Op::min, Op::max}) {
    action(float{}, op);
    action(__half{}, op);
    action(__nv_bfloat16{}, op);
    action(std::int32_t{}, op);
  }
}

Problem<float> sum_of_ranks(const Rig& rig, std::size_t count) {
  const auto element = [](int rank, std::size_t /*index*/ = 0) { return rank + 1.0F; };
  const int size = rig.comm.size();
  EXPECT_EQ(reference<float>(Op::sum, size, rig.comm.lsa_size(), element), size * (size + 1) / 2);
  return {rig, count, Op::sum, element};
}

void expect_counts_that_leave_ctas_idle(const Rank& rank) {
  constexpr int ctas = 32;
  const Rig rig(rank, 4097 * sizeof(float), patient(mib, ctas + 1));
  for (const std::size_t count : {0, 1, 3, 5, 4097}) {
    sum_of_ranks(rig, count).expect_exact_in_every_way(ctas);
  }
}

void expect_any_alignment(const Rig& rig) {
  const Problem<float> problem = sum_of_ranks(rig, 1027);
  for (const Algorithm algorithm : rig.algorithms()) {
    for (const std::size_t shift : {1, 2, 3}) {
      for (const Spot spot : {Spot{false, shift}, Spot{true, shift}}) {
        const Layout layout{spot, spot};
        SCOPED_TRACE(layout.describe({algorithm, 0}));
        if (layout.admits(algorithm)) problem.expect_exact(layout, {algorithm, 0});
      }
    }
  }
}

constexpr int largest_power = 16;

void expect_random_problems(const Rig& rig) {
  std::mt19937_64 random(rig.rank.size);
  for_each_type_and_op([&]<class T>(T, Op op) {
    const std::size_t limit = std::size_t{4} << random() % (largest_power - 1);
    const std::size_t count = random() % limit + 1;
    const auto ctas = static_cast<int>(random() % 6);
    Problem<T>::random(rig, count, op, random()).expect_exact_in_every_way(ctas);
  });
}

/// More than eight ranks of a team go in batches, and more than three teams scatter.
std::vector<int> rank_counts() {
  if (lsa_team_size() == 0) return {1, 2, 3, 5, 6, 7, 8, 9, ranks};
  std::vector<int> sizes;
  for (const int teams : {8, 5, 4, 3, 2}) {
    const int size = teams * lsa_team_size();
    if (size <= 8 && size != ranks) sizes.push_back(size);
  }
  sizes.push_back(ranks);
  return sizes;
}

// One test, since communicators are slow to make.
TEST(AllReduce, GivesTheRankOrderResultBitForBitForAnyRanksCountAndAlignment) {
  for (const int size : rank_counts()) {
    run_ranks(size, [](const Rank& rank) {
      const Rig rig(rank, sizeof(float) << largest_power);
      expect_any_alignment(rig);
      expect_random_problems(rig);
    });
    if (size == 1 || size == 2 || size >= 8) run_ranks(size, expect_counts_that_leave_ctas_idle);
  }
}

/// The words that the inbox cannot send as the first of a pack: its mask, and that plus one. In
/// turn one rank has one and the rest zeros, all have it, or all differ, so that totals are such
/// words too.
std::uint32_t awkward_word(int rank, std::size_t index) {
  constexpr std::uint32_t inbox_mask = 0xFFB5FE6A;
  const std::uint64_t pack = scramble(index / 4 + 1);
  const std::uint32_t word = inbox_mask ^ (pack & 1);
  const int holder = static_cast<int>((pack >> 8) % ranks);
  if ((pack >> 1) % 4 == 0) return rank == holder ? word : 0;
  if ((pack >> 1) % 4 == 1) return word;
  return std::array<std::uint32_t, 4>{word, word ^ 1, 0, 1}.at(scramble(pack + rank) % 4);
}

TEST(AllReduce, CarriesTheWordsThatLookLikeAnEmptyInbox) {
  run_ranks(ranks, [](const Rank& rank) {
    constexpr std::size_t whole_packs = 3008;  // which sums have kernels of their own for
    const Rig rig(rank, whole_packs * sizeof(float));
    std::size_t offset = 0;  // so that a word left from one call is wrong in the next
    for_each_type_and_op([&]<class T>(T, Op op) {
      offset += 4;
      const std::size_t count = op == Op::min ? whole_packs - 7 : whole_packs;
      const Problem<T> problem(rig, count, op, [&](int member, std::size_t index) {
        constexpr std::size_t in_word = 4 / sizeof(T);
        const std::uint32_t word = awkward_word(member, offset + index / in_word);
        T value;
        std::copy_n(reinterpret_cast<const char*>(&word) + index % in_word * sizeof(T), sizeof(T),
                    reinterpret_cast<char*>(&value));
        return value;
      });
      problem.expect_exact_in_every_way();
    });
  });
}

TEST(AllReduce, ServesAMessageOfSeveralLaunches) {
  run_ranks(ranks, [](const Rank& rank) {
    const Rig rig(rank, 3 * mib, patient(mib));
    Problem<float>::random(rig, 600'011, Op::sum, 1).expect_exact_in_every_way();
    Problem<__nv_bfloat16>::random(rig, mib / 2 + 1, Op::sum, 2).expect_exact_in_every_way(1);
  });
}

TEST(AllReduce, TheStrongerOrderGivesTheSameBits) {
  run_ranks(ranks, [](const Rank& rank) {
    AllReduceOptions options = patient();
    options.order = Order::acq_rel;
    const Rig rig(rank, mib, options);
    Problem<float>::random(rig, 10'007, Op::sum, 1).expect_exact_in_every_way();
  });
}

TEST(AllReduce, CrossingsChooseTheAlgorithmAndLeaveTheBitsAlone) {
  run_ranks(ranks, [](const Rank& rank) {
    const Rig rig(rank, 16'000);
    Crossings crossings = rig.reduce.crossings();
    crossings.one_shot = crossings.symmetric_one_shot = 400;
    crossings.two_shot = crossings.pull_two_shot = 4000;
    rig.reduce.set_crossings(crossings);
    const auto expect_chosen = [&](std::size_t count, Spot spot, Algorithm algorithm) {
      EXPECT_EQ(rig.reduce.query(rig.at<float>(0, spot), rig.at<float>(1, spot), count),
                rig.has_teams() ? Algorithm::hierarchical : algorithm);
      Problem<float>::random(rig, count, Op::sum, 3).expect_exact({spot, spot}, {});
    };
    expect_chosen(100, ordinary, Algorithm::one_shot);
    expect_chosen(101, ordinary, Algorithm::two_shot);
    expect_chosen(1001, ordinary, Algorithm::staged);
    expect_chosen(101, symmetric, Algorithm::pull_two_shot);
    expect_chosen(1001, symmetric, Algorithm::direct);
  });
}

TEST(AllReduce, TuningGivesEveryRankTheSameCrossingsAndLeavesTheBitsAlone) {
  std::array<std::array<std::size_t, 5>, ranks> found{};
  run_ranks(ranks, [&](const Rank& rank) {
    const Rig rig(rank, mib, patient(8 * mib));
    Crossings absurd = rig.reduce.crossings();
    absurd.one_shot = absurd.symmetric_one_shot = 1;
    rig.reduce.set_crossings(absurd);
    rig.reduce.tune(rank.stream);
    rank.finish();
    const Crossings tuned = rig.reduce.crossings();
    found.at(rank.rank) = {tuned.one_shot, tuned.two_shot, tuned.symmetric_one_shot,
                           tuned.pull_two_shot, tuned.fused};
    EXPECT_TRUE(rig.has_teams() || (tuned.one_shot != 1 && tuned.symmetric_one_shot != 1));
    for (const std::size_t count : {100, 30'001, 500'001}) {
      Problem<__half>::random(rig, count, Op::sum, count).expect_exact_as_chosen();
    }
  });
  EXPECT_EQ(std::ranges::count(found, found[0]), ranks);
}

TEST(AllReduce, MultimemServesEveryTypeAndOperationThatTheSwitchHas) {
  bool ran = false;
  run_ranks(ranks, [&](const Rank& rank) {
    constexpr std::size_t count = 70'001;
    const Rig rig(rank, count * sizeof(float), patient(), {.multimem = true});
    if (rig.algorithms().back() != Algorithm::multimem) return;
    if (rank.rank == 0) ran = true;
    for_each_type_and_op([&]<class T>(T, Op op) {
      if (std::is_same_v<T, float> && op != Op::sum) return;
      // Small integers, because the switch chooses the order.
      const Problem<T> problem(rig, count, op, [](int member, std::size_t index) {
        return static_cast<T>(static_cast<float>(scramble(8 * index + member) % 32 + 1));
      });
      problem.expect_exact({symmetric, symmetric}, {Algorithm::multimem, 2});
      problem.expect_exact({symmetric, {}}, {Algorithm::multimem, 0});
    });
  });
  if (!ran) GTEST_SKIP() << "these GPUs have no multicast";
}

}  // namespace
}  // namespace muster::test
