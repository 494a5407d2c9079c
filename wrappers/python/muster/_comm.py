"""Barrier storage on top of an NCCL communicator."""

import contextlib
import ctypes
import functools
import os
import threading
import warnings
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

from muster import _arguments, _buffer, _collective, _config, _cuda, _nccl, _statistics
from muster._arguments import UINT32, UINT64, integer
from muster._barriers import Barriers, encode_name
from muster._buffer import Buffer
from muster._config import Config
from muster._errors import CudaError, Error, InvalidArgumentError
from muster._generated import host
from muster._generated.constants import GinConnections
from muster._library import library
from muster._loan import Ownership
from muster._monitor import Monitor, Monitored
from muster._statistics import BarrierStatistics
from muster._status import Status
from muster._types import NO_TIMEOUT, Fence, Order

# By ncclGinType_t.
_GIN_BACKENDS = {0: None, 2: "proxy", 3: "GDAKI", 4: "GPI", 5: "EFA GDA"}
_DEFAULTS = Config()

BY_DEVICE_HANDLE: "weakref.WeakValueDictionary[int, Comm]" = weakref.WeakValueDictionary()
"""The open Comm that each device handle belongs to, those of named barriers too."""


def enable_transport() -> None:
    """Lets GIN run with no RDMA. Call it before the process makes its first NCCL communicator."""
    library().muster_enable_transport()


@functools.cache
def _ctrl_c_monitor() -> Monitor:
    """Kept from one attach to the next, because closing it would wait for the GPU."""
    return Monitor(0, print_stalls=False)


def _to_struct(config: Config, nccl_version: int | None) -> host.muster_config_t:
    struct = _config.to_struct(config)
    if nccl_version is not None:
        struct.nccl_version = integer("nccl_version", nccl_version)
    return struct


def _attach(
    nccls: Sequence[Any], struct: host.muster_config_t, monitor: Monitor | None
) -> list[tuple[int, int]]:
    """Each rank's ncclComm_t and muster_comm_t."""
    if not isinstance(monitor, Monitor | None):
        raise InvalidArgumentError(f"monitor must be a muster.Monitor, not {monitor!r}")
    addresses = [_arguments.nccl_address(nccl) for nccl in nccls]
    if monitor is None and all(addresses) and _collective.hears_ctrl_c():
        with contextlib.suppress(CudaError):  # attaching then fails too, and on every rank
            monitor = _ctrl_c_monitor()

    def abort() -> None:
        _ctrl_c_monitor.cache_clear()
        if monitor is not None:
            monitor.abort()

    handles = (ctypes.c_void_p * len(addresses))()
    arguments = (ctypes.byref(struct), monitor and monitor._open_monitor(), handles)
    try:
        _collective.call(library().muster_comm_attach_all, addresses, arguments, abort)
    except BaseException:
        for handle in handles:  # it may have succeeded in spite of a Ctrl-C
            library().muster_comm_detach(handle)
        raise
    return list(zip(addresses, handles, strict=True))


def _abort(comms: Sequence["Comm"]) -> None:
    for comm in comms:
        comm.abort()


def _call(function: Any, comms: Sequence["Comm"], *arguments: object) -> None:
    handles = [comm._open_handle() for comm in comms]
    _collective.call(function, handles, arguments, lambda: _abort(comms))


