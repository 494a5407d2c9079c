// Explaining why NCCL has no GIN.
#pragma once

#include <string>

namespace muster::host {

/// What this process can see of it.
struct GinSurroundings {
  bool gpu_has_rdma = true;  ///< GPUDirect RDMA on memory from cuMemCreate
  bool plugin_loaded = false;
  bool enabled_by_call = false;
  std::string plugin_folder;
  std::string rma_plugin;  ///< NCCL_RMA_PLUGIN
  std::string gin_type;    ///< NCCL_GIN_TYPE
};

/// What to do about it.
std::string explain_no_gin(const GinSurroundings& seen);

}  // namespace muster::host
