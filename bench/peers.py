"""Factories of the peers' calls. A GPU peer allocates its result unless it is given memory."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from bench import installed
from bench.installed import library
from gpugauss._cli.timing import Call
from gpugauss._util import dtypes

Factory = Callable[[], Call]
_DYNAMIC_ORDERING = 104  # cuRAND's fastest; its values depend on the GPU model


def factory(make: Callable[..., Call]) -> Callable[..., Factory]:
    """Turn a function that prepares a call into one that waits to be asked."""
    return lambda *arguments: functools.partial(make, *arguments)


@factory
def ready(call: Call) -> Call:
    return call


@factory
def memset(size: int) -> Call:
    memory = library("cupy").empty(size, np.uint8)
    return functools.partial(memory.data.memset_async, 90, size)


@factory
def curand(engine: str, count: int, dtype: str) -> Call:
    installed.require_curand()
    api, out = library("cupy_backends.cuda.libs.curand"), library("cupy").empty(count + 1, dtype)
    handle = api.createGenerator(getattr(api, f"CURAND_RNG_PSEUDO_{engine}"))
    api.setGeneratorOrdering(handle, _DYNAMIC_ORDERING)
    generate = api.generateNormal if dtype == "float32" else api.generateNormalDouble
    return lambda: generate(handle, out.data.ptr, count + count % 2, 0, 1)  # It takes even counts.


def default_rng(device: str) -> Any:
    """Return NumPy's generator, or CuPy's."""
    return (np.random if device == "cpu" else installed.cupy_random()).default_rng(1)


@factory
def generator(device: str, count: int, dtype: str) -> Call:
    return functools.partial(default_rng(device).standard_normal, count, dtype)


@factory
def cupy_legacy(count: int, dtype: str) -> Call:
    return functools.partial(installed.cupy_random().standard_normal, count, dtype)


@factory
def torch_randn(device: str, count: int, dtype: str) -> Call:
    torch = installed.torch_on(device)
    return functools.partial(torch.randn, count, dtype=getattr(torch, dtype), device=device)


class JaxCall:
    """draw(jax.random, key), compiled. Like the others, a batch of calls is waited for once."""

    def __init__(self, device: str, draw: Callable[[Any, Any], Any]) -> None:
        self._jax, place = installed.jax_on(device)
        self._key = self._jax.device_put(self._jax.random.key(1), place)
        self._compiled = self._jax.jit(functools.partial(draw, self._jax.random))
        self._last = None

    def __call__(self) -> None:
        self._last = None  # Its memory can then serve the next result.
        self._last = self._compiled(self._key)

    def wait(self) -> None:
        self._jax.block_until_ready(self._last)


@factory
def jax_normal(device: str, count: int, dtype: str) -> Call:
    return JaxCall(device, lambda random, key: random.normal(key, (count,), dtype))


def normal_samplers(device: str, count: int, dtype: str) -> dict[str, Factory]:
    """Return every peer that draws standard normals of this dtype."""
    found = {"PyTorch": torch_randn(device, count, dtype), "JAX": jax_normal(device, count, dtype)}
    if device == "cuda":
        found["memset"] = memset(count * dtypes.named(dtype).itemsize)
    if dtype not in ("float32", "float64"):
        return found
    if device == "cpu":
        return found | {"NumPy": generator(device, count, dtype)}
    return found | {
        "cuRAND XORWOW": curand("XORWOW", count, dtype),
        "cuRAND Philox": curand("PHILOX4_32_10", count, dtype),
        "CuPy default_rng": generator(device, count, dtype),
        "CuPy legacy": cupy_legacy(count, dtype),
    }
