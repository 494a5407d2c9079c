// Rounds that succeed: sizes, coops, orders, epochs and relaunches.
#include "subjects.hpp"
#include "support/graph.hpp"

namespace muster::test {
namespace {

std::vector<int> sizes() {
  switch (lsa_team_size()) {
    case 0:
      return {1, 2, 3, 4, 8, 16};
    case 1:
      return {2, 4};
    case 2:
      return {2, 4, 6};
    default:
      return {usual_size()};
  }
}

TEST(Rounds, AnyCoopServesAnyTeamSize) {
  for (const int size : sizes()) {
    run_on_each(size, [](Stage& stage) {
      stage.script.rounds = 8;
      stage.script.late_rank = stage.rank.size - 1;
      stage.script.lanes = 0x80000102;
      for (const CoopKind coop :
           {CoopKind::thread, CoopKind::lanes, CoopKind::warp, CoopKind::cta}) {
        stage.script.coop = coop;
        stage.expect_pass();
      }
    });
  }
}

TEST(Rounds, TwoStreamsWithRandomDelaysNeverMismatch) {
  for (const int size : has_network() ? std::vector{usual_size()} : std::vector{4, 8}) {
    run_on_each(size, [](Stage& stage) {
      Script& script = stage.script;
      const bool thorough =
          stage.subject.kind == Kind::lsa && stage.subject.interface != Interface::typed_coops;
      script.rounds = has_network() ? 40 : thorough ? 100'000 : 10'000;
      script.jitter_seed = 0x5EED;
      cudaStream_t other = nullptr;
      check(cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking));
      stage.prepare();
      stage.enqueue();
      script.index = 1;
      script.slots = script.slots + (stage.rank.size + 1) * script.words;
      stage.enqueue(other);
      check(cudaStreamSynchronize(other));
      const Tally tally = stage.tally();
      expect_status(tally, 256, {});
      EXPECT_EQ(tally.checks, 2 * script.rounds);
      EXPECT_EQ(tally.mismatches, 0U);
      stage.rank.rendezvous();
      check(cudaStreamDestroy(other));
    });
  }
}

TEST(Rounds, NobodyLeavesEarlyWhenTheEpochWraps) {
  for (const Subject subject : subjects()) {
    if (subject.interface == Interface::nccl_handles) continue;
    for (const std::uint32_t epoch : {0x7FFFFFFDU, 0xFFFFFFFDU}) {
      run_on(subject, lsa_team_size() <= 1 ? 3 : usual_size(), {}, [epoch](Stage& stage) {
        std::uint32_t value = epoch;
        void* arguments[] = {&stage.script, &value};
        for (const void* kernel : {preset_lsa_kernel(stage.subject.kind), preset_gin_kernel()}) {
          check(cudaLaunchKernel(kernel, 1, 1, arguments, 0, stage.rank.stream));
          stage.rank.finish();
        }
        stage.script.rounds = 8;
        stage.script.late_rank = 1;
        stage.expect_pass();
      });
    }
  }
}

TEST(Rounds, EveryLaunchAndGraphReplayWaitsForALatePeer) {
  run_on_each(usual_size(), [](Stage& stage) {
    stage.script.late_rank = 1;
    for (int launch = 0; launch < 3; ++launch) stage.expect_pass();

    // Two rounds, so that each replay overwrites the numbers that the last one left.
    stage.script.rounds = 2;
    stage.prepare();
    const Graph graph(stage.rank, [&] { stage.enqueue(); });
    const std::uint32_t replays = has_network() && stage.rank.size > 4 ? 20 : 100;
    for (std::uint32_t replay = 0; replay < replays; ++replay) graph.launch();
    const Tally tally = stage.tally();
    expect_status(tally, replays * 128, {});
    EXPECT_EQ(tally.checks, 2 * replays);
    EXPECT_EQ(tally.mismatches, 0U);
  });
}

TEST(Rounds, CoopsAreRightInBlocksOfAnyShape) {
  struct Shape {
    dim3 block;
    CoopKind coop;
    std::uint32_t threads;
    int coops = 1;
    int first_warp = 0;
    int warps = 0;
    int id = 0;
  };
  using enum CoopKind;
  const std::vector<Shape> shapes{{{32, 4}, cta, 128},
                                  {{8, 4, 2}, cta, 64},
                                  {48, cta, 48},
                                  {{32, 4}, warp, 32},
                                  {{8, 4, 2}, warp, 32},
                                  {48, warp, 16},
                                  {{3, 4, 4}, lanes, 3},
                                  {{5, 3, 2}, thread, 1},
                                  {{32, 4}, warp_span, 64, 1, 1, 2, 0},
                                  {{8, 4, 2}, warp_span, 32, 1, 1, 1, 14},
                                  {{16, 5}, warp_span, 48, 1, 1, 2, 14},
                                  {{16, 16}, warp_group, 256, 2},
                                  {176, warp_group, 176, 2, 0, 0, 13}};
  run_on_each(usual_size(), [&](Stage& stage) {
    Script& script = stage.script;
    script.rounds = 4;
    script.late_rank = 2;
    script.lanes = 0x8011;
    for (const Shape& shape : shapes) {
      SCOPED_TRACE(testing::Message() << "shape " << &shape - shapes.data());
      stage.block = shape.block;
      script.coop = shape.coop;
      script.first_warp = shape.first_warp;
      script.warps = shape.warps;
      script.span_id = shape.id;
      stage.expect_pass(shape.coops);
      EXPECT_EQ(stage.tally().threads, shape.threads);
    }
  });
}

TEST(Rounds, ArriveAndWaitMayBeSplitAcrossCallsSessionsAndKernels) {
  run_on_each(usual_size(), [](Stage& stage) {
    Script& script = stage.script;
    script.rounds = 8;
    script.late_rank = 3;
    script.arrive_order = Order::release;
    script.wait_order = Order::acquire;
    for (const Meeting meeting : {Meeting::split, Meeting::reopen}) {
      script.meeting = meeting;
      stage.expect_pass();
    }

    script.rounds = 1;
    script.late_nanoseconds = 5'000'000;
    stage.prepare();
    script.meeting = Meeting::arrive_only;
    stage.enqueue();
    script.meeting = Meeting::wait_only;
    --script.first_round;
    stage.enqueue();
    const Tally tally = stage.tally();
    expect_status(tally, 256, {});
    EXPECT_EQ(tally.checks, 1U);
    EXPECT_EQ(tally.mismatches, 0U);
  });
}

TEST(Rounds, WeakerOrdersStillWaitForEveryMember) {
  run_on_each(usual_size(), [](Stage& stage) {
    Script& script = stage.script;
    script.path = Path::none;
    script.fence = Fence::none;
    script.late_rank = 1;
    script.late_nanoseconds = 30'000'000;
    script.timeout = Timeout::milliseconds(1);
    script.retries = 10'000;
    for (const Order order : {Order::relaxed, Order::acquire, Order::release}) {
      script.arrive_order = script.wait_order = order;
      stage.expect_pass();
      if (stage.rank.rank != 1) {
        EXPECT_GT(stage.tally().retries, 0U);
      }
    }
  });
}

TEST(Rounds, OverlappingTeamsShareAnIndex) {
  const Config config{.teams = {{.size = 2}, {.size = 2, .stride = 2}, {.size = 3, .first = 1}}};
  const Kind kind = has_network() ? Kind::gin : Kind::lsa;
  for (const Interface interface : {Interface::templates, Interface::bitcode}) {
    run_on({kind, interface}, 4, config, [](Stage& stage) {
      const int rank = stage.rank.rank;
      const detail::Members members[] = {
          {2, rank % 2, rank / 2 * 2, 1}, {2, rank / 2, rank % 2, 2}, {3, rank - 1, 1, 1}};
      Script& script = stage.script;
      script.rounds = 50;
      script.jitter_seed = 7;
      script.late_rank = 3;
      const int teams = rank == 0 ? 2 : 3;
      std::vector<cudaStream_t> streams(teams);
      for (cudaStream_t& stream : streams)
        check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
      stage.prepare();
      for (int team = 0; team < teams; ++team) {
        script.team = static_cast<int>(declared_team(team));
        script.members = members[team];
        stage.enqueue(streams[team]);
        script.slots = script.slots + 5 * script.words;
      }
      for (cudaStream_t stream : streams) check(cudaStreamSynchronize(stream));
      const Tally tally = stage.tally();
      expect_status(tally, teams * 128, {});
      EXPECT_EQ(tally.checks, teams * script.rounds);
      EXPECT_EQ(tally.mismatches, 0U);
      stage.rank.rendezvous();
      for (cudaStream_t stream : streams) check(cudaStreamDestroy(stream));
    });
  }
}

TEST(Rounds, NcclsSessionAndMustersMixAndTakeTurns) {
  run_on({has_network() ? Kind::gin : Kind::lsa, Interface::nccl_handles}, usual_size(),
         {.gin_contexts = 2}, [](Stage& stage) {
           stage.script.rounds = 20;
           stage.script.late_rank = 2;
           for (const unsigned nccl_ranks : {0x55U, 0xAAU, 0xFFU, 0x00U, 0x01U}) {
             const bool nccl = (nccl_ranks >> stage.rank.rank & 1) != 0;
             stage.subject.interface = nccl ? Interface::nccl_session : Interface::nccl_handles;
             stage.script.fence = nccl_ranks == 0xAA ? Fence::put : Fence::all;
             stage.expect_pass();
           }
         });
}

TEST(Rounds, MultimemKeepsRoundsInStep) {
  bool has_multimem = false;
  run_on_each(usual_size(), {.multimem = true}, [&](Stage& stage) {
    if (stage.rank.rank == 0) has_multimem = stage.script.comm.has_multimem();
    stage.script.rounds = stage.script.comm.has_multimem() ? 1000 : 2;
    stage.script.late_rank = 1;
    stage.script.jitter_seed = 3;
    stage.expect_pass();
  });
  if (!has_multimem) GTEST_SKIP() << "no multicast here: only the fall-back to unicast ran";
}

}  // namespace
}  // namespace muster::test
