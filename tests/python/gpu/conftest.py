"""Every MPI rank runs these tests, in step: scripts/launch python -m pytest tests/python/gpu."""

import sys

import pytest


@pytest.fixture(scope="session")
def world():
    pytest.importorskip("torch")
    return pytest.importorskip("mpi4py.MPI").COMM_WORLD


@pytest.fixture(scope="session")
def owner(world):
    """Holds the NCCL communicator, which is slow to make."""
    import torch

    import muster

    with muster.Comm.from_mpi(world) as comm:
        torch.cuda.set_device(comm.cuda_device)
        yield comm


@pytest.fixture
def comm(owner, world):
    import muster

    config = muster.Config(gin_signals=1, stall_seconds=0.1, print_stalls=False)
    with muster.Comm(owner.nccl_address, config) as attached:
        yield attached
        world.barrier()


def pytest_exception_interact(report):
    """The other ranks would wait for this one for ever."""
    print(report.longreprtext, file=sys.__stderr__, flush=True)
    if mpi := sys.modules.get("mpi4py.MPI"):
        mpi.COMM_WORLD.Abort(1)
