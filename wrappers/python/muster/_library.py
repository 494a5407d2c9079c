"""libmuster.so: the structs and functions of muster.h."""

import ctypes
import functools
from ctypes import (
    POINTER,
    c_char_p,
    c_double,
    c_int,
    c_int32,
    c_size_t,
    c_uint32,
    c_uint64,
    c_void_p,
)
from typing import Any

from muster import _errors, _files, _nccl

DEVICE_LAYOUT = 1


class TeamShape(ctypes.Structure):
    _fields_ = (("size", c_int32), ("stride", c_int32), ("first", c_int32))


class HierarchyShape(ctypes.Structure):
    _fields_ = (("inner", c_int32), ("outer", c_int32))


class Config(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("device_layout", c_int32),
        ("nccl_version", c_int32),
        ("barriers", c_int32),
        ("stream_barriers", c_int32),
        ("multimem", c_int32),
        ("gin", c_int32),
        ("gin_contexts", c_int32),
        ("gin_signals", c_int32),
        ("gin_fan_out", c_int32),
        ("gin_strong_signals", c_int32),
        ("print_stalls", c_int32),
        ("stall_seconds", c_double),
        ("teams", POINTER(TeamShape)),
        ("team_count", c_size_t),
        ("hierarchies", POINTER(HierarchyShape)),
        ("hierarchy_count", c_size_t),
    )


class CommInfo(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("rank", c_int32),
        ("size", c_int32),
        ("lsa_rank", c_int32),
        ("lsa_size", c_int32),
        ("cuda_device", c_int32),
        ("barriers", c_int32),
        ("multimem", c_int32),
        ("gin", c_int32),
        ("gin_backend", c_int32),
        ("gin_contexts", c_int32),
        ("device_handle", c_uint64),
        ("monitor", c_void_p),
    )


class Stall(ctypes.Structure):
    _fields_ = (
        ("rank", c_int32),
        ("late_rank", c_int32),
        ("kind", c_int32),
        ("team", c_int32),
        ("index", c_uint32),
        ("epoch", c_uint32),
        ("seconds", c_double),
    )


class Flags(ctypes.Structure):
    _fields_ = (("words", c_void_p), ("count", c_size_t))


class StreamOptions(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("index", c_uint32),
        ("fence", c_uint32),
        ("timeout_ns", c_uint64),
        ("dependent_launch", c_int32),
        ("retry", c_int32),
        ("reset", POINTER(Flags)),
        ("reset_count", c_size_t),
        ("status", c_void_p),
    )


# By muster_result_t.
ERRORS: dict[int, type[_errors.Error]] = {
    1: _errors.InvalidArgumentError,
    2: _errors.MismatchError,
    3: _errors.UnsupportedError,
    4: _errors.VersionError,
    5: _errors.CudaError,
    6: _errors.NcclError,
    7: _errors.Error,
    8: _errors.PeerError,
}

# The parameters of the functions that return a muster_result_t.
CHECKED: dict[str, tuple[Any, ...]] = {
    "muster_enable_transport": (),
    "muster_monitor_abort": (c_void_p,),
    "muster_monitor_roll_call": (c_void_p, c_void_p, c_size_t, c_void_p),
    "muster_find_absent": (c_void_p, c_size_t, c_void_p, c_size_t, c_void_p),
    "muster_comm_attach": (c_void_p, c_void_p, c_void_p),
    "muster_comm_detach": (c_void_p,),
    "muster_comm_info": (c_void_p, c_void_p),
    "muster_buffer_allocate": (c_void_p, c_size_t, c_void_p, c_void_p, c_void_p),
    "muster_buffer_free": (c_void_p,),
    "muster_stream_barrier": (c_void_p, c_void_p, c_void_p),
    "muster_stream_status": (c_void_p, c_void_p),
}

# The result, then the parameters, of the others.
PLAIN: dict[str, tuple[Any, ...]] = {
    "muster_last_error": (c_char_p,),
    "muster_version": (c_char_p,),
    "muster_built_with_nccl": (c_int,),
    "muster_decode_status": (c_int, c_uint32, c_void_p),
}


def _raise_on_error(result: Any, _function: object, _arguments: object) -> Any:
    if result != 0:
        message = library().muster_last_error().decode(errors="replace")
        raise ERRORS.get(result, _errors.Error)(message)


@functools.cache
def library() -> ctypes.CDLL:
    """Loaded on first use, so that an `import torch` after `import muster` still picks the NCCL."""
    _nccl.require_supported()
    path = _files.find("libmuster.so.0")
    try:
        loaded = ctypes.CDLL(str(path))
    except OSError as error:
        raise _errors.VersionError(
            f"cannot load {path} beside NCCL {_nccl.dotted(_nccl.version())} ({error}): build "
            "Muster on this system, against this NCCL or an older one"
        ) from None
    for name, parameters in CHECKED.items():
        function = getattr(loaded, name)
        function.argtypes, function.errcheck = parameters, _raise_on_error
    for name, (result, *rest) in PLAIN.items():
        function = getattr(loaded, name)
        function.argtypes, function.restype = rest, result
    return loaded
