// What the tests with a network share.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "seam/cluster.hpp"

namespace muster::seam {

/// Words for transfers to land in: one for each round, receiver and sender.
class Landings {
 public:
  Landings(int rounds, int ranks) : ranks_(ranks), words_(rounds * ranks * ranks) {}

  std::span<std::uint32_t> word(int round, int receiver, int sender) {
    return {&words_[(round * ranks_ + receiver) * ranks_ + sender], 1};
  }

 private:
  int ranks_;
  std::vector<std::uint32_t> words_;
};

inline Layout gin(int ranks, int contexts = 1) {
  return {.kind = Kind::gin, .ranks = ranks, .lsa_size = 1, .gin_contexts = contexts};
}

inline Layout hierarchy(int teams, int team_size, int contexts = 1) {
  return {.kind = Kind::hierarchical,
          .ranks = teams * team_size,
          .lsa_size = team_size,
          .gin_contexts = contexts};
}

/// The ranks whose windows `rank` may read after a barrier.
inline Strided readable(const Layout& layout, int rank) {
  return {rank - rank % layout.lsa_size, 1, layout.lsa_size};
}

}  // namespace muster::seam
