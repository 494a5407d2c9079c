// What the transport's GPU tests share: a window of known bytes and a device communicator.
#pragma once

#include <nccl_device.h>

#include <cstdint>
#include <vector>

#include "support/ranks.hpp"

namespace muster::test {

/// Byte `index` of what `rank` sends. Never 0, and its period divides no chunk size.
__host__ __device__ inline std::uint8_t pattern(int rank, std::size_t index) {
  return 1 + (index + 37 * rank) % 251;
}

inline std::vector<std::uint8_t> pattern_bytes(int rank, std::size_t first, std::size_t count) {
  std::vector<std::uint8_t> bytes(count);
  for (std::size_t i = 0; i < count; ++i) bytes[i] = pattern(rank, first + i);
  return bytes;
}

inline int next(const Rank& rank) { return (rank.rank + 1) % rank.size; }
inline int previous(const Rank& rank) { return (rank.rank + rank.size - 1) % rank.size; }

/// Collective: zeroed memory, registered on every rank.
class Window {
 public:
  Window(const Rank& rank, std::size_t size) : rank_(rank), size_(size) {
    check(ncclMemAlloc(reinterpret_cast<void**>(&data), size));
    check(ncclCommWindowRegister(rank.nccl, data, size, &handle, NCCL_WIN_COLL_SYMMETRIC));
    clear();
  }
  ~Window() {
    rank_.finish();
    check(ncclCommWindowDeregister(rank_.nccl, handle));
    check(ncclMemFree(data));
    rank_.rendezvous();
  }
  Window(const Window&) = delete;
  Window& operator=(const Window&) = delete;

  /// Collective.
  void clear() const {
    check(cudaMemsetAsync(data, 0, size_, rank_.stream));
    rank_.finish();
  }

  /// Collective: writes this rank's pattern.
  void fill() const {
    check(cudaMemcpyAsync(data, pattern_bytes(rank_.rank, 0, size_).data(), size_,
                          cudaMemcpyHostToDevice, rank_.stream));
    rank_.finish();
  }

  std::vector<std::uint8_t> read() const { return rank_.read(data, size_); }
  std::uint64_t word(std::size_t index) const {
    return rank_.read(reinterpret_cast<const std::uint64_t*>(data) + index, 1)[0];
  }

  std::uint8_t* data = nullptr;
  ncclWindow_t handle = nullptr;

 private:
  const Rank& rank_;
  std::size_t size_;
};

/// Collective: GIN with four contexts, a few signals, a counter and one barrier.
class Gin {
 public:
  explicit Gin(const Rank& rank, ncclGinConnectionType_t connection = NCCL_GIN_CONNECTION_FULL)
      : rank_(rank) {
    ncclDevCommRequirements requirements = NCCL_DEV_COMM_REQUIREMENTS_INITIALIZER;
    requirements.ginConnectionType = connection;
    requirements.ginContextCount = 4;
    requirements.ginSignalCount = 4;
    requirements.ginCounterCount = 1;
    requirements.railGinBarrierCount = 1;
    requirements.worldGinBarrierCount = connection == NCCL_GIN_CONNECTION_FULL ? 1 : 0;
    check(ncclDevCommCreate(rank.nccl, &requirements, &comm));
    rank.rendezvous();
  }
  ~Gin() {
    rank_.finish();
    ncclResult_t error = ncclSuccess;
    check(ncclCommGetAsyncError(rank_.nccl, &error));
    EXPECT_EQ(error, expected_error);
    check(ncclDevCommDestroy(rank_.nccl, &comm));
    rank_.rendezvous();
  }
  Gin(const Gin&) = delete;
  Gin& operator=(const Gin&) = delete;

  ncclDevComm comm{};
  ncclResult_t expected_error = ncclSuccess;

 private:
  const Rank& rank_;
};

/// NCCL's own GIN barrier over all ranks, which also waits for earlier puts.
__device__ inline void world_barrier(const ncclGin& gin) {
  ncclGinBarrierSession<ncclCoopCta>(ncclCoopCta(), gin, ncclTeamTagWorld(), 0)
      .sync(ncclCoopCta(), cuda::memory_order_acq_rel, ncclGinFenceLevel::Put);
}

template <class T>
__device__ T* local(ncclWindow_t window) {
  return static_cast<T*>(ncclGetLocalPointer(window, 0));
}

}  // namespace muster::test
