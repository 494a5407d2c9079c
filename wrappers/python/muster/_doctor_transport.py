"""What the transport plugin needs of this host."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from muster import _cuda, _files
from muster._errors import UnsupportedError

_PROXY, _ANY_BACKEND = 2, -1
_UCX = "libucp.so.0"
_ADAPTERS = Path("/sys/class/infiniband")


def _ucx_needs() -> Iterator[str]:
    # In another process, because UCX takes over the signals of one that loads it.
    load = [sys.executable, "-S", "-c", f"import ctypes; ctypes.CDLL({_UCX!r})"]
    if subprocess.run(load, capture_output=True).returncode != 0:
        yield "install UCX 1.13 or later (libucx0 on Debian and Ubuntu)"


def _backend_needs() -> Iterator[str]:
    typed = os.environ.get("NCCL_GIN_TYPE", "")
    number = re.match(r"\s*[-+]?\d+", typed)  # NCCL ignores the rest
    backend = int(number[0]) if number else _ANY_BACKEND
    if backend not in (_PROXY, _ANY_BACKEND):
        yield f"NCCL_GIN_TYPE is {typed!r}, which rules out NCCL's proxy: set it to 2"
    drivers = {path.resolve().name for path in _ADAPTERS.glob("*/device/driver")}
    if backend == _ANY_BACKEND and "mlx5_core" in drivers:
        yield "set NCCL_GIN_TYPE=2, or NCCL may prefer GDAKI on this host's InfiniBand or RoCE NIC"


def _gpu_needs(device: int) -> Iterator[str]:
    def attribute(name: str) -> int:
        key = getattr(_cuda._driver().CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(_cuda._call("cuDeviceGetAttribute", key, device))

    if not attribute("GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED"):
        yield (
            f"NCCL allows no GIN on a {_cuda.device_name(device)}, which lacks GPUDirect RDMA: "
            "keep the ranks within one LSA team"
        )
    if attribute("COMPUTE_MODE") != 0 and not attribute("MPS_ENABLED"):
        yield (
            f"the compute mode of GPU {device} forbids a second CUDA context: "
            "start MPS, or run nvidia-smi -c DEFAULT"
        )


def describe() -> str:
    """The plugin's path. Raises UnsupportedError, with every need that this host does not meet."""
    plugin = _files.find("libnccl-rma-muster.so")
    needs = [*_ucx_needs(), *_backend_needs()]
    for device in range(_cuda.device_count()):
        needs += _gpu_needs(device)
    if needs:
        raise UnsupportedError("; ".join(dict.fromkeys(needs)))
    return str(plugin)
