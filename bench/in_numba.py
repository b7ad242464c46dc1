"""Draws in a Numba loop: beside NumPy's Generator on the CPU, and Numba's own normals on a GPU."""

import functools
import importlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from bench import peers
from bench.harness import Race, Setup, rng
from bench.installed import Absent, library
from gpugauss._cli.timing import Call

_STEPS = 1024
_DRAWS: dict[str, Callable[[Any], Any]] = {
    "float64": lambda rng: rng.standard_normal(),
    "float32": lambda rng: rng.standard_normal(dtype=np.float32),
    "a normal and a uniform in turn": lambda rng: rng.standard_normal() + rng.random(),
}


def _loop(draw: Callable[[Any], Any], generator: Any, out: Any) -> Call:
    numba = library("numba")
    one = numba.njit(draw, inline="always")

    def theirs(rng: Any, out: Any) -> None:
        for i in range(len(out)):
            out[i] = one(rng)

    compiled = numba.njit(theirs)
    if not isinstance(generator, np.random.Generator):
        loop = compiled
        compiled = numba.njit(lambda streams, out: loop(streams[0], out))
    return functools.partial(compiled, generator, out)


def _by_particle(out: Any) -> Race:
    def kicks(streams: Any, out: Any) -> None:
        for i in range(len(out)):
            rng = streams[i]
            for axis in range(3):
                out[i, axis] = rng.standard_normal()

    call = functools.partial(library("numba").njit(kicks), rng("cpu").streams(), out)
    fill = functools.partial(np.random.default_rng(1).standard_normal, out=out)
    name, rivals = (
        "in a Numba loop, a stream and three normals",
        {"NumPy's fill": peers.ready(fill)},
    )
    return Race(name, "cpu", out.size, call, rivals, {"NumPy": 1 / 1.5})


def _our_walk(dtype: Any, paths: int, steps: int) -> Call:
    cuda = library("numba.cuda")

    def walk(streams: Any, out: Any) -> None:
        i, x = cuda.grid(1), dtype(0)
        rng = streams[i]
        for _ in range(steps):
            x += rng.standard_normal(dtype=dtype)
        out[i] = x

    arguments = rng("cuda").streams(), cuda.device_array(paths, dtype)
    return functools.partial(cuda.jit(walk)[paths // 256, 256], *arguments)


@peers.factory
def _numbas_walk(dtype: Any, paths: int, steps: int) -> Call:
    cuda, random = library("numba.cuda"), library("numba.cuda.random")
    draw = getattr(random, f"xoroshiro128p_normal_{dtype.__name__}")

    def walk(states: Any, out: Any) -> None:
        i, x = cuda.grid(1), dtype(0)
        for _ in range(steps):
            x += draw(states, i)
        out[i] = x

    arguments = random.create_xoroshiro128p_states(paths, 1), cuda.device_array(paths, dtype)
    return functools.partial(cuda.jit(walk)[paths // 256, 256], *arguments)


def cases(setup: Setup) -> Iterator[Race]:
    try:
        library("numba")
    except Absent:
        return
    importlib.import_module("gpugauss.numba")
    for name, draw in _DRAWS.items() if setup.cpu else ():
        out = np.ones(setup.size(1 << 20))
        rivals = {"NumPy": peers.factory(_loop)(draw, np.random.default_rng(1), out)}
        call = _loop(draw, rng("cpu").streams(), out)
        targets = {"NumPy": 1.2 if name == "float64" else 1}
        yield Race(f"in a Numba loop, {name}", "cpu", out.size, call, rivals, targets)
    if setup.cpu:
        yield _by_particle(np.ones((setup.size(1 << 18), 3)))
    if not (setup.gpu and importlib.util.find_spec("numba_cuda")):
        return
    sizes = setup.size(1 << 20), 16 if setup.shrink else _STEPS
    for dtype in np.float32, np.float64:
        name, rivals = (
            f"in a Numba kernel, {dtype.__name__}",
            {"Numba": _numbas_walk(dtype, *sizes)},
        )
        yield Race(
            name, "cuda", sizes[0] * sizes[1], _our_walk(dtype, *sizes), rivals, {"Numba": 3}
        )
