// One MPI rank of a benchmark: its command line, GPU, NCCL communicator and stream.
#pragma once

#include <nccl.h>

#include <cuda_runtime.h>

#include <functional>
#include <source_location>
#include <string>
#include <vector>

namespace muster::bench {

/// Ends the whole job with a message.
[[noreturn]] void fail(const std::string& why);
void check(cudaError_t result, std::source_location where = std::source_location::current());
void check(ncclResult_t result, std::source_location where = std::source_location::current());

/// What the command line chose.
struct Options {
  std::string json_path;
  int samples = 11;
  std::vector<std::string> only;
};

class Job {
 public:
  explicit Job(Options options);
  ~Job();
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  /// Whether --only leaves this group of measurements in.
  bool wants(const std::string& group) const;

  /// Collective: microseconds until the slowest rank's stream has run what `enqueue` adds.
  double time(const std::function<void()>& enqueue) const;

  /// Collective: `samples` values of `sample`, after one that warms up.
  std::vector<double> repeat(const std::function<double()>& sample) const;

  /// Collective: samples of the microseconds for each call of `enqueue`, from a graph of `calls`.
  std::vector<double> time_in_graph(int calls, const std::function<void()>& enqueue) const;

  /// Collective: the largest of the ranks' values.
  static double largest(double value);
  static void rendezvous();

  Options options;
  int rank = 0;
  int size = 0;
  int ranks_per_gpu = 1;
  int sms = 0;  ///< this rank's share of its GPU's
  ncclComm_t nccl = nullptr;
  cudaStream_t stream = nullptr;
};

/// A kernel of an image from muster_add_kernel. Null `name` takes the image's only one.
const void* load_kernel(const void* image, const char* name = nullptr);

}  // namespace muster::bench
