// The kernels of FlashInfer and vLLM, in a build with MUSTER_BENCHMARK_PEERS.
#pragma once

#include <memory>
#include <type_traits>
#include <vector>

#include "call.hpp"
#include "muster/muster.hpp"
#include "support/job.hpp"

namespace muster::bench {

/// Collective, as is the next. The contenders own their workspace. FlashInfer takes any memory, and
/// fuses the norm if the operands have one.
std::vector<Contender> flashinfer_kernels(const Job& job, const Comm& comm,
                                          const std::vector<Operands>& operands);

/// vLLM reads the ranks' copies of `registered`. It first copies any other input there.
std::vector<Contender> vllm_kernels(const Job& job, const Comm& comm,
                                    const Buffer<Element>& registered,
                                    const std::vector<Operands>& operands);

/// Both compile a kernel for each number of ranks. Gives no contender for any other number.
template <class Make>
std::vector<Contender> for_ranks(int ranks, Make make) {
  if (ranks == 2) return make(std::integral_constant<int, 2>{});
  if (ranks == 4) return make(std::integral_constant<int, 4>{});
  if (ranks == 8) return make(std::integral_constant<int, 8>{});
  return {};
}

}  // namespace muster::bench
