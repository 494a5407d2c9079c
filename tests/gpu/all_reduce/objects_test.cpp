// Making all-reduces, and what they refuse.
#include <chrono>
#include <limits>
#include <thread>

#include "rig.hpp"
#include "support/errors.hpp"

namespace muster::test {
namespace {

constexpr std::size_t count = 2000;

void expect_refused(const std::string& cause, const std::function<void()>& action) {
  expect_error(MUSTER_ERROR_INVALID_ARGUMENT, cause, action);
}

/// Collective.
void expect_working(const Rig& rig, const AllReduce& reduce, int number = 1) {
  const Sum sum(rig, count, ordinary, number);
  sum.enqueue(reduce, rig.rank.stream);
  sum.expect_right();
  EXPECT_EQ(reduce.status().bits(), 0U);
  rig.rank.rendezvous();
}

TEST(AllReduceObjects, StatisticsNameTheLateRankWhateverTheAlgorithm) {
  run_ranks(ranks, [](const Rank& rank) {
    constexpr int late = 1;
    const Rig rig(rank, count * sizeof(float), patient(mib, 8));
    rig.comm.enable_statistics();
    int number = 0;
    for (const Algorithm algorithm : rig.algorithms()) {
      SCOPED_TRACE(static_cast<int>(algorithm));
      const Sum sum(rig, count, symmetric, ++number);
      rig.comm.clear_statistics();
      rank.finish();
      if (rank.rank == late) std::this_thread::sleep_for(std::chrono::milliseconds(30));
      sum.enqueue(algorithm);
      sum.expect_right();
      std::uint64_t longest = 0;
      int culprit = -1;
      for (const BarrierStatistics& barrier : rig.comm.statistics()) {
        EXPECT_EQ(barrier.name, "all-reduce");
        if (barrier.longest_ns <= longest) continue;
        longest = barrier.longest_ns;
        culprit = barrier.last.at(0).rank;
      }
      if (rank.rank == 0) {  // of the late rank's LSA team
        EXPECT_GT(longest, 10'000'000U);
        EXPECT_EQ(culprit, late);
      }
      rank.rendezvous();
    }
  });
}

TEST(AllReduceObjects, BadCallsAreRefusedWithTheirCauseAndDoNoHarm) {
  run_ranks(ranks, [](const Rank& rank) {
    const Rig rig(rank, count * sizeof(float), patient(mib, 8));
    const Buffer<float> small = rig.comm.allocate<float>(count);
    float* const input = rig.at<float>(0, ordinary);
    float* const output = rig.at<float>(1, ordinary);
    const auto refuses = [&](const char* cause, const float* from, float* to, std::size_t elements,
                             auto how, AllReduceChoice choice = {}) {
      SCOPED_TRACE(cause);
      expect_refused(cause, [&] { rig.reduce.query(from, to, elements, how, choice); });
      expect_refused(cause, [&] { rig.reduce(rank.stream, from, to, elements, how, choice); });
    };
    auto* const odd = reinterpret_cast<float*>(rig.at<char>(0, {false, 2}));
    refuses("null", nullptr, output, count, Op::sum);
    refuses("null", input, nullptr, count, Op::sum);
    refuses("aligned", odd, output, count, Op::sum);
    refuses("overlap", input, input + 1, count, Op::sum);
    refuses("any GPU", input, input, std::numeric_limits<std::size_t>::max() / 2, Op::sum);
    refuses("buffer", small.data(), small.data(), count * 3 / 2, Op::sum);
    refuses("buffer", input, small.data() + 1, count, Op::sum);
    refuses("not an operation", input, output, count, Op{3});
    refuses("not an algorithm", input, output, count, Op::sum, {Algorithm{9}, 0});
    refuses("ctas", input, output, count, Op::sum, {{}, 8});
    refuses("ctas", input, output, count, Op::sum, {{}, -1});
    refuses("several LSA teams", input, output, count, Op::sum,
            {rig.has_teams() ? Algorithm::two_shot : Algorithm::hierarchical, 0});

    float* const residual = rig.at<float>(2, ordinary);
    const float* const weight = rig.at<float>(3, ordinary);
    using Norm = RmsNorm<float>;
    refuses("hidden_size", input, output, count, Norm{0, residual, residual, weight});
    refuses("hidden_size", input, output, 0, Norm{16'385, residual, residual, weight});
    refuses("hidden_size", input, output, count, Norm{7, residual, residual, weight});
    refuses("null", input, output, count, Norm{100, residual, residual, nullptr});
    refuses("overlap", input, output, count, Norm{100, residual, output, weight});
    refuses("overlap", input, output, count, Norm{100, residual, residual + 1, weight});
    refuses("epsilon", input, output, count, Norm{100, residual, residual, weight, -1});
    const auto integers = [&](int lane) { return rig.at<std::int32_t>(lane, ordinary); };
    expect_refused("floating-point", [&] {
      const RmsNorm<std::int32_t> norm{100, integers(2), integers(2), integers(3)};
      rig.reduce(rank.stream, integers(0), integers(1), count, norm);
    });

    expect_working(rig, rig.reduce);
  });
}

TEST(AllReduceObjects, AnAlgorithmIsRefusedExactlyWhereItsNeedsAreNotMet) {
  run_ranks(ranks, [](const Rank& rank) {
    const Rig rig(rank, count * sizeof(float));
    for (const Layout& layout : rig.layouts()) {
      float* const input = rig.at<float>(0, layout.input);
      float* const output = layout.output ? rig.at<float>(1, *layout.output) : input;
      for (const Algorithm algorithm : rig.algorithms()) {
        SCOPED_TRACE(layout.describe({algorithm, 0}));
        const auto query = [&] {
          return rig.reduce.query(input, output, count, Op::sum, {algorithm, 0});
        };
        if (layout.admits(algorithm)) {
          EXPECT_EQ(query(), algorithm);
        } else {
          const bool in_place = layout.input.is_pullable() && !layout.output;
          expect_refused(in_place ? "in place" : "in a symmetric buffer", query);
        }
      }
    }
  });
}

TEST(AllReduceObjects, BadOrUnequalOptionsAreRefusedOnEveryRank) {
  run_ranks(ranks, [](const Rank& rank) {
    const Rig rig(rank, count * sizeof(float));
    const auto making = [&](const AllReduceOptions& options) {
      return [&rig, options] { const AllReduce made(rig.comm, options); };
    };
    expect_refused("launch_bytes", making(patient(1000)));
    expect_refused("max_ctas", making(patient(mib, 1)));
    EXPECT_THROW(making(patient(rank.rank == 1 ? 2 * mib : mib))(), Error);
    EXPECT_THROW(making(patient(rank.rank == 1 ? 1000 : mib))(), Error);
    rank.finish();
    expect_working(rig, rig.reduce);
  });
}

TEST(AllReduceObjects, ManyMayComeAndGoWithoutHoldingMemory) {
  run_ranks(ranks, [](const Rank& rank) {
    constexpr std::size_t launch_bytes = 8 * mib;
    const Rig rig(rank, count * sizeof(float));
    const auto free_after = [&](int objects) {
      for (int number = 0; number < objects; ++number) {
        expect_working(rig, AllReduce(rig.comm, patient(launch_bytes)), number);
        rank.rendezvous();
      }
      std::size_t free = 0;
      std::size_t total = 0;
      check(cudaMemGetInfo(&free, &total));
      rank.rendezvous();
      return free;
    };
    const std::size_t before = free_after(2);
    // An object's scratch memory is eight times its launch_bytes: allow for three on each rank.
    EXPECT_GT(free_after(16) + 3 * ranks * 8 * launch_bytes, before);
    expect_working(rig, rig.reduce);
  });
}

}  // namespace
}  // namespace muster::test
