// Waits on the caller's own flags, and mailboxes, from C++ and through the C ABI.
#include <gmock/gmock.h>

#include <algorithm>
#include <chrono>
#include <thread>

#include "flag_script.h"
#include "muster/flag.cuh"
#include "muster/mailbox.cuh"
#include "muster/muster.hpp"
#include "support/ranks.hpp"

extern "C" const unsigned long long test_flag_abi_kernels[];

namespace muster::test {
namespace {

using testing::Each;

constexpr int ranks = 4;

/// Each rank hands data to the next, and waits until it has been taken.
__global__ void pass_data(const __grid_constant__ DeviceComm comm, Symmetric<Window> window) {
  const int rank = comm.lsa_rank();
  const int size = comm.lsa_size();
  const int before = (rank + size - 1) % size;
  Window* mine = window.local();
  Window* next = window.peer((rank + 1) % size);
  const int sender = comm.world_rank(Team::lsa, before);
  const FlagOptions patient{Timeout::nanoseconds(LONG_NS), sender, LABEL};
  const FlagOptions hasty{Timeout::nanoseconds(SHORT_NS), sender, LABEL};

  for (std::uint32_t round = 1; round <= ROUNDS; ++round) {
    if (round % size == rank && threadIdx.x == THREADS - 1) __nanosleep(50'000);
    next->data[THREADS - 1 - threadIdx.x] = round + rank;
    const bool passed = raise_flag(Cta{}, &next->full, round) &&
                        wait_flag(Cta{}, comm, &mine->full, round, patient);
    const bool right = mine->data[threadIdx.x] == round + before;
    const bool taken = raise_flag(Cta{}, &window.peer(before)->taken, round) &&
                       wait_flag(Cta{}, comm, &mine->taken, round, patient);
    if (!passed || !right || !taken) mine->wrong = 1;
  }
  mine->early[threadIdx.x] = wait_flag(Cta{}, comm, &mine->full, ROUNDS + 1, hasty).bits();
  mine->refused[threadIdx.x] = wait_flag(Cta{}, comm, nullptr, 1, hasty).bits();
}

/// After the rounds, the team's first rank stays away from one more.
__global__ void swap_values(const __grid_constant__ DeviceComm comm, Symmetric<Window> window) {
  const int thread = threadIdx.x;
  const int rank = comm.lsa_rank();
  Window* mine = window.local();
  const Mailboxes boxes{window.as<char>() + offsetof(Window, mailboxes), THREADS, LABEL};
  Mailbox mailbox(comm, boxes, thread);

  for (int round = 0; round < ROUNDS; ++round) {
    if (round % comm.lsa_size() == rank && thread % 5 == 0) __nanosleep(50'000);
    int seen = 0;
    const auto compare = [&](int peer, std::uint64_t value) {
      if (peer == seen && value == VALUE(peer, round, thread)) ++seen;
    };
    const Status status =
        mailbox.exchange(VALUE(rank, round, thread), compare, Timeout::nanoseconds(LONG_NS));
    if (!status || seen != comm.lsa_size()) mine->wrong = 1;
  }
  mine->refused[thread] = Mailbox(comm, boxes, THREADS + thread).send(0).bits();
  if (rank == 0) return;
  const auto ignore = [](int /*peer*/, std::uint64_t /*value*/) {};
  mine->early[thread] = mailbox.exchange(0, ignore, Timeout::nanoseconds(SHORT_NS)).bits();
}

/// Only the last thread's condition stays false.
__global__ void wait_in_vain(const __grid_constant__ DeviceComm comm, Window* mine, int sender) {
  const volatile std::uint32_t* flag = &mine->full;
  const auto condition = [flag] { return threadIdx.x != THREADS - 1 || *flag != 0; };
  mine->early[threadIdx.x] =
      wait_until(Cta{}, comm, condition, {Timeout::nanoseconds(LONG_NS), sender, LABEL}).bits();
}

using Kernel = void (*)(DeviceComm, Symmetric<Window>);

/// Runs the kernel and its C twin. `early` gives the status of the wait that cannot succeed.
void expect_of_both(Kernel kernel, const char* twin_name, Status (*early)(const Comm&)) {
  cudaKernel_t twin = find_kernel(test_flag_abi_kernels, twin_name);
  run_ranks(ranks, [&](const Rank& rank) {
    const Comm comm(rank.nccl);
    for (const bool in_c : {false, true}) {
      SCOPED_TRACE(in_c ? "C" : "C++");
      const Buffer<char> buffer =
          comm.allocate<char>(sizeof(Window) + Mailboxes::bytes(THREADS, comm.lsa_size()));
      const Symmetric<Window> window = buffer.device().as<Window>();
      if (in_c) {
        using Twin = void (*)(std::uint64_t, ncclWindow_t);
        rank.launch(reinterpret_cast<Twin>(twin), 1, THREADS, comm.device_handle(),
                    buffer.window());
      } else {
        rank.launch(kernel, 1, THREADS, comm.device(), window);
      }
      rank.finish();
      const Window result = rank.read(window.local(), 1).front();
      EXPECT_EQ(result.wrong, 0U);
      EXPECT_THAT(result.early, Each(early(comm).bits()));
      EXPECT_THAT(result.refused, Each(Status(StatusCode::bad_argument).bits()));
      rank.finish();
    }
  });
}

TEST(Flags, PublishDataAndTimeOutWithTheirSender) {
  expect_of_both(pass_data, "pass_data", [](const Comm& comm) {
    return Status(StatusCode::timed_out,
                  comm.rank() - 1 + (comm.lsa_rank() == 0 ? comm.lsa_size() : 0));
  });
}

TEST(Mailboxes, CarryAnyValueInRankOrderAndNameALateRank) {
  expect_of_both(swap_values, "swap_values", [](const Comm& comm) {
    if (comm.lsa_rank() == 0) return Status();
    return Status(StatusCode::timed_out, comm.rank() - comm.lsa_rank());
  });
}

TEST(Flags, AWaitAnswersTheRollCallAndEndsOnAbortInEveryThread) {
  run_ranks(ranks, [](const Rank& rank) {
    const Comm comm(rank.nccl, {.stall_seconds = 0.02, .print_stalls = false});
    const Buffer<Window> window = comm.allocate<Window>(1);
    const int sender = (rank.rank + 1) % ranks;
    rank.launch(wait_in_vain, 1, THREADS, comm.device(), window.data(), sender);
    std::vector<Stall> stalls;
    for (int tries = 0; tries < 400 && stalls.empty(); ++tries) {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
      stalls = comm.roll_call();
    }
    comm.abort();
    rank.finish();
    EXPECT_THAT(rank.read(window.data(), 1).front().early,
                Each(Status(StatusCode::aborted).bits()));
    rank.finish();
    ASSERT_EQ(stalls.size(), 1U);
    EXPECT_EQ(stalls[0].kind, MUSTER_WAIT_FLAG);
    EXPECT_EQ(stalls[0].index, std::uint32_t{LABEL});
    EXPECT_EQ(stalls[0].late_rank, sender);
  });
}

}  // namespace
}  // namespace muster::test
