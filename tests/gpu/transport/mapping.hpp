// Memory from CUDA's virtual memory calls, which is what NCCL registers.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <span>
#include <vector>

#include "support/ranks.hpp"

// The tests do not link the driver, so that they start, and skip, where there is none.
#define DRIVER(function) find_in_driver<decltype(&(function))>(#function)

namespace muster::test {

template <class Function>
Function find_in_driver(const char* name) {
  void* address = nullptr;
  check(cudaGetDriverEntryPointByVersion(name, &address, CUDA_VERSION, cudaEnableDefault));
  return reinterpret_cast<Function>(address);
}

/// Segments of 2 MiB side by side, which the current device can reach. By default it is like the
/// memory of NCCL's signals: one segment on the device, not to be shared.
class Mapping {
 public:
  explicit Mapping(const std::vector<CUmemLocationType>& segments = {CU_MEM_LOCATION_TYPE_DEVICE},
                   CUmemAllocationHandleType sharing = CU_MEM_HANDLE_TYPE_NONE) {
    int device = 0;
    check(cudaGetDevice(&device));
    check(cudaSetDevice(device));
    EXPECT_EQ(DRIVER(cuMemAddressReserve)(&address_, segments.size() * segment_size, 0, 0, 0),
              CUDA_SUCCESS);
    for (const CUmemLocationType type : segments) {
      const bool is_on_device = type == CU_MEM_LOCATION_TYPE_DEVICE;
      const CUmemAllocationProp properties{.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                           .requestedHandleTypes = sharing,
                                           .location = {type, is_on_device ? device : 0},
                                           .allocFlags = {.gpuDirectRDMACapable = is_on_device}};
      const CUmemAccessDesc access{{CU_MEM_LOCATION_TYPE_DEVICE, device},
                                   CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
      const CUdeviceptr start = address_ + pages_.size() * segment_size;
      EXPECT_EQ(DRIVER(cuMemCreate)(&pages_.emplace_back(), segment_size, &properties, 0),
                CUDA_SUCCESS);
      EXPECT_EQ(DRIVER(cuMemMap)(start, segment_size, 0, pages_.back(), 0), CUDA_SUCCESS);
      EXPECT_EQ(DRIVER(cuMemSetAccess)(start, segment_size, &access, 1), CUDA_SUCCESS);
    }
  }

  ~Mapping() {
    EXPECT_EQ(DRIVER(cuMemUnmap)(address_, bytes().size()), CUDA_SUCCESS);
    for (const auto pages : pages_) EXPECT_EQ(DRIVER(cuMemRelease)(pages), CUDA_SUCCESS);
    EXPECT_EQ(DRIVER(cuMemAddressFree)(address_, bytes().size()), CUDA_SUCCESS);
  }

  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;

  std::span<std::byte> bytes() const {
    return {reinterpret_cast<std::byte*>(address_), pages_.size() * segment_size};
  }

  bool has_its_own_pages() const {
    CUmemGenericAllocationHandle pages = 0;
    EXPECT_EQ(DRIVER(cuMemRetainAllocationHandle)(&pages, bytes().data()), CUDA_SUCCESS);
    DRIVER(cuMemRelease)(pages);
    return pages == pages_.front();
  }

  void set_word(std::uint64_t value) const {
    check(cudaMemcpy(bytes().data(), &value, sizeof value, cudaMemcpyDefault));
    check(cudaDeviceSynchronize());
  }

  std::uint64_t word() const {
    std::uint64_t value = 0;
    check(cudaMemcpy(&value, bytes().data(), sizeof value, cudaMemcpyDefault));
    return value;
  }

 private:
  static constexpr std::size_t segment_size = 2 << 20;

  std::vector<CUmemGenericAllocationHandle> pages_;
  CUdeviceptr address_ = 0;
};

}  // namespace muster::test
