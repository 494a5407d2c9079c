// A thread-block cluster as the coop of an LsaBarrier or a Barrier.
#include <utility>

#include "scenarios.hpp"

namespace muster::test::primitives {
namespace {

class Clusters : public testing::Test {
  void SetUp() override {
    if (!has_sm90()) GTEST_SKIP() << "needs sm_90";
  }
};

/// Calls `body` for each barrier with each form of the coop that the interface has.
void for_each_subject(Rig& rig, const Body& body) {
  rig.spread({2});
  rig.plan.cluster = 4;
  rig.plan.words = 2048;  // so that every thread of the largest cluster writes
  rig.plan.rounds = 4;
  for (const auto& [primitive, coop] : {std::pair(primitive_lsa, coop_dirty_cluster),
                                        {primitive_barrier, coop_dirty_cluster},
                                        {primitive_lsa, coop_cluster},
                                        {primitive_barrier, coop_cluster},
                                        {primitive_lsa, coop_any_cluster}}) {
    if (rig.interface == Interface::bitcode && coop != coop_any_cluster) continue;
    SCOPED_TRACE(testing::Message() << "primitive " << primitive << ", coop " << coop);
    rig.plan.primitive = primitive;
    rig.plan.coop = coop;
    body(rig);
  }
}

TEST_F(Clusters, EveryCtaSeesWhatThePeersClustersWroteInEveryShape) {
  run_rigs(4, [](Rig& each) {
    for_each_subject(each, [](Rig& rig) {
      for (const std::uint32_t cluster : {1, 2, 4, 8}) {
        for (const unsigned block : {16, 48, 256}) {
          SCOPED_TRACE(testing::Message() << cluster << " CTAs of " << block << " threads");
          rig.plan.cluster = cluster;
          rig.block = block;
          expect_pass(rig);
        }
      }
    });
  });
}

TEST_F(Clusters, ArriveAndWaitMayBeApart) {
  for (const int size : job_sizes({4, 8})) {
    run_rigs(size, [](Rig& rig) {
      rig.plan.split = 1;
      for (const unsigned block : {4, 48}) {  // the first has fewer threads than 8 ranks need
        rig.block = block;
        for_each_subject(rig, expect_pass);
      }
    });
  }
}

TEST_F(Clusters, TaggedRoundsPassAndUnequalTagsFailInEveryThread) {
  run_templates(4, [](Rig& each) {
    each.block = 48;
    for_each_subject(each, [](Rig& rig) {
      rig.plan.tag = 100;
      for (const int split : {1, 0}) {
        rig.plan.split = split;
        expect_pass(rig);
      }
      rig.plan.tag += rig.rank % 2;
      rig.start();
      expect_status(rig, StatusCode::mismatch);
      rig.reset();
    });
  });
}

TEST_F(Clusters, ATimeoutReachesEveryCtaAndALaterKernelResumes) {
  run_rigs(4, [](Rig& each) {
    each.block = 48;
    for_each_subject(each, [](Rig& rig) {
      rig.comm.clear_status();
      expect_timeout_and_resumption(rig);
      expect_pass(rig);
    });
  });
}

TEST_F(Clusters, AWaitThatTimedOutCanBeRepeated) {
  run_rigs(4, [](Rig& rig) { for_each_subject(rig, expect_retries); });
  run_templates(4, [](Rig& rig) {
    rig.plan.tag = 7;
    rig.block = 16;
    for_each_subject(rig, expect_retries);
  });
}

TEST_F(Clusters, KernelBoundaryOrderCoversWhatEarlierKernelsWrote) {
  run_rigs(4, [](Rig& rig) { for_each_subject(rig, expect_kernel_boundary); });
}

TEST(Ctas, KernelBoundaryOrderCoversWhatEarlierKernelsWrote) {
  run_rigs(4, [](Rig& rig) {
    rig.plan.primitive = primitive_lsa;
    rig.spread({4});
    expect_kernel_boundary(rig);
  });
}

}  // namespace
}  // namespace muster::test::primitives
