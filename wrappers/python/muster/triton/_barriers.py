"""Barriers."""

from typing import Any, TypeVar

import triton.language as tl
from triton.language.core import builtin, must_use_result

from muster import _tags
from muster._types import NO_TIMEOUT, Fence, GinContext, Hierarchy, Order, Team
from muster.triton._calls import Scalar, call, scalar
from muster.triton._pipeline import forbid_pipelining
from muster.triton._queries import Status
from muster.triton._value import Value

_Self = TypeVar("_Self", bound="_Session")

_next_state = must_use_result("It is the barrier's next state: write `barrier = barrier.sync()`.")


def _with_tag(semantic: Any, order: Scalar, tag: Scalar) -> tuple[Scalar, Scalar]:
    """The order and the tag of a tagged call, as the C ABI takes them."""
    if isinstance(tag, int):
        if not _tags.LOWEST <= tag <= _tags.HIGHEST:
            raise ValueError(f"'tag' is {tag}, which does not fit in 32 bits: hash a longer number")
        return order, tag & _tags.HIGHEST
    narrow = scalar("tag", tag, "uint32", semantic)
    if tag.dtype.primitive_bitwidth <= 32:
        return order, narrow
    unfit = tag.__gt__(_tags.HIGHEST, _semantic=semantic)
    if tag.dtype.is_int_signed():
        unfit = semantic.or_(unfit, tag.__lt__(_tags.LOWEST, _semantic=semantic))
    order = scalar("order", order, "uint32", semantic)
    refused = semantic.or_(order, semantic.scalar_constant(_tags.REFUSED, tl.uint32))
    return semantic.where(unfit, refused, order), narrow


class _Session(Value):
    _prefix: str

    def _open(self, semantic: Any, comm: Scalar, *name: Scalar) -> None:
        self._comm = scalar("comm", comm, "uint64", semantic)
        self._name = call(semantic, self._prefix + "barrier", *name)
        coop = call(semantic, "coop_cta")
        self._state = call(semantic, self._prefix + "open", self._comm, coop, self._name)

    def _step(
        self: _Self, semantic: Any, step: str, tag: Scalar, order: Scalar, *rest: Scalar
    ) -> _Self:
        if step != "arrive":
            forbid_pipelining(semantic)
        tag = tag.value if isinstance(tag, tl.constexpr) else tag
        if tag is not None:
            order, tag = _with_tag(semantic, order, tag)
            step, rest = step + "_tagged", (*rest, tag)
        # A fresh coop, not a carried one, is a constant wherever the session has travelled.
        session = (self._comm, call(semantic, "coop_cta"), self._name, self._state)
        return self._replace(_state=call(semantic, self._prefix + step, *session, order, *rest))

    @_next_state
    @builtin
    def wait(
        self: _Self,
        order: Scalar = Order.ACQ_REL,
        timeout_ns: Scalar = NO_TIMEOUT,
        tag: Scalar = None,
        _semantic: Any = None,
    ) -> _Self:
        """Waits until every member has arrived. After a timeout, call it again to resume."""
        return self._step(_semantic, "wait", tag, order, timeout_ns)

    @builtin
    def status(self, _semantic: Any = None) -> Status:
        """The result of the call that returned this state."""
        return Status(call(_semantic, "session_status", self._state))

    @builtin
    def in_round(self, _semantic: Any = None) -> tl.tensor:
        """Whether there is an arrive whose wait has not yet succeeded."""
        return call(_semantic, "session_in_round", self._state).__ne__(0, _semantic=_semantic)


class LsaBarrier(_Session):
    """A barrier among ranks that can address each other's memory."""

    _prefix = "lsa_"

    def __init__(
        self, comm: Scalar, index: Scalar, team: Scalar = Team.LSA, _semantic: Any = None
    ) -> None:
        self._open(_semantic, comm, team, index)

    @_next_state
    @builtin
    def arrive(
        self, order: Scalar = Order.ACQ_REL, tag: Scalar = None, _semantic: Any = None
    ) -> "LsaBarrier":
        """Tells the members that this program is here, and does not wait for them."""
        return self._step(_semantic, "arrive", tag, order)

    @_next_state
    @builtin
    def sync(
        self,
        order: Scalar = Order.ACQ_REL,
        timeout_ns: Scalar = NO_TIMEOUT,
        tag: Scalar = None,
        _semantic: Any = None,
    ) -> "LsaBarrier":
        """`arrive`, then `wait`."""
        return self._step(_semantic, "sync", tag, order, timeout_ns)


class _FencedSession(_Session):
    @_next_state
    @builtin
    def arrive(
        self: _Self,
        order: Scalar = Order.ACQ_REL,
        fence: Scalar = Fence.ALL,
        tag: Scalar = None,
        _semantic: Any = None,
    ) -> _Self:
        """Tells the members that this program is here, and does not wait for them."""
        return self._step(_semantic, "arrive", tag, order, fence)

    @_next_state
    @builtin
    def sync(
        self: _Self,
        order: Scalar = Order.ACQ_REL,
        fence: Scalar = Fence.ALL,
        timeout_ns: Scalar = NO_TIMEOUT,
        tag: Scalar = None,
        _semantic: Any = None,
    ) -> _Self:
        """`arrive`, then `wait`."""
        return self._step(_semantic, "sync", tag, order, fence, timeout_ns)


class GinBarrier(_FencedSession):
    """A barrier over GIN signals."""

    _prefix = "gin_"

    def __init__(
        self,
        comm: Scalar,
        index: Scalar,
        team: Scalar = Team.WORLD,
        context: Scalar = GinContext.ALL,
        _semantic: Any = None,
    ) -> None:
        self._open(_semantic, comm, team, index, context)


class Barrier(_FencedSession):
    """A barrier among all ranks: GIN between LSA teams, and memory within each."""

    _prefix = ""

    def __init__(
        self,
        comm: Scalar,
        index: Scalar,
        hierarchy: Scalar = Hierarchy.WORLD,
        context: Scalar = GinContext.ALL,
        _semantic: Any = None,
    ) -> None:
        self._open(_semantic, comm, hierarchy, index, context)


class GridBarrier(_FencedSession):
    """A barrier among all programs of a kernel, on every rank. It takes no tag.

    `index` is below `Config.grid_barriers`. If every program waits, all must be resident at once:
    see `Comm.resident_ctas`. But any grid may arrive and end, and let the next kernel wait.
    `Hierarchy.LSA` joins the LSA team alone, and takes far fewer registers.
    """

    _prefix = "grid_"

    def __init__(
        self,
        comm: Scalar,
        index: Scalar = 0,
        hierarchy: Scalar = Hierarchy.WORLD,
        context: Scalar = GinContext.ALL,
        _semantic: Any = None,
    ) -> None:
        self._open(_semantic, comm, hierarchy, index, context)

    def _step(
        self, semantic: Any, step: str, tag: Scalar, order: Scalar, *rest: Scalar
    ) -> "GridBarrier":
        if (tag.value if isinstance(tag, tl.constexpr) else tag) is not None:
            raise TypeError("a GridBarrier takes no tag")
        return super()._step(semantic, step, None, order, *rest)
