#include <cuda.h>
#include <gmock/gmock.h>

#include <chrono>
#include <thread>

#include "muster/muster.cuh"
#include "support/errors.hpp"
#include "support/ranks.hpp"

#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 900
#define CLUSTERS_OF(ctas) __cluster_dims__(ctas, 1, 1)
#else
#define CLUSTERS_OF(ctas)
#endif

namespace muster::test {
namespace {

constexpr int cluster_size = 4;

/// Each CTA counts itself in word 0. Word 1 counts those that then saw the next rank's whole grid.
__device__ void count_and_meet(const DeviceComm& comm, Symmetric<unsigned> words,
                               unsigned next_grid, Timeout timeout) {
  GridBarrier barrier(Cta{}, comm);
  if (threadIdx.x == 0) atomicAdd(words.local(), 1);
  if (!barrier.sync(timeout)) return;
  if (threadIdx.x == 0 && *words.peer((comm.lsa_rank() + 1) % comm.lsa_size()) == next_grid)
    atomicAdd(words.local() + 1, 1);
}

__global__ void meet(DeviceComm comm, Symmetric<unsigned> words, unsigned next_grid,
                     Timeout timeout) {
  count_and_meet(comm, words, next_grid, timeout);
}

__global__ void CLUSTERS_OF(cluster_size)
    meet_in_clusters(DeviceComm comm, Symmetric<unsigned> words, unsigned next_grid,
                     Timeout timeout) {
  count_and_meet(comm, words, next_grid, timeout);
}

struct Shape {
  int threads;
  std::size_t shared_bytes;
};
/// The first is limited by registers or threads, and the second by shared memory.
constexpr Shape shapes[] = {{256, 0}, {64, 40 << 10}};

/// Collective. Launches `extra` CTAs more than are resident, the last rank late. Returns how many
/// did not both pass the barrier and see all of the next rank's.
int ctas_that_fail(const Rank& rank, const Comm& comm, decltype(&meet) kernel, Shape shape,
                   int extra, Timeout timeout) {
  static unsigned grids[4];
  rank.rendezvous();  // freeing the last call's buffer waits for the device
  const Buffer<unsigned> words = comm.allocate<unsigned>(2);
  rank.rendezvous();
  const unsigned grid = grids[rank.rank] =
      comm.resident_ctas(kernel, shape.threads, shape.shared_bytes) + extra;
  rank.load(kernel);
  if (rank.rank == rank.size - 1) std::this_thread::sleep_for(std::chrono::milliseconds(20));
  const cudaLaunchConfig_t config{.gridDim = grid,
                                  .blockDim = static_cast<unsigned>(shape.threads),
                                  .dynamicSmemBytes = shape.shared_bytes,
                                  .stream = rank.stream};
  check(cudaLaunchKernelEx(&config, kernel, comm.device(), words.device(),
                           grids[(rank.rank + 1) % rank.size], timeout));
  rank.finish();
  const unsigned passed = rank.read(words.data(), 2)[1];
  rank.rendezvous();
  return static_cast<int>(grid - passed);
}

void expect_resident(decltype(&meet) kernel) {
  for (const int size : {1, 2, 4}) {
    run_ranks(size, [&](const Rank& rank) {
      const Comm comm(rank.nccl);
      for (const Shape shape : shapes) {
        EXPECT_EQ(ctas_that_fail(rank, comm, kernel, shape, 0, Timeout::seconds(2)), 0)
            << shape.threads << " threads: " << comm.status().message;
      }
    });
  }
}

TEST(ResidentCtas, AllPassAGridBarrierOnEveryRank) { expect_resident(meet); }

TEST(ResidentCtas, AllPassAGridBarrierInWholeClusters) {
  cudaFuncAttributes attributes;
  check(cudaFuncGetAttributes(&attributes, meet_in_clusters));
  if (attributes.ptxVersion < 90) GTEST_SKIP() << "clusters need sm_90";
  ASSERT_EQ(attributes.requiredClusterWidth, cluster_size);
  expect_resident(meet_in_clusters);  // any other grid would not launch
}

TEST(ResidentCtas, OneMoreTimesOutNamingTheRankItself) {
  run_ranks(1, [](const Rank& rank) {
    const Comm comm(rank.nccl);
    for (const Shape shape : shapes) {
      EXPECT_GT(ctas_that_fail(rank, comm, meet, shape, 1, Timeout::milliseconds(50)), 0);
      const StatusReport report = comm.clear_status();
      EXPECT_EQ(report.status.code(), StatusCode::timed_out) << shape.threads << " threads";
      EXPECT_EQ(report.kind, WaitKind::grid);
      EXPECT_EQ(report.late_rank, 0);
    }
  });
}

TEST(ResidentCtas, AreTheSameShareOfTheGpuForEveryKindOfHandle) {
  run_ranks(4, [](const Rank& rank) {
    const Comm comm(rank.nccl);
    int gpus = 0;
    int sms = 0;
    int per_sm = 0;
    check(cudaGetDeviceCount(&gpus));
    const int gpu = rank.rank % gpus;
    check(cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, gpu));
    check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&per_sm, meet, 128, 0));
    const int sharers = (rank.size - gpu + gpus - 1) / gpus;
    const int share = per_sm * sms / sharers;

