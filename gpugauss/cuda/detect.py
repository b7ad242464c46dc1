"""Finding out whether a GPU works, and why not."""

import ctypes
import functools
import os
import sys
import threading

from gpugauss import extras
from gpugauss.cuda import gpu
from gpugauss.cuda.backend import FORKED, CudaBackend

_lock = threading.Lock()
_backends: dict[int, CudaBackend] = {}


class NoGpuError(Exception):
    """Why no GPU is in use. It is a fault when the machine seems meant to have one."""

    def __init__(self, reason: str, is_fault: bool = True) -> None:
        super().__init__(reason)
        self.is_fault = is_fault


@functools.cache
def driver_version() -> tuple[int, int] | None:
    """Return the newest CUDA version that the driver supports, without starting CUDA."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None
    version = ctypes.c_int()
    driver.cuDriverGetVersion(ctypes.byref(version))
    return (version.value // 1000, version.value % 1000 // 10) if version.value else None


def _explained(error: Exception, driver: tuple[int, int]) -> NoGpuError:
    status = getattr(error, "status", None)
    if status == gpu.NO_DEVICE:
        return NoGpuError("the NVIDIA driver sees no GPU", is_fault=False)
    if status == gpu.INITIALIZATION_ERROR:
        return NoGpuError(f"CUDA cannot start ({error}). If this process was forked: {FORKED}")
    if driver < (12, 0):
        return NoGpuError(f"the NVIDIA driver supports CUDA {driver[0]}, and 12 is needed")
    cause = " ".join(f"{type(error).__name__}: {error}".split())[:300]
    if isinstance(error, MemoryError) or status == gpu.OUT_OF_MEMORY:
        return NoGpuError(f"the GPU has no free memory ({cause})")
    hint = extras.install_hint("cuda12" if driver < (13, 0) else "cuda13")
    return NoGpuError(f"CuPy is missing or does not work ({cause}); {hint}")


@functools.cache
def _cuda() -> gpu.Cuda | Exception:
    """Import CuPy once, even if that fails: a failing import can take a second."""
    try:
        return gpu.Cuda()
    except Exception as error:
        return error


def open_backend(index: int | None) -> CudaBackend:
    """Return the back end of a device, or of the current one, once a kernel has loaded on it."""
    driver = driver_version()
    if driver is None:
        raise NoGpuError("no NVIDIA driver is installed", is_fault=False)
    if any(backend.forked for backend in _backends.values()):
        raise NoGpuError(FORKED)
    cuda = _cuda()
    if isinstance(cuda, Exception):
        raise _explained(cuda, driver)
    try:
        chosen = cuda.current_device() if index is None else index
        with _lock:
            if chosen not in _backends:
                if chosen >= (count := cuda.device_count()):
                    raise NoGpuError(f"this machine's GPUs are numbered 0 to {count - 1}")
                _backends[chosen] = CudaBackend(gpu.Gpu(chosen))
            return _backends[chosen]
    except NoGpuError:
        raise
    except Exception as error:
        raise _explained(error, driver) from error


def after_fork() -> None:
    for backend in _backends.values():
        backend.forked = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=after_fork)
