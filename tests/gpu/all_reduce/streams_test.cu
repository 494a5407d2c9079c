// All-reduces with no host in between: in graphs, beside kernels that use programmatic dependent
// launch, and on two streams.
#include <array>
#include <cuda/std/chrono>
#include <utility>

#include "muster/dependent_launch.cuh"
#include "rig.hpp"
#include "support/graph.hpp"

namespace muster::test {
namespace {

constexpr std::size_t largest = 100'000;

struct Progress {
  int step;
  int wrong;
};

__device__ void sleep(int microseconds) {
  using Clock = cuda::std::chrono::system_clock;
  const auto end = Clock::now() + cuda::std::chrono::microseconds(microseconds);
  while (Clock::now() < end) __nanosleep(200);
}

/// Lets the all-reduce start early, and only then writes rank + step.
__global__ void produce(float* input, int count, int rank, int delay_us, const Progress* progress) {
  wait_for_dependencies();
  launch_dependents();
  if (progress->step % ranks == rank) sleep(delay_us);
  for (int i = threadIdx.x; i < count; i += blockDim.x) input[i] = rank + progress->step;
}

__global__ void consume(float* output, int count, Progress* progress) {
  wait_for_dependencies();
  launch_dependents();
  const int step = progress->step;
  for (int i = threadIdx.x; i < count; i += blockDim.x) {
    if (output[i] != 6 + 4 * step) atomicAdd(&progress->wrong, 1);
    output[i] = __int_as_float(-1);
  }
  __syncthreads();
  if (threadIdx.x == 0) progress->step = step + 1;
}

class Pipeline {
 public:
  Pipeline(const Rank& rank, bool overlap)
      : rig_(rank, largest * sizeof(float), options(overlap), {.multimem = true}) {
    rank.load(produce);
    rank.load(consume);
    cudaFuncAttributes attributes;
    check(cudaFuncGetAttributes(&attributes, produce));
    overlap_ = overlap && attributes.ptxVersion >= 90;
  }

  const Rig& rig() const { return rig_; }

  void enqueue_step(const Layout& layout, Algorithm algorithm, int count, int delay_us) const {
    float* input = rig_.at<float>(0, layout.input);
    float* output = layout.output ? rig_.at<float>(1, *layout.output) : input;
    launch(produce, input, count, rig_.rank.rank, delay_us, progress());
    rig_.reduce(rig_.rank.stream, input, output, count, Op::sum, {algorithm, 0});
    launch(consume, output, count, progress());
    keep_pace();
  }

  void replay(const Graph& graph, int times) const {
    for (int time = 0; time < times; ++time) {
      graph.launch();
      keep_pace();
    }
  }

  void expect_right_after(int steps) const {
    rig_.rank.finish();
    const Progress result = rig_.rank.read(progress(), 1)[0];
    rig_.expect_ok();
    EXPECT_EQ(result.step, steps);
    EXPECT_EQ(result.wrong, 0);
    rig_.rank.rendezvous();
  }

 private:
  static AllReduceOptions options(bool overlap) {
    AllReduceOptions chosen = patient();
    chosen.dependent_launch = overlap;
    return chosen;
  }

  /// The ranks' threads share a driver. One that fills its queue could block the others' launches.
  void keep_pace() const { rig_.rank.rendezvous(); }

  Progress* progress() const { return rig_.at<Progress>(2, symmetric); }

  template <class... Parameters, class... Arguments>
  void launch(void (*kernel)(Parameters...), Arguments... arguments) const {
    cudaLaunchAttribute overlap{.id = cudaLaunchAttributeProgrammaticStreamSerialization};
    overlap.val.programmaticStreamSerializationAllowed = 1;
    const cudaLaunchConfig_t config{1, 512, 0, rig_.rank.stream, &overlap, overlap_};
    check(cudaLaunchKernelEx(&config, kernel, arguments...));
  }

