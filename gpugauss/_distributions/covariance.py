"""The factor D R^(1/2) of a covariance: the standard deviations times the symmetric square root of
the correlation matrix.

That root is unique for singular matrices too, and a variable's scale changes no other variable.
A Cholesky factor needs a pivot threshold there, and is far off on smooth kernels.

A posterior is a difference of much larger numbers, so a variance in it can be nothing but rounding
error, and its correlations then mean nothing. Such a matrix is judged and factored as it stands.
"""

import math
from typing import NamedTuple

import numpy as np

from gpugauss._util.dtypes import FLOAT64, Dtype, HostArray

_TOLERANCE = 1e-8  # in float64, on correlations and on covariances
_FLOAT32_TOLERANCE = 1e-5  # on covariances
_SHARE_OF_VARIANCE = 1e-3  # No larger a fault is rounding, however small the numbers are.


class Factored(NamedTuple):
    factor: HostArray  # in float64
    fault: str = ""  # why the matrix is not valid, in which case the factor is the nearest one's
    distance: float = 0  # to that nearest one
    rounding: float = 0  # the distance that rounding explains


def _epsilon(dtype: Dtype) -> float:
    one = np.ones((), dtype if dtype.kind in "fV" else FLOAT64)
    return float(np.nextafter(one, one + one)) - 1


def _by_correlations(cov: HostArray, epsilon: float) -> HostArray | str:
    """Return the factor, or why there is none."""
    if (negative := np.diag(cov) < 0).any():
        i = negative.argmax()
        return f"indefinite: the variance cov[{i}, {i}] is {cov[i, i]}"
    deviations = np.sqrt(np.diag(cov))
    varies = deviations > 0
    units = np.where(varies, deviations, 1)
    with np.errstate(over="ignore"):
        correlation = np.clip(cov / units[:, None] / units, -1e100, 1e100)
    tolerance = max(_TOLERANCE, 4 * epsilon)
    if (asymmetric := abs(correlation - correlation.T) > tolerance).any():
        i, j = np.argwhere(asymmetric)[0]
        return f"asymmetric: cov[{i}, {j}] is {cov[i, j]} and cov[{j}, {i}] is {cov[j, i]}"
    if cov[~varies].any():
        return "indefinite: a variable with no variance has a covariance"
    values, vectors = np.linalg.eigh((correlation + correlation.T) / 2)
    size = max(values[-1], 1)
    if epsilon > 1e-6:
        # In 16 bits that margin would hide real faults. Rounding moves an eigenvalue by at most
        # epsilon / 2 of the norm, and independent errors of a few epsilon by that times root d.
        size = min(size, max(size / 4, 2 * math.sqrt(len(cov))))
    if values[0] < -tolerance * size:
        return f"indefinite: its correlation matrix has the eigenvalue {values[0]:.3g}"
    # The root of an eigenvalue at rounding level would be noise of half as many digits.
    values[values < 4 * len(values) * np.finfo(np.float64).eps * values[-1]] = 0
    factor: HostArray = deviations[:, None] * ((vectors * np.sqrt(values)) @ vectors.T)
    return factor


def _nearest(cov: HostArray) -> tuple[HostArray, float]:
    """Return the symmetric square root of the nearest valid matrix, and the distance to it."""
    unit = float(abs(cov).max())
    scaled = cov / unit
    values, vectors = np.linalg.eigh((scaled + scaled.T) / 2)
    root = (vectors * np.sqrt(values.clip(0))) @ vectors.T
    # Nothing smaller than the eigenvalues' own rounding can be told.
    distance = max(-values[0], abs(scaled - scaled.T).max() / 2, _epsilon(FLOAT64))
    return root * math.sqrt(unit), float(distance) * unit


def factored(cov: HostArray) -> Factored:
    """Factor a finite square matrix."""
    epsilon, cov = _epsilon(cov.dtype), cov.astype(np.float64)
    found = _by_correlations(cov, epsilon)
    if not isinstance(found, str):
        return Factored(found)
    factor, distance = _nearest(cov)
    absolute = _TOLERANCE if epsilon < _TOLERANCE else max(_FLOAT32_TOLERANCE, epsilon)
    return Factored(factor, found, distance, min(absolute, _SHARE_OF_VARIANCE * np.diag(cov).max()))
