#include "isolation.hpp"

#include <cstring>

namespace muster::host {

ncclDevComm prepare_for_kernels(const NcclDeviceComm& made, int device, bool has_gin,
                                detail::MonitorPage& monitor, std::optional<Mirror>& shadows) {
  ncclDevComm nccl;
  std::memcpy(&nccl, made.bytes().data(), sizeof nccl);
  nccl.abortFlag = &monitor.abort;
  if (has_gin && nccl.ginSignalShadows != nullptr) {
    shadows.emplace(device, nccl.ginSignalShadows);
    nccl.ginSignalShadows = static_cast<std::uint64_t*>(shadows->first());
  }
  return nccl;
}

void Isolation::clear(cudaStream_t stream) const {
  *lodging.status_words = {};
  if (signal_reset) signal_reset->clear(stream, nccl);
}

}  // namespace muster::host
