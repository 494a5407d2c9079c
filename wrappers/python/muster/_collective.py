"""Collective calls that Ctrl-C can end."""

import ctypes
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait


def hears_ctrl_c() -> bool:
    return threading.current_thread() is threading.main_thread()


def run(work: Callable[[], object], abort: Callable[[], None]) -> None:
    """Python runs no signal handler while its main thread is in C, so another does the work."""
    if not hears_ctrl_c():
        work()
        return
    with ThreadPoolExecutor(1) as worker:
        worker.submit(lambda: None).result()  # its thread starts before there is anything to abort
        try:
            running = worker.submit(work)
            while not running.done():
                wait([running], timeout=0.1)  # a signal that another thread took wakes nobody
        except BaseException:
            abort()
            raise
    running.result()


def call(
    function: Callable[..., object],
    ranks: Sequence[int],
    arguments: Sequence[object],
    abort: Callable[[], None],
) -> None:
    """Calls one of muster.h's `_all` functions, which start with a list and its length."""
    handles = (ctypes.c_void_p * len(ranks))(*ranks)
    if hears_ctrl_c():
        function(handles, 0, *arguments)  # only this thread can tell whether it is in an NCCL group
    run(lambda: function(handles, len(ranks), *arguments), abort)
