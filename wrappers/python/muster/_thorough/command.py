"""Finds or starts the ranks, and runs the job on them."""

import multiprocessing
import os
import sys
import threading
import time
from multiprocessing.connection import wait
from pathlib import Path
from typing import NamedTuple

from muster import _doctor
from muster._thorough.job import Job
from muster._thorough.ranks import PipeRanks, Ranks, join
from muster._thorough.report import Report
from muster._thorough.runner import Runner

# A launcher kills every rank as soon as one fails, and rank 0 has yet to write the report.
_GRACE_SECONDS = 4


class Options(NamedTuple):
    transport: bool
    output: Path
    check_seconds: float
    deadline: float
    """By `time.monotonic`, which is the same in all of a host's processes."""


def _run(ranks: Ranks, options: Options) -> bool:
    job = Job(
        ranks, transport=options.transport, seconds=options.check_seconds, deadline=options.deadline
    )
    steps = list(job.steps())
    report = Report(options.output if ranks.rank == 0 else None, [step.name for step in steps])
    report.facts = job.facts
    runner = Runner(ranks, report, job.abort, options.deadline)
    try:
        runner.run(steps)
    except OSError as error:
        print(f"muster: cannot write the report: {error}", file=sys.stderr, flush=True)
        return False
    if runner.is_in_step:
        # Rank 0 may hold the others' store, so it hears from them last.
        leave = threading.Thread(target=lambda: ranks.gather(ranks.share(None)), daemon=True)
        leave.start()
        leave.join(_GRACE_SECONDS)
    elif ranks.rank != 0:
        time.sleep(_GRACE_SECONDS)
    return report.passed


def _run_local_rank(ranks: Ranks, options: Options) -> None:
    os._exit(0 if _run(ranks, options) else 1)


def _run_on_this_host(options: Options) -> bool:
    size = _doctor.prepare_local_ranks()
    spawn = multiprocessing.get_context("spawn")
    near, far = zip(*(spawn.Pipe() for _ in range(size - 1)), strict=True)
    processes = [
        spawn.Process(target=_run_local_rank, args=(PipeRanks(rank, size, pipes), options))
        for rank, pipes in enumerate([near, *([pipe] for pipe in far)])
    ]
    for process in processes:
        process.start()
    for pipe in (*near, *far):
        pipe.close()  # or a rank would not notice that another has died
    try:
        wait([processes[0].sentinel], options.deadline + _GRACE_SECONDS - time.monotonic())
        end = time.monotonic() + _GRACE_SECONDS + 1
        for rank, process in enumerate(processes):
            process.join(max(end - time.monotonic(), 0))
            if (code := process.exitcode) is not None and code < 0:
                print(f"muster: rank {rank} died of signal {-code}", file=sys.stderr, flush=True)
        return all(process.exitcode == 0 for process in processes)
    finally:
        for process in processes:
            process.kill()


def examine(
    *, mpi: bool, transport: bool, timeout: float, output: Path, check_seconds: float
) -> bool:
    """Shows its progress, writes the report, and returns whether all that was tried passed."""
    options = Options(transport, output, check_seconds, time.monotonic() + timeout)
    ranks = join(mpi=mpi, seconds=timeout)
    return _run_on_this_host(options) if ranks is None else _run(ranks, options)
