#include "stage.hpp"

#include <array>

extern "C" const unsigned long long test_bitcode_kernels[];

namespace muster::test {

const void* bitcode_kernel(Kind kind) {
  constexpr std::array names{"play_lsa", "play_gin", "play_hierarchical"};
  return find_kernel(test_bitcode_kernels, names.at(static_cast<int>(kind)));
}

Stage::Stage(const Rank& own, Subject tested, Config config) : rank(own), subject(tested) {
  const bool has_gin = subject.kind != Kind::lsa && lsa_team_size() != 0;
  if (has_gin && config.gin == GinConnections::automatic) config.gin = GinConnections::full;
  comm.emplace(rank.nccl, config);
  tally_ = comm->allocate<Tally>(1);

  script.comm = comm->device();
  script.device_handle = comm->device_handle();
  script.tally = tally_->data();
  script.team = subject.kind == Kind::gin ? static_cast<int>(Team::world) : 0;
  script.members = subject.kind == Kind::lsa
                       ? detail::strided_members(comm->lsa_size(), comm->lsa_rank(), 1, rank.rank)
                       : detail::Members{rank.size, rank.rank, 0, 1};
  resize(8, script.words);

  if (subject.interface == Interface::nccl_handles) {
    ncclDevCommRequirements requirements = NCCL_DEV_COMM_REQUIREMENTS_INITIALIZER;
    requirements.lsaBarrierCount = config.barriers;
    if (has_gin) {
      requirements.ginConnectionType = NCCL_GIN_CONNECTION_FULL;
      requirements.ginContextCount = config.gin_contexts;
      (subject.kind == Kind::gin ? requirements.worldGinBarrierCount : requirements.barrierCount) =
          config.barriers;
    }
    check(ncclDevCommCreate(rank.nccl, &requirements, &script.users_comm));
    comm->watch(script.users_comm);
    has_users_comm_ = true;
  }
}

Stage::~Stage() {
  rank.finish();
  if (has_users_comm_) check(ncclDevCommDestroy(rank.nccl, &script.users_comm));
  buffers_.clear();
  tally_.reset();
  comm.reset();
  rank.rendezvous();
}

void Stage::resize(int coops, int words) {
  script.words = words;
  buffers_.push_back(comm->allocate<char>(sizeof(std::uint32_t) * coops * (rank.size + 1) * words));
  script.slots = buffers_.back().device().as<std::uint32_t>();
}

void Stage::add_ballast(std::size_t bytes) {
  buffers_.push_back(comm->allocate<char>(2 * bytes));
  script.ballast = buffers_.back().device();
  script.ballast_bytes = bytes;
}

const void* Stage::kernel() const {
  if (subject.interface == Interface::bitcode) return bitcode_kernel(subject.kind);
  return subject.kind == Kind::lsa ? lsa_kernel(subject.interface, script.coop)
                                   : network_kernel(subject);
}

void Stage::prepare() {
  rank.finish();
  const Tally fresh;
  check(cudaMemcpyAsync(script.tally, &fresh, sizeof fresh, cudaMemcpyDefault, rank.stream));
  // An empty launch loads the kernel and sets aside its stack, either of which waits for the
  // device.
  Script idle = script;
  idle.coop = CoopKind::lanes;
  idle.lanes = 0;
  void* arguments[] = {&idle};
  check(cudaLaunchKernel(kernel(), 1, 32, arguments, 0, rank.stream));
  rank.finish();
}

void Stage::enqueue(cudaStream_t stream) {
  void* arguments[] = {&script};
  check(cudaLaunchKernel(kernel(), grid, block, arguments, 0,
                         stream != nullptr ? stream : rank.stream));
  script.first_round += script.rounds;
}

Tally Stage::tally() const { return rank.read(script.tally, 1).front(); }

Tally Stage::run() {
  prepare();
  enqueue();
  return tally();
}

void Stage::expect_pass(int coops) {
  const Tally result = run();
  EXPECT_EQ(result.most_status, 0U);
  EXPECT_EQ(result.mismatches, 0U);
  EXPECT_EQ(result.leaders, static_cast<std::uint32_t>(coops));
  EXPECT_EQ(result.checks, coops * script.rounds);
}

void expect_status(const Tally& tally, std::uint32_t threads, Status status) {
  EXPECT_EQ(tally.threads, threads);
  EXPECT_EQ(tally.least_status, tally.most_status) << "the threads disagree";
  const Status seen = Status::from_bits(tally.most_status);
  EXPECT_EQ(seen.code(), status.code());
  EXPECT_EQ(seen.late_rank(), status.late_rank());
}

}  // namespace muster::test
