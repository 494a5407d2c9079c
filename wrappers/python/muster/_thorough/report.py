"""The progress on the screen, and the file to attach to a bug."""

import json
import os
import re
import time
from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, NamedTuple

from muster._analysis import words

VERSION = 1
"""It rises when a field goes or changes its meaning."""

PASSED, FAILED, NOT_TRIED = "ok", "FAILED", "not tried"
_SECRET = re.compile(r"TOKEN|SECRET|PASSW|CREDENTIAL|AUTH|(_|API|ACCESS|PRIVATE)KEY")
_URL_USER = re.compile(r"(?<=://)[^/\s]*@")


class Outcome(NamedTuple):
    verdict: str
    text: str = ""
    figures: dict[str, Any] | None = None


def settings() -> dict[str, str]:
    """NCCL's and Muster's variables. No other is read, and no likely secret is kept."""
    return {
        name: "(withheld)" if _SECRET.search(name.upper()) else _URL_USER.sub("(withheld)@", value)
        for name, value in sorted(os.environ.items())
        if name.startswith(("NCCL_", "MUSTER_"))
    }


class Report:
    """The file is written before each step, so that it names the one in which the job died."""

    def __init__(self, path: Path | None, names: Sequence[str]) -> None:
        """With no path it is silent, as on all ranks but one."""
        self.facts: dict[str, Any] = {}
        self.is_silent = path is None
        self._path = path
        self._names = names
        self._results: list[dict[str, Any]] = []
        self._date = datetime.now(timezone.utc).isoformat(timespec="seconds")
        self._start = self._step_start = time.monotonic()

    @property
    def passed(self) -> bool:
        return all(result["verdict"] != FAILED for result in self._results)

    def begin(self) -> None:
        """The next step."""
        self._step_start = time.monotonic()
        unfinished = self._entry(0, Outcome(FAILED, "the job ended, or still runs, in this step"))
        rest = range(1, len(self._names) - len(self._results))
        untried = (self._entry(ahead, Outcome(NOT_TRIED, "not reached")) for ahead in rest)
        self._save([*self._results, unfinished, *untried], finished=False)

    def end(self, outcome: Outcome) -> None:
        entry = self._entry(0, outcome)
        self._results.append(entry | {"seconds": round(time.monotonic() - self._step_start, 2)})
        first, *more = outcome.text.splitlines() or [""]
        count = f"[{len(self._results):2}/{len(self._names)}]"
        self._say(f"{count} {outcome.verdict:10}{entry['name']:50} {first}")
        for line in more:
            self._say(f"{'':20}{line}")

    def finish(self) -> None:
        """Steps that have not ended were not tried."""
        if missed := len(self._names) - len(self._results):
            reason = Outcome(NOT_TRIED, f"the run stopped at: {self._results[-1]['name']}")
            self._results += [self._entry(ahead, reason) for ahead in range(missed)]
            self._say(f"The other {missed} steps were not tried.")
        self._save(self._results, finished=True)
        for limit in self.facts.get("limits", []):
            self._say(f"Not tried: {limit}.")
        for result in self._results:
            if result["verdict"] == FAILED:
                self._say(f"Failed: {result['name']}")
        counts = Counter(result["verdict"] for result in self._results)
        self._say(
            f"{counts[PASSED]} passed, {counts[FAILED]} failed and {counts[NOT_TRIED]} not tried, "
            f"in {time.monotonic() - self._start:.0f} s. The report is {self._path}"
        )

    def _entry(self, ahead: int, outcome: Outcome) -> dict[str, Any]:
        name = self._names[len(self._results) + ahead]
        entry = {"name": name, "verdict": outcome.verdict, "text": outcome.text}
        return entry | (outcome.figures or {})

    def _say(self, line: str) -> None:
        if not self.is_silent:
            print(words.printable(line.rstrip(), 2000), flush=True)

    def _save(self, results: list[dict[str, Any]], *, finished: bool) -> None:
        if self._path is None:
            return
        content = {
            "format": "muster-doctor",
            "version": VERSION,
            "date": self._date,
            "seconds": round(time.monotonic() - self._start, 1),
            "finished": finished,
            "passed": finished and self.passed,
            **self.facts,
            "results": results,
        }
        self._path.write_text(json.dumps(content, indent=1) + "\n")
