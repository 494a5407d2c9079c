"""The mailboxes of muster.numba: barriers for one thread, which carry a value from every rank."""

# mypy: warn-return-any=False

from typing import Any

from numba.cuda import cgutils, types
from numba.cuda.core.errors import TypingError
from numba.cuda.extending import intrinsic
from numba.cuda.types import int64, uint32, uint64

from muster._generated.constants import MUSTER_MAX_PACKET_BYTES
from muster._numba_class import (
    DeviceOnly,
    address_signature,
    device_class,
    device_function,
    make,
    specialised,
)
from muster._numba_core import Status, abi, size
from muster._numba_memory import Symmetric
from muster._types import NO_TIMEOUT, Team


def _layout(packet: Any) -> tuple[Any, int, int]:
    """The type of a packet's elements, their number, and its size in bytes."""
    whole = getattr(packet, "instance_type", None)
    element, count = (whole.dtype, whole.count) if isinstance(whole, types.UniTuple) else (whole, 1)
    if not isinstance(element, types.Number):
        raise TypingError(
            f"'dtype' must be a type such as numpy.float32 or UniTuple(float32, 4), not {packet}"
        )
    packet_bytes = count * element.bitwidth // 8
    if packet_bytes not in range(4, MUSTER_MAX_PACKET_BYTES + 1, 4):
        raise TypingError(
            f"a packet has a multiple of 4 bytes, up to {MUSTER_MAX_PACKET_BYTES}, "
            f"but {whole} has {packet_bytes}"
        )
    return element, count, packet_bytes


@specialised
def _packet_bytes(dtype: Any) -> Any:
    _, _, packet_bytes = _layout(dtype)

    def constant(dtype: Any) -> Any:
        return uint32(packet_bytes)

    return constant


@intrinsic
def _spill(typing: Any, value: Any, dtype: Any) -> Any:
    """The address of a local copy of `value` as a packet, which the optimiser removes."""
    packet = dtype.instance_type
    if typing.can_convert(value, packet) is None:
        raise TypingError(f"'value' must be a {packet}, not {value}")

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        copy = cgutils.alloca_once_value(
            builder, context.cast(builder, arguments[0], value, packet)
        )
        copy.align = 8
        return builder.ptrtoint(copy, context.get_value_type(uint64))

    return uint64(value, dtype), generate


@specialised
def _place_for_each_rank(comm: Any, values: Any, dtype: Any) -> Any:
    """The address of `values`, or null if it is too short: the call refuses that and reports it."""
    element, count, _ = _layout(dtype)
    elements = (int64, uint64) if element in (int64, uint64) else (element,)
    signature = address_signature("values", values, elements)
    address = intrinsic(lambda _context, values: signature)

    def checked(comm: Any, values: Any, dtype: Any) -> Any:
        return address(values) if values.size >= count * size(comm, Team.LSA) else uint64(0)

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

    `dtype` is a packet's type: a number's, or a global such as `UniTuple(float32, 4)`. It has a
    multiple of 4 bytes, up to 48. Storage that has served one size must be zeroed for another.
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

    def exchange(self: Any, value: Any, values: Any, timeout_ns: int = NO_TIMEOUT) -> Status:
        """`send`, then `receive`."""
        status = self.send(value)
        return self.receive(values, timeout_ns) if status.ok() else status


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
        rest = self._packets._bytes, _spill(value, self._packets._dtype), 0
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

    def exchange_each(self, values: Any, timeout_ns: int = NO_TIMEOUT) -> Status:
        """`send_each`, then `receive` in the same array."""
        status = self.send_each(values)
        return self.receive(values, timeout_ns) if status.ok() else status

    @staticmethod
    def _create(comm: int, packets: Packets, index: int) -> Any:
        return make(PacketMailbox, (uint64(comm), packets._set, uint32(index), packets))
