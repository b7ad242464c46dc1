"""Choosing a back end for "auto", "cpu", "cuda" or "cuda:N"."""

import functools
import re
import warnings

from gpugauss._backends.cpu.backend import CPU
from gpugauss._backends.cuda import detect
from gpugauss._backends.cuda.graphs import CaptureError
from gpugauss._backends.protocol import Backend
from gpugauss.typing import Device


@functools.cache
def _warn_once(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=6)


def named(request: Device) -> str:
    """Return a caller's device as text, which is how pickles hold it."""
    if type(request) is str and request in ("auto", "cpu", "cuda"):
        return request
    if type(request).__module__ == "torch" and type(request).__name__ == "device":
        request = "cpu" if str(request).startswith("cpu") else str(request)
    if not isinstance(request, str) or not re.fullmatch("auto|cpu|cuda(:[0-9]{1,9})?", request):
        raise ValueError(f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N', not {request!r}")
    return request


def backend(request: str) -> Backend:
    request = named(request)
    if request == "cpu":
        return CPU
    try:
        return detect.open_backend(int(request[5:]) if ":" in request else None)
    except detect.NoGpuError as error:
        if request != "auto":
            raise RuntimeError(f"device {request!r} cannot be used: {error}") from None
        if error.is_fault:
            _warn_once(f"gpugauss is using the CPU: {error}")
        return CPU


def backend_or_cpu(request: str) -> Backend:
    """Return the back end for a pickle, which must open on any machine."""
    try:
        return backend(request)
    except CaptureError:
        raise
    except RuntimeError as error:
        warnings.warn(f"{error}; continuing on the CPU", RuntimeWarning, stacklevel=3)
        return CPU
