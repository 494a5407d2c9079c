"""A user's own Triton kernel under torch.compile."""

import itertools
import time

import pytest

torch = pytest.importorskip("torch")

from triton_tuned_kernels import add_ranks  # noqa: E402

import muster.torch  # noqa: E402
import muster.triton as mt  # noqa: E402

ROWS, WIDTH = 4, 64
NUMBERS = itertools.count()


@pytest.fixture(autouse=True)
def one_compiler_thread():
    with torch._inductor.config.patch(compile_threads=1):
        yield


def values(seed, *shape):
    """Small integers, whose sums are exact."""
    generator = torch.Generator().manual_seed(seed)
    return torch.randint(-1, 2, shape, generator=generator).to("cuda", torch.float32)


def sum_ranks(comm, position):
    output = position.tensor.new_zeros(position.tensor.shape)
    arguments = (comm.device_handle, position, output, output.numel(), 256)
    add_ranks[(2,)](*arguments, extern_libs=mt.extern_libs())
    return output


def operator(function):
    name = f"muster_test::total{next(NUMBERS)}"
    return muster.torch.custom_op(name, lambda x: x.new_empty(x.shape))(function)


def staging_operator(comm, buffer):
    @operator
    def total(partial: torch.Tensor) -> torch.Tensor:
        with muster.torch.staged(partial, buffer) as position:
            return sum_ranks(comm, position)

    return total


def test_layers_that_write_to_a_buffer_equal_eager_ones_even_beside_eager_ranks(comm):
    """Only rank 0 uses the first total, and the buffer is used before and after the calls."""
    buffer = comm.allocate((ROWS, WIDTH), torch.float32)
    partial, total = buffer.tensor(), staging_operator(comm, buffer)
    shards = [values(rank, WIDTH, WIDTH) for rank in range(comm.lsa_size)]
    shard, uses_all = shards[comm.lsa_rank], comm.rank == 0

    def layers(x):
        old, extra = partial * 2, total(x + 1)
        for _ in range(2):
            torch.matmul(x, shard, out=partial)
            x = total(partial)
        partial.fill_(3)
        return (x + old, extra) if uses_all else (x + old,)

    compiled = torch.compile(layers, fullgraph=True)
    for step, run in enumerate([layers, compiled, compiled if comm.rank % 2 else layers]):
        x = values(100 + step, ROWS, WIDTH)
        partial.fill_(step)
        if step % comm.size == comm.rank:
            time.sleep(0.02)
        result, *extra = run(x)
        assert torch.equal(result, x @ sum(shards) @ sum(shards) + 2 * step)
        assert all(torch.equal(total, (x + 1) * comm.lsa_size) for total in extra)
        assert partial.unique().tolist() == [3]
    comm.check()


def test_a_position_is_found_in_a_view_and_refused_in_the_compilers_copy(comm):
    buffer = comm.allocate((ROWS, WIDTH), torch.float32)
    partial, x = buffer.tensor(), values(0, ROWS, WIDTH)

    @operator
    def total(partial: torch.Tensor) -> torch.Tensor:
        return sum_ranks(comm, buffer.position(partial))

    partial.copy_(x)
    assert torch.equal(total(partial[1:3]), x[1:3] * comm.lsa_size)
    assert torch.equal(total(partial[2, 1:]), x[2, 1:] * comm.lsa_size)

    def layer(x, shard):
        torch.matmul(x, shard, out=partial)
        return total(partial)

    with pytest.raises(muster.InvalidArgumentError, match="has passed a copy"):
        torch.compile(layer, fullgraph=True)(x, values(1, WIDTH, WIDTH))
    comm.check()


def test_any_tensor_is_staged_also_in_a_graph(comm):
    buffer = comm.allocate((ROWS, WIDTH), torch.float32)
    partial, total = buffer.tensor(), staging_operator(comm, buffer)
    x = values(0, ROWS, WIDTH)
    partial.copy_(x)
    for view in (partial[:2], partial[1:], partial.T, partial[:0], x):
        assert torch.equal(total(view), view * comm.lsa_size)
        assert torch.equal(partial, x)
    with pytest.raises(muster.InvalidArgumentError, match="and the buffer only 1024"):
        total(x.repeat(2, 1))

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        result = total(x)
    x.fill_(comm.lsa_rank)
    graph.replay()
    assert result.unique().tolist() == [sum(range(comm.lsa_size))]
    comm.check()
