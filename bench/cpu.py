"""The compiled CPU path, beside MKL and NumPy. Its targets are for one core with AVX-512."""

import ctypes
import functools
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import numpy as np

from bench import fills, peers
from bench.harness import Race, Setup, rng
from bench.installed import Absent, torch_on
from gpugauss._cli.timing import Call
from gpugauss._util import threads
from gpugauss.typing import Array

# MKL's three fastest engines, and its two fastest methods, as mkl_vsl_defines.h numbers them.
_ENGINES = {"MCG59": 4 << 20, "SFMT19937": 13 << 20, "ARS5": 15 << 20}
_METHODS = {"Box-Muller": 1, "inverse CDF": 2}
_SEQUENTIAL = 1
ONE_CORE = "one core of ours"


@peers.factory
def _mkl(engine: int, method: int, out: Array) -> Call:
    if not (found := sorted(Path(sys.prefix).glob("lib/libmkl_rt.so*"))):
        raise Absent("MKL is not installed; the extra 'bench' has it")
    mkl, stream = ctypes.CDLL(str(found[0])), ctypes.c_void_p()
    mkl.MKL_Set_Threading_Layer(_SEQUENTIAL)
    real = ctypes.c_float if out.dtype == np.float32 else ctypes.c_double
    draw = mkl.vsRngGaussian if out.dtype == np.float32 else mkl.vdRngGaussian
    arguments = method, stream, out.size, ctypes.c_void_p(out.ctypes.data), real(0), real(1)
    out[:] = 0
    if mkl.vslNewStream(ctypes.byref(stream), engine, 1) or draw(*arguments) or out.std() < 0.9:
        raise RuntimeError("MKL drew no normals")
    return functools.partial(draw, *arguments)


def _rivals(out: Array) -> dict[str, peers.Factory]:
    numpys = functools.partial(np.random.default_rng(1).standard_normal, dtype=out.dtype, out=out)
    return {"NumPy": peers.ready(numpys)} | {
        f"MKL {engine} {method}": _mkl(_ENGINES[engine], _METHODS[method], out)
        for engine in _ENGINES
        for method in _METHODS
    }


@peers.factory
def _torch_normal(count: int) -> Call:
    return functools.partial(torch_on("cpu").normal, 1.5, 0.3, (count,))


@peers.factory
def _on_one_core(call: Call) -> Call:
    return mock.patch.dict(os.environ, OMP_NUM_THREADS="1")(call)


def cases(setup: Setup) -> Iterator[Race]:
    if not setup.cpu:
        return
    count, generator = setup.size(1 << 22), rng("cpu")
    for name, dtype, method, targets in (
        ("float32", "float32", "box-muller", {"MKL": 2, "NumPy": 15}),
        ("float64", "float64", "box-muller", {"MKL": 1.5, "NumPy": 8}),
        ("inverse CDF, float32", "float32", "inverse-cdf", {"MKL": 1, "NumPy": 7}),
    ):
        out = np.ones(count, dtype)
        call = functools.partial(fills.plain("cpu", count).func, out=out, method=method)
        yield Race(f"{name}, into out", "cpu", count, call, _rivals(out), targets)

    count = fills.full_size(setup, "cpu")
    call = functools.partial(generator.normal, 1.5, 0.3, count, dtype="float32")
    rivals = {"PyTorch": _torch_normal(count)}
    yield Race("loc and scale, beside PyTorch", "cpu", count, call, rivals, {"PyTorch": 4})
    for name in "standard_normal", "normal", "random":
        rivals = {"NumPy": peers.ready(getattr(np.random.default_rng(1), name))}
        yield Race(f"one scalar, {name}", "cpu", 1, getattr(generator, name), rivals, {"": 1 / 3})
    if (cores := threads.cores()) > 1:
        call = functools.partial(generator.standard_normal, out=np.ones(count, np.float32))
        rivals = {ONE_CORE: _on_one_core(call)}
        yield Race(f"float32 on {cores} cores", "cpu", count, call, rivals, {ONE_CORE: 0.9 * cores})
