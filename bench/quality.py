"""The speed and the memory of `gpugauss.check`."""

import functools
import math
import time
from collections.abc import Iterator
from typing import Any

import gpugauss
from bench import memory, peers
from bench.harness import Limit, Race, Setup, rng
from bench.installed import library
from gpugauss._cli.timing import Call
from gpugauss.typing import Size


@peers.factory
def _kstest(samples: Any) -> Call:
    return functools.partial(library("scipy.stats").kstest, samples, "norm")


def _check_lazy(device: str, count: Size) -> None:
    if not (report := gpugauss.check(rng(device).lazy_normal(size=count, dtype="float32"))):
        raise AssertionError(report)


def _seconds(device: str, count: Size) -> float:
    _check_lazy(device, (100, 10))  # compiles the kernels
    start = time.perf_counter()
    _check_lazy(device, count)
    return time.perf_counter() - start


def _one_line(setup: Setup) -> float:
    path = setup.folder / "line.csv"
    rng("cpu").lazy_normal(size=(1, setup.size(4_000_000))).save(path, overwrite=True)
    idle = "import gpugauss._check, gpugauss._cli"
    return memory.growth_beyond(idle, f"assert gpugauss._cli.run(['check', {str(path)!r}]) == 0")


def _dask(setup: Setup) -> float:
    samples = f"dask.array.random.default_rng(1).standard_normal({setup.size(10**8)})"
    idle = "import dask.array, gpugauss._check"
    return memory.growth_beyond(idle, f"assert gpugauss.check({samples})")


def cases(setup: Setup) -> Iterator[Race | Limit]:
    count = setup.size(10**8)
    samples = rng("cpu").standard_normal(count)
    ours, rivals = functools.partial(gpugauss.check, samples), {"scipy kstest": _kstest(samples)}
    yield Race("check an array", "cpu", count, ours, rivals, {"scipy": 5})
    for count in map(setup.size, (10**8, 10**9)):
        measure = functools.partial(memory.host_peak, functools.partial(_check_lazy, "cpu", count))
        yield Limit(f"host memory to check {count:,}", "cpu", measure, 64, "MiB")
    for name, growth in ("one line of 4,000,000", _one_line), ("Dask's 100,000,000", _dask):
        yield Limit(
            f"host memory to check {name}", "cpu", functools.partial(growth, setup), 256, "MiB"
        )
    if not setup.gpu:
        return
    count = setup.size(10**12)
    measure = functools.partial(_seconds, "cuda", count)
    yield Limit(f"draw and check {count:,} in float32", "cuda", measure, 10, "s")
    square = (math.isqrt(count),) * 2
    measure = functools.partial(_seconds, "cuda", square)
    yield Limit(f"the same as {square[0]:,} × {square[1]:,}", "cuda", measure, 10, "s")
    for count in map(setup.size, (10**9, 10**11)):
        call = functools.partial(_check_lazy, "cuda", count)
        measure = functools.partial(memory.device_peak, call)
        yield Limit(f"device memory to check {count:,}", "cuda", measure, 576, "MiB")
