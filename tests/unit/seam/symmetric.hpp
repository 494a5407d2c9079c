// The caller's storage for mailboxes or tile flags, on an LSA team.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "muster/detail/copies.hpp"

namespace muster::seam {

/// Zeroed. The team's world ranks start at 100, so that no test can take them for LSA ranks.
class SymmetricStorage {
 public:
  static constexpr int first_world_rank = 100;
  static constexpr std::uint32_t label = 7;

  SymmetricStorage(int size, std::size_t bytes)
      : size_(size), stride_((bytes + 15) / 16 * 2), words_(stride_ * size), monitors_(size) {
    for (detail::MonitorPage& page : monitors_) {
      page.signature = detail::MonitorPage::muster_signature;
      page.stall_ticks = ~0U;
    }
  }

  detail::Copies copies(int rank) {
    return {reinterpret_cast<char*>(words_.data()),
            static_cast<std::int64_t>(stride_ * sizeof(std::uint64_t)),
            size_,
            rank,
            first_world_rank,
            first_world_rank + size_,
            {&monitors_[rank], nullptr, {detail::WaitKind::flag, 0, label}}};
  }

  detail::MonitorPage& monitor(int rank) { return monitors_[rank]; }
  /// For use between launches.
  std::vector<std::uint64_t> snapshot() const { return words_; }

 private:
  int size_;
  std::size_t stride_;
  std::vector<std::uint64_t> words_;
  std::vector<detail::MonitorPage> monitors_;
};

}  // namespace muster::seam
