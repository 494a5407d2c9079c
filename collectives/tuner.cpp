#include "tuner.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <optional>
#include <type_traits>
#include <vector>

#include "crossing.hpp"
#include "error.hpp"
#include "gpu.hpp"

namespace muster::collectives {
namespace {

constexpr const char* action = "tune it";
constexpr std::size_t row_bytes = 8192;
constexpr int size_count = 11;  ///< from one row to 8 MiB
constexpr std::size_t largest = row_bytes << (size_count - 1);
constexpr int calls_in_graph = 12;
constexpr int timed_replays = 3;

/// What is timed at every size.
enum Series {
  one_shot,
  two_shot,
  staged,
  fused_norm,
  separate_norm,
  pull_two_shot,
  symmetric_small,  ///< what follows the one-shot for symmetric buffers
  symmetric_large,  ///< and what follows the pulling two-shot
  series_count
};

template <class Handle, cudaError_t (*destroy)(Handle)>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>,
                              std::integral_constant<decltype(destroy), destroy>>;
using Graph = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;
using Event = Owned<cudaEvent_t, cudaEventDestroy>;

Event make_event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreate(&event), "create an event");
  return Event(event);
}

/// `memory` holds an input, an output, a residual and a weight. All stay zero.
Call make_call(const Planner& planner, const OwnedBuffer& memory, Series series,
               std::size_t bytes) {
  const auto operand = [&](std::size_t part, std::size_t size) {
    muster_buffer_position_t position = memory.position();
    position.offset = part * largest;
    Operand made{.bytes = size};
    place(made, position);
    if (series < pull_two_shot) made.buffer = 0;  // as if it were ordinary memory
    return made;
  };
  Call call{.type = MUSTER_TYPE_BFLOAT16,
            .op = MUSTER_OP_SUM,
            .epsilon = 1,
            .input = operand(0, bytes),
            .output = operand(1, bytes)};
  if (series == fused_norm || series == separate_norm) {
    call.fuses = series == fused_norm;
    call.residual = call.residual_output = operand(2, bytes);
    call.weight = operand(3, row_bytes);
  }

  Message in_place = call.message();
  in_place.apart = false;  // or, between two ranks, that crossing would not matter
  const muster_algorithm_t small = bytes <= planner.default_crossings().one_shot
                                       ? MUSTER_ALGORITHM_ONE_SHOT
                                       : MUSTER_ALGORITHM_TWO_SHOT;
  const std::array<muster_algorithm_t, series_count> algorithms{
      MUSTER_ALGORITHM_ONE_SHOT,
      MUSTER_ALGORITHM_TWO_SHOT,
      MUSTER_ALGORITHM_STAGED,
      small,
      small,
      MUSTER_ALGORITHM_PULL_TWO_SHOT,
      planner.choose(call.message(), {.pull_two_shot = largest}),
      planner.choose(in_place, {})};
  call.algorithm = algorithms.at(series);
  return call;
}

/// A graph for each series and size, so that the host's speed plays no part.
class Trials {
 public:
  Trials(muster_all_reduce& all_reduce, const OwnedBuffer& memory, cudaStream_t stream)
      : stream_(stream) {
    cudaStream_t recorder = nullptr;  // the caller's may be one that cannot be captured
    check(cudaStreamCreateWithFlags(&recorder, cudaStreamNonBlocking), "create a stream");
    const Owned<cudaStream_t, cudaStreamDestroy> owner(recorder);
    for (int series = 0; series < series_count; ++series) {
      for (std::size_t bytes = row_bytes; bytes <= largest; bytes *= 2) {
        const Call call =
            make_call(all_reduce.planner(), memory, static_cast<Series>(series), bytes);
        graphs_.push_back(capture(all_reduce, call, recorder));
        check(cudaGraphUpload(graphs_.back().get(), stream), "upload a graph");
      }
    }
    check(cudaStreamSynchronize(stream), "wait for the stream");
  }

