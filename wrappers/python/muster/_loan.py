"""Lends an attachment to C++ extensions. The other side is muster/borrow.hpp."""

import ctypes

from muster._generated.host import muster_config_t
from muster._library import library

_MAGIC = 0x4D55_5354_4C4F_4E31
_SEMAPHORE_BYTES = 32
_LIBC = ctypes.CDLL(None)
_LIBC.malloc.restype = ctypes.c_void_p


class _Loan(ctypes.Structure):
    _fields_ = (
        ("magic", ctypes.c_uint64),
        ("library", ctypes.c_void_p),
        ("device_layout", ctypes.c_int32),
        ("nccl_version", ctypes.c_int32),
        ("comm", ctypes.c_void_p),
        ("other_owners", ctypes.c_void_p),
        ("barriers", ctypes.c_void_p),
        ("name", ctypes.c_char_p),
        ("device_handle", ctypes.c_uint64),
    )


# Kept for ever, so that an old loan is known to be closed and is never taken for a newer one.
_LOANS: list[_Loan] = []


class Ownership:
    """Python's share in a muster_comm_t, which the last owner detaches."""

    def __init__(self, comm: int, config: muster_config_t) -> None:
        self._terms = {
            "magic": _MAGIC,
            "library": ctypes.cast(library().muster_version, ctypes.c_void_p),
            "device_layout": config.device_layout,
            "nccl_version": config.nccl_version,
            "comm": comm,
        }
        self._loans: dict[int | None, _Loan] = {}
        # A semaphore is a counter that both languages can change atomically. It lies in C's heap,
        # because an extension's globals outlast the interpreter.
        self._other_owners = ctypes.c_void_p(_LIBC.malloc(_SEMAPHORE_BYTES))
        _LIBC.sem_init(self._other_owners, 0, 0)

    def lend(self, barriers: int | None = None, name: bytes = b"", device_handle: int = 0) -> int:
        """The address of a loan of the Comm, or of its muster_barriers_t."""
        loan = _Loan(
            **self._terms,
            other_owners=self._other_owners,
            barriers=barriers,
            name=name,
            device_handle=device_handle,
        )
        if self._loans.setdefault(barriers, loan) is loan:
            _LOANS.append(loan)
        return ctypes.addressof(self._loans[barriers])

    def give_up(self) -> None:
        for loan in self._loans.values():
            loan.comm = None
        if _LIBC.sem_trywait(self._other_owners) != 0:
            library().muster_comm_detach(self._terms["comm"])
            _LIBC.sem_destroy(self._other_owners)
            _LIBC.free(self._other_owners)
