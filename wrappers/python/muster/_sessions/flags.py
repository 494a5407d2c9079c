"""The caller's own flags, and tile flags."""

# mypy: warn-return-any=False

from typing import Any

from muster._types import NO_TIMEOUT, FlagRole

from .compiler import (
    DeviceOnly,
    abi,
    device_class,
    device_function,
    flag_address,
    int64,
    make,
    uint64,
)
from .core import Coop, Status
from .memory import Symmetric


@device_function
def raise_flag(coop: Coop, comm: int, flag: Any, value: int) -> Status:
    """Releases what the coop has written, and stores `value` to this rank's or a peer's word."""
    return Status(abi.comm_raise_flag(comm, coop._bits, flag_address(flag), value))


@device_function
def wait_flag(
    coop: Coop,
    comm: int,
    flag: Any,
    least: int,
    timeout_ns: int = NO_TIMEOUT,
    sender: int = -1,
    label: int = 0,
) -> Status:
    """Waits until the word has reached `least`, and acquires. A timeout names `sender`."""
    address = flag_address(flag)
    return Status(abi.wait_flag(comm, coop._bits, address, least, timeout_ns, sender, label))


@device_class
class FlagSet(DeviceOnly):
    """`FlagSet(storage, count, label)`: where tile flags lie. Equal on all ranks.

    `storage` has `muster.flag_set_bytes(count)` bytes, aligned to 16 and zeroed before their first
    use. `label` is the flag index that the roll call gives them all.
    """

    _window: int
    _offset: int
    _bits: int

    @staticmethod
    def _create(storage: Symmetric, count: int, label: int = 0) -> Any:
        return make(FlagSet, (storage._window, storage._offset, abi.flag_set(count, label)))


@device_class
class TileFlags(DeviceOnly):
    """`TileFlags(coop, comm, flag_set, role)`: one launch's use of a FlagSet, in the LSA team.

    Every launch finds all flags down. The k-th launch that opens as a producer pairs with the k-th
    that opens as a consumer, so every CTA opens once, with the same role. Flags say that data has
    come, not that it has been read: alternate between two buffers by `epoch`, or put a barrier
    between launches. Any coop may make any call.
    """

    _comm: int
    _set: FlagSet
    _state: int

    def valid(self) -> bool:
        """Whether opening succeeded. If not, every call is a bad argument."""
        return abi.tile_flags_valid(self._state) != 0

    def epoch(self) -> int:
        """The launch's number, from 1. It is equal in the launches that pair."""
        return int64(abi.tile_flags_epoch(self._state))  # unsigned, it would make sums floats

    def set(self, coop: Coop, peer: int, flag: int) -> Status:
        """Releases the coop's writes, and raises a flag of an LSA rank or `muster.EVERY_PEER`."""
        return Status(abi.tile_flags_set(*_join(self, coop, (peer, flag))))

    def add(self, coop: Coop, peer: int, flag: int, amount: int = 1) -> Status:
        """`set`, but adds to the flag's count. In one launch, a flag is set or added to."""
        return Status(abi.tile_flags_add(*_join(self, coop, (peer, flag, amount))))

    def wait(
        self,
        coop: Coop,
        first: int,
        count: int = 1,
        timeout_ns: int = NO_TIMEOUT,
        least: int = 1,
        sender: int = -1,
        per_sender: int = 0,
    ) -> Status:
        """Waits until `count` flags from `first` are set or have counted to `least`, and acquires.

        A timeout names the world rank `sender`, or after every `per_sender` flags the next rank.
        """
        rest = (first, count, timeout_ns, least, sender, per_sender)
        return Status(abi.tile_flags_wait(*_join(self, coop, rest)))

    @staticmethod
    def _create(coop: Coop, comm: int, flag_set: FlagSet, role: int = FlagRole.BOTH) -> Any:
        window, offset = flag_set._window, flag_set._offset
        state = abi.tile_flags_open(comm, coop._bits, window, offset, flag_set._bits, role)
        return make(TileFlags, (uint64(comm), flag_set, state))


@device_function
def _join(flags: Any, coop: Any, rest: Any) -> Any:
    """A call's arguments, as the C ABI takes them."""
    place = flags._set
    first = flags._comm, coop._bits, place._window, place._offset, place._bits, flags._state
    return first + rest
