#include "exchange.hpp"

#include <array>
#include <exception>

namespace muster::host {
namespace {

struct Ballot {
  std::int64_t failed;
  std::array<std::int64_t, 15> values;
};

std::vector<Ballot> gather(const Nccl& nccl, cudaStream_t stream, Ballot* memory,
                           const Ballot& mine) {
  std::vector<Ballot> all(nccl.properties().nRanks);
  const std::size_t bytes = all.size() * sizeof(Ballot);
  const char* action = "compare notes with the other ranks";
  Ballot* own = memory + nccl.properties().rank;
  check(cudaMemcpyAsync(own, &mine, sizeof mine, cudaMemcpyHostToDevice, stream), action);
  nccl.finish(ncclAllGather(own, memory, sizeof mine, ncclUint8, nccl.comm(), stream), action);
  check(cudaStreamSynchronize(stream), action);
  check(cudaMemcpyAsync(all.data(), memory, bytes, cudaMemcpyDeviceToHost, stream), action);
  check(cudaStreamSynchronize(stream), action);
  return all;
}

}  // namespace

Exchange::Exchange(const Nccl& nccl)
    : nccl_(nccl), stream_(make_stream()), ballots_(nullptr, {stream()}) {
  void* memory = nullptr;
  check(cudaMallocAsync(&memory, nccl.properties().nRanks * sizeof(Ballot), stream()),
        "allocate device memory");
  ballots_.reset(memory);
  // Now and then, making a stream waits until the device is idle. A thread that shares the device
  // must not be spinning in the first all-gather by then.
  nccl.meet_if_sharing_gpus();
}

void Exchange::agree(const char* action, const std::function<std::vector<Term>()>& attempt) const {
  Ballot mine{};
  std::vector<Term> terms;
  std::exception_ptr failure;
  try {
    terms = attempt();
    for (std::size_t i = 0; i < terms.size(); ++i) mine.values.at(i) = terms[i].value;
  } catch (const std::exception&) {
    failure = std::current_exception();
    mine.failed = 1;
  }

  const std::vector<Ballot> all =
      gather(nccl_, stream(), static_cast<Ballot*>(ballots_.get()), mine);
  if (failure) std::rethrow_exception(failure);
  for (std::size_t rank = 0; rank < all.size(); ++rank) {
    if (all[rank].failed != 0) {
      throw Failure(MUSTER_ERROR_PEER, "cannot ", action, ": it failed on rank ", rank,
                    ", whose error gives the cause");
    }
  }
  for (std::size_t i = 0; i < terms.size(); ++i) {
    for (std::size_t rank = 1; rank < all.size(); ++rank) {
      if (all[rank].values[i] == all[0].values[i]) continue;
      const std::string difference = terms[i].is_digest
                                         ? join(" differs between rank 0 and rank ", rank)
                                         : join(" is ", all[0].values[i], " on rank 0 and ",
                                                all[rank].values[i], " on rank ", rank);
      throw Failure(MUSTER_ERROR_MISMATCH, "cannot ", action, ": ", terms[i].name, difference,
                    ", but must be equal on all ranks");
    }
  }
}

}  // namespace muster::host
