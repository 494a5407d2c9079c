"""Numba's grid barrier, cluster, helper warp, tile flags and mailboxes, on real ranks."""

import ctypes
import time

import numba_kernels
import pytest
from cuda import core
from numba.cuda.types import int64
from numba_kernels import ROUNDS, ROW, ROWS

import muster

torch = pytest.importorskip("torch")
THREADS = 128


@pytest.fixture
def rows(comm):
    return comm.allocate((ROWS, ROW), "int32")


@pytest.fixture
def run(comm, world, rows):
    """Makes `count` launches with rank 1 late. Returns the threads' counts of checks that held."""

    def run(launch, count, threads):
        for number in range(count):
            if comm.rank == 1 and number < 2:
                time.sleep(0.02)
            launch(comm.device_handle, rows.window, number)
        torch.cuda.synchronize()
        world.barrier()
        return set(rows.tensor()[2, :threads].tolist())

    return run


def test_a_grid_arrives_and_the_next_kernel_sees_what_every_cta_wrote(run):
    assert run(numba_kernels.grid_rounds[4, THREADS], ROUNDS + 1, 4 * THREADS) == {ROUNDS}


def test_a_cluster_arrives_once_and_sees_across_a_kernel_boundary(run):
    if torch.cuda.get_device_capability() < (9, 0):
        pytest.skip("needs sm_90")
    # Numba's own launch has no clusters.
    compiled = numba_kernels.cluster_rounds.compile((int64, int64, int64))
    kernel = compiled.library.get_cufunc().kernel
    config = core.LaunchConfig(grid=1, cluster=2, block=THREADS)

    def launch(*arguments):
        core.launch(core.Stream.from_handle(0), config, kernel, *map(ctypes.c_int64, arguments))

    assert run(launch, 2, 2 * THREADS) == {1 + ROUNDS}


def test_a_helper_warp_serves_on_either_cue(run):
    assert run(numba_kernels.helped_rounds[1, THREADS], 2, THREADS) == {2 * ROUNDS}


def test_tile_flags_follow_their_data_and_count_afresh_in_each_launch(run):
    assert run(numba_kernels.tiles[4, THREADS], 3, 4 * THREADS) == {3 * 4}


def test_mailboxes_carry_every_ranks_value_and_refuse_a_short_array(comm, run):
    ranks, threads = range(comm.lsa_size), range(32)
    assert muster.mailbox_bytes(len(threads), len(ranks)) <= 4 * ROW * (16 - 3)
    assert muster.packets_bytes(len(threads), len(ranks), 16) <= 4 * ROW * (ROWS - 16)
    numbers = torch.zeros((len(threads), len(ranks)), dtype=torch.int64, device="cuda")
    packets = torch.zeros((2, len(threads), len(ranks), 4), device="cuda")
    packets[1] = torch.tensor([[[comm.lsa_rank, to, i, 7] for to in ranks] for i in threads])

    def launch(handle, window, _number):
        numba_kernels.mail[1, len(threads)](handle, window, numbers, packets)

    assert run(launch, 1, len(threads)) == {5}
    assert numbers.tolist() == [[-(rank << 40) - i for rank in ranks] for i in threads]
    assert packets.tolist() == [
        [[[rank, i, 0.5, -1] for rank in ranks] for i in threads],
        [[[rank, comm.lsa_rank, i, 7] for rank in ranks] for i in threads],
    ]
