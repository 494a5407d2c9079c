"""The few CUDA driver calls that the package makes itself."""

import contextlib
import ctypes
import functools
from collections.abc import Iterator

from muster._errors import CudaError, InvalidArgumentError

_COMPUTE_CAPABILITY = (75, 76)  # CUdevice_attribute
_NON_BLOCKING = 1  # CUstream_flags


@functools.cache
def _driver() -> ctypes.CDLL:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        raise CudaError(
            f"cannot load the CUDA driver ({error}): install NVIDIA's driver, or start the "
            "container with access to the GPUs"
        ) from None
    _check(driver, "cuInit", driver.cuInit(0))
    return driver


def _check(driver: ctypes.CDLL, name: str, result: int) -> None:
    if result != 0:
        text = ctypes.c_char_p()
        driver.cuGetErrorString(result, ctypes.byref(text))
        raise CudaError(f"{name} failed: {text.value.decode() if text.value else result}")


def _call(name: str, *arguments: object) -> None:
    _check(_driver(), name, getattr(_driver(), name)(*arguments))


def _integer(name: str, *arguments: object) -> int:
    value = ctypes.c_int()
    _call(name, ctypes.byref(value), *arguments)
    return value.value


def driver_version() -> tuple[int, int]:
    code = _integer("cuDriverGetVersion")
    return code // 1000, code // 10 % 100


def device_count() -> int:
    return _integer("cuDeviceGetCount")


def device_name(device: int) -> str:
    name = ctypes.create_string_buffer(256)
    _call("cuDeviceGetName", name, len(name), device)
    return name.value.decode()


def architecture(device: int) -> int:
    """Such as 90."""
    major, minor = (_integer("cuDeviceGetAttribute", key, device) for key in _COMPUTE_CAPABILITY)
    return 10 * major + minor


def current_device() -> int | None:
    context = ctypes.c_void_p()
    _call("cuCtxGetCurrent", ctypes.byref(context))
    return _integer("cuCtxGetDevice") if context else None


@functools.cache
def _primary_context(device: int) -> ctypes.c_void_p:
    """Kept until the process ends, as the CUDA runtime keeps it."""
    if not 0 <= device < device_count():
        raise InvalidArgumentError(f"there is no GPU {device}: this process sees {device_count()}")
    context = ctypes.c_void_p()
    _call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
    return context


def set_device(device: int) -> None:
    _call("cuCtxSetCurrent", _primary_context(device))


def synchronize(device: int) -> None:
    _call("cuCtxPushCurrent_v2", _primary_context(device))
    try:
        _call("cuCtxSynchronize")
    finally:
        _call("cuCtxPopCurrent_v2", ctypes.byref(ctypes.c_void_p()))


@contextlib.contextmanager
def finished_stream() -> Iterator[int]:
    """A new stream, whose work is complete when the block ends."""
    stream = ctypes.c_void_p()
    _call("cuStreamCreate", ctypes.byref(stream), _NON_BLOCKING)
    try:
        yield stream.value or 0
        _call("cuStreamSynchronize", stream)
    finally:
        _call("cuStreamDestroy_v2", stream)
