"""Checking the arguments of a multivariate draw, and keeping the latest factors."""

import collections
import numbers
import warnings
from typing import Any, NamedTuple

import numpy as np

from gpugauss._backends.protocol import Backend
from gpugauss._distributions import factoring
from gpugauss._distributions.factoring import Factored
from gpugauss._draw import arguments
from gpugauss._util import dtypes
from gpugauss._util.dtypes import Dtype, HostArray
from gpugauss._util.mirrored import MirroredArray


class Mixing(NamedTuple):
    """A multivariate law in the working precision: mean + factor @ z."""

    mean: HostArray
    factor: MirroredArray


class _Kept(NamedTuple):
    kind: tuple[str, Dtype, Dtype]  # "cov" or "factor", the matrix's dtype, and the draw's
    matrix: HostArray
    found: Factored
    factor: MirroredArray


_recent: collections.deque[_Kept] = collections.deque(maxlen=4)  # newest first


def _require_finite(values: HostArray, name: str) -> None:
    if not np.isfinite(values).all():
        raise ValueError(f"{name} is not finite: it holds NaN or infinity")


def _rounded(values: HostArray, dtype: Dtype, name: str) -> HostArray:
    if abs(values).max() > dtypes.largest(dtype):
        raise ValueError(f"{name} is too large for {dtype}")
    return values.astype(dtypes.working(dtype), order="C")


def _kept(matrix: HostArray, name: str, dtype: Dtype) -> _Kept:
    kind = name, matrix.dtype, dtype
    for kept in tuple(_recent):
        if kept.kind == kind and np.array_equal(kept.matrix, matrix):
            return kept
    _require_finite(matrix, name)
    found = factoring.factored(matrix) if name == "cov" else Factored(matrix.astype(np.float64))
    factor = MirroredArray(_rounded(found.factor, dtype, name))
    _recent.appendleft(
        kept := _Kept(kind, matrix.copy(), found._replace(factor=factor.host), factor)
    )
    return kept


def _judge(found: Factored, check_valid: str, tol: Any) -> None:
    if found.fault and found.distance > (found.rounding if tol is None else tol):
        message = (
            f"cov is {found.fault}. It is {found.distance:.2g} from a symmetric"
            " positive-semidefinite matrix; if that is rounding, give a larger tol"
        )
        if check_valid == "raise":
            raise ValueError(message)
        if check_valid == "warn":
            warnings.warn(message, RuntimeWarning, stacklevel=4)


def mixing(
    mean: object,
    cov: object,
    factor: object,
    check_valid: str,
    tol: Any,
    dtype: object,
    backend: Backend,
) -> Mixing:
    chosen = dtypes.one_of(dtype, dtypes.REAL)
    if (cov is None) == (factor is None):
        raise TypeError("give either cov or factor")
    if check_valid not in ("raise", "warn", "ignore"):
        raise ValueError(f"check_valid must be 'raise', 'warn' or 'ignore', not {check_valid!r}")
    if not (tol is None or (isinstance(tol, numbers.Real) and float(tol) >= 0)):
        raise ValueError(f"tol must be None or a number from 0 up, not {tol!r}")
    centre = arguments.host_array(mean, "mean", backend).astype(np.float64)
    if centre.ndim != 1 or not centre.size:
        raise ValueError(f"mean must be a non-empty vector, not of shape {centre.shape}")
    _require_finite(centre, "mean")
    name, given = ("cov", cov) if factor is None else ("factor", factor)
    matrix = arguments.host_array(given, name, backend)
    columns = len(centre) if factor is None else "k"
    is_shaped = matrix.ndim == 2 and len(matrix) == len(centre) and matrix.size
    if not (is_shaped and columns in ("k", matrix.shape[1])):
        raise ValueError(
            f"{name} must have shape ({len(centre)}, {columns}) to match mean, not {matrix.shape}"
        )
    kept = _kept(matrix, name, chosen)
    _judge(kept.found, check_valid, tol)
    return Mixing(_rounded(centre, chosen, "mean"), kept.factor)