  Rig rig_;
  bool overlap_ = false;
};

void expect_right_replays(bool overlap) {
  run_ranks(ranks, [overlap](const Rank& rank) {
    const Pipeline pipeline(rank, overlap);
    int steps = 0;
    for (const Algorithm algorithm : pipeline.rig().algorithms()) {
      Layout layout = overlap ? Layout{ordinary, {}} : Layout{symmetric, {}};
      if (!layout.admits(algorithm)) layout = {symmetric, symmetric};
      SCOPED_TRACE(layout.describe({algorithm, 0}));
      // Whole packs have kernels of their own. The delay outlasts their quick polls.
      const int count = overlap ? 4096 : 4097;
      const Graph graph(rank, [&] { pipeline.enqueue_step(layout, algorithm, count, 1500); });
      pipeline.replay(graph, 100);
      pipeline.expect_right_after(steps += 100);
    }
  });
}

TEST(AllReduceStreams, EachReplayOfAGraphWaitsForALateRank) { expect_right_replays(false); }

TEST(AllReduceStreams, DependentLaunchWaitsForAProducerThatTriggeredEarly) {
  expect_right_replays(true);
}

__global__ void fill_late(float* values, int count, float value) {
  launch_dependents();
  sleep(3000);
  for (int i = threadIdx.x; i < count; i += blockDim.x) values[i] = value;
}

TEST(AllReduceStreams, ANormWaitsForAProducerOfItsResidualAndWeight) {
  run_ranks(ranks, [](const Rank& rank) {
    constexpr int count = 4096;
    AllReduceOptions options = patient();
    options.dependent_launch = true;
    const Rig rig(rank, count * sizeof(float), options);
    rank.load(fill_late);
    const std::vector<float> zeros(count);
    const Guarded<float> input(rig, 0, symmetric, zeros);
    const Guarded<float> output(rig, 1, symmetric, zeros);
    const Guarded<float> row(rig, 2, ordinary, zeros);
    const Guarded<float> hidden(rig, 3, ordinary, zeros);
    float value = 0;
    for (const std::size_t width : {count, count / 4}) {  // narrow rows have a kernel of their own
      const RmsNorm<float> norm{width, row.data(), hidden.data(), row.data()};
      for (const Algorithm algorithm : rig.algorithms()) {
        SCOPED_TRACE(testing::Message() << static_cast<int>(algorithm) << ", rows of " << width);
        rank.finish();
        rank.enqueue(fill_late, 1, 512, row.data(), count, ++value);
        rig.reduce(rank.stream, input.data(), output.data(), width, norm, {algorithm, 0});
        rank.finish();
        rig.expect_ok();
        std::vector<float> written = hidden.read();
        written.resize(width);
        EXPECT_TRUE(same_bits(written, std::vector<float>(width, value)));
        EXPECT_NEAR(output.read()[width - 1], value, 1e-3);
      }
    }
  });
}

TEST(AllReduceStreams, AlgorithmsLayoutsAndSizesMayFollowEachOtherInAnyOrder) {
  run_ranks(ranks, [](const Rank& rank) {
    constexpr int steps = 61;  // odd, so that a replay finds the other half of the scratch memory
    const Pipeline pipeline(rank, true);
    std::vector<std::pair<Layout, Algorithm>> ways;
    pipeline.rig().in_every_way(0, [&](const Layout& layout, AllReduceChoice choice) {
      ways.emplace_back(layout, choice.algorithm);
    });
    const auto enqueue = [&] {
      unsigned random = 1;
      for (int step = 0; step < steps; ++step) {
        random = random * 1664525 + 1013904223;
        const int count = step % 16 == 7 ? 0 : 1 + (random >> 4) % (largest >> (random >> 29));
        const auto& [layout, algorithm] = ways[(random >> 16) % ways.size()];
        pipeline.enqueue_step(layout, algorithm, count, step % 3 * 20);
      }
    };
    enqueue();
    pipeline.expect_right_after(steps);
    const Graph graph(rank, enqueue);
    pipeline.replay(graph, 3);
    pipeline.expect_right_after(4 * steps);
  });
}

__global__ void delay(int microseconds) { sleep(microseconds); }

__global__ void overwrite(float* values, int count) {
  for (int i = threadIdx.x; i < count; i += blockDim.x) values[i] = 1000;
}

TEST(AllReduceStreams, APeerThatComesAsTheOthersGiveUpIsNeverOkAndWrong) {
  run_ranks(ranks, [](const Rank& rank) {
    constexpr int count = 20'000;
    constexpr int timeout_us = 3000;
    rank.load(delay);
    rank.load(overwrite);
    const Rig rig(rank, count * sizeof(float), impatient(Timeout::microseconds(timeout_us)),
                  {.print_stalls = false});
    int failures = 0;
    for (const Algorithm algorithm : rig.algorithms()) {
      for (const int late_us : {timeout_us, timeout_us + 60, 10 * timeout_us}) {
        const Sum sum(rig, count, symmetric, late_us);
        rank.enqueue(delay, 1, 1, rank.rank == 1 ? late_us : 0);
        sum.enqueue(algorithm);
        rank.enqueue(overwrite, 1, 512, sum.input(), count);
        rank.finish();
        if (rig.reduce.status()) {
          EXPECT_TRUE(sum.is_right()) << "algorithm " << static_cast<int>(algorithm);
        } else {
          ++failures;
        }
        rig.reset();
      }
    }
    EXPECT_GT(failures, 0);
  });
}

/// Making and destroying are collective.
class TwoStreams {
 public:
  explicit TwoStreams(const Rank& rank) : rank_(rank) {
    for (cudaStream_t& stream : streams_) {
      check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    }
    rank.load(delay);
  }
  ~TwoStreams() {
    for (cudaStream_t stream : streams_) check(cudaStreamDestroy(stream));
    rank_.rendezvous();
  }
  TwoStreams(const TwoStreams&) = delete;
  TwoStreams& operator=(const TwoStreams&) = delete;

