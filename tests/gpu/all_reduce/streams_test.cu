// All-reduces that follow each other with no host in between: in graphs, and beside kernels that
// use programmatic dependent launch.
#include <cuda/std/chrono>

#include "muster/dependent_launch.cuh"
#include "rig.hpp"
#include "support/graph.hpp"

namespace muster::test {
namespace {

constexpr int ranks = 4;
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
      : rig_(rank, 2 * largest * sizeof(float) + sizeof(Progress),
             {.timeout = patient.timeout, .dependent_launch = overlap}, {.multimem = true}) {
    rank.load(produce);
    rank.load(consume);
    cudaFuncAttributes attributes;
    check(cudaFuncGetAttributes(&attributes, produce));
    overlap_ = overlap && attributes.ptxVersion >= 90;
  }

  std::vector<Kernel> kernels() const { return rig_.kernels(); }

  void enqueue_step(Kernel kernel, int count, int delay_us, bool in_place) const {
    const Symmetric<float> input = rig_.at<float>(0);
    const Symmetric<float> output = in_place ? input : input + largest;
    launch(produce, input.local(), count, rig_.rank.rank, delay_us, progress());
    rig_.reduce(rig_.rank.stream, input, output, count, Op::sum, {kernel});
    launch(consume, output.local(), count, progress());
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
    EXPECT_EQ(rig_.reduce.status().bits(), 0U);
    EXPECT_EQ(result.step, steps);
    EXPECT_EQ(result.wrong, 0);
    rig_.rank.rendezvous();
  }

 private:
  /// The ranks' threads share a driver. One that fills its queue could block the others' launches.
  void keep_pace() const { rig_.rank.rendezvous(); }

  Progress* progress() const { return rig_.at<Progress>(2 * largest * sizeof(float)).local(); }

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
    for (const Kernel kernel : pipeline.kernels()) {
      SCOPED_TRACE(name(kernel));
      const Graph graph(rank, [&] { pipeline.enqueue_step(kernel, 4097, 1000, overlap); });
      pipeline.replay(graph, 100);
      pipeline.expect_right_after(steps += 100);
    }
  });
}

TEST(AllReduceStreams, EachReplayOfAGraphWaitsForALateRank) { expect_right_replays(false); }

TEST(AllReduceStreams, DependentLaunchWaitsForAProducerThatTriggeredEarly) {
  expect_right_replays(true);
}

TEST(AllReduceStreams, KernelsAndSizesMayFollowEachOtherInAnyOrder) {
  run_ranks(ranks, [](const Rank& rank) {
    constexpr int steps = 60;
    const Pipeline pipeline(rank, true);
    const std::vector<Kernel> kernels = pipeline.kernels();
    const auto enqueue = [&] {
      unsigned random = 1;
      for (int step = 0; step < steps; ++step) {
        random = random * 1664525 + 1013904223;
        const int count = 1 + (random >> 4) % (largest >> (random >> 29));
        pipeline.enqueue_step(kernels[(random >> 20) % kernels.size()], count, step % 3 * 20,
                              step % 5 == 0);
      }
    };
    enqueue();
    pipeline.expect_right_after(steps);
    const Graph graph(rank, enqueue);
    pipeline.replay(graph, 3);
    pipeline.expect_right_after(4 * steps);
  });
}

}  // namespace
}  // namespace muster::test
