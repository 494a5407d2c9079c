"""The helper warp."""

# mypy: warn-return-any=False

from typing import Any

from muster._types import NO_TIMEOUT, Cue, Order

from .barrier_sessions import sync_any
from .compiler import (
    DeviceOnly,
    abi,
    address_of,
    branching,
    cell,
    device_class,
    device_function,
    int64,
    is_none,
    make,
    specialised,
    uint32,
    uint64,
)
from .core import Status


class _Roles(DeviceOnly):
    _roles: int

    def valid(self) -> bool:
        """Whether the warps lie within the CTA, and apart. If not, each call is a bad argument."""
        return abi.helper_valid(self._roles) != 0

    def is_helper(self) -> bool:
        """Whether the calling thread is in the helper warp."""
        return abi.helper_is_helper(self._roles) != 0

    def is_worker(self) -> bool:
        return abi.helper_is_worker(self._roles) != 0


@device_class
class HelperRoles(_Roles):
    """`HelperRoles(helper, first_worker, workers, first_id, cue)`: who does what, by warp number.

    The span id `first_id` and the next are taken.
    """

    @staticmethod
    def last_warp(cue: int = Cue.NAMED_BARRIER) -> Any:
        """The CTA's last warp helps all the others."""
        return make(HelperRoles, (abi.helper_last_warp(cue),))

    @staticmethod
    def _create(
        helper: int,
        first_worker: int,
        workers: int,
        first_id: int = 13,
        cue: int = Cue.NAMED_BARRIER,
    ) -> Any:
        return make(HelperRoles, (abi.helper_roles(helper, first_worker, workers, first_id, cue),))


_mbarrier_address = address_of("mbarrier", (int64, uint64))


@device_class
class MbarrierPhase(DeviceOnly):
    """`MbarrierPhase(mbarrier, parity)`: parity is 0 for the first phase, 1 for the next, in turn.

    `mbarrier` is an array of one 64-bit integer in shared memory, which the caller has initialised.
    """

    _mbarrier: int
    _parity: int

    @staticmethod
    def _create(mbarrier: Any, parity: int) -> Any:
        return make(MbarrierPhase, (_mbarrier_address(mbarrier), uint32(parity)))


@specialised
def _roles_or_default(roles: Any) -> Any:
    def default(roles: Any) -> Any:
        return HelperRoles.last_warp()

    def given(roles: Any) -> Any:
        return roles

    return default if is_none(roles) else given


@device_function
def _advance(helper: Any, state: Any) -> Status:
    helper._state[0] = state
    return Status(abi.session_status(state))


@specialised
def _take_cue(helper: Any, phase: Any, timeout_ns: Any) -> Any:
    def named_barrier(helper: Any, phase: Any, timeout_ns: Any) -> Any:
        return abi.helper_take_cue(helper._comm, helper._roles, helper._state[0])

    def mbarrier(helper: Any, phase: Any, timeout_ns: Any) -> Any:
        return abi.helper_take_mbarrier_cue(
            helper._comm,
            helper._roles,
            helper._state[0],
            phase._mbarrier,
            phase._parity,
            timeout_ns,
        )

    return named_barrier if is_none(phase) else mbarrier


@device_class
class HelperWarp(_Roles):
    """`HelperWarp(comm, roles)`: a spare warp, by default the last, runs a barrier for the others.

        helper = HelperWarp(comm)
        if helper.is_helper():
            helper.serve(LsaBarrier(Warp(), comm, block))
        else:
            produce()
            if helper.arrive().ok():
                other_work()
                if helper.wait().ok():
                    consume()

    Both sides get the same status, and must stop at the same round: they meet at hardware barriers,
    where neither a timeout nor an abort ends the wait for a warp that has left.
    """

    _comm: int
    _state: Any

    def in_round(self) -> bool:
        """Whether the calling thread has begun a round and not ended it."""
        return abi.session_in_round(self._state[0]) != 0

    def arrive(self) -> Status:
        """For all workers, with a named barrier as the cue: hands their writes to the helper."""
        return _advance(self, abi.helper_arrive(self._comm, self._roles, self._state[0]))

    def wait(self) -> Status:
        """For all workers: the status of the helper's round. They see what that acquired."""
        return _advance(self, abi.helper_wait(self._comm, self._roles, self._state[0]))

    @branching
    def serve(
        self,
        barrier: Any,
        order: int = Order.ACQ_REL,
        fence: int | None = None,
        timeout_ns: int = NO_TIMEOUT,
        tag: int | None = None,
        phase: MbarrierPhase | None = None,
    ) -> Status:
        """For the helper: takes the cue, calls `barrier.sync` with these options, and replies.

        The barrier is of any kind, opened on `Warp()`. With an mbarrier as the cue, give `phase`:
        the wait for that has no timeout, and ends on abort.
        """
        status = self.take_cue(phase)
        owes_reply = status.ok() or (phase is not None and self.in_round())
        if status.ok():
            status = sync_any(barrier, order, fence, timeout_ns, tag)
        if owes_reply:
            status = self.reply(status)
        return status

    def take_cue(self, phase: MbarrierPhase | None = None, timeout_ns: int = NO_TIMEOUT) -> Status:
        """The start of `serve`. While `in_round`, a reply is owed. Only a phase can time out."""
        return _advance(self, _take_cue(self, phase, timeout_ns))

    def reply(self, status: Status) -> Status:
        """The end of `serve`: the workers' `wait` returns `status`, and so does this."""
        state = abi.helper_reply(self._comm, self._roles, self._state[0], status._bits)
        return _advance(self, state)

    @staticmethod
    def _create(comm: int, roles: HelperRoles | None = None) -> Any:
        return make(HelperWarp, (_roles_or_default(roles)._roles, uint64(comm), cell(uint64(0))))
