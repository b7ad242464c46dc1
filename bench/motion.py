"""Brownian motion at any time, and noise that is indexed by particle."""

import functools
import importlib.util
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from bench import peers
from bench.harness import Race, Setup, rng
from bench.installed import library, torch_on
from gpugauss._cli.timing import Call
from gpugauss.reference._motion import DEFAULT_LEVELS

INTERVAL, NORMALS = "BrownianInterval", "our plain fill"
REPLAY = "a second pass over one BrownianInterval"


def _solve(make: Callable[[], Any], times: list[Any]) -> Call:
    """Return a call that gets a motion and asks for each step in turn, as a solver does."""

    def call() -> None:
        motion = make()
        for step in itertools.pairwise(times):
            motion(*step)

    return call


@peers.factory
def _interval(device: str, count: int, dtype: str, times: list[Any], is_reused: bool) -> Call:
    torch, torchsde = torch_on(device), library("torchsde")
    options = {"dtype": getattr(torch, dtype), "device": device, "dt": 1 / (len(times) - 1)}
    make = functools.partial(torchsde.BrownianInterval, 0.0, 1.0, (count,), **options)
    return _solve(functools.cache(make) if is_reused else make, times)


def _solves(device: str, dtype: Any, steps: int, count: int) -> Iterator[Race]:
    grids = {"floats": np.linspace(0, 1, steps + 1).tolist()}
    if (
        device == "cpu" and count == 1000 and importlib.util.find_spec("torch")
    ):  # torchsde passes tensors.
        grids["tensors"] = list(library("torch").tensor(grids["floats"], dtype=float))
    for kind, times in grids.items():
        make = functools.partial(rng(device).brownian_motion, 0, 1, count, dtype=dtype)
        rivals = {
            INTERVAL: _interval(device, count, dtype, times, False),
            REPLAY: _interval(device, count, dtype, times, True),
        }
        name = f"{steps:,} steps of {count:,} motions, {dtype}, times as {kind}"
        yield Race(name, device, count * steps, _solve(make, times), rivals, {INTERVAL: 1})


def _large_calls(device: str, dtype: Any, count: int) -> Iterator[Race]:
    """Rates are in the normals that a call needs, so the plain fill is the ceiling."""
    out = rng(device).standard_normal(count, dtype)
    motion = rng(device).brownian_motion(0, 1, count, dtype=dtype)
    steps = itertools.cycle(itertools.pairwise(np.linspace(0.1, 0.9, 801).tolist()))
    fill = functools.partial(rng(device).standard_normal, out=out)
    calls: dict[str, tuple[Call, int]] = {
        "a large step": (lambda: motion(*next(steps), out=out), DEFAULT_LEVELS + 1),
        "a large W(t1)": (lambda: motion(1, out=out), 1),
    }
    for name, (call, terms) in calls.items():
        rivals = {NORMALS: peers.ready(lambda n=terms: [fill() for _ in range(n)])}
        yield Race(f"{name}, {dtype}", device, terms * count, call, rivals, {NORMALS: 1 / 1.3})


@peers.factory
def _draw_and_take(device: str, ids: Any) -> Call:
    generator = peers.default_rng(device)
    return lambda: generator.standard_normal((len(ids), 3), "float32").take(ids, axis=0)


def _particles(device: str, count: int) -> Race:
    noise = rng(device).lazy_normal(size=(10**9, count, 3), dtype="float32")
    xp = np if device == "cpu" else library("cupy")
    ids = xp.asarray(np.random.default_rng(1).permutation(count))
    rivals = {"a draw, then take": _draw_and_take(device, ids)}
    return Race("noise[step, ids]", device, 3 * count, lambda: noise[10**6, ids], rivals)


def cases(setup: Setup) -> Iterator[Race]:
    for device in setup.devices():
        for dtype in "float32", "float64":
            yield from _solves(device, dtype, 10 if setup.shrink else 1000, 1000)
            yield from _solves(device, dtype, 10 if setup.shrink else 200, setup.size(16_384))
            yield from _large_calls(
                device, dtype, setup.size(1 << (26 if device == "cuda" else 21))
            )
        yield _particles(device, setup.size(1 << 20))
