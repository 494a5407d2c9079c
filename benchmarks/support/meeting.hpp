// How a benchmark's ranks talk on the host: through MPI, or as threads of one process.
#pragma once

#include <nccl.h>

#include <functional>

namespace muster::bench {

struct Meeting {
  int rank;
  int size;
  int host_rank;  ///< among the ranks on this host
  int host_size;
  ncclUniqueId nccl_id;
  /// Collective: the largest of the ranks' values.
  std::function<double(double)> largest;
};

/// Runs `body` as the one rank of this MPI process.
void meet_as_process(const std::function<void(const Meeting&)>& body);

/// Runs `body` on `size` threads.
void meet_as_threads(int size, const std::function<void(const Meeting&)>& body);

}  // namespace muster::bench
