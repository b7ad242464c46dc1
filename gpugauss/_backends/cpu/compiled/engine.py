"""Filling a block by compiled code.

A transform with a loop in FORMS is written straight to a contiguous output, if its parameters are
plain numbers or the output itself. Any other draw is NumPy's transform, on compiled samples.
"""

import functools
import math
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpugauss._backends.cpu.compiled import bridge, machine, motion, runs, truncated
from gpugauss._backends.cpu.compiled.loops import Variant
from gpugauss._backends.cpu.engine import Engine
from gpugauss._backends.job import Job
from gpugauss._distributions.base import Distribution
from gpugauss._sequence.methods import Method
from gpugauss._sequence.net import Net
from gpugauss._sequence.pcg import PcgState
from gpugauss._sequence.span import Picks, Rows
from gpugauss._util.dtypes import FLOAT16, FLOAT64, Dtype, HostArray
from gpugauss.reference._rounding import uniform_ends

_ONE_RUN = struct.pack("3q", 1, 0, 0)


def _complex_numbers(
    distribution: Distribution, real: float, imaginary: float, scale: float
) -> Sequence[Any] | None:
    """If both parts have one mean, each is an ordinary normal."""
    return (real, distribution.working.type(scale) * math.sqrt(0.5)) if real == imaginary else None


def _uniform_numbers(distribution: Distribution, low: float, high: float) -> Sequence[Any]:
    """Return the start, the width and the extreme values, rounded as the reference rounds them."""
    with np.errstate(over="ignore"):
        start, end = np.array([low, high], distribution.working)
        width, last = end - start, np.nextafter(end, start)
    if distribution.dtype == FLOAT64:
        return start, width, -math.inf, last
    minimum, maximum = uniform_ends(low, high, distribution.dtype)
    return start, width, minimum, min(last, maximum)


class Form(NamedTuple):
    """What compiled code has for a transform. Both functions take the distribution first."""

    loop: str | None  # the function of `transforms` that serves plain numbers for parameters
    # Turns those numbers into the loop's parameters, or gives None if the loop cannot serve them.
    numbers: Callable[..., Sequence[Any] | None] = lambda _, *numbers: numbers
    values: Callable[..., HostArray] | None = None  # replaces the reference on arrays of samples
    block_bytes: int = 192 << 10  # of samples that go through that at once


FORMS = {
    None: Form(None),
    "plain": Form("plain"),
    "affine": Form("affine"),
    "complex affine": Form("affine", _complex_numbers),
    "uniform": Form("uniform", _uniform_numbers),
    "bernoulli": Form("bernoulli", lambda _, p: (math.ceil(p * 2**53),)),
    "exponential": Form("exponential"),
    "integers": Form("integers"),
    "truncated": Form("truncated", truncated.numbers, truncated.values, block_bytes=96 << 10),
    "bridge": Form(None, values=bridge.paths, block_bytes=768 << 10),
}


@functools.cache
def _recipe(method: Method, transform: str, dtype: Dtype, in_place: bool = False) -> bytes:
    variant = Variant(method.name, transform, dtype.name, in_place)
    return runs.recipe(variant, method, dtype.itemsize)


class _Direct:
    def __init__(self, recipe: bytes, parameters: Sequence[Any] = ()) -> None:
        self._recipe, self._given = recipe, struct.pack(f"{len(parameters)}d", *parameters)

    def fill(self, job: Job, out: HostArray) -> None:
        (length, lattice), (origin, first, _) = job.runs(), job.span
        arguments = self._given, self._recipe
        if isinstance(origin, Net):
            latest = np.empty(origin.dimensions, np.uint64)
            runs.net()(out, origin.rows, first, length, *arguments, origin.dimensions, latest)
            return
        if isinstance(origin, Picks):
            runs.picked(out, job, origin, *arguments)
            return
        is_batch, seeds = False, None
        if isinstance(origin, Rows):
            is_batch, seeds, origin = True, np.ascontiguousarray(origin.seeds.host), origin.moved
        assert isinstance(origin, PcgState)
        if length == len(lattice) == 1 and not is_batch and not job.distribution.method.terms:
            ((count, step),) = lattice
            runs.column()(out, origin.packed, first, count, *arguments, step)
            return
        axes = [number for axis in lattice for number in axis]
        packed = struct.pack(
            f"{3 + len(axes)}Q", math.prod(axes[::2]), len(lattice), is_batch, *axes
        )
        runs.fill(out, origin.packed, first, length, *arguments, packed, seeds if is_batch else 0)

    def write(
        self, memory: Any, start: tuple[PcgState, int], count: int, _: object, __: object
    ) -> None:
        pcg, first = start
        runs.fill(memory, pcg.packed, first, count, self._given, self._recipe, _ONE_RUN, 0)


@functools.lru_cache(maxsize=1024)
def _direct(
    distribution: Distribution, parameters: tuple[Any, ...], in_place: bool
) -> _Direct | None:
    form = FORMS[distribution.transform.compiled]
    if form.loop is None or (distribution.dtype == FLOAT16 and not machine.CONVERTS_FLOAT16):
        return None
    if (given := form.numbers(distribution, *parameters)) is None:
        return None
    recipe = _recipe(distribution.method, form.loop, distribution.value_dtype, in_place)
    return _Direct(recipe, given)


@functools.lru_cache(maxsize=256)
def _plain(method: Method) -> _Direct:
    return _Direct(_recipe(method, "plain", method.dtype))


class CompiledEngine(Engine):
    name, block_bytes = "numba", 900 << 10
    direct = staticmethod(_direct)
    add_terms = staticmethod(motion.add_terms)

    def block_words(self, distribution: Distribution) -> int:
        method = distribution.method
        size = FORMS[distribution.transform.compiled].block_bytes
        samples = size // method.dtype.itemsize
        return min(samples * method.words // method.samples, 1 << 20)

    def samples(self, job: Job) -> HostArray:
        method = job.distribution.method
        samples = np.empty(
            math.prod(job.shape) * job.distribution.samples_per_element, method.dtype
        )
        _plain(method).fill(job, samples)
        return samples

    def transform(self, distribution: Distribution) -> Callable[..., HostArray]:
        if values := FORMS[distribution.transform.compiled].values:
            return functools.partial(values, distribution)
        return distribution.transform.reference
