"""A job of the doctor's on threads: its own kernels and host code, over a simulated device."""

import contextlib
import ctypes
import json
import mmap
import multiprocessing
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np

import muster
from muster import _cuda, _files, _nccl
from muster._all_reduce import describe
from muster._thorough import checks, command, comparisons, compiler, job, rig, trial
from muster._thorough.ranks import PipeRanks

CHECKS = [check for group in checks.GROUPS for check in group.checks]
KERNELS = sorted({check.kernel for check in (*CHECKS, comparisons.LOOP)})
STRIDE = 256 << 20


def build_device(folder):
    source = '#include "simulated_device.hpp"\n' + "".join(
        f'extern "C" void kernel{number}(const Plan* p, uint32_t ctas) {{'
        f"launch([](const Plan& plan) {{ {kernel}(plan); }},"
        f"*p, ctas, {int('helper' in kernel)});}}"
        for number, kernel in enumerate(KERNELS)
    )
    includes = (Path(__file__).parent, compiler.FOLDER, _files.find("muster_device.h").parent)
    compile_ = ["c++", "-std=c++20", "-O1", "-shared", "-fPIC", *(f"-I{f}" for f in includes)]
    command_line = [*compile_, "-xc++", "-", "-o", folder / "device.so"]
    subprocess.run(command_line, input=source, text=True, check=True)
    return ctypes.CDLL(str(folder / "device.so"))


def on_ranks(size, work):
    """What `work` gives on each of so many ranks, which are threads."""
    near, far = zip(*(multiprocessing.Pipe() for _ in range(size - 1)), strict=True)
    ranks = [PipeRanks(r, size, pipes) for r, pipes in enumerate([near, *([p] for p in far)])]
    with ThreadPoolExecutor(size) as pool:
        return list(pool.map(work, ranks))


def floats(address, count):
    return np.ctypeslib.as_array((ctypes.c_float * count).from_address(address))


class Cluster:
    """`gin` is the best that it offers, and `demands` are settings that its backend insists on."""

    def __init__(self, device, size, lsa_size, gin="none", multimem=False, demands=(), faults=()):
        self.device, self.size, self.lsa_size = device, size, lsa_size
        self.gin, self.multimem, self.demands, self.faults = gin, multimem, dict(demands), faults
        self.memory = mmap.mmap(-1, size * STRIDE, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
        self.start = ctypes.addressof(ctypes.c_char.from_buffer(self.memory))
        self.barrier = threading.Barrier(size, timeout=20)
        self.own = threading.local()
        ctypes.c_uint64.in_dll(device, "copy_stride").value = STRIDE
        ctypes.c_bool.in_dll(device, "joins_only_rails").value = gin == "rail"
        for fault in ("waits_return_at_once", "transfers_are_lost"):
            ctypes.c_bool.in_dll(device, fault).value = fault in faults

    def create(self, _identifier, rank, _size):
        self.own.rank, self.own.used = rank, 0
        return 1

    def allocate(self, size):
        address = self.start + self.own.rank * STRIDE + self.own.used
        self.own.used += -(-size // 4096) * 4096
        assert self.own.used <= STRIDE
        return address

    def meet(self, *_, **__):
        if "waits_return_at_once" not in self.faults:
            self.barrier.wait()

    def reduce(self, _stream, *arrays, **options):
        call = describe(*arrays, **options)
        first = call.input - self.own.rank * STRIDE
        self.meet()
        total = sum(floats(first + rank * STRIDE, call.count) for rank in range(self.size))
        floats(call.output, call.count)[:] = total
        self.meet()

    def attach(self, nccl, config):
        gin = self.gin if config.gin == "full" or self.size > self.lsa_size else "none"
        if config.gin == "full" and gin != "full":
            raise muster.UnsupportedError("NCCL has no GIN")
        if any(getattr(config, name) != value for name, value in self.demands.items()):
            raise muster.UnsupportedError("the backend cannot serve this")
        cleared = []

        def allocate(count, dtype):
            size = count * np.dtype(dtype).itemsize
            address = self.allocate(size)
            return SimpleNamespace(
                window=address,
                __cuda_array_interface__={"data": (address, False)},
                clear_on_reset=lambda: cleared.append((address, size)),
            )

        def reset():
            if self.barrier.wait() == 0:
                self.device.reset()
            for address, size in cleared:
                ctypes.memset(address, 0, size)
            self.barrier.wait()

        comm = mock.Mock(
            spec=dir(muster.Comm),
            allocate=allocate,
            reset=reset,
            stream_barrier=self.meet,
            nccl_address=nccl,
            device_handle=1,
        )
        comm.rank, comm.size, comm.lsa_size = self.own.rank, self.size, self.lsa_size
        comm.has_multimem = self.multimem and config.multimem
        comm.gin, comm.gin_backend = muster.GinConnections[gin.upper()], "proxy"
        return comm

    def launch(self, kernel, ctas, _threads, plan, _stream):
        getattr(self.device, f"kernel{kernel}")(ctypes.byref(plan), ctas)

    def examine(self, monkeypatch, path, only=lambda check: True):
        """Whether each rank passed, and the report."""
        groups = [g._replace(checks=list(filter(only, g.checks))) for g in checks.GROUPS]
        nccls_barrier = mock.Mock()
        nccls_barrier.muster_doctor_device_comm_bytes.return_value = 8
        nccls_barrier.muster_doctor_create.return_value = 0
        nccls_barrier.muster_doctor_meet.return_value = None
        replacements = {
            _cuda: {
                "device_count": lambda: self.size,
                "set_device": lambda device: None,
                "device_name": lambda device: "Model X",
                "architecture": lambda device: 90,
                "pci_address": lambda device: f"0000:{device:02}:00.0",
                "driver_version": lambda: (13, 0),
                "new_stream": lambda: 1,
                "finish": lambda stream: None,
                "memory": lambda size: contextlib.nullcontext(self.allocate(size)),
                "clear": lambda address, size, stream: ctypes.memset(address, 0, size),
                "read": ctypes.string_at,
                "load_kernel": lambda image, name: KERNELS.index(image.decode()),
                "launch": self.launch,
                "graph": lambda stream, enqueue: contextlib.nullcontext(enqueue),
                "microseconds": lambda stream, works: (works[0](), [1000.0] * len(works))[1],
            },
            _nccl: {
                "unique_id": lambda: b"id",
                "create": self.create,
                **{name: mock.Mock() for name in ("destroy", "destroy_device_comm", "sum_floats")},
            },
            rig: {"Comm": self.attach, "AllReduce": lambda comm, timeout_ns: self.reduce},
            compiler: {"cubin": lambda kernel, cluster, architecture: kernel.encode()},
            comparisons: {"library": lambda: nccls_barrier, "_ROUNDS": 2},
            trial: {"_CALLS": 1, "_NEAR_ROUNDS": 2, "_SUM_LENGTHS": (1027, 4096)},
            job: {"GROUPS": groups},
        }
        for module, names in replacements.items():
            for name, value in names.items():
                monkeypatch.setattr(module, name, value)
        monkeypatch.setenv("NCCL_GRAPH_MIXING_SUPPORT", "1")
        monkeypatch.setenv("XDG_CACHE_HOME", str(path.parent))
        options = command.Options(False, path, 1e-6, time.monotonic() + 280)
        passed = on_ranks(self.size, lambda ranks: command._run(ranks, options))
        return passed, json.loads(path.read_text())
