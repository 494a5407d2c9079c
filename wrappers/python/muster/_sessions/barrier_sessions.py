"""The barriers."""

# mypy: warn-return-any=False

from typing import Any

from muster import _tags
from muster._types import NO_TIMEOUT, Fence, GinContext, Hierarchy, Order, Team

from .compiler import (
    DeviceOnly,
    TypingError,
    abi,
    cell,
    class_of,
    device_class,
    int64,
    is_none,
    is_signed,
    make,
    select,
    specialised,
    uint32,
    uint64,
)
from .core import Coop, Status


@specialised
def _with_tag(options: Any, tag: Any) -> Any:
    """A call's options, of which the order is the first, and its tag, as the C ABI takes them."""

    def untagged(options: Any, tag: Any) -> Any:
        return options

    if is_none(tag):
        return untagged
    lowest = _tags.LOWEST if is_signed(tag) else 0

    def tagged(options: Any, tag: Any) -> Any:
        fits = (int64(tag) >= lowest) & (int64(tag) <= _tags.HIGHEST)
        order = uint32(uint32(options[0]) | select(fits, uint32(0), uint32(_tags.REFUSED)))
        return (order,) + options[1:] + (uint32(tag),)  # noqa: RUF005 (for Numba)

    return tagged


def _step(name: str) -> Any:
    """Calls the C function of this name for a session's kind of barrier, with more arguments."""

    def choose(session: Any, options: Any, tag: Any) -> Any:
        kind = class_of(session)
        if kind is GridBarrier and not is_none(tag):
            raise TypingError("a GridBarrier takes no tag")
        function = getattr(abi, kind._prefix + name + ("" if is_none(tag) else "_tagged"))

        def step(session: Any, options: Any, tag: Any) -> Status:
            state, rest = session._state, _with_tag(options, tag)
            state[0] = function(session._comm, session._coop, session._name, state[0], *rest)
            return Status(abi.session_status(state[0]))

        return step

    return specialised(choose)


_arrive, _wait, _sync = _step("arrive"), _step("wait"), _step("sync")


class Session(DeviceOnly):
    """A barrier of any kind."""

    _comm: int
    _coop: int
    _name: int
    _state: Any

    def wait(
        self, order: int = Order.ACQ_REL, timeout_ns: int = NO_TIMEOUT, tag: int | None = None
    ) -> Status:
        """Waits until every member has arrived. After a timeout, call it again to resume."""
        return _wait(self, (order, timeout_ns), tag)

    def in_round(self) -> bool:
        """Whether there is an arrive whose wait has not yet succeeded."""
        return abi.session_in_round(self._state[0]) != 0


@device_class
class LsaBarrier(Session):
    """`LsaBarrier(coop, comm, index, team)`: among ranks that can address each other's memory."""

    _prefix = "lsa_"

    def arrive(self, order: int = Order.ACQ_REL, tag: int | None = None) -> Status:
        """Tells the members that this coop is here, and does not wait for them."""
        return _arrive(self, (order,), tag)

    def sync(
        self, order: int = Order.ACQ_REL, timeout_ns: int = NO_TIMEOUT, tag: int | None = None
    ) -> Status:
        """`arrive`, then `wait`."""
        return _sync(self, (order, timeout_ns), tag)

    @staticmethod
    def _create(coop: Coop, comm: int, index: int, team: int = Team.LSA) -> Any:
        name = abi.lsa_barrier(team, index)
        state = cell(abi.lsa_open(comm, coop._bits, name))
        return make(LsaBarrier, (uint64(comm), coop._bits, name, state))


class _FencedSession(Session):
    def arrive(
        self, order: int = Order.ACQ_REL, fence: int = Fence.ALL, tag: int | None = None
    ) -> Status:
        """Tells the members that this coop is here, and does not wait for them."""
        return _arrive(self, (order, fence), tag)

    def sync(
        self,
        order: int = Order.ACQ_REL,
        fence: int = Fence.ALL,
        timeout_ns: int = NO_TIMEOUT,
        tag: int | None = None,
    ) -> Status:
        """`arrive`, then `wait`."""
        return _sync(self, (order, fence, timeout_ns), tag)


@device_class
class GinBarrier(_FencedSession):
    """`GinBarrier(coop, comm, index, team, context)`: over GIN signals."""

    _prefix = "gin_"

    @staticmethod
    def _create(
        coop: Coop, comm: int, index: int, team: int = Team.WORLD, context: int = GinContext.ALL
    ) -> Any:
        name = abi.gin_barrier(team, index, context)
        state = cell(abi.gin_open(comm, coop._bits, name))
        return make(GinBarrier, (uint64(comm), coop._bits, name, state))


@device_class
class Barrier(_FencedSession):
    """`Barrier(coop, comm, index, hierarchy, context)`: among all ranks, in two levels."""

    _prefix = ""

    @staticmethod
    def _create(
        coop: Coop,
        comm: int,
        index: int,
        hierarchy: int = Hierarchy.WORLD,
        context: int = GinContext.ALL,
    ) -> Any:
        name = abi.barrier(hierarchy, index, context)
        state = cell(abi.open(comm, coop._bits, name))
        return make(Barrier, (uint64(comm), coop._bits, name, state))


@device_class
class GridBarrier(_FencedSession):
    """`GridBarrier(coop, comm, index, hierarchy, context)`: among all CTAs of all ranks.

    One coop of each CTA arrives in each round, or each cluster does. A grid in which all wait must
    be resident at once, but any grid may arrive and exit, and leave `wait` to the next kernel.
    `index` is below `Config.grid_barriers`. It takes no tag.
    """

    _prefix = "grid_"

    @staticmethod
    def _create(
        coop: Coop,
        comm: int,
        index: int = 0,
        hierarchy: int = Hierarchy.WORLD,
        context: int = GinContext.ALL,
    ) -> Any:
        name = abi.grid_barrier(hierarchy, index, context)
        state = cell(abi.grid_open(comm, coop._bits, name))
        return make(GridBarrier, (uint64(comm), coop._bits, name, state))


@specialised
def sync_any(barrier: Any, order: Any, fence: Any, timeout_ns: Any, tag: Any) -> Any:
    """`sync` on a barrier of any kind. A fence of None is the default, if the kind has fences."""
    if not issubclass(class_of(barrier), Session):
        raise TypingError(f"'barrier' must be a barrier, not {barrier}")
    if class_of(barrier) is LsaBarrier and not is_none(fence):
        raise TypingError("an LsaBarrier takes no fence")

    def plain(barrier: Any, order: Any, fence: Any, timeout_ns: Any, tag: Any) -> Any:
        return barrier.sync(order, timeout_ns=timeout_ns, tag=tag)

    def fenced(barrier: Any, order: Any, fence: Any, timeout_ns: Any, tag: Any) -> Any:
        return barrier.sync(order, fence, timeout_ns, tag)

    return plain if is_none(fence) else fenced