class Comm(Monitored):
    """Barrier storage on an NCCL communicator, which stays the caller's and must outlive it.

    "Collective" means that every rank makes the call, in the same order; Ctrl-C aborts it. Only
    `close`, or the end of a `with` block, releases anything: the garbage collector cannot know when
    peers are done.
    """

    def __init__(
        self,
        nccl: Any,
        config: Config = _DEFAULTS,
        monitor: Monitor | None = None,
        *,
        nccl_version: int | None = None,
    ) -> None:
        """Collective. `nccl` is an nccl4py communicator, a PyTorch process group on the current
        GPU, or the address of an ncclComm_t. Aborting `monitor` ends the call.

        `nccl_version` is the NCCL_VERSION_CODE of the extensions that will borrow it. By default
        it is the one that Muster was built against.
        """
        struct = _to_struct(config, nccl_version)
        self._adopt(nccl, struct, *_attach([nccl], struct, monitor)[0])

    @classmethod
    def attach_all(
        cls,
        nccls: Sequence[Any],
        config: Config = _DEFAULTS,
        monitor: Monitor | None = None,
        *,
        nccl_version: int | None = None,
    ) -> list["Comm"]:
        """Collective. Attaches all of a thread's ranks at once, as after ncclCommInitAll."""
        struct = _to_struct(config, nccl_version)
        comms = [cls.__new__(cls) for _ in nccls]
        for comm, nccl, made in zip(comms, nccls, _attach(nccls, struct, monitor), strict=True):
            comm._adopt(nccl, struct, *made)
        return comms

    def _adopt(self, source: Any, struct: host.muster_config_t, nccl: int, handle: int) -> None:
        self._source = source  # keeps the communicator's owner alive
        self._nccl = nccl
        self._owns_nccl = False
        self._buffers: list[Buffer] = []
        self._dependents = contextlib.ExitStack()  # closes what must not outlive it
        self._handle = ctypes.c_void_p(handle)
        self._handle_lock = threading.Lock()
        self._ownership = Ownership(handle, struct)
        self._strongest_fence = Fence.ALL if struct.gin_strong_signals else Fence.GET
        self._info = info = host.muster_comm_info_initializer()
        library().muster_comm_info(self._handle, ctypes.byref(info))
        super().__init__(info.monitor)
        self._register(info.device_handle)

        self.rank: int = info.rank
        self.size: int = info.size
        self.lsa_rank: int = info.lsa_rank
        self.lsa_size: int = info.lsa_size
        self.cuda_device: int = info.cuda_device
        self.barriers: int = info.barriers
        self.has_multimem = self.multimem = bool(info.multimem)
        self.gin = GinConnections(info.gin)
        self.gin_backend = _GIN_BACKENDS.get(info.gin_backend, f"type {info.gin_backend}")
        self.gin_contexts: int = info.gin_contexts

    def _register(self, device_handle: int) -> None:
        BY_DEVICE_HANDLE[device_handle] = self
        self._dependents.callback(BY_DEVICE_HANDLE.pop, device_handle)

    @classmethod
    def from_mpi(
        cls,
        mpi: Any,
        config: Config = _DEFAULTS,
        *,
        device: int | None = None,
        nccl_version: int | None = None,
    ) -> "Comm":
        """Collective. Makes an NCCL communicator of its own over an mpi4py communicator.

        `device` becomes the thread's current GPU. It defaults to the current one or, where there
        is none yet, to the next for each rank of a host.
        """
        if not hasattr(mpi, "Split_type"):
            raise InvalidArgumentError(f"a {type(mpi).__name__} is not an mpi4py communicator")
        from mpi4py import MPI

        _to_struct(config, nccl_version)  # fails before anything has to be undone
        neighbours = mpi.Split_type(MPI.COMM_TYPE_SHARED)
        host_rank = neighbours.rank
        neighbours.Free()
        if device is None:
            device = _cuda.current_device()
        _cuda.set_device(
            host_rank % _cuda.device_count() if device is None else integer("device", device)
        )
        identifier = mpi.bcast(_nccl.unique_id() if mpi.rank == 0 else None)
        nccl = _nccl.create(identifier, mpi.rank, mpi.size)
        try:
            comm = cls(nccl, config, nccl_version=nccl_version)
        except Error:
            _nccl.destroy(nccl, abort=True)
            raise
        comm._owns_nccl = True
        return comm

    @property
    def device_handle(self) -> int:
        """The `comm` that kernels take."""
        self._open_handle()
        return int(self._info.device_handle)

    @property
    def nccl_address(self) -> int:
        """The ncclComm_t."""
        self._open_handle()
        return self._nccl

    def lend(self) -> int:
        """What a C++ extension passes to `muster::borrow_comm`, in muster/borrow.hpp."""
        self._open_handle()
        return self._ownership.lend()

    def allocate(self, shape: int | Sequence[int], dtype: Any) -> Buffer:
        """Collective, with the same size on every rank."""
        return self.allocate_all([self], shape, dtype)[0]

    @staticmethod
    def allocate_all(
        comms: Sequence["Comm"], shape: int | Sequence[int], dtype: Any
    ) -> list[Buffer]:
        """Collective. Allocates for all of a thread's ranks at once."""
        buffers = [Buffer(comm._open_handle(), comm.cuda_device, shape, dtype) for comm in comms]
        for comm, buffer in zip(comms, buffers, strict=True):
            comm._buffers = [other for other in comm._buffers if not other.closed] + [buffer]
        _buffer.allocate(buffers, lambda: _abort(comms))
        return buffers

    def reserve(self, name: str, count: int) -> Barriers:
        """Collective, with the same name and count on every rank. A name can be used once."""
        return self.reserve_all([self], name, count)[0]

    @staticmethod
    def reserve_all(comms: Sequence["Comm"], name: str, count: int) -> list[Barriers]:
        """Collective. Reserves for all of a thread's ranks at once."""
        size, text = integer("count", count), encode_name(name)
        pointers, handles = (ctypes.c_void_p * len(comms))(), (ctypes.c_uint64 * len(comms))()
        _call(library().muster_comm_reserve_all, comms, text, size, pointers, handles)
        reserved = []
        for comm, pointer, handle in zip(comms, pointers, handles, strict=True):
            comm._register(handle)
            lend = functools.partial(comm._ownership.lend, pointer, text, handle)
            reserved.append(Barriers(comm, handle, name, size, lend))
        return reserved

    def _gather(self, values: Sequence[int]) -> list[list[int]]:
        """Collective, with as many 64-bit values on every rank. Gives each rank's."""
        comm, count = self._open_handle(), len(values)
        own, every = (ctypes.c_int64 * count)(*values), (ctypes.c_int64 * (count * self.size))()
        _collective.run(lambda: library().muster_comm_gather(comm, own, count, every), self.abort)
        return [every[rank * count : (rank + 1) * count] for rank in range(self.size)]

    def reset(self) -> None:
        """Collective, also after an abort. Waits for this rank's GPU, and then makes the barriers,
        signals and status as new. Handles, buffers and captured graphs stay valid."""
        self.reset_all([self])

    @staticmethod
    def reset_all(comms: Sequence["Comm"]) -> None:
        """Collective. Resets all of a thread's ranks at once."""
        _call(library().muster_comm_reset_all, comms)
        for comm in comms:
            comm._aborted, comm._shown = False, None

    def resident_ctas(
        self, kernel: Any, threads: int | None = None, shared_bytes: int | None = None
    ) -> int:
        """The largest grid of `kernel` in which every CTA may wait, as in a grid barrier.

        Ranks that share a GPU get equal parts. It loads the kernel, which may wait for the GPU.

        Args:
            kernel: What a Triton kernel's launch or `warmup` returns, or a CUfunction or CUkernel.
            threads: In a CTA. A Triton kernel knows its own.
            shared_bytes: Dynamic shared memory. The default is a Triton kernel's own, or else 0.
        """
        comm, ctas = self._open_handle(), ctypes.c_int()
        launch = _arguments.launch_shape(kernel, threads, shared_bytes)
        library().muster_comm_resident_ctas(comm, *launch, ctypes.byref(ctas))
        return ctas.value

    def stream_barrier(
        self,
        stream: Any,
        *,
        index: int = 0,
        fence: int = Fence.ALL,
        timeout_ns: int = NO_TIMEOUT,
        dependent_launch: bool = False,
        retry: bool = False,
        reset: Sequence[Any] = (),
        status: Any = None,
        order: int = Order.ACQ_REL,
    ) -> None:
        """Enqueues a barrier across all ranks. It does not wait on the host, and can be captured.

        Args:
            stream: PyTorch's, CuPy's or Numba's, or a cudaStream_t; 0 is the default stream.
            index: Streams that run side by side need their own.
            timeout_ns: A negative one is no limit.
            dependent_launch: Overlap its launch with the kernels before and after it.
            retry: Do not arrive, but resume the barrier that timed out.
            reset: Device arrays, zeroed once every rank has arrived and before any leaves.
            status: A device array whose first word gets the result, for `Status.from_bits`.
            order: `Order.KERNEL_BOUNDARY` leaves the release to the ends of the earlier kernels.
        """
        flags = [host.muster_flags_t(*_arguments.words("each of reset", array)) for array in reset]
        status_address = None
        if status is not None:
            status_address, status_words = _arguments.words("status", status)
            if status_words == 0:
                raise InvalidArgumentError("status is empty, and needs one 32-bit word")
        options = host.muster_stream_options_initializer()
        options.index = integer("index", index, UINT32)
        options.order = integer("order", order, UINT32)
        options.fence = integer("fence", fence, UINT32)
        options.timeout_ns = integer("timeout_ns", timeout_ns, UINT64)
        options.dependent_launch = bool(dependent_launch)
        options.retry = bool(retry)
        options.reset = (host.muster_flags_t * len(flags))(*flags)
        options.reset_count = len(flags)
        options.status = status_address
        library().muster_stream_barrier(
            self._open_handle(), _arguments.stream_address(stream), ctypes.byref(options)
        )

    def stream_status(self) -> Status:
        """The first failure of the stream barriers that have run since the last call, or ok.

        It does not wait: synchronise the stream first.
        """
        bits = ctypes.c_uint32()
        library().muster_stream_status(self._open_handle(), ctypes.byref(bits))
        return Status.from_bits(bits.value)

    def enable_statistics(self, enabled: bool = True) -> None:
        """For the launches that follow, those of captured graphs too.

        No call for statistics is collective, and any thread may make them.
        """
        if not isinstance(enabled, int):
            raise InvalidArgumentError(f"enabled must be True or False, not {enabled!r}")
        with self._keeping_open() as handle:
            library().muster_comm_enable_statistics(handle, bool(enabled))

    def statistics(self) -> list[BarrierStatistics]:
        """It does not wait for kernels: synchronise first."""
        with self._keeping_open() as handle:
            return _statistics.read(handle)

    def clear_statistics(self) -> None:
        with self._keeping_open() as handle:
            library().muster_comm_clear_statistics(handle)

    def write_statistics(self, folder: str | os.PathLike[str] | None = None) -> None:
        """Writes this rank's file for `python -m muster report`.

        The default folder is MUSTER_STATISTICS_FOLDER.
        """
        path = None if folder is None else os.fsencode(folder)
        if path is not None and b"\0" in path:
            raise InvalidArgumentError(f"the folder {folder!r} has a null character")
        with self._keeping_open() as handle:
            library().muster_comm_write_statistics(handle, path)

    def close(self) -> None:
        """Waits for this rank's GPU, frees the buffers and detaches. It needs no peer after abort.

        No rank's kernels may still use the buffers: end them with a barrier. It warns of a refusal
        that `status` or `check` has not shown. If an extension has borrowed the Comm, the last of
        the two to let go detaches.
        """
        if self.closed:
            return
        _cuda.synchronize(self.cuda_device)
        self._dependents.close()
        for buffer in self._buffers:
            buffer.close()
        with self._handle_lock, self._closing() as unread:
            self._ownership.give_up()
            self._handle = ctypes.c_void_p()
        if self._owns_nccl:
            _nccl.destroy(self._nccl, abort=self._aborted)
        for message in unread:
            warnings.warn(message, RuntimeWarning, stacklevel=2)

    def __enter__(self) -> "Comm":
        return self

    @contextlib.contextmanager
    def _keeping_open(self) -> Iterator[int]:
        with self._handle_lock:  # not the monitor's, which abort needs while these calls wait
            yield self._open_handle()

    def _open_handle(self) -> int:
        if self._handle.value is None:
            raise InvalidArgumentError("the Comm is closed")
        return self._handle.value
