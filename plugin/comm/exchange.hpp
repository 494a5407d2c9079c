// Making a collective call fail on all ranks or on none.
#pragma once

#include <functional>
#include <vector>

#include "cuda.hpp"
#include "nccl.hpp"
#include "settings.hpp"

namespace muster::host {

class Exchange {
 public:
  explicit Exchange(const Nccl& nccl) : nccl_(nccl), stream_(make_stream()) {}

  /// Collective. Runs `attempt`, which must not be collective, and then throws on every rank if it
  /// threw on any, or if the terms that it returned differ. `action` completes "cannot ...".
  void agree(const char* action, const std::function<std::vector<Term>()>& attempt) const;

  /// The library's own stream.
  cudaStream_t stream() const { return stream_.get(); }

 private:
  const Nccl& nccl_;
  Stream stream_;
};

}  // namespace muster::host
