// The storage of a set of mailboxes, for host code to size and to pass to kernels.
#pragma once

#include <cstddef>
#include <cstdint>

#include "muster/detail/mailbox_protocol.hpp"
#include "muster/device_comm.hpp"

#include "muster/detail/prologue.hpp"

namespace muster {

/// Equal on all ranks. mailbox.cuh says how a kernel uses one.
///
///     auto buffer = comm.allocate<char>(muster::Mailboxes::bytes(256, comm.lsa_size()));
///     muster::Mailboxes mailboxes{buffer.device(), 256};
struct Mailboxes {
  Symmetric<char> storage;  ///< bytes() long, aligned to 16, and zeroed before its first use
  std::uint32_t count = 0;
  std::uint32_t label = 0;  ///< the flag index that the roll call gives them all, below 2^24

  MUSTER_HOST_DEVICE static constexpr std::size_t bytes(std::uint32_t count, int lsa_size) {
    return detail::mailbox_bytes(detail::Halves{}, count, lsa_size);
  }
};

/// The same for PacketMailbox<T>. Storage that has served one size of T must be zeroed for another.
template <class T>
struct Packets {
  Symmetric<char> storage;
  std::uint32_t count = 0;
  std::uint32_t label = 0;

  MUSTER_HOST_DEVICE static constexpr std::size_t bytes(std::uint32_t count, int lsa_size) {
    return detail::mailbox_bytes(detail::Pieces<T>{}, count, lsa_size);
  }
};

}  // namespace muster

#include "muster/detail/epilogue.hpp"
