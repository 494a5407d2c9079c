"""Puts what was found into plain words."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median_high

from muster._analysis import words
from muster._analysis.chains import Row, Waiters, behind, tree
from muster._analysis.files import Counts, Place, Stall
from muster._analysis.hang import End, Hang
from muster._analysis.jobs import Job
from muster._analysis.one_offs import LongWaits
from muster._analysis.slow import Slow, most_awaited

MOST = 5
"""Of each sort of finding, so many are spelt out."""

_CAUSES = {
    "missing": "No file: dead, or unable to write here.",
    "old": "No file since before the stall: probably dead.",
    "exited": "Already exited.",
    "unclear": "The file is incomplete, so the chain may go on.",
    "elsewhere": "Alive, and stalled in no barrier here: stuck on the host or in other GPU work, "
    "or in a wait that is still too short to report.",
    "own CTAs": "CTAs of its own are late or never started: see resident_ctas.",
}


@dataclass
class Finding:
    headline: str
    details: list[str] = field(default_factory=list)
    drawing: list[Row] = field(default_factory=list)
    ranks: list[int] = field(default_factory=list)
    """Those most worth a look in a trace."""


def _tags(job: Job, rank: int, place: Place) -> str | None:
    """Its last tag at that place, or else in the other barriers where it has one."""
    counts = job.files[rank].counts if rank in job.files else {}
    tags = {p.barrier: c.tag for p, c in counts.items() if c.tag is not None}
    if place.barrier in tags:
        exact = counts[place].tag if place in counts else None
        tags = {place.barrier: tags[place.barrier] if exact is None else exact}
    parts = [f"{tag} in {words.barrier(*barrier)}" for barrier, tag in tags.items()]
    return f"Last tag of rank {rank}: {'; '.join(parts[:MOST])}." if parts else None


def _waiting(rank: int, stall: Stall) -> str:
    whom = f"rank {stall.late_rank}" if stall.late_rank >= 0 else "an unknown rank"
    time = words.duration(stall.seconds * 1e9)
    return f"Rank {rank} has waited {time} for {whom} in {words.place(stall.place)}."


def _circle(hang: Hang, circle: list[int]) -> Finding:
    finding = Finding(f"Hang: {words.ranks(circle)} wait for each other.", ranks=circle)
    steps = [
        (rank, next(s for s in hang.stalls[rank] if s.late_rank == late))
        for rank, late in pairwise([*circle, circle[0]])
    ]
    for rank, stall in steps[:3]:
        finding.details += filter(None, [_waiting(rank, stall), _tags(hang.job, rank, stall.place)])
    camps = defaultdict(list)
    for rank in behind(circle, hang.waiters):
        camps[hang.stalls[rank][0].place].append(rank)
    (place, fewest), *others = sorted(camps.items(), key=lambda camp: len(camp[1]))
    odd = sorted(set(circle).intersection(fewest))
    if odd and others and len(fewest) < len(others[0][1]):
        finding.headline += f" Out of step: {words.ranks(fewest)}, in {words.place(place)}."
    finding.details.append(
        "They disagree on the barrier, or one skipped a round."
        if others
        else "They differ in team, context or tagging, or signals were lost."
    )
    finding.drawing = tree(odd if odd and others else circle[:1], hang.waiters)
    return finding


def _unknown(hang: Hang, ranks: list[int]) -> Finding:
    stall = hang.stalls[ranks[0]][0]
    details = [_waiting(ranks[0], stall), _tags(hang.job, ranks[0], stall.place)]
    if idle := hang.job.files.keys() - hang.stalls.keys():
        details.append(f"Not waiting: {words.ranks(idle)}.")
    headline = f"Hang: the chain ends at {words.ranks(ranks)}, whose wait names no sender."
    return Finding(headline, list(filter(None, details)), tree(ranks, hang.waiters), ranks)


def _absent(hang: Hang, end: End, stalled_in: dict[tuple[str, int], str]) -> Finding:
    job, rank = hang.job, end.ranks[0]
    witness = hang.waiters[rank][0][0] if rank in hang.waiters else rank
    stall = next(s for s in hang.stalls[witness] if s.late_rank == rank)
    verb = "is" if len(end.ranks) == 1 else "are"
    details = [_CAUSES[end.cause], _waiting(witness, stall)]
    if file := job.files.get(rank):
        details.append(f"Rank {rank} is process {file.pid} on {words.quoted(file.host)}.")
        if end.cause == "elsewhere" and (comm := stalled_in.get((file.host, file.pid))):
            details.append(f"That process has stalled in communicator {words.printable(comm)}.")
    details += filter(None, (_tags(job, r, stall.place) for r in dict.fromkeys((rank, witness))))
    headline = f"Hang: {words.ranks(end.ranks)} {verb} at fault, in {words.place(stall.place)}."
    return Finding(headline, details, tree(end.ranks, hang.waiters), [*end.ranks, witness])


def of_hang(job: Job, stalled_in: dict[tuple[str, int], str]) -> list[Finding]:
    """`stalled_in` has a communicator for each host and process that has stalled in one."""
    hang = Hang(job)
    ends = hang.ends()
    findings = []
    for end in ends[:MOST]:
        if end.cause == "circle":
            findings.append(_circle(hang, end.ranks))
        elif end.cause == "unknown":
            findings.append(_unknown(hang, end.ranks))
        else:
            findings.append(_absent(hang, end, stalled_in))
    if rest := [rank for end in ends[MOST:] for rank in end.ranks]:
        findings.append(Finding(f"Hang: more chains end at {words.ranks(rest)}."))
    if findings and (age := job.latest - job.moment) > 60:
        since = words.duration(age * 1e9)
        findings[0].details.append(f"That was {since} before the latest file; it may have ended.")
    return findings


def of_failures(job: Job) -> list[Finding]:
    failed = [file for file in job.files.values() if file.failure]
    if not failed:
        return []
    details = [f"Rank {f.rank}: {words.printable(f.failure, 400)}" for f in failed[:2]]
    return [Finding(f"A call has failed on {words.ranks(f.rank for f in failed)}.", details)]


def _held_up(job: Job, slow: Slow) -> Waiters:
    """Each rank that lost that much time, under the rank to which it lost it."""
    waiters: Waiters = defaultdict(list)
    for rank, file in job.files.items():
        counts = file.counts.get(slow.place)
        if counts and counts.waited > slow.lateness.total / 2:
            direct = counts.last.get(slow.rank, (0, 0))[1] > slow.lateness.total / 4
            waiters[slow.rank if direct else most_awaited(counts)].append((rank, slow.place))
    return waiters


def _slow(job: Job, slow: Slow) -> Finding:
    each, total = map(words.duration, slow.lateness)
    where = words.barrier(*slow.place.barrier)
    counts = job.files[slow.witness].counts[slow.place]
    last = counts.last.get(slow.rank, (0, 0))[0]
    details = [f"It keeps coming about {each} late: about {total} in all."]
    drawing = tree([slow.rank], _held_up(job, slow))
    if len(drawing) > 1 and last:
        details.append(
            f"For rank {slow.witness} it came last in {last:,} of "
            f"{words.count(counts.rounds, 'round')} at index {slow.place.number}."
        )
    else:
        details.append("A rank that is later still hides it for now.")
    if file := job.files.get(slow.rank):
        details.append(f"It is process {file.pid} on {words.quoted(file.host)}.")
    if not slow.heard:
        details.append("Its own counts are missing or old, so it may be waiting in turn.")
    headline = f"Rank {slow.rank} holds the job up in {where}."
    return Finding(headline, details, drawing, [slow.rank, slow.witness])


def of_slow(job: Job, slow: list[Slow]) -> list[Finding]:
    findings = [_slow(job, one) for one in slow[:MOST]]
    rest = defaultdict(list)
    for one in slow[MOST:]:
        rest[one.place.barrier].append(one.rank)
    if rest:
        details = [
            f"{words.capital(words.ranks(r))} in {words.barrier(*b)}." for b, r in rest.items()
        ]
        findings.append(Finding("Others hold the job up too.", details[: 2 * MOST]))
    return findings


def of_long_waits(long_waits: list[LongWaits]) -> Iterator[str]:
    for place, longest, late, frequent in long_waits:
        what = f"of up to {words.duration(longest)} in {words.barrier(*place.barrier)}"
        if frequent:
            yield f"Frequent long waits {what}, which no one rank explains."
        else:
            yield f"One-off waits {what}, for {words.ranks(late) if late else 'an unknown rank'}."


def of_gaps(job: Job) -> Iterator[str]:
    bounds = pairwise([-1, *job.files, job.ranks])
    if missing := [range(low + 1, high) for low, high in bounds if high > low + 1]:
        yield f"No file from {words.rank_runs(missing)}."
    files = job.files.values()
    for text, ranks in (
        ("Only an old file", [f.rank for f in files if job.is_old(f)]),
        ("A cut-off file", [f.rank for f in files if f.cut_off]),
        ("Damaged lines, which were left out,", [f.rank for f in files if f.damaged]),
        ("No barrier counts", [f.rank for f in files if not f.counts]),
    ):
        if ranks:
            yield f"{text} from {words.ranks(ranks)}."


def table(job: Job) -> list[str]:
    """For each barrier, the median rank's figures at the index where ranks wait most."""
    places: dict[Place, list[Counts]] = defaultdict(list)
    for file in job.files.values():
        for place, counts in file.counts.items():
            places[place].append(counts)
    barriers = defaultdict(list)
    for place, all_counts in places.items():
        rounds, waited, longest, *_ = zip(*all_counts, strict=True)
        barriers[place.barrier].append((median_high(waited), median_high(rounds), max(longest)))
    rows = sorted(
        ((*max(f)[:2], max(i[2] for i in f), b) for b, f in barriers.items()), reverse=True
    )
    row = "{:>11} {:>8} {:>8}  {}".format
    lines = [
        row(f"{rounds:,}", words.duration(waited), words.duration(longest), words.barrier(*b))
        for waited, rounds, longest, b in rows[: 2 * MOST]
    ]
    if len(rows) > len(lines):
        lines.append(row("", "", "", f"and {len(rows) - len(lines):,} more"))
    return [row("rounds", "waited", "longest", "").rstrip(), *lines] if lines else []
