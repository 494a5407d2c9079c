// A checked one-shot all-reduce on CPU threads, synchronised by the LSA protocol that kernels use.
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <vector>

#include "seam/cluster.hpp"

int main() {
  using namespace muster;
  constexpr int ranks = 4;
  constexpr int count = 1024;
  constexpr int rounds = 200;

  seam::Cluster cluster({.ranks = ranks});
  std::vector<std::vector<int>> inputs(ranks, std::vector<int>(count));
  std::vector<int> faults(ranks);
  cluster.launch(1, 1, [&](const seam::Place& place) {
    const auto barrier = cluster.open(place);
    const auto sync = [&] {
      if (!barrier->sync(Order::acq_rel, Fence::none, Timeout{})) ++faults[place.rank];
    };
    for (int round = 0; round < rounds; ++round) {
      std::iota(inputs[place.rank].begin(), inputs[place.rank].end(), place.rank + round);
      sync();  // every input is written
      for (int i = 0; i < count; ++i) {
        int sum = 0;
        for (const std::vector<int>& input : inputs) sum += input[i];
        if (sum != ranks * (ranks - 1) / 2 + ranks * (round + i)) ++faults[place.rank];
      }
      sync();  // every input is read
    }
  });

  const int total = std::accumulate(faults.begin(), faults.end(), 0);
  std::printf("All-reduce of %d integers on %d CPU threads, %d rounds of Muster's LSA barrier: ",
              count, ranks, rounds);
  if (total != 0) {
    std::printf("FAILED, %d wrong results\n", total);
    return EXIT_FAILURE;
  }
  std::printf("every sum is right\n");
  return EXIT_SUCCESS;
}
