"""The kernels of cute_kernels.py on real ranks, from the cubins that the build has compiled."""

import ctypes
import re
import time
import zipfile

import pytest
from cuda import core

import muster

torch = pytest.importorskip("torch")
ROW, ROUNDS, THREADS = 1024, 20, 128  # as in cute_kernels.py, which needs the DSL


@pytest.fixture
def load(comm):
    core.Device(comm.cuda_device).set_current()
    path = muster.install_prefix() / "lib/cute_tests.zip"
    folder = (
        zipfile.Path(path, "sm_{}{}/".format(*torch.cuda.get_device_capability()))
        if path.exists()
        else None
    )
    if folder is None or not folder.exists():
        pytest.skip("the build has no cubins of the CuTe DSL for this GPU")

    def load(name):
        cubin = (folder / name).read_bytes()
        (symbol,) = set(re.findall(rb"\.text\.(kernel\w+)", cubin))
        return core.ObjectCode.from_cubin(cubin).get_kernel(symbol.decode())

    return load


def finish(kernel, *arguments, **shape):
    torch.cuda.synchronize()
    core.launch(core.Stream.from_handle(0), core.LaunchConfig(**shape), kernel, *arguments)
    torch.cuda.synchronize()


@pytest.fixture
def rows(comm):
    return comm.allocate((32, ROW), "int32")


@pytest.fixture
def launch(comm, rows, load):
    """Runs a kernel on this rank. Returns the values that its threads left in the third row."""

    def launch(name, number, grid=1, cluster=None):
        handles = map(ctypes.c_uint64, (comm.device_handle, rows.window))
        shape = {"grid": grid, "cluster": cluster, "block": THREADS}
        finish(load(name), *handles, ctypes.c_int32(number), **shape)
        return set(rows.tensor()[2, : grid * (cluster or 1) * THREADS].tolist())

    return launch


@pytest.fixture
def run(comm, world, launch):
    """Launches on every rank, with rank 1 late."""

    def run(name, launches=1, **shape):
        for number in range(launches):
            if comm.rank == 1:
                time.sleep(0.02)
            counts = launch(name, number, **shape)
            world.barrier()
        return counts

    return run


@pytest.fixture
def sm_90(comm):
    if torch.cuda.get_device_capability() < (9, 0):
        pytest.skip("needs sm_90")


def test_an_lsa_barrier_orders_stores_in_one_step_or_two(run):
    assert run("lsa_rounds", 2) == {2 * ROUNDS}


def test_a_hierarchical_barrier_orders_stores_or_puts(comm, run):
    if comm.gin == muster.GinConnections.RAIL:
        pytest.skip("needs full GIN connections, or none")
    assert run("hierarchical_rounds") == {ROUNDS}


def test_a_grid_barrier_orders_every_ctas_stores(run):
    assert run("grid_rounds", grid=4) == {ROUNDS}


def test_a_cluster_arrives_once(run, sm_90):
    assert run("cluster_rounds", cluster=2) == {ROUNDS}


def test_equal_tags_pass_and_unequal_ones_fail_on_every_rank(comm, launch):
    assert launch("tagged_round", -7) == {muster.StatusCode.OK}
    assert launch("tagged_round", comm.lsa_rank) == {muster.StatusCode.MISMATCH}


def test_a_timeout_names_the_late_rank_and_can_be_resumed(comm, world, rows, launch):
    late_rank = comm.rank - comm.lsa_rank + comm.lsa_size - 1
    if comm.rank != late_rank:
        launch("timed_round", 0)
    world.barrier()  # all the others have arrived
    if comm.rank != late_rank:
        assert launch("timed_round", 0) == {late_rank}
        assert set(rows.tensor()[1, :THREADS].tolist()) == {muster.StatusCode.TIMED_OUT}
    world.barrier()
    assert launch("timed_round", 1) == {-1}
    assert set(rows.tensor()[1, :THREADS].tolist()) == {muster.StatusCode.OK}


def test_a_helper_warp_serves_on_either_cue(run, sm_90):
    assert run("helped_rounds", 2) == {2 * ROUNDS}


def test_flags_follow_their_data_in_each_launch(run):
    assert run("flags", 3, grid=4) == {3 * 4}


def test_mailboxes_carry_every_ranks_value_and_refuse_a_short_tensor(comm, run):
    if comm.lsa_size > 8:
        pytest.skip("the kernel has room for 8 ranks")
    assert run("mail") == {4 + 2 * comm.lsa_size}


def test_the_example_sums(comm, load):
    count = 100_003
    buffer = comm.allocate(count, "float32")
    pattern = torch.arange(count, dtype=torch.float32, device="cuda") % 1000
    output, status = torch.zeros_like(pattern), torch.zeros(1, dtype=torch.int32, device="cuda")
    first = map(ctypes.c_uint64, (comm.device_handle, buffer.window, output.data_ptr()))
    arguments = *first, ctypes.c_int32(count), ctypes.c_uint64(status.data_ptr())
    for step in range(3):
        if comm.rank == 1:
            time.sleep(0.02)
        buffer.tensor().copy_(pattern * (comm.lsa_rank + 1) + step)
        finish(load("example"), *arguments, grid=16, block=256)
        assert status.item() == 0
        assert output.equal(pattern * sum(range(1, comm.lsa_size + 1)) + step * comm.lsa_size)
