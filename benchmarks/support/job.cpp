#include "support/job.hpp"

#include <mpi.h>
#include <sched.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <utility>

namespace muster::bench {
namespace {

std::string place(const std::source_location& where) {
  return std::string(where.file_name()) + ":" + std::to_string(where.line()) + ": ";
}

/// Keeps this process, and the threads that it starts, on its own share of the allowed CPUs. Two
/// ranks' progress threads on one core would add microseconds to a sample, now and then.
void take_share_of_cpus(int share, int shares) {
  cpu_set_t cpus;
  if (sched_getaffinity(0, sizeof cpus, &cpus) != 0) return;
  const int each = CPU_COUNT(&cpus) / shares;
  if (each < 2) return;  // a rank needs one for NCCL's thread and one for its own
  for (int cpu = 0, position = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &cpus) && position++ / each != share) CPU_CLR(cpu, &cpus);
  }
  sched_setaffinity(0, sizeof cpus, &cpus);
}

/// Before NCCL reads its environment. A lower limit stays.
void limit_nccl_ctas(int ctas) {
  const char* given = std::getenv("NCCL_MAX_CTAS");
  constexpr long most_in_nccl = 64;
  const long limit = given != nullptr ? std::strtol(given, nullptr, 10) : most_in_nccl;
  if (limit > ctas) setenv("NCCL_MAX_CTAS", std::to_string(ctas).c_str(), 1);
}

}  // namespace

void fail(const std::string& why) {
  std::fprintf(stderr, "error: %s\n", why.c_str());
  int has_mpi = 0;
  MPI_Initialized(&has_mpi);
  if (has_mpi != 0) MPI_Abort(MPI_COMM_WORLD, 1);
  std::_Exit(1);
}

void check(cudaError_t result, std::source_location where) {
  if (result != cudaSuccess) fail(place(where) + cudaGetErrorString(result));
}

void check(ncclResult_t result, std::source_location where) {
  if (result != ncclSuccess) {
    fail(place(where) + ncclGetErrorString(result) + ": " + ncclGetLastError(nullptr));
  }
}

Job::Job(Options chosen) : options(std::move(chosen)) {
  MPI_Init(nullptr, nullptr);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Comm host = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, rank, MPI_INFO_NULL, &host);
  int host_rank = 0;
  int host_size = 0;
  MPI_Comm_rank(host, &host_rank);
  MPI_Comm_size(host, &host_size);
  MPI_Comm_free(&host);

  int devices = 0;
  check(cudaGetDeviceCount(&devices));
  check(cudaSetDevice(host_rank % devices));
  ranks_per_gpu = (host_size + devices - 1) / devices;
  check(cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, host_rank % devices));
  sms /= ranks_per_gpu;
  if (ranks_per_gpu > 1) limit_nccl_ctas(sms);
  // With a GPU each, NCCL itself places a rank's threads beside its GPU.
  if (ranks_per_gpu > 1) take_share_of_cpus(host_rank, host_size);

  // It would override the choice that each communicator makes: see NcclPeer.
  unsetenv("NCCL_GRAPH_MIXING_SUPPORT");
  ncclUniqueId id;
  if (rank == 0) check(ncclGetUniqueId(&id));
  MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);
  check(ncclCommInitRank(&nccl, size, id, rank));
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
}

Job::~Job() {
  cudaStreamDestroy(stream);
  ncclCommDestroy(nccl);
  MPI_Finalize();
}

bool Job::wants(const std::string& group) const {
  return options.only.empty() || std::ranges::find(options.only, group) != options.only.end();
}

double Job::time(const std::function<void()>& enqueue) const {
  // Not with events: once three or more streams of a GPU have work queued behind a running kernel,
  // a system-wide fence in those kernels takes two to three times as long.
  rendezvous();
  const auto start = std::chrono::steady_clock::now();
  enqueue();
  check(cudaGetLastError());
  // With a transport plugin, NCCL's progress threads need the cores.
  static const bool sleeps = std::getenv("NCCL_RMA_PLUGIN") != nullptr;
  while (sleeps && cudaStreamQuery(stream) == cudaErrorNotReady) {
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
  check(cudaStreamSynchronize(stream));
  const std::chrono::duration<double, std::micro> elapsed =
      std::chrono::steady_clock::now() - start;
  return largest(elapsed.count());
}

std::vector<double> Job::repeat(const std::function<double()>& sample) const {
  sample();
  std::vector<double> values(options.samples);
  std::ranges::generate(values, sample);
  return values;
}

std::vector<double> Job::time_in_graph(int calls, const std::function<void()>& enqueue) const {
  time(enqueue);  // NCCL connects on its first call, which a capture cannot hold
  cudaGraph_t captured = nullptr;
  cudaGraphExec_t graph = nullptr;
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
  for (int call = 0; call < calls; ++call) enqueue();
  check(cudaStreamEndCapture(stream, &captured));
  check(cudaGraphInstantiate(&graph, captured));
  cudaEvent_t start = nullptr;
  cudaEvent_t stop = nullptr;
  check(cudaEventCreate(&start));
  check(cudaEventCreate(&stop));
  std::vector<double> values = repeat([&] {
    // An untimed replay lines the ranks up, and hides the launch of the timed one. Events do no
    // harm here: a graph's own kernels are queued behind the running one anyway.
    time([&] {
      check(cudaGraphLaunch(graph, stream));
      check(cudaEventRecord(start, stream));
      check(cudaGraphLaunch(graph, stream));
      check(cudaEventRecord(stop, stream));
    });
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, start, stop));
    return largest(1e3 * milliseconds) / calls;
  });
  check(cudaEventDestroy(stop));
  check(cudaEventDestroy(start));
  check(cudaGraphExecDestroy(graph));
  check(cudaGraphDestroy(captured));
  return values;
}

double Job::largest(double value) {
  MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return value;
}

void Job::rendezvous() { MPI_Barrier(MPI_COMM_WORLD); }

const void* load_kernel(const void* image, const char* name) {
  cudaLibrary_t library = nullptr;
  cudaKernel_t kernel = nullptr;
  check(cudaLibraryLoadData(&library, image, {}, {}, 0, {}, {}, 0));
  check(name != nullptr ? cudaLibraryGetKernel(&kernel, library, name)
                        : cudaLibraryEnumerateKernels(&kernel, 1, library));
  return kernel;
}

}  // namespace muster::bench
