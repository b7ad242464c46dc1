"""Putting the stand-in where gpugauss looks for a driver and for CuPy."""

import sys

from gpugauss.cuda import detect, gpu
from tests.standin import cupy

_backends = {}


def install(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.delitem(sys.modules, "cupyx", raising=False)  # It loads lazily, from real CuPy.
    monkeypatch.setattr(detect, "driver_version", lambda: (13, 0))
    monkeypatch.setattr(detect, "_cuda", gpu.Cuda)
    monkeypatch.setattr(detect, "_backends", _backends)
    return cupy
