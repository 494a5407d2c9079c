#include "support/job.hpp"

#include <mpi.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <chrono>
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

Job::Job(const Options& chosen, const Meeting& meeting)
    : options(chosen), rank(meeting.rank), size(meeting.size), largest_(meeting.largest) {
  int devices = 0;
  check(cudaGetDeviceCount(&devices));
  check(cudaSetDevice(meeting.host_rank % devices));
  ranks_per_gpu = (meeting.host_size + devices - 1) / devices;
  check(cudaSetDeviceFlags(cudaDeviceScheduleYield));  // leaves the cores to NCCL's threads
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  rendezvous();
  check(ncclCommInitRank(&nccl, size, meeting.nccl_id, rank));
  check(cudaEventCreate(&start_));
  check(cudaEventCreate(&stop_));
}

Job::~Job() {
  cudaEventDestroy(stop_);
  cudaEventDestroy(start_);
  cudaStreamDestroy(stream);
  ncclCommDestroy(nccl);
}

bool Job::wants(const std::string& group) const {
  return options.only.empty() || std::ranges::find(options.only, group) != options.only.end();
}

double Job::time(const std::function<void()>& enqueue) const {
  // Not with events: once three or more streams of a GPU have one queued behind a running kernel,
  // a system-wide fence in those kernels takes two to three times as long.
  rendezvous();
  const auto start = std::chrono::steady_clock::now();
  enqueue();
  check(cudaGetLastError());
  check(cudaStreamSynchronize(stream));
  const std::chrono::duration<double, std::micro> elapsed = std::chrono::steady_clock::now() - start;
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
  check(cudaGraphUpload(graph, stream));
  check(cudaStreamSynchronize(stream));
  std::vector<double> values = repeat([&] {
    // An untimed replay lines the ranks up, and hides the launch of the timed one.
    rendezvous();
    check(cudaGraphLaunch(graph, stream));
    check(cudaEventRecord(start_, stream));
    check(cudaGraphLaunch(graph, stream));
    check(cudaEventRecord(stop_, stream));
    check(cudaEventSynchronize(stop_));
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, start_, stop_));
    return largest(1e3 * milliseconds) / calls;
  });
  check(cudaGraphExecDestroy(graph));
  check(cudaGraphDestroy(captured));
  return values;
}

int run(int argc, char** argv, const std::string& description, Ranks ranks,
        const std::function<void(const Job&)>& body) try {
  Options options;
  CLI::App app{description};
  app.add_option("--json", options.json_path, "Also write the results to this file");
  app.add_option("--samples", options.samples, "Timings for each figure")
      ->check(CLI::PositiveNumber);
  app.add_option("--only", options.only, "Run only these groups of measurements")->delimiter(',');
  if (ranks == Ranks::processes_or_threads) {
    app.add_option("--threads", options.threads, "Run this many ranks as threads, with no mpirun")
        ->check(CLI::Range(1, 16));
  }
  CLI11_PARSE(app, argc, argv);

  const auto on_rank = [&](const Meeting& meeting) {
    const Job job(options, meeting);
    try {
      body(job);
    } catch (const std::exception& error) {
      fail(error.what());
    }
    job.rendezvous();
  };
  if (options.threads > 0) {
    meet_as_threads(options.threads, on_rank);
  } else {
    meet_as_process(on_rank);
  }
  return 0;
} catch (const std::exception& error) {
  fail(error.what());
}

const void* load_kernel(const void* image, const char* name) {
  cudaLibrary_t library = nullptr;
  cudaKernel_t kernel = nullptr;
  check(cudaLibraryLoadData(&library, image, {}, {}, 0, {}, {}, 0));
  check(name != nullptr ? cudaLibraryGetKernel(&kernel, library, name)
                        : cudaLibraryEnumerateKernels(&kernel, 1, library));
  load(kernel);
  return kernel;
}

cudaFuncAttributes load(const void* kernel) {
  cudaFuncAttributes attributes;
  check(cudaFuncGetAttributes(&attributes, kernel));
  return attributes;
}

}  // namespace muster::bench
