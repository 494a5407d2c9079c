"""Takes the ranks through the steps together, and ends in time whatever happens in them."""

import contextlib
import operator
import queue
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from muster._errors import Error
from muster._thorough.ranks import Complaint, Ranks, RanksFailedError
from muster._thorough.report import FAILED, NOT_TRIED, Outcome, Report


class Step(NamedTuple):
    name: str
    run: Callable[[], Outcome]
    """Collective. It fails by raising, on any rank. Otherwise rank 0's outcome stands."""
    seconds: float = 30
    """After this the rank's waits are aborted."""
    vital: bool = False
    """It runs however little time is left, and if it fails nothing follows."""


class Runner:
    """Another thread does the work, so that this one can give up on a call that never returns."""

    def __init__(
        self, ranks: Ranks, report: Report, abort: Callable[[], None], deadline: float
    ) -> None:
        """`deadline` is by `time.monotonic`."""
        self.is_in_step = True
        """Whether the ranks can still make collective calls."""
        self._ranks, self._report, self._abort, self._deadline = ranks, report, abort, deadline
        self._last_start = deadline - min(20, (deadline - time.monotonic()) / 4)
        self._work: queue.Queue[Step] = queue.Queue()
        self._outcomes: queue.Queue[Outcome] = queue.Queue()
        self._has_time = True
        threading.Thread(target=self._serve, daemon=True).start()

    def run(self, steps: Sequence[Step]) -> None:
        for step in steps:
            self._report.begin()
            if self._has_time or step.vital:
                outcome = self._supervise(step)
            else:
                outcome = Outcome(NOT_TRIED, "no time was left: raise --timeout")
            self._report.end(outcome)
            if not self.is_in_step or (step.vital and outcome.verdict == FAILED):
                break
        self._report.finish()

    def _supervise(self, step: Step) -> Outcome:
        start = time.monotonic()
        self._work.put(step)
        with contextlib.suppress(queue.Empty):
            return self._outcomes.get(timeout=self._within_deadline(step.seconds))
        threading.Thread(target=self._abort, daemon=True).start()
        with contextlib.suppress(queue.Empty):
            outcome = self._outcomes.get(timeout=self._within_deadline(step.seconds / 3))
            if outcome.verdict == FAILED:
                return Outcome(FAILED, f"hung, and was aborted\n{outcome.text}")
            return outcome

        self.is_in_step = False
        where = "waiting for other ranks" if self._ranks.is_waiting else "in a call of its own"
        text = f"hung: rank {self._ranks.rank} was {where} after {time.monotonic() - start:.0f} s"
        if self._report.is_silent and not self._ranks.is_waiting:
            print(f"muster: {step.name}: {text}", file=sys.stderr, flush=True)
        return Outcome(FAILED, f"{text}. NCCL_DEBUG=INFO may show where")

    def _within_deadline(self, seconds: float) -> float:
        return max(min(seconds, self._deadline - time.monotonic()), 0)

    def _serve(self) -> None:
        while True:
            step = self._work.get()
            try:
                self._outcomes.put(self._take(step))
            except Exception as error:
                self.is_in_step = False
                self._outcomes.put(Outcome(FAILED, f"lost touch with another rank: {error!r}"))

    def _take(self, step: Step) -> Outcome:
        try:
            outcome = self._ranks.share(self._attempt(step))
        except RanksFailedError as error:
            outcome = Outcome(FAILED, str(error))
        self._has_time = self._ranks.share(time.monotonic() < self._last_start)
        return outcome

    def _attempt(self, step: Step) -> Outcome:
        try:
            return step.run()
        except RanksFailedError:
            raise
        except Exception as error:
            text = str(error) if isinstance(error, Error) else repr(error)
        with self._telling_if_late(f"{step.name}: rank {self._ranks.rank}: {text}"):
            # It meets the others' next call, within the step or at its end, and all raise.
            outcome: Outcome = self._ranks.agree(Complaint(text), operator.itemgetter(0))
        return outcome

    @staticmethod
    @contextlib.contextmanager
    def _telling_if_late(text: str) -> Iterator[None]:
        """The others may be waiting for this rank inside NCCL, and then never hear of it."""
        timer = threading.Timer(8, lambda: print(f"muster: {text}", file=sys.stderr, flush=True))
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
