#include "support/job.hpp"

#include <mpi.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>
#include <cstdlib>

namespace muster::bench {
namespace {

std::string place(const std::source_location& where) {
  return std::string(where.file_name()) + ":" + std::to_string(where.line()) + ": ";
}

}  // namespace

void fail(const std::string& why) {
  std::fprintf(stderr, "error: %s\n", why.c_str());
  MPI_Abort(MPI_COMM_WORLD, 1);
  std::abort();
}

void check(cudaError_t result, std::source_location where) {
  if (result != cudaSuccess) fail(place(where) + cudaGetErrorString(result));
}

void check(ncclResult_t result, std::source_location where) {
  if (result != ncclSuccess) {
    fail(place(where) + ncclGetErrorString(result) + ": " + ncclGetLastError(nullptr));
  }
}

Job::Job(int argc, char** argv, const std::string& description) {
  CLI::App app{description};
  app.add_option("--json", json_path, "Also write the results to this file");
  app.add_option("--samples", samples, "Timings for each figure")->check(CLI::PositiveNumber);
  app.add_option("--only", only_, "Run only these groups of measurements")->delimiter(',');
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    std::exit(app.exit(error));
  }

  MPI_Init(&argc, &argv);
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

  ncclUniqueId id;
  if (rank == 0) check(ncclGetUniqueId(&id));
  MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);
  check(ncclCommInitRank(&nccl, size, id, rank));
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  check(cudaEventCreate(&start_));
  // Sleeping leaves the cores to NCCL's progress threads.
  check(cudaEventCreateWithFlags(&stop_, cudaEventBlockingSync));
}

Job::~Job() {
  cudaEventDestroy(stop_);
  cudaEventDestroy(start_);
  cudaStreamDestroy(stream);
  ncclCommDestroy(nccl);
  MPI_Finalize();
}

bool Job::wants(const std::string& group) const {
  return only_.empty() || std::ranges::find(only_, group) != only_.end();
}

double Job::time(const std::function<void()>& enqueue) const {
  rendezvous();
  check(cudaEventRecord(start_, stream));
  enqueue();
  check(cudaGetLastError());
  check(cudaEventRecord(stop_, stream));
  check(cudaEventSynchronize(stop_));
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, start_, stop_));
  return largest(1e3 * milliseconds);
}

std::vector<double> Job::repeat(const std::function<double()>& sample) const {
  sample();
  std::vector<double> values(samples);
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
  std::vector<double> values = repeat([&] {
    // An untimed replay lines the ranks up, and hides the launch of the timed one.
    rendezvous();
    check(cudaGraphLaunch(graph, stream));
    return time([&] { check(cudaGraphLaunch(graph, stream)); }) / calls;
  });
  check(cudaGraphExecDestroy(graph));
  check(cudaGraphDestroy(captured));
  return values;
}

double Job::largest(double value) {
  MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return value;
}

void Job::rendezvous() { MPI_Barrier(MPI_COMM_WORLD); }

}  // namespace muster::bench
