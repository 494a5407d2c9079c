"""The report, from the folder to the terminal."""

import time
from collections.abc import Iterator
from pathlib import Path

from muster._analysis import findings, jobs, words
from muster._analysis.findings import MOST, Finding
from muster._analysis.jobs import Job
from muster._analysis.one_offs import find_long_waits
from muster._analysis.picture import write_picture
from muster._analysis.records import Records
from muster._analysis.slow import find_slow
from muster._analysis.trace import write_trace

_BUDGET = 64 << 20
"""Bytes of wait records to read. Those of 10,000 ranks can be gigabytes."""


class ReportError(Exception):
    """There is nothing to report on."""


class _Section:
    """The report on one communicator."""

    def __init__(self, records: Records, stalled_in: dict[tuple[str, int], str]) -> None:
        self.job = job = records.job
        written = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(job.latest))
        size = words.count(job.ranks, "rank")
        self.title = f"Communicator {words.printable(job.comm)}: {size}, written {written}"
        slow = find_slow(records)
        self.cut_short = records.ran_out
        self.findings = findings.of_hang(job, stalled_in) + findings.of_failures(job)
        self.findings += findings.of_slow(job, slow)
        self.long_waits = find_long_waits(records, slow, MOST)
        self.quiet = not self.findings
        if self.quiet:
            counted = any(file.counts for file in job.files.values())
            verdict = "No rank keeps coming late." if counted else "No waits have been counted."
            self.findings.append(Finding(verdict))

    def lines(self) -> Iterator[str]:
        yield self.title
        for finding in self.findings:
            yield from ("", finding.headline)
            yield from (f"  {detail}" for detail in finding.details)
            if len(finding.drawing) > 1:
                yield "  Who waits for whom:"
                for depth, text in finding.drawing:
                    yield "    " + "   " * (depth - 1) + "^- " * bool(depth) + text
        notes = [*findings.of_long_waits(self.long_waits), *findings.of_gaps(self.job)]
        if self.cut_short:
            notes.append("There was too much to read it all: the likeliest ranks were examined.")
        for block in (notes, findings.table(self.job)):
            if block:
                yield from ("", *block)


def _sections(all_jobs: list[Job], chosen: list[Job]) -> Iterator[_Section]:
    stalled_in = {
        (file.host, file.pid): job.comm
        for job in reversed(all_jobs)
        for file in job.files.values()
        if file.stalls
    }
    left = _BUDGET
    for job in chosen:
        share = left // 2
        records = Records(job, share)
        yield _Section(records, stalled_in)
        left -= share - records.budget


def _unused(unused: dict[str, list[str]]) -> Iterator[str]:
    for reason, names in list(unused.items())[: 2 * MOST]:
        yield from (f"Not read: {words.quoted(name)} {reason}." for name in names[:2])
        if len(names) > 2:
            yield f"  The same goes for {words.count(len(names) - 2, 'more file')}."


def _export(path: Path, sections: list[_Section]) -> str:
    named = [(s.job, rank) for s in sections for f in s.findings for rank in f.ranks[:MOST]]
    named += [(s.job, rank) for s in sections for rank in s.job.files]
    files = {job.files[r].path: job.files[r] for job, r in named if r in job.files}
    waits, left_out = write_trace(path, list(files.values()))
    text = f"Wrote {words.count(waits, 'long wait')} to {words.quoted(str(path))}"
    return text + (f", leaving out those of {words.count(left_out, 'rank')}." if left_out else ".")


def report(
    folder: Path,
    *,
    comm: str = "",
    request_seconds: float | None = None,
    picture: Path | None = None,
    trace: Path | None = None,
) -> Iterator[str]:
    """The report's lines. `comm` chooses the communicators whose ids begin with it."""
    if request_seconds is not None:
        answers = jobs.request(folder, request_seconds)
        yield f"The running ranks wrote {words.count(answers, 'file')} on request."
    all_jobs, unused = jobs.read_folder(folder)
    chosen = [job for job in all_jobs if job.comm.lower().startswith(comm.strip().lower())]
    yield from _unused(unused)
    if all_jobs and not chosen:
        raise ReportError(f"no communicator's id begins with {words.quoted(comm)}")
    if not chosen:
        raise ReportError(
            f"no statistics in {words.quoted(str(folder))}: "
            "run the job with MUSTER_STATISTICS_FOLDER set to it"
        )

    sections = list(_sections(all_jobs, chosen))
    # The latest are spelt out, and of the others the first that have something to show.
    shown = sections[:MOST] + [section for section in sections[MOST:] if not section.quiet][:MOST]
    for number, section in enumerate(shown):
        if number or unused:
            yield ""
        yield from section.lines()
    if others := [section for section in sections if section not in shown]:
        yield from (
            "",
            f"{words.count(len(others), 'more communicator')}; --comm shows one in full.",
        )
        loud = [section for section in others if not section.quiet]
        for section in (loud or others)[: 4 * MOST]:
            yield f"  {words.printable(section.job.comm)}: {section.findings[0].headline}"
        if len(loud) > 4 * MOST:
            yield f"  and {len(loud) - 4 * MOST:,} more with findings"
    if picture:
        write_picture(picture, [(section.title, section.findings) for section in shown])
    if trace:
        yield from ("", _export(trace, sections))
