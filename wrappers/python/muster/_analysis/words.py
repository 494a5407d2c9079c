"""Numbers, ranks and users' names as short, harmless text."""

from collections.abc import Iterable

from muster._analysis.files import Place

_MOST_RUNS = 6
_NOUNS = {
    "lsa": "barrier",
    "gin": "GIN barrier",
    "hierarchical": "hierarchical barrier",
    "stream": "stream barrier",
    "grid": "grid barrier",
    "host": "host call",
}


def printable(text: str, most: int = 120) -> str:
    """Spells out controls, bidi marks, surrogates and all else that is not plainly visible."""
    shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text[:most])
    return shown + ("..." if len(text) > most else "")


def quoted(text: str) -> str:
    return '"' + printable(text.replace("\\", "\\\\").replace('"', '\\"')) + '"'


def barrier(name: str, kind: str) -> str:
    noun = _NOUNS.get(kind) or printable(kind, 20)
    return f"{noun} {quoted(name)}" if name else f"the communicator's own {noun}"


def place(place: Place) -> str:
    if place.kind == "host":
        return barrier(*place.barrier)
    return f"{barrier(*place.barrier)} (index {place.number})"


def duration(nanoseconds: float) -> str:
    for unit, size in (("s", 1e9), ("ms", 1e6), ("us", 1e3)):
        if (value := nanoseconds / size) >= 0.9995:
            return f"{value:,.0f} {unit}" if value >= 9.95 else f"{value:.1f} {unit}"
    return f"{nanoseconds:.0f} ns"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def rank_runs(runs: list[range]) -> str:
    total = sum(map(len, runs))
    text = ", ".join(f"{r[0]}-{r[-1]}" if len(r) > 1 else str(r[0]) for r in runs[:_MOST_RUNS])
    if len(runs) > _MOST_RUNS:
        text += f" and {sum(map(len, runs[_MOST_RUNS:])):,} more"
    return f"rank {text}" if total == 1 else f"ranks {text}"


def ranks(numbers: Iterable[int]) -> str:
    runs: list[range] = []
    for number in sorted(set(numbers)):
        start = runs.pop().start if runs and runs[-1].stop == number else number
        runs.append(range(start, number + 1))
    return rank_runs(runs)


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]
