"""muster.triton.autotune, on ranks that are threads and have no GPU."""

import gc
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import triton
import triton.language as tl
import triton_tuned_kernels
from triton.backends.compiler import GPUTarget
from triton.runtime import JITFunction, OutOfResources, driver

import muster
import muster.triton as mt
from muster._comm import BY_DEVICE_HANDLE

BLOCKS = (64, 128, 256)
here = threading.local()


class Rank:
    """Stands for a Comm and its GPU. It fails the test if its peers do something else."""

    def __init__(self, rank, peers, meeting):
        self.rank, self.peers, self.meeting = rank, peers, meeting
        self.size = self.lsa_size = meeting.parties
        self.device_handle = 2**40 + 16 * rank
        self._strongest_fence = muster.Fence.ALL
        self.costs = dict.fromkeys(BLOCKS, 1.0)  # milliseconds, or what a compilation raises
        self.clock, self.capturing, self.failure, self.log = 0.0, False, None, []
        BY_DEVICE_HANDLE[self.device_handle] = self

    def together(self, step, values=None):
        self.step, self.values = step, values
        self.meeting.wait()
        steps, values = zip(*((peer.step, peer.values) for peer in self.peers), strict=True)
        self.meeting.wait()
        assert set(steps) == {step}, "the ranks are out of step"
        self.log.append(step)
        return values

    def _gather(self, values):
        return self.together(("gather", len(values)), list(map(int, values)))

    def stream_barrier(self, stream, fence):
        self.together(("barrier",))

    def check(self):
        if self.failure:
            raise self.failure

    def resident_ctas(self, kernel):
        return 8 + self.rank

    def launches(self):
        return [step[1] for step in self.log if step[0] == "launch"]


class Event:
    def __init__(self, enable_timing):
        self.time = None

    def record(self):
        self.time = here.rank.clock

    def elapsed_time(self, end):
        return end.time - self.time


class Tensor:
    dtype = "float32"

    def __init__(self, value=0):
        self.value = value

    def data_ptr(self):
        return 4096

    def zero_(self):
        self.value = 0
        here.rank.log.append(("write",))

    def clone(self):
        return Tensor(self.value)

    def copy_(self, other):
        self.value = other.value
        here.rank.log.append(("write",))


class Scripted(JITFunction):
    """A kernel that adds 1 to its data, and costs what the rank says."""

    def run(self, comm, data, count, *, block, grid, warmup, **options):
        if isinstance(cost := here.rank.costs[block], Exception):
            raise cost
        if not warmup and (grid({"block": block}) if callable(grid) else grid) != (0,):
            here.rank.together(("launch", block))
            here.rank.clock += cost
            getattr(data, "tensor", data).value += 1
        return SimpleNamespace(asm={"ttir": ""})


@Scripted
def kernel(comm, data, count, block: tl.constexpr):
    pass


def launcher(source, metadata):
    def launch(x, y, z, *_):
        if x * y * z > 0:
            here.rank.together(("launch", x))
            here.rank.clock += 100 / x

    return launch


@pytest.fixture
def ranks(monkeypatch):
    gpu = SimpleNamespace(
        Event=Event,
        synchronize=lambda: None,
        is_current_stream_capturing=lambda: here.rank.capturing,
    )
    utils = SimpleNamespace(
        load_binary=lambda *_: (1, 1, 32, 0, 1024),
        unload_module=lambda _: None,
        get_device_properties=lambda _: {"max_shared_mem": 2**16},
    )
    stand_in = SimpleNamespace(
        get_device_interface=lambda: gpu,
        get_current_device=lambda: 0,
        get_current_stream=lambda _: 0,
        get_current_target=lambda: GPUTarget("cuda", 90, 32),
        get_empty_cache_for_benchmark=lambda: None,
        clear_cache=lambda _: None,
        launcher_cls=launcher,
        utils=utils,
    )
    monkeypatch.setattr(driver, "_active", stand_in)
    made, meeting = [], threading.Barrier(3, timeout=60)
    made += [Rank(rank, made, meeting) for rank in range(3)]
    return made


def on_each(ranks, work):
    """What each rank returns or raises."""

    def run(rank):
        here.rank = rank
        try:
            return work(rank)
        except (AssertionError, threading.BrokenBarrierError):
            raise
        except Exception as error:
            return error

    with ThreadPoolExecutor(len(ranks)) as pool:
        return list(pool.map(run, ranks))


def tuned(**options):
    return mt.autotune([triton.Config({"block": b}) for b in BLOCKS], ["count"], **options)(kernel)


