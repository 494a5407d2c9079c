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

class Job {
 public:
  Job(int argc, char** argv, const std::string& description);
  ~Job();
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  /// Whether --only leaves this group of measurements in.
  bool wants(const std::string& group) const;

  /// Collective: microseconds that the slowest rank's stream spends on what `enqueue` adds.
  double time(const std::function<void()>& enqueue) const;

  /// Collective: `samples` values of `sample`, after one that warms up.
  std::vector<double> repeat(const std::function<double()>& sample) const;

  /// Collective: samples of the microseconds for each call of `enqueue`, from a graph of `calls`.
  std::vector<double> time_in_graph(int calls, const std::function<void()>& enqueue) const;

  /// Collective: the largest of the ranks' values.
  static double largest(double value);
  static void rendezvous();

  int rank = 0;
  int size = 0;
  int ranks_per_gpu = 1;
  int samples = 11;
  std::string json_path;
  ncclComm_t nccl = nullptr;
  cudaStream_t stream = nullptr;

 private:
  std::vector<std::string> only_;
  cudaEvent_t start_ = nullptr;
  cudaEvent_t stop_ = nullptr;
};

}  // namespace muster::bench
