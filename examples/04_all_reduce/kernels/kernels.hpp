// What the launcher and the kernels share.
#pragma once

#include <cstddef>
#include <cstdint>

#include "muster/mailboxes.hpp"
#include "plan.hpp"

namespace all_reduce {

/// Every kernel takes a Call and a muster::DeviceComm.
struct Call {
  /// Both are moved back by `begin` bytes, so that the input starts on a whole pack.
  muster::Symmetric<char> input;
  muster::Symmetric<char> output;
  std::size_t begin;  ///< the message is the bytes from begin to end
  std::size_t end;
  std::size_t packs;
  std::size_t share;  ///< packs for each CTA
  Type type;
  Op op;
  muster::Timeout timeout;
  std::uint32_t first_barrier;

  muster::Mailboxes mailboxes;
  muster::Symmetric<char> staging;
  std::size_t slot_bytes;
  std::uint32_t* rounds;   ///< how often each CTA has used its staging slots
  std::uint32_t* failure;  ///< in host memory
};

/// Precondition: `kernel` is not automatic.
const void* find_kernel(Kernel kernel, Type type);

}  // namespace all_reduce
