"""From a stack of covariances, precisions or factors to the factors that a draw multiplies by.

A matrix has the same factor alone as in a stack. A covariance that is valid under one method is
valid under all of them.
"""

from typing import Literal

import numpy as np

from gpugauss._distributions import covariance
from gpugauss._distributions.covariance import Defect, Factored, diagonals
from gpugauss._util import dtypes, forks
from gpugauss._util.dtypes import FLOAT32, FLOAT64, Dtype, HostArray
from gpugauss.reference import _components

Kind = Literal["cov", "precision", "factor"]

_MAX_VECTORIZED = 8  # Up to this size, the overhead of a LAPACK call per matrix dominates.
_RIDGE = 2.0**-26  # Its square is lost in the rounding of a correlation.
_PRECISION_ASYMMETRY = 1e-3  # of a partial correlation. An inverse's rounding stays below this.


class MatrixError(ValueError):
    """A matrix of a stack has no factor."""

    def __init__(self, index: int, reason: str) -> None:
        super().__init__(index, reason)
        self.index, self.reason = index, reason


def _require(is_valid: HostArray, reason: str) -> None:
    if np.count_nonzero(is_valid) < is_valid.size:
        raise MatrixError(int(np.unravel_index(is_valid.argmin(), is_valid.shape)[0]), reason)


@np.errstate(all="ignore")
def _vectorized_cholesky(stack: HostArray) -> HostArray:
    """Run Cholesky's algorithm on all the matrices at once."""
    a = stack.transpose(1, 2, 0).copy()
    for j in range(len(a)):
        a[j, j + 1 :] = 0
        for k in range(j):
            a[j:, j] -= a[j:, k] * a[j, k]
        a[j + 1 :, j] /= np.sqrt(a[j, j], out=a[j, j])
    return a.transpose(2, 0, 1)


def _cholesky(stack: HostArray) -> tuple[HostArray, HostArray]:
    """Return the lower factors, from the matrices' lower triangles, and which of them exist."""
    if stack.shape[-1] <= _MAX_VECTORIZED:
        lower = _vectorized_cholesky(stack)
    else:
        # SciPy's call works in place, and takes half the time of NumPy's, which copies twice.
        potrf, lower = forks.imported("scipy.linalg.lapack").dpotrf, np.array(stack, order="C")
        for matrix in lower:
            _, status = potrf(matrix.T, lower=False, overwrite_a=True)
            if status:
                matrix[...] = 0
    return lower, np.all(diagonals(lower) > 0, axis=-1)


def _triangular(roots: HostArray) -> HostArray:
    """Return lower-triangular factors of singular matrices, given other factors of them.

    These are not unique, so rounding would pick one. Adding to the diagonal makes them unique.
    """
    deviations = np.linalg.norm(roots, axis=-1, keepdims=True)
    ridge = np.broadcast_to(_RIDGE * np.eye(roots.shape[-1]), roots.shape)
    scaled = roots / np.where(deviations > 0, deviations, 1)
    lower = np.asarray(np.linalg.qr(np.concatenate([scaled.mT, ridge], axis=1), mode="r")).mT
    result: HostArray = deviations * lower * np.sign(diagonals(lower))[:, None]
    return result


def _by_cholesky(stack: HostArray, eps: float) -> Factored:
    lower, exists = _cholesky(stack)
    (others,) = np.nonzero(~(exists & covariance.is_symmetric(stack, eps)))
    if not len(others):
        return Factored(lower)
    roots, defects = covariance.factored(np.ascontiguousarray(stack[others]), eps)
    lower[others] = _triangular(roots)
    return Factored(lower, tuple(f._replace(number=int(others[f.number])) for f in defects))


def _inverted(stack: HostArray, eps: float) -> Factored:
    """Return the Cholesky factors of the inverses of precision matrices."""
    singular = "not positive definite, or is singular to within rounding, so it has no covariance"
    _require(diagonals(stack) > 0, singular)
    roots = np.sqrt(diagonals(stack))[..., None]
    with np.errstate(over="ignore"):
        scaled = np.clip(stack / roots / roots.mT, -1e100, 1e100)
    # In reverse order, the factor is an upper one, and so its inverse's transpose is a lower one.
    reverse, exists = _cholesky((scaled + scaled.mT)[:, ::-1, ::-1] / 2)
    _require(exists, singular)
    with np.errstate(all="ignore"):
        lower = np.linalg.inv(reverse.mT)[:, ::-1, ::-1].copy()
        norms = abs(lower @ lower.mT).sum(axis=-1)  # The largest bounds 1 / the lowest eigenvalue.
    unit = max(min(eps, covariance.epsilon(FLOAT32)), 16 * covariance.epsilon(FLOAT64))
    _require(norms < 1 / unit, singular)
    defects = []
    for i in np.flatnonzero(~covariance.is_symmetric(scaled, eps)).tolist():
        distance = float(abs(stack[i] / 2 - stack[i].T / 2).max())
        is_rounding = bool(abs(scaled[i] - scaled[i].T).max() <= _PRECISION_ASYMMETRY)
        defects.append(
            Defect(i, covariance.asymmetry(stack[i], "precision"), distance, is_rounding)
        )
    return Factored(lower / roots, tuple(defects))


def _with_symmetric_root(lower: HostArray) -> HostArray:
    """Turn any factors of nonsingular covariances into D R^(1/2)."""
    largest = abs(lower).max(axis=-1, keepdims=True)  # Dividing by it keeps the squares finite.
    deviations = largest * np.linalg.norm(lower / largest, axis=-1, keepdims=True)
    left, _, right = np.linalg.svd(lower / deviations)
    result: HostArray = lower @ (left @ right).mT
    return result


def of(stack: HostArray, kind: Kind, method: str | None, dtype: Dtype) -> Factored:
    """Return the factors in float64, for a draw of `dtype`. This may raise a MatrixError."""
    # For small matrices, Fortran order makes NumPy's inner loops run over the stack, which is fast.
    is_small = (kind, method) == ("cov", "cholesky") and stack.shape[-1] <= _MAX_VECTORIZED
    eps = covariance.epsilon(stack.dtype)
    stack = stack.astype(np.float64, order="F" if is_small else "C", copy=False)
    _require(np.isfinite(stack), "not finite: it holds NaN or infinity")
    if kind == "factor":
        factors, defects = Factored(stack)
    elif kind == "precision":
        factors, defects = _inverted(stack, eps)
        if method is None:
            factors = _with_symmetric_root(factors)
    elif method == "cholesky":
        factors, defects = _by_cholesky(stack, eps)
    else:
        factors, defects = covariance.factored(stack, eps)
    if method in ("eigh", "svd"):
        factors = factors @ _components.rotation(factors)
    if dtype != FLOAT64 and max(factors.max(), -factors.min()) > dtypes.largest(dtype):
        excess = "small" if kind == "precision" else "large"
        _require(abs(factors) <= dtypes.largest(dtype), f"too {excess} for {dtype}")
    return Factored(factors, defects)
