"""The few CUDA driver calls that the package makes itself."""

import contextlib
import ctypes
import functools
from collections.abc import Iterator
from typing import Any

from muster._errors import CudaError, InvalidArgumentError


def _checked(driver: Any, name: str, *arguments: object) -> Any:
    """The call's one output, if it has any."""
    result, *outputs = getattr(driver, name)(*arguments)
    if result:
        _, text = driver.cuGetErrorString(result)
        raise CudaError(f"{name} failed: {text.decode() if text else result}")
    return outputs[0] if outputs else None


@functools.cache
def _driver() -> Any:
    """Imported on first use: compiling a kernel needs no driver."""
    from cuda.bindings import driver

    try:
        driver.cuDriverGetVersion()
    except RuntimeError as error:
        raise CudaError(
            f"cannot load the CUDA driver ({error}): install NVIDIA's driver, or start the "
            "container with access to the GPUs"
        ) from None
    _checked(driver, "cuInit", 0)
    return driver


def _call(name: str, *arguments: object) -> Any:
    return _checked(_driver(), name, *arguments)


def driver_version() -> tuple[int, int]:
    code = _call("cuDriverGetVersion")
    return code // 1000, code // 10 % 100


def device_count() -> int:
    return int(_call("cuDeviceGetCount"))


def device_name(device: int) -> str:
    padded: bytes = _call("cuDeviceGetName", 256, device)
    return padded.partition(b"\0")[0].decode()


def architecture(device: int) -> int:
    """Such as 90."""
    keys = _driver().CUdevice_attribute
    major = _call("cuDeviceGetAttribute", keys.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device)
    minor = _call("cuDeviceGetAttribute", keys.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device)
    return int(10 * major + minor)


def current_device() -> int | None:
    return int(_call("cuCtxGetDevice")) if int(_call("cuCtxGetCurrent")) else None


@functools.cache
def _primary_context(device: int) -> Any:
    """Kept until the process ends, as the CUDA runtime keeps it."""
    if not 0 <= device < device_count():
        raise InvalidArgumentError(f"there is no GPU {device}: this process sees {device_count()}")
    return _call("cuDevicePrimaryCtxRetain", device)


def set_device(device: int) -> None:
    _call("cuCtxSetCurrent", _primary_context(device))


def synchronize(device: int) -> None:
    _call("cuCtxPushCurrent", _primary_context(device))
    try:
        _call("cuCtxSynchronize")
    finally:
        _call("cuCtxPopCurrent")


def write_word(address: int, value: int, stream: int) -> None:
    _call("cuMemsetD32Async", address, value, 1, stream)


def read_word(address: int) -> int:
    word = ctypes.c_uint32()
    _call("cuMemcpyDtoH", ctypes.addressof(word), address, ctypes.sizeof(word))
    return word.value


@contextlib.contextmanager
def finished_stream() -> Iterator[int]:
    """A new stream, whose work is complete when the block ends."""
    stream = _call("cuStreamCreate", _driver().CUstream_flags.CU_STREAM_NON_BLOCKING.value)
    try:
        yield int(stream)
        _call("cuStreamSynchronize", stream)
    finally:
        _call("cuStreamDestroy", stream)
