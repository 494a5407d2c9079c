// Running a test on each barrier and interface that the process's LSA layout suits.
#pragma once

#include <functional>
#include <vector>

#include "stage.hpp"

namespace muster::test {

inline bool has_network() { return lsa_team_size() != 0; }

/// The smallest job with four ranks and, on a network, two LSA teams.
inline int usual_size() { return lsa_team_size() == 4 ? 8 : 4; }

inline std::vector<Subject> subjects() {
  using enum Kind;
  using enum Interface;
  if (!has_network()) {
    return {{lsa, templates},    {lsa, typed_coops},        {lsa, bitcode},
            {lsa, nccl_handles}, {hierarchical, templates}, {hierarchical, bitcode}};
  }
  return {{gin, templates},          {gin, bitcode},          {gin, nccl_handles},
          {hierarchical, templates}, {hierarchical, bitcode}, {hierarchical, nccl_handles}};
}

inline void run_on(Subject subject, int size, Config config,
                   const std::function<void(Stage&)>& body) {
  config.barriers = 8;
  run_ranks(size, [&](const Rank& rank) {
    SCOPED_TRACE(testing::Message() << "kind " << static_cast<int>(subject.kind) << ", interface "
                                    << static_cast<int>(subject.interface));
    Stage stage(rank, subject, config);
    body(stage);
  });
}

inline void run_on_each(int size, const Config& config, const std::function<void(Stage&)>& body) {
  for (const Subject subject : subjects()) run_on(subject, size, config, body);
}

inline void run_on_each(int size, const std::function<void(Stage&)>& body) {
  run_on_each(size, {}, body);
}

}  // namespace muster::test
