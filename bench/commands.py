"""Whole processes: start-up, and the commands."""

import functools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

from bench import peers
from bench.harness import Limit, Race, Setup
from bench.scale import anew


def _python(*arguments: str, **environment: str) -> None:
    command = [sys.executable, *arguments]
    subprocess.run(command, check=True, capture_output=True, env=os.environ | environment)


def _seconds(setup: Setup, *arguments: str) -> float:
    """Return the median time of a process whose kernel cache is empty."""
    times = []
    for _ in range(1 if setup.shrink else 5):
        with tempfile.TemporaryDirectory() as cache:
            start = time.perf_counter()
            _python(*arguments, CUPY_CACHE_DIR=cache, CUDA_CACHE_DISABLE="1")
            times.append(time.perf_counter() - start)
    return statistics.median(times)


def cases(setup: Setup) -> Iterator[Race | Limit]:
    timed = functools.partial(functools.partial, _seconds, setup)
    yield Limit("import", "cpu", timed("-c", "from gpugauss import default_rng"), 0.3, "s")
    yield Limit("gpugauss --help", "cpu", timed("-m", "gpugauss", "--help"), 0.4, "s")
    for device in setup.devices():
        code = f"import gpugauss; gpugauss.default_rng(1, device={device!r}).standard_normal()"
        yield Limit("first draw, empty kernel cache", device, timed("-c", code), 1.5, "s")

        path = setup.folder / "command.npy"
        for count in 1000, setup.size(50_000_001):
            options = f"sample {count} --seed 1 --device {device} -o".split()
            ours = anew(path, functools.partial(_python, "-m", "gpugauss", *options, str(path)))
            draw = f"numpy.random.default_rng(1).normal(size={count})"
            code = f"import numpy; numpy.save({str(path)!r}, {draw})"
            rivals = {
                "a NumPy script": peers.ready(anew(path, functools.partial(_python, "-c", code)))
            }
            yield Race("gpugauss sample to .npy", device, count, ours, rivals)
