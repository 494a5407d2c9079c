// An all-reduce that a rank stays away from, or on which the ranks disagree.
#include <gmock/gmock.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <functional>
#include <thread>

#include "rig.hpp"
#include "support/errors.hpp"
#include "support/graph.hpp"

namespace muster::test {
namespace {

using namespace std::chrono_literals;

constexpr int absent = 2;
/// The rank that acts on the absence. It waits for the absent one directly, in teams of any size.
constexpr int watcher = 3;
/// The watcher's slice of this is empty in the last CTA, which so waits for totals alone.
constexpr std::size_t count = 2000;

/// In teams of two, rank 1 waits for rank 3, which waits for the absent rank.
int awaited_by(int rank) { return lsa_team_size() == 2 && rank == 1 ? watcher : absent; }

/// Collective: all but the absent rank launch a graph, and `fail()` expects it to fail. After a
/// reset, that graph and new calls must work.
void expect_revival(const Rig& rig, const std::function<void(const Sum&)>& fail) {
  int number = 0;
  for (const Algorithm algorithm : rig.algorithms()) {
    SCOPED_TRACE("algorithm " + std::to_string(static_cast<int>(algorithm)));
    const Sum sum(rig, count, symmetric, ++number);
    const Graph graph(rig.rank, [&] { sum.enqueue(algorithm); });
    if (rig.rank.rank != absent) graph.launch();
    fail(sum);
    rig.reset();
    // Twice, for both halves of the scratch memory, and with inputs that a stale pack would spoil.
    const Sum replayed(rig, count, symmetric, ++number);
    graph.launch();
    replayed.expect_right();
    const Sum enqueued(rig, count, symmetric, ++number);
    enqueued.enqueue(algorithm);
    enqueued.expect_right();
  }
}

TEST(AllReduceFaults, ATimeoutNamesTheLateRankAndIsFinalOnAllUntilAReset) {
  run_ranks(ranks, [](const Rank& rank) {
    const Rig rig(rank, count * sizeof(float),
                  rank.rank == watcher ? impatient(Timeout::milliseconds(200)) : patient(),
                  {.print_stalls = false});
    expect_revival(rig, [&](const Sum& sum) {
      rank.finish();
      if (rank.rank == absent) sum.enqueue();
      rank.finish();
      EXPECT_FALSE(rig.comm.status());
      if (rank.rank == watcher) {
        EXPECT_EQ(rig.reduce.status().bits(), Status(StatusCode::timed_out, absent).bits());
        EXPECT_EQ(rig.comm.status().late_rank, absent);
      } else {
        EXPECT_EQ(rig.reduce.status().code(), StatusCode::broken);
      }
      expect_error(MUSTER_ERROR_PEER, "reset", [&] { sum.enqueue(); });
    });
  });
}

TEST(AllReduceFaults, AStalledKernelAnswersTheRollCallAndEndsOnAnAbortUntilAReset) {
  run_ranks(ranks, [](const Rank& rank) {
    const Rig rig(rank, count * sizeof(float), patient(),
                  {.stall_seconds = 0.02, .print_stalls = false});
    const auto named = [&] {
      return rank.rank == absent ||
             std::ranges::count(rig.comm.roll_call(), awaited_by(rank.rank), &Stall::late_rank) > 0;
    };
    expect_revival(rig, [&](const Sum& /*sum*/) {
      bool seen = named();
      for (int tries = 0; tries < 400 && !seen; ++tries) {
        std::this_thread::sleep_for(10ms);
        seen = named();
      }
      EXPECT_TRUE(seen);
      rank.rendezvous();
      if (rank.rank == watcher) rig.comm.abort();
      rank.finish();
      if (rank.rank == absent) return;
      EXPECT_EQ(rig.reduce.status().code(),
                rank.rank == watcher ? StatusCode::aborted : StatusCode::broken);
    });
  });
}

TEST(AllReduceFaults, AResetRevivesRanksThatHaveMadeUnequalNumbersOfCalls) {
  run_ranks(ranks, [](const Rank& rank) {
    const Rig rig(rank, count * sizeof(float), patient(), {.print_stalls = false});
    const Sum abandoned(rig, count, ordinary, 1);
    if (rank.rank == watcher) {
      abandoned.enqueue();
      rig.comm.abort();
    }
    rig.reset();
    const Sum sum(rig, count, ordinary, 2);
    sum.enqueue();
    sum.expect_right();
  });
}

/// What the ranks must agree on.
struct Call {
  std::size_t count = 2000;
  Op op = Op::sum;
  bool integers = false;
  Spot spot;
  AllReduceChoice choice;
  std::size_t hidden_size = 0;