  cudaStream_t operator[](int index) const { return streams_.at(index); }

  /// Neighbouring ranks are late on different streams.
  void delay_one() const {
    delay<<<1, 1, 0, streams_.at(rank_.rank % 2)>>>(20'000);
    check(cudaGetLastError());
  }

  /// Collective.
  void finish() const {
    for (cudaStream_t stream : streams_) check(cudaStreamSynchronize(stream));
    rank_.rendezvous();
  }

 private:
  const Rank& rank_;
  std::array<cudaStream_t, 2> streams_{};
};

/// The host refuses a call once it knows that an earlier one has failed.
void enqueue_unless_failed(const Sum& sum, const AllReduce& reduce, cudaStream_t stream,
                           Algorithm algorithm = {}) {
  try {
    sum.enqueue(reduce, stream, algorithm);
  } catch (const Error& error) {
    EXPECT_EQ(error.result(), MUSTER_ERROR_PEER) << error.what();
    EXPECT_FALSE(reduce.status());
  }
}

TEST(AllReduceStreams, CallsThatRanksRunInDifferentOrdersAreNeverOkAndWrong) {
  run_ranks(ranks, [](const Rank& rank) {
    const Rig rig(rank, 4 * mib, patient(8 * mib, 8), {.print_stalls = false});
    const TwoStreams streams(rank);
    using Counts = std::pair<std::size_t, std::size_t>;
    for (const auto& [one, other] : {Counts{256, 256}, Counts{mib, mib}, Counts{256, mib}}) {
      for (const Spot spot : {ordinary, symmetric}) {
        SCOPED_TRACE(testing::Message() << one << " and " << other << ", " << spot.symmetric);
        const Sum first(rig, one, spot, 1, 0);
        const Sum second(rig, other, spot, 50, 1);
        streams.delay_one();
        enqueue_unless_failed(first, rig.reduce, streams[0]);
        enqueue_unless_failed(second, rig.reduce, streams[1]);
        streams.finish();
        EXPECT_NE(rig.reduce.status().code(), StatusCode::timed_out);
        EXPECT_TRUE(!rig.reduce.status() || (first.is_right() && second.is_right()));
        rig.reset();
      }
    }
  });
}

TEST(AllReduceStreams, CallsThatOverlapOnOneRankFailOnEveryRank) {
  run_ranks(ranks, [](const Rank& rank) {
    constexpr std::size_t count = 2000;
    const Rig rig(rank, count * sizeof(float), patient(), {.print_stalls = false});
    const TwoStreams streams(rank);
    for (const Algorithm algorithm : rig.algorithms()) {
      SCOPED_TRACE(static_cast<int>(algorithm));
      const Sum first(rig, count, symmetric, 1, 0);
      const Sum second(rig, count, symmetric, 50, 1);
      // The first call cannot end before the second begins, since the peers have yet to come.
      if (rank.rank != 0) rank.rendezvous();
      enqueue_unless_failed(first, rig.reduce, streams[0], algorithm);
      enqueue_unless_failed(second, rig.reduce, streams[rank.rank == 0 ? 1 : 0], algorithm);
      check(cudaStreamSynchronize(streams[1]));
      if (rank.rank == 0) rank.rendezvous();
      streams.finish();
      EXPECT_FALSE(rig.reduce.status());
      EXPECT_NE(rig.reduce.status().code(), StatusCode::timed_out);
      rig.reset();
    }
  });
}

/// Stays until the host says so or 10 s have passed.
__global__ void crowd(const volatile int* leave) {
  for (int looks = 0; *leave == 0 && looks < 100'000; ++looks) sleep(100);
}

TEST(AllReduceStreams, AGridThatIsNotResidentAllAtOnceDrains) {
  if (lsa_team_size() != 0) GTEST_SKIP() << "one rank makes one LSA team";
  // A lone rank, since several on one GPU could take each other's last places.
  run_ranks(1, [](const Rank& rank) {
    const Rig rig(rank, 4 * mib, patient(8 * mib, 256));
    const TwoStreams streams(rank);
    rank.load(crowd);
    int* leave = nullptr;
    check(cudaHostAlloc(&leave, sizeof *leave, cudaHostAllocMapped));
    // The crowd takes whole SMs and leaves two. Room on a busy SM is no use to a kernel that wants
    // another split of its shared memory and cache.
    cudaDeviceProp gpu{};
    check(cudaGetDeviceProperties(&gpu, 0));
    const auto shared_bytes = static_cast<int>(gpu.sharedMemPerBlockOptin);
    check(cudaFuncSetAttribute(crowd, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes));
    for (const Algorithm algorithm : rig.algorithms()) {
      SCOPED_TRACE(static_cast<int>(algorithm));
      const Sum sum(rig, mib, symmetric);
      *leave = 0;
      crowd<<<gpu.multiProcessorCount - 2, 1, shared_bytes, streams[1]>>>(leave);
      check(cudaGetLastError());
      delay<<<1, 1, 0, streams[0]>>>(2000);
      sum.enqueue(rig.reduce, streams[0], algorithm);
      check(cudaStreamSynchronize(streams[0]));
      ASSERT_EQ(cudaStreamQuery(streams[1]), cudaErrorNotReady) << "it waited for the crowd";
      *leave = 1;
      streams.finish();
      sum.expect_right();
    }
    check(cudaFreeHost(leave));
  });
}

TEST(AllReduceStreams, TwoObjectsServeTwoStreamsAtOnce) {
  run_ranks(ranks, [](const Rank& rank) {
    constexpr std::size_t count = 20'001;
    const Rig rig(rank, count * sizeof(float), patient(mib, 4));
    const AllReduce another(rig.comm, patient(mib, 4));
    const TwoStreams streams(rank);
    for (const Algorithm algorithm : rig.algorithms()) {
      SCOPED_TRACE(static_cast<int>(algorithm));
      const Sum first(rig, count, symmetric, 1, 0);
      const Sum second(rig, count, symmetric, 50, 1);
      streams.delay_one();
      first.enqueue(rig.reduce, streams[0], algorithm);
      second.enqueue(another, streams[1], algorithm);
      streams.finish();
      first.expect_right();
      second.expect_right();
      EXPECT_EQ(another.status().bits(), 0U);
    }
    rank.finish();
  });
}

}  // namespace
}  // namespace muster::test
