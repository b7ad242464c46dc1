"""From standard samples to the distributions that users ask for, in the samples' own precision.

Parameters broadcast against the samples.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from gpugauss._util import dtypes
from gpugauss._util.dtypes import HostArray
from gpugauss.reference._rounding import uniform_ends

# Up to so many rows and columns in its factor, a multivariate sample is an ordered sum.
ORDERED_SUM_LIMIT = 16


def normal(z: HostArray, loc: ArrayLike, scale: ArrayLike) -> HostArray:
    """Return loc + scale * z.

    >>> normal(np.array([-1.0, 1.0]), 10, 2)
    array([ 8., 12.])
    """
    x: HostArray = z * np.asarray(scale, z.dtype)
    x += np.asarray(loc, z.dtype)
    return x


def lognormal(z: HostArray, mean: ArrayLike, sigma: ArrayLike) -> HostArray:
    """Return exp(mean + sigma * z).

    >>> lognormal(np.array([0.0]), 0, 1)
    array([1.])
    """
    x: HostArray = np.exp(normal(z, mean, sigma))
    return x


def complex_normal(z: HostArray, real: ArrayLike, imag: ArrayLike, scale: ArrayLike) -> HostArray:
    """Return real + i imag + scale * (z0 + i z1) / sqrt(2), for the pairs on z's last axis.

    >>> complex_normal(np.array([[1.0, -1.0]]), 0, 0, 2**0.5).round(6)
    array([1.-1.j])
    """
    if z.shape[-1:] != (2,):
        raise ValueError(f"z must have pairs on its last axis, not the shape {z.shape}")
    part_scale = np.asarray(scale, z.dtype)[..., None] * math.sqrt(0.5)
    x: HostArray = np.multiply(z, part_scale, order="C").view(np.result_type(z, 1j))[..., 0]
    loc = np.empty(np.broadcast_shapes(np.shape(real), np.shape(imag)), x.dtype)
    loc.real, loc.imag = real, imag
    x += loc
    return x


def uniform(u: HostArray, low: ArrayLike, high: ArrayLike, dtype: object = None) -> HostArray:
    """Return low + (high - low) * u, kept to values of `dtype` (by default u's) in [low, high).

    >>> uniform(np.array([0.25]), 2, 6)
    array([3.])
    """
    chosen = dtypes.named(u.dtype if dtype is None else dtype)
    start, end = np.asarray(low, u.dtype), np.asarray(high, u.dtype)
    x: HostArray = np.minimum(normal(u, start, end - start), np.nextafter(end, start))
    if chosen != np.float64:
        least, greatest = (limit.astype(u.dtype) for limit in uniform_ends(low, high, chosen))
        np.maximum(np.minimum(x, greatest, out=x), least, out=x)
    return x.astype(chosen, copy=False)


def multivariate_normal(z: HostArray, mean: ArrayLike, factor: ArrayLike) -> HostArray:
    """Return mean + factor @ z, for the vectors on z's last axis.

    Means of shape `(..., d)` and factors of shape `(..., d, k)` broadcast to z's other axes.

    >>> multivariate_normal(np.array([[1.0, 1.0]]), [0, 10], [[1, 0], [1, 2]])
    array([[ 1., 13.]])
    """
    mean, factor = np.asarray(mean, z.dtype), np.asarray(factor, z.dtype)
    if not 2 <= factor.ndim <= z.ndim + 1 or factor.shape[-2:] != mean.shape[-1:] + z.shape[-1:]:
        raise ValueError(
            f"a factor of shape {factor.shape} does not take z {z.shape} to mean {mean.shape}"
        )
    x: HostArray
    d, k = factor.shape[-2:]
    if max(d, k) <= ORDERED_SUM_LIMIT:
        # A matrix product rounds differently for different numbers of rows; this sum does not.
        # The vectors' own axes go first, so that NumPy's inner loops are the long ones.
        axes = (-1, *range(z.ndim - 1))
        coordinates = np.ascontiguousarray(z.transpose(axes))
        columns = factor[(None,) * (z.ndim + 1 - factor.ndim)].transpose(-1, -2, *axes[1:])
        total = columns[0] * coordinates[0]
        for j in range(1, k):
            total += columns[j] * coordinates[j]
        if d < 8:  # A later copy of such short vectors would be slow, so put them in C order now.
            x = np.empty((*z.shape[:-1], d), z.dtype)
        else:
            x = total.transpose(*range(1, z.ndim), 0)
        np.add(total, mean[(None,) * (z.ndim - mean.ndim)].transpose(axes), out=x.transpose(axes))
        return x
    if factor.size == d * k:
        x = (z.reshape(-1, k) @ factor.reshape(d, k).T).reshape(*z.shape[:-1], d)
    else:
        x = np.matvec(factor, z)
    result: HostArray = np.add(x, mean, out=x)
    return result
