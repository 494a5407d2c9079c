#include "no_gin.hpp"

#include <cstdlib>

#include "error.hpp"

namespace muster::host {
namespace {

/// NCCL reads the number so, and ignores text that holds none.
bool excludes_the_proxy(const std::string& gin_type) {
  char* end = nullptr;
  const long long type = std::strtoll(gin_type.c_str(), &end, 0);
  return end != gin_type.c_str() && type != -1 && type != 2;
}

}  // namespace

std::string explain_no_gin(const GinSurroundings& seen) {
  if (!seen.gpu_has_rdma) {
    return "This GPU lacks GPUDirect RDMA, as GeForce cards do, and without that NCCL allows no "
           "GIN, not even over Muster's transport plugin. Keep the ranks within one LSA team";
  }
  if (excludes_the_proxy(seen.gin_type)) {
    return join("NCCL_GIN_TYPE is '", seen.gin_type,
                "', and not every rank has that backend. Unset it, or set it to 2 for NCCL's "
                "proxy, which Muster's transport plugin needs");
  }
  if (seen.plugin_loaded) {
    return "Muster's transport plugin is loaded here, so check that every rank loads it before its "
           "first NCCL communicator, has a GPU with GPUDirect RDMA, and sets NCCL_GIN_TYPE=2 if "
           "any host has InfiniBand; NCCL_DEBUG=INFO says why NCCL passed it over";
  }
  if (seen.enabled_by_call) {
    return "muster_enable_transport() came too late: NCCL chooses its plugin when the process "
           "makes its first communicator, so call it before that. If it did come first, "
           "NCCL_DEBUG=INFO says why the plugin did not load";
  }
  if (seen.rma_plugin.find("muster") != std::string::npos) {
    return join("NCCL_RMA_PLUGIN is '", seen.rma_plugin,
                "', but NCCL has not loaded it: set it before the first NCCL "
                "communicator is made, and add ",
                seen.plugin_folder, " to LD_LIBRARY_PATH");
  }
  return "Without RDMA, use Muster's transport plugin: set NCCL_RMA_PLUGIN=muster, or call "
         "muster_enable_transport(), before the process makes its first NCCL communicator";
}

}  // namespace muster::host
