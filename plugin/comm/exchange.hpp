// Making a collective call fail on all ranks or on none.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "cuda.hpp"
#include "nccl.hpp"
#include "nccl_window.hpp"
#include "settings.hpp"

namespace muster::host {

class Exchange {
 public:
  /// Collective.
  explicit Exchange(Nccl& nccl);

  /// Collective. Runs `attempt`, which must not be collective, and then throws on every rank if it
  /// threw on any, or if the terms that it returned differ. `action` completes "cannot ...".
  void agree(const char* action, const std::function<std::vector<Term>()>& attempt);

  /// What may differ between the ranks.
  using Fact = std::array<std::int64_t, 2>;

  /// Collective. Returns every rank's fact. Precondition: an agree has just passed, in this call.
  std::vector<Fact> collect(const char* action, const Fact& own);

  /// The same for any number of values, equal on all ranks. `all` gets them rank by rank.
  void collect(const char* action, std::span<const std::int64_t> own, std::int64_t* all);

  /// The library's own stream.
  cudaStream_t stream() const { return stream_.get(); }

  /// Equal on all ranks after the first agree, and different for every other exchange.
  std::int64_t id() const { return id_; }

  /// A window that lasts as long as the communicator does.
  const NcclWindow& witness() const { return witness_; }

 private:
  struct Ballot;
  std::vector<Ballot> gather(const Ballot& mine, const char* action);

  Nccl& nccl_;
  NcclWindow witness_;
  Stream stream_;
  StreamMemory ballots_;
  std::int64_t id_ = std::chrono::system_clock::now().time_since_epoch().count();
  std::int64_t rounds_ = 0;
};

}  // namespace muster::host
