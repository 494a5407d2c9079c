// Between the C ABI's integers and the templates' types.
#pragma once

#include <cstdint>

#include "muster/muster.cuh"

#include "muster/detail/prologue.hpp"

#ifdef MUSTER_BITCODE
#define MUSTER_DEVICE_API __device__ __attribute__((always_inline))
#else
// nvcc would not emit a __forceinline__ function; marked as used, it would survive every link.
#define MUSTER_DEVICE_API __device__ __inline_hint__
#endif
#include "muster_device.h"

#ifdef MUSTER_BITCODE
/// In constant_load.ll.
extern "C" __device__ std::uint32_t constant_load(const std::uint32_t* address);
#else
MUSTER_DEVICE std::uint32_t constant_load(const std::uint32_t* address) {
  return muster::detail::load_constant(address);
}
#endif

namespace muster::abi {

static_assert(static_cast<int>(StatusCode::timed_out) == MUSTER_STATUS_TIMED_OUT &&
              static_cast<int>(StatusCode::aborted) == MUSTER_STATUS_ABORTED &&
              static_cast<int>(StatusCode::bad_argument) == MUSTER_STATUS_BAD_ARGUMENT &&
              static_cast<int>(StatusCode::broken) == MUSTER_STATUS_BROKEN &&
              static_cast<int>(StatusCode::mismatch) == MUSTER_STATUS_MISMATCH);
static_assert(static_cast<int>(Order::acquire) == MUSTER_ORDER_ACQUIRE &&
              static_cast<int>(Order::release) == MUSTER_ORDER_RELEASE);
static_assert(static_cast<int>(Fence::put) == MUSTER_FENCE_PUT &&
              static_cast<int>(Fence::get) == MUSTER_FENCE_GET &&
              static_cast<int>(Fence::rail_put) == MUSTER_FENCE_RAIL_PUT);
static_assert(static_cast<int>(Team::rail) == MUSTER_TEAM_RAIL &&
              static_cast<int>(Team::world) == MUSTER_TEAM_WORLD &&
              static_cast<int>(declared_team(0)) == MUSTER_TEAM_DECLARED &&
              static_cast<int>(Hierarchy::lsa) == MUSTER_HIERARCHY_LSA &&
              static_cast<int>(declared_hierarchy(0)) == MUSTER_HIERARCHY_DECLARED);

MUSTER_DEVICE const DeviceComm& comm_at(muster_device_comm_t comm) {
  return *static_cast<const DeviceComm*>(__cvta_global_to_generic(comm));
}

MUSTER_DEVICE const detail::Attachment& attachment_at(muster_device_comm_t comm) {
  return detail::attachment_of(comm_at(comm));
}

MUSTER_DEVICE ncclWindow_t window_at(muster_window_t window) {
  return static_cast<ncclWindow_t>(__cvta_global_to_generic(window));
}

/// Each call resolves its barrier afresh. The loads are marked constant, so once the calls are
/// inlined the optimiser merges them into open's, and a loop of syncs reloads nothing.
struct ConstantRead {
  template <class T>
  MUSTER_DEVICE T operator()(const T& field) const {
    // NOLINTBEGIN(bugprone-sizeof-expression): T may be a word or a pointer
    std::uint32_t words[sizeof(T) / sizeof(std::uint32_t)];
#pragma unroll
    for (std::size_t i = 0; i < sizeof words / sizeof *words; ++i) {
      words[i] = constant_load(reinterpret_cast<const std::uint32_t*>(&field) + i);
    }
    T value;
    __builtin_memcpy(&value, words, sizeof value);
    // NOLINTEND(bugprone-sizeof-expression)
    return value;
  }
  MUSTER_DEVICE static std::uintptr_t annex(const detail::Attachment& attachment) {
    return __cvta_generic_to_global(&attachment) + detail::Annex::offset;
  }
};

MUSTER_DEVICE detail::Commons commons_at(muster_device_comm_t comm) {
  return detail::commons_of(attachment_at(comm), ConstantRead{});
}

template <class T>
MUSTER_DEVICE T* at(std::uint64_t address) {
  return reinterpret_cast<T*>(address);
}

MUSTER_DEVICE detail::Copies locate(muster_device_comm_t comm, muster_window_t window,
                                    std::uint64_t offset, std::uint32_t label) {
  const auto copy = [&](int lsa_rank) {
    return detail::lsa_copy(window_at(window), offset, lsa_rank, ConstantRead{});
  };
  return detail::locate(commons_at(comm), window_at(window), detail::WindowMark::no_serial, copy,
                        label);
}

/// GIN reads the ncclDevComm, so it needs the bitcode that was built with the host library.
MUSTER_DEVICE bool knows_nccl_layout(muster_device_comm_t comm) {
  return ConstantRead{}(comm_at(comm).nccl().version) == NCCL_VERSION_CODE;
}

/// A muster_barrier_t: 16 bits of team, 16 of context and 32 of index.
struct BarrierName {
  std::int32_t team;
  std::int32_t context;
  std::uint32_t index;

  MUSTER_DEVICE muster_barrier_t pack() const {
    return narrow(team) << 48 | narrow(context) << 32 | index;
  }

  MUSTER_DEVICE static BarrierName unpack(muster_barrier_t bits) {
    return {static_cast<std::int16_t>(bits >> 48), static_cast<std::int16_t>(bits >> 32),
            static_cast<std::uint32_t>(bits)};
  }

  /// A value out of range stays out of range.
  MUSTER_DEVICE static std::uint64_t narrow(std::int32_t value) {
    return static_cast<std::uint16_t>(value < -1 || value > INT16_MAX ? INT16_MAX : value);
  }
};

/// A muster_session_t: what a call left. The barrier's state is in device memory alone.
struct SessionWord {
  Status status;
  bool in_round;

  MUSTER_DEVICE muster_session_t pack() const {
    return muster_session_t{in_round} << 32 | status.bits();
  }

  MUSTER_DEVICE static SessionWord unpack(muster_session_t bits) {
    return {Status::from_bits(static_cast<std::uint32_t>(bits)), bits >> 32 != 0};
  }
};

}  // namespace muster::abi
