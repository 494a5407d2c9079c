"""Grid barriers and tile flags in Triton, and the host calls that go with them, on real ranks."""

import time

import pytest
import triton_primitive_kernels as kernels

import muster
import muster.triton as mt

torch = pytest.importorskip("torch")
SECOND = 10**9
SIDE = kernels.SIDE.value
TILES = 8


def launch(kernel, *arguments, programs=1):
    return kernel[(programs,)](*arguments, extern_libs=mt.extern_libs())


def zeros(*shape, dtype=torch.int32):
    return torch.zeros(shape, dtype=dtype, device="cuda")


def test_after_a_grid_barrier_a_program_sees_other_programs_of_other_ranks(comm, world):
    programs, rounds, split, results = 16, 96, comm.rank % 2 == 0, zeros(2)
    buffer = comm.allocate((2, programs, kernels.WORDS.value), "int32")
    arguments = (kernels.grid_rounds, comm.device_handle, buffer.window, results)
    launch(*arguments, 0, split, programs=programs)  # compiles it
    world.barrier()
    if comm.rank == 1:
        time.sleep(0.05)
    launch(*arguments, rounds, split, programs=programs)
    assert results.tolist() == [0, 0]
    assert buffer.tensor()[0, 0, 0].item() == (rounds * 100 + comm.lsa_rank) * 1000


class Ring:
    """Each rank sends tiles to the next of its LSA team, and sums those that it gets."""

    def __init__(self, comm):
        self.comm = comm
        self.handles = (
            comm.device_handle,
            comm.allocate((TILES, SIDE, SIDE), "bfloat16").window,
            comm.allocate(16 + muster.flag_set_bytes(TILES), "int8").window,
            comm.allocate(TILES, "int32").window,
        )
        self.ones = zeros(TILES, SIDE, SIDE, dtype=torch.bfloat16) + 1
        self.sums, self.results = zeros(SIDE, SIDE, dtype=torch.float32), zeros(1)

    def send(self):
        pause_ns = 400_000 if self.comm.lsa_rank == 0 else 0
        launch(kernels.send_tiles, *self.handles, self.results, TILES, pause_ns)

    def sum(self, how, timeout_ns):
        arguments = (self.ones, self.sums, self.results, TILES, timeout_ns, how)
        launch(kernels.sum_tiles, *self.handles, *arguments)

    def step(self, how):
        self.send()
        self.sum(how, 10 * SECOND)
        self.comm.stream_barrier(torch.cuda.current_stream(), timeout_ns=10 * SECOND)


@pytest.mark.parametrize("how", ["tensor", "guarded word", "word"])
def test_a_pipelined_loop_gets_a_slow_ranks_tiles_in_each_replay_of_a_graph(comm, how):
    ring, replays = Ring(comm), 5
    ring.step(how)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        ring.step(how)
    for _ in range(replays):
        graph.replay()
    assert ring.results.item() == 0
    assert comm.stream_status()
    expected = SIDE * sum(epoch + k for epoch in range(1, replays + 2) for k in range(TILES))
    assert ring.sums.unique().tolist() == [expected]


def test_a_tile_that_never_comes_names_its_sender(comm):
    ring = Ring(comm)
    ring.sum("tensor", 16_000)
    sender = comm.rank - comm.lsa_rank + (comm.lsa_rank - 1) % comm.lsa_size
    status = muster.Status.from_bits(ring.results.item())
    assert status == muster.Status(muster.StatusCode.TIMED_OUT, sender)


def test_fewer_ctas_are_resident_if_each_takes_more(comm):
    arguments = (comm.device_handle, comm.allocate(1, "int32").window, zeros(1))
    kernel = kernels.read_next.warmup(*arguments, grid=(1,), extern_libs=mt.extern_libs())
    ctas = comm.resident_ctas(kernel)
    gpu = torch.cuda.get_device_properties(comm.cuda_device)
    assert ctas * 128 <= gpu.multi_processor_count * gpu.max_threads_per_multi_processor
    assert comm.resident_ctas(kernel.function, 128) == ctas
    assert 0 < comm.resident_ctas(kernel, shared_bytes=40 * 1024) < ctas


def test_a_stream_barrier_with_kernel_boundary_order_shows_an_earlier_kernels_writes(comm):
    buffer, found = comm.allocate(1, "int32"), zeros(8, 4)
    word = buffer.tensor()
    options = {"order": muster.Order.KERNEL_BOUNDARY, "timeout_ns": 10 * SECOND}
    for step, row in enumerate(found, 1):
        if comm.rank == step % comm.size:
            time.sleep(0.005)
        word.fill_(step)
        comm.stream_barrier(0, **options)
        launch(kernels.read_next, comm.device_handle, buffer.window, row)
        comm.stream_barrier(0, **options)
    assert found[:, 0].tolist() == list(range(1, len(found) + 1))
    assert comm.stream_status()
    with pytest.raises(muster.InvalidArgumentError, match="order"):
        comm.stream_barrier(0, order=muster.Order.RELAXED)
