"""The constants of muster/constants.h. They serve on the host and inside kernels."""

from enum import IntEnum

from muster._arguments import integer

NO_TIMEOUT = 2**64 - 1
"""In place of a timeout in nanoseconds."""

_POSITIONS = range(2**16)


class Order(IntEnum):
    """What a barrier promises about ordinary loads and stores, at system scope."""

    RELAXED = 0
    ACQUIRE = 1
    RELEASE = 2
    ACQ_REL = 3


class Fence(IntEnum):
    """What a barrier promises about GIN operations. Combine with `|`."""

    NONE = 0
    PUT = 1
    GET = 2
    ALL = 3
    RAIL_PUT = 4


class Team(IntEnum):
    """A set of ranks, as seen from the calling rank. See also `declared_team`."""

    LSA = 0
    RAIL = 1
    WORLD = 2


class Hierarchy(IntEnum):
    """An inner team, joined by memory, and an outer team, joined by GIN."""

    WORLD = 0


class GinContext(IntEnum):
    """In place of the number of the one context that a barrier's fences cover."""

    ALL = -1


class StatusCode(IntEnum):
    OK = 0
    TIMED_OUT = 1
    ABORTED = 2
    BAD_ARGUMENT = 3


def declared_team(position: int) -> int:
    """The team at `position` in `Config.teams`."""
    return len(Team) + integer("a team's position", position, _POSITIONS)


def declared_hierarchy(position: int) -> int:
    """The hierarchy at `position` in `Config.hierarchies`."""
    return len(Hierarchy) + integer("a hierarchy's position", position, _POSITIONS)
