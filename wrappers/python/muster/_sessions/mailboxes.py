"""Mailboxes: barriers for one thread, which carry a value from every rank."""

# mypy: warn-return-any=False

from typing import Any

from muster._generated.constants import MUSTER_MAX_PACKET_BYTES
from muster._types import NO_TIMEOUT, Team

from .compiler import (
    DeviceOnly,
    TypingError,
    abi,
    address_of,
    branching,
    device_class,
    device_function,
    int64,
    length,
    make,
    packet_layout,
    select,
    specialised,
    spill,
    uint32,
    uint64,
)
from .core import Status, size
from .memory import Symmetric


@specialised
def _packet_bytes(dtype: Any) -> Any:
    element, count, bits = packet_layout(dtype)
    packet_bytes = count * bits // 8
    if packet_bytes not in range(4, MUSTER_MAX_PACKET_BYTES + 1, 4):
        packet = element if count == 1 else f"a packet of {count} {element}"
        raise TypingError(
            f"a packet has a multiple of 4 bytes, up to {MUSTER_MAX_PACKET_BYTES}, "
            f"but {packet} has {packet_bytes}"
        )

    def constant(dtype: Any) -> Any:
        return uint32(packet_bytes)

    return constant


@specialised
def _place_for_each_rank(comm: Any, values: Any, dtype: Any) -> Any:
    """The address of `values`, or null if it is too short: the call refuses that and reports it."""
    element, count, _ = packet_layout(dtype)
    elements = (int64, uint64) if element in (int64, uint64) else (element,)
    address = address_of("values", elements)

    def checked(comm: Any, values: Any, dtype: Any) -> Any:
        return select(length(values) >= count * size(comm, Team.LSA), address(values), uint64(0))

    return checked


@device_class
class Mailboxes(DeviceOnly):
    """`Mailboxes(storage, count, label)`: where mailboxes lie. Equal on all ranks.

    `storage` has `muster.mailbox_bytes(count, lsa_size)` bytes, aligned to 16 and zeroed before
    their first use. `label` is the flag index that the roll call gives them all.
    """

    _storage: Symmetric
    _count: int
    _label: int

    @staticmethod
    def _create(storage: Symmetric, count: int, label: int = 0) -> Any:
        return make(Mailboxes, (storage, uint32(count), uint32(label)))


@device_class
class Packets(DeviceOnly):
    """`Packets(storage, count, dtype, label)`: the same, sized by `muster.packets_bytes`.

    `dtype` is a packet's type: a number's, or a tuple's, such as a global `UniTuple(float32, 4)` in
    Numba and `(Float32, 4)` in the CuTe DSL. It has a multiple of 4 bytes, up to 48. Storage that
    has served one size must be zeroed for another.
    """

    _set: Mailboxes
    _dtype: Any
    _bytes: int

    @staticmethod
    def _create(storage: Symmetric, count: int, dtype: Any, label: int = 0) -> Any:
        return make(Packets, (Mailboxes(storage, count, label), dtype, _packet_bytes(dtype)))


@device_function
def _join(mailbox: Any, rest: Any) -> Any:
    """A call's arguments, as the C ABI takes them."""
    storage = mailbox._set._storage
    first = mailbox._comm, storage._window, storage._offset, mailbox._set._count, mailbox._index
    return first + rest


class _MailboxSession(DeviceOnly):
    _comm: int
    _set: Mailboxes
    _index: int

    @branching
    def exchange(self: Any, value: Any, values: Any, timeout_ns: int = NO_TIMEOUT) -> Status:
        """`send`, then `receive`."""
        status = self.send(value)
        if status.ok():
            status = self.receive(values, timeout_ns)
        return status


@device_class
class Mailbox(_MailboxSession):
    """`Mailbox(comm, mailboxes, index)`: carries 64 bits between one thread of each LSA rank.

    A round takes one flight and no fence, so it orders no other memory.
    """

    def send(self, value: int) -> Status:
        """Starts a round: sends `value` to every rank, this one too, and does not wait."""
        return Status(abi.mailbox_send(*_join(self, (value,))))

    def receive(self, values: Any, timeout_ns: int = NO_TIMEOUT) -> Status:
        """Ends the round: stores each rank's value in an array of 64-bit integers, in rank order.

        After a timeout, or if the array is too short, it has stored none and the round stays open.
        """
        rest = _place_for_each_rank(self._comm, values, uint64), timeout_ns, self._set._label
        return Status(abi.mailbox_receive(*_join(self, rest)))

    @staticmethod
    def _create(comm: int, mailboxes: Mailboxes, index: int) -> Any:
        return make(Mailbox, (uint64(comm), mailboxes, uint32(index)))


@device_class
class PacketMailbox(_MailboxSession):
    """`PacketMailbox(comm, packets, index)`: a Mailbox for the packets' type.

    `values` is a contiguous array of the packets' elements, with a row for each LSA rank.
    """

    _packets: Packets

    def send(self, value: Any) -> Status:
        """As `Mailbox.send`. The number or tuple is converted to the packets' type."""
        rest = self._packets._bytes, spill(value, self._packets._dtype), 0
        return Status(abi.packet_send(*_join(self, rest)))

    def send_each(self, values: Any) -> Status:
        """`send`, with `values[lsa_rank]` as the value for each rank."""
        address = _place_for_each_rank(self._comm, values, self._packets._dtype)
        rest = self._packets._bytes, address, self._packets._bytes
        return Status(abi.packet_send(*_join(self, rest)))

    def receive(self, values: Any, timeout_ns: int = NO_TIMEOUT) -> Status:
        """As `Mailbox.receive`."""
        address = _place_for_each_rank(self._comm, values, self._packets._dtype)
        rest = self._packets._bytes, address, timeout_ns, self._set._label
        return Status(abi.packet_receive(*_join(self, rest)))

    @branching
    def exchange_each(self, values: Any, timeout_ns: int = NO_TIMEOUT) -> Status:
        """`send_each`, then `receive` in the same array."""
        status = self.send_each(values)
        if status.ok():
            status = self.receive(values, timeout_ns)
        return status

    @staticmethod
    def _create(comm: int, packets: Packets, index: int) -> Any:
        return make(PacketMailbox, (uint64(comm), packets._set, uint32(index), packets))
