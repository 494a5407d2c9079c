// What isolated barriers have in place of their communicator's.
#pragma once

#include <cstdint>
#include <optional>

#include "mirror.hpp"
#include "nccl.hpp"
#include "remains.hpp"
#include "signal_reset.hpp"

namespace muster::host {

/// A device communicator as kernels get it. `shadows` keeps what NCCL may unmap under them.
ncclDevComm prepare_for_kernels(const NcclDeviceComm& made, int device, bool has_gin,
                                detail::MonitorPage& monitor, std::optional<Mirror>& shadows);

/// Memory that Remains owns. It passes from released barriers to later ones.
struct Lodging {
  detail::MonitorPage* page;
  void* image;
  StatusWords* status_words;
};

struct Isolation {
  /// Zeroes the status words, and enqueues the zeroing of the signals.
  void clear(cudaStream_t stream) const;

  std::int64_t number = 0;  ///< equal on all ranks, and rising
  Lodging lodging{};
  ncclDevComm nccl{};  ///< as kernels get it

  // Across LSA teams only.
  std::optional<NcclDeviceComm> network;
  std::optional<Mirror> signal_shadows;
  std::optional<SignalReset> signal_reset;
};

}  // namespace muster::host
