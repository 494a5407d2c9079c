// The barrier that the host enqueues on a stream.
#pragma once

#include "cuda.hpp"
#include "muster/detail/attachment.hpp"
#include "muster/detail/nccl_headers.hpp"
#include "muster/muster.h"

namespace muster::host {

class StreamBarrier {
 public:
  /// Loads the kernels onto the current device, which could deadlock later, while a peer spins.
  StreamBarrier();

  void connect(const detail::Commons& commons, const detail::HierarchyRecord& storage,
               const ncclDevComm& nccl, bool serves_put_fence);

  void enqueue(cudaStream_t stream, const muster_stream_options_t& options) const;

  /// The first failure since the last call, or 0.
  muster_status_t take_status() const;

 private:
  detail::Commons commons_{};
  detail::HierarchyRecord storage_{};
  ncclDevComm nccl_{};
  bool serves_put_fence_ = false;
  bool has_dependent_launch_ = false;
  Pinned<muster_status_t> first_failure_;
};

}  // namespace muster::host