  /// The least nanoseconds of each graph. Every rank must be running them.
  Values run(const muster_all_reduce& all_reduce) const {
    Values times;
    for (const Graph& graph : graphs_) {
      // The first replay brings the ranks into step.
      for (const Event& mark : marks_) {
        check(cudaGraphLaunch(graph.get(), stream_), "launch a graph");
        check(cudaEventRecord(mark.get(), stream_), "record an event");
      }
      check(cudaStreamSynchronize(stream_), "wait for the stream");
      all_reduce.require_intact();
      float least = std::numeric_limits<float>::max();
      for (int replay = 0; replay < timed_replays; ++replay) {
        float milliseconds = 0;
        check(cudaEventElapsedTime(&milliseconds, marks_.at(replay).get(),
                                   marks_.at(replay + 1).get()),
              "read an event");
        least = std::min(least, milliseconds);
      }
      times.push_back(static_cast<std::int64_t>(least * 1e6) + 1);
    }
    return times;
  }

 private:
  static Graph capture(muster_all_reduce& all_reduce, const Call& call, cudaStream_t recorder) {
    cudaGraph_t graph = nullptr;
    check(cudaStreamBeginCapture(recorder, cudaStreamCaptureModeRelaxed), "capture a graph");
    try {
      for (int i = 0; i < calls_in_graph; ++i) all_reduce.enqueue(call, recorder);
    } catch (const std::exception&) {
      if (cudaStreamEndCapture(recorder, &graph) == cudaSuccess) cudaGraphDestroy(graph);
      throw;
    }
    check(cudaStreamEndCapture(recorder, &graph), "capture a graph");
    const Owned<cudaGraph_t, cudaGraphDestroy> owner(graph);
    cudaGraphExec_t ready = nullptr;
    check(cudaGraphInstantiate(&ready, graph), "instantiate a graph");
    return Graph(ready);
  }

  cudaStream_t stream_;
  std::array<Event, timed_replays + 1> marks_{make_event(), make_event(), make_event(),
                                              make_event()};
  std::vector<Graph> graphs_;
};

/// From every rank's times. A call takes as long as its slowest rank.
Crossings find_crossings(const std::vector<Values>& all) {
  std::vector<Values> times(series_count, Values(size_count));
  std::vector<std::size_t> sizes;
  for (int size = 0; size < size_count; ++size) {
    sizes.push_back(row_bytes << size);
    for (int series = 0; series < series_count; ++series) {
      for (const Values& rank : all)
        times[series][size] = std::max(times[series][size], rank[series * size_count + size]);
    }
  }
  const auto crossing = [&](Series small, Series large, Series larger) {
    Values best(size_count);
    std::ranges::transform(times[large], times[larger], best.begin(), std::ranges::min);
    return find_crossing(sizes, times[small], best);
  };
  return {.struct_size = sizeof(Crossings),
          .one_shot = crossing(one_shot, two_shot, staged),
          .two_shot = crossing(two_shot, staged, staged),
          .symmetric_one_shot = crossing(one_shot, symmetric_small, symmetric_large),
          .pull_two_shot = crossing(pull_two_shot, symmetric_large, symmetric_large),
          .fused = crossing(fused_norm, separate_norm, separate_norm)};
}

}  // namespace

// Making and freeing memory and graphs may wait for the device, which ranks may share. So the ranks
// meet between such a step and any kernel that waits for a peer.
void tune(muster_all_reduce& all_reduce, cudaStream_t stream) {
  muster_comm_t* comm = all_reduce.comm();
  const BesideCaptures relaxed;
  const auto step = [&](const std::function<void()>& work) {
    on_every_rank(comm, action, 0, [&] {
      work();
      return Values{};
    });
  };
  step([&] {
    cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    check(cudaStreamIsCapturing(stream, &capture), action);
    require(capture == cudaStreamCaptureStatusNone,
            "cannot tune it in a stream that is being captured");
    check(cudaStreamSynchronize(stream), "wait for the stream");
    all_reduce.require_intact();
  });
  if (all_reduce.planner().topology().teams > 1) return;  // one algorithm serves every size

  std::optional<OwnedBuffer> memory(std::in_place, comm, 3 * largest + row_bytes);
  std::optional<Trials> trials;
  step([&] { trials.emplace(all_reduce, *memory, stream); });
  const std::vector<Values> times =
      on_every_rank(comm, action, std::size_t{series_count} * size_count,
                    [&] { return trials->run(all_reduce); });
  step([&] {
    trials.reset();
    memory.reset();
  });
  all_reduce.set_crossings(find_crossings(times));
}

}  // namespace muster::collectives
