"""muster.AllReduce, on real ranks."""

import pytest

import muster

torch = pytest.importorskip("torch")


@pytest.fixture
def all_reduce(comm):
    return muster.AllReduce(comm, timeout_ns=20 * 10**9, launch_bytes=2**20)


def test_it_reduces_tensors_and_buffers(all_reduce, comm):
    stream = torch.cuda.current_stream()
    for dtype in (torch.float32, torch.float16, torch.bfloat16, torch.int32):
        tensor = torch.full((4097,), comm.rank + 1, dtype=dtype, device="cuda")
        buffer = comm.allocate(4097, dtype)
        all_reduce(stream, tensor, buffer, op="max")
        all_reduce(stream, buffer)
        all_reduce(stream, tensor, op=muster.Op.MIN)
        assert buffer.tensor().unique().tolist() == [comm.size**2]
        assert tensor.unique().tolist() == [1]
    assert all_reduce.status()


def test_the_norm_works_in_place(all_reduce, comm):
    rows = torch.full((3, 40), comm.rank + 1.0, device="cuda")
    residual, weight = torch.arange(120.0, device="cuda").view(3, 40), torch.rand(40, device="cuda")
    total = residual + comm.size * (comm.size + 1) / 2
    all_reduce.rms_norm(0, rows, residual=residual, weight=weight, epsilon=9)
    assert torch.equal(residual, total)
    torch.testing.assert_close(rows, torch.rms_norm(total, [40], weight, 9.0))


def test_crossings_decide_the_algorithm(all_reduce, comm):
    if comm.lsa_size != comm.size:
        pytest.skip("several LSA teams have one algorithm")
    tensor = torch.ones(1024, device="cuda")
    crossings = muster.Crossings(16, 4096, 32, 48, 64)
    assert all_reduce.query(tensor) == muster.Algorithm.ONE_SHOT
    all_reduce.set_crossings(crossings)
    assert all_reduce.crossings() == crossings
    assert all_reduce.query(tensor) == muster.Algorithm.TWO_SHOT
    with pytest.raises(muster.Error, match="symmetric buffer"):
        all_reduce.query(tensor, algorithm="direct")

    all_reduce.tune(0)
    assert all_reduce.crossings() != crossings
    all_reduce(0, tensor)
    assert tensor.unique().tolist() == [comm.size]


def test_closing_the_comm_closes_it(owner):
    with muster.Comm(owner.nccl_address) as comm:
        all_reduce = muster.AllReduce(comm, launch_bytes=2**20)
    with pytest.raises(muster.InvalidArgumentError, match="AllReduce is closed"):
        all_reduce.status()
