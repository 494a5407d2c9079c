"""muster.torch, on real ranks."""

import time

import pytest

torch = pytest.importorskip("torch")

import torch.distributed as dist  # noqa: E402

import muster.torch  # noqa: E402

OPTIONS = {"timeout_ns": 60 * 10**9, "launch_bytes": 2**20}


@pytest.fixture(scope="module")
def tp(owner, world, tmp_path_factory):
    """The world's AllReduce."""
    store = world.bcast(tmp_path_factory.mktemp("group") / "store" if world.rank == 0 else None)
    dist.init_process_group("nccl", f"file://{store}", rank=world.rank, world_size=world.size)
    with muster.torch.AllReduce(**OPTIONS) as all_reduce:
        yield all_reduce
        world.barrier()
    dist.destroy_process_group()


def values(tp, rank, *shape, dtype=torch.bfloat16):
    """Small integers, whose sums are exact."""
    generator = torch.Generator().manual_seed(rank)
    return torch.randint(-4, 5, shape, generator=generator).to(tp.device, dtype)


def mine(tp, *shape, **keywords):
    return values(tp, tp.comm.rank, *shape, **keywords)


def everyones(tp, *shape, **keywords):
    return torch.stack([values(tp, rank, *shape, **keywords) for rank in range(tp.comm.size)])


@pytest.mark.parametrize("shape", [(), (0, 8), (5,), (3, 4097)])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32, torch.int32])
def test_it_reduces_and_leaves_its_input(tp, shape, dtype):
    x, stacked = mine(tp, *shape, dtype=dtype), everyones(tp, *shape, dtype=dtype)
    assert torch.equal(torch.ops.muster.all_reduce(x, tp.name), stacked.sum(0, dtype=dtype))
    assert torch.equal(tp(x, "min"), stacked.amin(0))
    assert torch.equal(x, stacked[tp.comm.rank])
    assert tp.in_place(x, "max") is x
    assert torch.equal(x, stacked.amax(0))


def test_a_strided_tensor_changes_only_in_its_own_elements(tp):
    x, expected = mine(tp, 6, 10), mine(tp, 6, 10)
    expected[:, ::2] = everyones(tp, 6, 10).sum(0)[:, ::2]
    tp.in_place(x[:, ::2].T)
    assert torch.equal(x, expected)


@pytest.mark.parametrize("shape", [(0, 8), (2, 3, 4096), (2, 16384), (7,)])
def test_the_norm_is_pytorchs(tp, shape):
    residual = values(tp, 100, *shape[:-1], 2 * shape[-1])[..., ::2]
    weight = values(tp, 101, shape[-1])
    normed, total = tp.rms_norm(mine(tp, *shape), residual, weight, 0.5)
    assert torch.equal(total, everyones(tp, *shape).sum(0) + residual)
    torch.testing.assert_close(normed, torch.rms_norm(total, weight.shape, weight, 0.5))


def test_a_tensor_in_a_buffer_is_recognised(tp):
    x = tp.comm.allocate((3, 2**19), torch.float32).tensor()[1]
    if tp.comm.lsa_size == tp.comm.size:
        assert tp.native.query(x) != tp.native.query(x.clone())
    x.fill_(tp.comm.rank + 1)
    assert tp(x).unique().tolist() == [tp.comm.size * (tp.comm.size + 1) / 2]


def test_a_graph_reads_its_input_at_each_replay(tp):
    x, weight = mine(tp, 2, 64), values(tp, 100, 64)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        _, total = tp.rms_norm(x, tp(x), weight)
    for step in range(4):
        if step % tp.comm.size == tp.comm.rank:
            time.sleep(0.005)
        x.fill_(tp.comm.rank + step)
        graph.replay()
        assert total.unique().tolist() == [2 * sum(range(step, step + tp.comm.size))]
    tp.check()


