// Puts, gets and signals from kernels, through real NCCL and the plugin.
#include <algorithm>
#include <thread>

#include "fixture.cuh"
#include "mapping.hpp"

namespace muster::test {
namespace {

struct Copy {
  ncclWindow_t source;
  std::size_t source_offset;
  ncclWindow_t target;
  std::size_t target_offset;
  std::size_t size;
};

/// Counts wrong bytes as soon as the kernel has been told that they are there.
__device__ void verify(const Copy& copy, int sender, unsigned long long* wrong) {
  const std::uint8_t* bytes = local<std::uint8_t>(copy.target) + copy.target_offset;
  // From the end, which arrives last.
  for (std::size_t back = threadIdx.x; back < copy.size; back += blockDim.x) {
    const std::size_t i = copy.size - 1 - back;
    if (bytes[i] != pattern(sender, copy.source_offset + i)) atomicAdd(wrong, 1);
  }
}

__global__ void put_and_verify(ncclDevComm comm, int distance, Copy copy, ncclWindow_t result) {
  const ncclGin gin(comm, 0);
  const ncclCoopCta cta;
  gin.put(ncclTeamWorld(comm), (comm.rank + distance) % comm.nRanks, copy.target,
          copy.target_offset, copy.source, copy.source_offset, copy.size,
          ncclGin_StrongSignalInc{0}, ncclGin_WeakCounterInc{0}, cta);
  gin.waitSignal(cta, 0, 1);
  verify(copy, (comm.rank + comm.nRanks - distance) % comm.nRanks,
         local<unsigned long long>(result));
  gin.waitCounter(cta, 0, 1);
  if (threadIdx.x == 0) {
    gin.resetSignal(0);
    gin.resetCounter(0);
  }
}

__global__ void get_and_verify(ncclDevComm comm, int distance, Copy copy, ncclWindow_t result) {
  const ncclGin gin(comm, 1);
  const int peer = (comm.rank + comm.nRanks - distance) % comm.nRanks;
  gin.get(ncclTeamWorld(comm), peer, copy.source, copy.source_offset, copy.target,
          copy.target_offset, copy.size, ncclCoopCta());
  gin.flush(ncclCoopCta());
  verify(copy, peer, local<unsigned long long>(result));
}

void expect_exact_copies(decltype(put_and_verify) kernel, int distance) {
  run_ranks(2, [&](const Rank& rank) {
    constexpr std::size_t room = 4 << 20;
    const Window source(rank, room);
    const Window target(rank, room);
    const Window result(rank, 8);
    const Gin gin(rank);
    source.fill();
    for (const std::size_t size : {0, 1, 2, 3, 4, 7, 8, 9, 255, 8192, 8193, 24577, 65535, 65537,
                                   1 << 19, (1 << 19) + 1, 1 << 20, (3 << 20) + 5}) {
      for (const std::size_t offset : {64, 65, 68}) {
        target.clear();
        rank.launch(kernel, 1, 512, gin.comm, distance,
                    Copy{source.handle, offset + 3, target.handle, offset, size}, result.handle);
        rank.finish();
        std::vector<std::uint8_t> expected(offset + size + 64);
        std::ranges::copy(pattern_bytes((rank.rank + distance) % 2, offset + 3, size),
                          expected.begin() + offset);
        EXPECT_TRUE(rank.read(target.data, expected.size()) == expected)
            << size << " bytes at " << offset;
      }
    }
    EXPECT_EQ(result.word(0), 0U) << "bytes came after the kernel was told of them";
  });
}

TEST(Transfer, GinIsReportedWithNoRdma) {
  run_ranks(2, [](const Rank& rank) {
    ncclCommProperties properties = NCCL_COMM_PROPERTIES_INITIALIZER;
    check(ncclCommQueryProperties(rank.nccl, &properties));
    EXPECT_TRUE(properties.deviceApiSupport);
    EXPECT_EQ(properties.ginType, NCCL_GIN_TYPE_PROXY);
  });
}

TEST(Transfer, PutsAreExactAtEverySizeAndAlignment) { expect_exact_copies(put_and_verify, 1); }
TEST(Transfer, GetsAreExactAtEverySizeAndAlignment) { expect_exact_copies(get_and_verify, 1); }
TEST(Transfer, PutsToOneselfAreExact) { expect_exact_copies(put_and_verify, 0); }

__global__ void fill_or_count(ncclWindow_t window, std::size_t size, int sender,
                              unsigned long long* wrong) {
  std::uint8_t* bytes = local<std::uint8_t>(window);
  for (std::size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < size;
       i += std::size_t{gridDim.x} * blockDim.x) {
    if (wrong == nullptr) {
      bytes[i] = pattern(sender, i);
    } else if (bytes[i] != pattern(sender, i)) {
      atomicAdd(wrong, 1);
    }
  }
}

__global__ void put_to_rank_1(ncclDevComm comm, ncclWindow_t window, std::size_t size) {
  const ncclGin gin(comm, 0);
  if (comm.rank == 0) {
    gin.put(ncclTeamWorld(comm), 1, window, 0, window, 0, size, ncclGin_None(), ncclGin_None(),
            ncclCoopCta());
  }
  world_barrier(gin);
}

TEST(Transfer, APutBeyondFourGibibytesIsExact) {
  constexpr std::size_t size = (std::size_t{4} << 30) + 4099;
  std::size_t free = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&free, &total));
  if (free < 3 * size) GTEST_SKIP() << "the GPU is too small";
  run_ranks(2, [](const Rank& rank) {
    const Window window(rank, size);
    const Window result(rank, 8);
    const Gin gin(rank);
    rank.launch(fill_or_count, 512, 512, window.handle, size, rank.rank, nullptr);
    rank.finish();
    rank.launch(put_to_rank_1, 1, 32, gin.comm, window.handle, size);
    rank.finish();
    rank.launch(fill_or_count, 512, 512, window.handle, size, 0,
                reinterpret_cast<unsigned long long*>(result.data));
    EXPECT_EQ(result.word(0), 0U);
  });
}

