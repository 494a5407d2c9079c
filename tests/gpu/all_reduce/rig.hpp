// What every all-reduce test sets up on each rank.
#pragma once

#include <cstddef>
#include <vector>

#include "all_reduce.hpp"
#include "support/ranks.hpp"

namespace muster::test {

using all_reduce::Choice;
using all_reduce::Kernel;
using all_reduce::Op;

/// A test that goes wrong should fail, not hang.
inline constexpr all_reduce::Options patient{.timeout = Timeout::seconds(5)};

/// Whether the chosen LSA team size divides this many ranks.
inline bool fills_teams(int ranks) { return lsa_team_size() == 0 || ranks % lsa_team_size() == 0; }

/// Making and destroying are collective. Freeing waits for the device, so a rank that made a second
/// one at once would hold up the others: use one for each run_ranks.
struct Rig {
  Rig(const Rank& owner, std::size_t bytes, const all_reduce::Options& options = patient,
      const Config& config = {})
      : rank(owner),
        comm(rank.nccl, config),
        buffer(comm.allocate<char>(bytes)),
        reduce(comm, options) {
    rank.finish();
  }
  ~Rig() { rank.finish(); }
  Rig(const Rig&) = delete;
  Rig& operator=(const Rig&) = delete;

  /// The kernels that serve this topology.
  std::vector<Kernel> kernels() const {
    if (comm.lsa_size() < comm.size()) return {Kernel::hierarchical};
    std::vector<Kernel> list{Kernel::flag_in_data, Kernel::one_shot, Kernel::two_shot};
    if (comm.device().has_multimem()) list.push_back(Kernel::multimem);
    return list;
  }

  template <class T>
  Symmetric<T> at(std::size_t byte) const {
    return (buffer.device() + byte).template as<T>();
  }

  const Rank& rank;
  Comm comm;
  Buffer<char> buffer;
  all_reduce::AllReduce reduce;
};

}  // namespace muster::test
