"""The values of a dtype that lie within exact bounds."""

import functools
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from gpugauss._util.dtypes import Dtype, HostArray


def rounded_up(x: ArrayLike, dtype: Dtype) -> HostArray:
    """Return the smallest value of `dtype` not below `x`, skipping float32's subnormal range."""
    x = np.asarray(x, np.float64)
    if dtype != np.float64:
        x = np.where(abs(x) < 2.0**-126, (x > 0) * 2.0**-126, x)
    with np.errstate(over="ignore"):
        nearest = x.astype(dtype)
        above = np.nextafter(nearest, np.array(np.inf, dtype))
    return np.where(nearest.astype(np.float64) < x, above, nearest).astype(np.float64)


def rounded_down(x: ArrayLike, dtype: Dtype) -> HostArray:
    return -rounded_up(np.negative(x), dtype)


def _ends(low: ArrayLike, high: ArrayLike, dtype: Dtype) -> tuple[HostArray, HostArray]:
    low, high = np.asarray(low, np.float64), np.asarray(high, np.float64)
    minimum, maximum = rounded_up(low, dtype), rounded_down(np.nextafter(high, -np.inf), dtype)
    return np.where(low == high, -np.inf, minimum), np.where(low == high, np.inf, maximum)


_ends_of_numbers: Callable[..., tuple[HostArray, HostArray]] = functools.lru_cache(256)(_ends)


def uniform_ends(low: ArrayLike, high: ArrayLike, dtype: Dtype) -> tuple[HostArray, HostArray]:
    """Return the smallest and the largest value in [low, high). Equal bounds set no limit."""
    return (_ends_of_numbers if type(low) is type(high) is float else _ends)(low, high, dtype)
