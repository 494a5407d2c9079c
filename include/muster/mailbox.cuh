// Barriers for one thread that carry a value from every rank to every rank.
#pragma once

#include <cstdint>

#include "muster/detail/locate.cuh"
#include "muster/mailboxes.hpp"

#include "muster/detail/prologue.hpp"

namespace muster {

/// A thread's use of one mailbox, shared with one thread on each rank of the LSA team. A round
/// takes one flight and no fence, so it orders no other memory. Any bits are a valid value.
/// Mailbox and PacketMailbox say how to open one.
///
/// As with a barrier, the state lives in device memory and nothing has to be closed. A later
/// kernel may give the mailbox to another thread; within a kernel, synchronise the two first.
template <class Format>
class MailboxSession {
 public:
  using Value = typename Format::Value;

  /// Starts a round: sends `value` to every rank, this one too, and does not wait for them.
  /// Returns bad_argument, and does nothing, if the mailbox is not valid or a round is open.
  MUSTER_DEVICE Status send(Value value) {
    return send_each([&](int /*lsa_rank*/) { return value; });
  }

  /// The same, with `compose(lsa_rank)` as the value for each rank.
  template <class Compose>
  MUSTER_DEVICE Status send_each(Compose compose) {
    return protocol_.send(compose);
  }

  /// Ends the round: calls `visit(lsa_rank, value)` for every rank, in rank order.
  /// After timed_out it has visited none, and the round stays open for another receive.
  /// Returns bad_argument if no round is open.
  template <class Visit>
  MUSTER_DEVICE Status receive(Visit visit, Timeout timeout = {}) {
    return protocol_.receive(visit, timeout);
  }

  /// send, then receive.
  template <class Visit>
  MUSTER_DEVICE Status exchange(Value value, Visit visit, Timeout timeout = {}) {
    return exchange_each([&](int /*lsa_rank*/) { return value; }, visit, timeout);
  }

  /// send_each, then receive.
  template <class Compose, class Visit>
  MUSTER_DEVICE Status exchange_each(Compose compose, Visit visit, Timeout timeout = {}) {
    return protocol_.exchange(compose, visit, timeout);
  }

  /// Whether the index, the label and the storage are usable.
  MUSTER_DEVICE bool valid() const { return protocol_.valid(); }

  /// Whether this mailbox has a send whose receive has not yet succeeded.
  MUSTER_DEVICE bool in_round() const { return protocol_.in_round(); }

 protected:
  template <class Set>
  MUSTER_DEVICE MailboxSession(const DeviceComm& comm, const Set& set, std::uint32_t index)
      : protocol_(detail::locate(comm, set.storage, set.label), set.count, index) {}

 private:
  detail::MailboxProtocol<detail::Gpu, Format> protocol_;
};

/// Carries a std::uint64_t.
///
///     muster::Mailbox mailbox(comm, mailboxes, threadIdx.x);
///     std::uint64_t total = 0;
///     if (!mailbox.exchange(mine, [&](int, std::uint64_t value) { total += value; })) return;
class Mailbox : public MailboxSession<detail::Halves> {
 public:
  /// Opens `index`, below mailboxes.count.
  MUSTER_DEVICE Mailbox(const DeviceComm& comm, const Mailboxes& mailboxes, std::uint32_t index)
      : MailboxSession(comm, mailboxes, index) {}
};

/// Carries any trivially copyable T, 12 bytes to each 16 that cross the link. Needs PTX 8.4.
///
///     muster::PacketMailbox<float4> mailbox(comm, packets, threadIdx.x);
///     if (!mailbox.exchange(mine, [&](int, float4 value) { add(total, value); })) return;
template <class T>
class PacketMailbox : public MailboxSession<detail::Pieces<T>> {
 public:
  /// Opens `index`, below packets.count.
  MUSTER_DEVICE PacketMailbox(const DeviceComm& comm, const Packets<T>& packets,
                              std::uint32_t index)
      : PacketMailbox::MailboxSession(comm, packets, index) {}
};

}  // namespace muster

#include "muster/detail/epilogue.hpp"
