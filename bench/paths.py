"""Sobol normals and Brownian paths."""

import functools
import itertools
import runpy
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy import special, stats

import gpugauss
from bench import assets, installed, memory, peers
from bench.harness import MEMSET, Limit, Race, Setup, rng
from bench.installed import library, torch_on
from gpugauss._cli.timing import Call

SOBOL = "our Sobol normals"


@peers.factory
def _scipy(points: int, d: int) -> Call:
    engine = stats.qmc.Sobol(d)
    return lambda: special.ndtri(engine.reset().random(points))


@peers.factory
def _torch(points: int, d: int) -> Call:
    engine = torch_on("cpu").quasirandom.SobolEngine(d, scramble=True, seed=1)
    return lambda: engine.reset().draw(points).mul_(2).sub_(1).erfinv_().mul_(2**0.5)


@peers.factory
def _curand(points: int, d: int) -> Call:
    installed.require_curand()
    api, out = library("cupy_backends.cuda.libs.curand"), library("cupy").empty(points * d, "f4")
    handle = api.createGenerator(api.CURAND_RNG_QUASI_SCRAMBLED_SOBOL32)
    installed.set_curand_dimensions(handle, d)
    return lambda: api.generateNormal(handle, out.data.ptr, out.size, 0, 1)


@peers.factory
def _summed(device: str, paths: int, times: Any, dtype: str) -> Call:
    generator, xp = peers.default_rng(device), np if device == "cpu" else library("cupy")
    roots = xp.asarray(np.sqrt(np.diff(times, prepend=0)), dtype)

    def call() -> Any:
        z = generator.standard_normal((paths, len(times)), dtype)
        z *= roots
        return z.cumsum(axis=1, out=z)

    return call


@peers.factory
def _torch_summed(device: str, paths: int, times: Any, dtype: str) -> Call:
    torch = torch_on(device)
    roots = torch.tensor(np.sqrt(np.diff(times, prepend=0)).astype(dtype), device=device)
    options = {"dtype": roots.dtype, "device": device}
    return lambda: torch.randn(paths, len(times), **options).mul_(roots).cumsum_(1)


def _normals(device: str, count: int, d: int, dtype: Any) -> Call:
    sobol, points = gpugauss.Sobol(d, 1, device=device), count // d
    return lambda: (sobol.standard_normal(points, dtype), sobol.advance(-points))


def _sobol_races(device: str, count: int) -> Iterator[Race]:
    for d in 256, 3, 10_000:
        points = 1 << max((count // d).bit_length() - 1, 0)
        for dtype in ("float32", "float64")[: 1 + (device == "cpu")]:
            rivals = {"cuRAND": _curand(points, d), MEMSET: peers.memset(4 * points * d)}
            targets = {"cuRAND": 1.5}
            if device == "cpu":
                name, peer = ("PyTorch", _torch) if dtype == "float32" else ("SciPy", _scipy)
                rivals, targets = {name: peer(points, d)}, {name: 5} if d == 256 else {}
            call = _normals(device, points * d, d, dtype)
            yield Race(
                f"Sobol normals, {d:,} dimensions, {dtype}",
                device,
                points * d,
                call,
                rivals,
                targets,
            )


def _error_share() -> float:
    found = runpy.run_path(str(Path(__file__).parents[1] / "examples/asian.py"))["estimates"](
        2**14, 1
    )
    return float(np.std(found["Sobol"]) / np.std(found["plain"]))


def cases(setup: Setup) -> Iterator[Race | Limit]:
    for device in setup.devices():
        on_gpu = device == "cuda"
        count = setup.size(1 << 28 if on_gpu else 1 << 22)
        yield from _sobol_races(device, count)
        dtype: Any
        for steps, dtype in itertools.product((64, 1024), ("float32", "float64")):
            times, paths = np.linspace(0, 1, steps + 1)[1:] ** 2, count // steps
            name = f"paths of {steps:,} steps, {dtype}"
            call = functools.partial(rng(device).brownian_paths, times, paths, dtype=dtype)
            rivals = {
                f"cumsum in {'CuPy' if on_gpu else 'NumPy'}": _summed(device, paths, times, dtype),
                "cumsum in PyTorch": _torch_summed(device, paths, times, dtype),
            }
            yield Race(name, device, count, call, rivals, {"cumsum": 2})
            sobol = gpugauss.Sobol(steps, 1, device=device)
            call = functools.partial(sobol.brownian_paths, times, paths, dtype=dtype)
            rivals = {SOBOL: peers.ready(_normals(device, count, steps, dtype))}
            yield Race(f"Sobol {name}", device, count, call, rivals, {SOBOL: 1 / 3})
        peak = functools.partial(
            memory.device_peak if on_gpu else memory.host_peak, call, 8 * count
        )
        yield Limit(f"Sobol {name}: memory beyond the output", device, peak, 256, "MiB")
    yield from assets.cases(setup)
    if not setup.shrink:
        name = "an Asian call: Sobol's error, against plain paths'"
        yield Limit(name, setup.devices()[0], _error_share, 1 / 40, "×")
