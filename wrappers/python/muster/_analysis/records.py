"""A job's wait records, read only as they are needed and can be afforded."""

from collections import Counter, defaultdict

from muster._analysis.files import Place, Wait, read_waits
from muster._analysis.jobs import Job
from muster._analysis.samples import Sample, sample

_NEARLY_FULL = 1000
"""A rank keeps 1,024 records for each name, less those that were being written."""


class Records:
    def __init__(self, job: Job, budget: int) -> None:
        self.job = job
        self.budget = budget
        """The bytes that may still be read."""
        self.ran_out = False
        self._waits: dict[int, tuple[dict[Place, list[Wait]], Counter[str]] | None] = {}
        self._samples: dict[tuple[int, Place, int | None], Sample] = {}

    def spend(self, size: int) -> bool:
        if size > self.budget:
            self.ran_out = True
            return False
        self.budget -= size
        return True

    def _read(self, rank: int) -> tuple[dict[Place, list[Wait]], Counter[str]] | None:
        file = self.job.files[rank]
        if not self.spend(file.waits_bytes) or (waits := read_waits(file)) is None:
            return None
        tops = {place.barrier: place for place, counts in file.counts.items() if counts.and_above}
        by_place = defaultdict(list)
        for wait in waits:
            top = tops.get(wait.place.barrier) if tops else None
            by_place[top if top and wait.place > top else wait.place].append(wait)
        return by_place, Counter(wait.place.name for wait in waits)

    def waits(self, rank: int, place: Place) -> tuple[list[Wait], bool]:
        """The rank's long waits there, and whether those are all that it has had."""
        if rank not in self._waits:
            self._waits[rank] = self._read(rank)
        if (read := self._waits[rank]) is None:
            return [], False
        by_place, by_name = read
        file = self.job.files[rank]
        whole = by_name[place.name] < _NEARLY_FULL and not file.cut_off and not file.damaged
        return by_place.get(place, []), whole

    def sample(self, rank: int, place: Place, only: int | None = None) -> Sample:
        """The rank's waits there: for the rank `only`, or else for all others."""
        file = self.job.files.get(rank)
        if file is None or place not in file.counts:
            return Sample([])
        key = rank, place, only
        if key not in self._samples:
            self._samples[key] = sample(file.counts[place], *self.waits(rank, place), only, rank)
        return self._samples[key]
