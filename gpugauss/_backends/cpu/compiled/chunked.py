"""Transforms with array parameters. Samples are made and transformed one small chunk at a time."""

import functools
import math
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpugauss._backends.cpu.compiled import native, recipes
from gpugauss._backends.cpu.compiled.direct import FILL
from gpugauss._backends.cpu.compiled.recipes import CHUNK_BYTES, MAX_PLANES
from gpugauss._backends.job import Job
from gpugauss._distributions.base import Distribution
from gpugauss._distributions.moments import Moments
from gpugauss._sequence.pcg import PcgState
from gpugauss._util.blocks import c_steps, merged
from gpugauss._util.dtypes import Dtype, HostArray, Shape

_VECTOR = 32  # elements. A chunk holds whole vectors.


def _axes(shape: Shape, parameter: Shape, size: int) -> list[tuple[int, ...]]:
    """Return the (extent, step in bytes) of each axis of a broadcast parameter, at least two."""
    steps = [step * (n > 1) for n, step in zip(parameter, c_steps(parameter, size), strict=True)]
    axes = merged(shape, (0,) * (len(shape) - len(steps)) + tuple(steps))
    return axes + [(1, 0)] * (2 - len(axes))


def _period(axes: list[tuple[int, ...]]) -> int:
    """Return the number of elements after which a parameter repeats."""
    end = max((place + 1 for place, (_, step) in enumerate(axes) if step), default=0)
    return math.prod(extent for extent, _ in axes[:end])


@functools.lru_cache(maxsize=256)
def plan_for(
    distribution: Distribution,
    step: tuple[Any, ...],
    size: int,
    may_use_out: bool,
    shape: Shape,
    *shapes: Shape,
) -> bytes:
    """Return the `plan` argument of source/chunks.py, for parameters of `size` bytes per value."""
    layouts = [_axes(shape, parameter, size) for parameter in shapes]
    # A parameter that repeats within a chunk is laid out only once.
    periods = [_period(axes) for axes in layouts]
    sample_bytes = distribution.samples_per_element * distribution.method.dtype.itemsize
    value_bytes = distribution.values_per_element * distribution.dtype.itemsize
    longest = CHUNK_BYTES // max(sample_bytes, value_bytes, size)
    unit = math.lcm(_VECTOR, *(period for period in periods if period * _VECTOR <= longest))
    chunk = longest - longest % (unit if unit <= longest else _VECTOR)
    fields = [FILL.address, native.function(*step).address, chunk]
    fields += [
        distribution.samples_per_element,
        sample_bytes,
        value_bytes,
        may_use_out,
        len(shapes),
    ]
    for period, axes in zip(periods, layouts, strict=True):
        fields += [chunk % period == 0, len(axes), *(number for axis in axes for number in axis)]
    return struct.pack(f"{len(fields)}Q", *fields)


def _run(
    distribution: Distribution,
    step: tuple[Any, ...],
    out: HostArray,
    source: Job | HostArray,
    arrays: Sequence[HostArray],
    given: bytes | int = 0,
) -> None:
    shape, size = source.shape, arrays[0].itemsize if arrays else 4
    may_use_out = bool(arrays) and out.dtype == distribution.method.dtype
    for array in arrays:
        may_use_out = may_use_out and not (array.ndim and np.may_share_memory(array, out))
    plan = plan_for(
        distribution, step, size, may_use_out, shape, *[array.shape for array in arrays]
    )
    start: object = source
    recipe: bytes | int = 0
    first = 0
    if isinstance(source, Job):
        (origin, first, _), method = source.span, distribution.method
        assert isinstance(origin, PcgState)
        start, recipe = origin.packed, recipes.recipe(method, "plain", method.dtype)
    absent = (0,) * (MAX_PLANES - len(arrays))
    native.function("chunks.transform", size).call(
        out, start, first, math.prod(shape), given, recipe, plan, *arrays, *absent
    )


def elementwise(
    name: str,
    distribution: Distribution,
    source: Job | HostArray,
    parameters: Sequence[Any],
    dtype: Dtype,
    out: HostArray,
) -> None:
    """Fill `out` using a function of source/transforms.py, with parameters converted to `dtype`.

    `source` is a job whose samples are one run, or the samples themselves.
    """
    arrays = [np.asarray(parameter, dtype, order="C") for parameter in parameters]
    kinds = distribution.method.dtype, dtype, distribution.dtype
    _run(distribution, ("chunks.elementwise", name, *kinds), out, source, arrays)


def affine(job: Job, out: HostArray) -> None:
    elementwise("affine", job.distribution, job, job.parameters, job.distribution.working, out)


def multivariate(job: Job, out: HostArray) -> None:
    distribution, (moments,) = job.distribution, job.parameters
    assert isinstance(moments, Moments)
    d, k = moments.factor.host.shape
    width = max(1 << (d - 1).bit_length(), 2)
    columns = np.zeros((k + 1, width), distribution.working)
    columns[0, :d], columns[1:, :d] = moments.mean, moments.factor.host.T
    step = "chunks.product", width, distribution.dtype
    _run(distribution, step, out, job, (), struct.pack("2q", d, k) + columns.tobytes())
