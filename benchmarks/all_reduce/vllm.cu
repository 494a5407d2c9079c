// vLLM's custom all-reduce kernels, on the grids that it gives them.
#ifdef MUSTER_BENCHMARK_PEERS

#include <algorithm>
#include <vllm/custom_all_reduce.cuh>

#include "peers.hpp"

namespace muster::bench {
namespace {

constexpr int threads = 512;
constexpr int packs_in_row = hidden_size / vllm::packed_t<Element>::P::size;

struct Workspace {
  vllm::Signal signal;
  Element totals[most_elements];  ///< the two-stage kernel looks for them just after the signal
  vllm::RankData inputs;
};

template <int ranks>
std::vector<Contender> kernels(const Job& job, const Comm& comm, const Buffer<Element>& registered,
                               const std::vector<Operands>& all) {
  const auto workspace = std::make_shared<Buffer<Workspace>>(comm.allocate<Workspace>(1));
  vllm::RankData inputs{};
  vllm::RankSignals signals{};
  for (int rank = 0; rank < ranks; ++rank) {
    inputs.ptrs[rank] = registered.device().peer(rank);
    signals.signals[rank] = &workspace->device().peer(rank)->signal;
  }
  check(cudaMemcpyAsync(&workspace->data()->inputs, &inputs, sizeof inputs, cudaMemcpyDefault,
                        job.stream));
  check(cudaStreamSynchronize(job.stream));

  Element* const copy = registered.data();
  std::vector<Contender> contenders;
  for (const Operands& operands : all) {
    const auto add = [&](const char* variant, auto kernel) {
      const auto enqueue = [=, &job](int rows) {
        if (operands.input != copy) {
          check(cudaMemcpyAsync(copy, operands.input, rows * row_bytes, cudaMemcpyDeviceToDevice,
                                job.stream));
        }
        const int packs = rows * packs_in_row;
        const int ctas = std::min({packs / threads, vllm::defaultBlockLimit, job.sms});
        kernel<<<ctas, threads, 0, job.stream>>>(&workspace->data()->inputs, signals,
                                                 signals.signals[job.rank], operands.output,
                                                 job.rank, packs);
      };
      contenders.push_back({variant, operands, enqueue});
    };
    add("vLLM one-stage", vllm::cross_device_reduce_1stage<Element, ranks>);
    add("vLLM two-stage", vllm::cross_device_reduce_2stage<Element, ranks>);
  }
  return contenders;
}

}  // namespace

std::vector<Contender> vllm_kernels(const Job& job, const Comm& comm,
                                    const Buffer<Element>& registered,
                                    const std::vector<Operands>& operands) {
  return for_ranks(
      job.size, [&](auto ranks) { return kernels<ranks.value>(job, comm, registered, operands); });
}

}  // namespace muster::bench

#endif
