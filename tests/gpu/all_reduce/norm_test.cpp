// The all-reduce with a residual and RMSNorm.
#include <chrono>
#include <thread>

#include "reference.hpp"
#include "rig.hpp"

namespace muster::test {
namespace {

/// From -2 to 2.
template <class T>
T modest_element(std::uint64_t stream, std::size_t index) {
  const auto bits = static_cast<std::int32_t>(scramble(scramble(stream + 1) + index));
  return static_cast<T>(std::ldexp(static_cast<float>(bits), -30));
}

template <class T>
class NormProblem {
 public:
  /// Of the rows from `first` to `end` of an endless message.
  NormProblem(const Rig& rig, std::size_t hidden_size, std::size_t first, std::size_t end)
      : rig_(rig), hidden_size_(hidden_size) {
    const std::size_t count = (end - first) * hidden_size;
    const auto element = [&](int stream, std::size_t i) {
      return modest_element<T>(stream, first * hidden_size + i);
    };
    input_ = tabulate(count, [&](std::size_t i) { return element(rig.rank.rank, i); });
    residual_ = tabulate(count, [&](std::size_t i) { return element(100, i); });
    weight_ = tabulate(hidden_size, [](std::size_t i) { return modest_element<T>(101, i); });
    hidden_ = tabulate(count, [&](std::size_t i) {
      const T sum = reference<T>(Op::sum, rig.comm.size(), rig.comm.lsa_size(),
                                 [&](int rank) { return element(rank, i); });
      return static_cast<T>(static_cast<float>(sum) + static_cast<float>(residual_[i]));
    });
  }

  /// Expects the residual's output to be exact. That is in place wherever the message is.
  std::vector<T> solve(const Layout& layout, AllReduceChoice choice,
                       std::chrono::milliseconds lateness = {}) const {
    const Spot spot{false, layout.input.shift};
    const Guarded<T> residual(rig_, 2, spot, residual_);
    const Guarded<T> hidden = layout.output ? Guarded<T>(rig_, 3, spot, residual_) : residual;
    const Guarded<T> weight(rig_, 4, spot, weight_);
    const RmsNorm<T> norm{hidden_size_, residual.data(), hidden.data(), weight.data(), epsilon};
    std::vector<T> found = output_of(rig_, input_, layout, [&](const T* input, T* output) {
      std::this_thread::sleep_for(lateness);
      rig_.reduce(rig_.rank.stream, input, output, input_.size(), norm, choice);
    });
    EXPECT_TRUE(same_bits(hidden.read(), hidden_)) << "in the residual's output";
    EXPECT_TRUE(!layout.output || same_bits(residual.read(), residual_));
    return found;
  }

  /// Within one rounding to T of the result in doubles, and a few in floats.
  testing::AssertionResult is_close(const std::vector<T>& found) const {
    const double rounding = sizeof(T) == 4 ? 0 : std::is_same_v<T, __half> ? 0x1p-11 : 0x1p-8;
    const auto wide = [](T value) -> double { return static_cast<float>(value); };
    for (std::size_t row = 0; row < hidden_.size(); row += hidden_size_) {
      double squares = 0;
      for (std::size_t i = 0; i < hidden_size_; ++i) squares += std::pow(wide(hidden_[row + i]), 2);
      const double root = std::sqrt(squares / hidden_size_ + epsilon);
      for (std::size_t i = 0; i < hidden_size_; ++i) {
        const double exact = wide(hidden_[row + i]) / root * wide(weight_[i]);
        const double value = wide(found[row + i]);
        if (std::abs(value - exact) <= (rounding + 4e-6) * std::abs(exact) + 0x1p-24) continue;
        return testing::AssertionFailure()
               << "element " << row + i << " is " << value << " for " << exact;
      }
    }
    return testing::AssertionSuccess();
  }

 private:
  static constexpr double epsilon = 0.25;  // enough to show

  const Rig& rig_;
  std::size_t hidden_size_;
  std::vector<T> input_;
  std::vector<T> residual_;
  std::vector<T> weight_;
  std::vector<T> hidden_;
};

template <class T>
void expect_normalized(const Rig& rig, std::size_t hidden_size, std::size_t rows, int ctas) {
  SCOPED_TRACE(testing::Message() << rows << " rows of " << hidden_size << " of "
                                  << testing::internal::GetTypeName<T>());
  const NormProblem<T> problem(rig, hidden_size, 0, rows);
  const std::vector<T> all = problem.solve({ordinary, ordinary}, {});
  EXPECT_TRUE(problem.is_close(all));
  rig.in_every_way(ctas, [&](const Layout& layout, AllReduceChoice choice) {
    EXPECT_TRUE(same_bits(problem.solve(layout, choice), all));
  });
  const NormProblem<T> last_row(rig, hidden_size, rows - 1, rows);
  EXPECT_TRUE(same_bits(last_row.solve({ordinary, ordinary}, {}),
                        std::vector<T>(all.end() - hidden_size, all.end())));
}

TEST(AllReduceNorm, ARowHasTheSameBitsWhateverTheAlgorithmAndTheNumberOfRows) {
  run_ranks(ranks, [](const Rank& rank) {
    const Rig rig(rank, mib);
    for (const std::size_t hidden_size : {1, 7, 100, 4096, 5120, 16'384}) {
      // On one CTA, these are more rows than it normalises at a time.
      const std::size_t rows = hidden_size <= 100 ? 301 : 9;
      expect_normalized<float>(rig, hidden_size, rows, 2);
      expect_normalized<__half>(rig, hidden_size, rows, 1);
      expect_normalized<__nv_bfloat16>(rig, hidden_size, rows, 0);
    }
  });
}

TEST(AllReduceNorm, EachTeamThatHasKernelsOfItsOwnServesFewRowsAndMany) {
  if (lsa_team_size() != 0) GTEST_SKIP() << "those kernels serve one LSA team";
  for (const int size : {2, 4, 8}) {
    run_ranks(size, [](const Rank& rank) {
      const Rig rig(rank, mib, patient(mib, 4));
      // A CTA has one row, two, and more than it keeps in registers.
      for (const std::size_t rows : {3, 8, 19}) {
        for (const std::size_t hidden_size : {2880, 5120, 12'288})
          expect_normalized<__nv_bfloat16>(rig, hidden_size, rows, 0);
        expect_normalized<__half>(rig, 4096, rows, 0);
        expect_normalized<float>(rig, 2048, rows, 0);
      }
    });
  }
}

TEST(AllReduceNorm, AFusedOneShotWaitsForALateRank) {
  run_ranks(ranks, [](const Rank& rank) {
    const Rig rig(rank, mib);
    const NormProblem<__nv_bfloat16> problem(rig, 4096, 0, 3);
    const auto lateness = std::chrono::milliseconds(rank.rank == 1 ? 20 : 0);
    EXPECT_TRUE(problem.is_close(problem.solve({ordinary, ordinary}, {}, lateness)));
  });
}

TEST(AllReduceNorm, AMessageOfSeveralLaunchesIsCutBetweenRows) {
  run_ranks(ranks, [](const Rank& rank) {
    const Rig rig(rank, 2 * mib, patient(mib));
    expect_normalized<__nv_bfloat16>(rig, 4099, 141, 0);
    expect_normalized<__nv_bfloat16>(rig, 5120, 141, 0);
  });
}

}  // namespace
}  // namespace muster::test
