// Ranks in one process, with the storage of one kind of barrier. The protocols are instantiated in
// cluster.cpp alone, so one test serves every kind.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "muster/detail/statistics.hpp"
#include "muster/detail/tally.hpp"
#include "muster/types.hpp"
#include "seam/coop.hpp"
#include "seam/fabric.hpp"

namespace muster::seam {

/// Numbered as detail::WaitKind is.
enum class Kind { lsa, gin, hierarchical, grid = static_cast<int>(detail::WaitKind::grid) };

/// The world ranks `first`, `first + stride` and so on.
struct Strided {
  int first;
  int stride;
  int size;
};

struct Layout {
  Kind kind = Kind::lsa;
  int ranks = 4;
  int lsa_size = ranks;
  bool multimem = false;
  int gin_contexts = 0;
  int fan_out = 64;  ///< 0 is what NCCL's handles have
  bool compact = false;
  bool rail_only = false;
  bool strong_signals = true;
  bool final_timeouts = false;
  int barriers = 4;
  int grid_barriers = kind == Kind::grid ? 1 : 0;
  std::uint32_t epoch = 0;  ///< where every flag, counter and epoch starts
  std::vector<Strided> declared_teams;
  std::uint32_t seed = 1;
};

/// Where a thread runs.
struct Place {
  int rank;
  int block = 0;
  Coop coop;
  int blocks = 1;  ///< in its rank's grid

  detail::Place in_grid() const {
    return {static_cast<std::uint32_t>(block), static_cast<std::uint32_t>(blocks)};
  }
};

/// How many blocks each rank launches.
using Grids = std::vector<int>;

struct Target {
  std::uint32_t index = 0;
  std::optional<Team> team;  ///< by default the widest that the kind serves
  Hierarchy hierarchy = Hierarchy::world;
  GinContext context = GinContext::all;
  std::optional<std::uint32_t> tag;  ///< for every call of the session
};

/// A detail::Session.
class Barrier {
 public:
  virtual ~Barrier() = default;

  virtual Status arrive(Order order, Fence fence) = 0;
  virtual Status wait(Order order, Timeout timeout) = 0;
  virtual Status sync(Order order, Fence fence, Timeout timeout) = 0;
  virtual bool valid() const = 0;
  virtual bool in_round() const = 0;
};

class Cluster {
 public:
  explicit Cluster(const Layout& layout);
  ~Cluster();

  std::unique_ptr<Barrier> open(const Place& place, const Target& target = {});

  /// Runs `kernel` on `blocks` coops of `threads` threads on each rank, while the fabric delivers.
  /// Of each coop, only the threads that `stays` is true of run it; the others have exited.
  void launch(int blocks, int threads, const std::function<void(const Place&)>& kernel,
              const std::function<bool(int)>& stays = everyone) {
    launch(Grids(layout_.ranks, blocks), threads, kernel, stays);
  }
  void launch(const Grids& grids, int threads, const std::function<void(const Place&)>& kernel,
              const std::function<bool(int)>& stays = everyone);

  const Layout& layout() const { return layout_; }
  Fabric& fabric() { return fabric_; }
  detail::MonitorPage& monitor(int rank) { return monitors_[rank]; }

  /// Gives a rank's later sessions a table of statistics. `word` must outlive them.
  void keep_statistics(int rank, const std::uint64_t* word) { switches_[rank] = {word, true}; }

  /// What the rank's notice says, where timeouts are final.
  Status notice(int rank) const;
  void land_notice(int rank, Status status);

  /// Every word of every barrier. For use between launches.
  std::vector<std::uint32_t> snapshot() const;

 private:
  class Storage;

  static bool everyone(int /*thread*/) { return true; }

  Layout layout_;
  Fabric fabric_;
  std::vector<detail::MonitorPage> monitors_;
  std::vector<detail::Switch> switches_;
  std::unique_ptr<Storage> storage_;
};

}  // namespace muster::seam
