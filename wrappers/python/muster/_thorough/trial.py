"""Runs one check: its rounds, and then the primitive alone for its time."""

import functools
import time
from collections.abc import Callable

from muster._errors import Error
from muster._thorough.checks import Check, Form
from muster._thorough.plan import Far, Plan, Score, Steps
from muster._thorough.ranks import Ranks
from muster._thorough.report import PASSED, Outcome
from muster._thorough.rig import Rig

_CALLS = 20
"""That a timed graph holds."""
_NEAR_ROUNDS = 200
_SUM_LENGTHS = (1027, 1 << 14, 1 << 19)
_TIMED_SUM_LENGTH = 1 << 14


def _meet_in_stream(rig: Rig, check: Check, plan: Plan) -> None:
    if check.form == Form.SUM:
        arrays = rig.arrays(plan.words, symmetric=check.symmetric)
        rig.all_reduce(rig.stream, *arrays, algorithm=check.algorithm)
    else:
        rig.stream_barrier(check.fence, dependent_launch=check.form == Form.DEPENDENT_STREAM)


def _enqueue_round(rig: Rig, check: Check, plan: Plan) -> None:
    if check.form == Form.LAUNCH:
        rig.launch(check, plan)
        return
    if check.form == Form.SUM:
        length = _SUM_LENGTHS[plan.first_round % len(_SUM_LENGTHS)]
        source, result = rig.arrays(length, symmetric=check.symmetric)
        plan = plan.but(words=length, input=source.address, output=result.address)
    rig.launch(check, plan.but(steps=Steps.PRODUCE))
    if check.form == Form.BOUNDARY:
        rig.launch(check, plan.but(steps=Steps.MEET | Steps.CONSUME))
    else:
        _meet_in_stream(rig, check, plan)
        rig.launch(check, plan.but(steps=Steps.CONSUME))


def _play(rig: Rig, check: Check, plan: Plan, first: int, rounds: int) -> Score:
    if check.form in (Form.LOOP, Form.CONTROL):
        rig.launch(check, plan.but(first_round=first, rounds=rounds))
    else:
        for number in range(first, first + rounds):
            _enqueue_round(rig, check, plan.but(first_round=number, rounds=1))
    return rig.score()


def _judge(score: Score, plan: Plan, rounds: int) -> None:
    if score.wrong:
        whose = f", some from rank {score.sender - 1}" if score.sender else ""
        raise Error(f"wrong data: {score.wrong} words in {rounds} rounds{whose}")
    if score.checks != rounds * plan.units:
        raise Error(f"the kernels made {score.checks} of {rounds * plan.units} checks")


def next_batch(played: int, elapsed: float, least: int, seconds: float) -> int:
    """How many more rounds to play, for a check of `least` rounds or more and about `seconds`.

    Links differ a thousandfold in speed, so batches start small and grow.
    """
    affordable = int(played * (seconds - elapsed) / elapsed)
    wanted = max(least - played, affordable if affordable > played // 4 else 0)
    return min(wanted, 7 * played)


def _check_order(rig: Rig, ranks: Ranks, check: Check, plan: Plan, seconds: float) -> int:
    played, batch, start = 0, 1, time.monotonic()
    while batch > 0:
        score = _play(rig, check, plan, played, batch)
        played += batch
        _judge(score, plan, played)
        least = plan.turns * min(plan.units, 4)
        batch = ranks.share(next_batch(played, time.monotonic() - start, least, seconds))
    return played


def _time(rig: Rig, check: Check, plan: Plan) -> float:
    bare = plan.but(steps=Steps.MEET, far=Far.NONE, links=0, rounds=1)
    if check.form in (Form.LOOP, Form.BOUNDARY):
        rounds = _NEAR_ROUNDS if check.far == Far.NONE and rig.topology.teams == 1 else 2 * _CALLS
        return rig.microseconds(lambda: rig.launch(check, bare.but(rounds=rounds))) / rounds
    if check.form == Form.LAUNCH:
        call = functools.partial(rig.launch, check, bare)
    else:
        call = functools.partial(_meet_in_stream, rig, check, bare.but(words=_TIMED_SUM_LENGTH))
    return time_calls(rig, call)


def time_calls(rig: Rig, call: Callable[[], None]) -> float:
    """Collective. Microseconds for each of the calls in a graph."""

    def enqueue() -> None:
        for _ in range(_CALLS):
            call()

    return rig.microseconds(enqueue) / _CALLS


def _control(rig: Rig, ranks: Ranks, check: Check, plan: Plan) -> Outcome:
    wrong = ranks.agree(_play(rig, check, plan, 0, plan.turns).wrong, sum)
    if wrong == 0:
        raise Error("no word was wrong without a barrier, so the other checks prove nothing")
    return Outcome(PASSED, f"the checks can fail: {wrong} wrong words", {"wrong_words": wrong})


def run(rig: Rig, ranks: Ranks, check: Check, seconds: float) -> Outcome:
    """Collective."""
    plan = rig.begin(check)
    if check.form == Form.CONTROL:
        return _control(rig, ranks, check, plan)
    rounds = _check_order(rig, ranks, check, plan, seconds)
    if not check.timed:
        return Outcome(PASSED, f"{rounds:7} rounds", {"rounds": rounds})
    each = round(ranks.agree(_time(rig, check, plan), max), 2)
    figures = {"rounds": rounds, "microseconds": each}
    return Outcome(PASSED, f"{rounds:7} rounds {each:9.2f} us", figures)
