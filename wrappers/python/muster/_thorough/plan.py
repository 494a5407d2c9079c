"""What the host asks of a kernel, and what it gets back. kernels/rounds.cuh has the meanings."""

import ctypes
from enum import IntEnum, IntFlag


class Steps(IntFlag):
    PRODUCE = 1
    MEET = 2
    CONSUME = 4
    ALL = 7


class Near(IntEnum):
    NONE = 0
    STORES = 1
    LOADS = 2


class Far(IntEnum):
    NONE = 0
    PUTS = 1
    GETS = 2


def _fields(kind: type, names: str) -> list[tuple[str, type]]:
    return [(name, kind) for name in names.split()]


class Score(ctypes.Structure):
    _fields_ = _fields(ctypes.c_uint32, "checks wrong sender status")


class Plan(ctypes.Structure):
    _fields_ = (
        *_fields(ctypes.c_uint64, "comm data storage score input output timeout_ns"),
        *_fields(ctypes.c_uint32, "rank size lsa_size units words salt first_round rounds steps"),
        *_fields(ctypes.c_uint32, "turns late_ns near far links stride team fence"),
    )

    def but(self, **changes: int) -> "Plan":
        changed = Plan.from_buffer_copy(self)
        for name, value in changes.items():
            setattr(changed, name, value)
        return changed
