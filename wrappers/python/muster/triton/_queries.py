"""Ranks and results."""

from typing import Any

import triton.language as tl
from triton.language.core import builtin

from muster._types import StatusCode, Team
from muster.triton._calls import Scalar, call
from muster.triton._value import Value


@builtin
def rank(comm: Scalar, team: Scalar = Team.WORLD, _semantic: Any = None) -> tl.tensor:
    """This rank's position in a team, or -1 where it is no member."""
    return call(_semantic, "team_rank", comm, team)


@builtin
def size(comm: Scalar, team: Scalar = Team.WORLD, _semantic: Any = None) -> tl.tensor:
    """The number of ranks in a team, or 0 where this rank is no member."""
    return call(_semantic, "team_size", comm, team)


@builtin
def world_rank(comm: Scalar, team: Scalar, member: Scalar, _semantic: Any = None) -> tl.tensor:
    """The world rank of a team's member."""
    return call(_semantic, "team_world_rank", comm, team, member)


@builtin
def lsa_rank(comm: Scalar, team: Scalar, member: Scalar, _semantic: Any = None) -> tl.tensor:
    """The LSA rank of a team's member, which must be in this rank's LSA team."""
    return call(_semantic, "team_lsa_rank", comm, team, member)


@builtin
def barriers(comm: Scalar, _semantic: Any = None) -> tl.tensor:
    """How many indices each kind of barrier has on each team."""
    return call(_semantic, "barriers", comm)


@builtin
def gin_contexts(comm: Scalar, _semantic: Any = None) -> tl.tensor:
    """0 without GIN."""
    return call(_semantic, "gin_contexts", comm)


class Status(Value):
    """The result of a call."""

    def __init__(self, bits: tl.tensor) -> None:
        self._bits = bits

    @builtin
    def ok(self, _semantic: Any = None) -> tl.tensor:
        return self._bits.__eq__(int(StatusCode.OK), _semantic=_semantic)

    @builtin
    def code(self, _semantic: Any = None) -> tl.tensor:
        """A `muster.StatusCode`."""
        return call(_semantic, "status_code", self._bits)

    @builtin
    def late_rank(self, _semantic: Any = None) -> tl.tensor:
        """The world rank that a timeout lacked, or if broken one where a call failed; else -1."""
        return call(_semantic, "status_late_rank", self._bits)

    @builtin
    def bits(self, _semantic: Any = None) -> tl.tensor:
        """To store for the host, which decodes it with `muster.Status.from_bits`."""
        return self._bits


@builtin
def check_peers(comm: Scalar, _semantic: Any = None) -> Status:
    """Where timeouts are final: ok if no rank had failed when the program last read shared data."""
    return Status(call(_semantic, "check_peers", comm, call(_semantic, "coop_cta")))