def launch(ranks, tuner, count=lambda rank: 1000, data=lambda rank: Tensor()):
    """The block size of each rank's last launch, or the type of its error."""

    def work(rank):
        rank.log.clear()
        tuner[(4,)](rank.device_handle, data(rank), count(rank))
        return rank.launches()[-1]

    results = on_each(ranks, work)
    for rank, result in zip(ranks, results, strict=True):
        rank.error = str(result)
    return [type(result) if isinstance(result, Exception) else result for result in results]


def test_ranks_of_unequal_speed_launch_alike_and_choose_by_the_slowest(ranks):
    for rank, costs in zip(ranks, [(1, 3, 9), (8, 4, 2), (2, 5, 1)], strict=True):
        rank.costs = dict(zip(BLOCKS, costs, strict=True))
    assert launch(ranks, tuned()) == [128] * 3
    assert set(ranks[0].launches()) == set(BLOCKS)
    assert ranks[0].launches() == ranks[1].launches() == ranks[2].launches()


@pytest.mark.parametrize(("check_keys", "steps"), [(True, 2), (False, 1)])
def test_only_a_new_key_is_tuned(ranks, check_keys, steps):
    tuner = tuned(check_keys=check_keys)
    assert launch(ranks, tuner) == [64] * 3
    ranks[1].costs[64] = 5
    assert launch(ranks, tuner, count=lambda rank: 7) == [128] * 3
    assert launch(ranks, tuner) == [64] * 3
    assert len(ranks[0].log) == steps


@pytest.mark.parametrize("known", [(), (1000,), (1000, 7)])
def test_unequal_keys_raise_on_every_rank_whichever_are_known(ranks, known):
    tuner = tuned()
    for count in known:
        launch(ranks, tuner, count=lambda rank, count=count: count)
    assert launch(ranks, tuner, lambda r: 7 if r.rank == 2 else 1000) == [muster.MismatchError] * 3
    assert "rank 0 has kernel(count=1000, float32) and rank 2 does not" in ranks[0].error
    assert not any(rank.launches() for rank in ranks)
    assert launch(ranks, tuner) == [64] * 3


def test_a_rank_that_has_forgotten_makes_all_tune_again(ranks):
    old, new = tuned(), tuned()
    launch(ranks, old)
    ranks[0].costs[64] = 5
    on_each(ranks, lambda r: (new if r.rank else old)[(4,)](r.device_handle, Tensor(), 1000))
    assert [rank.launches()[-1] for rank in ranks] == [128] * 3


def test_a_choice_on_disk_counts_only_if_every_rank_has_it(ranks, tmp_path, monkeypatch):
    class Files:
        def __init__(self, key):
            self.path = tmp_path / f"{here.rank.rank}-{key}"

        def get_file(self, name):
            return self.path if self.path.exists() else None

        def put(self, text, name, binary):
            self.path.write_text(text)

    monkeypatch.setattr(triton.knobs.cache, "manager_class", Files)
    ranks[0].costs[64] = 5
    assert launch(ranks, tuned(cache_results=True)) == [128] * 3
    ranks[0].costs[128] = 5
    launch(ranks, tuned(cache_results=True))
    assert [rank.launches() for rank in ranks] == [[128]] * 3
    next(tmp_path.glob("1-*")).unlink()
    assert launch(ranks, tuned(cache_results=True)) == [256] * 3


def test_a_config_that_one_rank_cannot_load_is_launched_by_none(ranks):
    ranks[1].costs[64] = OutOfResources(2, 1, "shared memory")
    assert launch(ranks, tuned()) == [128] * 3
    assert 64 not in ranks[0].launches()


def test_with_no_config_left_every_rank_raises(ranks):
    for rank, block in [(0, 64), (1, 128), (1, 256)]:
        ranks[rank].costs[block] = OutOfResources(2, 1, "shared memory")
    assert launch(ranks, tuned()) == [OutOfResources, OutOfResources, muster.PeerError]


@pytest.mark.parametrize("call", [1, 4, 6, 300])
@pytest.mark.parametrize("hook", ["pre_hook", "post_hook"])
def test_a_hook_that_fails_on_one_rank_strands_no_peer(ranks, hook, call):
    calls = []

    def fail(named, **_):
        if here.rank.rank == 1:
            calls.append(named["block"])
            if len(calls) == call:
                raise MemoryError

    assert launch(ranks, tuned(**{hook: fail})) == [muster.PeerError, MemoryError, muster.PeerError]
    assert "it failed on rank 1" in ranks[0].error


