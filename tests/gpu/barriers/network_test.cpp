// What only barriers over GIN do: fences, contexts, rails, steps and hierarchies.
#include "subjects.hpp"

namespace muster::test {
namespace {

class Network : public testing::Test {
  void SetUp() override {
    if (!has_network()) GTEST_SKIP() << "needs --lsa-team-size";
  }
};

void use_rail(Stage& stage) {
  const int lsa_size = stage.comm->lsa_size();
  stage.script.members = detail::strided_members(
      stage.rank.size / lsa_size, stage.rank.rank / lsa_size, lsa_size, stage.rank.rank);
}

/// A retry begins the flush of gets afresh, and on a busy host that takes several time slices.
void expect_pass_after_retries(Stage& stage, Path path, Fence fence) {
  const int milliseconds = path == Path::gets ? 30 : 1;
  Script& script = stage.script;
  script.path = path;
  script.fence = fence;
  script.timeout = Timeout::milliseconds(milliseconds);
  script.retries = 10'000 / milliseconds;
  script.late_rank = stage.rank.size - 1;
  script.late_nanoseconds = (milliseconds + 30) * 1'000'000ULL;
  stage.expect_pass();
  if (stage.rank.rank != script.late_rank) {
    EXPECT_GT(stage.tally().retries, 0U);
  }
}

TEST_F(Network, ThePutFenceWaitsForLatePutsOnEveryPath) {
  for (const int size : {lsa_team_size(), usual_size()}) {
    run_on_each(size, [](Stage& stage) {
      stage.add_ballast(1 << 20);
      stage.script.rounds = 2;
      stage.script.fence = Fence::put;
      stage.script.check_neighbour = stage.subject.kind == Kind::hierarchical;
      for (const Path path : {Path::nearest, Path::puts}) {
        stage.script.path = path;
        stage.expect_pass();
      }
    });
  }
}

TEST_F(Network, TheGetFenceWaitsForLateGets) {
  run_on_each(usual_size(), [](Stage& stage) {
    stage.add_ballast(1 << 20);
    stage.script.rounds = 2;
    stage.script.path = Path::gets;
    stage.script.fence = Fence::get;
    stage.script.check_neighbour = stage.subject.kind == Kind::hierarchical;
    stage.expect_pass();
    stage.script.timeout = {};
    stage.expect_pass();
  });
}

TEST_F(Network, AFenceCoversAllContextsOrTheOneNamed) {
  run_on_each(usual_size(), {.gin_contexts = 4}, [](Stage& stage) {
    stage.resize(1, 4 * 65536 / sizeof(std::uint32_t));
    if (stage.rank.size <= 4) stage.add_ballast(8 << 20);
    stage.script.path = Path::puts;
    stage.expect_pass();
    stage.script.context = GinContext{2};
    stage.script.ballast_bytes = 0;
    stage.expect_pass();
  });
}

TEST_F(Network, CtasThatDriftApartKeepTheirOwnRounds) {
  for (const Kind kind : {Kind::gin, Kind::hierarchical}) {
    run_on({kind, Interface::templates}, usual_size(), {}, [](Stage& stage) {
      const std::uint32_t launches = lsa_team_size() == 2 ? 1000 : 30;
      stage.grid = 4;
      stage.script.late_nanoseconds = 10'000'000;
      stage.prepare();
      for (std::uint32_t launch = 0; launch < launches; ++launch) {
        stage.script.late_rank = launch % 100 == 0 ? 1 : -1;
        stage.enqueue();
        // A full launch queue would block inside the driver, where ranks share locks.
        if (launch % 100 == 99) stage.rank.finish();
      }
      const Tally tally = stage.tally();
      expect_status(tally, launches * 4 * 128, {});
      EXPECT_EQ(tally.checks, launches * 4);
      EXPECT_EQ(tally.mismatches, 0U);
    });
  }
}

TEST_F(Network, RailsWorkOnFullAndOnRailOnlyConnections) {
  for (const GinConnections connections : {GinConnections::full, GinConnections::rail}) {
    for (const Kind kind : {Kind::gin, Kind::hierarchical}) {
      run_on({kind, Interface::templates}, usual_size(), {.gin = connections}, [&](Stage& stage) {
        use_rail(stage);
        stage.add_ballast(1 << 20);
        if (kind == Kind::gin) stage.script.team = static_cast<int>(Team::rail);
        stage.script.fence = connections == GinConnections::full ? Fence::rail_put : Fence::all;
        stage.script.path = Path::puts;
        stage.script.rounds = 4;
        stage.script.late_rank = 1;
        stage.expect_pass();

        if (kind == Kind::gin && connections == GinConnections::rail && lsa_team_size() > 1) {
          stage.script.team = static_cast<int>(Team::world);
          stage.script.path = Path::none;
          expect_status(stage.run(), 128, StatusCode::bad_argument);
        }
      });
    }
  }
}

TEST_F(Network, LogStepRoundsWaitForEveryMemberAndMixWithDirectOnes) {
  for (const Subject subject : subjects()) {
    if (subject.interface == Interface::nccl_handles) continue;
    run_on(subject, lsa_team_size() == 2 ? 6 : usual_size(), {.gin_fan_out = 2}, [](Stage& stage) {
      stage.script.rounds = 3;
      expect_pass_after_retries(stage, Path::gets, Fence::get);
      expect_pass_after_retries(stage, Path::puts, Fence::put);
      expect_pass_after_retries(stage, Path::gets, Fence::get);
    });
  }
}

TEST_F(Network, TheCompactLayoutKeepsEachFenceWithALateRankAndRetries) {
  for (const Subject subject : subjects()) {
    if (subject.interface == Interface::nccl_handles) continue;
    const Config config{.gin_contexts = 2, .gin_compact = true};
    run_on(subject, lsa_team_size() == 2 ? 6 : usual_size(), config, [](Stage& stage) {
      Script& script = stage.script;
      const bool hierarchical = stage.subject.kind == Kind::hierarchical;
      stage.add_ballast(1 << 20);
      script.index = hierarchical ? 7 : 0;
      script.check_neighbour = hierarchical;
      script.rounds = 3;
      for (const auto& [path, fence] : {std::pair(Path::puts, Fence::put),
                                        {Path::gets, Fence::get},
                                        {Path::nearest, Fence::all}}) {
        expect_pass_after_retries(stage, path, fence);
        script.ballast_bytes = 0;
      }
      if (hierarchical) return;
      script.index = 1;
      script.path = Path::none;
      expect_status(stage.run(), 128, StatusCode::bad_argument);
    });
  }
}

TEST_F(Network, TheCompactLayoutServesStreamBarriersAndStartsAfreshAfterAReset) {
  const Subject subject{Kind::hierarchical, Interface::templates};
  run_on(subject, usual_size(), {.gin_compact = true}, [](Stage& stage) {
    stage.script.path = Path::puts;
    stage.script.late_rank = 1;
    for (int pass = 0; pass < 2; ++pass) {
      stage.expect_pass();
      // An odd number of them, so that the reset finds the other counter's turn.
      for (int round = 0; round < 3; ++round)
        stage.comm->stream_barrier(stage.rank.stream, {.timeout = Timeout::seconds(10)});
      stage.rank.finish();
      EXPECT_TRUE(stage.comm->stream_status());
      stage.comm->reset();
    }
  });
}

TEST_F(Network, ADeclaredHierarchyLeavesOtherRanksOut) {
  if (lsa_team_size() != 4) GTEST_SKIP() << "needs LSA teams of 4";
  const Config config{.teams = {{.size = 2, .stride = 2}},
                      .hierarchies = {{declared_team(0), Team::rail}}};
  for (const Interface interface : {Interface::templates, Interface::bitcode}) {
    run_on({Kind::hierarchical, interface}, 8, config, [](Stage& stage) {
      const int rank = stage.rank.rank;
      stage.script.team = static_cast<int>(declared_hierarchy(0));
      stage.script.members = {4, rank / 2, rank % 2, 2};
      stage.script.path = Path::puts;
      stage.script.rounds = rank % 2 == 0 ? 6 : 2;
      stage.script.late_rank = 6;
      stage.expect_pass();
    });
  }
}

}  // namespace
}  // namespace muster::test
