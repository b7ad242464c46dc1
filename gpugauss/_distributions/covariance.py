"""Validating a covariance matrix, and computing its default factor.

The factor is D R^(1/2): the standard deviations times the symmetric square root of the correlation
matrix. It is unique even for singular matrices, and rescaling one variable affects no other.

A Gaussian-process posterior is a difference of much larger numbers. One of its variances can be
pure rounding error, which makes its correlations meaningless. Such a matrix is validated and
factored without converting it to correlations. Every limit here is relative, so that multiplying a
matrix by a number does not change whether it is accepted.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from gpugauss._util.dtypes import FLOAT64, Dtype, HostArray

# The largest errors that count as rounding, as fractions of a variance.
_FLOAT64_LIMIT = 1e-8  # in float64, with little cancellation
_NARROW_LIMIT = 1e-5  # in float32 and narrower types, with little cancellation
_OVERALL_LIMIT = 1e-3  # in any type, however much cancellation there was
_CORRELATION_LIMIT = 5e-3  # the largest such error in a correlation, in float32 and narrower types
# Limits on the correlation matrix's lowest eigenvalue. A correlation of 1.01 gives -0.01.
_SWAMPED = -0.025  # Below this, the error may be larger than some of the variances.
_CONTRADICTED = -0.05  # Below this, correlations within [-1, 1] contradict each other.
_SIMILAR = 30  # Errors within this factor of each other are taken to have one cause.


class Defect(NamedTuple):
    """Why a matrix is not valid."""

    number: int  # of the matrix in its stack
    reason: str
    distance: float  # to the nearest valid matrix
    is_rounding: bool


class Factored(NamedTuple):
    factors: HostArray  # A matrix with a defect has the factor of the nearest valid one.
    defects: tuple[Defect, ...] = ()


@functools.cache
def epsilon(dtype: Dtype) -> float:
    one = np.ones((), dtype if dtype.kind in "fV" else FLOAT64)
    return max(float(np.nextafter(one, one + one)) - 1, 2.0**-52)


def _tolerance(eps: float) -> float:
    """Return the error in a correlation up to which a matrix counts as exactly valid."""
    return max(_FLOAT64_LIMIT, 4 * eps)


def diagonals(stack: HostArray) -> HostArray:
    return stack.diagonal(0, -2, -1)


def _correlations(cov: HostArray) -> tuple[HostArray, HostArray]:
    """Return the standard deviations and the correlations. A variance below 0 counts as 0."""
    deviations = np.sqrt(np.maximum(diagonals(cov), 0))
    units = np.where(deviations > 0, deviations, 1)
    with np.errstate(over="ignore"):
        correlation = cov / units[..., None] / units[..., None, :]
    return deviations, correlation.clip(-1e100, 1e100, out=correlation)


def is_symmetric(stack: HostArray, eps: float) -> HostArray:
    """Return, for each matrix, whether its correlations are symmetric to their own rounding."""
    found = np.ones(len(stack), bool)
    for start in range(0, stack.shape[1], 64):
        # Strips of the lower triangle stay in the cache, where a whole transpose does not.
        rows, before = slice(start, start + 64), slice(start + 64)
        strip, mirrored = stack[:, rows, before], stack[:, before, rows].mT
        if np.count_nonzero(strip != mirrored):
            with np.errstate(over="ignore"):
                limits = np.sqrt(abs(diagonals(stack)) * _tolerance(eps))
                allowed = limits[:, rows, None] * limits[:, None, before]
                found &= np.all(abs(strip - mirrored) <= allowed, axis=(1, 2))
    return found


def asymmetry(matrix: HostArray, name: str) -> str:
    correlation = _correlations(matrix)[1]
    i, j = divmod(int(abs(correlation - correlation.T).argmax()), len(matrix))
    return f"asymmetric: {name}[{i}, {j}] is {matrix[i, j]} and {name}[{j}, {i}] is {matrix[j, i]}"


def _reason(cov: HostArray, eps: float, lowest: float) -> str:
    if (negative := np.diag(cov) < 0).any():
        i = negative.argmax()
        return f"indefinite: the variance cov[{i}, {i}] is {cov[i, i]}"
    if not is_symmetric(cov[None], eps):
        return asymmetry(cov, "cov")
    if cov[np.diag(cov) == 0].any():
        return "indefinite: a variable with no variance has a covariance"
    return f"indefinite: its correlation matrix has the eigenvalue {lowest:.3g}"


def _is_rounding(cov: HostArray, values: HostArray, lowest: float, eps: float) -> bool:
    """Return whether rounding explains why a matrix is invalid.

    `cov` is scaled to entries of at most 1, and `values` are its eigenvalues. `lowest` is the
    lowest eigenvalue of its correlation matrix.

    An error that is small beside the largest variance may still be large for variables in smaller
    units. So it is accepted only if the matrix also shows signs of cancellation at that size.
    """
    variances, skews = np.diag(cov), abs(cov - cov.T) / 2
    distance, largest = max(-values[0], skews.max()), variances.max()
    if largest <= 0 or distance > _OVERALL_LIMIT * largest:
        return False
    deviations, correlation = _correlations(cov)
    is_float64 = eps < _FLOAT64_LIMIT
    # Rounding scatters eigenvalues to both sides of 0. So do several wrong entries in small units,
    # but those leave the variables with large variances valid.
    similar = values[(distance / _SIMILAR <= abs(values)) & (values <= 3 * distance)]
    is_scattered = np.count_nonzero(similar < 0) > 1 and similar[-1] > 0
    is_large = variances >= distance / _CORRELATION_LIMIT
    among = cov[np.ix_(is_large, is_large)]
    error = max(-np.linalg.eigvalsh(among + among.T)[0], abs(among - among.T).max()) / 2
    if is_scattered and error >= distance / _SIMILAR:
        return True
    # Rounding does not explain correlations that are each possible but contradict each other.
    is_plausible = variances.min() > 0 and abs(correlation).max() <= 1 + _tolerance(eps)
    if is_plausible and lowest < _CONTRADICTED and skews.max() < distance / _SIMILAR:
        return False
    is_tiny = distance <= (_FLOAT64_LIMIT if is_float64 else _NARROW_LIMIT) * largest
    if is_tiny and (is_scattered or -variances.min() >= distance / _SIMILAR):
        return True
    limit = _OVERALL_LIMIT / 100 if is_float64 else _CORRELATION_LIMIT
    # Cancellation errors all have a similar size, so they also appear between large variances.
    harmless = limit * np.outer(deviations, deviations)
    has_similar_asymmetry = np.any((distance / _SIMILAR <= skews) & (skews <= harmless))
    # In a posterior, the row of an observed variable holds nothing but cancellation error.
    row_maximum = abs(cov).max(axis=1)
    is_only_error = (row_maximum <= _SIMILAR * distance) & (cov[variances.argmax()] != 0)
    is_only_error &= row_maximum <= _SIMILAR**2 * variances
    is_only_error |= (variances <= 0) & (cov - np.diag(variances)).any(axis=1)
    if (is_only_error.any() or has_similar_asymmetry) and (
        not is_float64 or distance <= _FLOAT64_LIMIT * largest
    ):
        return True
    # In low precision, that error also exceeds the variance of a variable near an observed one.
    if (
        not is_float64
        and lowest < _SWAMPED
        and eps / _SIMILAR <= distance / largest <= _NARROW_LIMIT
    ):
        return True
    error = max(-lowest, abs(correlation - correlation.T).max() / 2)
    return bool(error <= limit and not is_only_error.any() and variances.min() >= 0)


def _nearest(cov: HostArray, index: int, eps: float, lowest: float) -> tuple[HostArray, Defect]:
    """Return the symmetric square root of the nearest valid matrix, and the defect."""
    unit = float(abs(cov).max())
    scaled = cov / unit
    values, vectors = np.linalg.eigh((scaled + scaled.T) / 2)
    root = (vectors * np.sqrt(values.clip(0))) @ vectors.T
    # A distance below the eigenvalues' own rounding error cannot be measured.
    distance = float(max(-values[0], abs(scaled - scaled.T).max() / 2, epsilon(FLOAT64))) * unit
    is_rounding = _is_rounding(scaled, values, lowest, eps)
    return root * math.sqrt(unit), Defect(index, _reason(cov, eps, lowest), distance, is_rounding)


def factored(stack: HostArray, eps: float) -> Factored:
    """Factor a stack of finite square matrices in float64, which were given to precision `eps`."""
    size = stack.shape[-1]
    deviations, correlations = _correlations(stack)
    is_valid = is_symmetric(stack, eps)
    if np.count_nonzero(deviations) < deviations.size:
        is_valid &= ~((deviations == 0) & stack.any(axis=-1)).any(axis=-1)
    correlations = (correlations + correlations.mT) / 2
    values, vectors = np.linalg.eigh(correlations)
    del correlations
    lowest, norms = values[:, 0].copy(), np.maximum(values[:, -1], 1)
    if eps > 1e-6:
        # In 16 bits that margin would hide real defects. Rounding moves an eigenvalue by at most
        # eps / 2 of the norm, and independent errors of a few eps by that times sqrt(d).
        norms = np.minimum(norms, np.maximum(norms / 4, 2 * math.sqrt(size)))
    is_valid &= lowest >= -_tolerance(eps) * norms
    # Zero the eigenvalues that are only rounding error: a square root would turn 1e-16 into 1e-8.
    values[values < 4 * size * epsilon(FLOAT64) * abs(values[:, -1:])] = 0
    factors = (vectors * np.sqrt(values)[:, None]) @ vectors.mT
    factors *= deviations[..., None]
    defects = []
    for index in (~is_valid).nonzero()[0].tolist():
        factors[index], defect = _nearest(stack[index], index, eps, lowest[index])
        defects.append(defect)
    return Factored(factors, tuple(defects))