def test_a_kernel_that_fails_is_not_taken_for_a_fast_one(ranks):
    def refuse(named, **_):
        if here.rank.rank == 2 and 128 in here.rank.launches():
            here.rank.failure = muster.InvalidArgumentError("refused")

    errors = launch(ranks, tuned(post_hook=refuse))
    assert errors == [muster.PeerError, muster.PeerError, muster.InvalidArgumentError]


def test_pruning_must_leave_the_same_configs(ranks):
    def pruned(start):
        return tuned(prune_configs_by={"early_config_prune": lambda c, a, **_: c[start(a) :]})

    assert launch(ranks, pruned(lambda named: named["count"]), lambda rank: 2) == [256] * 3
    assert ranks[0].launches() == [256]
    assert launch(ranks, pruned(lambda _: here.rank.rank)) == [muster.MismatchError] * 3


@pytest.mark.parametrize(("option", "result"), [("restore_value", 6), ("reset_to_zero", 1)])
@pytest.mark.parametrize("wrap", [lambda t: t, lambda t: muster.Position(0, 0, t)])
def test_data_is_put_back_and_never_beside_a_peers_kernel(ranks, option, result, wrap):
    tensors = [Tensor(5) for _ in ranks]
    launch(ranks, tuned(**{option: ["data"]}), data=lambda rank: wrap(tensors[rank.rank]))
    assert [tensor.value for tensor in tensors] == [result] * 3
    steps = "".join(step[0][0] for step in ranks[0].log if step[0] != "gather")
    assert "w" in steps
    assert not re.search("wl|lw", steps)


def test_a_capture_takes_a_known_key_and_refuses_a_new_one(ranks):
    tuner = tuned()
    launch(ranks, tuner)
    ranks[0].capturing = True
    assert launch(ranks, tuner) == [64] * 3
    errors = launch(ranks, tuner, count=lambda rank: 7)
    assert errors == [muster.InvalidArgumentError, muster.PeerError, muster.PeerError]
    assert "while a graph is being captured" in ranks[0].error
    assert all(step[0] == "gather" for step in ranks[0].log)


def test_warming_up_is_not_collective(ranks):
    outer = triton.heuristics({"count": lambda _: 7})(tuned())
    (compiled,) = on_each(ranks[:1], lambda r: outer.warmup(r.device_handle, Tensor(), grid=(4,)))
    assert len(compiled) == len(BLOCKS)
    assert not ranks[0].log


def test_mistakes_are_named(ranks):
    with pytest.raises(muster.InvalidArgumentError, match="do_bench would let each rank"):
        tuned(do_bench=print)
    with pytest.raises(ValueError, match="datum"):
        tuned(restore_value=["datum"])
    with pytest.raises(muster.InvalidArgumentError, match="one open Comm, and have those of 0"):
        tuned()[(4,)](12, Tensor(), 1000)
    with pytest.raises(muster.InvalidArgumentError, match="and have those of 2"):
        tuned()[(4,)](ranks[0].device_handle, Tensor(), ranks[1].device_handle)


def launch_compiled(ranks, source, values, grid, *arguments):
    """Tunes a real kernel's last parameter. Gives its programs in each launch, and its PTX."""
    jitted, lock = triton.jit(source.fn), threading.Lock()
    compile_alone = jitted._do_compile

    def compile_in_turn(*arguments):  # so that all ranks but the first find it on disk
        with lock:
            return compile_alone(*arguments)

    jitted._do_compile = compile_in_turn
    tuner = mt.autotune([triton.Config({source.arg_names[-1]: v}) for v in values], [])(jitted)
    kernels = on_each(
        ranks, lambda r: tuner[grid](r.device_handle, *arguments, extern_libs=mt.extern_libs())
    )
    ptx = kernels[0].asm["ptx"]
    del kernels
    jitted.device_caches.clear()
    gc.collect()  # a kernel's end needs the driver
    return [rank.launches() for rank in ranks], ptx


def test_a_real_kernel_on_a_position_skips_a_config_that_does_not_compile(ranks):
    launches, ptx = launch_compiled(
        ranks,
        triton_tuned_kernels.add_ranks,
        (16, 512),
        lambda named: (named["count"] // named["block"],),
        *(muster.Position(2**41, 32, Tensor()), Tensor(), 4096),
    )
    assert launches == [[8]] * 3
    assert set(re.findall(r"@%p\d+ ld\.global(\S+)", ptx)) == {".v4.b32"}


def test_a_grid_barrier_that_one_rank_cannot_keep_resident_is_not_tried(ranks):
    status = Tensor()
    status.dtype = "int32"
    launches, _ = launch_compiled(
        ranks, triton_tuned_kernels.meet_grid, (8, 9), lambda named: (named["programs"],), status
    )
    assert launches == [[8]] * 3
