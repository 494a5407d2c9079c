"""Follows the roll calls of a job that hangs to the ends of their chains."""

from collections import defaultdict
from typing import Literal, NamedTuple

from muster._analysis.chains import Waiters, behind
from muster._analysis.files import Stall
from muster._analysis.jobs import Job

Cause = Literal["missing", "old", "exited", "unclear", "elsewhere", "own CTAs", "circle", "unknown"]


class End(NamedTuple):
    """Ranks at which chains end, for one cause. In a circle each waits for the next."""

    cause: Cause
    ranks: list[int]


class Hang:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.stalls: dict[int, list[Stall]] = {
            rank: file.stalls
            for rank, file in job.files.items()
            if file.stalls and not job.is_old(file)
        }
        self.waiters: Waiters = defaultdict(list)
        for rank, stalls in self.stalls.items():
            for late, place in {stall.late_rank: stall.place for stall in reversed(stalls)}.items():
                if late not in (rank, -1):
                    self.waiters[late].append((rank, place))

    def _cause(self, rank: int) -> Cause | None:
        """None if the chain goes on."""
        if stalls := self.stalls.get(rank):
            if any(s.late_rank == rank and s.place.kind == "grid" for s in stalls):
                return "own CTAs"
            return "unknown" if all(s.late_rank in (rank, -1) for s in stalls) else None
        file = self.job.files.get(rank)
        if file is None:
            return "missing"
        if file.exited:
            return "exited"
        if self.job.is_old(file):
            return "old"
        return "unclear" if file.damaged or (file.cut_off and not file.counts) else "elsewhere"

    def _starved(self, rank: int) -> bool:
        """Whether its CTAs may be late only because they wait for another rank."""
        grids = {s.place for s in self.stalls[rank] if s.late_rank == rank}
        return any(
            s.place not in grids and s.late_rank not in (rank, -1) for s in self.stalls[rank]
        )

    def ends(self) -> list[End]:
        groups: dict[Cause, list[int]] = defaultdict(list)
        for rank in sorted(self.stalls.keys() | self.waiters.keys()):
            if cause := self._cause(rank):
                groups[cause].append(rank)
        if "own CTAs" in groups:
            others = [r for cause, ranks in groups.items() if cause != "own CTAs" for r in ranks]
            held = behind(others, self.waiters)
            groups["own CTAs"] = [
                r for r in groups["own CTAs"] if not (r in held and self._starved(r))
            ]
        ends = [End(cause, ranks) for cause, ranks in groups.items() if ranks]
        ends.sort(key=lambda end: end.cause == "unknown")

        # Whoever is left waits only for others who are left, so a walk must come round.
        explained = behind((rank for end in ends for rank in end.ranks), self.waiters)
        left: Waiters = {r: w for r, w in self.waiters.items() if r not in explained}
        for rank in self.stalls:
            if rank in explained:
                continue
            path: dict[int, int] = {}
            while rank not in path:
                path[rank] = len(path)
                rank = next(s.late_rank for s in self.stalls[rank] if s.late_rank not in (rank, -1))
            circle = list(path)[path[rank] :]
            ends.append(End("circle", circle))
            for member in behind(circle, left):
                explained.add(member)
                left.pop(member, None)
        return ends
