#include "support/meeting.hpp"

#include <mpi.h>

#include <algorithm>
#include <barrier>
#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

#include "support/job.hpp"

namespace muster::bench {

void meet_as_process(const std::function<void(const Meeting&)>& body) {
  Meeting meeting{.largest = [](double value) {
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return value;
  }};
  MPI_Init(nullptr, nullptr);
  MPI_Comm_rank(MPI_COMM_WORLD, &meeting.rank);
  MPI_Comm_size(MPI_COMM_WORLD, &meeting.size);
  MPI_Comm host = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, meeting.rank, MPI_INFO_NULL, &host);
  MPI_Comm_rank(host, &meeting.host_rank);
  MPI_Comm_size(host, &meeting.host_size);
  MPI_Comm_free(&host);
  if (meeting.rank == 0) check(ncclGetUniqueId(&meeting.nccl_id));
  MPI_Bcast(&meeting.nccl_id, sizeof meeting.nccl_id, MPI_BYTE, 0, MPI_COMM_WORLD);
  body(meeting);
  MPI_Finalize();
}

void meet_as_threads(int size, const std::function<void(const Meeting&)>& body) {
  // Ranks that share a GPU need a hardware queue each, and all their CTAs resident at once.
  setenv("NCCL_MULTI_RANK_GPU_ENABLE", "1", 0);
  setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);
  setenv("NCCL_MAX_CTAS", std::to_string(std::clamp(128 / size, 1, 64)).c_str(), 0);
  setenv("NCCL_SOCKET_IFNAME", "lo", 0);
  ncclUniqueId id;
  check(ncclGetUniqueId(&id));

  std::vector<double> values(size);
  double result = 0;
  std::barrier all_given(size, [&]() noexcept { result = std::ranges::max(values); });
  std::vector<std::jthread> threads;
  threads.reserve(size);
  for (int rank = 0; rank < size; ++rank) {
    threads.emplace_back(body, Meeting{rank, size, rank, size, id, [&, rank](double value) {
                                         values[rank] = value;
                                         all_given.arrive_and_wait();
                                         return result;
                                       }});
  }
}

}  // namespace muster::bench
