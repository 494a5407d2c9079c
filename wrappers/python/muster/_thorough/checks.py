"""What there is to check, and what a job's topology lets it try."""

from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any, NamedTuple

from muster._generated.constants import Algorithm, GinConnections
from muster._thorough.plan import Far, Near, Plan, Steps
from muster._types import Fence, Hierarchy, Team

THREADS = 256
UNITS = 4
"""Each has a barrier index and a GIN signal."""
ROW_WORDS = 16384
"""The most that a rank sends to another in a round."""
MOST_LINKS = 4
PACKET_WORDS = 7
"""Two whole packets, and one that two threads share."""
_MOST_TURNS = 16


class Topology(NamedTuple):
    size: int
    lsa_size: int
    architecture: int = 90
    """The oldest of the job's."""
    multimem: bool = False
    gin: GinConnections = GinConnections.NONE
    fences_puts: bool = True
    compact: bool = False

    @property
    def teams(self) -> int:
        return self.size // self.lsa_size


class Form(Enum):
    """How launches make rounds."""

    LOOP = auto()
    """One plays them all."""
    LAUNCH = auto()
    """Each plays one."""
    BOUNDARY = auto()
    """One produces, and the next meets and consumes."""
    STREAM = auto()
    """A stream barrier stands between two."""
    DEPENDENT_STREAM = auto()
    """The same, with dependent launch."""
    SUM = auto()
    """An all-reduce stands between two."""
    CONTROL = auto()
    """As LOOP, but nothing orders the data, so some must be wrong."""


