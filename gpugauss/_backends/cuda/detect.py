"""Finding out whether a GPU works, and why not."""

import functools
import os
import threading

from gpugauss._backends.cuda import driver, gpu
from gpugauss._backends.cuda.backend import FORKED, CudaBackend
from gpugauss._backends.cuda.graphs import CaptureError
from gpugauss._backends.cuda.source import MissingKernelsError
from gpugauss._util import extras, forks

_OLDEST_FOR_CUDA_13 = (7, 5)
_lock = threading.Lock()  # A forked child never gets this far, since CUDA fails in it first.
_backends: dict[int, CudaBackend] = {}


class NoGpuError(Exception):
    """The reason why no GPU is used. `is_fault` means that a GPU seems to be expected here."""

    def __init__(self, reason: str, is_fault: bool = True) -> None:
        super().__init__(reason)
        self.is_fault = is_fault


driver_version = functools.cache(driver.version)


def _is_installed(distribution: str) -> bool:
    import importlib.metadata  # It is slow to load, and only a failure needs it.

    return any(importlib.metadata.distributions(name=distribution))


def _remedy(needs_cuda_12: bool) -> str:
    for_12 = extras.install_hint("cuda12")
    has_13 = _is_installed("cupy-cuda13x")
    if needs_cuda_12 and has_13:  # The two CuPy packages install the same files.
        return f"first remove the other CuPy with: pip uninstall cupy-cuda13x; then {for_12}"
    if needs_cuda_12 or (_is_installed("cupy-cuda12x") and not has_13):
        return for_12
    if has_13:
        return extras.install_hint("cuda13")
    return f"{extras.install_hint('cuda13')}; or for a V100 or older card, {for_12}"


def _explained(error: Exception, version: tuple[int, int], is_old_card: bool = False) -> NoGpuError:
    if isinstance(error, MissingKernelsError):
        return NoGpuError(str(error))
    status = getattr(error, "status", None)
    if status == gpu.NO_DEVICE:
        return NoGpuError("the NVIDIA driver sees no GPU", is_fault=False)
    if status == gpu.INITIALIZATION_ERROR:
        return NoGpuError(f"CUDA cannot start ({error}). If this process was forked: {FORKED}")
    if version < (12, 0):
        return NoGpuError(f"the NVIDIA driver supports CUDA {version[0]}, and 12 is needed")
    cause = " ".join(f"{type(error).__name__}: {error}".split())[:300]
    if isinstance(error, MemoryError) or status == gpu.OUT_OF_MEMORY:
        return NoGpuError(f"the GPU has no free memory ({cause})")
    if is_old_card:
        return NoGpuError(f"a V100 or older card needs CuPy for CUDA 12 ({cause}); {_remedy(True)}")
    return NoGpuError(f"CuPy is missing or does not work ({cause}); {_remedy(version < (13, 0))}")


@functools.cache
def _cuda() -> gpu.Cuda | Exception:
    """Import CuPy once, even if that fails: a failing import can take a second."""
    try:
        with forks.importing("cupy"):
            return gpu.Cuda()
    except Exception as error:
        return error


def open_backend(index: int | None) -> CudaBackend:
    """Return the back end of a device, or of the current one, once a kernel has loaded on it."""
    version = driver_version()
    if version is None:
        raise NoGpuError("no NVIDIA driver is installed", is_fault=False)
    if any(backend.gpu.forked for backend in _backends.values()):
        raise NoGpuError(FORKED)
    cuda = _cuda()
    if isinstance(cuda, Exception):
        raise _explained(cuda, version)
    is_old_card = False
    try:
        chosen = cuda.default_device() if index is None else index
        with _lock:
            if chosen not in _backends:
                if chosen >= (count := cuda.device_count()):
                    raise NoGpuError(f"this machine's GPUs are numbered 0 to {count - 1}")
                is_old_card = cuda.capability(chosen) < _OLDEST_FOR_CUDA_13
                _backends[chosen] = CudaBackend(gpu.Gpu(chosen))
            return _backends[chosen]
    except (NoGpuError, CaptureError):
        raise
    except Exception as error:
        raise _explained(error, version, is_old_card) from error


def after_fork() -> None:
    for backend in _backends.values():
        backend.gpu.forked = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=after_fork)
