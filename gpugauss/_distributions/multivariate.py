"""The multivariate normal distribution: mean + factor @ z, for a vector z of normals.

It is a transform like the others while the factor is small. A larger one is applied to blocks of
normals by a library's matrix product.
"""

import collections
import functools
import numbers
import warnings
from typing import Any, NamedTuple, overload

import numpy as np

from gpugauss import reference
from gpugauss._distributions import covariance
from gpugauss._distributions.base import (
    CudaStruct,
    Distribution,
    Draws,
    Transform,
    factory,
)
from gpugauss._sequence import methods
from gpugauss._util import dtypes, dynamo
from gpugauss._util.dtypes import Dtype, HostArray
from gpugauss._util.mirrored import MirroredArray
from gpugauss.reference._distributions import ORDERED_SUM_LIMIT
from gpugauss.typing import Array, Out, Parameter, RealDtype, SharedArray, Size, Validity


class Moments(NamedTuple):
    """The distribution's one parameter, in the working precision."""

    mean: HostArray
    factor: MirroredArray

    def tobytes(self) -> bytes:
        """Return it as the kernels' Multivariate holds it."""
        return np.column_stack([self.factor.host, self.mean]).tobytes()


class _Kept(NamedTuple):
    kind: tuple[str, Dtype, Dtype]  # "cov" or "factor", the matrix's dtype, and the draw's
    matrix: HostArray
    found: covariance.Factored
    factor: MirroredArray


_recent: collections.deque[_Kept] = collections.deque(maxlen=4)  # newest first


def _finite(values: HostArray, name: str) -> HostArray:
    if not np.isfinite(values).all():
        raise ValueError(f"{name} is not finite: it holds NaN or infinity")
    return values


def _rounded(values: HostArray, dtype: Dtype, name: str) -> HostArray:
    if abs(values).max() > dtypes.largest(dtype):
        raise ValueError(f"{name} is too large for {dtype}")
    return values.astype(dtypes.working(dtype), order="C")


def _kept(matrix: HostArray, name: str, dtype: Dtype) -> _Kept:
    kind = name, matrix.dtype, dtype
    for kept in tuple(_recent):
        if kept.kind == kind and np.array_equal(kept.matrix, matrix):
            return kept
    matrix = _finite(matrix, name).copy()
    is_cov = name == "cov"
    found = covariance.factored(matrix) if is_cov else covariance.Factored(matrix.astype(float))
    factor = MirroredArray(_rounded(found.factor, dtype, name))
    _recent.appendleft(kept := _Kept(kind, matrix, found._replace(factor=factor.host), factor))
    return kept


def _moments(
    dtype: Dtype, mean: HostArray, matrix: HostArray, name: str, check_valid: str, tol: float | None
) -> Moments:
    *_, found, factor = _kept(matrix, name, dtype)
    if found.fault and found.distance > (found.rounding if tol is None else tol):
        message = (
            f"cov is {found.fault}. It is {found.distance:.2g} from a symmetric"
            " positive-semidefinite matrix; if that is rounding, give a larger tol"
        )
        if check_valid == "raise":
            raise ValueError(message)
        if check_valid == "warn":
            warnings.warn(message, RuntimeWarning, stacklevel=6)
    return Moments(_rounded(mean, dtype, "mean"), factor)


@factory
def multivariate(
    dtype: object, dimension: int, normals: int, method: str = "box-muller"
) -> Distribution:
    chosen = dtypes.one_of(dtype, dtypes.REAL)
    is_small = max(dimension, normals) <= ORDERED_SUM_LIMIT
    transform = Transform(
        reference=lambda z, p: reference.multivariate_normal(z, p.mean, p.factor.host),
        cuda=CudaStruct("multivariate.cuh", "Multivariate", is_long=True)
        if is_small
        else "product",
        compiled=None,
        in_place=False,
    )
    return Distribution(
        methods.for_normals(method, chosen, None),
        chosen,
        transform,
        prepare=functools.partial(_moments, chosen),
        sample_shape=(normals,),
        event_shape=(dimension,),
    )


class MultivariateDraws(Draws):
    # fmt: off
    @overload
    def multivariate_normal(self, mean: Parameter, cov: Parameter | None = None,
                            size: Size | None = None, check_valid: Validity = ...,
                            tol: float | None = None, *, factor: Parameter | None = None,
                            dtype: RealDtype = None, out: None = None) -> Array: ...
    @overload
    def multivariate_normal(self, mean: Parameter, cov: Parameter | None = None,
                            size: Size | None = None, check_valid: Validity = ...,
                            tol: float | None = None, *, factor: Parameter | None = None,
                            dtype: RealDtype = None, out: Out) -> Out: ...
    # fmt: on
    @dynamo.untraced
    def multivariate_normal(
        self,
        mean: Parameter,
        cov: Parameter | None = None,
        size: Size | None = None,
        check_valid: Validity = "raise",
        tol: float | None = None,
        *,
        factor: Parameter | None = None,
        dtype: RealDtype = None,
        out: SharedArray | None = None,
    ) -> Any:
        """Draw vectors with this mean and covariance, in an array of shape `(*size, len(mean))`.

        `cov` may be singular, or invalid by rounding alone, which `tol` can define. One that is
        further off is a ValueError; with `check_valid` "warn" or "ignore", the nearest valid one
        is sampled. In place of `cov`, a d × k `factor` gives `mean + factor @ z` for k normals.

        >>> gpugauss.default_rng(42).multivariate_normal([0, 0], [[1, 1], [1, 4]], 5).shape
        (5, 2)
        >>> gpugauss.default_rng(42).multivariate_normal([0, 0], factor=[[1], [2]]).round(4)
        array([0.8968, 1.7936])
        """
        if (cov is None) == (factor is None):
            raise TypeError("give either cov or factor")
        if check_valid not in ("raise", "warn", "ignore"):
            choices = "'raise', 'warn' or 'ignore'"
            raise ValueError(f"check_valid must be {choices}, not {check_valid!r}")
        if not (tol is None or (isinstance(tol, numbers.Real) and float(tol) >= 0)):
            raise ValueError(f"tol must be None or a number from 0 up, not {tol!r}")
        centre = _finite(self._drawer.on_host(mean, "mean").astype(np.float64), "mean")
        if centre.ndim != 1 or not centre.size:
            raise ValueError(f"mean must be a non-empty vector, not of shape {centre.shape}")
        name, columns = ("cov", len(centre)) if factor is None else ("factor", "k")
        matrix = self._drawer.on_host(cov if factor is None else factor, name)
        is_shaped = matrix.ndim == 2 and len(matrix) == len(centre) and matrix.size
        if not (is_shaped and columns in ("k", matrix.shape[1])):
            wanted = f"({len(centre)}, {columns})"
            raise ValueError(f"{name} must have shape {wanted} to match mean, not {matrix.shape}")
        self._require_normals(matrix.shape[1], size, f"columns in {name}")
        given, options = (
            (centre, matrix, name, check_valid, tol),
            (*matrix.shape, self._vector_method),
        )
        return self._drawer.draw_any(multivariate, given, size, dtype, out, options)
