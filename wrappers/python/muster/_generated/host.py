"""muster.h, for ctypes. scripts/bindings writes this file: do not edit it."""

import ctypes
from typing import Any


class muster_stall_t(ctypes.Structure):
    _fields_ = (
        ("rank", ctypes.c_int32),
        ("late_rank", ctypes.c_int32),
        ("kind", ctypes.c_int32),
        ("team", ctypes.c_int32),
        ("index", ctypes.c_uint32),
        ("epoch", ctypes.c_uint32),
        ("seconds", ctypes.c_double),
    )


class muster_status_report_t(ctypes.Structure):
    _fields_ = (
        ("struct_size", ctypes.c_size_t),
        ("status", ctypes.c_uint32),
        ("code", ctypes.c_int32),
        ("cause", ctypes.c_int32),
        ("kind", ctypes.c_int32),
        ("team", ctypes.c_int32),
        ("index", ctypes.c_uint32),
        ("rank", ctypes.c_int32),
        ("late_rank", ctypes.c_int32),
        ("tag", ctypes.c_uint32),
        ("other_tag", ctypes.c_uint32),
        ("name", ctypes.c_char_p),
        ("message", ctypes.c_char_p),
    )


def muster_status_report_initializer() -> muster_status_report_t:
    return muster_status_report_t(struct_size=ctypes.sizeof(muster_status_report_t))


class muster_team_shape_t(ctypes.Structure):
    _fields_ = (
        ("size", ctypes.c_int32),
        ("stride", ctypes.c_int32),
        ("first", ctypes.c_int32),
    )


class muster_hierarchy_shape_t(ctypes.Structure):
    _fields_ = (
        ("inner", ctypes.c_int32),
        ("outer", ctypes.c_int32),
    )


class muster_config_t(ctypes.Structure):
    _fields_ = (
        ("struct_size", ctypes.c_size_t),
        ("device_layout", ctypes.c_int32),
        ("nccl_version", ctypes.c_int32),
        ("barriers", ctypes.c_int32),
        ("stream_barriers", ctypes.c_int32),
        ("multimem", ctypes.c_int32),
        ("gin", ctypes.c_int32),
        ("gin_contexts", ctypes.c_int32),
        ("gin_signals", ctypes.c_int32),
        ("gin_fan_out", ctypes.c_int32),
        ("gin_strong_signals", ctypes.c_int32),
        ("print_stalls", ctypes.c_int32),
        ("stall_seconds", ctypes.c_double),
        ("teams", ctypes.POINTER(muster_team_shape_t)),
        ("team_count", ctypes.c_size_t),
        ("hierarchies", ctypes.POINTER(muster_hierarchy_shape_t)),
        ("hierarchy_count", ctypes.c_size_t),
        ("final_timeouts", ctypes.c_int32),
        ("gin_reserved_signals", ctypes.c_int32),
        ("grid_barriers", ctypes.c_int64),
        ("gin_compact", ctypes.c_int64),
    )


def muster_config_initializer() -> muster_config_t:
    return muster_config_t(
        struct_size=ctypes.sizeof(muster_config_t),
        device_layout=1,
        barriers=64,
        stream_barriers=1,
        gin_contexts=1,
        gin_fan_out=16,
        gin_strong_signals=1,
        print_stalls=1,
        stall_seconds=30.0,
        grid_barriers=1,
    )


class muster_comm_info_t(ctypes.Structure):
    _fields_ = (
        ("struct_size", ctypes.c_size_t),
        ("rank", ctypes.c_int32),
        ("size", ctypes.c_int32),
        ("lsa_rank", ctypes.c_int32),
        ("lsa_size", ctypes.c_int32),
        ("cuda_device", ctypes.c_int32),
        ("barriers", ctypes.c_int32),
        ("multimem", ctypes.c_int32),
        ("gin", ctypes.c_int32),
        ("gin_backend", ctypes.c_int32),
        ("gin_contexts", ctypes.c_int32),
        ("device_handle", ctypes.c_uint64),
        ("monitor", ctypes.c_void_p),
        ("resets", ctypes.c_uint64),
        ("ranks_on_gpu", ctypes.c_int32),
        ("sms", ctypes.c_int32),
    )


