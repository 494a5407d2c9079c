"""libmuster.so and libmuster_collectives.so, with the declarations of their headers."""

import ctypes
import functools
from types import ModuleType
from typing import Any

from muster import _errors, _files, _nccl
from muster._generated import all_reduce, constants, host

COLLECTIVES = "libmuster_collectives.so.0"

# The other results raise the base class.
_ERRORS: dict[int, type[_errors.Error]] = {
    constants.MUSTER_ERROR_INVALID_ARGUMENT: _errors.InvalidArgumentError,
    constants.MUSTER_ERROR_MISMATCH: _errors.MismatchError,
    constants.MUSTER_ERROR_UNSUPPORTED: _errors.UnsupportedError,
    constants.MUSTER_ERROR_VERSION: _errors.VersionError,
    constants.MUSTER_ERROR_CUDA: _errors.CudaError,
    constants.MUSTER_ERROR_NCCL: _errors.NcclError,
    constants.MUSTER_ERROR_PEER: _errors.PeerError,
    constants.MUSTER_ERROR_ABORTED: _errors.AbortedError,
}


def _load(file: str, declarations: ModuleType, last_error: str) -> ctypes.CDLL:
    path = _files.find(file)
    try:
        loaded = ctypes.CDLL(str(path))
    except OSError as error:
        raise _errors.VersionError(
            f"cannot load {path} beside NCCL {_nccl.dotted(_nccl.version())} ({error}): build "
            "Muster on this system, against this NCCL or an older one"
        ) from None
    names = declarations.CHECKED | declarations.PLAIN
    if missing := [name for name in names if not hasattr(loaded, name)]:
        raise _errors.VersionError(
            f"{path} has no {missing[0]}, so it is older than this Python package: build it "
            "again, or correct MUSTER_ROOT"
        )

    def raise_on_error(result: Any, _function: object, _arguments: object) -> Any:
        if result != constants.MUSTER_SUCCESS:
            message = getattr(loaded, last_error)().decode(errors="replace")
            raise _ERRORS.get(result, _errors.Error)(message)

    for name, parameters in declarations.CHECKED.items():
        function = getattr(loaded, name)
        function.argtypes, function.errcheck = parameters, raise_on_error
    for name, (result, *rest) in declarations.PLAIN.items():
        function = getattr(loaded, name)
        function.argtypes, function.restype = rest, result
    return loaded


@functools.cache
def library() -> ctypes.CDLL:
    """Loaded on first use, so that an `import torch` after `import muster` still picks the NCCL."""
    _nccl.require_supported()
    return _load("libmuster.so.0", host, "muster_last_error")


@functools.cache
def collectives() -> ctypes.CDLL:
    library()  # first, so that both use the same libmuster and NCCL
    return _load(COLLECTIVES, all_reduce, "muster_all_reduce_last_error")