constexpr int rounds = 200;

/// Each rank writes the round to its slot on every rank of the team, and rank 1 dawdles.
template <class Team>
__global__ void round_check(ncclDevComm comm, ncclWindow_t slots, ncclWindow_t result) {
  const ncclTeam team =
      std::is_same_v<Team, ncclTeamTagRail> ? ncclTeamRail(comm) : ncclTeamWorld(comm);
  const ncclCoopCta cta;
  const int peer = threadIdx.x;
  for (std::uint64_t round = 1; round <= rounds; ++round) {
    const ncclGin gin(comm, round % 4);
    ncclGinBarrierSession<ncclCoopCta> barrier(cta, gin, Team(), 0);
    if (team.rank == 1) __nanosleep(50'000);
    if (peer < team.nRanks) gin.putValue(team, peer, slots, 8 * team.rank, round);
    barrier.sync(cta, cuda::memory_order_acq_rel, ncclGinFenceLevel::Put);
    if (peer < team.nRanks && local<std::uint64_t>(slots)[peer] != round) {
      atomicAdd(local<unsigned long long>(result), 1);
    }
    barrier.sync(cta, cuda::memory_order_acq_rel, ncclGinFenceLevel::Put);
  }
}

template <class Team>
void expect_rounds_in_step(ncclGinConnectionType_t connection) {
  run_ranks(4, [&](const Rank& rank) {
    const Window slots(rank, 64);
    const Window result(rank, 8);
    const Gin gin(rank, connection);
    rank.launch(round_check<Team>, 1, 32, gin.comm, slots.handle, result.handle);
    EXPECT_EQ(result.word(0), 0U);
    EXPECT_EQ(slots.word(1), std::uint64_t{rounds});
  });
}

TEST(Transfer, BarriersCoverPutsOnEveryContext) {
  expect_rounds_in_step<ncclTeamTagWorld>(NCCL_GIN_CONNECTION_FULL);
}

TEST(Transfer, BarriersCoverPutsAlongARail) {
  expect_rounds_in_step<ncclTeamTagRail>(NCCL_GIN_CONNECTION_RAIL);
}

/// In each round every thread of every rank adds to one indexed signal and one word of rank 0,
/// which checks the sums and resets both.
__global__ void add_and_reset(ncclDevComm comm, ncclWindow_t word, ncclWindow_t result) {
  const ncclGin gin(comm, 0);
  const ncclTeam world = ncclTeamWorld(comm);
  constexpr std::uint64_t amount = 0x1'0000'0003;
  const std::uint64_t sum = (amount + 1) * blockDim.x * comm.nRanks;
  for (int round = 0; round < 20; ++round) {
    gin.signal(world, 0, ncclGin_StrongSignalAdd{1, amount});
    gin.signal(world, 0, ncclGin_WeakSignalInc{1});
    ncclGin(comm, threadIdx.x % 4).signal(world, 0, ncclGin_WeakVASignalAdd{word, 8, amount});
    gin.signal(world, 0, ncclGin_StrongVASignalInc{word, 8});
    for (int context = 0; context < 4; ++context) world_barrier(ncclGin(comm, context));
    if (comm.rank == 0 && threadIdx.x == 0) {
      *local<std::uint64_t>(result) +=
          (gin.readSignal(1) == sum) + (gin.readSignal(word, 8) == sum);
      gin.resetSignal(1);
      gin.resetSignal(word, 8);
    }
    world_barrier(gin);
  }
}

TEST(Transfer, SignalsFromManySendersCountRightAcrossResets) {
  run_ranks(4, [](const Rank& rank) {
    const Window word(rank, 16);
    const Window right_sums(rank, 8);
    const Gin gin(rank);
    rank.launch(add_and_reset, 1, 32, gin.comm, word.handle, right_sums.handle);
    EXPECT_EQ(right_sums.word(0), rank.rank == 0 ? 40U : 0U);
  });
}

TEST(Transfer, NcclMayUnloadThePluginAndLoadItAgain) {
  release_ranks();
  expect_rounds_in_step<ncclTeamTagWorld>(NCCL_GIN_CONNECTION_FULL);
}

/// Posts more than NCCL's queue holds, so the kernel ends only if dropped requests complete.
__global__ void put_out_of_bounds(ncclDevComm comm, ncclWindow_t window) {
  const ncclGin gin(comm, 0);
  if (comm.rank != 0) return;
  gin.put(ncclTeamWorld(comm), 1, window, std::size_t{1} << 36, window, 0, 8);
  for (int i = 0; i < 1000; ++i) {
    gin.signal(ncclTeamWorld(comm), 1, ncclGin_StrongVASignalInc{window, 0});
  }
  gin.flush(ncclCoopThread());
}

TEST(Transfer, ABadPutIsAnErrorOnBothRanksAndTheCommunicatorCanBeAborted) {
  run_ranks(2, [](const Rank& healthy) {
    Rank rank = healthy;
    check(ncclCommSplit(healthy.nccl, 0, healthy.rank, &rank.nccl, nullptr));
    {
      const Window window(rank, 8);
      Gin gin(rank);
      gin.expected_error = ncclRemoteError;
      rank.launch(put_out_of_bounds, 1, 1, gin.comm, window.handle);
      rank.finish();
      for (ncclResult_t error = ncclSuccess; error == ncclSuccess; std::this_thread::yield()) {
        check(ncclCommGetAsyncError(rank.nccl, &error));
      }
      EXPECT_EQ(window.word(0), 0U);
    }
    check(ncclCommAbort(rank.nccl));
  });
}

__global__ void put_across_segments(ncclDevComm comm, ncclWindow_t window, std::size_t half) {
  const ncclGin gin(comm, 0);
  gin.put(ncclTeamWorld(comm), 1 - comm.rank, window, half, window, 0, half, ncclGin_None(),
          ncclGin_None(), ncclCoopCta(), ncclGin_None(), cuda::thread_scope_thread,
          cuda::thread_scope_device, ncclGinOptFlagsDefault, ncclGin_SegmentMixed());
  world_barrier(gin);
}

/// Each rank puts the first half of its window into the second half of the other's.
void expect_put_within(const std::vector<CUmemLocationType>& segments) {
  run_ranks(2, [&](const Rank& rank) {
    const Mapping mapping(segments, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
    auto* bytes = reinterpret_cast<std::uint8_t*>(mapping.bytes().data());
    const std::size_t half = mapping.bytes().size() / 2;
    ncclWindow_t window = nullptr;
    check(ncclCommWindowRegister(rank.nccl, bytes, 2 * half, &window, NCCL_WIN_COLL_SYMMETRIC));
    {
      const Gin gin(rank);
      rank.launch(fill_or_count, 8, 512, window, 2 * half, rank.rank, nullptr);
      rank.finish();
      rank.launch(put_across_segments, 1, 32, gin.comm, window, half);
      EXPECT_TRUE(rank.read(bytes + half, half) == pattern_bytes(next(rank), 0, half));
    }
    check(ncclCommWindowDeregister(rank.nccl, window));
    rank.rendezvous();
  });
}

TEST(Segments, AWindowMayBeSeveralAllocations) {
  expect_put_within(std::vector(3, CU_MEM_LOCATION_TYPE_DEVICE));
}

TEST(Segments, AWindowMayLiePartlyInHostMemory) {
  expect_put_within({CU_MEM_LOCATION_TYPE_DEVICE, CU_MEM_LOCATION_TYPE_HOST_NUMA});
}

TEST(Segments, AWindowMayLieWhollyInHostMemory) {
  expect_put_within({CU_MEM_LOCATION_TYPE_HOST_NUMA});
}

TEST(Transfer, HostSidePutAndWaitDeliverEagerlyAndFromAGraph) {
  run_ranks(2, [](const Rank& rank) {
    constexpr std::size_t size = (1 << 20) + 3;
    const Window source(rank, size);
    const Window target(rank, size);
    source.fill();
    const auto exchange = [&] {
      check(ncclPutSignal(source.data, size, ncclUint8, next(rank), target.handle, 0, 0, 0, 0,
                          rank.nccl, rank.stream));
      ncclWaitSignalDesc_t wait{.opCnt = 1, .peer = previous(rank)};
      check(ncclWaitSignal(1, &wait, rank.nccl, rank.stream));
    };
    const auto expect_delivered = [&] {
      EXPECT_TRUE(target.read() == pattern_bytes(previous(rank), 0, size));
      rank.finish();
      target.clear();
    };
    exchange();
    expect_delivered();

    cudaGraph_t graph = nullptr;
    cudaGraphExec_t replay = nullptr;
    check(cudaStreamBeginCapture(rank.stream, cudaStreamCaptureModeThreadLocal));
    exchange();
    check(cudaStreamEndCapture(rank.stream, &graph));
    check(cudaGraphInstantiate(&replay, graph));
    rank.rendezvous();
    for (int launch = 0; launch < 3; ++launch) {
      check(cudaGraphLaunch(replay, rank.stream));
      expect_delivered();
    }
    check(cudaGraphExecDestroy(replay));
    check(cudaGraphDestroy(graph));
  });
}

}  // namespace
}  // namespace muster::test