def muster_comm_info_initializer() -> muster_comm_info_t:
    return muster_comm_info_t(struct_size=ctypes.sizeof(muster_comm_info_t))


class muster_lateness_t(ctypes.Structure):
    _fields_ = (
        ("rank", ctypes.c_int32),
        ("rounds", ctypes.c_uint64),
        ("waited_ns", ctypes.c_uint64),
    )


class muster_barrier_statistics_t(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("kind", ctypes.c_int32),
        ("index", ctypes.c_uint32),
        ("and_above", ctypes.c_int32),
        ("tagged", ctypes.c_int32),
        ("tag", ctypes.c_uint32),
        ("rounds", ctypes.c_uint64),
        ("waited_ns", ctypes.c_uint64),
        ("longest_ns", ctypes.c_uint64),
        ("last", ctypes.POINTER(muster_lateness_t)),
        ("last_count", ctypes.c_size_t),
    )


class muster_window_info_t(ctypes.Structure):
    _fields_ = (
        ("window", ctypes.c_void_p),
        ("first_peer", ctypes.c_void_p),
        ("peer_stride", ctypes.c_int64),
        ("multicast", ctypes.c_void_p),
        ("lsa_rank", ctypes.c_int32),
        ("serial", ctypes.c_uint32),
    )


class muster_buffer_position_t(ctypes.Structure):
    _fields_ = (
        ("struct_size", ctypes.c_size_t),
        ("window", muster_window_info_t),
        ("offset", ctypes.c_size_t),
        ("bytes", ctypes.c_size_t),
        ("number", ctypes.c_uint64),
    )


def muster_buffer_position_initializer() -> muster_buffer_position_t:
    return muster_buffer_position_t(struct_size=ctypes.sizeof(muster_buffer_position_t))


class muster_flags_t(ctypes.Structure):
    _fields_ = (
        ("words", ctypes.c_void_p),
        ("count", ctypes.c_size_t),
    )


class muster_stream_options_t(ctypes.Structure):
    _fields_ = (
        ("struct_size", ctypes.c_size_t),
        ("index", ctypes.c_uint32),
        ("fence", ctypes.c_uint32),
        ("timeout_ns", ctypes.c_uint64),
        ("dependent_launch", ctypes.c_int32),
        ("retry", ctypes.c_int32),
        ("reset", ctypes.POINTER(muster_flags_t)),
        ("reset_count", ctypes.c_size_t),
        ("status", ctypes.c_void_p),
        ("order", ctypes.c_uint64),
    )


def muster_stream_options_initializer() -> muster_stream_options_t:
    return muster_stream_options_t(
        struct_size=ctypes.sizeof(muster_stream_options_t),
        fence=3,
        timeout_ns=18446744073709551615,
        order=3,
    )


