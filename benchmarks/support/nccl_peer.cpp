#include "support/nccl_peer.hpp"

#include <cudaTypedefs.h>

#include <cstdio>
#include <vector>

namespace muster::bench {
namespace {

/// NCCL's kernels belong to its own copy of the runtime, so only the driver can describe them.
template <class Function, class... Arguments>
void call_driver(const char* name, Arguments... arguments) {
  void* function = nullptr;
  check(cudaGetDriverEntryPointByVersion(name, &function, 12080, cudaEnableDefault));
  if (function == nullptr || reinterpret_cast<Function>(function)(arguments...) != CUDA_SUCCESS) {
    fail(std::string(name) + " failed");
  }
}

}  // namespace

NcclPeer::NcclPeer(const Job& job, void* buffer, std::size_t count, ncclDataType_t type,
                   std::size_t element_bytes, Settings settings)
    : job_(job),
      input_(buffer),
      output_(static_cast<char*>(buffer) + count / 2 * element_bytes),
      type_(type),
      element_bytes_(element_bytes),
      graph_mixing_(settings.graph_mixing),
      comm_(job.nccl) {
  if (settings.graph_mixing) return;
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.graphUsageMode = 0;  // all that the variable does
  check(ncclCommSplit(job.nccl, 0, job.rank, &comm_, &config));
  check(ncclCommWindowRegister(comm_, buffer, count * element_bytes, &own_window_,
                               NCCL_WIN_COLL_SYMMETRIC));
}

NcclPeer::~NcclPeer() {
  if (comm_ == job_.nccl) return;
  ncclCommWindowDeregister(comm_, own_window_);
  ncclCommDestroy(comm_);
}

void NcclPeer::enqueue(std::size_t count) const {
  check(ncclAllReduce(input_, output_, count, type_, ncclSum, comm_, job_.stream));
}

int NcclPeer::inspect(std::size_t count) const {
  cudaGraph_t graph = nullptr;
  check(cudaStreamBeginCapture(job_.stream, cudaStreamCaptureModeThreadLocal));
  enqueue(count);
  check(cudaStreamEndCapture(job_.stream, &graph));
  std::size_t node_count = 0;
  check(cudaGraphGetNodes(graph, nullptr, &node_count));
  std::vector<cudaGraphNode_t> nodes(node_count);
  check(cudaGraphGetNodes(graph, nodes.data(), &node_count));

  std::string widest;
  int ctas = 0;
  for (cudaGraphNode_t node : nodes) {
    cudaGraphNodeType type{};
    check(cudaGraphNodeGetType(node, &type));
    if (type != cudaGraphNodeTypeKernel) continue;
    CUDA_KERNEL_NODE_PARAMS kernel{};
    call_driver<PFN_cuGraphKernelNodeGetParams_v12000>("cuGraphKernelNodeGetParams", node, &kernel);
    const char* name = nullptr;
    call_driver<PFN_cuFuncGetName_v12030>("cuFuncGetName", &name, kernel.func);
    if (static_cast<int>(kernel.gridDimX) <= ctas) continue;
    ctas = static_cast<int>(kernel.gridDimX);
    widest = name;
  }
  check(cudaGraphDestroy(graph));
  if (widest.find("ncclSymk") == std::string::npos && job_.rank == 0) {
    std::fprintf(stderr, "note: %s: no symmetric kernel at %zu bytes, but '%s'\n",
                 variant("NCCL").c_str(), count * element_bytes_, widest.c_str());
  }
  return ctas;
}

}  // namespace muster::bench
