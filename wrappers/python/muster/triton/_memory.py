"""Memory and the network."""

from typing import Any

import triton.language as tl
from triton.language.core import builtin

from muster._types import NO_TIMEOUT
from muster.triton._calls import Scalar, call, scalar
from muster.triton._pipeline import forbid_pipelining
from muster.triton._queries import Status
from muster.triton._value import Value


class Symmetric(Value):
    """A position in a buffer that every rank has a copy of.

    `window` is `Buffer.window`. Or it is `Buffer.position(tensor)`, which needs no `dtype`.
    """

    def __init__(self, window: Any, dtype: tl.dtype = None, _semantic: Any = None) -> None:
        dtype = dtype.value if isinstance(dtype, tl.constexpr) else dtype
        offset = 0
        if isinstance(window, tl.tuple):
            window, offset, dtype = _unpack_position(window, dtype)
        if not isinstance(dtype, tl.dtype) or dtype.is_ptr():
            raise TypeError(f"'dtype' must be a type such as tl.float32, not {dtype!r}")
        self._window = scalar("window", window, "uint64", _semantic)
        self._offset = scalar("offset", offset, "int64", _semantic)
        self._dtype = tl.constexpr(dtype)

    @builtin
    def offset(self, elements: Scalar, _semantic: Any = None) -> "Symmetric":
        """The position `elements` further on."""
        elements = scalar("elements", elements, "int64", _semantic)
        return self._replace(_offset=self._offset.__add__(elements, _semantic=_semantic))

    @builtin
    def local(self, _semantic: Any = None) -> tl.tensor:
        """A pointer into this rank's copy."""
        return self._pointer(_semantic, call(_semantic, "local_pointer", self._window, 0))

    @builtin
    def peer(self, lsa_rank: Scalar, _semantic: Any = None) -> tl.tensor:
        """A pointer into the copy of a rank of this rank's LSA team."""
        return self._pointer(_semantic, call(_semantic, "peer_pointer", self._window, 0, lsa_rank))

    def _bytes(self, semantic: Any, elements: tl.tensor) -> tl.tensor:
        return elements.__mul__(
            max(self._dtype.value.primitive_bitwidth // 8, 1), _semantic=semantic
        )

    def _pointer(self, semantic: Any, start: tl.tensor) -> tl.tensor:
        pointer = semantic.cast(start, tl.pointer_type(self._dtype.value))
        # Windows start on a page. Knowing that, Triton moves 16 bytes at a time.
        return semantic.multiple_of(pointer, [16]).__add__(self._offset, _semantic=semantic)


def _unpack_position(position: tl.tuple, dtype: tl.dtype) -> tuple[Scalar, Scalar, tl.dtype]:
    if len(position) != 3 or not isinstance(position[2].type, tl.pointer_type):
        raise TypeError("'window' must be a Buffer.window or a Buffer.position(tensor)")
    window, offset, pointer = position
    if dtype is not None and dtype != pointer.type.element_ty:
        raise TypeError(f"'dtype' is {dtype}, but the tensor is of {pointer.type.element_ty}")
    return window, offset, pointer.type.element_ty


class Gin(Value):
    """The GIN operations of one context. Peers are world ranks, and counts are in elements."""

    def __init__(self, comm: Scalar, context: Scalar = 0, _semantic: Any = None) -> None:
        self._comm = scalar("comm", comm, "uint64", _semantic)
        self._context = scalar("context", context, "int32", _semantic)

    @builtin
    def put(
        self,
        peer: Scalar,
        destination: Symmetric,
        source: Symmetric,
        count: Scalar,
        _semantic: Any = None,
    ) -> Status:
        """Starts a copy to `peer`. A Put fence shows that it has landed."""
        return self._post(_semantic, "put", peer, *_ranges(_semantic, destination, source, count))

    @builtin
    def put_signal(
        self,
        peer: Scalar,
        destination: Symmetric,
        source: Symmetric,
        count: Scalar,
        signal: Scalar,
        value: Scalar = 1,
        _semantic: Any = None,
    ) -> Status:
        """`put`, and adds `value` to the peer's signal once the data has landed."""
        ranges = _ranges(_semantic, destination, source, count)
        return self._post(_semantic, "put_signal", peer, *ranges, signal, value)

    @builtin
    def get(
        self,
        peer: Scalar,
        destination: Symmetric,
        source: Symmetric,
        count: Scalar,
        _semantic: Any = None,
    ) -> Status:
        """Starts a copy from `peer`. A Get fence or `flush` shows that it is here."""
        return self._post(_semantic, "get", peer, *_ranges(_semantic, destination, source, count))

    @builtin
    def signal(
        self, peer: Scalar, signal: Scalar, value: Scalar = 1, _semantic: Any = None
    ) -> Status:
        """`put_signal` with no data."""
        return self._post(_semantic, "signal", peer, signal, value)

    @builtin
    def wait_signal(
        self,
        signal: Scalar,
        least: Scalar,
        timeout_ns: Scalar = NO_TIMEOUT,
        sender: Scalar = -1,
        _semantic: Any = None,
    ) -> Status:
        """Waits until this rank's signal has reached `least`. A timeout names `sender`."""
        forbid_pipelining(_semantic)
        return self._post(_semantic, "wait_signal", signal, least, timeout_ns, sender)

    @builtin
    def flush(self, timeout_ns: Scalar = NO_TIMEOUT, _semantic: Any = None) -> Status:
        """Waits until this program's gets have landed and the sources of its puts may change."""
        forbid_pipelining(_semantic)
        return self._post(_semantic, "flush", timeout_ns)

    def _post(self, semantic: Any, name: str, *arguments: Scalar) -> Status:
        coop = call(semantic, "coop_cta")
        return Status(call(semantic, "gin_" + name, self._comm, coop, self._context, *arguments))


def _ranges(semantic: Any, destination: Symmetric, source: Symmetric, count: Scalar) -> list[Any]:
    """A copy as the C ABI takes it: two windows with their offsets, then the size, in bytes."""
    if not (isinstance(destination, Symmetric) and isinstance(source, Symmetric)):
        raise TypeError("'destination' and 'source' must each be a Symmetric")
    if destination._dtype.value != source._dtype.value:
        raise TypeError(f"cannot copy {source._dtype.value} to {destination._dtype.value}")
    return [
        *(destination._window, destination._bytes(semantic, destination._offset)),
        *(source._window, source._bytes(semantic, source._offset)),
        source._bytes(semantic, scalar("count", count, "uint64", semantic)),
    ]
