// A spare warp that meets for a CTA's workers.
#include <utility>

#include "scenarios.hpp"

namespace muster::test::primitives {
namespace {

/// Calls `body` for each barrier that a helper serves, with each cue.
void for_each_service(Rig& rig, const Body& body) {
  rig.plan.coop = coop_helper;
  rig.spread({4});
  for (const int primitive : {primitive_lsa, primitive_grid}) {
    for (const std::uint32_t cue : {MUSTER_CUE_NAMED_BARRIER, MUSTER_CUE_MBARRIER}) {
      SCOPED_TRACE(testing::Message() << "primitive " << primitive << ", cue " << cue);
      rig.plan.primitive = primitive;
      rig.plan.cue = cue;
      body(rig);
    }
  }
}

TEST(Helper, WorkersSeeWhatThePeersWorkersWrote) {
  for (const int size : job_sizes({2, 4, 8}))
    run_rigs(size, [](Rig& rig) { for_each_service(rig, expect_pass); });
}

TEST(Helper, ItMayComeFirstAndOtherWarpsMayStayOut) {
  run_rigs(4, [](Rig& rig) {
    rig.block = 256;
    rig.plan.helper = 0;
    rig.plan.first_worker = 2;
    rig.plan.workers = 4;
    rig.plan.first_id = 13;
    for_each_service(rig, expect_pass);
  });
}

TEST(Helper, ATimeoutReachesEveryWorker) {
  run_rigs(4, [](Rig& each) {
    for_each_service(each, [](Rig& rig) {
      expect_timeout(rig);
      rig.reset();
    });
  });
}

TEST(Helper, ItMayWaitAgainBeforeItReplies) {
  run_rigs(4, [](Rig& rig) {
    rig.plan.primitive = primitive_lsa;
    rig.plan.coop = coop_helper;
    rig.spread({4});
    expect_retries(rig);
  });
}

TEST(Helper, TmaStoresReachPeersAfterTheirWaitAndProxyFence) {
  if (!has_sm90()) GTEST_SKIP() << "needs sm_90";
  run_templates(4, [](Rig& rig) {
    rig.special_kernel = bulk_kernel();
    rig.plan.primitive = primitive_lsa;
    rig.plan.coop = coop_helper;
    rig.plan.words = bulk_words;
    rig.plan.rounds = 32;
    rig.spread({4});
    for (const std::uint32_t cue : {MUSTER_CUE_NAMED_BARRIER, MUSTER_CUE_MBARRIER}) {
      rig.plan.cue = cue;
      expect_pass(rig);
    }
  });
}

TEST(Helper, RolesThatDoNotFitAreRefusedOnBothSides) {
  run_rigs(4, [](Rig& rig) {
    rig.plan.primitive = primitive_lsa;
    rig.plan.coop = coop_helper;
    rig.spread({1});
    const Plan good = rig.plan;
    const auto refuse = [&](auto spoil) {
      spoil(rig.plan);
      rig.start();
      const Score score = rig.take();
      EXPECT_GE(score.threads, 96U);
      EXPECT_EQ(score.least_status, Status(StatusCode::bad_argument).bits());
      EXPECT_EQ(rig.comm.clear_status().cause, Refusal::helper);
      rig.plan = good;
    };
    refuse([](Plan& plan) { plan.helper = 1; });
    refuse([](Plan& plan) { plan.helper = 4; });
    refuse([](Plan& plan) { plan.first_id = 14; });
    expect_pass(rig);
  });
}

TEST(Helper, ACallOutOfTurnOrByTheWrongSideIsRefused) {
  using enum Mistake;
  run_templates(4, [](Rig& rig) {
    rig.load(misuse_helper);
    for (const auto& [mistake, cause] : {std::pair(worker_waits_first, Refusal::no_round),
                                         {worker_arrives_twice, Refusal::round_open},
                                         {worker_takes_the_cue, Refusal::helper},
                                         {helper_arrives, Refusal::helper},
                                         {helper_replies_first, Refusal::no_round},
                                         {wrong_cue, Refusal::helper},
                                         {global_mbarrier, Refusal::address}}) {
      SCOPED_TRACE("mistake " + std::to_string(static_cast<int>(mistake)));
      rig.enqueue(misuse_helper, 1, 64, rig.scene(), mistake);
      const Score score = rig.take();
      EXPECT_EQ(score.threads, 32U);
      EXPECT_EQ(score.least_status, Status(StatusCode::bad_argument).bits());
      EXPECT_EQ(rig.comm.clear_status().cause, cause);
    }
  });
}

}  // namespace
}  // namespace muster::test::primitives
