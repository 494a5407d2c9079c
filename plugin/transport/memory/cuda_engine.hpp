// A CUDA device's copy engine, driven so that it needs no SM and waits for no time slice.
#pragma once

#include <memory>

#include "memory/copy_engine.hpp"

namespace muster::transport {

/// The ordinal of the device that owns this memory. Throws if none does, or there is no driver.
int cuda_device_of(const std::byte* address);

std::unique_ptr<CopyEngine> open_cuda_engine(int device, std::size_t staging_size);

}  // namespace muster::transport
