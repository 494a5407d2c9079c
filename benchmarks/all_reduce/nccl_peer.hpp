// ncclAllReduce on symmetric windows, and what it launches.
#pragma once

#include <cstddef>
#include <string>

#include "support/job.hpp"

namespace muster::bench {

class NcclPeer {
 public:
  struct Launch {
    std::string kernel;
    int ctas = 0;

    bool symmetric() const { return kernel.find("ncclSymk") != std::string::npos; }
  };

  /// Collective. Sums from the first half of `buffer` to the second. NCCL knows a window only by
  /// the address that was registered, and `buffer` is such an address on the job's communicator.
  /// With `ctas`, it uses a second communicator, whose minCTAs and maxCTAs are that number.
  NcclPeer(const Job& job, float* buffer, std::size_t count, int ctas = 0);
  ~NcclPeer();
  NcclPeer(const NcclPeer&) = delete;
  NcclPeer& operator=(const NcclPeer&) = delete;

  void enqueue(std::size_t count) const;

  /// Collective: the widest kernel in a capture of enqueue(), which must have run before.
  Launch inspect(std::size_t count) const;

 private:
  const Job& job_;
  float* input_;
  float* output_;
  ncclComm_t comm_;
  ncclWindow_t own_window_ = nullptr;
};

}  // namespace muster::bench
