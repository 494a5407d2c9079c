// FlashInfer's all-reduce kernels, through its own launcher.
// clang-tidy cannot parse its headers.
#if defined(MUSTER_BENCHMARK_PEERS) && !defined(__clang_analyzer__)

#include <array>
#include <cstdint>

#include "peers.hpp"

namespace flashinfer::trtllm_allreduce_fusion {

int sms_of_rank = 0;

/// The launcher sizes its grids by the GPU's SMs. This hides CUDA's function from it.
constexpr auto cudaDeviceGetAttribute = [](int* value, cudaDeviceAttr attribute, int device) {
  const cudaError_t result = ::cudaDeviceGetAttribute(value, attribute, device);
  if (attribute == cudaDevAttrMultiProcessorCount) *value = sms_of_rank;
  return result;
};

}  // namespace flashinfer::trtllm_allreduce_fusion

#include <flashinfer/comm/trtllm_allreduce_fusion.cuh>

namespace muster::bench {
namespace {

namespace fusion = flashinfer::trtllm_allreduce_fusion;
using Pattern = fusion::AllReduceFusionPattern;

/// For every rank's message. Its one-shot has lost to its two-shot long before it fills this.
constexpr std::size_t inbox_bytes = 2 * most_rows * row_bytes;

/// As its kernels expect to find it.
template <int ranks>
struct Workspace {
  struct Table {
    void* two_shot[ranks];
    void* flags[ranks];
    void* inboxes[ranks];
    void* counters;
  };
  Table table;
  alignas(128) int counters[5];
  alignas(128) int flags[fusion::details::kBarrierFlagCount * ranks];
  alignas(4096) Element two_shot[2 * most_elements];
  std::uint32_t inboxes[3 * inbox_bytes / sizeof(std::uint32_t)];
};

template <int ranks>
__global__ void set_up(Symmetric<Workspace<ranks>> workspace) {
  Workspace<ranks>& own = *workspace.local();
  constexpr std::uint32_t empty = 0x80000000;
  for (std::size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < sizeof own.inboxes / sizeof empty;
       i += gridDim.x * blockDim.x) {
    own.inboxes[i] = empty;
  }
  if (blockIdx.x != 0 || threadIdx.x != 0) return;
  for (int rank = 0; rank < ranks; ++rank) {
    own.table.two_shot[rank] = workspace.peer(rank)->two_shot;
    own.table.flags[rank] = workspace.peer(rank)->flags;
    own.table.inboxes[rank] = workspace.peer(rank)->inboxes;
  }
  own.table.counters = own.counters;
  own.counters[3] = inbox_bytes;
}

/// Whether a rank's next one-shot may start early, and still leave room for the other ranks'.
template <Pattern pattern, int ranks>
bool has_room_for_two(const Job& job) {
  int resident = 0;
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(
      &resident,
      fusion::allreduce_fusion_kernel_oneshot_lamport<pattern, Element, ranks, true, false>,
      row_bytes / fusion::details::kBytesPerAccess, 0));
  return job.ranks_per_gpu == 1 || resident >= 2;
}

/// With dependent launch, and with sums in float as Muster's are.
template <Pattern pattern, int ranks>
void add_kernels(std::vector<Contender>& contenders, const Job& job, const Operands& operands,
                 const std::shared_ptr<Buffer<Workspace<ranks>>>& workspace) {
  const auto kernel = [&](bool one_shot, bool early) {
    return [=, &job](int rows) {
      const fusion::AllReduceFusionParams<Element> parameters{
          .nranks = ranks,
          .rank = job.rank,
          .size = rows * hidden_size,
          .hidden_dim = hidden_size,
          .workspace = reinterpret_cast<void**>(workspace->data()),
          .allreduce_in = operands.input,
          .allreduce_out = operands.output,
          .residual_in = operands.residual,
          .residual_out = operands.residual_output,
          .norm_out = operands.output,
          .rms_gamma = operands.weight,
          .rms_eps = epsilon,
          .use_oneshot = one_shot,
          .stream = job.stream,
          .pattern = pattern,
          .trigger_completion_at_end = !early};
      check(fusion::allreduce_fusion_kernel_launcher<pattern, Element, ranks, true>(parameters,
                                                                                    true));
    };
  };
  constexpr int limit = inbox_bytes / ranks / row_bytes;
  contenders.push_back({"FlashInfer one-shot", operands, kernel(true, false), 1, limit});
  if (has_room_for_two<pattern, ranks>(job)) {
    contenders.push_back({"FlashInfer early one-shot", operands, kernel(true, true), 1, limit});
  }
  contenders.push_back({"FlashInfer two-shot", operands, kernel(false, false), ranks});
}

template <int ranks>
std::vector<Contender> kernels(const Job& job, const Comm& comm, const std::vector<Operands>& all) {
  const auto workspace =
      std::make_shared<Buffer<Workspace<ranks>>>(comm.allocate<Workspace<ranks>>(1));
  set_up<ranks><<<job.sms, 1024, 0, job.stream>>>(workspace->device());
  check(cudaGetLastError());
  check(cudaStreamSynchronize(job.stream));
  std::vector<Contender> contenders;
  for (const Operands& operands : all) {
    const auto add = operands.has_norm() ? add_kernels<Pattern::kARResidualRMSNorm, ranks>
                                         : add_kernels<Pattern::kAllReduce, ranks>;
    add(contenders, job, operands, workspace);
  }
  return contenders;
}

}  // namespace

std::vector<Contender> flashinfer_kernels(const Job& job, const Comm& comm,
                                          const std::vector<Operands>& operands) {
  fusion::sms_of_rank = job.sms;
  if (fusion::get_sm_count() != job.sms) fail("this FlashInfer does not keep to a share of SMs");
  return for_ranks(job.size, [&](auto ranks) { return kernels<ranks.value>(job, comm, operands); });
}

}  // namespace muster::bench

#endif
