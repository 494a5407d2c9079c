"""A C++ extension borrows Python's Comm, and guards PyTorch's own symmetric memory with it."""

import importlib.util
import time
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")

import torch.distributed as dist  # noqa: E402
from torch.distributed import _symmetric_memory  # noqa: E402
from torch.utils import cpp_extension  # noqa: E402

import muster  # noqa: E402
from muster._library import library  # noqa: E402

CTAS, THREADS = 4, 128
HERE = Path(__file__).parent


def build(folder):
    with pytest.MonkeyPatch.context() as patch:
        if not (muster.install_prefix() / "include/muster/borrow.hpp").exists():  # a build folder
            (folder / "lib").symlink_to(muster.install_prefix() / "lib")
            (folder / "include").symlink_to(HERE.parents[2] / "include")
            patch.setenv("MUSTER_ROOT", str(folder))
        flags = muster.extension_flags()
    return cpp_extension.load(
        "borrower",
        [str(HERE / "extension.cu")],
        extra_include_paths=flags.include_dirs,
        extra_ldflags=flags.link_args,
        build_directory=str(folder),
    )


@pytest.fixture(scope="module")
def extension(owner, world, tmp_path_factory):
    module = build(tmp_path_factory.mktemp("extension")) if world.rank == 0 else None
    path = world.bcast(module and module.__file__)
    if module is None:
        spec = importlib.util.spec_from_file_location("borrower", path)
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    return module


@pytest.fixture(scope="module")
def group(owner, world, tmp_path_factory):
    store = world.bcast(tmp_path_factory.mktemp("group") / "store" if world.rank == 0 else None)
    dist.init_process_group("nccl", f"file://{store}", rank=world.rank, world_size=world.size)
    yield dist.group.WORLD
    dist.destroy_process_group()


@pytest.fixture(scope="module")
def copies(owner, group, world):
    """The addresses of the LSA team's copies of a tensor in PyTorch's symmetric memory."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TORCH_SYMM_MEM_ALLOW_OVERLAPPING_DEVICES", "1")
        device = torch.device("cuda", owner.cuda_device)
        tensor = _symmetric_memory.empty(CTAS * THREADS, dtype=torch.int32, device=device)
        memory = _symmetric_memory.rendezvous(tensor, group)
    offset = tensor.data_ptr() - memory.buffer_ptrs[world.rank]
    team = memory.buffer_ptrs[world.rank - owner.lsa_rank :][: owner.lsa_size]
    yield torch.tensor([start + offset for start in team], device=device)
    torch.cuda.synchronize()
    world.barrier()


@pytest.fixture
def lender(group, world):
    config = muster.Config(gin="none", print_stalls=False)
    with muster.Comm(group, config, nccl_version=muster.nccl_version()) as comm:
        yield comm
        world.barrier()


def check_rounds(borrowed, comm, copies):
    """Each rank is late in turn."""
    stream, ranks = torch.cuda.current_stream().cuda_stream, comm.lsa_size
    sums = torch.zeros(2 * ranks, CTAS * THREADS, dtype=torch.int32, device="cuda")
    for step, row in enumerate(sums):
        if step % ranks == comm.lsa_rank:
            time.sleep(0.02)
        value = 1000 * (step + 1) + comm.lsa_rank
        borrowed.launch(CTAS, THREADS, copies.data_ptr(), row.data_ptr(), value, stream)
    for step, row in enumerate(sums.tolist()):
        first = 1000 * (step + 1) * ranks + sum(range(ranks))
        assert row == [first + ranks * i for i in range(CTAS * THREADS)]


def test_a_borrowed_comm_guards_pytorchs_symmetric_memory(extension, lender, copies):
    borrowed = extension.Comm(lender.lend())
    assert borrowed.rank() == lender.rank
    check_rounds(borrowed, lender, copies)
    del borrowed
    check_rounds(extension.Comm(lender.lend()), lender, copies)
    lender.check()


def test_named_barriers_are_borrowed_and_report_to_python(extension, lender, copies):
    borrowed = extension.Barriers(lender.reserve("attention", CTAS).lend())
    assert borrowed.name() == "attention"
    check_rounds(borrowed, lender, copies)

    few = extension.Barriers(lender.reserve("few", 1).lend())
    sums = torch.zeros(2 * THREADS, dtype=torch.int32, device="cuda")
    few.launch(2, THREADS, copies.data_ptr(), sums.data_ptr(), 0, 0)
    torch.cuda.synchronize()
    assert lender.clear_status().name == "few"


def test_what_is_borrowed_outlives_pythons_close(extension, lender, copies):
    loan = lender.lend()
    borrowed = extension.Comm(loan)
    lender.close()
    check_rounds(borrowed, lender, copies)
    with pytest.raises(RuntimeError, match="the Comm is closed"):
        extension.Comm(loan)


def test_other_nccl_headers_must_be_announced(extension, comm):
    if library().muster_built_with_nccl() == muster.nccl_version():
        pytest.skip("libmuster was built against the loaded NCCL")
    with pytest.raises(RuntimeError, match=f"nccl_version={muster.nccl_version()}"):
        extension.Comm(comm.lend())
