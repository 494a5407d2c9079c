// One rank of a benchmark: its command line, GPU, NCCL communicator and stream.
#pragma once

#include <nccl.h>

#include <cuda_runtime.h>

#include <functional>
#include <source_location>
#include <string>
#include <vector>

#include "support/meeting.hpp"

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
  int threads = 0;  ///< the number of ranks in this process; 0 under MPI
};

class Job {
 public:
  Job(const Options& options, const Meeting& meeting);
  ~Job();
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  /// Whether --only leaves this group of measurements in.
  bool wants(const std::string& group) const;

  /// Collective: microseconds that the slowest rank's stream spends on what `enqueue` adds. Its
  /// kernels must be loaded: a lazy load waits for the kernels of this process's other ranks.
  double time(const std::function<void()>& enqueue) const;

  /// Collective: `samples` values of `sample`, after one that warms up.
  std::vector<double> repeat(const std::function<double()>& sample) const;

  /// Collective: samples of the microseconds for each call of `enqueue`, from a graph of `calls`.
  std::vector<double> time_in_graph(int calls, const std::function<void()>& enqueue) const;

  /// Collective: the largest of the ranks' values.
  double largest(double value) const { return largest_(value); }
  void rendezvous() const { largest_(0); }

  Options options;
  int rank;
  int size;
  int ranks_per_gpu = 1;
  ncclComm_t nccl = nullptr;
  cudaStream_t stream = nullptr;

 private:
  std::function<double(double)> largest_;
  cudaEvent_t start_ = nullptr;
  cudaEvent_t stop_ = nullptr;
};

enum class Ranks { processes, processes_or_threads };

/// A benchmark's main: reads the command line, and runs `body` on each rank of this process.
int run(int argc, char** argv, const std::string& description, Ranks ranks,
        const std::function<void(const Job&)>& body);

/// A kernel of an image from muster_add_kernel, loaded. Null `name` takes the image's only one.
const void* load_kernel(const void* image, const char* name = nullptr);

/// Loads a kernel of this program.
cudaFuncAttributes load(const void* kernel);

}  // namespace muster::bench
