"""Symmetric memory and the network."""

# mypy: warn-return-any=False

from typing import Any

from muster._types import NO_TIMEOUT

from .compiler import (
    DeviceOnly,
    abi,
    device_class,
    device_function,
    int32,
    make,
    pointer,
    size_in_bytes,
    uint64,
)
from .core import Coop, Status


@device_class
class Symmetric(DeviceOnly):
    """`Symmetric(buffer.window, dtype)`: a position in a buffer that every rank has a copy of."""

    _window: int
    _offset: int
    _dtype: Any

    def offset(self, elements: int) -> Any:
        """The position `elements` further on."""
        offset = self._offset + size_in_bytes(elements, self._dtype, self._dtype)
        return make(Symmetric, (self._window, offset, self._dtype))

    def local(self) -> Any:
        """A pointer into this rank's copy. Index it as an array; it has no bounds."""
        return pointer(abi.local_pointer(self._window, self._offset), self._dtype)

    def peer(self, lsa_rank: int) -> Any:
        """A pointer into the copy of a rank of this rank's LSA team."""
        return pointer(abi.peer_pointer(self._window, self._offset, lsa_rank), self._dtype)

    @staticmethod
    def _create(window: int, dtype: Any) -> Any:
        return make(Symmetric, (uint64(window), uint64(0), dtype))


@device_function
def _ranges(destination: Symmetric, source: Symmetric, count: int) -> tuple[int, ...]:
    """A copy as the C ABI takes it: two windows with their offsets, then the size, in bytes."""
    size = size_in_bytes(count, destination._dtype, source._dtype)
    return destination._window, destination._offset, source._window, source._offset, size


@device_class
class Gin(DeviceOnly):
    """`Gin(coop, comm, context)`: GIN operations. Peers are world ranks; counts are in elements."""

    _comm: int
    _coop: int
    _context: int

    def put(self, peer: int, destination: Symmetric, source: Symmetric, count: int) -> Status:
        """Starts a copy to `peer`. A Put fence shows that it has landed."""
        ranges = _ranges(destination, source, count)
        return Status(abi.gin_put(self._comm, self._coop, self._context, peer, *ranges))

    def put_signal(
        self,
        peer: int,
        destination: Symmetric,
        source: Symmetric,
        count: int,
        signal: int,
        value: int = 1,
    ) -> Status:
        """`put`, and adds `value` to the peer's signal once the data has landed."""
        rest = _ranges(destination, source, count) + (signal, value)  # noqa: RUF005 (for Numba)
        return Status(abi.gin_put_signal(self._comm, self._coop, self._context, peer, *rest))

    def get(self, peer: int, destination: Symmetric, source: Symmetric, count: int) -> Status:
        """Starts a copy from `peer`. A Get fence or `flush` shows that it is here."""
        ranges = _ranges(destination, source, count)
        return Status(abi.gin_get(self._comm, self._coop, self._context, peer, *ranges))

    def signal(self, peer: int, signal: int, value: int = 1) -> Status:
        """`put_signal` with no data."""
        return Status(abi.gin_signal(self._comm, self._coop, self._context, peer, signal, value))

    def wait_signal(
        self, signal: int, least: int, timeout_ns: int = NO_TIMEOUT, sender: int = -1
    ) -> Status:
        """Waits until this rank's signal has reached `least`. A timeout names `sender`."""
        comm, coop, context = self._comm, self._coop, self._context
        return Status(abi.gin_wait_signal(comm, coop, context, signal, least, timeout_ns, sender))

    def flush(self, timeout_ns: int = NO_TIMEOUT) -> Status:
        """Waits until the coop's gets have landed and the sources of its puts may change."""
        return Status(abi.gin_flush(self._comm, self._coop, self._context, timeout_ns))

    @staticmethod
    def _create(coop: Coop, comm: int, context: int = 0) -> Any:
        return make(Gin, (uint64(comm), coop._bits, int32(context)))
