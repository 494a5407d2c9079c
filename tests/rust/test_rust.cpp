// The kernels of kernel/src, on real ranks.
#include <gmock/gmock.h>

#include <array>
#include <thread>

#include "muster/flag_set.hpp"
#include "muster/mailboxes.hpp"
#include "muster/muster.hpp"
#include "support/ranks.hpp"

extern "C" const unsigned long long rust_test_kernels[];

namespace muster::test {
namespace {

using testing::ElementsAre;

constexpr int threads = 256;
constexpr int rounds = 20;  // of primitives.rs

struct Launches {
  std::uint32_t count = 1;
  unsigned blocks = 1;
  bool as_cluster = false;
};

std::vector<std::uint32_t> run(const Rank& rank, const char* name, Launches launches = {}) {
  const Comm comm(rank.nccl, {.gin_signals = 1});
  const Buffer<std::uint32_t> words = comm.allocate<std::uint32_t>(1 << 15);
  const Buffer<std::uint32_t> results = comm.allocate<std::uint32_t>(6);

  cudaKernel_t kernel = find_kernel(rust_test_kernels, name);
  cudaFuncAttributes attributes;
  check(cudaFuncGetAttributes(&attributes, kernel));  // loads it, before any rank spins
  rank.rendezvous();

  std::uint64_t handle = comm.device_handle();
  void* pointers[] = {words.window(), results.data()};
  cudaLaunchAttribute cluster{.id = cudaLaunchAttributeClusterDimension,
                              .val = {.clusterDim = {launches.blocks, 1, 1}}};
  const cudaLaunchConfig_t config{.gridDim = launches.blocks,
                                  .blockDim = threads,
                                  .stream = rank.stream,
                                  .attrs = &cluster,
                                  .numAttrs = launches.as_cluster ? 1U : 0U};
  if (rank.rank == 1) std::this_thread::sleep_for(std::chrono::milliseconds(10));
  for (std::uint32_t launch = 0; launch < launches.count; ++launch) {
    void* arguments[] = {&handle, &pointers[0], &pointers[1], &launch};
    check(cudaLaunchKernelExC(&config, kernel, arguments));
    if (launch == 0) rank.finish();  // two launches just after set-up may start in turn
  }
  rank.finish();
  return rank.read(results.data(), results.size());
}

TEST(Rust, EveryCoopPassesARoundCheck) {
  run_ranks(4, [](const Rank& rank) {
    EXPECT_THAT(run(rank, "coops"), ElementsAre(1, 3, 32, 64, 128, 256));
  });
}

TEST(Rust, FailuresComeBackAsTypedErrors) {
  run_ranks(4, [](const Rank& rank) {
    const int first = lsa_team_size() == 0 ? 0 : rank.rank / lsa_team_size() * lsa_team_size();
    const int late_rank = rank.rank == first ? first + 1 : first;
    EXPECT_THAT(run(rank, "errors"), ElementsAre(late_rank, 1, 0, 0, 0, 0));
  });
}

TEST(Rust, EqualTagsPassAndUnequalTagsFailOnEveryRank) {
  run_ranks(4, [](const Rank& rank) {
    constexpr std::uint32_t mismatch = MUSTER_STATUS_MISMATCH;
    EXPECT_THAT(run(rank, "tags"), ElementsAre(0, 0, 0, mismatch, mismatch, mismatch));
  });
}

TEST(Rust, ATaggedRoundReachesEveryPeerFromACoopWithFewerThreads) {
  run_ranks(4, [](const Rank& rank) {
    constexpr std::uint32_t mismatch = MUSTER_STATUS_MISMATCH;
    EXPECT_THAT(run(rank, "narrow_tags"), ElementsAre(0, 0, mismatch, 0, 0, mismatch));
  });
}

TEST(Rust, AFlagReachesItsPeerAndANullOneIsRefused) {
  run_ranks(4, [](const Rank& rank) {
    constexpr std::uint32_t refused = MUSTER_STATUS_BAD_ARGUMENT;
    EXPECT_THAT(run(rank, "flags"), ElementsAre(7, 0, 0, 0, refused, 0));
  });
}

TEST(Rust, PutsAndGetsLandBehindBarriersAndSignals) {
  if (lsa_team_size() == 0) GTEST_SKIP() << "needs GIN";
  run_ranks(4, [](const Rank& rank) {
    const int before = 100 + (rank.rank + 3) % 4;
    const int after = 100 + (rank.rank + 1) % 4;
    EXPECT_THAT(run(rank, "network"), ElementsAre(1, before, before, before, after, 0));
  });
}

TEST(Rust, AGridBarrierPublishesWhatEveryCtaWrote) {
  run_ranks(4, [](const Rank& rank) {
    EXPECT_THAT(run(rank, "grid", {.blocks = 4}), ElementsAre(4 * threads * rounds, 0, 0, 0, 0, 0));
  });
}

TEST(Rust, AClusterArrivesOnceForAllItsCtas) {
  int major = 0;
  check(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0));
  if (major < 9) GTEST_SKIP() << "needs sm_90";
  run_ranks(4, [](const Rank& rank) {
    EXPECT_THAT(run(rank, "cluster", {.blocks = 2, .as_cluster = true}),
                ElementsAre(2 * threads * rounds, 2 * threads, 0, 0, 0, 0));
  });
}

TEST(Rust, KernelBoundaryOrderShowsWhatAnEarlierKernelWrote) {
  run_ranks(4, [](const Rank& rank) {
    EXPECT_THAT(run(rank, "boundary", {.count = 2, .blocks = 4}),
                ElementsAre(4 * threads, 0, 0, 0, 0, 0));
  });
}

TEST(Rust, AHelperWarpServesOnEitherCueAndItsReplyKeepsTheLateRank) {
  run_ranks(4, [](const Rank& rank) {
    EXPECT_THAT(run(rank, "helper", {.count = 2}),
                ElementsAre(2 * (threads - 32) * rounds, 2 * threads, 0, 0, 0, 0));
  });
}

TEST(Rust, TileFlagsFollowTheirDataAndCountAfreshInEachLaunch) {
  run_ranks(4, [](const Rank& rank) {
    constexpr int checks = 2 * 4 * threads;
    EXPECT_THAT(run(rank, "tiles", {.count = 2, .blocks = 4}),
                ElementsAre(checks, checks, checks, 0, 0, 0));
  });
}

TEST(Rust, MailboxesCarryEveryRanksValueAndRefuseAShortSlice) {
  run_ranks(4, [](const Rank& rank) {
    EXPECT_THAT(run(rank, "mail"), ElementsAre(threads, threads, threads, threads, 0, 0));
  });
}

TEST(Rust, StorageHasTheSizeThatTheHostGivesIt) {
  run_ranks(4, [](const Rank& rank) {
    using Largest = std::array<std::uint32_t, 12>;
    EXPECT_THAT(
        run(rank, "sizes"),
        ElementsAre(FlagSet::bytes(7), Mailboxes::bytes(3, 5), Packets<std::uint32_t>::bytes(3, 5),
                    Packets<std::uint64_t>::bytes(3, 5), Packets<int4>::bytes(3, 5),
                    Packets<Largest>::bytes(3, 5)));
  });
}

}  // namespace
}  // namespace muster::test
