"""Transforming standard samples to other distributions, in the precision of the samples.

Parameters broadcast against the samples.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from gpugauss._util import dtypes
from gpugauss._util.docstrings import documented
from gpugauss._util.dtypes import HostArray
from gpugauss.reference._rounding import uniform_ends

# A factor with at most this many rows and columns is applied by summing in a fixed order.
ORDERED_SUM_LIMIT = 16


@documented
def normal(z: HostArray, loc: ArrayLike, scale: ArrayLike) -> HostArray:
    """Shift and scale standard normal samples.

    Parameters
    ----------
    {z}
    loc, scale : float or array_like
        The mean and the standard deviation. They must broadcast to the shape of `z`.

    Returns
    -------
    samples : ndarray
        `loc + scale * z`, in the dtype of `z`.

    Examples
    --------
    >>> gpugauss.reference.normal(np.array([-1.0, 1.0]), 10, 2)
    array([ 8., 12.])
    """
    x: HostArray = z * np.asarray(scale, z.dtype)
    x += np.asarray(loc, z.dtype)
    return x


@documented
def lognormal(z: HostArray, mean: ArrayLike, sigma: ArrayLike) -> HostArray:
    """Transform standard normal samples to a log-normal distribution.

    Parameters
    ----------
    {z}
    mean, sigma : float or array_like
        The mean and the standard deviation of the underlying normal distribution. They must
        broadcast to the shape of `z`.

    Returns
    -------
    samples : ndarray
        `exp(mean + sigma * z)`, in the dtype of `z`.

    Examples
    --------
    >>> gpugauss.reference.lognormal(np.array([0.0, 1.0]), 0, 1).round(4)
    array([1.    , 2.7183])
    """
    x: HostArray = np.exp(normal(z, mean, sigma))
    return x


@documented
def complex_normal(z: HostArray, real: ArrayLike, imag: ArrayLike, scale: ArrayLike) -> HostArray:
    """Transform pairs of standard normal samples to complex normal samples.

    Parameters
    ----------
    {z}
        Its last axis must have length 2.
    real, imag : float or array_like
        The real and imaginary parts of the mean.
    scale : float or array_like
        The standard deviation. Each part gets half of the variance.

    Returns
    -------
    samples : ndarray of shape z.shape[:-1]
        `real + 1j * imag + scale * (z[..., 0] + 1j * z[..., 1]) / sqrt(2)`.

    Raises
    ------
    ValueError
        If the last axis of `z` does not have length 2.

    Examples
    --------
    >>> gpugauss.reference.complex_normal(np.array([[1.0, -1.0]]), 0, 0, 2**0.5).round(6)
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


@documented
def uniform(u: HostArray, low: ArrayLike, high: ArrayLike, dtype: object = None) -> HostArray:
    """Transform uniform samples from [0, 1) to [low, high).

    Parameters
    ----------
    u : ndarray of float64 or float32
        Samples in [0, 1). The arithmetic is done in this array's dtype.
    low, high : float or array_like
        The bounds. They must broadcast to the shape of `u`.
    dtype : dtype, optional
        The dtype of the result. The default is that of `u`.

    Returns
    -------
    samples : ndarray
        `low + (high - low) * u`, clamped to the values of `dtype` that lie in [low, high).

    Examples
    --------
    >>> gpugauss.reference.uniform(np.array([0.25]), 2, 6)
    array([3.])
    """
    chosen = dtypes.named(u.dtype if dtype is None else dtype)
    start, end = np.asarray(low, u.dtype), np.asarray(high, u.dtype)
    x: HostArray = np.minimum(normal(u, start, end - start), np.nextafter(end, start))
    if chosen != np.float64:
        minimum, maximum = (limit.astype(u.dtype) for limit in uniform_ends(low, high, chosen))
        np.maximum(np.minimum(x, maximum, out=x), minimum, out=x)
    return x.astype(chosen, copy=False)


@documented
def multivariate_normal(z: HostArray, mean: ArrayLike, factor: ArrayLike) -> HostArray:
    """Transform vectors of standard normal samples to a multivariate normal distribution.

    Parameters
    ----------
    {z}
        Its shape is `(..., k)`.
    mean : array_like of shape (..., d)
        The mean. Its leading axes must broadcast to those of `z`.
    factor : array_like of shape (..., d, k)
        A factor of the covariance. Its leading axes must broadcast to those of `z`.

    Returns
    -------
    samples : ndarray of shape (..., d)
        `mean + factor @ v` for each vector `v` on the last axis of `z`.

    Raises
    ------
    ValueError
        If the shapes do not match.

    Examples
    --------
    >>> z = np.array([[1.0, 1.0]])
    >>> gpugauss.reference.multivariate_normal(z, [0, 10], [[1, 0], [1, 2]])
    array([[ 1., 13.]])
    """
    mean, factor = np.asarray(mean, z.dtype), np.asarray(factor, z.dtype)
    if not 2 <= factor.ndim <= z.ndim + 1 or factor.shape[-2:] != mean.shape[-1:] + z.shape[-1:]:
        raise ValueError(
            f"factor must have shape (..., d, k) to take z of shape (..., k) to a mean of shape"
            f" (..., d), but factor has {factor.shape}, z {z.shape} and mean {mean.shape}"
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
