// The caller's storage for mailboxes or tile flags, as addresses on the calling rank.
#pragma once

#include <cstdint>

#include "muster/detail/checked.hpp"

#include "muster/detail/prologue.hpp"

namespace muster::detail {

struct Copies {
  char* first;  ///< that of LSA rank 0
  std::int64_t stride;
  int size;
  int rank;
  int first_world_rank;
  int world_size;
  Site site;
  Refusal closed = Refusal::none;  ///< what a checked build found closed: then nothing is touched

  MUSTER_DEVICE char* of(int lsa_rank) const { return first + lsa_rank * stride; }

  MUSTER_DEVICE Refusal unusable() const {
    if constexpr (is_checked_build) {
      if (closed != Refusal::none) return closed;
    }
    const auto address = reinterpret_cast<std::uintptr_t>(first);
    if (address == 0 || address % 16 != 0) return Refusal::address;
    return site.label.index > Label::max_index ? Refusal::label : Refusal::none;
  }
};

}  // namespace muster::detail

#include "muster/detail/epilogue.hpp"
