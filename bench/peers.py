"""Factories of the peers' calls. A GPU peer allocates its result unless it is given memory."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from bench.harness import library
from gpugauss import dtypes
from gpugauss.timing import Call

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
    api, out = library("cupy_backends.cuda.libs.curand"), library("cupy").empty(count + 1, dtype)
    handle = api.createGenerator(getattr(api, f"CURAND_RNG_PSEUDO_{engine}"))
    api.setGeneratorOrdering(handle, _DYNAMIC_ORDERING)
    generate = api.generateNormal if dtype == "float32" else api.generateNormalDouble
    return lambda: generate(handle, out.data.ptr, count + count % 2, 0, 1)  # It takes even counts.


@factory
def generator(module: str, count: int, dtype: str) -> Call:
    """NumPy's or CuPy's `default_rng`."""
    return functools.partial(library(module).random.default_rng(1).standard_normal, count, dtype)


@factory
def cupy_legacy(count: int, dtype: str) -> Call:
    return functools.partial(library("cupy").random.standard_normal, count, dtype)


@factory
def torch_randn(device: str, count: int, dtype: str) -> Call:
    torch = library("torch")
    return functools.partial(torch.randn, count, dtype=getattr(torch, dtype), device=device)


def jax_call(device: str, draw: Callable[[Any, Any], Any]) -> Call:
    """Compile draw(jax.random, key) for the device."""
    jax = library("jax")
    jax.config.update("jax_enable_x64", True)
    key = jax.device_put(jax.random.key(1), jax.devices(device)[0])
    compiled = jax.jit(functools.partial(draw, jax.random))
    return lambda: compiled(key).block_until_ready()


@factory
def jax_normal(device: str, count: int, dtype: str) -> Call:
    return jax_call(device, lambda random, key: random.normal(key, (count,), dtype))


def normal_samplers(device: str, count: int, dtype: str) -> dict[str, Factory]:
    """Return every peer that draws standard normals of this dtype."""
    found = {"PyTorch": torch_randn(device, count, dtype), "JAX": jax_normal(device, count, dtype)}
    if device == "cuda":
        found["memset"] = memset(count * dtypes.named(dtype).itemsize)
    if dtype not in ("float32", "float64"):
        return found
    if device == "cpu":
        return found | {"NumPy": generator("numpy", count, dtype)}
    return found | {
        "cuRAND XORWOW": curand("XORWOW", count, dtype),
        "cuRAND Philox": curand("PHILOX4_32_10", count, dtype),
        "CuPy default_rng": generator("cupy", count, dtype),
        "CuPy legacy": cupy_legacy(count, dtype),
    }
