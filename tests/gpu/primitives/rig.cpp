#include "rig.hpp"

#include <array>
#include <stdexcept>

#include "muster/flag_set.hpp"

extern "C" const unsigned long long test_primitive_abi_kernels[];

namespace muster::test::primitives {
namespace {

constexpr std::size_t score_offset = std::size_t{storage_offset} + storage_bytes;
constexpr std::array<const char*, 5> abi_names{"play_grid", "play_lsa", nullptr, "pass_tiles",
                                               "swap_packets"};

const void* as_address(Kernel kernel) { return reinterpret_cast<const void*>(kernel); }

const void* kernel_for(const Plan& plan, Interface interface) {
  if (interface == Interface::bitcode) {
    const char* name = abi_names.at(plan.primitive);
    return name != nullptr ? find_kernel(test_primitive_abi_kernels, name) : nullptr;
  }
  return as_address(plan.primitive < primitive_flags ? barrier_kernel(plan) : data_kernel(plan));
}

std::uint32_t volume(dim3 grid) { return grid.x * grid.y * grid.z; }

void require_room(const Plan& plan) {
  // A packet takes at most 16 bytes for every 3 words, in each of two sets.
  const std::size_t packets =
      std::size_t{plan.count} * (32 * ((plan.words + 2) / 3) * plan.lsa_size + 4);
  const std::size_t storage =
      plan.primitive == primitive_packets ? packets : FlagSet::bytes(plan.count);
  if (plan.units[plan.rank] * plan.words > row_words || storage > storage_bytes)
    throw std::length_error("the plan needs more memory than a rig has");
}

}  // namespace

Home::Home(const Rank& rank, const Config& config)
    : comm(rank.nccl, config), arena(comm.allocate<char>(score_offset + sizeof(Score))) {
  if (rank.size > most_ranks) throw std::length_error("a rig serves at most 8 ranks");
  arena.clear_on_reset();
  rank.rendezvous();
  // An empty launch loads a kernel and sets aside its stack, either of which waits for the device.
  Scene idle{};
  Plan& plan = idle.plan;
  const auto load = [&](const void* kernel) {
    void* arguments[] = {&idle};
    if (kernel != nullptr) check(cudaLaunchKernel(kernel, 1, 32, arguments, 0, rank.stream));
  };
  for (plan.primitive = 0; plan.primitive <= primitive_packets; ++plan.primitive) {
    load(kernel_for(plan, Interface::bitcode));
    for (plan.coop = 0; plan.coop <= coop_any_cluster; ++plan.coop)
      load(kernel_for(plan, Interface::templates));
  }
  plan.primitive = primitive_packets;
  for (const std::uint32_t words : packet_words) {
    plan.words = words;
    load(kernel_for(plan, Interface::templates));
  }
  load(as_address(bulk_kernel()));
  rank.finish();
}

bool has_sm90() {
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, as_address(bulk_kernel())));
  return attributes.ptxVersion >= 90;
}

Rig::Rig(const Rank& own, const Home& home, Interface chosen)
    : Rank(own),
      comm(home.comm),
      interface(chosen),
      device_(comm.device()),
      arena_(home.arena.device()) {
  plan = {.comm = comm.device_handle(),
          .window = reinterpret_cast<std::uintptr_t>(arena_.window()),
          .first_copy = arena_.peer(0),
          .copy_stride = arena_.peer(1) - arena_.peer(0),
          .score = reinterpret_cast<Score*>(home.arena.data() + score_offset),
          .rank = rank,
          .size = size,
          .lsa_size = comm.lsa_size(),
          .cluster = 1,
          .words = 128,
          .rounds = 8,
          .steps = every_step,
          .timeout_ns = 3'000'000'000,
          .late_ns = 200'000,
          .member_stride = 1,
          .order = MUSTER_ORDER_ACQ_REL,
          .fence = MUSTER_FENCE_ALL,
          .helper = 3,
          .workers = 3,
          .role = MUSTER_FLAG_ROLE_BOTH};
  spread({5});
  reset();
}

void Rig::reset() {
  finish();
  comm.reset();
  plan.first_round = 0;
  renew();
}

void Rig::renew() {
  ++salt_;
  clear_score();
  finish();
}

void Rig::spread(const std::vector<dim3>& grids) {
  for (int peer = 0; peer < size; ++peer) plan.units[peer] = volume(grids[peer % grids.size()]);
  grid = grids[rank % grids.size()];
}

void Rig::use(const Barriers& barriers) {
  device_ = barriers.device();
  plan.comm = barriers.device_handle();
}

const void* Rig::kernel() const {
  const void* found =
      special_kernel != nullptr ? as_address(special_kernel) : kernel_for(plan, interface);
  if (found == nullptr) throw std::invalid_argument("no kernel plays this plan");
  return found;
}

std::uint32_t Rig::start() const {
  require_room(plan);
  std::vector<cudaLaunchAttribute> attributes;
  if (plan.coop >= coop_cluster) {
    attributes.push_back({.id = cudaLaunchAttributeClusterDimension});
    attributes.back().val.clusterDim = {plan.cluster, 1, 1};
  }
  if (starts_early) {
    attributes.push_back({.id = cudaLaunchAttributeProgrammaticStreamSerialization});
    attributes.back().val.programmaticStreamSerializationAllowed = 1;
  }
  const cudaLaunchConfig_t config{.gridDim = dim3(grid.x * plan.cluster, grid.y, grid.z),
                                  .blockDim = block,
                                  .stream = stream,
                                  .attrs = attributes.data(),
                                  .numAttrs = static_cast<unsigned>(attributes.size())};
  Scene argument = scene();
  void* arguments[] = {&argument};
  check(cudaLaunchKernelExC(&config, kernel(), arguments));
  return (plan.steps & step_wait) != 0 ? volume(grid) * plan.rounds : 0;
}

std::uint32_t Rig::advance() {
  const std::uint32_t checks = start();
  plan.first_round += plan.rounds;
  return checks;
}

Score Rig::take() const {
  const Score score = read(plan.score, 1).front();
  clear_score();
  return score;
}

std::uint32_t Rig::threads() const {
  std::uint32_t each = block * plan.cluster;
  if (plan.coop == coop_thread) each = 1;
  if (plan.coop == coop_warp) each = (block - 1) % 32 + 1;
  if (plan.coop == coop_helper) each = 32 * (plan.workers + 1);
  return each * (volume(grid) - plan.truants);
}

void Rig::clear_score() const {
  const Score fresh{.salt = salt_, .least_status = UINT32_MAX};
  check(cudaMemcpyAsync(plan.score, &fresh, sizeof fresh, cudaMemcpyDefault, stream));
  check(cudaStreamSynchronize(stream));
}

}  // namespace muster::test::primitives
