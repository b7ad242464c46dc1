"""Handlers for XLA's foreign function interface, which run without Python.

A program may be cached or exported, so it holds no address. Each handler keeps its own.
"""

import ctypes
import math
import sys

import numpy as np

from gpugauss._backends.cpu.compiled import chunked, direct, native
from gpugauss._backends.cpu.compiled.recipes import recipe
from gpugauss._distributions.base import Distribution
from gpugauss._util.dtypes import FLOAT16, HostArray, Shape

# The places of a handler's context. Only a truncated draw has those from INTERVAL on.
HANDLE, FILL, RECIPE, GIVEN, ONE_RUN, PARTS, MADVISE, INTERVAL, TRANSFORM, STEP, WORDS = range(11)


def _address(data: bytes) -> int:
    native.keep(copy := ctypes.create_string_buffer(data))
    return ctypes.addressof(copy)


def _step(distribution: Distribution) -> tuple[object, ...]:
    kinds = distribution.method.dtype, distribution.working, distribution.dtype
    return "chunks.elementwise", "truncated_by_bounds", *kinds


def serves(distribution: Distribution) -> bool:
    return distribution.dtype != FLOAT16 or native.converts_float16()


def handler(name: str, distribution: Distribution) -> int:
    """Return the address of a handler for standard normals, or standard ones that are truncated."""
    method, working = distribution.method, distribution.working
    loop, given, for_bounds = "plain", b"", []
    if distribution.is_complex:
        loop, given = "affine", np.array([0, math.sqrt(0.5)]).tobytes()
    elif distribution.transform.compiled == "truncated":
        loop, given = "truncated", np.array([0, 1], working).tobytes()
        for_bounds = [
            native.function("intervals.of_numbers", distribution.dtype.name).address,
            native.function("chunks.transform", working.itemsize).address,
            native.function(*_step(distribution)).address,
            _address(recipe(method, "plain", method.dtype)),
        ]
    is_linux = sys.platform == "linux"
    context = [
        native.function("xla.handle").address,
        direct.FILL.address,
        _address(recipe(method, loop, distribution.value_dtype)),
        _address(given),
        _address(direct.ONE_RUN),
        distribution.values_per_element,
        ctypes.cast(ctypes.CDLL(None).madvise, ctypes.c_void_p).value if is_linux else 0,
        *for_bounds,
    ]
    entry = native.function("xla.entry", name)
    entry.call(0, _address(np.array(context, np.uint64).tobytes()))
    return entry.address


def layouts(distribution: Distribution, shape: Shape, *bounds: Shape) -> HostArray:
    """Return the bytes of a truncated row's plan of chunks, without its two addresses."""
    size = distribution.working.itemsize
    plan = chunked.plan_for(distribution, _step(distribution), size, False, shape, (), (), *bounds)
    return np.frombuffer(plan[16:], np.uint8)
