// Where the copies of a primitive's storage lie, when the caller has allocated it.
#pragma once

#include <cstdint>

#include "muster/coop.cuh"
#include "muster/detail/copies.hpp"
#include "muster/detail/nccl.cuh"
#include "muster/device_comm.hpp"

#include "muster/detail/prologue.hpp"

namespace muster::detail {

/// `copy(lsa_rank)` gives an address. In a closed buffer that would trap, where a call can refuse.
template <class Copy>
MUSTER_DEVICE Copies locate(const Commons& commons, ncclWindow_t window, std::uint32_t serial,
                            Copy copy, std::uint32_t label) {
  const Topology& topology = commons.topology;
  Copies copies{nullptr,
                0,
                topology.lsa_size,
                topology.lsa_rank,
                topology.rank - topology.lsa_rank,
                topology.size,
                commons.site(WaitKind::flag, 0, label)};
  if constexpr (is_checked_build) {
    // The window may have gone with the communicator, so that comes first.
    if (!inspect<Gpu>(Thread{}, copies.site)) {
      copies.closed = Refusal::closed_comm;
    } else if (is_closed(window, serial)) {
      copies.closed = Refusal::closed_buffer;
    }
    if (copies.closed != Refusal::none) return copies;
  }
  copies.first = copy(0);
  copies.stride = copy(1) - copies.first;
  return copies;
}

MUSTER_DEVICE Copies locate(const DeviceComm& comm, const Symmetric<char>& storage,
                            std::uint32_t label) {
  const auto copy = [&](int lsa_rank) { return storage.peer(lsa_rank); };
  return locate(commons_of(attachment_of(comm)), storage.window(), serial_of(storage), copy, label);
}

}  // namespace muster::detail

#include "muster/detail/epilogue.hpp"
