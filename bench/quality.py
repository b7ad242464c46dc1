"""The speed and the memory of `gpugauss.check`."""

import functools
import time
from collections.abc import Iterator
from typing import Any

import gpugauss
from bench import memory, peers
from bench.harness import Limit, Race, Setup, rng
from bench.installed import library
from gpugauss.timing import Call


@peers.factory
def _kstest(samples: Any) -> Call:
    return functools.partial(library("scipy.stats").kstest, samples, "norm")


def _check_lazy(device: str, count: int) -> None:
    if not (report := gpugauss.check(rng(device).lazy_normal(size=count, dtype="float32"))):
        raise AssertionError(report)


def _seconds(device: str, count: int) -> float:
    _check_lazy(device, 1000)  # compiles the kernels
    start = time.perf_counter()
    _check_lazy(device, count)
    return time.perf_counter() - start


def cases(setup: Setup) -> Iterator[Race | Limit]:
    count = setup.size(10**8)
    samples = rng("cpu").standard_normal(count)
    ours, rivals = functools.partial(gpugauss.check, samples), {"scipy kstest": _kstest(samples)}
    yield Race("check an array", "cpu", count, ours, rivals, {"scipy": 5})
    for count in map(setup.size, (10**8, 10**9)):
        measure = functools.partial(memory.host_peak, functools.partial(_check_lazy, "cpu", count))
        yield Limit(f"host memory to check {count:,}", "cpu", measure, 64, "MiB")
    if not setup.gpu:
        return
    count = setup.size(10**12)
    measure = functools.partial(_seconds, "cuda", count)
    yield Limit(f"draw and check {count:,} in float32", "cuda", measure, 10, "s")
    for count in map(setup.size, (10**9, 10**11)):
        call = functools.partial(_check_lazy, "cuda", count)
        measure = functools.partial(memory.device_peak, call)
        yield Limit(f"device memory to check {count:,}", "cuda", measure, 576, "MiB")
