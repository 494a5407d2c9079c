"""The process's libnccl: choosing it, checking its version, and the few calls made to it."""

import contextlib
import ctypes
import functools
import os
import shlex
import sys
from importlib import metadata
from pathlib import Path

from muster._errors import NcclError, VersionError

OLDEST = 23007
_SONAME = "libnccl.so.2"
_FLOAT32, _SUM = 7, 0
_PACKAGES = ("nvidia-nccl-cu13", "nvidia-nccl-cu12")


class UniqueId(ctypes.Structure):
    _fields_ = (("internal", ctypes.c_ubyte * 128),)


def dotted(code: int) -> str:
    return f"{code // 10000}.{code // 100 % 100}.{code % 100}"


def _packaged() -> dict[Path, str]:
    """The copies that pip has installed, with their packages."""
    found: dict[Path, str] = {}
    for package in _PACKAGES:
        for distribution in metadata.distributions(name=package):
            path = Path(str(distribution.locate_file(f"nvidia/nccl/lib/{_SONAME}")))
            if path.exists():
                found.setdefault(path.resolve(), package)
    return found


def _install_command(package: str) -> str:
    # --no-deps, and no more than this package: PyTorch's pin must not make pip replace PyTorch.
    requirement = f"{package}>={dotted(OLDEST)}"
    return shlex.join([sys.executable, "-m", "pip", "install", "--no-deps", requirement])


@functools.cache
def library() -> ctypes.CDLL:
    """The libnccl that is loaded; else pip's, which PyTorch would load; else the system's."""
    candidates = [
        (_SONAME, os.RTLD_NOLOAD),
        *((str(path), 0) for path in _packaged()),
        (_SONAME, 0),
    ]
    for name, mode in candidates:
        with contextlib.suppress(OSError):
            return ctypes.CDLL(name, mode | os.RTLD_LOCAL)
    raise VersionError(f"{_SONAME} was not found. Install it: {_install_command(_PACKAGES[0])}")


def version() -> int:
    code = ctypes.c_int()
    library().ncclGetVersion(ctypes.byref(code))
    return code.value


def path() -> Path:
    """The file behind `library()`."""
    info = (ctypes.c_char_p * 4)()  # a Dl_info, whose first field is the file's name
    ctypes.CDLL("libdl.so.2").dladdr(library().ncclGetVersion, info)
    return Path(os.fsdecode(info[0] or _SONAME)).resolve()


def require_supported() -> None:
    if version() >= OLDEST:
        return
    if package := _packaged().get(path()):
        remedy = f"Upgrade it, then start Python again: {_install_command(package)}"
    else:
        remedy = (
            f"Name a newer {_SONAME} in LD_PRELOAD. This installs one in site-packages, under "
            f"nvidia/nccl/lib: {_install_command(_PACKAGES[0])}"
        )
    raise VersionError(
        f"this process has loaded NCCL {dotted(version())} from {path()}, and Muster needs "
        f"{dotted(OLDEST)} or later. {remedy}"
    )


def check(name: str, result: int) -> None:
    """Raises unless the call `name` has succeeded."""
    if result:
        nccl = library()
        nccl.ncclGetErrorString.restype = nccl.ncclGetLastError.restype = ctypes.c_char_p
        cause, detail = nccl.ncclGetErrorString(result), nccl.ncclGetLastError(None)
        raise NcclError(f"{name} failed: {cause.decode()}. {detail.decode(errors='replace')}")


def _call(name: str, *arguments: object) -> None:
    check(name, getattr(library(), name)(*arguments))


def unique_id() -> bytes:
    made = UniqueId()
    _call("ncclGetUniqueId", ctypes.byref(made))
    return bytes(made)


def create(identifier: bytes, rank: int, size: int) -> int:
    """Collective. A communicator on the calling thread's current GPU."""
    comm = ctypes.c_void_p()
    _call("ncclCommInitRank", ctypes.byref(comm), size, UniqueId.from_buffer_copy(identifier), rank)
    return comm.value or 0


def destroy(comm: int, *, abort: bool) -> None:
    _call("ncclCommAbort" if abort else "ncclCommDestroy", ctypes.c_void_p(comm))


def destroy_device_comm(comm: int, device_comm: ctypes.Array[ctypes.c_char]) -> None:
    _call("ncclDevCommDestroy", ctypes.c_void_p(comm), device_comm)


def sum_floats(comm: int, source: int, result: int, count: int, stream: int) -> None:
    """Collective. Enqueues an all-reduce."""
    pointer = ctypes.c_void_p
    message = (pointer(source), pointer(result), ctypes.c_size_t(count), _FLOAT32)
    _call("ncclAllReduce", *message, _SUM, pointer(comm), pointer(stream))
