#pragma once

#include <cstddef>

#include "memory/memory.hpp"

namespace muster::transport {

/// How much of a communicator's staging one link may hold in each direction, so that a slow peer
/// leaves some for the others.
class StagingShare {
 public:
  bool has_room() const { return used_ < whole; }
  void take(std::size_t size) { used_ += cost(size); }
  void give_back(std::size_t size) { used_ -= cost(size); }

 private:
  /// Four large chunks or 64 small ones.
  static constexpr std::size_t whole = 64;
  static std::size_t cost(std::size_t size) { return size == 0 ? 0 : size <= small_chunk ? 1 : 16; }

  std::size_t used_ = 0;
};

}  // namespace muster::transport
