// The plugin as a guest: it needs nothing that the application may be holding.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cuda/ptx>
#include <thread>

#include "fixture.cuh"

namespace muster::test {
namespace {

__device__ std::uint64_t nanoseconds() { return cuda::ptx::get_sreg_globaltimer(); }

constexpr std::size_t room = 2 << 20;

/// After a pause for the host to get in the way: a put of each kind, a window signal, a barrier.
/// The other blocks only hold their SMs until the first has finished.
__global__ void __launch_bounds__(1024, 2)
    late_exchange(ncclDevComm comm, ncclWindow_t source, ncclWindow_t target, ncclWindow_t flags) {
  cuda::atomic_ref finished(local<std::uint64_t>(flags)[0]);
  if (blockIdx.x != 0) {
    while (threadIdx.x == 0 && finished.load() == 0) __nanosleep(10'000);
    __syncthreads();
    return;
  }
  for (const auto start = nanoseconds(); nanoseconds() - start < 100'000'000;) __nanosleep(10'000);
  const ncclGin gin(comm, 0);
  if (threadIdx.x == 0) {
    std::size_t offset = 0;
    for (const std::size_t size : {8, 1, 4097, 1 << 20}) {
      gin.put(ncclTeamWorld(comm), 1 - comm.rank, target, offset, source, offset, size,
              ncclGin_StrongVASignalInc{flags, 8});
      offset += size;
    }
  }
  world_barrier(gin);
  finished.store(1);
}

void expect_exchange_despite(int blocks, const std::function<void(const Rank&)>& interference) {
  run_ranks(2, [&](const Rank& rank) {
    const Window source(rank, room);
    const Window target(rank, room);
    const Window flags(rank, 16);
    const Gin gin(rank);
    source.fill();
    rank.launch(late_exchange, blocks, 1024, gin.comm, source.handle, target.handle, flags.handle);
    rank.rendezvous();
    EXPECT_EQ(cudaStreamQuery(rank.stream), cudaErrorNotReady);
    rank.rendezvous();
    interference(rank);
    constexpr std::size_t sent = 8 + 1 + 4097 + (1 << 20);
    EXPECT_TRUE(rank.read(target.data, sent) == pattern_bytes(next(rank), 0, sent));
    EXPECT_EQ(flags.word(1), 4U);
  });
}

TEST(Guest, ABarrierCompletesDuringCudaFree) {
  void* memory = nullptr;
  check(cudaMalloc(&memory, 64 << 20));
  expect_exchange_despite(1, [&](const Rank& rank) {
    if (rank.rank == 0) check(cudaFree(memory));
  });
}

__global__ void never_launched_before() {}

TEST(Guest, ABarrierCompletesDuringALazyKernelLoad) {
  expect_exchange_despite(1, [](const Rank& rank) {
    if (rank.rank == 0) rank.enqueue(never_launched_before, 1, 1);
  });
}

TEST(Guest, ABarrierCompletesWithEverySmFull) {
  int devices = 0;
  int sms = 0;
  int blocks_per_sm = 0;
  check(cudaGetDeviceCount(&devices));
  check(cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, 0));
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks_per_sm, late_exchange, 1024, 0));
  expect_exchange_despite(sms * blocks_per_sm / (devices == 1 ? 2 : 1), [](const Rank&) {});
}

TEST(Guest, AnotherStreamCanBeCapturedMeanwhile) {
  expect_exchange_despite(1, [](const Rank& rank) {
    if (rank.rank == 0) {
      cudaStream_t stream = nullptr;
      cudaGraph_t graph = nullptr;
      check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
      check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
      std::this_thread::sleep_for(std::chrono::milliseconds(300));
      EXPECT_EQ(cudaStreamEndCapture(stream, &graph), cudaSuccess);
      check(cudaGraphDestroy(graph));
      check(cudaStreamDestroy(stream));
    }
    rank.rendezvous();
  });
}

__global__ void spin_until_set(std::uint64_t* flag) {
  while (cuda::atomic_ref(*flag).load() == 0) __nanosleep(1000);
}

TEST(Guest, ADeviceCommunicatorCanBeMadeWhileAKernelRuns) {
  run_ranks(2, [](const Rank& rank) {
    const Window flag(rank, 8);
    const Gin first(rank);
    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    rank.load(spin_until_set);
    spin_until_set<<<1, 1, 0, stream>>>(reinterpret_cast<std::uint64_t*>(flag.data));
    const Gin second(rank);
    EXPECT_EQ(cudaStreamQuery(stream), cudaErrorNotReady);
    check(cudaMemcpyAsync(flag.data, "1", 1, cudaMemcpyHostToDevice, rank.stream));
    check(cudaStreamSynchronize(stream));
    check(cudaStreamDestroy(stream));
  });
}

constexpr int trips = 21;

__global__ void ping_pong(ncclDevComm comm, ncclWindow_t source, ncclWindow_t target,
                          std::size_t size, ncclWindow_t times) {
  const ncclGin gin(comm, 0);
  for (int trip = 1; trip <= trips; ++trip) {
    const std::uint64_t start = nanoseconds();
    if (comm.rank == 1) gin.waitSignal(ncclCoopThread(), 0, trip);
    gin.put(ncclTeamWorld(comm), 1 - comm.rank, target, 0, source, 0, size,
            ncclGin_StrongSignalInc{0});
    if (comm.rank == 0) gin.waitSignal(ncclCoopThread(), 0, trip);
    local<std::uint64_t>(times)[trip - 1] = nanoseconds() - start;
  }
  gin.resetSignal(0);
}

// Without MPS, work that goes through the compute engine waits two milliseconds for its turn.
// Only a put of a single byte has no way round that.
TEST(Guest, NoPutWaitsForATimeSlice) {
  run_ranks(2, [](const Rank& rank) {
    const Window source(rank, room);
    const Window target(rank, room);
    const Window times(rank, 8 * trips);
    const Gin gin(rank);
    source.fill();
    for (const std::size_t size : {2, 3, 4, 8, 9, 64, 512, 4096, 8193, 16384, 24576, 32768, 65536,
                                   65537, 1 << 18, (1 << 19) + 1, 1 << 20}) {
      rank.launch(ping_pong, 1, 1, gin.comm, source.handle, target.handle, size, times.handle);
      rank.finish();
      EXPECT_TRUE(rank.read(target.data, size) == pattern_bytes(next(rank), 0, size));
      if (rank.rank != 0) continue;
      auto round_trips = rank.read(reinterpret_cast<const std::uint64_t*>(times.data), trips);
      std::ranges::sort(round_trips);
      const double microseconds = round_trips[trips / 2] / 2e3;
      std::printf("%8zu bytes: %7.1f us\n", size, microseconds);
      EXPECT_LT(microseconds, 1000) << size << " bytes";
    }
  });
}

}  // namespace
}  // namespace muster::test
