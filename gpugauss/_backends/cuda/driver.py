"""The few calls of NVIDIA's driver that CuPy does not offer."""

import ctypes
import functools
import sys
from collections.abc import Callable
from typing import Any

_RELAXED = 2  # CU_STREAM_CAPTURE_MODE_RELAXED
_RECORD_EXTERNAL = 1  # CU_EVENT_RECORD_EXTERNAL


@functools.cache
def _library() -> ctypes.CDLL:
    # None of these calls blocks, so they can keep the GIL, which is faster.
    return ctypes.PyDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


def _call(name: str, *arguments: object) -> None:
    if status := getattr(_library(), name)(*arguments):
        raise RuntimeError(f"{name} failed with CUDA error {status}")


def version() -> tuple[int, int] | None:
    """Return the newest CUDA version that the driver supports, without starting CUDA."""
    number = ctypes.c_int()
    try:
        _library().cuDriverGetVersion(ctypes.byref(number))
    except OSError:
        return None
    return (number.value // 1000, number.value % 1000 // 10) if number.value else None


def has_context(index: int) -> bool:
    """Return whether this process has the context on a GPU that CuPy, PyTorch and JAX share."""
    device, flags, is_active = ctypes.c_int(), ctypes.c_uint(), ctypes.c_int()
    _call("cuDeviceGet", ctypes.byref(device), index)
    _call("cuDevicePrimaryCtxGetState", device, ctypes.byref(flags), ctypes.byref(is_active))
    return bool(is_active.value)


def current_context() -> ctypes.c_void_p:
    _call("cuCtxGetCurrent", ctypes.byref(context := ctypes.c_void_p()))
    return context


def set_context(context: ctypes.c_void_p | None) -> None:
    _call("cuCtxSetCurrent", context)


def relaxed_cell() -> Any:
    return ctypes.byref(ctypes.c_int(_RELAXED))


def mode_exchanger() -> Callable[[Any], object]:
    """Return the call that swaps this thread's capture mode with the one in a `relaxed_cell()`.

    While any thread has a capture open in the global mode, as PyTorch does, an allocation or a
    synchronization invalidates it, even on another CUDA stream. A thread in the relaxed mode may
    make those calls safely.
    """
    return _library().cuThreadExchangeStreamCaptureMode


def capture_id(cuda_stream: int) -> int:
    """Return the unique id of the capture that a CUDA stream is in."""
    status, number = ctypes.c_int(), ctypes.c_uint64()
    results = ctypes.byref(status), ctypes.byref(number), None, None, None
    _call("cuStreamGetCaptureInfo_v2", ctypes.c_void_p(cuda_stream), *results)
    return number.value


def record_in_graph(event: int, cuda_stream: int) -> None:
    """Make each replay of the graph being captured record the event, for others to wait on."""
    _call("cuEventRecordWithFlags", *map(ctypes.c_void_p, (event, cuda_stream)), _RECORD_EXTERNAL)
