"""Coops, ranks and results."""

# mypy: warn-return-any=False

from typing import Any

from muster._types import StatusCode, Team

from .compiler import (
    DeviceOnly,
    abi,
    address_of,
    device_class,
    device_function,
    int32,
    make,
    uint32,
    uint64,
)

# ---- Coops ---------------------------------------------------------------------------------------


@device_class
class Coop(DeviceOnly):
    """The threads that act together in a call. The functions below make one."""

    _bits: int

    def rank(self) -> int:
        return abi.coop_rank(self._bits)

    def size(self) -> int:
        return abi.coop_size(self._bits)

    def sync(self) -> None:
        abi.coop_sync(self._bits)

    def valid(self) -> bool:
        """Whether it lies within the block and holds the calling thread. The others require it."""
        return abi.coop_valid(self._bits) != 0

    @staticmethod
    def _create(bits: int) -> Any:
        return make(Coop, (uint64(bits),))


@device_function
def Cta() -> Coop:
    """The whole block."""
    return Coop(abi.coop_cta())


@device_function
def Thread() -> Coop:
    """The calling thread alone."""
    return Coop(abi.coop_thread())


@device_function
def Warp() -> Coop:
    """The calling thread's warp."""
    return Coop(abi.coop_warp())


@device_function
def Lanes(mask: int) -> Coop:
    """The lanes of the calling thread's warp whose bits are set in `mask`."""
    return Coop(abi.coop_lanes(mask))


@device_function
def WarpSpan(first_warp: int, warps: int, id: int) -> Coop:
    """Consecutive warps. Spans that act at the same time need different ids, from 0 to 14."""
    return Coop(abi.coop_warp_span(first_warp, warps, id))


@device_function
def WarpGroup(first_id: int = 0) -> Coop:
    """The calling thread's group of four warps. Groups take the span ids from `first_id` on."""
    return Coop(abi.coop_warp_group(first_id))


_word_address = address_of("shared_word", (int32, uint32))


@device_function
def Cluster(shared_word: Any) -> Coop:
    """The calling thread's thread-block cluster, from sm_90 on. No CTA may exit during a call.

    It votes in `shared_word`, an array of one 32-bit integer in shared memory, which needs no first
    value. Numba's `kernel[blocks, threads]` makes clusters of one CTA: for more, use cuda.core.
    """
    return Coop(abi.coop_cluster(_word_address(shared_word)))


# ---- Ranks and results ---------------------------------------------------------------------------


@device_function
def rank(comm: int, team: int = Team.WORLD) -> int:
    """This rank's position in a team, or -1 where it is no member."""
    return abi.team_rank(comm, team)


@device_function
def size(comm: int, team: int = Team.WORLD) -> int:
    """The number of ranks in a team, or 0 where this rank is no member."""
    return abi.team_size(comm, team)


@device_function
def world_rank(comm: int, team: int, member: int) -> int:
    """The world rank of a team's member."""
    return abi.team_world_rank(comm, team, member)


@device_function
def lsa_rank(comm: int, team: int, member: int) -> int:
    """The LSA rank of a team's member, which must be in this rank's LSA team."""
    return abi.team_lsa_rank(comm, team, member)


@device_function
def barriers(comm: int) -> int:
    """How many indices each kind of barrier has on each team."""
    return abi.barriers(comm)


@device_function
def gin_contexts(comm: int) -> int:
    """0 without GIN."""
    return abi.gin_contexts(comm)


@device_class
class Status(DeviceOnly):
    """The result of a call. Every thread of the coop gets the same one."""

    _bits: int

    def ok(self) -> bool:
        return self._bits == StatusCode.OK.value

    def code(self) -> int:
        """A `muster.StatusCode`."""
        return abi.status_code(self._bits)

    def late_rank(self) -> int:
        """The world rank that a timeout lacked, or if broken one where a call failed; else -1."""
        return abi.status_late_rank(self._bits)

    def bits(self) -> int:
        """To store for the host, which decodes it with `muster.Status.from_bits`."""
        return self._bits

    @staticmethod
    def _create(bits: int) -> Any:
        return make(Status, (uint32(bits),))


@device_function
def check_peers(coop: Coop, comm: int) -> Status:
    """Where timeouts are final: ok if no rank had failed when the coop last read shared data."""
    return Status(abi.check_peers(comm, coop._bits))
