"""Decides whether one rank waits less than another, again and again.

Ranks that meet leave together, so what one waits less than another is what it comes later. Totals
cannot show that: one launch that is milliseconds off outweighs a thousand rounds that are 20 us
off. So waits are clipped at a cap, and a difference counts only if it is large beside the root of
the sum of their squares, which a few waits cannot achieve at any size. Where the files leave a
doubt, the rank under suspicion has the benefit of it.
"""

import math
from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from muster._analysis.files import LONG_NS, Counts, Wait

FEW = 7
"""So many waits are one-offs."""
LEAST_SHARE = 0.2
"""Of the other rank's waiting, the part that a late rank must be spared."""
EVEN_NS = 1_000
"""What a round can wait when nobody is late."""
LATE_NS = 3_000
"""Short waits are evidence only for what they average above this."""
ALIKE = 4
"""Waits within this factor are of one size."""
_SURE = math.sqrt(FEW + 0.5)
_FAIRLY_SURE = math.sqrt(2.5)


class Lateness(NamedTuple):
    """Estimates, in nanoseconds."""

    each: float
    total: float


@dataclass
class Sample:
    """A rank's waits at one place."""

    spells: list[tuple[int, int]]
    """The start and length of each recorded wait. Those that overlap are one."""
    rounds: float = 0
    rest: float = 0
    """The time of the waits that have no record, but for `lost`."""
    lost: int = 0
    """The longest wait, if its record is gone."""
    whole: bool = True
    """Whether every long wait has a record, so that `rest` is made of short ones."""

    @cached_property
    def lengths(self) -> list[int]:
        return sorted(length for _, length in self.spells)

    @cached_property
    def _sums(self) -> tuple[list[int], list[int]]:
        return [0, *accumulate(self.lengths)], [0, *accumulate(n * n for n in self.lengths)]

    def clipped(self, cap: float) -> tuple[float, float]:
        """The sum of the recorded waits, and of their squares."""
        below = bisect_right(self.lengths, cap)
        above = len(self.lengths) - below
        return self._sums[0][below] + above * cap, self._sums[1][below] + above * cap * cap

    def longest_but(self, number: int) -> int:
        return self.lengths[-1 - number] if number < len(self.lengths) else 0

    @property
    def ceiling(self) -> int:
        """No wait in `rest` is longer."""
        return LONG_NS if self.whole else max(LONG_NS, self.lost, *self.lengths[-1:])

    @property
    def span(self) -> float:
        """How far back the records reach."""
        if self.whole:
            return math.inf
        return sum(self.spells[-1]) - self.spells[0][0] if self.spells else 0

    def latest(self, span: float) -> "Sample":
        end = sum(self.spells[-1]) if self.spells else 0
        return Sample([spell for spell in self.spells if sum(spell) >= end - span])

    def excess(self) -> "Sample":
        """Less the length that the other rank's waits may have had with no record."""
        return Sample([(start, max(0, length - LONG_NS)) for start, length in self.spells])


def _without_ties(waits: list[Wait]) -> list[Wait]:
    """A wait has a record for each of the ranks that came last together."""
    first: dict[int, int] = {}
    return [w for w in waits if first.setdefault(w.start, w.late_rank) == w.late_rank]


def sample(counts: Counts, waits: list[Wait], whole: bool, only: int | None, own: int) -> Sample:
    """The waits for the rank `only`, or else for all but the rank `own`."""
    recorded = sum(wait.duration for wait in _without_ties(waits))
    longest = max((wait.duration for wait in waits), default=0)
    lost = counts.longest if counts.longest > max(LONG_NS, 1.1 * longest) else 0
    if only is None:
        rounds, waited = counts.rounds, counts.waited - counts.last.get(own, (0, 0))[1]
        waits = _without_ties([wait for wait in waits if wait.late_rank != own])
    else:
        rounds, waited = counts.last.get(only, (0, 0))
        waits = [wait for wait in waits if wait.late_rank == only]

    spells: list[tuple[int, int]] = []
    for start, length, _, _ in waits:
        if spells and start < sum(spells[-1]):
            first, earlier = spells.pop()
            start, length = first, max(earlier, start + length - first)
        spells.append((start, length))
    time = sum(wait.duration for wait in waits)
    # CTAs that share a place wait side by side, and the counts add them up.
    width = time / sum(length for _, length in spells) if spells else 1
    rest = max(0, min(waited - time, counts.waited - recorded)) / width
    whole = whole and not lost and rest <= LONG_NS * rounds
    return Sample(spells, rounds / width, rest - lost if rest >= lost else rest, lost, whole)


