// Finding a slow rank. A step has four phases, each ending in a named barrier, and one rank takes
// 20 us too long over one of them.
//
//   MUSTER_STATISTICS_FOLDER=waits scripts/launch -n 8 build/bin/example_slow_rank
//   python -m muster report waits
//
// With the argument "even", no rank is slow.
#include <array>
#include <cuda/std/chrono>
#include <muster/muster.cuh>
#include <string_view>
#include <vector>

#include "support/mpi_rank.hpp"

namespace {

constexpr int ctas = 4;
constexpr int steps = 500;
constexpr std::array names{"embedding", "attention", "experts", "logits"};
constexpr std::size_t slow_phase = 2;
bool even = false;

__global__ void phase(muster::DeviceComm comm, int microseconds) {
  using Clock = cuda::std::chrono::system_clock;
  const auto end = Clock::now() + cuda::std::chrono::microseconds(microseconds);
  while (Clock::now() < end) {
  }
  muster::Barrier barrier(muster::Cta{}, comm, blockIdx.x);
  if (!barrier.sync()) return;  // the host hears of a failure
}

bool run_steps(ncclComm_t nccl) {
  const muster::Comm comm(nccl, {.gin_reserved_signals = 4096});
  const int slow_rank = even ? -1 : comm.size() * 2 / 3;
  std::vector<muster::Barriers> barriers;
  barriers.reserve(names.size());
  for (const char* name : names) barriers.push_back(comm.reserve(name, ctas));
  const auto step = [&] {
    for (std::size_t i = 0; i < names.size(); ++i) {
      const bool slow = comm.rank() == slow_rank && i == slow_phase;
      phase<<<ctas, 128>>>(barriers[i].device(), slow ? 30 : 10);
    }
  };

  comm.enable_statistics();
  step();
  example::finish_kernels();
  comm.clear_statistics();  // of the warm-up
  for (int i = 0; i < steps; ++i) step();
  example::finish_kernels();
  if (const auto status = comm.status(); !status) throw std::runtime_error(status.message);

  std::size_t complete = 0;
  for (const muster::BarrierStatistics& barrier : comm.statistics()) {
    complete += barrier.rounds == steps ? 1 : 0;
    if (comm.rank() != 0 || barrier.index != 0 || barrier.last.empty()) continue;
    std::printf("%-10s rank 0 waited %5.1f us a round, most of all for rank %d\n",
                barrier.name.c_str(), static_cast<double>(barrier.waited_ns) / 1000 / steps,
                barrier.last.front().rank);
  }
  return complete == names.size() * ctas;
}

}  // namespace

int main(int argc, char** argv) {
  even = argc == 2 && std::string_view(argv[1]) == "even";
  if (argc == 1 || even) return example::run("slow rank", run_steps);
  std::fprintf(stderr, "usage: %s [even]\n", argv[0]);
  return 2;
}
