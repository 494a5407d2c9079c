// Tile flags.
#include "scenarios.hpp"

namespace muster::test::primitives {
namespace {

constexpr std::uint32_t most_tiles = 40;

void share_tiles(Rig& rig, unsigned tiles, unsigned ctas) {
  rig.spread({tiles});
  rig.grid = ctas;
}

void run_flags(int size, const Body& body) {
  run_rigs(size, [&](Rig& rig) {
    rig.plan.primitive = primitive_flags;
    rig.plan.rounds = 1;
    rig.plan.count = most_tiles * rig.comm.lsa_size();
    share_tiles(rig, 6, 3);
    body(rig);
  });
}

/// Makes the next launches only produce, or only consume.
void take_role(Rig& rig, FlagRole role) {
  rig.plan.role = static_cast<std::uint32_t>(role);
  rig.plan.steps = role == FlagRole::producer ? step_produce : step_wait;
}

TEST(TileFlags, EveryLaunchFindsThemDownAndSeesEveryTile) {
  for (const int size : job_sizes({1, 2, 4, 8})) {
    run_flags(size, [](Rig& rig) {
      // A flag changes its use, its count and its sender, and some launches leave it out.
      for (const int raise : {raise_each_peer, raise_counted, raise_every_peer, raise_counted}) {
        for (const unsigned tiles : {most_tiles, 1U, 7U, 3U, 33U}) {
          SCOPED_TRACE(testing::Message() << "raise " << raise << ", " << tiles << " tiles");
          rig.plan.raise = raise;
          share_tiles(rig, tiles, 1 + (tiles + rig.rank) % 6);
          rig.block = tiles == 33 ? 20 : 128;
          expect_pass(rig);
        }
      }
    });
  }
}

TEST(TileFlags, AProducerKernelPairsWithAConsumerKernel) {
  run_flags(4, [](Rig& rig) {
    for (std::uint32_t launch = 1; launch <= 6; ++launch) {
      rig.renew();
      rig.plan.raise = launch % 3;
      share_tiles(rig, most_tiles - launch, 20);
      take_role(rig, FlagRole::producer);
      rig.start();
      rig.grid = launch;
      take_role(rig, FlagRole::consumer);
      const std::uint32_t checks = rig.start();
      EXPECT_EQ(rig.read(rig.plan.score, 1).front().epoch, launch);
      expect_right(rig, checks);
    }
  });
}

TEST(TileFlags, AGraphOfLaunchesWithChangingGridsReplays) {
  run_flags(4, [](Rig& rig) {
    expect_pass(rig);
    expect_replays(rig, [&] {
      std::uint32_t checks = 0;
      for (const unsigned ctas : {9, 1, 5}) {
        rig.plan.raise = ctas == 5 ? raise_counted : raise_every_peer;
        share_tiles(rig, 10 + ctas, ctas + rig.rank);
        checks += rig.start();
      }
      return checks;
    });
  });
}

TEST(TileFlags, ATimeoutNamesTheSenderAndResetClearsThem) {
  run_flags(4, [](Rig& rig) {
    share_tiles(rig, most_tiles, 3);
    for (const int raise : {raise_each_peer, raise_counted}) {
      rig.plan.raise = raise;
      expect_pass(rig);
      expect_timeout(rig);  // leaves the absent rank a launch behind
      rig.reset();
      const std::uint32_t checks = rig.start();
      EXPECT_EQ(rig.read(rig.plan.score, 1).front().epoch, 1U);
      expect_right(rig, checks);
    }
  });
}

TEST(TileFlags, AWaitThatTimedOutCanBeRepeated) { run_flags(4, expect_retries); }

TEST(TileFlags, AProducerMayBeOneLaunchAheadAndNoMore) {
  run_flags(4, [](Rig& rig) {
    const auto launch = [&](FlagRole role, bool takes_part) {
      take_role(rig, role);
      const std::uint32_t checks = takes_part ? rig.start() : 0;
      expect_right(rig, checks);
      rig.finish();
    };
    launch(FlagRole::producer, true);
    launch(FlagRole::producer, rig.rank == 1);
    launch(FlagRole::consumer, rig.rank == 1);
    launch(FlagRole::producer, rig.rank == 1);
    if (rig.rank != 0) return;
    take_role(rig, FlagRole::consumer);
    rig.start();
    expect_status(rig, StatusCode::mismatch);
    EXPECT_THAT(rig.comm.status().message,
                testing::HasSubstr("has epoch 1 and a producer is at epoch 3"));
  });
}

TEST(TileFlags, ALaunchAfterOneInWhichACtaDidNotOpenThemIsRefused) {
  run_flags(4, [](Rig& rig) {
    const Plan good = rig.plan;
    take_role(rig, FlagRole::producer);
    rig.plan.truants = 1;
    rig.start();
    expect_status(rig, {});
    expect_refused(rig, Refusal::epoch, "lost count of the launches");
    rig.plan = good;
    rig.reset();
    expect_pass(rig);
  });
}

TEST(TileFlags, CallsBeyondTheRoleOrTheSetAreRefused) {
  run_flags(4, [](Rig& rig) {
    Plan& plan = rig.plan;
    plan.role = MUSTER_FLAG_ROLE_PRODUCER;
    plan.steps = step_wait;
    expect_refused(rig, Refusal::role, "role");
    // The producers have had a launch that the consumers have not.
    plan.role = MUSTER_FLAG_ROLE_BOTH;
    expect_refused(rig, Refusal::epoch, "as many earlier launches");
    plan.role = MUSTER_FLAG_ROLE_CONSUMER;
    plan.steps = step_produce;
    expect_refused(rig, Refusal::role, "role");
    plan.steps = step_wait;
    plan.count = 5;
    expect_refused(rig, Refusal::flag, "tile flag 5 is beyond the limit of 5");
  });
}

}  // namespace
}  // namespace muster::test::primitives
