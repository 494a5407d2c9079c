// One rank's set-up for running scripts.
#pragma once

#include <optional>

#include "kernels.hpp"
#include "muster/muster.hpp"
#include "support/ranks.hpp"

namespace muster::test {

class Stage {
 public:
  /// Collective. Network kinds get GIN wherever the transport plugin is loaded.
  Stage(const Rank& rank, Subject subject, Config config = {});
  /// Collective.
  ~Stage();
  Stage(const Stage&) = delete;
  Stage& operator=(const Stage&) = delete;

  /// Collective: loads the subject's kernel for the script's coop, and clears the tally.
  void prepare();
  /// Launches the script on this rank alone, and moves its first round past this launch's rounds.
  void enqueue(cudaStream_t stream = nullptr);
  /// Waits for this rank's stream.
  Tally tally() const;
  /// Collective: the three above.
  Tally run();
  /// Collective: run(), expecting `coops` coops to check every round and find no fault.
  void expect_pass(int coops = 1);

  /// Collective: replaces the slots, to make room for more coops or words.
  void resize(int coops, int words);
  /// Collective: makes puts late by sending this much ahead of them.
  void add_ballast(std::size_t bytes);

  const Rank& rank;
  Subject subject;
  std::optional<Comm> comm;
  Script script{};
  dim3 grid = 1;
  dim3 block = 128;

 private:
  const void* kernel() const;

  std::optional<Buffer<Tally>> tally_;
  std::vector<Buffer<char>> buffers_;
  bool has_users_comm_ = false;
};

/// Expects all of `threads` to have ended with `status`.
void expect_status(const Tally& tally, std::uint32_t threads, Status status);

}  // namespace muster::test
