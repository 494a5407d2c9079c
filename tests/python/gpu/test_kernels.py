"""Triton's and Numba's kernels, on real ranks."""

import time

import numba_kernels
import pytest
import triton_kernels

import muster
import muster.triton as mt

torch = pytest.importorskip("torch")
WORDS = numba_kernels.WORDS
SECOND = 10**9


def launch_triton(name, *arguments, kind=None, blocks=1, warps=4):
    constants = () if kind is None else (kind,)
    kernel = getattr(triton_kernels, name)
    kernel[(blocks,)](*arguments, *constants, num_warps=warps, extern_libs=mt.extern_libs())


def launch_numba(name, *arguments, kind=None, blocks=1, warps=4):
    kernel = getattr(numba_kernels, name)
    (kernel if kind is None else kernel(kind))[blocks, 32 * warps](*arguments)


@pytest.fixture(params=[launch_triton, launch_numba], ids=["triton", "numba"])
def launch(request):
    return request.param


@pytest.fixture
def results(comm):
    return torch.zeros(6, dtype=torch.int32, device="cuda")


def check_rounds(comm, world, launch, results, kind, warps):
    buffer = comm.allocate((4, 4, WORDS), "int32")
    for rounds in (2, 100):
        if comm.rank == 1:
            time.sleep(0.05)
        arguments = (comm.device_handle, buffer.window, results, rounds)
        launch("round_check", *arguments, kind=kind, blocks=4, warps=warps)
        assert results.tolist()[:2] == [0, 0]
        world.barrier()
    assert buffer.tensor()[3, 0, 0].item() // 1000 == 100


def wait_for_stalls(comm, count):
    deadline = time.monotonic() + 10
    while len(stalls := comm.roll_call()) < count and time.monotonic() < deadline:
        time.sleep(0.01)
    return stalls


@pytest.mark.parametrize("warps", [1, 4, 8])
def test_a_program_arrives_once_whatever_its_size(comm, world, launch, results, warps):
    check_rounds(comm, world, launch, results, "lsa", warps)
    launch("meet", comm.device_handle, results, 63, 30 * SECOND, 0)  # compiled before it matters
    torch.cuda.synchronize()  # that round may stall too, on a peer that is still compiling
    if comm.lsa_rank == 0:
        launch("meet", comm.device_handle, results, 3, 30 * SECOND, 0)
        stalls = wait_for_stalls(comm, comm.lsa_size - 1)
        assert {(stall.kind, stall.index, stall.epoch) for stall in stalls} == {
            (muster.WaitKind.LSA, 3, 2 + 100 + 1)
        }
        assert muster.find_absent(stalls) == list(range(comm.rank + 1, comm.rank + comm.lsa_size))
        comm.abort()
        assert results[1].item() == muster.StatusCode.ABORTED


def test_statistics_name_the_late_rank(comm, world, launch, results, tmp_path):
    kinds = {"lsa": muster.WaitKind.LSA}
    if comm.gin == muster.GinConnections.FULL:
        kinds |= {"gin": muster.WaitKind.GIN, "hierarchical": muster.WaitKind.HIERARCHICAL}
    buffer = comm.allocate((4, 4, WORDS), "int32")
    arguments = (comm.device_handle, buffer.window, results, 10)
    for name, kind in kinds.items():
        for enabled in (False, True):
            comm.clear_statistics()
            comm.enable_statistics(enabled)
            world.barrier()
            time.sleep(0.05 if comm.rank == 1 else 0)
            launch("round_check", *arguments, kind=name, blocks=4)
            assert results.tolist()[:2] == [0, 0]
            barriers = comm.statistics()
            expected = [(kind, index, 10) for index in range(4)] if enabled else []
            assert [(each.kind, each.index, each.rounds) for each in barriers] == expected
        if comm.rank == 0:
            assert {each.last[0].rank for each in barriers} == {1}
            assert min(each.longest_ns for each in barriers) > 20_000_000
    comm.write_statistics(tmp_path)
    assert [path.name.endswith(f"-rank{comm.rank}.jsonl") for path in tmp_path.iterdir()] == [True]


def test_the_languages_meet_each_other(comm, world, results):
    check_rounds(comm, world, (launch_triton, launch_numba)[comm.rank % 2], results, "lsa", 4)


@pytest.mark.parametrize("kind", ["gin", "hierarchical"])
def test_puts_have_landed_after_a_barrier(comm, world, launch, results, kind):
    if comm.gin != muster.GinConnections.FULL:
        pytest.skip("needs GIN")
    check_rounds(comm, world, launch, results, kind, (1, 4, 8)[comm.rank % 3])


