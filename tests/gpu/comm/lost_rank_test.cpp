// Ranks as processes meet in a loop while one is stopped or killed at a random moment. The others
// must come back from their kernels in bounded time, and their reports must lead to it.
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <thread>

#include "muster/muster.hpp"
#include "support/ranks.hpp"

namespace muster::test {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr int ranks = 4;
constexpr int stops_per_job = 9;

/// Shared by the test and its ranks.
struct Board {
  ncclUniqueId id;
  std::atomic<bool> has_id;
  std::atomic<bool> finished;
  std::array<std::atomic<int>, ranks> rounds;
  std::array<std::atomic<int>, ranks> timeouts;
  std::array<std::atomic<int>, ranks> late_rank;
};

template <class Condition>
bool eventually(Clock::duration limit, Condition condition) {
  for (const auto end = Clock::now() + limit; !condition(); std::this_thread::sleep_for(1ms)) {
    if (Clock::now() > end) return false;
  }
  return true;
}

[[noreturn]] void run_rank(Board& board, int rank) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  int devices = 0;
  check(cudaGetDeviceCount(&devices));
  check(cudaSetDevice(rank % devices));
  if (rank == 0) {
    check(ncclGetUniqueId(&board.id));
    board.has_id = true;
  }
  if (!eventually(60s, [&] { return board.has_id.load(); })) std::_Exit(1);
  ncclComm_t nccl = nullptr;
  check(ncclCommInitRank(&nccl, ranks, board.id, rank));
  const Comm comm(nccl);
  StreamOptions options{.timeout = Timeout::milliseconds(100)};
  while (!board.finished) {
    comm.stream_barrier(nullptr, options);
    check(cudaStreamSynchronize(nullptr));
    const Status status = comm.stream_status();
    options.retry = status.code() == StatusCode::timed_out;
    if (!status && !options.retry) std::_Exit(2);
    board.late_rank[rank] = status.late_rank();
    ++(status ? board.rounds : board.timeouts)[rank];
  }
  std::_Exit(0);
}

/// Whether each survivor has timed out since `before`, on the victim or on a rank that leads to it.
bool all_blame(const Board& board, int victim, const std::array<int, ranks>& before) {
  for (int rank = 0; rank < ranks; ++rank) {
    if (rank == victim) continue;
    int blamed = rank;
    for (int hop = 0; hop < ranks && blamed >= 0 && blamed != victim; ++hop)
      blamed = board.late_rank[blamed];
    if (board.timeouts[rank] == before[rank] || blamed != victim) return false;
  }
  return true;
}

/// Returns the longest time that the survivors took.
Clock::duration run_job(std::mt19937& random) {
  void* memory =
      mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  Board& board = *new (memory) Board{};
  std::array<pid_t, ranks> children{};
  for (int rank = 0; rank < ranks; ++rank) {
    children[rank] = fork();
    if (children[rank] < 0) std::abort();
    if (children[rank] == 0) run_rank(board, rank);
  }

  Clock::duration longest{};
  int victim = 0;
  for (int trial = 0; trial <= stops_per_job && !testing::Test::HasFailure(); ++trial) {
    const int resumed_at = board.rounds[0];
    EXPECT_TRUE(eventually(60s, [&] { return board.rounds[0] >= resumed_at + 3; }))
        << "no progress";
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 20'000));
    victim = static_cast<int>(random() % ranks);
    std::array<int, ranks> before{};
    for (int rank = 0; rank < ranks; ++rank) before[rank] = board.timeouts[rank];

    const auto start = Clock::now();
    kill(children[victim], trial < stops_per_job ? SIGSTOP : SIGKILL);
    EXPECT_TRUE(eventually(10s, [&] { return all_blame(board, victim, before); }))
        << "trial " << trial << ", victim " << victim;
    longest = std::max(longest, Clock::now() - start);
    std::printf("rank %d %s in round %d\n", victim, trial < stops_per_job ? "stopped" : "killed",
                board.rounds[victim].load());
    // A round that the victim had begun may end without it; no later one can.
    for (const auto& count : board.rounds) EXPECT_LE(count, board.rounds[victim] + 1);
    kill(children[victim], SIGCONT);
  }

  board.finished = true;
  for (int rank = 0; rank < ranks; ++rank) {
    int status = -1;
    if (!eventually(10s, [&] { return waitpid(children[rank], &status, WNOHANG) != 0; }))
      kill(children[rank], SIGKILL);
    EXPECT_TRUE(rank == victim || status == 0) << "rank " << rank << " ended with " << status;
  }
  munmap(memory, sizeof(Board));
  return longest;
}

TEST(LostRank, SurvivorsReturnAndNameIt) {
  std::mt19937 random(50 + lsa_team_size());
  const int jobs = lsa_team_size() == 0 ? 2 : 3;
  Clock::duration longest{};
  for (int job = 0; job < jobs; ++job) longest = std::max(longest, run_job(random));
  std::printf("%d stops and %d kills: every survivor was back within %.0f ms of each\n",
              jobs * stops_per_job, jobs,
              std::chrono::duration<double, std::milli>(longest).count());
}

}  // namespace
}  // namespace muster::test
