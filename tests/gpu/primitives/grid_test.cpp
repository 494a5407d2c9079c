// The barrier among all CTAs of all ranks.
#include <chrono>
#include <thread>
#include <utility>

#include "scenarios.hpp"

namespace muster::test::primitives {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

/// For large grids: a word from each CTA, and no put.
void travel_light(Rig& rig) {
  rig.plan.words = 1;
  rig.plan.path = path_none;
  rig.plan.rounds = 1;
}

TEST(Grid, EveryCtaSeesWhatEveryCtaOfEveryRankWrote) {
  for (const int size : job_sizes({1, 2, 4, 8})) {
    run_rigs(size, [](Rig& rig) {
      rig.spread({12});
      rig.plan.rounds = 16;
      for (const int split : {0, 1}) {
        rig.plan.split = split;
        expect_pass(rig);
      }
    });
  }
}

TEST(Grid, GridsMayDifferBetweenRanksAndLaunchesAndHaveThreeDimensions) {
  run_rigs(4, [](Rig& rig) {
    rig.plan.rounds = 3;
    const std::vector<std::vector<dim3>> launches{
        {{2, 3, 2}}, {1, 17, {1, 1, 4}, {3, 2}}, {{1, 5, 2}, 1}, {1}, {9, 2}};
    for (const auto& grids : launches) {
      rig.spread(grids);
      expect_pass(rig);
    }
  });
}

TEST(Grid, AThreadOrAWarpMayActForItsCta) {
  for (const int size : job_sizes({4, 8})) {
    run_rigs(size, [](Rig& rig) {
      rig.plan.words = 32;
      rig.plan.rounds = 4;
      for (const int coop : {coop_thread, coop_warp, coop_cta}) {
        for (const unsigned block : {64, 35}) {
          SCOPED_TRACE(testing::Message() << "coop " << coop << " in " << block << " threads");
          rig.plan.coop = coop;
          rig.plan.split = block == 35 ? 1 : 0;
          rig.block = block;
          expect_pass(rig);
        }
      }
    });
  }
}

TEST(Grid, AClusterArrivesOnceForAllItsCtas) {
  if (!has_sm90()) GTEST_SKIP() << "needs sm_90";
  run_rigs(4, [](Rig& rig) {
    rig.plan.words = 512;
    rig.plan.rounds = 4;
    rig.spread({3, {1, 2, 2}});
    for (const std::uint32_t cluster : {1, 4, 2}) {
      rig.plan.coop = cluster == 4 ? coop_cluster : coop_dirty_cluster;
      rig.plan.cluster = cluster;
      rig.plan.split = cluster == 2 ? 1 : 0;
      expect_pass(rig);
    }
    expect_timeout_and_resumption(rig);
  });
}

TEST(Grid, AsManyCtasAsResidentCtasGivesCanAllWait) {
  run_rigs(4, [](Rig& rig) {
    travel_light(rig);
    rig.plan.rounds = 4;
    const int ctas =
        rig.interface == Interface::templates
            ? rig.comm.resident_ctas(barrier_kernel(rig.plan), rig.block)
            : rig.comm.resident_ctas(static_cast<cudaKernel_t>(const_cast<void*>(rig.kernel())),
                                     rig.block);
    EXPECT_GT(ctas, 1);
    rig.spread({dim3(ctas)});
    expect_pass(rig);
  });
}

TEST(Grid, AGridFarTooLargeToBeResidentArrivesAndTheNextKernelWaits) {
  const bool has_dependent_launch = has_sm90();
  run_rigs(4, [&](Rig& rig) {
    travel_light(rig);
    rig.plan.late_ns = 3'000'000;
    for (const bool early : {false, false, has_dependent_launch, has_dependent_launch}) {
      rig.renew();
      rig.spread({50'000, {40, 30, 20}});
      rig.block = 32;
      rig.plan.steps = step_produce | step_arrive;
      rig.plan.dependents = early ? 1 : 0;
      rig.starts_early = false;
      rig.start();
      rig.grid = 3;
      rig.block = 128;
      rig.plan.steps = step_wait;
      rig.starts_early = early;
      expect_right(rig, rig.start());
      rig.finish();
      rig.starts_early = false;
      expect_right(rig, rig.advance());  // waiting twice does no harm
    }
  });
}

TEST(Grid, AGraphOfLaunchesWithChangingGridsReplays) {
  run_rigs(4, [](Rig& rig) {
    rig.plan.rounds = 1;  // an odd number in all, so that replays start on either tally
    expect_pass(rig);
    expect_replays(rig, [&] {
      std::uint32_t checks = 0;
      for (const unsigned ctas : {7, 1, 4}) {
        rig.spread({ctas, ctas + 2});
        checks += rig.advance();
      }
      return checks;
    });
  });
}

TEST(Grid, KernelBoundaryOrderCoversWhatEarlierKernelsWrote) {
  run_rigs(4, expect_kernel_boundary);
}

TEST(Grid, ATimeoutNamesTheLatePeerAndALaterKernelResumes) {
  run_rigs(4, [](Rig& rig) {
    expect_timeout_and_resumption(rig);
    if (rig.rank != 2) {
      const StatusReport report = rig.comm.status();
      EXPECT_EQ(report.kind, WaitKind::grid);
      EXPECT_THAT(report.message, HasSubstr("grid barrier 0"));
      EXPECT_THAT(report.message, HasSubstr("timed out waiting for rank 2"));
    }
    expect_pass(rig);
  });
}

TEST(Grid, OneTimeoutCoversAllCtasAndSteps) {
  run_templates(4, [](Rig& rig) {
    travel_light(rig);
    rig.plan.steps = step_produce | step_arrive;
    if (rig.rank != 2) rig.start();
    rig.finish();
    rig.renew();
    if (rig.rank == 2) return;
    rig.plan.steps = step_wait;
    rig.plan.timeout_ns = 200'000'000;
    const auto start = std::chrono::steady_clock::now();
    rig.start();
    expect_status(rig, {StatusCode::timed_out, 2});
    const auto milliseconds = (std::chrono::steady_clock::now() - start) / 1ms;
    EXPECT_GE(milliseconds, 199);
    EXPECT_LT(milliseconds, 380);
  });
}

TEST(Grid, ARankWhoseGridIsNotResidentNamesItself) {
  int sms = 0;
  check(cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, 0));
  run_rigs(4, [&](Rig& rig) {
    travel_light(rig);
    rig.block = 256;  // of which no SM holds more than 8
    rig.spread({2, 2, 2, dim3(3 * 8 * sms)});
    if (rig.rank == 3) {
      const std::uint64_t patience = std::exchange(rig.plan.timeout_ns, 3'000'000);
      rig.start();
      // The last CTAs to start find their rank whole, and name a lower one.
      EXPECT_EQ(rig.take().least_status, Status(StatusCode::timed_out, 3).bits());
      const StatusReport report = rig.comm.status();
      EXPECT_EQ(report.late_rank, 3);
      EXPECT_THAT(report.message, HasSubstr("waiting for CTAs of its own"));
      rig.plan.timeout_ns = patience;
      rig.plan.steps = step_wait;
      rig.grid = 2;
    }
    rig.finish();
    expect_right(rig, rig.start());
  });
}

TEST(Grid, AWaitThatTimedOutCanBeRepeated) {
  run_rigs(4, [](Rig& rig) {
    expect_retries(rig);
    expect_pass(rig);
  });
}

TEST(Grid, AbortEndsEveryCtasWaitAndResetMendsIt) {
  run_rigs(4, [](Rig& rig) {
    expect_pass(rig);
    if (rig.rank != 1) {
      rig.start();
      std::this_thread::sleep_for(10ms);
      rig.comm.abort();
      expect_status(rig, StatusCode::aborted);
    }
    rig.reset();
    expect_pass(rig);
    expect_timeout(rig);
    rig.reset();
    expect_pass(rig);
  });
}

TEST(Grid, WithFinalTimeoutsTheLateRankFailsTooUntilAReset) {
  run_apart({.barriers = 1, .print_stalls = false, .final_timeouts = true}, [](Rig& rig) {
    for (const Interface interface : {Interface::templates, Interface::bitcode}) {
      rig.interface = interface;
      expect_pass(rig);
      const std::uint64_t patience = std::exchange(rig.plan.timeout_ns, 20'000'000);
      if (rig.rank != 2) rig.start();
      rig.finish();
      rig.plan.timeout_ns = patience;
      if (rig.rank == 2) rig.start();
      const Score score = rig.take();
      EXPECT_EQ(score.checks, 0U);
      const StatusCode mildest = Status::from_bits(score.least_status).code();
      EXPECT_TRUE(mildest == StatusCode::broken ||
                  (mildest == StatusCode::timed_out && rig.rank != 2))
          << rig.comm.status().message;
      rig.reset();
    }
    expect_pass(rig);
  });
}

TEST(Grid, IndicesDoNotMeetEachOther) {
  run_rigs(4, [](Rig& rig) {
    expect_timeout(rig);
    rig.plan.index = 1;
    expect_pass(rig);
  });
}

TEST(Grid, TheLsaTeamAloneHasIndicesOfItsOwnAndNeedsNoOtherTeam) {
  run_rigs(4, [](Rig& rig) {
    expect_timeout(rig);
    rig.plan.hierarchy = MUSTER_HIERARCHY_LSA;
    rig.plan.path = path_none;
    rig.plan.rounds = rig.rank < rig.plan.lsa_size ? 7 : 2;
    expect_pass(rig);
  });
}

TEST(Grid, AReservationAndADeclaredHierarchyHaveBarriersOfTheirOwn) {
  // The even ranks and the odd, each joined by memory if they can be and otherwise by GIN.
  const Team alone = declared_team(0);
  const Team pair = declared_team(1);
  const Config config{.barriers = 1,
                      .teams = {{.size = 1}, {.size = 2, .stride = 2}},
                      .hierarchies = {lsa_team_size() == 0 ? HierarchyShape{pair, alone}
                                                           : HierarchyShape{alone, pair}},
                      .print_stalls = false,
                      .gin_reserved_signals = 256,
                      .grid_barriers = 2};
  run_apart(config, [](Rig& rig) {
    const Barriers experts = rig.comm.reserve("experts", 1);
    expect_timeout(rig);  // leaves the communicator's own in mid-round
    rig.use(experts);
    for (const Interface interface : {Interface::templates, Interface::bitcode}) {
      rig.interface = interface;
      Plan& plan = rig.plan;
      plan.hierarchy = MUSTER_HIERARCHY_WORLD;
      plan.member_stride = 1;
      plan.rounds = 4;
      plan.first_round = 0;
      expect_pass(rig);

      plan.index = 1;
      plan.steps = step_arrive;
      expect_refused(rig, Refusal::barrier, "grid barrier 1 of \"experts\"");
      plan.index = 0;
      plan.steps = every_step;

      plan.hierarchy = MUSTER_DECLARED_HIERARCHY(0);
      plan.member_stride = 2;
      plan.rounds = rig.rank % 2 == 0 ? 7 : 2;
      expect_pass(rig);
    }
  });
}

TEST(Grid, BadArgumentsAreRefusedAndChangeNothing) {
  run_rigs(4, [](Rig& rig) {
    const Plan good = rig.plan;
    const auto refuse = [&](auto spoil, Refusal cause, const char* text) {
      rig.plan.steps = step_arrive | step_wait;
      spoil(rig.plan);
      if (rig.rank == 1) expect_refused(rig, cause, text);
      rig.plan = good;
    };
    refuse([](Plan& plan) { plan.index = 2; }, Refusal::barrier, "limit of 2 grid barriers");
    refuse([](Plan& plan) { plan.order = 9; }, Refusal::order, "its order");
    refuse([](Plan& plan) { plan.fence = 99; }, Refusal::fence, "that fence");
    refuse([](Plan& plan) { plan.hierarchy = MUSTER_DECLARED_HIERARCHY(0); }, Refusal::barrier,
           "declared hierarchy 0");
    rig.grid = (1 << 18) + 1;
    rig.block = 1;
    refuse([](Plan& /*plan*/) {}, Refusal::grid, "262145 CTAs, and may have 262144");
    rig.spread({5});
    rig.block = 128;
    expect_pass(rig);
  });
}

TEST(Grid, ACtaThatArrivesTwiceInARoundIsRefused) {
  run_rigs(4, [](Rig& rig) {
    if (rig.rank != 1) return;
    travel_light(rig);
    rig.spread({2});  // the second is late, so the first finds the round still open
    rig.plan.late_ns = 20'000'000;
    rig.plan.rounds = 2;
    rig.plan.steps = step_produce | step_arrive;
    rig.start();
    EXPECT_EQ(rig.take().most_status, Status(StatusCode::bad_argument).bits());
    EXPECT_EQ(rig.comm.status().cause, Refusal::round_open) << rig.comm.status().message;
  });
}

void expect_transfers_land(int path, Fence fence) {
  if (lsa_team_size() == 0) GTEST_SKIP() << "needs --lsa-team-size";
  run_rigs(4, [&](Rig& rig) {
    rig.spread({8});
    rig.plan.words = row_words / 8;
    rig.plan.rounds = 4;
    rig.plan.path = path;
    rig.plan.fence = static_cast<std::uint32_t>(fence);
    for (const int split : {0, 1}) {
      rig.plan.split = split;
      expect_pass(rig);
    }
  });
}

TEST(Grid, ThePutFenceCoversEveryCtasPuts) { expect_transfers_land(path_puts, Fence::put); }

TEST(Grid, TheGetFenceCoversEveryCtasGets) { expect_transfers_land(path_gets, Fence::get); }

}  // namespace
}  // namespace muster::test::primitives