# The parameters of the functions that return a muster_result_t.
CHECKED: dict[str, list[Any]] = {
    "muster_enable_transport": [],
    "muster_monitor_create": [ctypes.c_int, ctypes.c_double, ctypes.c_int, ctypes.c_void_p],
    "muster_monitor_destroy": [ctypes.c_void_p],
    "muster_monitor_flag": [ctypes.c_void_p, ctypes.c_void_p],
    "muster_monitor_abort": [ctypes.c_void_p],
    "muster_monitor_roll_call": [
        ctypes.c_void_p,
        ctypes.POINTER(muster_stall_t),
        ctypes.c_size_t,
        ctypes.c_void_p,
    ],
    "muster_find_absent": [
        ctypes.POINTER(muster_stall_t),
        ctypes.c_size_t,
        ctypes.c_void_p,
        ctypes.c_size_t,
        ctypes.c_void_p,
    ],
    "muster_monitor_barrier_name": [
        ctypes.c_void_p,
        ctypes.c_uint32,
        ctypes.c_void_p,
        ctypes.c_void_p,
    ],
    "muster_monitor_status": [ctypes.c_void_p, ctypes.POINTER(muster_status_report_t)],
    "muster_monitor_clear_status": [ctypes.c_void_p, ctypes.POINTER(muster_status_report_t)],
    "muster_comm_attach": [ctypes.c_void_p, ctypes.POINTER(muster_config_t), ctypes.c_void_p],
    "muster_comm_attach_all": [
        ctypes.c_void_p,
        ctypes.c_size_t,
        ctypes.POINTER(muster_config_t),
        ctypes.c_void_p,
        ctypes.c_void_p,
    ],
    "muster_comm_detach": [ctypes.c_void_p],
    "muster_comm_info": [ctypes.c_void_p, ctypes.POINTER(muster_comm_info_t)],
    "muster_comm_device": [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t],
    "muster_comm_reset": [ctypes.c_void_p],
    "muster_comm_reset_all": [ctypes.c_void_p, ctypes.c_size_t],
    "muster_comm_gather": [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_void_p],
    "muster_comm_resident_ctas": [
        ctypes.c_void_p,
        ctypes.c_void_p,
        ctypes.c_int,
        ctypes.c_size_t,
        ctypes.c_void_p,
    ],
    "muster_comm_reserve": [
        ctypes.c_void_p,
        ctypes.c_char_p,
        ctypes.c_int,
        ctypes.c_void_p,
        ctypes.c_void_p,
    ],
    "muster_comm_reserve_all": [
        ctypes.c_void_p,
        ctypes.c_size_t,
        ctypes.c_char_p,
        ctypes.c_int,
        ctypes.c_void_p,
        ctypes.c_void_p,
    ],
    "muster_comm_reserve_isolated": [
        ctypes.c_void_p,
        ctypes.c_char_p,
        ctypes.c_int,
        ctypes.c_void_p,
        ctypes.c_void_p,
    ],
    "muster_barriers_release": [ctypes.c_void_p],
    "muster_barriers_device": [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t],
    "muster_barriers_status_words": [ctypes.c_void_p, ctypes.c_void_p],
    "muster_comm_enable_statistics": [ctypes.c_void_p, ctypes.c_int],
    "muster_comm_statistics": [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p],
    "muster_comm_clear_statistics": [ctypes.c_void_p],
    "muster_comm_write_statistics": [ctypes.c_void_p, ctypes.c_char_p],
    "muster_buffer_allocate": [
        ctypes.c_void_p,
        ctypes.c_size_t,
        ctypes.c_void_p,
        ctypes.c_void_p,
        ctypes.c_void_p,
    ],
    "muster_buffer_allocate_all": [
        ctypes.c_void_p,
        ctypes.c_size_t,
        ctypes.c_size_t,
        ctypes.c_void_p,
        ctypes.c_void_p,
        ctypes.c_void_p,
    ],
    "muster_buffer_free": [ctypes.c_void_p],
    "muster_buffer_clear_on_reset": [ctypes.c_void_p],
    "muster_window_info": [ctypes.c_void_p, ctypes.c_void_p, ctypes.POINTER(muster_window_info_t)],
    "muster_buffer_find": [
        ctypes.c_void_p,
        ctypes.c_void_p,
        ctypes.POINTER(muster_buffer_position_t),
    ],
    "muster_stream_barrier": [
        ctypes.c_void_p,
        ctypes.c_void_p,
        ctypes.POINTER(muster_stream_options_t),
    ],
    "muster_stream_status": [ctypes.c_void_p, ctypes.c_void_p],
}

# The result, then the parameters, of the others.
PLAIN: dict[str, list[Any]] = {
    "muster_last_error": [ctypes.c_char_p],
    "muster_version": [ctypes.c_char_p],
    "muster_built_with_nccl": [ctypes.c_int],
    "muster_decode_status": [ctypes.c_int, ctypes.c_uint32, ctypes.c_void_p],
}