    cudaKernel_t kernel = nullptr;
    cudaFunction_t function = nullptr;
    check(cudaGetKernel(&kernel, meet));
    check(cudaGetFuncBySymbol(&function, reinterpret_cast<const void*>(meet)));
    int ctas = 0;
    EXPECT_EQ(comm.resident_ctas(meet, 128), share);
    EXPECT_EQ(comm.resident_ctas(kernel, 128), share);
    EXPECT_EQ(muster_comm_resident_ctas(comm.get(), function, 128, 0, &ctas), MUSTER_SUCCESS)
        << muster_last_error();
    EXPECT_EQ(ctas, share);
    rank.rendezvous();
  });
}

TEST(ResidentCtas, LeaveAThreadThatHasNoContextWithout) {
  run_ranks(2, [](const Rank& rank) {
    const Comm comm(rank.nccl);
    void* entry = nullptr;
    check(cudaGetDriverEntryPointByVersion("cuCtxGetCurrent", &entry, 12000, cudaEnableDefault));
    const int ctas = comm.resident_ctas(meet, 128);
    std::thread([&] {
      EXPECT_EQ(comm.resident_ctas(meet, 128), ctas);
      CUcontext context = nullptr;
      EXPECT_EQ(reinterpret_cast<decltype(&cuCtxGetCurrent)>(entry)(&context), CUDA_SUCCESS);
      EXPECT_EQ(context, nullptr);
    }).join();
    rank.rendezvous();
  });
}

void host_function() {}

TEST(ResidentCtas, NameTheArgumentThatIsUnusable) {
  run_ranks(1, [](const Rank& rank) {
    const Comm comm(rank.nccl);
    const auto refuses = [&](const char* text, auto... arguments) {
      expect_error(MUSTER_ERROR_INVALID_ARGUMENT, text, [&] { comm.resident_ctas(arguments...); });
    };
    refuses("'function' is null", cudaKernel_t{}, 32);
    refuses("'function' is null", decltype(&meet){}, 32);
    refuses("__global__", host_function, 32);
    refuses("threads is 0", meet, 0);
    refuses("threads is -32", meet, -32);
    refuses("threads is 1025", meet, 1025);
    refuses("shared_bytes is 4294967296", meet, 32, std::size_t{1} << 32);

    constexpr int large = 64 << 10;
    refuses("cudaFuncAttributeMaxDynamicSharedMemorySize", meet, 32, large);
    check(cudaFuncSetAttribute(meet, cudaFuncAttributeMaxDynamicSharedMemorySize, large));
    EXPECT_LT(comm.resident_ctas(meet, 32, large), comm.resident_ctas(meet, 32));
    check(cudaFuncSetAttribute(meet, cudaFuncAttributeMaxDynamicSharedMemorySize, 48 << 10));

    int ctas = 0;
    EXPECT_EQ(muster_comm_resident_ctas(nullptr, &ctas, 32, 0, &ctas),
              MUSTER_ERROR_INVALID_ARGUMENT);
    EXPECT_THAT(muster_last_error(), testing::HasSubstr("'comm' is null"));
    EXPECT_EQ(muster_comm_resident_ctas(comm.get(), &ctas, 32, 0, nullptr),
              MUSTER_ERROR_INVALID_ARGUMENT);
    EXPECT_THAT(muster_last_error(), testing::HasSubstr("'ctas' is null"));
  });
}

}  // namespace
}  // namespace muster::test
