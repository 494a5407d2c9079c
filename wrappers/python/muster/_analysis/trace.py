"""Writes the long waits in Chrome's JSON trace format, as Perfetto reads it.

Perfetto drops slices that overlap on a track without nesting, so each wait takes a track that is
free. It reads times as doubles, in microseconds, which at Unix time would lose the nanoseconds, so
they count from the first wait.
"""

import functools
import heapq
import itertools
import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from muster._analysis import words
from muster._analysis.files import RankFile, Wait, read_waits

_MOST_WAITS = 250_000


def _events(file: RankFile, waits: list[Wait], ids: Iterator[int], zero: int) -> Iterator[object]:
    pid = next(ids)
    name = f"rank {file.rank} of {words.printable(file.comm)} on {words.printable(file.host)}"
    yield {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}}
    label = functools.cache(words.barrier)
    tracks: dict[str, list[tuple[int, int]]] = defaultdict(list)  # heaps of (end, tid)
    for start, duration, late_rank, place in waits:
        name = label(*place.barrier)
        if tracks[name] and tracks[name][0][0] + 1 < start:  # a nanosecond spare, for rounding
            _, tid = heapq.heappop(tracks[name])
        else:
            tid = next(ids)
            yield {"ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": {"name": name}}
        heapq.heappush(tracks[name], (start + duration, tid))
        yield {
            "ph": "X",
            "name": f"{name}: for "
            + (f"rank {late_rank}" if late_rank >= 0 else "an unknown rank"),
            "pid": pid,
            "tid": tid,
            "ts": (start - zero) / 1000,
            "dur": duration / 1000,
            "args": {"index": place.number, "late_rank": late_rank},
        }


def write_trace(path: Path, files: list[RankFile]) -> tuple[int, int]:
    """Takes files until the trace is full. Returns the number of waits, and of files left out."""
    taken: list[tuple[RankFile, list[Wait]]] = []
    total = left_out = 0
    for file in files:
        waits = read_waits(file) if total < _MOST_WAITS else None
        if waits:
            taken.append((file, waits))
            total += len(waits)
        left_out += waits is None and file.waits_bytes > 0
    zero = min((waits[0].start for _, waits in taken), default=0)
    ids = itertools.count(1)  # Perfetto takes 0 for the idle thread, and a tid as unique
    with path.open("w", encoding="ascii") as stream:
        stream.write('{"traceEvents":[')
        separator = "\n"
        for file, waits in sorted(taken, key=lambda item: (item[0].comm, item[0].rank)):
            stream.write(separator + json.dumps(list(_events(file, waits, ids, zero)))[1:-1])
            separator = ",\n"
        stream.write("\n]}\n")
    return total, left_out
