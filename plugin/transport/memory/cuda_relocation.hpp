// Puts host pages under NCCL's signal arrays, so that a signal is a store by the CPU.
//
// A store through a stream occupies the GPU's front end for 3 to 4 us, and the stores of all ranks
// on a GPU queue there. A kernel that polls host memory, as NCCL's do for the proxy's counters,
// sees a signal sooner, and no rank waits for another's.
#pragma once

#include <cstddef>
#include <memory>

namespace muster::transport {

/// Maps host memory with the same contents at the device address `base`, and returns where the CPU
/// sees it. Releasing the result brings the device memory back, with the contents of that moment.
/// No kernel may use the memory during either change.
///
/// Returns null, and changes nothing, unless the bytes are a small allocation of their own that no
/// other process or device can have mapped, and the driver can map host memory.
std::shared_ptr<std::byte> relocate_to_host(std::byte* base, std::size_t size);

}  // namespace muster::transport
