"""Whole processes: start-up, and the commands."""

import functools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

import numpy as np

from bench import peers
from bench.harness import Limit, Race, Setup, rng
from bench.scale import anew


def _python(*arguments: str, **environment: str) -> None:
    command = [sys.executable, *arguments]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=os.environ | environment)


def _seconds(setup: Setup, *arguments: str) -> float:
    """Return the median time of a process, with no compiled code on disk."""
    times = []
    for _ in range(1 if setup.shrink else 5):
        with tempfile.TemporaryDirectory() as cache:
            start = time.perf_counter()
            empty = {"CUPY_CACHE_DIR": cache, "NUMBA_CACHE_DIR": cache, "CUDA_CACHE_DISABLE": "1"}
            _python(*arguments, **empty)
            times.append(time.perf_counter() - start)
    return statistics.median(times)


def _first_draw_seconds(setup: Setup, device: str) -> float:
    """Return the median time from the import to the first sample, with compiled code on disk."""
    code = f"""import time; from gpugauss import default_rng; start = time.perf_counter()
default_rng(1, device={device!r}).standard_normal(); print(time.perf_counter() - start)"""
    runs = range(2 if setup.shrink else 6)
    times = [float(subprocess.check_output([sys.executable, "-c", code])) for _ in runs]
    return statistics.median(times[1:])


def _whole_script(device: str, count: int) -> Race:
    ours = f"import gpugauss; gpugauss.default_rng(1, device={device!r}).standard_normal({count})"
    theirs = f"import numpy; numpy.random.default_rng(1).standard_normal({count})"
    rivals = {"a NumPy script": peers.ready(functools.partial(_python, "-c", theirs))}
    call, targets = functools.partial(_python, "-c", ours), {"": 1.5} if device == "cpu" else {}
    return Race("a whole script that draws once", device, count, call, rivals, targets)


def _beside_script(name: str, device: str, count: int, command: str, script: str) -> Race:
    ours = functools.partial(_python, "-m", "gpugauss", *command.split())
    theirs = functools.partial(_python, "-c", f"import sys, numpy as np; {script}")
    return Race(name, device, count, ours, {"a NumPy script": peers.ready(theirs)})


def _readers(setup: Setup) -> Iterator[Race]:
    """The script does less than `check`: one test, on samples that it holds whole."""
    test = "from scipy import stats; stats.kstest(x.ravel(), 'norm')"
    for name, shape, load in (
        ("z.npy", (setup.size(30_000_001),), "np.load({!r})"),
        ("small.txt", (1000,), "np.loadtxt({!r})"),
        ("z.txt", (setup.size(3_000_001),), "np.loadtxt({!r})"),
        ("z.csv", (setup.size(300_001), 10), "np.loadtxt({!r}, delimiter=',')"),
    ):
        path, count = setup.folder / name, int(np.prod(shape))
        rng("cpu").lazy_normal(size=shape).save(path, overwrite=True)
        loaded = f"x = {load.format(str(path))}"
        yield _beside_script(
            f"gpugauss check {path.suffix}", "cpu", count, f"check {path}", f"{loaded}; {test}"
        )
        if path.suffix == ".npy":
            picture = setup.folder / "z.png"
            draw = f"import matplotlib.pyplot as p; p.hist(x, 144); p.savefig({str(picture)!r})"
            yield _beside_script(
                "gpugauss plot .npy",
                "cpu",
                count,
                f"plot {path} -fo {picture}",
                f"{loaded}; {draw}",
            )
        path.unlink()


def _bits(setup: Setup, device: str) -> Race:
    rounds = -(-setup.size(1 << 28) // (1 << 22))
    write = "sys.stdout.buffer.write(bits.random_raw(1 << 22))"
    script = f"bits = np.random.PCG64DXSM(1); [{write} for _ in range({rounds})]"
    command = f"bits --seed 1 --words {rounds << 22} --device {device}"
    return _beside_script("gpugauss bits", device, rounds << 22, command, script)


def cases(setup: Setup) -> Iterator[Race | Limit]:
    timed = functools.partial(functools.partial, _seconds, setup)
    yield Limit("import", "cpu", timed("-c", "from gpugauss import default_rng"), 0.3, "s")
    yield Limit("gpugauss --help", "cpu", timed("-m", "gpugauss", "--help"), 0.4, "s")
    yield from _readers(setup) if setup.cpu else ()
    for device in setup.devices():
        yield _bits(setup, device)
        code = f"import gpugauss; gpugauss.default_rng(1, device={device!r}).standard_normal()"
        most = 1.5 if device == "cuda" else 4
        yield Limit("a process that draws once, empty cache", device, timed("-c", code), most, "s")
        measure = functools.partial(_first_draw_seconds, setup, device)
        yield Limit("first draw, warm cache", device, measure, 1 if device == "cuda" else 0.1, "s")
        yield _whole_script(device, setup.size(30_000_000))

        path = setup.folder / "command.npy"
        for count in 1000, setup.size(50_000_001):
            options = f"sample {count} --seed 1 --device {device} -o".split()
            ours = anew(path, functools.partial(_python, "-m", "gpugauss", *options, str(path)))
            draw = f"numpy.random.default_rng(1).normal(size={count})"
            code = f"import numpy; numpy.save({str(path)!r}, {draw})"
            rivals = {
                "a NumPy script": peers.ready(anew(path, functools.partial(_python, "-c", code)))
            }
            targets = {"": 1.0} if count > 1000 and device == "cpu" else {}
            yield Race("gpugauss sample to .npy", device, count, ours, rivals, targets)
