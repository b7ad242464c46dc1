"""The JAX primitive that fills a row for each seed, and what it becomes on each platform."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.buffer_callback import buffer_callback
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

from gpugauss._backends.cpu.backend import CPU
from gpugauss._distributions.base import Distribution
from gpugauss._util import forks
from gpugauss.jax._fills import Draw

_COMPILED = "gpugauss._backends.cpu.compiled."
_fill = Primitive("gpugauss_fill")


def fill(draw: Draw, seeds: Any, *bounds: Any) -> Any:
    for bound in bounds:  # In shard_map, the result takes its varying axes from the seeds.
        seeds |= jnp.zeros_like(bound, np.uint32, shape=())
    return _fill.bind(seeds, *bounds, draw=draw)


@_fill.def_impl
def _eagerly(*operands: Any, draw: Draw) -> Any:
    with jax.disable_jit(False):
        return _jitted(*operands, draw=draw)


_jitted = jax.jit(_fill.bind, static_argnames="draw")


@_fill.def_abstract_eval
def _result_type(seeds: Any, *_: Any, draw: Draw) -> Any:
    spec = jax.P(*tuple(seeds.sharding.spec)[:-1], *[None] * len(draw.shape))
    shape, sharding = seeds.shape[:-1] + draw.shape, seeds.sharding.update(spec=spec)
    return seeds.update(shape=shape, dtype=draw.dtype, sharding=sharding)


def _batched(operands: Any, axes: Any, *, draw: Draw) -> tuple[Any, int]:
    size = next(x.shape[axis] for x, axis in zip(operands, axes, strict=True) if axis is not None)
    seeds, *bounds = (
        x if axis is None else jnp.moveaxis(x, axis, 0)
        for x, axis in zip(operands, axes, strict=True)
    )
    if axes[0] is None:
        seeds = jnp.broadcast_to(seeds, (size, *seeds.shape))
    for place, (bound, axis) in enumerate(zip(bounds, axes[1:], strict=True)):
        if (own := bound.ndim - len(draw.shape)) > 0:  # It has some batch axes, and needs all.
            if axis is not None:
                bound = jnp.expand_dims(bound, range(own, seeds.ndim - 1))
            bounds[place] = jnp.broadcast_to(bound, seeds.shape[:-1] + draw.row_shape(bound))
    return fill(draw, seeds, *bounds), 0


@functools.cache
def _target(distribution: Distribution) -> str:
    """Register a handler. Its name has our version, so no other version can run an export."""
    version = forks.imported(_COMPILED + "native").VERSION
    name = f"gpugauss_{distribution.transform.compiled}_{distribution.dtype}_{version}"
    name = name.replace(" ", "_")
    address = forks.imported(_COMPILED + "xla").handler(name, distribution)
    jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(address), platform="cpu")
    return name


def _on_cpu(draw: Draw, result: Any, seeds: Any, *bounds: Any) -> Any:
    xla = forks.imported(_COMPILED + "xla") if CPU.engine.name == "numba" else None
    if not (xla and xla.serves(draw.distribution)):
        return buffer_callback(draw.on_cpu, result)(seeds, *bounds)
    if bounds:
        bounds += (xla.layouts(draw.distribution, draw.shape, *map(draw.row_shape, bounds)),)
    return jax.ffi.ffi_call(_target(draw.distribution), result)(seeds, *bounds)


def _on_gpu(draw: Draw, result: Any, *operands: Any) -> Any:
    if draw.dtype == jnp.bfloat16:  # The CUDA array interface has no name for it.
        result = result.update(dtype=np.uint16)
    call = buffer_callback(draw.on_gpu, result, command_buffer_compatible=True)
    return call(*operands).view(draw.dtype)


def _through_host(draw: Draw, result: Any, *operands: Any) -> Any:
    return jax.pure_callback(draw.through_host, result, *operands)


def _lowering(call: Callable[..., Any]) -> Any:
    def lowered(seeds: Any, *bounds: Any, draw: Draw) -> Any:
        result = jax.ShapeDtypeStruct(seeds.shape[:-1] + draw.shape, draw.dtype)
        if math.prod(result.shape) == 0:
            return jnp.zeros(result.shape, result.dtype)
        return call(draw, result, seeds, *bounds)

    return mlir.lower_fun(lowered, multiple_results=False)


batching.primitive_batchers[_fill] = _batched
mlir.register_lowering(_fill, _lowering(_through_host))
mlir.register_lowering(_fill, _lowering(_on_cpu), platform="cpu")
mlir.register_lowering(_fill, _lowering(_on_gpu), platform="cuda")
