// The C ABI's mailboxes and packets.
#include "abi.cuh"

using namespace muster;

namespace {

/// Room for the largest packet. Once its size is a constant, the rest takes no registers.
struct Parcel {
  uint32_t words[MUSTER_MAX_PACKET_BYTES / 4];
};
using Parcels = detail::Pieces<Parcel, 8>;

static_assert(MUSTER_MAILBOX_BYTES(3, 5) == Mailboxes::bytes(3, 5) &&
              MUSTER_PACKETS_BYTES(3, 5, 8) == Packets<int2>::bytes(3, 5) &&
              MUSTER_PACKETS_BYTES(3, 5, 16) == Packets<int4>::bytes(3, 5) &&
              MUSTER_PACKETS_BYTES(3, 5, 48) == Packets<Parcel>::bytes(3, 5));

MUSTER_DEVICE void copy(uint32_t* to, const uint32_t* from, uint32_t bytes) {
#pragma unroll
  for (uint32_t word = 0; word < MUSTER_MAX_PACKET_BYTES / 4; ++word) {
    if (4 * word < bytes) to[word] = from[word];
  }
}

/// Calls `use` with the mailbox, unless the size or the values' address is refused.
template <class Use>
MUSTER_DEVICE muster_status_t with_packets(const detail::Copies& copies, uint32_t count,
                                           uint32_t index, uint32_t bytes, bool aligned, Use use) {
  const bool fits = bytes != 0 && bytes % 4 == 0 && bytes <= MUSTER_MAX_PACKET_BYTES;
  if (!fits || !aligned) {
    const Status refusal = detail::refuse(fits ? detail::Refusal::address : detail::Refusal::count);
    return detail::report<detail::Gpu>(copies.site, refusal, detail::NoNetwork{}, bytes,
                                       MUSTER_MAX_PACKET_BYTES)
        .bits();
  }
  detail::MailboxProtocol<detail::Gpu, Parcels> mailbox(copies, count, index, {bytes / 4});
  return use(mailbox).bits();
}

}  // namespace

MUSTER_DEVICE_API muster_status_t muster_mailbox_send(muster_device_comm_t comm,
                                                      muster_window_t window, uint64_t offset,
                                                      uint32_t count, uint32_t index,
                                                      uint64_t value) {
  detail::MailboxProtocol<detail::Gpu> mailbox(abi::locate(comm, window, offset, 0), count, index);
  return mailbox.send([=](int /*lsa_rank*/) { return value; }).bits();
}

MUSTER_DEVICE_API muster_status_t muster_mailbox_receive(muster_device_comm_t comm,
                                                         muster_window_t window, uint64_t offset,
                                                         uint32_t count, uint32_t index,
                                                         uint64_t values, uint64_t timeout_ns,
                                                         uint32_t label) {
  detail::Copies copies = abi::locate(comm, window, offset, label);
  if (values == 0 || values % sizeof(uint64_t) != 0) copies.first = nullptr;  // which is refused
  detail::MailboxProtocol<detail::Gpu> mailbox(copies, count, index);
  const auto keep = [=](int rank, uint64_t value) { abi::at<uint64_t>(values)[rank] = value; };
  return mailbox.receive(keep, Timeout::nanoseconds(timeout_ns)).bits();
}

MUSTER_DEVICE_API muster_status_t muster_packet_send(muster_device_comm_t comm,
                                                     muster_window_t window, uint64_t offset,
                                                     uint32_t count, uint32_t index, uint32_t bytes,
                                                     uint64_t values, uint32_t stride) {
  const auto compose = [=](int rank) {
    Parcel parcel{};
    copy(parcel.words, abi::at<uint32_t>(values + uint64_t{stride} * rank), bytes);
    return parcel;
  };
  return with_packets(abi::locate(comm, window, offset, 0), count, index, bytes,
                      values != 0 && (values | stride) % 4 == 0,
                      [&](auto& mailbox) { return mailbox.send(compose); });
}

MUSTER_DEVICE_API muster_status_t muster_packet_receive(muster_device_comm_t comm,
                                                        muster_window_t window, uint64_t offset,
                                                        uint32_t count, uint32_t index,
                                                        uint32_t bytes, uint64_t values,
                                                        uint64_t timeout_ns, uint32_t label) {
  const auto keep = [=](int rank, const Parcel& parcel) {
    copy(abi::at<uint32_t>(values + uint64_t{bytes} * rank), parcel.words, bytes);
  };
  return with_packets(
      abi::locate(comm, window, offset, label), count, index, bytes, values != 0 && values % 4 == 0,
      [&](auto& mailbox) { return mailbox.receive(keep, Timeout::nanoseconds(timeout_ns)); });
}
