"""The report's verdicts on simulated jobs."""

import json
import random
import re
from collections import defaultdict, deque

import pytest

from muster._analysis.command import report

US, MS = 1_000, 1_000_000
NAMES = ["embed", "attention", "mlp", "logits"]


class Simulation:
    """Ranks with a clock each, which book their waits as the library does."""

    def __init__(self, ranks, seed, ctas=1):
        self.random = random.Random(seed)
        self.ranks, self.ctas = range(ranks), ctas
        self.now = [0] * ranks
        self.bias = [self.random.randrange(900) for _ in self.ranks]
        self.counts = [defaultdict(self.new_counts) for _ in self.ranks]
        self.waits = [defaultdict(lambda: deque(maxlen=1024)) for _ in self.ranks]

    @staticmethod
    def new_counts():
        return {"rounds": 0, "waited_ns": 0, "longest_ns": 0, "last": defaultdict(lambda: [0, 0])}

    def launch(self, skew=3 * MS):
        start = max(self.now)
        self.now = [start + self.random.randrange(skew) for _ in self.ranks]

    def work(self, late=(), jitter=300):
        late = dict(late)
        for rank in self.ranks:
            self.now[rank] += US + self.bias[rank] + late.get(rank, 0)
            self.now[rank] += self.random.randrange(jitter)

    def step(self, name, kind, awaited, counts_round=True):
        """Each rank waits for the ranks `awaited(rank)`."""
        arrived = list(self.now)
        for rank in self.ranks:
            if not (peers := awaited(rank)):
                continue
            counts = self.counts[rank][name, kind]
            counts["rounds"] += counts_round
            self.now[rank] = end = max(arrived[peer] for peer in [rank, *peers])
            if (time := end - arrived[rank]) < 500:
                continue
            counts["waited_ns"] += time
            counts["longest_ns"] = max(counts["longest_ns"], time)
            for last in (peer for peer in peers if arrived[peer] > end - 300):  # within one poll
                counts["last"][last][0] += 1
                counts["last"][last][1] += time
                if time >= 10 * US:
                    self.waits[rank][name].append((kind, last, arrived[rank], time))

    def meet(self, name):
        self.step(name, "lsa", lambda _: self.ranks)

    def meet_in_two_levels(self, name, team):
        self.step(name, "hierarchical", lambda r: self.ranks[r % team :: team])
        self.step(name, "hierarchical", lambda r: self.ranks[r - r % team :][:team], False)

    def meet_in_log_steps(self, name):
        for step in range((len(self.ranks) - 1).bit_length()):
            self.step(name, "gin", lambda r, by=1 << step: [self.ranks[r - by]], step == 0)

    def meet_in_the_compact_layout(self, name, team):
        """With the Put fence: log steps along the rails, then across them, then the LSA team."""
        spans = [1 << step for step in range((len(self.ranks) - 1).bit_length())]
        for span in sorted(spans, key=lambda span: span < team):
            self.step(name, "hierarchical", lambda r, by=span: [self.ranks[r - by]], False)
        self.step(name, "hierarchical", lambda r: self.ranks[r - r % team :][:team])

    def records(self, rank):
        header = {"format": "muster-statistics", "version": 1, "comm": "9f3c01d2aa54be70"}
        header |= {"rank": rank, "ranks": len(self.ranks), "host": "node1", "pid": 4240 + rank}
        yield header | {"reason": "exit", "written": 1798595626.25, "seconds": 1}
        for (name, kind), counts in self.counts[rank].items():
            last = [
                {"rank": r, "rounds": n, "waited_ns": t} for r, (n, t) in counts["last"].items()
            ]
            for index in range(self.ctas):
                place = {"name": name, "kind": kind, "index": index}
                yield {"record": "barrier"} | place | counts | {"last": last}
        clock = 1798595620 * 10**9 + rank * 37 * MS
        for name, waits in self.waits[rank].items():
            latest = list(waits)[-(1024 // self.ctas + 1) :]
            for (kind, late, start, time), index in [
                (wait, index) for wait in latest for index in range(self.ctas)
            ][-1024:]:
                place = {"name": name, "kind": kind, "index": index, "late_rank": late}
                yield {"record": "wait"} | place | {"start_ns": clock + start, "duration_ns": time}
        yield {"record": "end"}

    def report(self, folder):
        for rank in self.ranks:
            lines = (json.dumps(record) + "\n" for record in self.records(rank))
            (folder / f"muster-9f3c01d2aa54be70-rank{rank}.jsonl").write_text("".join(lines))
        return "\n".join(report(folder))


def accused(text):
    assert "Others hold" not in text
    found = re.findall(r'Rank (\d+) holds the job up in [\w ]+ "(\w+)"', text)
    assert bool(found) != ("No rank keeps coming late." in text)
    return {(int(rank), name) for rank, name in found}


def four_barriers(job, late=(), launches=3, steps=50, skew=3 * MS):
    for _ in range(launches):
        job.launch(skew)
        for _ in range(steps):
            for name in NAMES:
                job.work(dict(late).get(name, ()))
                job.meet(name)
    return job


@pytest.mark.parametrize(("ranks", "ctas"), [(2, 1), (2, 132), (8, 1), (8, 16), (8, 132)])
@pytest.mark.parametrize(("name", "skew"), [("embed", 3 * MS), ("embed", 900 * MS), ("mlp", MS)])
def test_a_rank_20_us_late_is_named_with_its_barrier(tmp_path, ranks, ctas, name, skew):
    job = four_barriers(Simulation(ranks, skew + ctas, ctas), {name: {1: 20 * US}}, skew=skew)
    text = job.report(tmp_path)
    assert accused(text) == {(1, name)}
    assert 17 <= int(re.search(r"about (\d+) us late", text)[1]) <= 23
    assert re.search(r'One-off waits of up to .* in barrier "embed", for rank', text)


@pytest.mark.parametrize("ranks", [2, 8])
@pytest.mark.parametrize("ctas", [1, 32])
@pytest.mark.parametrize("launches", [1, 5, 40])
def test_uneven_launches_and_a_bias_accuse_nobody(tmp_path, ranks, ctas, launches):
    job = four_barriers(Simulation(ranks, launches, ctas), launches=launches, steps=200 // launches)
    assert accused(job.report(tmp_path)) == set()


def test_a_rank_that_starts_a_few_launches_late_is_a_one_off(tmp_path):
    job = Simulation(8, 0, ctas=4)
    for step in range(500):
        job.work({} if step % 100 else {6: 5 * MS})
        job.meet("embed")
    text = job.report(tmp_path)
    assert accused(text) == set()
    assert 'One-off waits of up to 5.0 ms in barrier "embed", for rank 6.' in text


@pytest.mark.parametrize(("ranks", "ctas"), [(2, 1), (2, 132), (8, 4)])
@pytest.mark.parametrize("late", [20 * US, 2 * MS])
def test_lateness_that_one_round_in_a_hundred_sees_is_found(tmp_path, ranks, ctas, late):
    job = Simulation(ranks, ctas, ctas)
    job.launch(50 * MS)
    for number in range(2000):
        job.work({} if number % 100 else {1: late})
        job.meet("attention")
    assert accused(job.report(tmp_path)) == {(1, "attention")}


def test_lateness_too_short_for_wait_records_is_found(tmp_path):
    job = four_barriers(Simulation(8, 0), {"embed": {3: 6 * US}})
    assert accused(job.report(tmp_path)) == {(3, "embed")}


@pytest.mark.parametrize("ctas", [1, 16])
@pytest.mark.parametrize(
    ("ranks", "late"),
    [
        (8, {"mlp": {2: 20 * US, 5: 20 * US}}),
        (8, {"embed": {2: 40 * US, 5: 100 * US}}),
        (8, {"mlp": {2: 20 * US}, "logits": {5: 2 * MS}}),
        (2, {"mlp": {0: 20 * US}, "logits": {1: 20 * US}}),
    ],
)
def test_two_slow_ranks_are_both_named(tmp_path, ranks, late, ctas):
    text = four_barriers(Simulation(ranks, 1, ctas), late).report(tmp_path)
    assert accused(text) == {(rank, name) for name in late for rank in late[name]}


def test_two_slow_ranks_that_tie_are_both_named(tmp_path):
    job = Simulation(8, 1, ctas=132)
    job.bias[2] = job.bias[5]
    text = four_barriers(job, {"embed": {2: 20 * US, 5: 20 * US}}).report(tmp_path)
    assert accused(text) == {(2, "embed"), (5, "embed")}


@pytest.mark.parametrize("ctas", [1, 16])
@pytest.mark.parametrize("team", [2, 4, "log steps"])
@pytest.mark.parametrize("late", [{}, {5: 20 * US}, {5: MS, 10: 2 * MS}])
def test_ranks_that_pass_a_delay_on_are_not_blamed(tmp_path, team, late, ctas):
    job = Simulation(16, 2, ctas)
    for step in range(150):
        if step % 50 == 0:
            job.launch()
        job.work(late)
        job.meet_in_log_steps("mlp") if team == "log steps" else job.meet_in_two_levels("mlp", team)
    text = job.report(tmp_path)
    assert accused(text) == {(rank, "mlp") for rank in late}
    assert ("       ^- rank" in text) == bool(late)


def test_a_slow_rank_is_named_in_the_compact_layout(tmp_path):
    job = Simulation(64, 7)
    for _ in range(100):
        job.work({37: 50 * US})
        job.meet_in_the_compact_layout("mlp", 8)
    assert accused(job.report(tmp_path)) == {(37, "mlp")}


def test_a_whole_slow_host_is_named(tmp_path):
    job = Simulation(8, 3)
    for _ in range(100):
        job.work(dict.fromkeys(range(4, 8), 50 * US))
        job.meet_in_two_levels("mlp", 4)
    assert accused(job.report(tmp_path)) == {(rank, "mlp") for rank in range(4, 8)}


def test_blame_passes_from_one_teams_barrier_to_anothers(tmp_path):
    job = Simulation(9, 4)
    for _ in range(100):
        job.work({4: 50 * US})
        job.step("rows", "lsa", lambda r: job.ranks[r - r % 3 :][:3])
        job.work()
        job.step("columns", "gin", lambda r: job.ranks[r % 3 :: 3])
    assert {rank for rank, _ in accused(job.report(tmp_path))} == {4}


def test_blame_passes_up_a_pipeline_of_flags(tmp_path):
    job = Simulation(5, 5)
    for _ in range(100):
        job.work({1: 50 * US})
        for stage in range(1, 5):
            job.step(f"stage{stage}", "flag", lambda r, s=stage: [r - 1] * (r == s))
    assert accused(job.report(tmp_path)) == {(1, "stage2")}


@pytest.mark.parametrize("ctas", [1, 16])
@pytest.mark.parametrize(
    ("late", "jitter"), [({}, 200 * US), (dict.fromkeys(range(7), 50 * US), 300)]
)
def test_shared_jitter_or_one_early_rank_accuses_nobody(tmp_path, late, jitter, ctas):
    job = Simulation(8, 6, ctas)
    for _ in range(300):
        job.work(late, jitter)
        job.meet("mlp")
    assert accused(job.report(tmp_path)) == set()


@pytest.mark.parametrize("ctas", [1, 64])
def test_indices_side_by_side_do_not_multiply_the_time(tmp_path, ctas):
    text = four_barriers(Simulation(4, 7, ctas), {"mlp": {2: 20 * US}}).report(tmp_path)
    assert 2.75 < float(re.search(r"about ([\d.]+) ms in all", text)[1]) < 3.25
