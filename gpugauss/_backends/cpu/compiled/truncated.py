"""Truncated normals: compiled code serves the centre, and the reference the tails."""

import functools
from typing import Any

import numpy as np

from gpugauss._backends.cpu.compiled import loops
from gpugauss._backends.cpu.compiled.loops import STEP, Variant
from gpugauss._distributions.base import Distribution
from gpugauss._util.dtypes import FLOAT32, HostArray
from gpugauss.reference import _truncated

_NARROWEST_IN_FLOAT32 = 2.0**-5  # In a narrower interval, float32 probabilities are too coarse.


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


def numbers(distribution: Distribution, *parameters: float) -> tuple[Any, ...] | None:
    is_served, given = _centre_of_numbers(distribution, *parameters)
    return given if is_served else None


def values(distribution: Distribution, words: HostArray, *parameters: Any) -> HostArray:
    """Give each element the bits that it would get from plain numbers for parameters."""
    are_numbers = all(type(parameter) is float for parameter in parameters)
    is_served, given = (_centre_of_numbers if are_numbers else _centre)(distribution, *parameters)
    if not is_served.any():
        return distribution.transform.reference(words, *parameters)
    steps = -(-words.size // STEP)
    by_step, plane = np.empty((steps, len(given), STEP)), np.zeros((steps, STEP))
    for place, parameter in enumerate(given):
        plane.reshape(-1)[: words.size].reshape(words.shape)[...] = parameter
        by_step[:, place] = plane
    padded = np.empty(plane.size, distribution.working)
    variant = Variant("raw", "truncated", padded.dtype.name, varies=True)
    loops.apply(variant, np.resize(words, plane.size), padded, by_step)
    result = padded[: words.size].reshape(words.shape)
    if (rest := ~np.broadcast_to(is_served, words.shape)).any():
        theirs = (np.broadcast_to(parameter, words.shape)[rest] for parameter in parameters)
        result[rest] = distribution.transform.reference(words[rest], *theirs)
    return result