def _caps(theirs: Sample, own: Sample) -> set[int]:
    """Each clips a few of either rank's waits, or a minority.

    To clip more would favour a rank that waits in one piece over one that waits in several steps.
    """
    number = len(theirs.lengths)
    caps = {theirs.longest_but(n) for n in (0, 1, 3, FEW, number // 16, number // 6, number // 3)}
    least = own.longest_but(max(FEW, max(number, len(own.lengths)) // 3))
    if not theirs.whole:
        caps.add(theirs.ceiling)
    return {max(cap or LONG_NS, least) for cap in caps}


def _best_cap(theirs: Sample, own: Sample) -> tuple[float, int]:
    """How sure it is that `own` is the smaller, and the cap that shows it best."""
    best = 0.0, 0
    behind = max(1, theirs.rounds / own.rounds) if own.rounds else 1  # it wrote its file earlier
    for cap in _caps(theirs, own):
        (least, squares), (most, own_squares) = theirs.clipped(cap), own.clipped(cap)
        rest = max(0, theirs.rest - LATE_NS * theirs.rounds) * min(1, cap / theirs.ceiling)
        own_rest = min(max(0, own.rest - EVEN_NS * own.rounds), cap * own.rounds)
        least += rest
        most = (most + own_rest + min(own.lost, cap)) * behind
        squares += own_squares + rest * min(cap, theirs.ceiling) + own_rest * min(cap, own.ceiling)
        if least - most > max(LEAST_SHARE * least, EVEN_NS * len(theirs.spells)):
            best = max(best, ((least - most) / math.sqrt(squares), cap))
    return best


def _estimate(theirs: Sample, own: Sample, cap: int) -> Lateness:
    time, squares = theirs.clipped(cap)
    spared = max(0, time - own.clipped(cap)[0])
    rest = max(0, theirs.rest - own.rest)
    if rest > spared and (theirs.whole or not time):
        return Lateness((spared + rest) / max(1, theirs.rounds), spared + rest)
    each = spared * squares / time**2 if time else 0
    return Lateness(each, spared + min(rest, each * max(0, theirs.rounds - len(theirs.spells))))


def lateness(theirs: Sample, own: Sample, blamed: bool = False) -> Lateness | None:
    """How much later `own`'s rank keeps coming. `blamed`: all of `theirs.spells` were for it."""
    sure, cap = _best_cap(theirs, own)
    if theirs.whole and own.whole:
        return _estimate(theirs, own, cap) if sure > _SURE else None

    # Old records are gone, and one-offs may hide among them. Compare the stretch that both cover.
    span = min(theirs.span, own.span)
    recent, own_recent = theirs.latest(span), own.latest(span)
    enough = _SURE
    if blamed and theirs.rest > FEW * (longest := recent.longest_but(0)):
        # With a hundred CTAs that stretch is a few rounds, and the counts vouch for the others.
        enough = _FAIRLY_SURE
        if len(own_recent.spells) == 1 and own_recent.longest_but(0) > ALIKE * longest:
            own_recent = Sample([])
    recent_sure, recent_cap = _best_cap(recent.excess(), own_recent.excess())
    if span and recent_sure > enough:
        recent_cap += LONG_NS
        each, total = _estimate(recent, own_recent, recent_cap)
        share = total / recent.clipped(recent_cap)[0]
        waited = theirs.rest + theirs.clipped(recent_cap)[0]
        return Lateness(each, min(each * theirs.rounds, share * waited))
    return _estimate(theirs, own, cap) if sure > _SURE else None
