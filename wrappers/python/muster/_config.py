"""What to set up when attaching."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

from muster._arguments import INT32, integer, member
from muster._errors import InvalidArgumentError
from muster._generated import host
from muster._generated.constants import MUSTER_TEAM_REPEATED, GinConnections
from muster._library import library


class TeamShape(NamedTuple):
    """The world ranks first, first + stride, ..., `size` of them.

    Without `first`, each whole block of size * stride ranks splits into `stride` such teams, and a
    rank sees its own.
    """

    size: int
    stride: int = 1
    first: int = MUSTER_TEAM_REPEATED


class HierarchyShape(NamedTuple):
    """Two teams. The inner lies within an LSA team; the two share only the calling rank."""

    inner: int
    outer: int


@dataclass(frozen=True, kw_only=True)
class Config:
    """Equal on all ranks, except for the two stall settings."""

    barriers: int = 64
    """Indices for each kind of barrier on each team."""
    stream_barriers: int = 1
    """Indices for stream barriers."""
    teams: Sequence[TeamShape] = ()
    """Named by `declared_team(position)`."""
    hierarchies: Sequence[HierarchyShape] = ()
    """Named by `declared_hierarchy(position)`."""
    multimem: bool = False
    """Use multicast on the LSA team, where NCCL has it."""
    gin: GinConnections | str = GinConnections.AUTOMATIC
    gin_contexts: int = 1
    gin_signals: int = 0
    """For the caller's own use, numbered from 0."""
    gin_fan_out: int = 16
    """Larger teams take O(log N) signals where there is no Put fence."""
    gin_strong_signals: bool = True
    """False admits EFA GDA, which has none. On other backends it forbids the Put fence,
    `put_signal` and `signal`."""
    stall_seconds: float = 30.0
    """When a wait starts to answer the roll call."""
    print_stalls: bool = True
    """One line on stderr for each stall, refusal, mismatch of tags and final failure."""
    final_timeouts: bool = False
    """Any failure ends every rank's waits, until `Comm.reset`."""
    gin_reserved_signals: int = 0
    """For `Comm.reserve` to draw on."""
    grid_barriers: int = 1
    """Indices for grid barriers, on each hierarchy."""
    gin_compact: bool = False
    """For backends with few GIN signals. Rounds over the network take more steps, `gin_fan_out` is
    not used, and on a built-in team a GinBarrier has index 0 alone."""


def _shapes(name: str, given: Any, shape: type[TeamShape | HierarchyShape]) -> list[Any]:
    try:
        return [shape(*entry) for entry in given]
    except TypeError:
        raise InvalidArgumentError(
            f"{name} must be a list of {shape.__name__}, not {given!r}"
        ) from None


def to_struct(config: Config) -> host.muster_config_t:
    """Checks that each setting fits its field. The library checks what the settings mean."""
    if not isinstance(config, Config):
        raise InvalidArgumentError(f"config must be a muster.Config, not {config!r}")
    if not isinstance(config.stall_seconds, int | float):
        raise InvalidArgumentError(f"stall_seconds must be a number, not {config.stall_seconds!r}")
    teams = [
        host.muster_team_shape_t(*(integer("a team's shape", n) for n in team))
        for team in _shapes("teams", config.teams, TeamShape)
    ]
    hierarchies = [
        host.muster_hierarchy_shape_t(integer("inner", inner), integer("outer", outer))
        for inner, outer in _shapes("hierarchies", config.hierarchies, HierarchyShape)
    ]
    struct = host.muster_config_initializer()
    struct.nccl_version = library().muster_built_with_nccl()
    struct.gin = member("gin", config.gin, GinConnections)
    struct.stall_seconds = config.stall_seconds
    struct.teams = (host.muster_team_shape_t * len(teams))(*teams)
    struct.team_count = len(teams)
    struct.hierarchies = (host.muster_hierarchy_shape_t * len(hierarchies))(*hierarchies)
    struct.hierarchy_count = len(hierarchies)
    for field in fields(Config):
        if field.type in (int, bool):
            allowed = range(2) if field.type is bool else INT32
            setattr(struct, field.name, integer(field.name, getattr(config, field.name), allowed))
    return struct
