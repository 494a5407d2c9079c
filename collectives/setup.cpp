#include "setup.hpp"

#include <algorithm>

#include "gpu.hpp"
#include "ranks.hpp"
#include "sized.hpp"

namespace muster::collectives {
namespace {

/// Each CTA of a hierarchy costs network messages.
constexpr int ctas_across_teams = 16;

/// What each rank tells the others. The options come first.
enum Item { launch_bytes, max_ctas, dependent_launch, order, sms, multimem, item_count };
constexpr std::array option_names{"launch_bytes", "max_ctas", "dependent_launch", "order"};

muster_all_reduce_options_t read_options(const muster_all_reduce_options_t* given) {
  if (given == nullptr) return MUSTER_ALL_REDUCE_OPTIONS_INITIALIZER;
  require_initialized(*given, "MUSTER_ALL_REDUCE_OPTIONS_INITIALIZER");
  require(given->max_ctas == 0 || (given->max_ctas >= 2 && given->max_ctas <= int{most_ctas}),
          "max_ctas is ", given->max_ctas, ", but must be 0, or from 2 to ", most_ctas);
  require(given->order == MUSTER_ORDER_KERNEL_BOUNDARY || given->order == MUSTER_ORDER_ACQ_REL,
          "the order must be kernel_boundary or acq_rel");
  return *given;
}

void load_kernels(Setup& setup) {
  const OnDevice device(setup.device);
  const BesideCaptures relaxed;
  const auto load = [&](const void* kernel) {
    cudaFuncAttributes attributes{};
    check(cudaFuncGetAttributes(&attributes, kernel),
          "load a kernel (was libmuster_collectives built for this GPU's architecture?)");
    setup.has_sm90_code = attributes.ptxVersion >= 90;
    return static_cast<std::uint32_t>(attributes.maxThreadsPerBlock);
  };
  for (const muster_type_t type :
       {MUSTER_TYPE_FLOAT32, MUSTER_TYPE_FLOAT16, MUSTER_TYPE_BFLOAT16}) {
    for (const NormShape shape : {NormShape{}, {1, 1}, {1, 2}, {1, 4}, {2, 1}, {2, 2}, {4, 1}})
      load(find_norm_kernel(type, shape));
  }
  for (int number = MUSTER_ALGORITHM_ONE_SHOT; number <= MUSTER_ALGORITHM_HIERARCHICAL; ++number) {
    const auto algorithm = static_cast<muster_algorithm_t>(number);
    if ((algorithm == MUSTER_ALGORITHM_HIERARCHICAL) != (setup.topology.teams > 1)) continue;
    if (algorithm == MUSTER_ALGORITHM_MULTIMEM && !setup.topology.multimem) continue;
    Kernel& kernel = setup.kernels.at(number);
    kernel.usual = find_kernel(algorithm, setup.topology.lsa_size);
    kernel.general = find_kernel(algorithm, any_team);
    kernel.most_threads = std::min({max_threads, load(kernel.usual), load(kernel.general)});
    kernel.fused = find_fused_kernel(algorithm, setup.topology.lsa_size);
    if (kernel.fused != nullptr) load(kernel.fused);
  }
}

void require_equal_options(const std::vector<Values>& all) {
  for (std::size_t option = 0; option < option_names.size(); ++option) {
    for (std::size_t rank = 1; rank < all.size(); ++rank) {
      if (all[rank][option] == all[0][option]) continue;
      throw error(MUSTER_ERROR_MISMATCH, option_names.at(option), " is ", all[0][option],
                  " on rank 0 and ", all[rank][option], " on rank ", rank,
                  ", but must be equal on all ranks");
    }
  }
}

}  // namespace

Setup Setup::agree(muster_comm_t* comm, const muster_all_reduce_options_t* options) {
  const muster_comm_info_t info = info_of(comm);
  Setup setup{.topology = {info.lsa_size, info.size / info.lsa_size, info.multimem != 0},
              .device = info.cuda_device};
  require(setup.topology.teams == 1 || info.gin != MUSTER_GIN_NONE,
          "several LSA teams need GIN: attach with it");

  const std::vector<Values> all = on_every_rank(comm, "create it", item_count, [&] {
    setup.options = read_options(options);
    load_kernels(setup);
    Values own(item_count);
    own[launch_bytes] = static_cast<std::int64_t>(setup.options.launch_bytes);
    own[max_ctas] = setup.options.max_ctas;
    own[dependent_launch] = setup.options.dependent_launch != 0 ? 1 : 0;
    own[order] = static_cast<std::int64_t>(setup.options.order);
    own[sms] = info.sms;
    own[multimem] = setup.topology.multimem && setup.has_sm90_code ? 1 : 0;
    return own;
  });
  require_equal_options(all);

  const auto least = [&](Item item) {
    return static_cast<int>(
        std::ranges::min(all, {}, [&](const Values& values) { return values[item]; })[item]);
  };
  setup.topology.multimem = least(multimem) != 0;
  if (setup.options.max_ctas == 0) {
    setup.options.max_ctas =
        std::clamp(least(sms), 2, setup.topology.teams > 1 ? ctas_across_teams : int{most_ctas});
  }
  return setup;
}

}  // namespace muster::collectives
