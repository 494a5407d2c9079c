"""The doctor's knowledge of the tools that kernels are written in.

Each function describes what is installed, or raises an error that says what to do.
"""

import importlib
import os
import re
import shutil
from collections.abc import Callable
from importlib import metadata
from pathlib import Path

from muster import _cuda, _extension, _files
from muster._errors import CudaError, Error, UnsupportedError


def _version(package: str, oldest: tuple[int, int], requirements: str, module: str = "") -> str:
    """`module` is imported, to see that it loads."""
    remedy = f"pip install {requirements}"
    try:
        version = metadata.version(package)
    except metadata.PackageNotFoundError:
        raise UnsupportedError(f"not installed: {remedy}") from None
    if tuple(map(int, re.findall(r"\d+", version))) < oldest:
        raise UnsupportedError(f"{version} is too old: {remedy}")
    try:
        if module:
            importlib.import_module(module)
    except Error:
        raise
    except (ImportError, AttributeError, RuntimeError) as error:
        raise UnsupportedError(f"{version} does not load ({error}): {remedy}") from None
    return version


def _program(name: str, remedy: str) -> str:
    if path := shutil.which(name):
        return path
    raise UnsupportedError(f"{name} was not found: {remedy}")


def _triton() -> str:
    version = _version("triton", (3, 6), "'triton>=3.6'", "muster.triton")
    return f"{version}; tune with muster.triton.autotune, not triton.autotune"


def _numba() -> str:
    return _version("numba-cuda", (0, 30), "'numba-cuda[cu13]>=0.30' 'numpy<2.5'", "muster.numba")


def _cute() -> str:
    return _version("nvidia-cutlass-dsl", (4, 9), "'nvidia-cutlass-dsl>=4.9'", "muster.cute")


def _nvrtc() -> str:
    from muster import nvrtc

    versions = nvrtc._versions()
    try:
        architecture = _cuda.architecture(0)
    except CudaError:
        return f"{versions}, with {_files.find('muster_device.h')}"
    source = "#include <muster_device.h>\n__global__ void k() { muster_launch_dependents(); }"
    nvrtc.cubin(source, architecture=architecture)
    return f"{versions} linked a kernel for sm_{architecture}"


def _cupy() -> str:
    try:
        return str(importlib.import_module("cupy").__version__)
    except ImportError as error:
        cause = "not installed" if error.name == "cupy" else f"does not load ({error})"
        raise UnsupportedError(f"{cause}: pip install cupy-cuda13x") from None


def _torch() -> str:
    """It is not imported: that takes long, and may load another NCCL."""
    return _version("torch", (2, 11), "'torch>=2.11'")


def _torch_compile() -> str:
    version = _torch()
    _program(
        os.environ.get("CC", "gcc"), "torch.compile needs a C compiler; install one, or set CC"
    )
    return f"{version}; for torch.compile, launch kernels in a muster.torch.custom_op"


def _extensions() -> str:
    try:
        _torch()
    except UnsupportedError as error:
        raise UnsupportedError(f"they need PyTorch ({error})") from None
    # Where PyTorch looks, in its order.
    home = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH")
    nvcc = Path(home, "bin/nvcc") if home else shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc"
    programs = [
        _program(str(nvcc), "install the CUDA toolkit, or set CUDA_HOME"),
        _program(os.environ.get("CXX", "c++"), "install a C++ compiler, or set CXX"),
        _program("ninja", "pip install ninja"),
    ]
    folders = _extension.extension_flags().include_dirs
    return f"{', '.join(programs)}; headers in {' and '.join(folders)}"


TOOLS: dict[str, Callable[[], str]] = {
    "Triton": _triton,
    "Numba": _numba,
    "CuTe DSL": _cute,
    "NVRTC": _nvrtc,
    "CuPy": _cupy,
    "PyTorch": _torch_compile,
    "Extensions": _extensions,
}
