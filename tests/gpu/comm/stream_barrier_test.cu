#include <gmock/gmock.h>

#include <chrono>
#include <cmath>
#include <thread>

#include "muster/muster.cuh"
#include "support/errors.hpp"
#include "support/graph.hpp"
#include "support/ranks.hpp"

namespace muster::test {
namespace {

__device__ void sleep_for(std::uint64_t microseconds) {
  const detail::Deadline<detail::Gpu> end(Timeout::microseconds(microseconds));
  while (!end.passed()) {
  }
}

/// Sets `word` on a peer, by a store where it can and by a put where it cannot.
__device__ void send(const DeviceComm& comm, int peer, Symmetric<float> word,
                     Symmetric<float> source) {
  if (peer / comm.lsa_size() == comm.rank() / comm.lsa_size()) {
    *word.peer(peer % comm.lsa_size()) = *source.local();
  } else {
    Gin(Thread{}, comm).put(peer, word, source, 1);
  }
}

__global__ void poison(float* values, int count) {
  for (int i = 0; i < count; ++i) values[i] = NAN;
}

__global__ void produce(DeviceComm comm, Symmetric<float> values, int delay_microseconds) {
  launch_dependents();
  sleep_for(delay_microseconds);
  values.local()[comm.size()] = comm.rank() + 1.0F;
  for (int peer = 0; peer < comm.size(); ++peer)
    send(comm, peer, values + comm.rank(), values + comm.size());
}

__global__ void consume(const float* values, int count, float* total) {
  wait_for_dependencies();
  for (int i = 0; i < count; ++i) *total += values[i];
}

void load_kernels(const Rank& rank, const Comm& comm, Symmetric<float> scratch) {
  rank.load(poison);
  rank.load(consume);
  rank.launch(produce, 1, 1, comm.device(), scratch, 0);
  comm.stream_barrier(rank.stream);
  rank.finish();
}

void expect_producer_before_consumers(Order order) {
  for (const int size : {2, 4}) {
    run_ranks(size, [order](const Rank& rank) {
      const Comm comm(rank.nccl);
      const Buffer<float> values = comm.allocate<float>(rank.size + 1);
      const Buffer<float> total = comm.allocate<float>(1);
      load_kernels(rank, comm, values.device());
      const auto step = [&](bool overlap) {
        const StreamOptions options{
            .timeout = Timeout::seconds(10), .dependent_launch = overlap, .order = order};
        rank.enqueue(poison, 1, 1, values.data(), rank.size);
        comm.stream_barrier(rank.stream, options);
        rank.enqueue(produce, 1, 1, comm.device(), values.device(), 100 * (rank.rank + 1));
        comm.stream_barrier(rank.stream, options);
        cudaLaunchAttribute early{.id = cudaLaunchAttributeProgrammaticStreamSerialization};
        early.val.programmaticStreamSerializationAllowed = overlap ? 1 : 0;
        const cudaLaunchConfig_t config{
            .gridDim = 1, .blockDim = 1, .stream = rank.stream, .attrs = &early, .numAttrs = 1};
        check(cudaLaunchKernelEx(&config, consume, values.data(), rank.size, total.data()));
      };
      int steps = 0;
      for (const bool overlap : {false, true}) {
        for (int i = 0; i < 10; ++i, ++steps) step(overlap);
        rank.finish();
        const Graph graph(rank, [&] { step(overlap); });
        for (int i = 0; i < 10; ++i, ++steps) graph.launch();
      }
      EXPECT_EQ(rank.read(total.data(), 1).front(), steps * rank.size * (rank.size + 1) / 2.0F);
      EXPECT_TRUE(comm.stream_status());
      rank.finish();
    });
  }
}

TEST(StreamBarrier, OrdersAProducerThatTriggersEarlyBeforeItsConsumers) {
  expect_producer_before_consumers(Order::acq_rel);
}

TEST(StreamBarrier, KernelBoundaryOrderAlsoWaitsForAProducerThatTriggersEarly) {
  expect_producer_before_consumers(Order::kernel_boundary);
}

TEST(StreamBarrier, AnyOtherOrderIsRefusedBeforeAnythingIsEnqueued) {
  run_ranks(4, [](const Rank& rank) {
    const Comm comm(rank.nccl);
    // On one rank, so that a barrier which slipped through would put it out of step.
    for (const Order order : {Order::relaxed, Order::release, Order{99}}) {
      if (rank.rank != 1) break;
      expect_error(MUSTER_ERROR_INVALID_ARGUMENT, "takes acq_rel or kernel_boundary", [&] {
        comm.stream_barrier(rank.stream, {.timeout = Timeout::seconds(1), .order = order});
      });
    }
    comm.stream_barrier(rank.stream,
                        {.timeout = Timeout::seconds(10), .order = Order::kernel_boundary});
    rank.finish();
    EXPECT_TRUE(comm.stream_status());
  });
}

TEST(StreamBarrier, ResetsFlagsThatALatePeerSetAndNoOthers) {
  run_ranks(4, [](const Rank& rank) {
    const Comm comm(rank.nccl);
    const Buffer<float> flags = comm.allocate<float>(5);
    const Buffer<float> total = comm.allocate<float>(1);
    load_kernels(rank, comm, flags.device());
    auto* words = reinterpret_cast<std::uint32_t*>(flags.data());
    for (int late = 0; late < rank.size; ++late) {
      rank.enqueue(produce, 1, 1, comm.device(), flags.device(), rank.rank == late ? 2000 : 0);
      comm.stream_barrier(rank.stream,
                          {.timeout = Timeout::seconds(10),
                           .reset = {{words, 1}, {words + 2, 2}},
                           .order = late < 2 ? Order::acq_rel : Order::kernel_boundary});
      rank.enqueue(consume, 1, 1, flags.device().peer((comm.lsa_rank() + 1) % comm.lsa_size()), 4,
                   total.data());
      comm.stream_barrier(rank.stream, {.timeout = Timeout::seconds(10)});
    }
    // Only rank 1's flag, which holds 2, survives each time.
    EXPECT_EQ(rank.read(total.data(), 1).front(), 8.0F);
    EXPECT_TRUE(comm.stream_status());
    rank.finish();
  });
}

TEST(StreamBarrier, ATimeoutReachesHostAndDeviceAndCanBeRetried) {
  run_ranks(4, [](const Rank& rank) {
    const Comm comm(rank.nccl);
    const Buffer<Status> status = comm.allocate<Status>(1);
    const Buffer<std::uint32_t> flag = comm.allocate<std::uint32_t>(1);
    const bool late = rank.rank == 2;
    for (const std::vector<Flags>& reset : {std::vector<Flags>{}, {{flag.data(), 1}}}) {
      StreamOptions options{
          .timeout = Timeout::milliseconds(100), .reset = reset, .status = status.data()};
      const auto expect_result = [&](Status expected) {
        comm.stream_barrier(rank.stream, options);
        EXPECT_EQ(rank.read(status.data(), 1).front().bits(), expected.bits());
        EXPECT_EQ(comm.stream_status().bits(), expected.bits());
      };
      if (!late) {
        expect_result({StatusCode::timed_out, 2});
        expect_result(StatusCode::bad_argument);
      }
      rank.rendezvous();
      options.timeout = Timeout::seconds(10);
      options.retry = !late;
      expect_result({});
      options.retry = true;
      expect_result(StatusCode::bad_argument);
      rank.rendezvous();
    }
  });
}

TEST(StreamBarrier, ARetryKeepsTheFenceThatItsRoundBeganWith) {
  run_ranks(2, [](const Rank& rank) {
    const Comm comm(rank.nccl,
                    {.gin = lsa_team_size() != 0 ? GinConnections::full : GinConnections::none});
    const auto result = [&](Fence fence, double seconds, bool retry) {
      comm.stream_barrier(rank.stream,
                          {.fence = fence, .timeout = Timeout::seconds(seconds), .retry = retry});
      check(cudaStreamSynchronize(rank.stream));
      return comm.stream_status().code();
    };
    for (const auto& [first, other] :
         {std::pair(Fence::all, Fence::none), {Fence::none, Fence::all}}) {
      if (rank.rank == 0) {
        EXPECT_EQ(result(first, 0.02, false), StatusCode::timed_out);
        EXPECT_EQ(result(other, 0.02, true), StatusCode::timed_out);
      }
      rank.rendezvous();
      EXPECT_EQ(result(rank.rank == 0 ? other : first, 10, rank.rank == 0), StatusCode::ok);
      rank.rendezvous();
    }
  });
}

TEST(StreamBarrier, ATimeoutAfterTheResetAlsoRefusesANewArrival) {
  run_ranks(2, [](const Rank& rank) {
    const Comm comm(rank.nccl);
    const Buffer<std::uint32_t> flag = comm.allocate<std::uint32_t>(1);
    const auto result = [&](const std::vector<Flags>& reset) {
      comm.stream_barrier(rank.stream, {.timeout = Timeout::seconds(0.5), .reset = reset});
      check(cudaStreamSynchronize(rank.stream));
      return comm.stream_status().code();
    };
    // With no list, rank 1 takes part in the first round only.
    if (rank.rank == 1) {
      EXPECT_EQ(result({}), StatusCode::ok);
    } else {
      EXPECT_EQ(result({{flag.data(), 1}}), StatusCode::timed_out);
      EXPECT_EQ(result({{flag.data(), 1}}), StatusCode::bad_argument);
      EXPECT_EQ(result({}), StatusCode::bad_argument);
    }
    rank.finish();
  });
}

TEST(StreamBarrier, AnswersTheRollCallAndEndsOnAbort) {
  run_ranks(4, [](const Rank& rank) {
    const Comm comm(rank.nccl,
                    {.stream_barriers = 3, .stall_seconds = 0.01, .print_stalls = false});
    if (rank.rank == 0) {
      comm.stream_barrier(rank.stream, {.index = 2});
      std::this_thread::sleep_for(std::chrono::milliseconds(200));
      const std::vector<Stall> stalls = comm.roll_call();
      EXPECT_THAT(find_absent(stalls), testing::ElementsAre(1, 2, 3));
      EXPECT_THAT(stalls, testing::Each(testing::Field(&Stall::index, 2U)));
      comm.abort();
    }
    rank.finish();
    EXPECT_EQ(comm.stream_status().code(), rank.rank == 0 ? StatusCode::aborted : StatusCode::ok);
  });
}

}  // namespace
}  // namespace muster::test
