"""Who waits for whom, with the ranks that wait alike taken together."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from muster._analysis import words
from muster._analysis.files import Place

_MOST_ROWS = 8

Waiters = dict[int, list[tuple[int, Place]]]
"""For each rank, those who wait for it, and where."""


class Row(NamedTuple):
    """It waits for the nearest row above that is less deep."""

    depth: int
    text: str


def behind(roots: Iterable[int], waiters: Waiters) -> set[int]:
    """The roots, and every rank whose chain leads to one."""
    reached = set(roots)
    queue = list(reached)
    while queue:
        for rank, _ in waiters.get(queue.pop(), ()):
            if rank not in reached:
                reached.add(rank)
                queue.append(rank)
    return reached


def tree(roots: list[int], waiters: Waiters) -> list[Row]:
    rows: list[Row] = []
    placed, shown = set(roots), 0
    stack = [(Row(0, words.ranks(roots)), roots)]
    while stack and len(rows) < _MOST_ROWS:
        row, members = stack.pop()
        rows.append(row)
        shown += len(members)
        groups = defaultdict(list)
        for member in members:
            for rank, place in waiters.get(member, ()):
                if rank not in placed:
                    placed.add(rank)
                    groups[place.barrier].append(rank)
        for barrier, ranks in sorted(groups.items(), key=lambda group: len(group[1])):
            text = f"{words.ranks(ranks)} in {words.barrier(*barrier)}"
            stack.append((Row(row.depth + 1, text), ranks))
    if stack:
        others = len(behind(roots, waiters)) - shown
        rows.append(Row(min(row.depth for row, _ in stack), words.count(others, "more rank")))
    return rows
