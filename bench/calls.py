"""The host's time for a small call, as a multiple of the least that CuPy allows.

The targets are for launches that do nothing, as on the software GPU with SOFTGPU_IDLE=1. On a card
the driver's time is in both terms, so the ratios are nearer 1.
"""

import contextlib
import functools
import timeit
from collections.abc import Iterator

import numpy as np

from bench.harness import Limit, Setup, rng
from bench.installed import Absent, library, torch_on
from gpugauss._backends import devices
from gpugauss._cli.timing import Call

COUNT = 1024


def _bare() -> Call:
    cupy = library("cupy")
    kernel = cupy.RawKernel('extern "C" __global__ void bare(float* x) {}', "bare")
    return lambda: kernel((1,), (256,), (cupy.empty(COUNT, np.float32),))


def _times_bare(setup: Setup, call: Call) -> float:
    """Compare the best of many alternating runs, each too short to fill the launch queue."""
    calls, best = (call, _bare()), [float("inf")] * 2
    for _ in range(2 if setup.shrink else 100):
        for place, timed in enumerate(calls):
            devices.backend("cuda").wait()
            best[place] = min(best[place], timeit.timeit(timed, number=200))
    return best[0] / best[1]


def cases(setup: Setup) -> Iterator[Limit]:
    if not setup.gpu:
        return
    generator = rng("cuda")
    x = generator.standard_normal(COUNT, "float32")
    calls: list[tuple[str, Call, float]] = [
        ("a new array", lambda: generator.standard_normal(COUNT, "float32"), 1.3),
        ("into out", lambda: generator.standard_normal(out=x), 1.3),
        ("noise in place", lambda: generator.normal(x, 0.1, out=x), 3),
    ]
    with contextlib.suppress(Absent):
        tensor = torch_on("cuda").empty(COUNT, device="cuda")
        calls.append(("into a tensor", lambda: generator.standard_normal(out=tensor), 1.3))
    for name, call, most in calls:
        measure = functools.partial(_times_bare, setup, call)
        yield Limit(f"host time, {COUNT:,} values, {name}", "cuda", measure, most, "× a bare call")
