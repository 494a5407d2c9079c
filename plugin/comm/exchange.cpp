#include "exchange.hpp"

#include <algorithm>
#include <array>
#include <exception>
#include <span>
#include <string_view>

namespace muster::host {

struct Exchange::Ballot {
  std::int64_t id;
  std::int64_t round;
  std::int64_t call;  ///< a digest of its action
  std::int64_t failed;
  std::array<std::int64_t, 28> values;
};

Exchange::Exchange(Nccl& nccl)
    : nccl_(nccl),
      witness_(nccl, NCCL_WIN_REQUIRED_ALIGNMENT),
      stream_(make_stream()),
      ballots_(allocate_in_stream(nccl.properties().nRanks * sizeof(Ballot), stream())) {
  // The hosts meet before any kernel spins. Making a stream sometimes waits for the device, which
  // ranks may share. And this runs on sockets that are open already, so a dead peer shows at once,
  // where a first all-gather would try to reach it for a minute.
  witness_.enroll(NCCL_WIN_DEFAULT, "meet the other ranks");
}

std::vector<Exchange::Ballot> Exchange::gather(const Ballot& mine, const char* action) {
  std::vector<Ballot> all(nccl_.properties().nRanks);
  auto* memory = static_cast<Ballot*>(ballots_.get());
  Ballot* own = memory + nccl_.properties().rank;
  const auto idle = [&] { return cudaStreamQuery(stream()) != cudaErrorNotReady; };
  check(cudaMemcpyAsync(own, &mine, sizeof mine, cudaMemcpyHostToDevice, stream()), action);
  check(cudaStreamSynchronize(stream()), action);
  try {
    nccl_.finish(ncclAllGather(own, memory, sizeof mine, ncclUint8, nccl_.comm(), stream()), action,
                 idle);
  } catch (const Failure&) {
    while (!idle()) nccl_.interrupt();  // or its kernel would hold up every later free
    throw;
  }
  check(cudaMemcpyAsync(all.data(), memory, all.size() * sizeof mine, cudaMemcpyDeviceToHost,
                        stream()),
        action);
  check(cudaStreamSynchronize(stream()), action);

  // An aborted all-gather ends like any other, with stale data.
  for (std::size_t rank = 0; rank < all.size(); ++rank) {
    if (all[rank].round == mine.round) continue;
    nccl_.decline_to(Nccl::State::out_of_step);
    throw Failure(MUSTER_ERROR_NCCL, "cannot ", action, ": rank ", rank,
                  " has not answered this call. NCCL's communicator was aborted, or the ranks make "
                  "their collective calls in different orders");
  }
  return all;
}

std::vector<Exchange::Fact> Exchange::collect(const char* action, const Fact& own) {
  std::vector<Fact> facts;
  for (const Ballot& ballot : gather({.round = ++rounds_, .values = {own[0], own[1]}}, action))
    facts.push_back({ballot.values[0], ballot.values[1]});
  return facts;
}

void Exchange::collect(const char* action, std::span<const std::int64_t> own, std::int64_t* all) {
  for (std::size_t done = 0; done < own.size();) {
    Ballot mine{.round = ++rounds_};
    const std::size_t count = std::min(mine.values.size(), own.size() - done);
    std::ranges::copy(own.subspan(done, count), mine.values.begin());
    const std::vector<Ballot> ballots = gather(mine, action);
    for (std::size_t rank = 0; rank < ballots.size(); ++rank)
      std::copy_n(ballots[rank].values.begin(), count, all + rank * own.size() + done);
    done += count;
  }
}

void Exchange::agree(const char* action, const std::function<std::vector<Term>()>& attempt) {
  Ballot mine{.id = id_,
              .round = ++rounds_,
              .call = digest(std::as_bytes(std::span(std::string_view(action))))};
  std::vector<Term> terms;
  std::exception_ptr failure;
  try {
    terms = attempt();
    for (std::size_t i = 0; i < terms.size(); ++i) mine.values.at(i) = terms[i].value;
  } catch (const std::exception&) {
    failure = std::current_exception();
    mine.failed = 1;
  }

  const std::vector<Ballot> all = gather(mine, action);
  id_ = all.front().id;
  if (failure) std::rethrow_exception(failure);
  for (std::size_t rank = 0; rank < all.size(); ++rank) {
    if (all[rank].call != mine.call) {
      throw Failure(MUSTER_ERROR_MISMATCH, "cannot ", action, ": rank ", rank,
                    " is in another collective call, but all must make them in the same order");
    }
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
