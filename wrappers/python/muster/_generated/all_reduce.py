"""all_reduce.h, for ctypes. scripts/bindings writes this file: do not edit it."""

import ctypes
from typing import Any


class muster_all_reduce_options_t(ctypes.Structure):
    _fields_ = (
        ("struct_size", ctypes.c_size_t),
        ("timeout_ns", ctypes.c_uint64),
        ("launch_bytes", ctypes.c_size_t),
        ("max_ctas", ctypes.c_int32),
        ("dependent_launch", ctypes.c_int32),
        ("order", ctypes.c_uint64),
    )


def muster_all_reduce_options_initializer() -> muster_all_reduce_options_t:
    return muster_all_reduce_options_t(
        struct_size=ctypes.sizeof(muster_all_reduce_options_t),
        timeout_ns=18446744073709551615,
        launch_bytes=8388608,
        dependent_launch=1,
        order=1,
    )


class muster_all_reduce_call_t(ctypes.Structure):
    _fields_ = (
        ("struct_size", ctypes.c_size_t),
        ("input", ctypes.c_void_p),
        ("output", ctypes.c_void_p),
        ("count", ctypes.c_size_t),
        ("type", ctypes.c_int32),
        ("op", ctypes.c_int32),
        ("algorithm", ctypes.c_int32),
        ("ctas", ctypes.c_int32),
        ("hidden_size", ctypes.c_size_t),
        ("residual", ctypes.c_void_p),
        ("residual_output", ctypes.c_void_p),
        ("weight", ctypes.c_void_p),
        ("epsilon", ctypes.c_double),
    )


def muster_all_reduce_call_initializer() -> muster_all_reduce_call_t:
    return muster_all_reduce_call_t(
        struct_size=ctypes.sizeof(muster_all_reduce_call_t),
        epsilon=1e-06,
    )


class muster_all_reduce_crossings_t(ctypes.Structure):
    _fields_ = (
        ("struct_size", ctypes.c_size_t),
        ("one_shot", ctypes.c_size_t),
        ("two_shot", ctypes.c_size_t),
        ("symmetric_one_shot", ctypes.c_size_t),
        ("pull_two_shot", ctypes.c_size_t),
        ("fused", ctypes.c_size_t),
    )


def muster_all_reduce_crossings_initializer() -> muster_all_reduce_crossings_t:
    return muster_all_reduce_crossings_t(struct_size=ctypes.sizeof(muster_all_reduce_crossings_t))


# The parameters of the functions that return a muster_result_t.
CHECKED: dict[str, list[Any]] = {
    "muster_all_reduce_create": [
        ctypes.c_void_p,
        ctypes.POINTER(muster_all_reduce_options_t),
        ctypes.c_void_p,
    ],
    "muster_all_reduce_destroy": [ctypes.c_void_p],
    "muster_all_reduce_enqueue": [
        ctypes.c_void_p,
        ctypes.POINTER(muster_all_reduce_call_t),
        ctypes.c_void_p,
    ],
    "muster_all_reduce_query": [
        ctypes.c_void_p,
        ctypes.POINTER(muster_all_reduce_call_t),
        ctypes.c_void_p,
    ],
    "muster_all_reduce_status": [ctypes.c_void_p, ctypes.c_void_p],
    "muster_all_reduce_crossings": [ctypes.c_void_p, ctypes.POINTER(muster_all_reduce_crossings_t)],
    "muster_all_reduce_set_crossings": [
        ctypes.c_void_p,
        ctypes.POINTER(muster_all_reduce_crossings_t),
    ],
    "muster_all_reduce_tune": [ctypes.c_void_p, ctypes.c_void_p],
}

# The result, then the parameters, of the others.
PLAIN: dict[str, list[Any]] = {
    "muster_all_reduce_last_error": [ctypes.c_char_p],
}
