"""The thorough doctor's checks: what they try, what they catch, and that their kernels build."""

import re
import zlib
from unittest import mock

import pytest
from simulation import CHECKS, KERNELS, Cluster, build_device

from muster import GinConnections, _files, _nccl, nvrtc
from muster._thorough import comparisons, compiler
from muster._thorough.checks import GROUPS, MOST_LINKS, ROW_WORDS, Form, Topology, kernels_for
from muster._thorough.plan import Far
from muster._thorough.trial import next_batch


@pytest.fixture(scope="module")
def device(tmp_path_factory):
    return build_device(tmp_path_factory.mktemp("device"))


@pytest.fixture
def examine(device, monkeypatch, tmp_path):
    def run(*shape, only=lambda check: True, **traits):
        cluster = Cluster(device, *shape, **traits)
        passed, report = cluster.examine(monkeypatch, tmp_path / "report.json", only)
        assert passed == [report["passed"]] * cluster.size
        return report

    return run


def having(verdict, report):
    return {r["name"]: r["text"] for r in report["results"] if r["verdict"] == verdict}


def names(wanted):
    return {f"{g.name}: {check.name}" for g in GROUPS for check in g.checks if wanted(check)}


def test_one_team_with_multicast_passes_all_but_the_network(examine):
    report = examine(3, 3, multimem=True)
    assert having("FAILED", report) == {}
    untried = having("not tried", report)
    assert untried.keys() == names(
        lambda check: check.far != Far.NONE or check.name.startswith("all-reduce, hierarchical")
    ) | {f"{group.name}: set-up" for group in GROUPS if group.needs_gin}
    assert untried["GIN: set-up"] == "NCCL has no GIN"

    assert (report["format"], report["version"], report["ranks"]) == ("muster-doctor", 1, 3)
    (system,) = report["systems"]
    assert (system["card"], system["ranks"]) == ("Model X (sm_90)", [0, 1, 2])
    assert system["nccl"] == _nccl.dotted(_nccl.version())
    assert [len(set(gpus.values())) for gpus in report["hosts"].values()] == [3]
    timed = {r["name"] for r in report["results"] if "nccl_microseconds" in r}
    assert timed == {f"beside NCCL: {name}" for name in comparisons.COMPARISONS}


def test_several_teams_pass_every_check_of_the_network(examine):
    report = examine(4, 2, gin="full", only=lambda c: c.far != Far.NONE or c.form == Form.SUM)
    assert having("FAILED", report) == {}
    assert having("ok", report).keys() >= names(lambda check: check.far != Far.NONE)
    assert "memory: all-reduce, hierarchical" in having("ok", report)
    assert "one LSA team" in having("not tried", report)["memory: all-reduce, one_shot"]


def test_a_frugal_backend_on_rails_gets_what_it_can_serve(examine):
    demands = {"gin_compact": True, "gin_strong_signals": False}
    report = examine(6, 2, gin="rail", demands=demands, only=lambda c: "GIN barrier" in c.name)
    assert having("FAILED", report) == {}
    assert "gin_compact=True and gin_strong_signals=False" in having("ok", report)["GIN: set-up"]
    assert "GIN: GIN barrier, Get fence" in having("ok", report)
    assert "strong signals" in having("not tried", report)["GIN: GIN barrier, Put fence"]


@pytest.mark.parametrize(
    ("fault", "shape", "suffers"),
    [
        ("waits_return_at_once", (2, 2), lambda c: c.far == Far.NONE and c.form != Form.CONTROL),
        ("transfers_are_lost", (4, 2), lambda c: c.far != Far.NONE),
    ],
)
def test_every_check_reports_the_wrong_data_of_a_broken_primitive(examine, fault, shape, suffers):
    report = examine(*shape, gin="full", multimem=True, faults=[fault], only=suffers)
    failed = having("FAILED", report)
    assert failed.keys() == names(suffers) - having("not tried", report).keys()
    assert len(failed) > 25
    assert all(re.match(r"ranks? [-\d, ]+: wrong data", text) for text in failed.values())
    assert report["finished"]
    assert "tear-down" in having("ok", report)


@pytest.mark.parametrize("gin", [GinConnections.FULL, GinConnections.RAIL])
@pytest.mark.parametrize(("size", "lsa_size"), [(2, 1), (16, 8), (576, 72), (100_000, 8)])
def test_a_ranks_work_and_memory_do_not_grow_with_the_job(size, lsa_size, gin):
    topology = Topology(size, lsa_size, gin=gin)
    for check in CHECKS:
        plan = check.plan(topology)
        assert plan.units * plan.words <= ROW_WORDS
        assert plan.turns <= 16
        assert (check.far != Far.NONE) == (0 < plan.links <= MOST_LINKS)


def test_an_old_card_and_a_lone_rank_are_told_apart():
    (cluster,) = (check for check in CHECKS if check.cluster > 1)
    assert "sm_90" in cluster.obstacle(Topology(8, 8, architecture=80))
    assert {check.obstacle(Topology(1, 1)) for check in CHECKS} == {"the job has one rank"}
    assert kernels_for(Topology(1, 1), GROUPS) == set()


@pytest.mark.parametrize("round_seconds", [1e-6, 1e-4, 0.5])
def test_a_check_fills_its_time_in_few_batches_and_has_its_least_rounds(round_seconds):
    played, batch, batches = 0, 1, 0
    while batch > 0:
        played, batches = played + batch, batches + 1
        elapsed = played * round_seconds + batches * 1e-3
        batch = next_batch(played, elapsed, 64, 1)
    assert batches < 12
    assert played == 64 if round_seconds == 0.5 else 0.75 < elapsed <= 1


def test_every_kernel_compiles():
    source = '#include "kernels.cuh"\n' + "".join(
        f"__global__ void k{number}(const Plan plan) {{ {kernel}(plan); }}\n"
        for number, kernel in enumerate(KERNELS)
    )
    assert nvrtc._compile(source, ["-std=c++17", f"-I{compiler.FOLDER}", "-arch=sm_80"])


@pytest.mark.parametrize(("kernel", "cluster"), [("play_in_cluster<2>", 2), ("swap<true>", 1)])
def test_a_kernel_links(kernel, cluster):
    """Those that cross the network would take minutes."""
    assert compiler.cubin(kernel, cluster, 90).startswith(b"\x7fELF")


def test_a_kernel_is_compiled_again_only_if_what_it_comes_from_has_changed(monkeypatch, tmp_path):
    compile_ = mock.Mock(return_value=b"code")
    library = tmp_path / "library"
    monkeypatch.setattr(compiler, "cubin", compile_)
    monkeypatch.setattr(_files, "lto_ir", lambda: library)

    def compiles(architecture=90, release="old", cache=tmp_path):
        library.write_text(release)
        monkeypatch.setenv("XDG_CACHE_HOME", str(cache))
        compile_.reset_mock()
        assert zlib.decompress(compiler.packed_cubin("play_sum", 1, architecture)) == b"code"
        return compile_.called

    assert compiles()
    assert not compiles()
    assert compiles(architecture=100)
    assert compiles(release="new")
    assert compiles(cache=library / "cannot be made")


def test_nccls_barrier_loads():
    _nccl.library()
    assert comparisons.library().muster_doctor_device_comm_bytes() > 100
