"""gpugauss.jax beside jax.random, each inside jit. For one core, run it under `taskset -c 0`."""

import functools
import importlib
import subprocess
import sys
from collections.abc import Callable, Iterator
from typing import Any

from bench import installed, memory, peers
from bench.harness import Limit, Race, Setup
from bench.installed import Absent, library
from gpugauss._cli.timing import Call

Program = Callable[[Any, Any], Any]  # of the module that draws, and a key


def _fill(count: int, dtype: str = "float32") -> Program:
    return lambda random, key: random.normal(key, (count,), dtype)


def _truncated(count: int) -> Program:
    return lambda random, key: random.truncated_normal(key, -2, 2, (count,), "float32")


def _scan(steps: int, count: int) -> Program:
    """The keys are split beforehand, which is faster for both than a split at each step."""
    jax = library("jax")

    def program(random: Any, key: Any) -> Any:
        def step(x: Any, key: Any) -> tuple[Any, None]:
            return 0.99 * x + 0.1 * random.normal(key, (count,), "float32"), None

        return jax.lax.scan(step, jax.numpy.zeros(count, "float32"), jax.random.split(key, steps))[
            0
        ]

    return program


def _vmap(keys: int, count: int) -> Program:
    jax = library("jax")
    return lambda random, key: jax.vmap(functools.partial(_fill(count), random))(
        jax.random.split(key, keys)
    )


def _call(device: str, program: Callable[[Any, Any], Any]) -> Call:
    """On a CPU each call is waited for, so that rounds in turn do not overlap."""
    call = peers.JaxCall(device, program)
    return call if device == "cuda" else lambda: (call(), call.wait())  # type: ignore[func-returns-value]


def _race(name: str, device: str, samples: int, program: Program, least: float) -> Race:
    ours = _call(device, lambda _, key: program(importlib.import_module("gpugauss.jax"), key))
    rivals = {"JAX": functools.partial(_call, device, program)}
    return Race(f"in JAX, {name}", device, samples, ours, rivals, {"JAX": least})


def _beyond_the_output(call: str, count: int) -> float:
    """Return the resident MiB that running a compiled draw adds, less those of its result."""
    idle = (
        "import os; os.environ['JAX_PLATFORMS'] = 'cpu'; import jax, gpugauss.jax as gj;"
        f"key = jax.random.key(1); draw = jax.jit(lambda key, n: gj.{call}, static_argnums=1);"
        f"draw(key, 4096).block_until_ready(); run = draw.lower(key, {count}).compile();"
        "open('/proc/self/clear_refs', 'w').write('5');"
        "peak = lambda: int(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]);"
        "before = peak(); run(key).block_until_ready(); print(peak() - before)"
    )
    grown = subprocess.run([sys.executable, "-c", idle], capture_output=True, check=True).stdout
    return max(int(grown) / 1024 - 4 * count / memory.MIB, 0)


def cases(setup: Setup) -> Iterator[Race | Limit]:
    for device in setup.devices():
        try:
            installed.jax_on(device)
        except Absent:
            continue
        on_cpu, rows = device == "cpu", 16 if setup.shrink else 1000
        for full in (1 << 20, 1 << 24) if on_cpu else (1 << 28,):
            name, count = f"2^{full.bit_length() - 1} float32", setup.size(full)
            yield _race(name, device, count, _fill(count), 8 if on_cpu else 4)
        small = 4 if on_cpu else 1
        yield _race("a scan of 1,000 a step", device, rows * 1000, _scan(rows, 1000), small)
        yield _race("a vmap of 1,000 keys by 256", device, rows * 256, _vmap(rows, 256), small)
        yield _race("16 values", device, 16, _fill(16), 0.8)
        count = setup.size(1 << 20 if on_cpu else 1 << 28)
        for dtype in "float64", "bfloat16":
            yield _race(dtype, device, count, _fill(count, dtype), 1)
        yield _race("truncated to ±2σ", device, count, _truncated(count), 1)
        for call in ("normal(key, n)", "truncated_normal(key, -2, 2, n)") * on_cpu:
            measure = functools.partial(_beyond_the_output, call, setup.size(1 << 26))
            name = f"in JAX, {call.partition('(')[0]}: memory beyond the output"
            yield Limit(name, device, measure, 1, "MiB")
