"""Compiles CUDA C++ at run time and links it with Muster, for CuPy, cuda.core and cuda.bindings.

    source = '#include <muster_device.h> ... extern "C" __global__ void step(...) { ... }'
    step = muster.nvrtc.cupy_kernel(source, "step")
    step((16,), (256,), (comm.device_handle, buffer.window, status))

It needs NVRTC and nvJitLink, at least as new as the nvcc that built Muster. Nothing is cached.
"""

import os
import re
import warnings
from collections.abc import Iterable
from typing import Any

from cuda import pathfinder
from cuda.bindings import nvjitlink, nvrtc

from muster import _cuda, _files
from muster._errors import InvalidArgumentError, UnsupportedError

__all__ = ["cubin", "cupy_kernel"]

_REMEDY = "pip install --upgrade nvidia-cuda-nvrtc nvidia-nvjitlink"


def cubin(
    source: str, *, options: Iterable[str] = (), architecture: int | str | None = None
) -> bytes:
    """`source`, linked, for `cuModuleLoadData` or cuda.core's `ObjectCode.from_cubin`.

    Args:
        source: It may include <muster_device.h>, and CUDA's headers where they are installed.
        options: NVRTC's, such as "-DTILE=128".
        architecture: Such as 90 or "sm_90a". The default is the current GPU's.
    """
    if isinstance(options, str):
        raise InvalidArgumentError(f"options must be a list of strings, not the string {options!r}")
    target = _target(architecture)
    _versions()
    return _link(_compile(source, [*options, f"-arch={target}"]), target)


def cupy_kernel(
    source: str, name: str, *, options: Iterable[str] = (), architecture: int | str | None = None
) -> Any:
    """The `extern "C"` kernel `name` of `cubin(source, ...)`, loaded on CuPy's current GPU.

    It is a `cupy.cuda.Function`: call it as a `cupy.RawKernel`, with `(grid, block, arguments)`.
    """
    import cupy

    if architecture is None:
        architecture = cupy.cuda.Device().compute_capability
    module = cupy.cuda.Module()
    module.load(cubin(source, options=options, architecture=architecture))
    try:
        return module.get_function(name)
    except cupy.cuda.driver.CUDADriverError as error:
        raise InvalidArgumentError(
            f'cannot load the kernel {name!r} ({error}): is it declared extern "C" __global__?'
        ) from None


def _target(architecture: int | str | None) -> str:
    if architecture is None:
        if (device := _cuda.current_device()) is None:
            raise InvalidArgumentError("this thread has no current GPU: give an architecture")
        architecture = _cuda.architecture(device)
    typed = re.fullmatch(r"(?:sm_)?((\d+)[af]?)", str(architecture).strip().lower())
    if not typed or int(typed[2]) < 80:
        raise InvalidArgumentError(
            f"architecture is {architecture!r}, but must be 80 or later, such as 90 or 'sm_90a'"
        )
    return f"sm_{typed[1]}"


def _versions() -> str:
    """Loads both libraries."""
    try:
        (_, *compiler), linker = nvrtc.nvrtcVersion(), nvjitlink.version()
    except RuntimeError as error:
        cause = str(error).partition("\n")[0]
        raise UnsupportedError(f"cannot load NVRTC and nvJitLink ({cause}): {_REMEDY}") from None
    return "NVRTC {}.{} and nvJitLink {}.{}".format(*compiler, *linker)


def _text(log: bytearray) -> str:
    return log.decode(errors="replace").strip("\0\n ")


def _compile(source: str, options: list[str]) -> bytes:
    """To LTO-IR."""
    folders = map(pathfinder.find_nvidia_header_directory, ("cudart", "cccl"))
    includes = [f"-I{f}" for f in (_files.find("muster_device.h").parent, *folders) if f]
    flags = [os.fsencode(flag) for flag in (*options, *includes, "-dlto", "-rdc=true")]
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"source.cu", 0, [], [])
    try:
        (failed,) = nvrtc.nvrtcCompileProgram(program, len(flags), flags)
        log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
        nvrtc.nvrtcGetProgramLog(program, log)
        if failed:
            raise InvalidArgumentError(f"NVRTC failed with {failed.name}:\n{_text(log)}")
        if _text(log):
            warnings.warn(_text(log), stacklevel=3)
        code = bytearray(nvrtc.nvrtcGetLTOIRSize(program)[1])
        nvrtc.nvrtcGetLTOIR(program, code)
        return bytes(code)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _link(code: bytes, target: str) -> bytes:
    library = _files.lto_ir()
    linker = nvjitlink.create(2, ["-lto", f"-arch={target}"])
    try:
        nvjitlink.add_data(linker, nvjitlink.InputType.LTOIR, code, len(code), "source.cu")
        nvjitlink.add_file(linker, nvjitlink.InputType.FATBIN, str(library))
        nvjitlink.complete(linker)
        image = bytearray(nvjitlink.get_linked_cubin_size(linker))
        nvjitlink.get_linked_cubin(linker, image)
        return bytes(image)
    except nvjitlink.nvJitLinkError as error:
        log = bytearray(nvjitlink.get_error_log_size(linker))
        nvjitlink.get_error_log(linker, log)
        raise InvalidArgumentError(
            f"cannot link {library} for {target} with {_versions()}: {error}\n{_text(log)}"
        ) from None
    finally:
        nvjitlink.destroy(linker)
