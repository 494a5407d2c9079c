// ncclAllReduce on symmetric windows, and what it launches.
#pragma once

#include <cuda_bf16.h>

#include <cstddef>
#include <string>

#include "support/job.hpp"

namespace muster::bench {

class NcclPeer {
 public:
  /// Anything but the defaults takes a communicator of its own.
  struct Settings {
    /// By default NCCL adds a node to a graph for each call, so that graphs and plain calls may be
    /// in flight together. False is NCCL_GRAPH_MIXING_SUPPORT=0, for this communicator alone.
    bool graph_mixing = true;
  };

  /// Collective. Sums from the first half of `buffer` to the second. NCCL knows a window only by
  /// the address that was registered, and `buffer` is such an address on the job's communicator.
  NcclPeer(const Job& job, float* buffer, std::size_t count, Settings settings)
      : NcclPeer(job, buffer, count, ncclFloat, sizeof *buffer, settings) {}
  NcclPeer(const Job& job, __nv_bfloat16* buffer, std::size_t count, Settings settings)
      : NcclPeer(job, buffer, count, ncclBfloat16, sizeof *buffer, settings) {}
  ~NcclPeer();
  NcclPeer(const NcclPeer&) = delete;
  NcclPeer& operator=(const NcclPeer&) = delete;

  void enqueue(std::size_t count) const;

  /// A figure's variant. scripts/plot pairs the two settings by the suffix.
  std::string variant(const std::string& name) const {
    return graph_mixing_ ? name : name + ", no mixing";
  }

  /// Collective: the CTAs of the widest kernel in a capture of enqueue(), which must have run
  /// before. Prints a note if that is not one of NCCL's symmetric kernels.
  int inspect(std::size_t count) const;

 private:
  NcclPeer(const Job& job, void* buffer, std::size_t count, ncclDataType_t type,
           std::size_t element_bytes, Settings settings);

  const Job& job_;
  void* input_;
  void* output_;
  ncclDataType_t type_;
  std::size_t element_bytes_;
  bool graph_mixing_;
  ncclComm_t comm_;
  ncclWindow_t own_window_ = nullptr;
};

}  // namespace muster::bench