@dataclass(frozen=True)
class Check:
    name: str
    kernel: str
    """A function of kernels/kernels.cuh."""
    form: Form = Form.LOOP
    near: Near = Near.STORES
    far: Far = Far.NONE
    fence: Fence = Fence.NONE
    hierarchy: Hierarchy | None = None
    """A GIN barrier has none, and takes the widest team that GIN connects."""
    units: int = UNITS
    words: int = 512
    cluster: int = 1
    """The CTAs of a unit."""
    algorithm: Algorithm = Algorithm.AUTOMATIC
    symmetric: bool = False
    """Whether an all-reduce's arrays are."""
    multimem: bool = False
    timed: bool = True

    def obstacle(self, topology: Topology) -> str | None:
        """Why the topology cannot try it."""
        if topology.size == 1:
            return "the job has one rank"
        if self.multimem and not topology.multimem:
            return "no multicast: it needs several sm_90 or later GPUs on an NVSwitch"
        if self.cluster > 1 and topology.architecture < 90:
            return "clusters need sm_90 or later"
        if self.form == Form.SUM:
            return self._obstacle_to_sum(topology)
        if self.far == Far.NONE:
            return "each LSA team has one rank" if topology.lsa_size == 1 else None
        if topology.gin == GinConnections.NONE:
            return "no GIN"
        if topology.size == self._stride(topology):
            return "the job is one LSA team, so a rail has one rank"
        if self.far == Far.PUTS and not topology.fences_puts:
            return "the GIN backend has no strong signals"
        return None

    def _obstacle_to_sum(self, topology: Topology) -> str | None:
        if self.algorithm == Algorithm.HIERARCHICAL:
            return "the job is one LSA team" if topology.teams == 1 else None
        return "it serves one LSA team: run on one alone" if topology.teams > 1 else None

    def _stride(self, topology: Topology) -> int:
        on_rail = topology.gin == GinConnections.RAIL or self.fence == Fence.RAIL_PUT
        return topology.lsa_size if on_rail else 1

    def plan(self, topology: Topology) -> Plan:
        """All that is equal on every rank, and in every round."""
        crosses, stride = self.far != Far.NONE, self._stride(topology)
        gin_team = Team.RAIL if topology.gin == GinConnections.RAIL else Team.WORLD
        has_one_index = crosses and self.hierarchy is None and topology.compact
        return Plan(
            size=topology.size,
            lsa_size=topology.lsa_size,
            units=1 if has_one_index else self.units,
            words=self.words,
            steps=Steps.ALL,
            turns=min(topology.size, _MOST_TURNS),
            # Longer than a flight, or than the hosts' launches lie apart.
            late_ns=20_000 if self.form == Form.LOOP and not crosses else 200_000,
            near=self.near,
            far=self.far,
            links=min(MOST_LINKS, topology.size // stride - 1) if crosses else 0,
            stride=stride,
            team=gin_team if self.hierarchy is None else self.hierarchy,
            fence=self.fence,
        )


class Group(NamedTuple):
    """Checks that share a communicator."""

    name: str
    config: dict[str, Any]
    """For `Config`."""
    checks: list[Check]
    needs_gin: bool = False


def _lsa(name: str, style: str = "whole", **rest: Any) -> Check:
    return Check(name, f"play<Barrier<lsa, {style}>>", **rest)


def _hierarchy(name: str, kind: str, style: str = "whole", **rest: Any) -> Check:
    rest.setdefault("hierarchy", Hierarchy.WORLD)
    if kind == "grid":
        rest |= {"units": 16, "words": 1024}
    return Check(name, f"play<Barrier<{kind}, {style}>, true>", **rest)


def _gin(name: str, style: str = "whole", **rest: Any) -> Check:
    return Check(name, f"play<Barrier<gin, {style}>, true>", near=Near.NONE, **rest)


def _stream(name: str, form: Form = Form.STREAM, **rest: Any) -> Check:
    kernel = "play<NoMeeting, true>" if "far" in rest else "play<NoMeeting>"
    return Check(name, kernel, form, hierarchy=Hierarchy.WORLD, **rest)


def _sum(algorithm: Algorithm, *, symmetric: bool, suffix: str = "") -> Check:
    name = f"all-reduce, {algorithm.name.lower()}{suffix}"
    return Check(name, "play_sum", Form.SUM, units=8, algorithm=algorithm, symmetric=symmetric)


_PUTS: dict[str, Any] = {"far": Far.PUTS, "fence": Fence.PUT, "words": ROW_WORDS // UNITS}
_RAIL_PUTS: dict[str, Any] = _PUTS | {"fence": Fence.RAIL_PUT}
_GETS: dict[str, Any] = _PUTS | {"far": Far.GETS, "fence": Fence.GET}

_BARRIERS = [
    _lsa("LSA barrier"),
    _lsa("LSA barrier, loads from peers", near=Near.LOADS),
    _lsa("LSA barrier, split", "split"),
    _lsa("LSA barrier, tagged", "tagged"),
    _lsa(
        "LSA barrier, kernel-boundary order",
        "whole, MUSTER_ORDER_KERNEL_BOUNDARY",
        form=Form.BOUNDARY,
        near=Near.LOADS,
    ),
    _hierarchy("hierarchical barrier", "hierarchical"),
    _hierarchy("grid barrier", "grid"),
    _stream("stream barrier"),
]

_MEMORY = [
    Check("control: no barrier", "play<NoMeeting>", Form.CONTROL, timed=False),
    *_BARRIERS,
    _hierarchy("hierarchical barrier, split", "hierarchical", "split"),
    _hierarchy("hierarchical barrier, tagged", "hierarchical", "tagged"),
    _hierarchy("grid barrier, split", "grid", "split"),
    _hierarchy("grid barrier, LSA team alone", "grid", hierarchy=Hierarchy.LSA),
    _stream("stream barrier, dependent launch", Form.DEPENDENT_STREAM),
    Check("cluster", "play_in_cluster<2>", cluster=2),
    Check("helper warp", "play_with_helper"),
    Check("flags", "play<Flags>"),
    Check("tile flags", "play<TileFlags<false>>", Form.LAUNCH),
    Check("tile flags, counted", "play<TileFlags<true>>", Form.LAUNCH),
    Check("mailboxes", "swap<false>", words=2),
    Check("packets", "swap<true>", words=PACKET_WORDS),
    _sum(Algorithm.ONE_SHOT, symmetric=False),
    _sum(Algorithm.TWO_SHOT, symmetric=False),
    _sum(Algorithm.STAGED, symmetric=False),
    _sum(Algorithm.PULL_ONE_SHOT, symmetric=True),
    _sum(Algorithm.PULL_TWO_SHOT, symmetric=True),
    _sum(Algorithm.DIRECT, symmetric=True),
    _sum(Algorithm.HIERARCHICAL, symmetric=False),
    _sum(Algorithm.HIERARCHICAL, symmetric=True, suffix=", symmetric"),
]

_MULTIMEM = [
    replace(check, multimem=True)
    for check in (*_BARRIERS, _sum(Algorithm.MULTIMEM, symmetric=True))
]

_WITHOUT_PUTS = [
    _gin("GIN barrier, Get fence", **_GETS),
    _hierarchy("hierarchical barrier, Get fence", "hierarchical", **_GETS),
    _hierarchy("grid barrier, Get fence", "grid", **_GETS),
]

_FENCES = [
    _gin("GIN barrier, Put fence", **_PUTS),
    _gin("GIN barrier, split", "split", **_PUTS),
    _gin("GIN barrier, tagged", "tagged", **_GETS),
    _hierarchy("hierarchical barrier, Put fence", "hierarchical", **_PUTS),
    _hierarchy("hierarchical barrier, rail Put fence", "hierarchical", **_RAIL_PUTS),
    _hierarchy("hierarchical barrier, split", "hierarchical", "split", **_GETS),
    _hierarchy("hierarchical barrier, tagged", "hierarchical", "tagged", **_PUTS),
    _hierarchy("grid barrier, Put fence", "grid", **_PUTS),
    _stream("stream barrier, Put fence", **_PUTS),
    *_WITHOUT_PUTS,
]

_TRANSFERS = [
    Check("puts with signals", "play_transfers", near=Near.NONE, timed=False, **_PUTS),
    Check("gets with a flush", "play_transfers", near=Near.NONE, timed=False, **_GETS),
]

GROUPS = [
    Group("memory", {}, _MEMORY),
    Group("multimem", {"multimem": True}, _MULTIMEM),
    Group("GIN", {"gin_contexts": 2}, [*_FENCES, *_TRANSFERS], needs_gin=True),
    Group("GIN in log steps", {"gin_fan_out": 2}, _WITHOUT_PUTS, needs_gin=True),
    Group("compact GIN", {"gin_compact": True}, _FENCES, needs_gin=True),
]


def kernels_for(topology: Topology, groups: list[Group]) -> set[tuple[str, int]]:
    """Each kernel that the topology can use, with its cluster's size."""
    checks = (check for group in groups for check in group.checks)
    return {(c.kernel, c.cluster) for c in checks if c.obstacle(topology) is None}