  void enqueue(const Rig& rig) const {
    float* input = rig.at<float>(0, spot);
    float* output = rig.at<float>(1, spot);
    if (hidden_size != 0) {
      float* residual = rig.at<float>(2, ordinary);
      const RmsNorm<float> norm{hidden_size, residual, residual, rig.at<float>(3, ordinary)};
      rig.reduce(rig.rank.stream, input, output, count, norm, choice);
    } else if (integers) {
      rig.reduce(rig.rank.stream, rig.at<std::int32_t>(0, spot), rig.at<std::int32_t>(1, spot),
                 count, op, choice);
    } else {
      rig.reduce(rig.rank.stream, input, output, count, op, choice);
    }
  }
};

struct Disagreement {
  const char* name;
  Call usual;
  Call odd;
};

std::vector<Disagreement> disagreements(const Rig& rig) {
  std::vector<Disagreement> list{
      {"counts whose first launches are alike", {.count = 1'048'576}, {.count = 917'504}},
      {"counts in the same pack", {.count = 1999}, {}},
      {"counts for different algorithms", {.count = 500'000}, {.count = 4}},
      {"symmetric counts", {.count = 4, .spot = symmetric}, {.count = 800'000, .spot = symmetric}},
      {"no elements on some", {}, {.count = 0}},
      {"no elements on most", {.count = 0}, {.count = 500'000}},
      {"types of one size", {}, {.integers = true}},
      {"operations", {}, {.op = Op::max}},
      {"a norm on some", {}, {.hidden_size = 100}},
      {"hidden sizes", {.hidden_size = 200}, {.hidden_size = 100}},
      {"CTAs", {.choice = {{}, 2}}, {.choice = {{}, 3}}}};
  for (const Algorithm algorithm : rig.algorithms()) {
    const Call usual{.spot = symmetric, .choice = {algorithm, 0}};
    Call odd = usual;
    odd.op = Op::min;
    list.push_back({"operations, with a given algorithm", usual, odd});
  }
  if (!rig.has_teams()) {
    const Call direct{.spot = symmetric, .choice = {Algorithm::direct, 0}};
    Call shifted = direct;
    shifted.spot.shift = 4;
    list.push_back({"places in a symmetric buffer", direct, shifted});
    list.push_back({"algorithms", direct, {.spot = symmetric, .choice = {Algorithm::two_shot, 0}}});
  }
  return list;
}

TEST(AllReduceFaults, RanksThatDisagreeOnACallAllFail) {
  std::atomic<int> mismatches = 0;
  run_ranks(ranks, [&](const Rank& rank) {
    const Rig rig(rank, 4 * mib, patient(mib), {.print_stalls = false});
    // In teams of two, the odd ranks are by turns half of a team and the whole of it.
    int first_odd = 2;
    for (const auto& [name, usual, odd] : disagreements(rig)) {
      SCOPED_TRACE(name);
      (rank.rank < first_odd ? usual : odd).enqueue(rig);
      first_odd = first_odd == 2 ? 3 : 2;
      rank.finish();
      const StatusCode code = rig.reduce.status().code();
      EXPECT_THAT(code, testing::AnyOf(StatusCode::mismatch, StatusCode::broken));
      EXPECT_FALSE(rig.comm.status());
      if (code == StatusCode::mismatch) ++mismatches;
      rank.rendezvous();
      if (rank.rank == 0) {
        EXPECT_GT(mismatches.exchange(0), 0) << "no rank knows the cause";
      }
      rig.reset();
    }
    const Sum sum(rig, count, ordinary);
    sum.enqueue();
    sum.expect_right();
  });
}

}  // namespace
}  // namespace muster::test
