"""Plain draws, on the GPU and the CPU."""

import functools
from collections.abc import Iterator
from typing import Any

import gpugauss
from bench import memory, peers
from bench.harness import Limit, Race, Setup, rng
from gpugauss._backends import devices
from gpugauss._cli import timing
from gpugauss._cli.timing import Call
from gpugauss._util import threads

_GPU_TARGETS = {
    "float32": {"PyTorch": 2.2, "cuRAND": 1.5},
    "float64": {"PyTorch": 2.3, "cuRAND": 2.1},
    "float16": {"PyTorch": 2.3},
    "bfloat16": {"PyTorch": 3.0},
}
_GPU_GOALS = {"float32": [("memset", 0.97, "burst"), ("PyTorch", 2.3, "sustained")]}
_CPU_TARGETS = {"float16": {"PyTorch": 4.0}, "bfloat16": {"PyTorch": 4.0}}
_SIZES = {
    "cuda": (1, 1024, 30_011, 1 << 20, 12_345_679, 300_000_007, 1 << 32),
    "cpu": (1, 1024, 30_011, 1_000_003, 100_000_007),
}
PLAIN = "our plain fill"


def full_size(setup: Setup, device: str) -> int:
    return setup.size(1 << 30 if device == "cuda" else 1 << 24)


def plain(device: str, count: int, dtype: str = "float32") -> functools.partial[Any]:
    return functools.partial(rng(device).standard_normal, count, dtype)


def beside_plain(
    name: str, device: str, count: int, ours: Call, share: float, on_cpu: float = 0
) -> Race:
    """Return a race with our own float32 fill. A share of its rate is the target on each device."""
    least = share if device == "cuda" else on_cpu
    targets = {PLAIN: least} if least else {}
    return Race(name, device, count, ours, {PLAIN: peers.ready(plain(device, count))}, targets)


@peers.factory
def _summed_uniforms(device: str, count: int) -> Call:
    generator = peers.default_rng(device)
    rows = min(count, 1 << 24)  # The table of uniforms is twelve times the result.
    return lambda: [
        generator.random((12, rows), "float32").sum(0) - 6 for _ in range(count // rows)
    ]


def _variants(device: str, count: int) -> Iterator[Race]:
    odd = rng(device)
    odd.standard_normal(1, "float32")
    call = functools.partial(odd.standard_normal, count, "float32")
    yield beside_plain("odd start", device, count, call, 0.8)
    out = rng(device).standard_normal(count + 1, "float32")[1:]
    call = functools.partial(rng(device).standard_normal, out=out)
    yield beside_plain("misaligned out", device, count, call, 0.8)
    call = functools.partial(rng(device).normal, 1.5, 0.3, count, dtype="float32")
    yield beside_plain("loc and scale", device, count, call, 0.95)

    on_gpu = device == "cuda"
    call = functools.partial(plain(device, count), method="inverse-cdf")
    rivals = {"JAX": peers.jax_normal(device, count, "float32")}
    yield Race("inverse CDF, float32", device, count, call, rivals, {"JAX": 2.5} if on_gpu else {})
    call = functools.partial(plain(device, count), method="clt")
    rivals = {"summed uniforms": _summed_uniforms(device, count)}
    yield Race("CLT, 12 terms", device, count, call, rivals, {"summed": 25} if on_gpu else {})


def _first_draw_microseconds(device: str) -> float:
    def call() -> object:
        return gpugauss.default_rng(7, device=device).standard_normal(1024, "float32")

    return timing.burst(call, devices.backend(device).wait, 0) * 1e6


def cases(setup: Setup) -> Iterator[Race | Limit]:
    for device in setup.devices():
        count, on_gpu = full_size(setup, device), device == "cuda"
        for dtype in _GPU_TARGETS:
            rivals = peers.normal_samplers(device, count, dtype)
            targets = (_GPU_TARGETS if on_gpu else _CPU_TARGETS).get(dtype, {})
            goals = _GPU_GOALS.get(dtype, []) if on_gpu else []
            call = plain(device, count, dtype)
            yield Race(dtype, device, count, call, rivals, targets, goals=goals, is_sustained=True)
        for size in map(setup.size, _SIZES[device]):
            rivals = peers.normal_samplers(device, size, "float32")
            targets = dict.fromkeys(["PyTorch", "NumPy"][: 2 - on_gpu] if size >= 1024 else [], 1.0)
            yield Race("float32", device, size, plain(device, size), rivals, targets)
        yield from _variants(device, count)

        measure = functools.partial(_first_draw_microseconds, device)
        yield Limit("new generator and first draw", device, measure, 100, "µs")
        peak = memory.device_peak if on_gpu else memory.host_peak
        measure = functools.partial(peak, plain(device, count), 4 * count)
        most = 1 if on_gpu else threads.cores()
        yield Limit("memory beyond the output", device, measure, most, "MiB")
