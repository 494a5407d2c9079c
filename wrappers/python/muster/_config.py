"""What to set up when attaching."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

from muster import _library
from muster._arguments import integer
from muster._errors import InvalidArgumentError


class GinConnections(IntEnum):
    AUTO = 0
    """None with one LSA team; otherwise the best that NCCL offers."""
    NONE = 1
    RAIL = 2
    FULL = 3


class TeamShape(NamedTuple):
    """The world ranks first, first + stride, ..., `size` of them.

    Without `first`, each whole block of size * stride ranks splits into `stride` such teams, and a
    rank sees its own.
    """

    size: int
    stride: int = 1
    first: int = -1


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
    gin: GinConnections | str = GinConnections.AUTO
    gin_contexts: int = 1
    gin_signals: int = 0
    """For the caller's own use, numbered from 0."""
    gin_fan_out: int = 16
    """Larger teams take O(log N) signals where there is no Put fence."""
    gin_strong_signals: bool = True
    """False admits backends that have none, and forbids the Put fence."""
    stall_seconds: float = 30.0
    """When a wait starts to answer the roll call."""
    print_stalls: bool = True
    """One line on stderr for each stall."""


def _connections(gin: GinConnections | str) -> GinConnections:
    try:
        return GinConnections[gin.strip().upper()] if isinstance(gin, str) else GinConnections(gin)
    except (KeyError, ValueError):
        choices = ", ".join(choice.name.lower() for choice in GinConnections)
        raise InvalidArgumentError(f"gin is {gin!r}, not one of {choices}") from None


def _shapes(name: str, given: Any, shape: type[tuple[int, ...]]) -> list[tuple[int, ...]]:
    try:
        return [shape(*entry) for entry in given]
    except TypeError:
        raise InvalidArgumentError(
            f"{name} must be a list of {shape.__name__}, not {given!r}"
        ) from None


def to_struct(config: Config) -> _library.Config:
    """Checks that each setting fits its field. The library checks what the settings mean."""
    if not isinstance(config, Config):
        raise InvalidArgumentError(f"config must be a muster.Config, not {config!r}")
    if not isinstance(config.stall_seconds, int | float):
        raise InvalidArgumentError(f"stall_seconds must be a number, not {config.stall_seconds!r}")
    teams = [
        _library.TeamShape(*(integer("a team's shape", n) for n in team))
        for team in _shapes("teams", config.teams, TeamShape)
    ]
    hierarchies = [
        _library.HierarchyShape(*(integer("a hierarchy's team", n) for n in pair))
        for pair in _shapes("hierarchies", config.hierarchies, HierarchyShape)
    ]
    struct = _library.Config(
        struct_size=ctypes.sizeof(_library.Config),
        device_layout=_library.DEVICE_LAYOUT,
        nccl_version=_library.library().muster_built_with_nccl(),
        gin=_connections(config.gin),
        stall_seconds=config.stall_seconds,
        teams=(_library.TeamShape * len(teams))(*teams),
        team_count=len(teams),
        hierarchies=(_library.HierarchyShape * len(hierarchies))(*hierarchies),
        hierarchy_count=len(hierarchies),
    )
    for name in ("barriers", "stream_barriers", "gin_contexts", "gin_signals", "gin_fan_out"):
        setattr(struct, name, integer(name, getattr(config, name)))
    for name in ("multimem", "gin_strong_signals", "print_stalls"):
        setattr(struct, name, integer(name, getattr(config, name), range(2)))
    return struct
