"""Reads one rank's statistics file, and trusts nothing in it."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

VERSION = 1
LONG_NS = 10_000
"""A wait of this length gets a record of its own."""

_LONGEST_LINE = 1 << 24
_LIMIT = 1 << 63
_DAMAGE = (ValueError, TypeError, KeyError, RecursionError)
_decode = json.JSONDecoder().decode


class Place(NamedTuple):
    """Where a rank waits."""

    name: str
    kind: str
    number: int
    """The index."""

    @property
    def barrier(self) -> tuple[str, str]:
        return self.name, self.kind


class Counts(NamedTuple):
    """A barrier record. Times are in nanoseconds."""

    rounds: int
    waited: int
    longest: int
    last: dict[int, tuple[int, int]]
    """For each rank that came last: in how many waits, and their time."""
    and_above: bool = False
    tag: int | None = None


class Stall(NamedTuple):
    place: Place
    late_rank: int
    seconds: float


class Wait(NamedTuple):
    start: int
    duration: int
    late_rank: int
    place: Place


class UnreadableError(Exception):
    """Why a file is of no use, as words that follow its name."""


@dataclass
class RankFile:
    """All but the wait records, which are most of a file and seldom needed."""

    path: Path
    header: bytes
    comm: str
    rank: int
    ranks: int
    host: str
    pid: int
    exited: bool
    written: float
    counts: dict[Place, Counts] = field(default_factory=dict)
    stalls: list[Stall] = field(default_factory=list)
    failure: str = ""
    waits_offset: int = 0
    waits_bytes: int = 0
    cut_off: bool = False
    damaged: bool = False

    @property
    def has_all_counts(self) -> bool:
        return bool(self.counts) and not self.damaged and (self.waits_bytes > 0 or not self.cut_off)


def _integer(value: object, least: int = 0, limit: int = _LIMIT) -> int:
    if type(value) is int and least <= value < limit:
        return value
    raise ValueError


def _seconds(value: Any) -> float:
    if type(value) in (int, float) and 0 <= value < 1e11:
        return float(value)
    raise ValueError


def _text(value: object) -> str:
    if type(value) is str:
        return value
    raise ValueError


def _tag(value: object) -> int | None:
    return None if value is None else _integer(value, -_LIMIT)


_places: dict[tuple[str, str, int], Place] = {}


def _place(record: Any) -> Place:
    """One object for all the records of a place, which saves both time and memory."""
    key = name, kind, index = record["name"], record["kind"], record["index"]
    place = _places.get(key)
    if place is None:
        place = _places[key] = Place(_text(name), _text(kind), _integer(index, -1))
    return place


def _counts(record: Any, ranks: int) -> Counts:
    last = {}
    for entry in record["last"]:  # the hottest loop of a large report, so it makes no calls
        rank, rounds, waited = entry["rank"], entry["rounds"], entry["waited_ns"]
        if not type(rank) is type(rounds) is type(waited) is int:
            raise ValueError
        if not (-1 <= rank < ranks and 0 <= rounds < _LIMIT and 0 <= waited < _LIMIT):
            raise ValueError
        last[rank] = rounds, waited
    return Counts(
        _integer(record["rounds"]),
        _integer(record["waited_ns"]),
        _integer(record["longest_ns"]),
        last,
        record.get("and_above") is True,
        _tag(record.get("tag")),
    )


def _joined(first: Counts, second: Counts) -> Counts:
    """Two all-reduces on one communicator have barriers of one name."""
    last = dict(first.last)
    for rank, (rounds, waited) in second.last.items():
        earlier = last.get(rank, (0, 0))
        last[rank] = earlier[0] + rounds, earlier[1] + waited
    return second._replace(
        rounds=first.rounds + second.rounds,
        waited=first.waited + second.waited,
        longest=max(first.longest, second.longest),
        last=last,
    )


def _lines(stream: BinaryIO) -> Iterator[bytes]:
    return iter(lambda: stream.readline(_LONGEST_LINE), b"")


def _parse(line: bytes) -> Any:
    return _decode(line.decode(errors="replace"))


def _is_end(line: bytes) -> bool:
    try:
        return bool(_parse(line)["record"] == "end")
    except _DAMAGE:
        return False


def _open(path: Path, line: bytes) -> RankFile:
    if not line:
        raise UnreadableError("is empty")
    try:
        header = _parse(line)
        if header["format"] != "muster-statistics":
            raise ValueError
    except _DAMAGE:
        raise UnreadableError("does not begin as Muster's statistics do") from None
    try:
        if (version := _integer(header["version"], 1)) > VERSION:
            raise UnreadableError(f"has format version {version}, and needs a newer Muster")
        ranks = _integer(header["ranks"], 1, 1 << 31)
        return RankFile(
            path,
            line,
            comm=_text(header["comm"]),
            rank=_integer(header["rank"], 0, ranks),
            ranks=ranks,
            host=_text(header["host"]),
            pid=_integer(header["pid"]),
            exited=header["reason"] == "exit",
            written=_seconds(header["written"]),
        )
    except _DAMAGE:
        raise UnreadableError("has a damaged first line") from None


def _read_records(stream: BinaryIO, file: RankFile) -> None:
    size = os.fstat(stream.fileno()).st_size
    for line in _lines(stream):
        try:
            record = _parse(line)
            kind = record["record"]
            if kind == "barrier":
                place, counts = _place(record), _counts(record, file.ranks)
                earlier = file.counts.get(place)
                file.counts[place] = _joined(earlier, counts) if earlier else counts
            elif kind == "stall":
                late_rank = _integer(record["late_rank"], -1, file.ranks)
                file.stalls.append(Stall(_place(record), late_rank, _seconds(record["seconds"])))
            elif kind == "failure":
                file.failure = _text(record["message"])
            elif kind == "wait":
                file.waits_offset = stream.tell() - len(line)
                file.waits_bytes = size - file.waits_offset
                break
        except _DAMAGE:
            file.damaged |= line.endswith(b"\n") and not line.isspace()
    stream.seek(max(0, size - 1024))
    file.cut_off = not _is_end(stream.read().rstrip().rpartition(b"\n")[2])


def read(path: Path) -> RankFile:
    try:
        if not path.is_file():  # opening a pipe would block
            raise UnreadableError("is not a file")
        with path.open("rb") as stream:
            file = _open(path, stream.readline(_LONGEST_LINE))
            _read_records(stream, file)
    except OSError as error:
        raise UnreadableError(f"cannot be read ({error.strerror})") from None
    return file


def read_waits(file: RankFile) -> list[Wait] | None:
    """In order of their starts. None if the file has since been replaced or removed."""
    waits: list[Wait] = []
    if not file.waits_bytes:
        return waits
    try:
        with file.path.open("rb") as stream:
            if stream.readline(_LONGEST_LINE) != file.header:
                return None
            stream.seek(file.waits_offset)
            for line in _lines(stream):
                try:
                    record = _parse(line)
                    if record["record"] == "wait":
                        start, duration = record["start_ns"], record["duration_ns"]
                        late = _integer(record["late_rank"], -1, file.ranks)
                        waits.append(
                            Wait(_integer(start), _integer(duration, 1), late, _place(record))
                        )
                except _DAMAGE:
                    file.damaged |= line.endswith(b"\n") and not line.isspace()
    except OSError:
        return None
    return sorted(waits)
