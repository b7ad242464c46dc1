"""Filling a block by compiled code.

Plain numbers for `loc` and `scale`, noise in place and the centre of a truncated draw are written
straight to a contiguous output. Any other transform is NumPy's, on compiled samples.
"""

import functools
import math
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpugauss._backends.cpu.compiled import bridge, loops, machine, runs
from gpugauss._backends.cpu.compiled.loops import STEP, Variant
from gpugauss._backends.cpu.engine import Engine
from gpugauss._backends.job import Job
from gpugauss._distributions.base import Distribution
from gpugauss._sequence.methods import Method
from gpugauss._util.dtypes import FLOAT16, FLOAT32, Dtype, HostArray
from gpugauss.reference import _truncated

_ONE_RUN = struct.pack("3q", 1, 0, 0)
_NARROWEST_IN_FLOAT32 = 2.0**-5  # In a narrower interval, float32 probabilities are too coarse.


_TRANSFORMS = {  # by a distribution's transform, and whether its first parameter is the output
    ("Identity", False): "plain",
    ("Affine", False): "affine",
    ("ComplexAffine", False): "affine",
    ("Affine", True): "inplace",
    ("SignedAffine", True): "inplace",
    ("Truncated", False): "truncated",
}


@functools.cache
def _recipe(method: Method, transform: str, dtype: Dtype) -> bytes:
    return runs.recipe(Variant(method.name, transform, dtype.name), method, dtype.itemsize)


@np.errstate(over="ignore", invalid="ignore")  # Infinite bounds are ordinary here.
def _centre(
    distribution: Distribution, *parameters: Any
) -> tuple[HostArray, tuple[HostArray, ...]]:
    """Return where the compiled loop serves a truncated draw, and its parameters."""
    loc, scale, low, high = parameters
    interval = _truncated.Interval.of(loc, scale, low, high, distribution.dtype)
    least = _NARROWEST_IN_FLOAT32 if distribution.working == FLOAT32 else _truncated.NARROW_BELOW
    is_served = ~interval.is_narrower(least) & (interval.a < _truncated.TAIL_FROM)
    masses, step = _truncated.masses(interval.a, interval.b), interval.sign * interval.scale
    return is_served, (interval.sign, *masses, interval.loc, step, *interval.ends)


_centre_of_numbers = functools.lru_cache(maxsize=256)(_centre)


class _Direct:
    def __init__(self, recipe: bytes, parameters: Sequence[Any] = ()) -> None:
        self._recipe, self._given = recipe, struct.pack(f"{len(parameters)}d", *parameters)

    def fill(self, job: Job, out: HostArray) -> None:
        (length, lattice), span = job.runs(), job.span
        arguments = self._given, self._recipe
        if net := span.net:
            latest = np.empty(net.dimensions, np.uint64)
            runs.net()(out, net.rows, span.first, length, *arguments, net.dimensions, latest)
            return
        if length == len(lattice) == 1 and span.seeds is None and not job.distribution.method.terms:
            ((count, step),) = lattice
            runs.column()(out, span.pcg.packed, span.first, count, *arguments, step)
            return
        axes = [number for axis in lattice for number in axis]
        counts = math.prod(axes[::2]), len(lattice), span.seeds is not None
        seeds = 0 if span.seeds is None else np.ascontiguousarray(span.seeds.host)
        packed = struct.pack(f"{3 + len(axes)}Q", *counts, *axes)
        runs.fill(out, span.pcg.packed, span.first, length, *arguments, packed, seeds)

    def fill_run(self, out: HostArray | int, state: bytes, first: int, count: int) -> None:
        runs.fill(out, state, first, count, self._given, self._recipe, _ONE_RUN, 0)


@functools.lru_cache(maxsize=1024)
def _direct(
    distribution: Distribution, parameters: tuple[Any, ...], in_place: bool
) -> _Direct | None:
    transform = _TRANSFORMS.get((distribution.transform, in_place))
    if transform is None or (distribution.dtype == FLOAT16 and not machine.CONVERTS_FLOAT16):
        return None
    if transform == "truncated":
        is_served, parameters = _centre_of_numbers(distribution, *parameters)
        if not is_served:
            return None
    if distribution.is_complex:
        real, imaginary, scale = parameters
        if real != imaginary:
            return None
        parameters = real, distribution.working.type(scale) * math.sqrt(0.5)
    return _Direct(_recipe(distribution.method, transform, distribution.value_dtype), parameters)


def _truncated_values(distribution: Distribution, words: HostArray, *parameters: Any) -> HostArray:
    """Give each element the bits that it would get from plain numbers for parameters."""
    are_numbers = all(type(parameter) is float for parameter in parameters)
    is_served, given = (_centre_of_numbers if are_numbers else _centre)(distribution, *parameters)
    if not is_served.any():
        return distribution.reference(words, *parameters)
    steps = -(-words.size // STEP)
    by_step, plane = np.empty((steps, len(given), STEP)), np.zeros((steps, STEP))
    for place, parameter in enumerate(given):
        plane.reshape(-1)[: words.size].reshape(words.shape)[...] = parameter
        by_step[:, place] = plane
    padded = np.empty(plane.size, distribution.working)
    variant = Variant("raw", "varying", padded.dtype.name)
    loops.apply(variant, np.resize(words, plane.size), padded, by_step)
    values = padded[: words.size].reshape(words.shape)
    if (rest := ~np.broadcast_to(is_served, words.shape)).any():
        theirs = (np.broadcast_to(parameter, words.shape)[rest] for parameter in parameters)
        values[rest] = distribution.reference(words[rest], *theirs)
    return values


class CompiledEngine(Engine):
    name, block_bytes = "numba", 900 << 10
    direct = staticmethod(_direct)

    def block_words(self, distribution: Distribution) -> int:
        method = distribution.method
        size = (96 if distribution.transform == "Truncated" else 192) << 10
        samples = size // method.dtype.itemsize
        return min(samples * method.words // method.samples, 1 << 20)

    def samples(self, job: Job) -> HostArray:
        method = job.distribution.method
        samples = np.empty(
            math.prod(job.shape) * job.distribution.samples_per_element, method.dtype
        )
        _Direct(_recipe(method, "plain", method.dtype)).fill(job, samples)
        return samples

    def transform(self, distribution: Distribution) -> Callable[..., HostArray]:
        if distribution.transform == "Truncated":
            return functools.partial(_truncated_values, distribution)
        return bridge.paths if distribution.transform == "Bridge" else distribution.reference
