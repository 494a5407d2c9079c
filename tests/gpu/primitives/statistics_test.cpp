// Wait statistics, for every primitive.
#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <thread>

#include "scenarios.hpp"
#include "support/errors.hpp"
#include "support/graph.hpp"

namespace muster::test::primitives {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

constexpr int late = 1;  // of rank 0's LSA team

/// Collective. `launch` returns its checks, and one rank calls it 100 ms after the others.
void expect_named(Rig& rig, WaitKind kind, const std::function<std::uint32_t()>& launch) {
  rig.comm.enable_statistics();
  rig.comm.clear_statistics();
  rig.renew();
  if (rig.rank == late) std::this_thread::sleep_for(100ms);
  expect_right(rig, launch());
  rig.finish();
  rig.comm.enable_statistics(false);

  const std::vector<BarrierStatistics> barriers = rig.comm.statistics();
  EXPECT_THAT(barriers, Not(IsEmpty()));
  for (const BarrierStatistics& barrier : barriers) {
    SCOPED_TRACE("index " + std::to_string(barrier.index));
    EXPECT_EQ(barrier.kind, kind);
    if (rig.plan.primitive != primitive_flags) {
      EXPECT_EQ(barrier.rounds, rig.plan.rounds);
    }
    if (rig.rank == late) {
      EXPECT_LT(barrier.longest_ns, 50'000'000U);
    }
    if (rig.rank != 0 || barrier.last.empty()) continue;
    EXPECT_EQ(barrier.last.front().rank, late);
    EXPECT_GE(barrier.waited_ns, barrier.longest_ns);
  }
  if (rig.rank == 0 && !barriers.empty()) {
    EXPECT_THAT(barriers.front().longest_ns,
                testing::AllOf(testing::Gt(50'000'000U), testing::Lt(300'000'000U)));
  }
}

void expect_named(Rig& rig, WaitKind kind) {
  expect_named(rig, kind, [&] { return rig.advance(); });
}

TEST(Statistics, EveryBarrierCountsItsRoundsAndNamesTheLateRank) {
  run_rigs(4, [](Rig& rig) {
    rig.plan.late_ns = 0;
    rig.spread({3});
    for (const int coop : {coop_cta, coop_thread, coop_helper, coop_dirty_cluster}) {
      if (coop == coop_dirty_cluster && !has_sm90()) continue;
      for (const int split : {0, 1}) {
        SCOPED_TRACE(testing::Message() << "coop " << coop << ", split " << split);
        rig.plan.coop = coop;
        rig.plan.cluster = coop == coop_dirty_cluster ? 2 : 1;
        rig.plan.split = split;
        rig.plan.primitive = primitive_grid;
        expect_named(rig, WaitKind::grid);
        if (coop != coop_helper && coop != coop_dirty_cluster) continue;
        rig.plan.primitive = primitive_lsa;
        expect_named(rig, WaitKind::lsa);
      }
    }
  });
}

TEST(Statistics, PacketsAndTileFlagsNameTheLateSender) {
  run_rigs(4, [](Rig& rig) {
    rig.plan.late_ns = 0;
    rig.plan.primitive = primitive_packets;
    rig.plan.words = 3;
    rig.plan.count = 5 * rig.block;
    expect_named(rig, WaitKind::flag);
    rig.reset();
    rig.plan.primitive = primitive_flags;
    rig.plan.rounds = 1;
    rig.plan.count = 5 * rig.comm.lsa_size();
    expect_named(rig, WaitKind::flag);
  });
}

TEST(Statistics, TheSwitchReachesAGraphThatWasCapturedBefore) {
  run_rigs(4, [](Rig& rig) {
    rig.plan.late_ns = 0;
    std::uint32_t checks = 0;
    const Graph graph(rig, [&] { checks = rig.start(); });
    const auto replay = [&] {
      graph.launch();
      return checks;
    };
    expect_named(rig, WaitKind::grid, replay);
    rig.comm.clear_statistics();
    rig.renew();
    expect_right(rig, replay());
    EXPECT_THAT(rig.comm.statistics(), IsEmpty());
  });
}

TEST(Statistics, AStreamBarrierCountsItsRoundAndNamesTheLateRank) {
  run_templates(4, [](Rig& rig) {
    rig.plan.rounds = 1;
    expect_named(rig, WaitKind::stream, [&] {
      rig.comm.stream_barrier(rig.stream);
      return 0U;
    });
  });
}

/// Waits up to 5 s for a rank's file to hold `text`, and returns what it holds.
std::string file_with(const fs::path& folder, int rank, const std::string& text) {
  std::ostringstream content;
  for (int look = 0; look < 100 && content.str().find(text) == std::string::npos; ++look) {
    std::this_thread::sleep_for(50ms);
    content = {};
    for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
      const fs::path& path = entry.path();
      if (path.string().ends_with("-rank" + std::to_string(rank) + ".jsonl"))
        content << std::ifstream(path).rdbuf();
    }
  }
  return content.str();
}

TEST(Statistics, AStallMakesEveryRankWriteAndOutlastsTheAbort) {
  const fs::path folder = fs::path(testing::TempDir()) / ("waits-" + std::to_string(getpid()));
  const char* stall = R"({"record":"stall","name":"stuck","kind":"grid","index":0,)";
  const auto rounds = [](int rank) {
    return R"("name":"stuck","kind":"grid","index":0,"and_above":false,"rounds":)" +
           std::string(rank == late ? "8," : "9,");
  };
  setenv("MUSTER_STATISTICS_FOLDER", folder.c_str(), 1);
  run_apart({.stall_seconds = 0.05, .print_stalls = false, .gin_reserved_signals = 256},
            [&](Rig& rig) {
              rig.use(rig.comm.reserve("stuck", 1));
              expect_pass(rig);
              expect_error(MUSTER_ERROR_SYSTEM, "Not a directory",
                           [&] { rig.comm.write_statistics("/dev/null/waits"); });
              rig.plan.timeout_ns = 20'000'000'000;
              if (rig.rank != late) rig.start();
              const char* news = rig.rank == late ? R"("reason":"request")" : stall;
              EXPECT_THAT(file_with(folder, rig.rank, news),
                          testing::AllOf(HasSubstr(news), HasSubstr(rounds(rig.rank))));
              rig.rendezvous();
              rig.comm.abort();
            });
  unsetenv("MUSTER_STATISTICS_FOLDER");
  EXPECT_THAT(file_with(folder, 0, R"("reason":"exit")"),
              testing::AllOf(HasSubstr(R"("reason":"exit")"), HasSubstr(stall),
                             HasSubstr(R"("late_rank":1,)"), HasSubstr(rounds(0))));
  fs::remove_all(folder);
}

}  // namespace
}  // namespace muster::test::primitives
