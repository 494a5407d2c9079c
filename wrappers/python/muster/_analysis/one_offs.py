"""Finds the long waits that no slow rank explains."""

from typing import NamedTuple

from muster._analysis.files import Counts, Place
from muster._analysis.jobs import Job
from muster._analysis.records import Records
from muster._analysis.samples import ALIKE, FEW
from muster._analysis.slow import Slow

_WORTH_A_WORD_NS = 100_000


class LongWaits(NamedTuple):
    place: Place
    longest: int
    late_ranks: set[int]
    """Empty if unknown."""
    frequent: bool


def _cause_of_longest(counts: Counts) -> int:
    """Of the ranks that cost that much, the one that cost the most for each wait."""
    means = {r: t / max(1, n) for r, (n, t) in counts.last.items() if t >= 0.9 * counts.longest}
    return max(means, key=means.__getitem__, default=-1)


def _end_of_chain(job: Job, place: Place, rank: int, length: int) -> int:
    seen = set()
    while place.kind != "lsa" and rank in job.files and rank not in seen:
        seen.add(rank)
        counts = job.files[rank].counts.get(place)
        if counts is None or not 0.8 * length < counts.longest < 1.25 * length:
            break
        rank = _cause_of_longest(counts)
    return rank


def find_long_waits(records: Records, slow: list[Slow], most: int) -> list[LongWaits]:
    """For each barrier at most one, the longest first."""
    job = records.job
    longest: dict[Place, tuple[int, int]] = {}
    for rank, file in job.files.items():
        for place, counts in file.counts.items():
            if counts.longest > longest.get(place, (_WORTH_A_WORD_NS,))[0]:
                longest[place] = counts.longest, rank
    explained = {s.place.barrier: 2 * s.lateness.each for s in sorted(slow, key=lambda s: s[2])}

    found: dict[tuple[str, str], LongWaits] = {}
    for place, (length, rank) in sorted(longest.items(), key=lambda item: -item[1][0]):
        if len(found) == most:
            break
        usual = explained.get(place.barrier, 0)
        if place.barrier in found or length < usual:
            continue
        least = max(length / ALIKE, usual)
        counts = job.files[rank].counts[place]
        waits = [wait for wait in records.waits(rank, place)[0] if wait.duration >= least]
        causes = {wait.late_rank: wait.duration for wait in waits}
        causes = causes or {_cause_of_longest(counts): length}
        late = {_end_of_chain(job, place, *cause) for cause in list(causes.items())[-FEW:]} - {-1}
        sample = records.sample(rank, place)
        frequent = sum(n >= least for n in sample.lengths) > FEW or (
            not sample.spells and sample.rest > FEW * length and not usual
        )
        found[place.barrier] = LongWaits(place, length, late, frequent)
    return list(found.values())
