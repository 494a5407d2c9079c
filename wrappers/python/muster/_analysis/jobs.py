"""Sorts a folder's files by communicator, and asks running ranks for new ones."""

import contextlib
import time
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import median_high

from muster._analysis import files
from muster._analysis.files import RankFile

_ANSWER_SECONDS = 2
"""A living rank answers a request within this time."""
_OLD_SECONDS = 10
"""The same, with room for a slow file system and for hosts whose clocks differ."""


@dataclass
class Job:
    """The files of one communicator."""

    comm: str
    ranks: int
    files: dict[int, RankFile]

    @cached_property
    def latest(self) -> float:
        return max(file.written for file in self.files.values())

    @cached_property
    def moment(self) -> float:
        """The time that the report describes: that of the last stall, or of most files."""
        stalled = [file.written for file in self.files.values() if file.stalls]
        return max(stalled) if stalled else median_high(f.written for f in self.files.values())

    def is_old(self, file: RankFile) -> bool:
        return not file.exited and file.written < self.moment - _OLD_SECONDS


def read_folder(folder: Path) -> tuple[list[Job], dict[str, list[str]]]:
    """The jobs, the latest first, and the names of the unused files under each reason."""
    groups: dict[tuple[str, int], dict[int, RankFile]] = defaultdict(dict)
    unused = defaultdict(list)
    for name in sorted(_names(folder)):
        try:
            file = files.read(folder / name)
        except files.UnreadableError as error:
            unused[str(error)].append(name)
            continue
        group = groups[file.comm, file.ranks]
        if other := group.get(file.rank):
            other, file = sorted((other, file), key=lambda file: file.written)
            unused["is a second file of its rank"].append(other.path.name)
        group[file.rank] = file
    jobs = [Job(*key, dict(sorted(group.items()))) for key, group in groups.items()]
    return sorted(jobs, key=lambda job: -job.latest), unused


def _names(folder: Path) -> list[str]:
    return [path.name for path in folder.iterdir() if path.suffix == ".jsonl"]


def _stamps(folder: Path) -> set[tuple[str, int, int]]:
    stamps = set()
    for name in _names(folder):
        with contextlib.suppress(OSError):  # it is being replaced
            status = (folder / name).stat()
            stamps.add((name, status.st_ino, status.st_mtime_ns))
    return stamps


def request(folder: Path, seconds: float) -> int:
    """Waits until each communicator that answers has done so in full. Returns the files written."""
    before = _stamps(folder)
    (folder / "request").touch()
    start = time.monotonic()
    fresh: set[str] = set()
    sizes: dict[str, int] = {}
    while (left := start + seconds - time.monotonic()) > 0:
        time.sleep(min(0.2, left))
        fresh = {name for name, _, _ in _stamps(folder) - before}
        for name in fresh:
            if (comm := name.rpartition("-rank")[0]) not in sizes:
                with contextlib.suppress(files.UnreadableError):
                    sizes[comm] = files.read(folder / name).ranks
        if time.monotonic() - start > _ANSWER_SECONDS and 0 < sum(sizes.values()) <= len(fresh):
            break
    return len(fresh)
