"""How long this rank has waited, where, and for whom."""

import ctypes
from dataclasses import dataclass

from muster._generated.constants import WaitKind
from muster._generated.host import muster_barrier_statistics_t
from muster._library import library


@dataclass(frozen=True)
class Lateness:
    """The waits in which `rank` came last. It is -1 where they did not know their sender."""

    rank: int
    rounds: int
    waited_ns: int


@dataclass(frozen=True)
class BarrierStatistics:
    """This rank's waits on one index of one kind."""

    name: str
    """What it was reserved under."""
    kind: WaitKind
    index: int
    and_above: bool
    """Whether this covers all higher indices too."""
    tag: int | None
    """Of the last tagged wait."""
    rounds: int
    waited_ns: int
    longest_ns: int
    last: tuple[Lateness, ...]
    """Whoever cost the most time first."""


def read(comm: int) -> list[BarrierStatistics]:
    barriers, count = ctypes.POINTER(muster_barrier_statistics_t)(), ctypes.c_size_t()
    library().muster_comm_statistics(comm, ctypes.byref(barriers), ctypes.byref(count))
    return [
        BarrierStatistics(
            plain.name.decode(errors="replace"),
            WaitKind(plain.kind),
            plain.index,
            bool(plain.and_above),
            plain.tag if plain.tagged else None,
            plain.rounds,
            plain.waited_ns,
            plain.longest_ns,
            tuple(Lateness(x.rank, x.rounds, x.waited_ns) for x in plain.last[: plain.last_count]),
        )
        for plain in barriers[: count.value]
    ]
