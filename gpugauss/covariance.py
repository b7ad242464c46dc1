"""The factor D R^(1/2) of a covariance: the standard deviations times the symmetric square root of
the correlation matrix.

That root is unique for singular matrices too, and a variable's scale changes no other variable.
A Cholesky factor needs a pivot threshold there, and is far off on smooth kernels.
"""

import collections
from typing import NamedTuple

import numpy as np

from gpugauss import arguments, dtypes
from gpugauss.backend import Backend
from gpugauss.dtypes import FLOAT64, Dtype, HostArray
from gpugauss.resident import Resident

_TOLERANCE = 1e-8  # on the correlation matrix, unless the input's own rounding is coarser

# (covariance, working precision, factor), newest first
_recent: collections.deque[tuple[HostArray, Dtype, Resident]] = collections.deque(maxlen=4)


class Mixing(NamedTuple):
    """A multivariate law in the working precision: mean + factor @ z."""

    mean: HostArray
    factor: Resident


def factor(cov: HostArray) -> HostArray:
    """Return the float64 factor of a square matrix, or say why it is no covariance."""
    one = np.ones((), cov.dtype if cov.dtype.kind in "fV" else FLOAT64)
    epsilon = float(np.nextafter(one, one + one)) - 1
    cov = cov.astype(np.float64)
    if not np.isfinite(cov).all():
        raise ValueError("cov is not finite: it holds NaN or infinity")
    if (negative := np.diag(cov) < 0).any():
        i = negative.argmax()
        raise ValueError(f"cov is indefinite: the variance cov[{i}, {i}] is {cov[i, i]}")
    deviations = np.sqrt(np.diag(cov))
    varies = deviations > 0
    units = np.where(varies, deviations, 1)
    with np.errstate(over="ignore"):
        correlation = np.clip(cov / units[:, None] / units, -1e100, 1e100)
    tolerance = max(_TOLERANCE, 4 * epsilon)
    if (asymmetric := abs(correlation - correlation.T) > tolerance).any():
        i, j = np.argwhere(asymmetric)[0]
        raise ValueError(
            f"cov is asymmetric: cov[{i}, {j}] is {cov[i, j]} and cov[{j}, {i}] is {cov[j, i]}"
        )
    if cov[~varies].any():
        raise ValueError("cov is indefinite: a variable with no variance has a covariance")
    values, vectors = np.linalg.eigh((correlation + correlation.T) / 2)
    if values[0] < -tolerance * max(values[-1], 1):
        raise ValueError(
            f"cov is indefinite: its correlation matrix has the eigenvalue {values[0]:.3g}"
        )
    # The root of an eigenvalue at rounding level would be noise of half as many digits.
    values[values < 4 * len(values) * np.finfo(np.float64).eps * values[-1]] = 0
    result: HostArray = deviations[:, None] * ((vectors * np.sqrt(values)) @ vectors.T)
    return result


def _rounded(values: HostArray, working: Dtype, name: str) -> HostArray:
    if (abs(values) > np.finfo(working).max).any():
        raise ValueError(f"{name} is too large for {working}")
    return values.astype(working)


def _kept_factor(cov: HostArray, working: Dtype) -> Resident:
    for known, precision, kept in tuple(_recent):
        if precision == working and known.dtype == cov.dtype and np.array_equal(known, cov):
            return kept
    kept = Resident(_rounded(factor(cov), working, "cov"))
    _recent.appendleft((cov.copy(), working, kept))
    return kept


def mixing(mean: object, cov: object, dtype: object, backend: Backend) -> Mixing:
    working = dtypes.working(dtypes.one_of(dtype, dtypes.REAL))
    centre = arguments.host_array(mean, "mean", backend)
    matrix = arguments.host_array(cov, "cov", backend)
    if centre.ndim != 1 or not centre.size:
        raise ValueError(f"mean must be a non-empty vector, not of shape {centre.shape}")
    if matrix.shape != centre.shape * 2:
        raise ValueError(
            f"cov must have shape {centre.shape * 2} to match mean, not {matrix.shape}"
        )
    centre = centre.astype(np.float64)
    if not np.isfinite(centre).all():
        raise ValueError("mean is not finite: it holds NaN or infinity")
    return Mixing(_rounded(centre, working, "mean"), _kept_factor(matrix, working))
