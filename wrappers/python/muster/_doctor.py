"""python -m muster doctor: what this system has, what it lacks, and what to do about that."""

import functools
import multiprocessing
import os
import queue
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from muster import _cuda, _doctor_transport, _files, _nccl
from muster._all_reduce import AllReduce
from muster._comm import Comm, enable_transport
from muster._config import Config
from muster._doctor_tools import TOOLS
from muster._errors import Error, UnsupportedError
from muster._library import COLLECTIVES, collectives, library

OK, ABSENT, FAILED = "ok", "absent", "FAILED"


class Finding(NamedTuple):
    verdict: str
    """ABSENT is for what only some programs need."""
    subject: str
    text: str


def _nccl_version() -> str:
    _nccl.require_supported()
    return f"{_nccl.dotted(_nccl.version())} from {_nccl.path()}"


def _muster_version() -> str:
    version, nccl = library().muster_version().decode(), library().muster_built_with_nccl()
    return f"{version} in {_files.install_prefix()}, built against NCCL {_nccl.dotted(nccl)}"


def _collectives() -> str:
    collectives()
    return str(_files.find(COLLECTIVES))


def _checks() -> str:
    return "on (MUSTER_CHECKED)" if _files.is_checked() else "off; MUSTER_CHECKED=1 turns them on"


def _gpus() -> str:
    devices = range(_cuda.device_count())
    gpus = [f"{_cuda.device_name(i)} (sm_{_cuda.architecture(i)})" for i in devices]
    text = ", ".join(f"{gpus.count(gpu)} x {gpu}" for gpu in dict.fromkeys(gpus))
    if any(_cuda.architecture(i) < 80 for i in devices):
        raise UnsupportedError(f"{text}: hide those before sm_80 with CUDA_VISIBLE_DEVICES")
    return "{}; driver for CUDA {}.{}".format(text, *_cuda.driver_version())


def _probe(subject: str, describe: Callable[[], object], otherwise: str = FAILED) -> Finding:
    try:
        return Finding(OK, subject, str(describe()))
    except Error as error:
        return Finding(otherwise, subject, str(error))


def _installation(*, transport: bool) -> Iterator[Finding]:
    yield (nccl := _probe("NCCL", _nccl_version))
    if nccl.verdict == OK:
        yield _probe("Muster", _muster_version)
        yield _probe("All-reduce", _collectives, ABSENT)
    yield _probe("GPUs", _gpus)
    yield from (_probe(tool, describe, ABSENT) for tool, describe in TOOLS.items())
    yield _probe("Checks", _checks)
    yield _probe("Transport", _doctor_transport.describe, FAILED if transport else ABSENT)


def _meet(comm: Comm) -> str:
    with _cuda.finished_stream() as stream:
        comm.stream_barrier(stream, timeout_ns=20 * 10**9)
    comm.stream_status().check()
    return f"{comm.size} ranks met"


def _reduce(comm: Comm) -> str:
    with AllReduce(comm, timeout_ns=20 * 10**9) as all_reduce:
        word = comm.allocate(1, "int32")
        address = word.__cuda_array_interface__["data"][0]
        with _cuda.finished_stream() as stream:
            _cuda.write_word(address, comm.rank + 1, stream)
            all_reduce(stream, word)
        all_reduce.check()
    if (total := _cuda.read_word(address)) != comm.size * (comm.size + 1) // 2:
        raise Error(f"the sum of 1 to {comm.size} came out as {total}")
    return f"{comm.size} ranks summed"


def _trial(nccl: int) -> Iterator[Finding]:
    """Collective."""
    with Comm(nccl, Config(multimem=True)) as comm:
        yield Finding(OK, "LSA teams", f"{comm.size // comm.lsa_size}, of size {comm.lsa_size}")
        if comm.has_multimem:
            yield Finding(OK, "Multimem", "multicast on the LSA team")
        else:
            advice = (
                "barriers use a flag for each peer. Multicast needs several sm_90 or later GPUs on "
                "an NVSwitch, with NCCL_NVLS_ENABLE left on"
            )
            yield Finding(ABSENT, "Multimem", advice)
        yield _probe("Barrier", lambda: _meet(comm))
        if _probe("All-reduce", collectives).verdict == OK:
            yield _probe("Sum", lambda: _reduce(comm))

    def gin_backend() -> str:
        with Comm(nccl, Config(gin="automatic" if comm.gin_backend else "rail")) as connected:
            return f"{connected.gin_backend} backend, {connected.gin.name.lower()} connections"

    yield _probe("GIN", gin_backend, ABSENT)