def test_the_operators_pass_opcheck(tp):
    x, weight = mine(tp, 64, 3).T, values(tp, 100, 64)
    torch.library.opcheck(torch.ops.muster.all_reduce, (x, tp.name, "max"))
    torch.library.opcheck(torch.ops.muster.all_reduce_rms_norm, (x, x + 1, weight, tp.name))


@torch._inductor.config.patch(compile_threads=1)
def test_compiled_layers_equal_eager_ones_and_keep_every_call_in_order(tp):
    """Only rank 0 uses two of the results, and in the order opposite to the calls'."""
    partial = tp.comm.allocate((4, 64), torch.bfloat16).tensor()
    x, shard, weight = values(tp, 100, 4, 64), mine(tp, 64, 64), values(tp, 101, 64)
    uses_all = tp.comm.rank == 0

    def layers(x):
        first, second = tp(shard[:2]), tp(shard[:3])
        residual = x
        for _ in range(2):
            torch.matmul(x, shard, out=partial)
            if tp.supports(partial, residual, weight) and not tp.supports(partial.double()):
                x, residual = tp.rms_norm(partial, residual, weight)
        tp.in_place(residual, "max")
        return (x, residual, second + 1, first + 1) if uses_all else (x, residual)

    compiled = torch.compile(layers, fullgraph=True)
    torch.testing.assert_close(compiled(x), layers(x), rtol=0, atol=0)
    tp.check()


def test_what_it_cannot_serve_is_refused_and_can_be_asked_about(tp):
    x, weight = mine(tp, 2, 8), mine(tp, 8)
    wide = mine(tp, 16385)
    for tensors, message in [
        ((x.to("meta"),), "input is on meta"),
        ((x.double(),), "input is of torch.float64"),
        ((x.float().to_sparse(),), "not dense"),
        ((x.clone().requires_grad_(),), "input requires a gradient"),
        ((x, x, weight.float()), "weight is of torch.float32"),
        ((x.int(), x.int(), weight.int()), "floating-point"),
        ((x, x[:1], weight), "residual must have the shape"),
        ((x, x, weight[:4]), "weight must have the shape"),
        ((wide, wide, wide), "1 to 16384"),
    ]:
        assert not tp.supports(*tensors)
        with pytest.raises(muster.InvalidArgumentError, match=message):
            (tp if len(tensors) == 1 else tp.rms_norm)(*tensors)
    with torch.no_grad():
        assert tp.supports(x, x, torch.nn.Parameter(weight))
    with pytest.raises(muster.InvalidArgumentError, match="not one of sum, min, max"):
        tp(x, "mean")
    with pytest.raises(muster.InvalidArgumentError, match="named 'other' is open"):
        torch.ops.muster.all_reduce(x, "other")
    with pytest.raises(muster.InvalidArgumentError, match="pass another name"):
        muster.torch.AllReduce()


def test_subgroups_work_beside_the_world(tp):
    if tp.comm.size % 2 != 0:
        pytest.skip("the ranks do not form pairs")
    group, _ = dist.new_subgroups(2)
    with muster.torch.AllReduce(group, **OPTIONS) as pair:
        x, stacked = mine(tp, 100), everyones(tp, 100)
        assert torch.equal(pair(x), stacked.view(-1, 2, 100).sum(1)[tp.comm.rank // 2])
        assert torch.equal(tp(pair(x)), 2 * stacked.sum(0))
    with pytest.raises(muster.InvalidArgumentError, match="is open"):
        pair(x)


def test_a_failure_surfaces_until_a_reset(tp, comm, world):
    if comm.size == 1:
        pytest.skip("a lone rank waits for nobody")
    hasty = muster.torch.AllReduce(comm, timeout_ns=5 * 10**8, launch_bytes=2**20)
    x = torch.ones(8, device=tp.device)
    if comm.rank == 0:
        hasty(x).cpu()
        with pytest.raises(muster.TimedOutError):
            hasty.check()
        with pytest.raises(muster.PeerError):
            hasty(x)
    world.barrier()
    comm.reset()
    assert hasty(x).unique().tolist() == [comm.size]
    hasty.check()
