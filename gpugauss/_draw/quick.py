"""What the shortcuts for the commonest draws share. Steps of Python are what bound a small call.

They fill a new or contiguous array, with plain numbers for parameters, or with `loc` in place.
Whatever else goes to the general path before anything is done, which serves it or names the fault.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

from gpugauss._backends.protocol import Backend
from gpugauss._distributions.base import Distribution, Factory
from gpugauss._draw import arguments
from gpugauss._util.dtypes import Shape

MOST_SAMPLES = 1 << 32  # Beyond this, the general path checks that the size can be addressed.
# Fills an address with a count of values, from the `first`-th sample after a packed PCG state.
Writer = Callable[[int, bytes, int, int], object]

are_ints = frozenset((int,)).issuperset


@functools.lru_cache(maxsize=4096, typed=True)
def request(
    make: Factory, size: object, dtype: object, *options: object
) -> tuple[Distribution, Shape, int]:
    """Return the distribution, the shape, and the count of samples, or 0 to decline."""
    distribution, shape = make(dtype, *options), arguments.checked_shape(size)
    count = math.prod(shape) * distribution.samples_per_element
    return distribution, shape, count if count <= MOST_SAMPLES else 0


def numbers(
    distribution: Distribution, given: tuple[Any, ...], in_place: bool, backend: Backend
) -> tuple[float, ...] | None:
    """Return the checked parameters, with 0 for a `loc` in place, or None to decline."""
    if in_place:
        if distribution.transform not in ("Affine", "SignedAffine"):
            return None
        given = 0.0, given[1]
    if distribution.is_complex or not arguments.are_plain(map(type, given)):
        return None
    return arguments.checked_numbers(distribution, given, backend)[0]