def test_signals_follow_their_data(comm, world, launch, results):
    if comm.gin != muster.GinConnections.FULL:
        pytest.skip("needs GIN")
    buffer = comm.allocate((3, WORDS), "int32")
    buffer.tensor()[0] = comm.rank + 1
    torch.cuda.synchronize()
    world.barrier()
    launch("pass_on", comm.device_handle, buffer.window, results)
    before, after = (comm.rank - 1) % comm.size, (comm.rank + 1) % comm.size
    assert results.tolist()[:2] == [1, after]
    assert buffer.tensor()[1:].tolist() == [[before + 1] * WORDS, [after + 1] * WORDS]


def test_a_timeout_names_the_late_rank_and_can_be_resumed(comm, world, launch, results):
    late = comm.lsa_rank == comm.lsa_size - 1
    launch("meet", comm.device_handle, results, 1, 30 * SECOND, 0)  # all ranks have compiled it
    if not late:
        launch("meet", comm.device_handle, results, 0, SECOND // 2, 0)
        late_rank = comm.rank - comm.lsa_rank + comm.lsa_size - 1
        bits, *rest = results.tolist()[:4]
        assert rest == [muster.StatusCode.TIMED_OUT, late_rank, 1]
        assert muster.Status.from_bits(bits) == muster.Status(
            muster.StatusCode.TIMED_OUT, late_rank
        )
    world.barrier()
    launch("meet", comm.device_handle, results, 0, 30 * SECOND, int(not late))
    assert results.tolist()[:4] == [0, 0, -1, 0]


def test_an_index_out_of_range_is_a_bad_argument(comm, launch, results):
    launch("meet", comm.device_handle, results, comm.barriers, SECOND, 0)
    assert results[1].item() == muster.StatusCode.BAD_ARGUMENT


@pytest.mark.parametrize("kind", ["lsa", "gin", "hierarchical"])
def test_equal_tags_pass_and_unequal_tags_fail_on_every_rank(comm, launch, results, kind):
    if kind == "gin" and comm.gin != muster.GinConnections.FULL:
        pytest.skip("needs GIN")

    def codes(tag):
        launch("tagged_rounds", comm.device_handle, results, tag, kind=kind)
        return results.tolist()[:3]

    mismatch = muster.StatusCode.MISMATCH
    odd_one = (comm.lsa_rank if kind == "lsa" else comm.rank) == 1
    assert codes(0xDEADBEEF) == [0, 0, 0]
    assert codes(0xDEADBEEF + odd_one) == [mismatch, 0, mismatch]
    assert codes(2**32) == [muster.StatusCode.BAD_ARGUMENT] * 3
    assert codes(2**32 - 1) == [0, 0, 0]


def test_flags_pass_until_a_final_failure_reaches_the_peers(owner, world, launch):
    results = torch.zeros(4, dtype=torch.int32, device="cuda")
    with muster.Comm(owner.nccl_address, muster.Config(final_timeouts=True)) as comm:
        flag = comm.allocate(1, "int32")
        launch("flag_ring", comm.device_handle, flag.window, results)
        assert results.tolist()[:3] == [0, 0, 0]
        assert flag.tensor().item() == 7
        world.barrier()
        if comm.lsa_rank == 0:
            launch("meet", comm.device_handle, results, 0, 1000, 0)
            assert results[1].item() == muster.StatusCode.TIMED_OUT
        world.barrier()
        launch("flag_ring", comm.device_handle, flag.window, results)
        assert muster.Status.from_bits(results[2].item()) == muster.Status(
            muster.StatusCode.BROKEN, comm.rank - comm.lsa_rank
        )
        world.barrier()


def test_numba_has_every_coop(comm, results):
    launch_numba("count_coops", comm.device_handle, results, warps=8)
    assert results.tolist() == [1, 3, 32, 64, 128, 256]


def test_an_exception_ends_the_waits_of_a_with_block(owner, world, launch):
    results = torch.zeros(4, dtype=torch.int32, device="cuda")
    with pytest.raises(KeyError), muster.Comm(owner.nccl_address) as comm, comm.allocate(1, "int8"):
        launch("meet", comm.device_handle, results, comm.rank, 30 * SECOND, 0)
        world.barrier()
        raise KeyError
    assert results[1].item() == muster.StatusCode.ABORTED
