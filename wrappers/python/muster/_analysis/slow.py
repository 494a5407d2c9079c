"""Finds the ranks that keep coming late.

A rank is late if it waits less than the ranks it meets. One that only passes a delay on has waited
as long as they have, so blame reaches the end of a chain without anyone walking it. Each index is
judged alone and a barrier's indices are never added up, since they may run side by side.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from muster._analysis.files import LONG_NS, Counts, Place
from muster._analysis.records import Records
from muster._analysis.samples import FEW, LATE_NS, LEAST_SHARE, Lateness, Sample, lateness

_MEETINGS = {"lsa", "gin", "hierarchical", "stream", "grid"}
"""The kinds of wait in which every member waits for every other."""
_MOST_SUSPECTS = 4000
_TRIAL_BYTES = 4000
"""Reading this much takes about as long as trying one suspect."""


class Slow(NamedTuple):
    rank: int
    place: Place
    lateness: Lateness
    witness: int
    """A rank that waited that much more."""
    heard: bool
    """Whether the rank's own file shows that it was not waiting in turn."""


def most_awaited(counts: Counts) -> int:
    """The rank that cost the most time, without the one longest wait."""
    longest, most, rank = counts.longest, -1, -1
    for late, (_, waited) in counts.last.items():
        if (time := waited - longest if waited >= longest else waited) > most:
            most, rank = time, late
    return rank


class _Meeting:
    """All ranks' counts for one place."""

    def __init__(self, place: Place, counts: dict[int, Counts]) -> None:
        self.place = place
        self.counts = counts
        self.time = {rank: max(0, c.waited - c.longest) for rank, c in counts.items()}

    @cached_property
    def everyone(self) -> list[int]:
        """From the rank that waits least to the one that waits most, as are all lists here."""
        return sorted(self.counts, key=self.time.__getitem__)

    @cached_property
    def waiters(self) -> dict[int, list[int]]:
        waiters = defaultdict(list)
        for rank in self.everyone:
            for late in self.counts[rank].last:
                if late != rank:
                    waiters[late].append(rank)
        waiters.pop(-1, None)
        return dict(waiters)

    def fellows(self, rank: int) -> list[int]:
        """Those who wait for the same rank as this one. They show up a second, less late rank."""
        if self.place.kind not in _MEETINGS or rank not in self.counts:
            return []
        return self.waiters.get(most_awaited(self.counts[rank]), [])

    def suspects(self) -> Iterator[tuple[float, int, Place]]:
        """Each rank, after how late the counts alone make it look: from 0 to 1."""
        time = self.time
        if not any(
            c.waited > FEW * LONG_NS if c.longest >= LONG_NS else c.waited > LATE_NS * c.rounds
            for c in self.counts.values()
        ):
            return
        usual = {late: time[ranks[len(ranks) // 2]] for late, ranks in self.waiters.items()}
        middle = time[self.everyone[len(time) // 2]]
        for rank in usual.keys() | time.keys():
            theirs, own = max(usual.get(rank, 0), middle), time.get(rank, 0)
            # Among ranks that hardly wait, a ratio says nothing.
            rounds = self.counts[rank].rounds if rank in time else 0
            yield (theirs - own) / (theirs + LATE_NS * rounds + 1), rank, self.place


class _Court:
    def __init__(self, records: Records) -> None:
        self.records = records
        self.job = records.job
        places: dict[Place, dict[int, Counts]] = defaultdict(dict)
        for rank, file in self.job.files.items():
            if not self.job.is_old(file):
                for place, counts in file.counts.items():
                    places[place][rank] = counts
        self.meetings = {place: _Meeting(place, counts) for place, counts in places.items()}

    def _heard(self, rank: int) -> bool:
        file = self.job.files.get(rank)
        return file is not None and file.has_all_counts and not self.job.is_old(file)

    def _compare(self, rank: int, witness: int, place: Place, direct: bool) -> Slow | None:
        heard = self._heard(rank)
        theirs = self.records.sample(witness, place, rank if direct else None)
        own = self.records.sample(rank, place) if heard else Sample([])
        blamed = len(self.records.sample(witness, place, rank).spells) == len(theirs.spells)
        late = lateness(theirs, own, blamed)
        return Slow(rank, place, late, witness, heard) if late else None

    def _majority(self, rank: int, peers: list[int], place: Place) -> Slow | None:
        """Asks five of the peers, so that one that is early does not make all others late."""
        peers = [peer for peer in peers if peer != rank]
        if not peers:
            return None
        votes = []
        for asked, tenths in enumerate((5, 7, 3, 9, 1), 1):
            if slow := self._compare(rank, peers[len(peers) * tenths // 10], place, direct=False):
                votes.append(slow)
            if len(votes) == 3:
                return sorted(votes, key=lambda vote: vote.lateness.total)[1]
            if asked - len(votes) == 3:
                break
        return None

    def _accuse(self, rank: int, meeting: _Meeting) -> Slow | None:
        place, waiters = meeting.place, meeting.waiters.get(rank, [])
        symmetric = place.kind in _MEETINGS and self._heard(rank)
        if symmetric:
            for peers in (waiters, meeting.fellows(rank)):
                if slow := self._majority(rank, peers, place):
                    return slow
        for witness in heapq.nlargest(2, waiters, lambda w: meeting.counts[w].last[rank][1]):
            if slow := self._compare(rank, witness, place, direct=True):
                # If its whole host is late, most of the ranks that it meets are as late as it is.
                return self._majority(rank, meeting.everyone, place) if symmetric else slow
        return None

    def _excused(self, slow: Slow) -> bool:
        """Whether it was held up itself, in a place where the witness was not."""
        if not slow.heard:
            return False
        for place, counts in self.job.files[slow.rank].counts.items():
            if place == slow.place or counts.waited < slow.lateness.total / 2:
                continue
            if place.kind in _MEETINGS and most_awaited(counts) == slow.witness:
                continue  # those two left together
            own, theirs = (self.records.sample(rank, place) for rank in (slow.rank, slow.witness))
            held = lateness(own, theirs, blamed=True)
            if held and held.total > slow.lateness.total * (1 - 2 * LEAST_SHARE):
                return True
        return False

    def verdicts(self) -> list[Slow]:
        # A barrier's indices mostly tell one story, so each has a turn before any has a second.
        scores = defaultdict(list)
        for meeting in self.meetings.values():
            for suspect in heapq.nlargest(_MOST_SUSPECTS, meeting.suspects()):
                scores[suspect[1], meeting.place.barrier].append(suspect)
        docket = sorted(
            (turn, -score, rank, place)
            for suspects in scores.values()
            for turn, (score, rank, place) in enumerate(sorted(suspects, reverse=True))
        )
        found: dict[tuple[int, tuple[str, str]], Slow] = {}
        for number, (turn, score, rank, place) in enumerate(docket):
            if (rank, place.barrier) in found:
                continue
            plain = turn == 0 and -score > LEAST_SHARE and number < _MOST_SUSPECTS
            if not plain and not self.records.spend(_TRIAL_BYTES):
                break
            if (slow := self._accuse(rank, self.meetings[place])) and not self._excused(slow):
                found[rank, place.barrier] = slow
        return sorted(found.values(), key=lambda slow: (-slow.lateness.total, slow.rank))


def find_slow(records: Records) -> list[Slow]:
    """One verdict for each rank and barrier, the costliest first."""
    return _Court(records).verdicts()
