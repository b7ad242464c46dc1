"""Validating a covariance matrix, and computing its default factor.

The factor is D R^(1/2): the standard deviations times the symmetric square root of the correlation
matrix. It is unique even for singular matrices, and rescaling one variable affects no other.

A computed matrix, such as a Gaussian-process posterior, may be invalid because of rounding. It is
accepted if raising each variance by its slack would make it valid, and its asymmetry is as small.
The slack is relative, so multiplying a matrix by a number does not change whether it is accepted.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from gpugauss._util.dtypes import FLOAT64, Dtype, HostArray

_FLOAT64_LIMIT = 1e-8  # the error in a float64 correlation up to which it is used as it is
# A variance's slack is a part of itself, plus a part of the largest variance.
_OWN_PART, _OWN_PART_IN_FLOAT64, _PART_OF_LARGEST = 5e-3, 1e-3, 1e-11


class Defect(NamedTuple):
    """Why a matrix is not valid."""

    number: int  # of the matrix in its stack
    reason: str
    distance: float  # to the nearest valid matrix
    is_rounding: bool


class Factored(NamedTuple):
    factors: HostArray  # A matrix with a defect has the factor of a valid one near it.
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


def _reason(cov: HostArray, eps: float, lowest: float, worst: int) -> str:
    if (negative := np.diag(cov) < 0).any():
        i = negative.argmax()
        return f"indefinite: the variance cov[{i}, {i}] is {cov[i, i]}"
    if not is_symmetric(cov[None], eps):
        return asymmetry(cov, "cov")
    if (stray := (np.diag(cov) == 0) & cov.any(axis=1)).any():
        return f"indefinite: variable {stray.argmax()} has a covariance but no variance"
    return (
        f"indefinite: its correlation matrix has the eigenvalue {lowest:.3g}, in which variable"
        f" {worst} has the largest part"
    )


def _clipped_root(matrix: HostArray) -> tuple[HostArray, float, int]:
    """Return the symmetric square root of the nearest valid matrix.

    Also return the distance to it, and the variable with the most weight in the lowest eigenvector.
    """
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2)
    distance = float(max(-values[0], abs(matrix - matrix.T).max() / 2))
    root = (vectors * np.sqrt(values.clip(0))) @ vectors.T
    return root, distance, int(abs(vectors[:, 0]).argmax())


def _repaired(cov: HostArray, index: int, eps: float, lowest: float) -> tuple[HostArray, Defect]:
    """Return the factor of a valid matrix near an invalid one, and the defect."""
    unit = float(abs(cov).max())
    scaled, is_rounding = cov / unit, False
    root, distance, worst = _clipped_root(scaled)
    # A variance is a matrix's largest entry, unless the matrix is far from valid.
    if (variances := np.diag(scaled)).max() > 0.5:
        part = _OWN_PART_IN_FLOAT64 if eps < _FLOAT64_LIMIT else _OWN_PART
        slack = part * variances.clip(0) + _PART_OF_LARGEST * variances.max()
        steps = np.sqrt(slack)[:, None]
        root_in_slacks, slacks, worst = _clipped_root(scaled / steps / steps.T)
        is_rounding = slacks <= 1
        # The nearest matrix may move a large variable's error onto a small variance.
        if is_rounding and np.any((root**2).sum(axis=1) - variances > slack):
            root = steps * root_in_slacks
    # A distance below the eigenvalues' own rounding error cannot be measured.
    distance = max(distance, epsilon(FLOAT64)) * unit
    reason = _reason(cov, eps, lowest, worst)
    return root * math.sqrt(unit), Defect(index, reason, distance, is_rounding)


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
        factors[index], defect = _repaired(stack[index], index, eps, lowest[index])
        defects.append(defect)
    return Factored(factors, tuple(defects))
