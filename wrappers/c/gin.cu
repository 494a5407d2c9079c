// The C ABI's GIN operations.
#include "abi.cuh"

using namespace muster;

namespace {

MUSTER_DEVICE Gin<AnyCoop> gin(muster_device_comm_t comm, muster_coop_t coop, int32_t context) {
  return {AnyCoop::from_bits(coop), abi::comm_at(comm),
          GinContext{abi::knows_nccl_layout(comm) ? context : -1}};
}

/// GIN needs no addresses.
MUSTER_DEVICE Symmetric<char> bytes_at(muster_window_t window, uint64_t offset) {
  muster_window_info_t info{};
  info.window = abi::window_at(window);
  return Symmetric<char>(info, offset);
}

}  // namespace

MUSTER_DEVICE_API muster_status_t muster_gin_put(muster_device_comm_t comm, muster_coop_t coop,
                                                 int32_t context, int32_t peer,
                                                 muster_window_t destination,
                                                 uint64_t destination_offset,
                                                 muster_window_t source, uint64_t source_offset,
                                                 uint64_t bytes) {
  return gin(comm, coop, context)
      .put(peer, bytes_at(destination, destination_offset), bytes_at(source, source_offset), bytes)
      .bits();
}

MUSTER_DEVICE_API muster_status_t muster_gin_put_signal(
    muster_device_comm_t comm, muster_coop_t coop, int32_t context, int32_t peer,
    muster_window_t destination, uint64_t destination_offset, muster_window_t source,
    uint64_t source_offset, uint64_t bytes, uint32_t signal, uint64_t value) {
  return gin(comm, coop, context)
      .put_signal(peer, bytes_at(destination, destination_offset), bytes_at(source, source_offset),
                  bytes, signal, value)
      .bits();
}

MUSTER_DEVICE_API muster_status_t muster_gin_get(muster_device_comm_t comm, muster_coop_t coop,
                                                 int32_t context, int32_t peer,
                                                 muster_window_t destination,
                                                 uint64_t destination_offset,
                                                 muster_window_t source, uint64_t source_offset,
                                                 uint64_t bytes) {
  return gin(comm, coop, context)
      .get(peer, bytes_at(destination, destination_offset), bytes_at(source, source_offset), bytes)
      .bits();
}

MUSTER_DEVICE_API muster_status_t muster_gin_signal(muster_device_comm_t comm, muster_coop_t coop,
                                                    int32_t context, int32_t peer, uint32_t signal,
                                                    uint64_t value) {
  return gin(comm, coop, context).signal(peer, signal, value).bits();
}

MUSTER_DEVICE_API muster_status_t muster_gin_wait_signal(muster_device_comm_t comm,
                                                         muster_coop_t coop, int32_t context,
                                                         uint32_t signal, uint64_t least,
                                                         uint64_t timeout_ns, int32_t sender) {
  return gin(comm, coop, context)
      .wait_signal(signal, least, Timeout::nanoseconds(timeout_ns), sender)
      .bits();
}

MUSTER_DEVICE_API muster_status_t muster_gin_flush(muster_device_comm_t comm, muster_coop_t coop,
                                                   int32_t context, uint64_t timeout_ns) {
  return gin(comm, coop, context).flush(Timeout::nanoseconds(timeout_ns)).bits();
}
