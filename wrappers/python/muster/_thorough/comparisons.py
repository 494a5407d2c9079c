"""Times Muster beside NCCL: in a graph, on the same communicator and memory."""

import ctypes
import functools
from collections.abc import Callable

from muster import _files, _nccl
from muster._errors import CudaError
from muster._thorough.checks import THREADS, Check
from muster._thorough.ranks import Ranks
from muster._thorough.report import NOT_TRIED, PASSED, Outcome
from muster._thorough.rig import MOST_FLOATS, Rig
from muster._thorough.trial import time_calls
from muster._types import Fence

LOOP = Check("LSA barrier", "meet_only", units=1)
LIBRARY = "libmuster_doctor.so"
_ROUNDS = 500


def _outcome(ranks: Ranks, muster: float, nccl: float) -> Outcome:
    muster, nccl = (round(ranks.agree(time, max), 2) for time in (muster, nccl))
    figures = {"microseconds": muster, "nccl_microseconds": nccl}
    return Outcome(PASSED, f"Muster {muster:9.2f} us, NCCL {nccl:9.2f} us", figures)


def _beside_nccl_sum(rig: Rig, ranks: Ranks, call: Callable[[], None], length: int) -> Outcome:
    source, result = rig.arrays(length, symmetric=True)
    arguments = (rig.comm.nccl_address, source.address, result.address, length, rig.stream)
    times = []
    for each in (call, functools.partial(_nccl.sum_floats, *arguments)):
        each()  # what it sets up on first use must not be captured
        rig.score()
        ranks.share(None)
        times.append(time_calls(rig, each))
    return _outcome(ranks, *times)


def _stream_barrier(rig: Rig, ranks: Ranks, *, dependent_launch: bool) -> Outcome:
    """NCCL has none, so its users reduce one word."""
    rig.begin(LOOP)
    call = functools.partial(rig.stream_barrier, Fence.NONE, dependent_launch=dependent_launch)
    return _beside_nccl_sum(rig, ranks, call, 1)


def _all_reduce(rig: Rig, ranks: Ranks, *, length: int) -> Outcome:
    rig.begin(LOOP)
    call = functools.partial(rig.all_reduce, rig.stream, *rig.arrays(length, symmetric=True))
    return _beside_nccl_sum(rig, ranks, call, length)


@functools.cache
def library() -> ctypes.CDLL:
    """doctor/nccl_barrier.cu."""
    loaded = ctypes.CDLL(str(_files.find(LIBRARY)))
    pointer, number = ctypes.c_void_p, ctypes.c_int
    loaded.muster_doctor_device_comm_bytes.restype = ctypes.c_size_t
    loaded.muster_doctor_create.argtypes = (pointer, number, number, pointer)
    loaded.muster_doctor_meet.argtypes = (pointer, number, number, number, number, pointer)
    loaded.muster_doctor_meet.restype = ctypes.c_char_p
    return loaded


def _lsa_barrier(rig: Rig, ranks: Ranks) -> Outcome:
    """Both have the same threads, acquire and release at system scope, and the same multicast."""
    if obstacle := LOOP.obstacle(rig.topology):
        return Outcome(NOT_TRIED, obstacle)
    plan = rig.begin(LOOP).but(rounds=_ROUNDS)
    muster = rig.microseconds(lambda: rig.launch(LOOP, plan))

    nccl, multimem = rig.comm.nccl_address, rig.topology.multimem
    device_comm = ctypes.create_string_buffer(library().muster_doctor_device_comm_bytes())
    ranks.share(None)
    created = library().muster_doctor_create(nccl, plan.units, multimem, device_comm)
    _nccl.check("ncclDevCommCreate", created)

    def meet() -> None:
        shape = (plan.units, THREADS, multimem, _ROUNDS)
        if error := library().muster_doctor_meet(device_comm, *shape, rig.stream):
            raise CudaError(f"cannot launch NCCL's barrier: {error.decode()}")

    ranks.share(None)
    meet()  # loads the kernel
    outcome = _outcome(ranks, muster / _ROUNDS, rig.microseconds(meet) / _ROUNDS)
    _nccl.destroy_device_comm(nccl, device_comm)
    return outcome


COMPARISONS: dict[str, Callable[[Rig, Ranks], Outcome]] = {
    **{
        f"all-reduce of {length // 256} KiB": functools.partial(_all_reduce, length=length)
        for length in (2 << 10, 32 << 10, 256 << 10, MOST_FLOATS)
    },
    "stream barrier": functools.partial(_stream_barrier, dependent_launch=False),
    "stream barrier, dependent launch": functools.partial(_stream_barrier, dependent_launch=True),
    "LSA barrier": _lsa_barrier,
}
