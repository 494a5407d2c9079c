// Every thread gives some words to its twin on every rank, and sums those that it gets.
#include <string>
#include <type_traits>

#include "stage.cuh"

namespace muster::bench {
namespace {

constexpr int most_threads = 256;

template <int count>
struct alignas(count == 3 ? 4 : 4 * count) Words {
  std::uint32_t word[count];
};

struct Swap {
  Stage stage;
  Symmetric<char> storage;
  ncclLLA2AHandle all_to_all;
};

/// `swap(round, mine, add)` gives each rank's value to `add`, and returns whether it succeeded.
template <class Value, class Exchange>
__device__ __forceinline__ void swap_and_check(const Loop& loop, const Swap& job, Exchange swap) {
  constexpr std::uint32_t words = std::extent_v<decltype(Value::word)>;
  const std::uint32_t ranks = job.stage.comm.size();
  const std::uint32_t rank = job.stage.comm.rank();
  bool wrong = false;
#pragma unroll 1
  for (std::uint32_t round = 1; round <= loop.rounds; ++round) {
    Value mine;
    for (std::uint32_t& word : mine.word) word = round + rank;
    std::uint32_t sum = 0;
    const auto add = [&](const Value& theirs) {
      for (const std::uint32_t word : theirs.word) sum += word;
    };
    if (!swap(round, mine, add)) {
      wrong = true;
      break;
    }
    wrong |= sum != words * (ranks * round + ranks * (ranks - 1) / 2);
  }
  if (wrong) *loop.faults = 1;
}

/// The peers' kernels know the number of ranks when they are compiled. Muster's do not.
template <class Value, int ranks>
__global__ void through_memory(Loop loop, const __grid_constant__ Swap job) {
  ncclLsaBarrierSession<ncclCoopCta> barrier(ncclCoopCta{}, job.stage.nccl, ncclTeamTagLsa{}, 0);
  const Symmetric<Value> slots = job.stage.data.as<Value>() + threadIdx.x;
  const int rank = job.stage.comm.rank();
  swap_and_check<Value>(loop, job, [&](std::uint32_t round, const Value& mine, auto add) {
    const std::uint32_t set = round % 2 * ranks;
    for (int peer = 0; peer < ranks; ++peer) slots.peer(peer)[(set + rank) * blockDim.x] = mine;
    barrier.sync(ncclCoopCta{}, cuda::memory_order_acq_rel);
    for (int peer = 0; peer < ranks; ++peer) add(Value(slots.local()[(set + peer) * blockDim.x]));
    return true;
  });
}

template <int ranks>
__global__ void all_to_all(Loop loop, const __grid_constant__ Swap job) {
  const ncclDevComm& nccl = job.stage.nccl;
  ncclLLA2ASession<ncclCoopCta> session(ncclCoopCta{}, nccl, ncclTeamLsa(nccl), job.all_to_all, 0,
                                        ranks * blockDim.x);
  swap_and_check<Words<2>>(loop, job, [&](std::uint32_t /*round*/, Words<2> mine, auto add) {
    Words<2> theirs[ranks];
    session.bcast(nccl.rank * blockDim.x + threadIdx.x, mine);
    session.template recvUnrolled<ranks, ranks>(threadIdx.x, ranks, blockDim.x, theirs);
    for (const Words<2>& value : theirs) add(value);
    session.endEpoch(ncclCoopCta{});
    return true;
  });
}

__global__ void mailbox(Loop loop, const __grid_constant__ Swap job) {
  Mailbox box(job.stage.comm, {job.storage, most_threads}, threadIdx.x);
  swap_and_check<Words<2>>(loop, job, [&](std::uint32_t /*round*/, Words<2> mine, auto add) {
    const auto visit = [&](int /*rank*/, std::uint64_t value) {
      add(cuda::std::bit_cast<Words<2>>(value));
    };
    return box.exchange(cuda::std::bit_cast<std::uint64_t>(mine), visit, patience());
  });
}

template <class Value>
__global__ void packets(Loop loop, const __grid_constant__ Swap job) {
  PacketMailbox<Value> box(job.stage.comm, {job.storage, most_threads}, threadIdx.x);
  swap_and_check<Value>(loop, job, [&](std::uint32_t /*round*/, const Value& mine, auto add) {
    return box.exchange(mine, [&](int /*rank*/, const Value& value) { add(value); }, patience());
  });
}

template <int ranks>
void measure(Rig& rig) {
  const Staging staging(rig);
  constexpr std::size_t room = Packets<Words<4>>::bytes(most_threads, ranks);
  const Buffer<char> storage = rig.comm.allocate<char>(3 * room);

  ncclLLA2AHandle handle{};
  ncclDevResourceRequirements resource{};
  check(ncclLLA2ACreateRequirement(1, ncclLLA2ACalcSlots(ranks * most_threads, 8), &handle,
                                   &resource));
  ncclDevCommRequirements requirements = NCCL_DEV_COMM_REQUIREMENTS_INITIALIZER;
  requirements.lsaBarrierCount = 1;
  requirements.resourceRequirementsList = &resource;
  Stage stage = staging.stage();
  check(ncclDevCommCreate(rig.job.nccl, &requirements, &stage.nccl));

  for (const int threads : {32, most_threads}) {
    const auto add = [&](int words, const char* variant, void (*kernel)(Loop, Swap)) {
      const std::string row =
          std::to_string(threads) + " threads, " + std::to_string(4 * words) + " bytes";
      staging.add({"packets", row, variant}, kernel, {threads},
                  Swap{stage, storage.device() + (words - 2) * room, handle});
    };
    add(2, "NCCL", all_to_all<ranks>);
    add(2, "Muster", mailbox);
    add(3, "NCCL", through_memory<Words<4>, ranks>);  // padded, which is faster
    add(3, "Muster", packets<Words<3>>);
    add(4, "NCCL", through_memory<Words<4>, ranks>);
    add(4, "Muster", packets<Words<4>>);
  }
  rig.time_all();
  check(ncclDevCommDestroy(rig.job.nccl, &stage.nccl));
}

}  // namespace

void measure_packets(Rig& rig) {
  if (rig.job.size == 2) measure<2>(rig);
  if (rig.job.size == 4) measure<4>(rig);
  if (rig.job.size == 8) measure<8>(rig);
}

}  // namespace muster::bench
