"""The constants of muster/constants.h. They serve on the host and inside kernels."""

from muster._arguments import integer
from muster._constant import Declared
from muster._generated import constants
from muster._generated.constants import (
    Cue,
    Fence,
    FlagRole,
    GinContext,
    Hierarchy,
    Order,
    StatusCode,
    Team,
)

__all__ = [
    "EVERY_PEER",
    "NO_TIMEOUT",
    "Cue",
    "Fence",
    "FlagRole",
    "GinContext",
    "Hierarchy",
    "Order",
    "StatusCode",
    "Team",
    "declared_hierarchy",
    "declared_team",
]

NO_TIMEOUT = constants.MUSTER_NO_TIMEOUT
"""In place of a timeout in nanoseconds. Any negative timeout means the same."""

EVERY_PEER = constants.MUSTER_EVERY_PEER
"""In place of the LSA rank whose tile flag is raised. It includes the caller's own rank."""

_POSITIONS = range(2**16)


class DeclaredTeam(Declared):
    kind = Team


class DeclaredHierarchy(Declared):
    kind = Hierarchy


def declared_team(position: int) -> int:
    """The team at `position` in `Config.teams`."""
    position = integer("a team's position", position, _POSITIONS)
    return DeclaredTeam(constants.MUSTER_TEAM_DECLARED + position)


def declared_hierarchy(position: int) -> int:
    """The hierarchy at `position` in `Config.hierarchies`."""
    position = integer("a hierarchy's position", position, _POSITIONS)
    return DeclaredHierarchy(constants.MUSTER_HIERARCHY_DECLARED + position)
