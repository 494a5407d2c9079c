// Making a collective call fail on all ranks or on none.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "cuda.hpp"
#include "nccl.hpp"
#include "settings.hpp"

namespace muster::host {

class Exchange {
 public:
  /// Collective.
  explicit Exchange(const Nccl& nccl);

  /// Collective. Runs `attempt`, which must not be collective, and then throws on every rank if it
  /// threw on any, or if the terms that it returned differ. `action` completes "cannot ...".
  void agree(const char* action, const std::function<std::vector<Term>()>& attempt) const;

  /// The library's own stream.
  cudaStream_t stream() const { return stream_.get(); }

 private:
  /// In stream order, because cudaFree would wait for the kernels of ranks that share this GPU.
  struct FreeInStream {
    cudaStream_t stream;
    void operator()(void* memory) const { cudaFreeAsync(memory, stream); }
  };

  const Nccl& nccl_;
  Stream stream_;
  std::unique_ptr<void, FreeInStream> ballots_;
};

}  // namespace muster::host
