#include "nccl_peer.hpp"

#include <cudaTypedefs.h>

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

NcclPeer::NcclPeer(const Job& job, float* buffer, std::size_t count, int ctas)
    : job_(job), input_(buffer), output_(buffer + count / 2), comm_(job.nccl) {
  if (ctas == 0) return;
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.minCTAs = config.maxCTAs = ctas;
  check(ncclCommSplit(job.nccl, 0, job.rank, &comm_, &config));
  check(ncclCommWindowRegister(comm_, buffer, count * sizeof(float), &own_window_,
                               NCCL_WIN_COLL_SYMMETRIC));
}

NcclPeer::~NcclPeer() {
  if (comm_ == job_.nccl) return;
  ncclCommWindowDeregister(comm_, own_window_);
  ncclCommDestroy(comm_);
}

void NcclPeer::enqueue(std::size_t count) const {
  check(ncclAllReduce(input_, output_, count, ncclFloat, ncclSum, comm_, job_.stream));
}

NcclPeer::Launch NcclPeer::inspect(std::size_t count) const {
  cudaGraph_t graph = nullptr;
  check(cudaStreamBeginCapture(job_.stream, cudaStreamCaptureModeThreadLocal));
  enqueue(count);
  check(cudaStreamEndCapture(job_.stream, &graph));
  std::size_t node_count = 0;
  check(cudaGraphGetNodes(graph, nullptr, &node_count));
  std::vector<cudaGraphNode_t> nodes(node_count);
  check(cudaGraphGetNodes(graph, nodes.data(), &node_count));

  Launch widest;
  for (cudaGraphNode_t node : nodes) {
    cudaGraphNodeType type{};
    check(cudaGraphNodeGetType(node, &type));
    if (type != cudaGraphNodeTypeKernel) continue;
    CUDA_KERNEL_NODE_PARAMS kernel{};
    call_driver<PFN_cuGraphKernelNodeGetParams_v12000>("cuGraphKernelNodeGetParams", node, &kernel);
    const char* name = nullptr;
    call_driver<PFN_cuFuncGetName_v12030>("cuFuncGetName", &name, kernel.func);
    const int ctas = static_cast<int>(kernel.gridDimX);
    if (ctas > widest.ctas) widest = {name, ctas};
  }
  check(cudaGraphDestroy(graph));
  return widest;
}

}  // namespace muster::bench