def _local_rank(identifier: bytes, rank: int, size: int) -> Iterator[Finding]:
    _cuda.set_device(rank % _cuda.device_count())
    nccl = _nccl.create(identifier, rank, size)
    yield from _trial(nccl)
    _nccl.destroy(nccl, abort=False)


def _mpi_rank() -> Iterator[Finding]:
    from mpi4py import MPI

    with Comm.from_mpi(MPI.COMM_WORLD) as comm:
        yield from _trial(comm.nccl_address)


def _attempt(rank: Callable[[], Iterator[Finding]], speaks: bool, outbox: Any) -> None:
    """Sends a rank's failures, its other findings if it speaks for all, and then None."""
    try:
        for finding in rank():
            if speaks or finding.verdict == FAILED:
                outbox.put(finding)
    except Error as error:
        outbox.put(Finding(FAILED, "Barrier", str(error)))
    outbox.put(None)


def _collect(outbox: Any, ranks: int, timeout: float) -> Iterator[Finding]:
    deadline = time.monotonic() + timeout
    try:
        while ranks > 0:
            if (finding := outbox.get(timeout=max(deadline - time.monotonic(), 0))) is None:
                ranks -= 1
                continue
            yield finding
            if finding.verdict == FAILED:
                return
    except queue.Empty:
        advice = f"no answer in {timeout:g} s: run again with NCCL_DEBUG=INFO to see where"
        yield Finding(FAILED, "Barrier", advice)


def _try_mpi(timeout: float) -> Iterator[Finding]:
    outbox: queue.Queue[Finding | None] = queue.Queue()
    threading.Thread(target=_attempt, args=(_mpi_rank, True, outbox), daemon=True).start()
    return _collect(outbox, 1, timeout)


def prepare_local_ranks() -> int:
    """Gives how many to start on this host: one for each GPU, or two on a lone GPU."""
    if _cuda.device_count() == 1:
        os.environ.setdefault("NCCL_MULTI_RANK_GPU_ENABLE", "1")
    os.environ.setdefault("NCCL_SOCKET_IFNAME", "lo")
    return max(_cuda.device_count(), 2)


def _try_this_host(timeout: float) -> Iterator[Finding]:
    size = prepare_local_ranks()
    identifier = _nccl.unique_id()
    spawn = multiprocessing.get_context("spawn")
    outbox = spawn.Queue()
    ranks = [functools.partial(_local_rank, identifier, rank, size) for rank in range(size)]
    processes = [spawn.Process(target=_attempt, args=(r, r is ranks[0], outbox)) for r in ranks]
    for process in processes:
        process.start()
    try:
        yield from _collect(outbox, size, timeout)
    finally:
        for process in processes:
            process.join(1)
            process.kill()


def examine(*, mpi: bool, transport: bool, timeout: float) -> bool:
    """Prints the findings, and returns whether barriers work."""
    first = True

    def report(findings: Iterable[Finding]) -> bool:
        healthy = True
        for verdict, subject, text in findings:
            healthy = healthy and verdict != FAILED
            if first or verdict == FAILED:
                print(f"{verdict:8}{subject:11}{text}", flush=True)
        return healthy

    if mpi:
        try:
            from mpi4py import MPI
        except (ImportError, RuntimeError) as error:
            return report([Finding(FAILED, "MPI", f"{error}: install MPI, and pip install mpi4py")])
        first = MPI.COMM_WORLD.rank == 0
    if not report(_installation(transport=transport)):
        return False
    try:
        if transport:
            enable_transport()
        return report(_try_mpi(timeout) if mpi else _try_this_host(timeout))
    except Error as error:
        return report([Finding(FAILED, "Barrier", str(error))])
