// One rank's set-up for playing plans.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels.hpp"
#include "muster/muster.hpp"
#include "support/ranks.hpp"

namespace muster::test::primitives {

/// What is slow to make, and so is shared by rigs that come one after another.
struct Home {
  /// Collective. It also loads every kernel, before any rank can spin.
  Home(const Rank& rank, const Config& config);

  Comm comm;
  Buffer<char> arena;
};

enum class Interface { templates, bitcode };

/// Whether the current GPU runs the kernels' sm_90 code: clusters, TMA and dependent launch.
bool has_sm90();

/// It starts with a few rounds of a grid barrier among a few CTAs, of which one is late.
class Rig : public Rank {
 public:
  /// Collective: resets the communicator.
  Rig(const Rank& own, const Home& home, Interface chosen = Interface::templates);

  /// Collective: resets the communicator, which zeroes the flags and packets.
  void reset();
  /// Collective: waits for all kernels, and makes the next ones send other data.
  void renew();
  /// Gives the ranks these grids of units, in turn.
  void spread(const std::vector<dim3>& grids);
  /// Makes the kernels use a reservation in place of the communicator.
  void use(const Barriers& barriers);

  /// Launches the plan on this rank alone, and returns how many checks that makes if all is well.
  std::uint32_t start() const;
  /// The same, and the next launch plays the rounds that follow.
  std::uint32_t advance();
  /// Waits for this rank's stream, and returns the score since the last such call.
  Score take() const;

  Scene scene() const { return {plan, device_, arena_}; }
  const void* kernel() const;
  /// How many threads of a launch conclude.
  std::uint32_t threads() const;

  const Comm& comm;
  Interface interface;
  Plan plan;
  dim3 grid;  ///< of clusters, if the plan has them
  unsigned block = 128;
  bool starts_early = false;        ///< launch as a dependent of the kernel before
  Kernel special_kernel = nullptr;  ///< in place of the one that suits the plan

 private:
  void clear_score() const;

  DeviceComm device_;
  Symmetric<char> arena_;
  std::uint32_t salt_ = 0;
};

}  // namespace muster::test::primitives
