"""Filling a block with compiled code.

FORMS lists the compiled code for each transform. Any other transform runs in NumPy, on samples from
compiled code.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpugauss._backends.cpu.compiled import bridge, chunked, motion, native, truncated
from gpugauss._backends.cpu.compiled.direct import Direct
from gpugauss._backends.cpu.compiled.recipes import recipe
from gpugauss._backends.cpu.engine import Engine, Filler
from gpugauss._backends.job import Job
from gpugauss._distributions.base import Distribution
from gpugauss._sequence import methods
from gpugauss._sequence.methods import Method
from gpugauss._sequence.pcg import PcgState
from gpugauss._util.dtypes import FLOAT16, FLOAT64, HostArray
from gpugauss.reference._rounding import uniform_ends


def _complex_numbers(
    distribution: Distribution, real: float, imaginary: float, scale: float
) -> Sequence[Any] | None:
    """If the real and imaginary parts have the same mean, each is an ordinary real normal."""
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
    """The compiled code for one transform.

    `numbers` and `values` take the distribution as their first argument.
    """

    loop: str | None  # the function in source/transforms.py for scalar parameters
    # Converts scalar parameters to the loop's, or returns None if the loop cannot handle them.
    numbers: Callable[..., Sequence[Any] | None] = lambda _, *numbers: numbers
    values: Callable[..., HostArray] | None = None  # replaces the reference on arrays of samples
    block_bytes: int = 192 << 10  # of samples passed to `values` at once
    # Fills contiguous memory from one run of samples, whatever the parameters are.
    chunked: Filler | None = None


FORMS = {
    None: Form(None),
    "plain": Form("plain"),
    "affine": Form("affine", chunked=chunked.affine),
    "multivariate": Form(None, chunked=chunked.multivariate),
    "complex affine": Form("affine", _complex_numbers),
    "uniform": Form("uniform", _uniform_numbers),
    "bernoulli": Form("bernoulli", lambda _, p: (math.ceil(p * 2**53),)),
    "exponential": Form("exponential"),
    "integers": Form("integers"),
    "truncated": Form("truncated", truncated.numbers, truncated.values, chunked=truncated.fill),
    "bridge": Form(None, values=bridge.paths, block_bytes=768 << 10),
}


def _form(distribution: Distribution) -> Form:
    if distribution.dtype == FLOAT16 and not native.converts_float16():
        return FORMS[None]
    return FORMS[distribution.transform.compiled]


@functools.lru_cache(maxsize=1024)
def _direct(
    distribution: Distribution, parameters: tuple[Any, ...], in_place: bool
) -> Direct | None:
    if (form := _form(distribution)).loop is None:
        return None
    if (given := form.numbers(distribution, *parameters)) is None:
        return None
    return Direct(recipe(distribution.method, form.loop, distribution.value_dtype, in_place), given)


@functools.lru_cache(maxsize=256)
def _plain(method: Method) -> Direct:
    return Direct(recipe(method, "plain", method.dtype))


class CompiledEngine(Engine):
    name, block_bytes = "numba", 900 << 10
    direct = staticmethod(_direct)
    add_terms = staticmethod(motion.add_terms)

    def __init__(self) -> None:
        # A broken Numba must show now: NumPy cannot take over once compiled values were given.
        _plain(methods.for_normals("box-muller", FLOAT64, None))

    def block_words(self, distribution: Distribution) -> int:
        method = distribution.method
        size = _form(distribution).block_bytes
        samples = size // method.dtype.itemsize
        return min(samples * method.words // method.samples, 1 << 20)

    def chunked(self, job: Job) -> Filler | None:
        is_one_run = type(job.span.origin) is PcgState and not job.runs()[1]
        return _form(job.distribution).chunked if is_one_run else None

    def samples(self, job: Job) -> HostArray:
        method = job.distribution.method
        samples = np.empty(
            math.prod(job.shape) * job.distribution.samples_per_element, method.dtype
        )
        _plain(method).fill(job, samples)
        return samples

    def transform(self, distribution: Distribution) -> Callable[..., HostArray]:
        if values := _form(distribution).values:
            return functools.partial(values, distribution)
        return distribution.transform.reference
