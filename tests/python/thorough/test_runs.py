"""How a thorough run ends, whatever its steps do, and what it leaves."""

import json
import threading
import time

import pytest
from simulation import on_ranks

import muster
from muster._thorough import report, survey
from muster._thorough.report import PASSED, Outcome, Report
from muster._thorough.runner import Runner, Step

LONE_MPI_RANK = {
    "OMPI_MCA_ess_singleton_isolated": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self",
}


def fine(ranks, aborted):
    return Outcome(PASSED, str(ranks.agree(ranks.rank, sum)))


@pytest.fixture
def run(tmp_path):
    """Runs three ranks through steps, which take the ranks and an event that abort sets."""
    path = tmp_path / "report.json"

    def run(*works, seconds=20, vital=False, timeout=60):
        def rank(ranks):
            aborted = threading.Event()
            steps = [
                Step(work.__name__, lambda work=work: work(ranks, aborted), seconds, vital)
                for work in works
            ]
            own = Report(path if ranks.rank == 0 else None, [step.name for step in steps])
            Runner(ranks, own, aborted.set, time.monotonic() + timeout).run(steps)
            return own.passed

        passed, content = on_ranks(3, rank), json.loads(path.read_text())
        assert passed == [content["passed"]] * 3
        return [(result["verdict"], result["text"]) for result in content["results"]]

    return run


def fails_on_one(ranks, aborted):
    if ranks.rank == 1:
        raise muster.Error("no good")
    return fine(ranks, aborted)


def test_one_ranks_failure_is_named_and_the_next_step_runs(run, capsys):
    assert run(fails_on_one, fine) == [("FAILED", "rank 1: no good"), ("ok", "3")]
    lines = capsys.readouterr().out.splitlines()
    assert lines[0].split()[:4] == ["[", "1/2]", "FAILED", "fails_on_one"]
    assert lines[-1].startswith("1 passed, 1 failed and 0 not tried")


def test_nothing_follows_a_vital_step_that_fails(run):
    assert run(fails_on_one, fine, vital=True)[1] == (
        "not tried",
        "the run stopped at: fails_on_one",
    )


def test_a_wait_that_hangs_is_aborted_and_the_next_step_runs(run):
    def spins(ranks, aborted):
        aborted.wait()
        raise muster.AbortedError("aborted")

    assert run(spins, fine, seconds=3) == [
        ("FAILED", "hung, and was aborted\nranks 0-2: aborted"),
        ("ok", "3"),
    ]


def test_a_call_that_never_returns_ends_the_run_at_its_deadline(run, capsys):
    def sticks(ranks, aborted):
        if ranks.rank == 2:
            threading.Event().wait()
        return Outcome(PASSED)

    start = time.monotonic()
    results = run(fine, sticks, fine, timeout=2)
    assert time.monotonic() - start < 10
    assert [verdict for verdict, _ in results] == ["ok", "FAILED", "not tried"]
    assert "rank 0 was waiting for other ranks" in results[1][1]
    assert "sticks: hung: rank 2 was in a call of its own" in capsys.readouterr().err


def test_no_step_starts_near_the_deadline(run):
    def slow(ranks, aborted):
        time.sleep(3.05)
        return Outcome(PASSED)

    assert run(slow, fine, timeout=4)[1] == ("not tried", "no time was left: raise --timeout")


def test_a_job_that_dies_leaves_a_report_which_names_the_step(tmp_path):
    dying = Report(tmp_path / "report.json", ["first", "second", "third"])
    dying.begin()
    dying.end(Outcome(PASSED))
    dying.begin()
    content = json.loads((tmp_path / "report.json").read_text())
    assert not content["finished"]
    assert not content["passed"]
    verdicts = {result["name"]: result["verdict"] for result in content["results"]}
    assert verdicts == {"first": "ok", "second": "FAILED", "third": "not tried"}


def test_the_settings_hold_no_secret(monkeypatch):
    secrets = ("HF_TOKEN", "OTHER", "NCCL_PLUGIN_TOKEN", "NCCL_X_API_KEY", "MUSTER_PASSWORD")
    for name in secrets:
        monkeypatch.setenv(name, "hunter2")
    monkeypatch.setenv("NCCL_SINK", "https://me:hunter2@localhost/x")
    monkeypatch.setenv("NCCL_IB_PKEY", "7")
    settings = report.settings()
    assert "hunter2" not in json.dumps(settings)
    assert settings["NCCL_IB_PKEY"] == "7"
    assert settings["NCCL_PLUGIN_TOKEN"] == "(withheld)"
    assert "HF_TOKEN" not in settings


def test_the_odd_rank_stands_out_and_a_shared_gpu_is_a_limit():
    hosts = ["a", "b", "a", "b"]
    assert survey.positions_on_hosts(hosts) == [0, 0, 1, 1]
    places = [survey.Place(host, str(rank), 90, {"nccl": "new"}) for rank, host in enumerate(hosts)]
    assert survey.facts(places)["limits"] == []
    places[2] = survey.Place("a", "0", 90, {"nccl": "old"})
    facts = survey.facts(places)
    assert facts["systems"] == [{"nccl": "new", "ranks": [0, 1, 3]}, {"nccl": "old", "ranks": [2]}]
    assert ["share a GPU" in limit for limit in facts["limits"]] == [True]


def test_a_rank_with_no_gpu_fails_and_leaves_a_report(python, tmp_path):
    path = tmp_path / "report.json"
    arguments = ("-m", "muster", "doctor", "--thorough", "--mpi", "--output", path)
    result = python(*arguments, CUDA_VISIBLE_DEVICES="", **LONE_MPI_RANK)
    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    content = json.loads(path.read_text())
    assert (content["launcher"], content["results"][0]["verdict"]) == ("mpirun", "FAILED")
    assert {result["verdict"] for result in content["results"][1:]} == {"not tried"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--output x", "need --thorough"),
        ("--thorough --check-seconds nan", "must be above 0"),
        ("--thorough --mpi --output /dev/null/report", "cannot write the report"),
    ],
)
def test_a_bad_option_is_named(python, arguments, message):
    result = python("-m", "muster", "doctor", *arguments.split(), **LONE_MPI_RANK)
    assert result.returncode != 0
    assert message in result.stderr
