"""Flags: the caller's own words, and tile flags."""

from typing import Any

import triton.language as tl
from triton.language.core import builtin, must_use_result

from muster._types import NO_TIMEOUT, FlagRole
from muster.triton._calls import Scalar, call, scalar
from muster.triton._memory import Symmetric
from muster.triton._pipeline import Pointers, call_wait
from muster.triton._queries import Status
from muster.triton._value import Value


def _flag_address(semantic: Any, flag: tl.tensor) -> tl.tensor:
    is_pointer = isinstance(flag, tl.tensor) and flag.type.is_ptr()
    if not is_pointer or flag.type.element_ty not in (tl.int32, tl.uint32):
        given = getattr(flag, "type", flag)
        raise TypeError(f"'flag' must be one pointer to a 32-bit integer, not {given}")
    return semantic.cast(flag, tl.uint64)


@builtin
def raise_flag(comm: Scalar, flag: tl.tensor, value: Scalar, _semantic: Any = None) -> Status:
    """Releases what the program has written, and stores `value` to this rank's or a peer's word."""
    coop, address = call(_semantic, "coop_cta"), _flag_address(_semantic, flag)
    return Status(call(_semantic, "comm_raise_flag", comm, coop, address, value))


@builtin
def wait_flag(
    comm: Scalar,
    flag: tl.tensor,
    least: Scalar,
    timeout_ns: Scalar = NO_TIMEOUT,
    sender: Scalar = -1,
    label: Scalar = 0,
    guard: Pointers = None,
    _semantic: Any = None,
) -> Any:
    """Waits until the word has reached `least`, and acquires. A timeout names `sender`.

    It returns a Status, or with a `guard` it returns `(guard, status)`: see `TileFlags.wait`.
    """
    coop, address = call(_semantic, "coop_cta"), _flag_address(_semantic, flag)
    arguments = (comm, coop, address, least, timeout_ns, sender, label)
    return call_wait(_semantic, guard, "wait_flag", *arguments)


class FlagSet(Value):
    """The storage of `count` tile flags, equal on all ranks. The roll call names them by `label`.

    `storage` is the start of `muster.flag_set_bytes(count)` zeroed bytes, at a multiple of 16.
    """

    def __init__(
        self, storage: Symmetric, count: Scalar, label: Scalar = 0, _semantic: Any = None
    ) -> None:
        if not isinstance(storage, Symmetric):
            raise TypeError("'storage' must be a Symmetric, such as Symmetric(window, tl.int8)")
        self._window = storage._window
        self._offset = storage._bytes(_semantic, storage._offset)
        self._shape = call(_semantic, "flag_set", count, label)


class TileFlags(Value):
    """One launch's use of a FlagSet, within the LSA team. Every launch finds all flags down.

    The k-th launch that opens as a producer, on any rank, pairs with the k-th that opens as a
    consumer. So every program of a launch opens once, before it can return, and with the same role.

    Flags say that data has come, not that it has been read. Alternate between two buffers by
    `epoch()` where each rank consumes from all that it produces for; otherwise put a barrier
    between launches.
    """

    def __init__(
        self, comm: Scalar, flag_set: FlagSet, role: Scalar = FlagRole.BOTH, _semantic: Any = None
    ) -> None:
        if not isinstance(flag_set, FlagSet):
            raise TypeError("'flag_set' must be a FlagSet")
        self._comm = scalar("comm", comm, "uint64", _semantic)
        self._set = flag_set
        self._state = call(_semantic, "tile_flags_open", *self._place(_semantic), role)

    @builtin
    def valid(self, _semantic: Any = None) -> tl.tensor:
        """Whether opening succeeded. If not, every call fails."""
        return call(_semantic, "tile_flags_valid", self._state).__ne__(0, _semantic=_semantic)

    @builtin
    def epoch(self, _semantic: Any = None) -> tl.tensor:
        """The launch's number, from 1. It is equal in the launches that pair."""
        # Signed, since Triton refuses `%` between an unsigned integer and a signed one.
        return _semantic.cast(call(_semantic, "tile_flags_epoch", self._state), tl.int64)

    @builtin
    def set(self, peer: Scalar, flag: Scalar, _semantic: Any = None) -> Status:
        """Releases what the program has written, and raises a flag of an LSA rank or EVERY_PEER."""
        place = self._place(_semantic)
        return Status(call(_semantic, "tile_flags_set", *place, self._state, peer, flag))

    @builtin
    def add(self, peer: Scalar, flag: Scalar, amount: Scalar = 1, _semantic: Any = None) -> Status:
        """The same, but adds to the flag's count. In a launch, a flag is either set or added to."""
        place = self._place(_semantic)
        return Status(call(_semantic, "tile_flags_add", *place, self._state, peer, flag, amount))

    @must_use_result("A wait can fail: write `tile, status = flags.wait(k, guard=tile)`.")
    @builtin
    def wait(
        self,
        first: Scalar,
        count: Scalar = 1,
        timeout_ns: Scalar = NO_TIMEOUT,
        least: Scalar = 1,
        sender: Scalar = -1,
        per_sender: Scalar = 0,
        guard: Pointers = None,
        _semantic: Any = None,
    ) -> Any:
        """Waits until `count` flags from `first` are set or have counted to `least`, and acquires.

        A timeout names the world rank `sender`, or the next after each `per_sender` flags.

        Without a `guard` it returns a Status, and a loop that holds it is not pipelined. With one
        it returns `(guard, status)`, and the loop may be: the wait then runs up to `num_stages - 1`
        turns early, ahead of the loads through the returned `guard` and of no others. So give
        `num_stages=1` to a loop that also raises flags on which its waits depend.
        """
        options = (first, count, timeout_ns, least, sender, per_sender)
        arguments = (*self._place(_semantic), self._state, *options)
        return call_wait(_semantic, guard, "tile_flags_wait", *arguments)

    def _place(self, semantic: Any) -> tuple[tl.tensor, ...]:
        coop = call(semantic, "coop_cta")
        return self._comm, coop, self._set._window, self._set._offset, self._set._shape
