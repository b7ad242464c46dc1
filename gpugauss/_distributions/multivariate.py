"""The multivariate normal distribution: mean + factor @ z, for a vector z of normals.

A single small factor is applied as the samples are generated, like any other transform. A larger
factor, or a batch of them, is applied to blocks of normals in a second pass.
"""

import functools
import numbers
import typing
from typing import Any, overload

import numpy as np

from gpugauss import reference
from gpugauss._distributions import factors, moments
from gpugauss._distributions.base import (
    CudaStruct,
    Distribution,
    Draws,
    SecondPass,
    Transform,
    factory,
    require_choice,
)
from gpugauss._sequence import methods
from gpugauss._util import dtypes, dynamo
from gpugauss._util.docstrings import documented
from gpugauss._util.dtypes import HostArray, Shape
from gpugauss.reference._distributions import ORDERED_SUM_LIMIT
from gpugauss.typing import (
    Array,
    Factorization,
    Out,
    Parameter,
    RealDtype,
    SharedArray,
    Size,
    Validity,
)

_VALIDITIES, _METHODS = typing.get_args(Validity), typing.get_args(Factorization)


def _values(z: HostArray, parameter: moments.Moments | moments.Batch) -> HostArray:
    if isinstance(parameter, moments.Moments):
        return reference.multivariate_normal(z, parameter.mean, parameter.factor.host)
    x = np.empty((*z.shape[:-1], parameter.means.shape[-1]), z.dtype)
    for index, piece in parameter.pieces():
        part = _values(z[index], piece)
        if part.shape == x.shape:
            return part
        x[index] = part
    return x


@factory
def multivariate(
    dtype: object, dimension: int, normals: int, method: str = "box-muller", is_batch: bool = False
) -> Distribution:
    chosen = dtypes.one_of(dtype, dtypes.REAL)
    cuda: CudaStruct | SecondPass = "product"
    if max(dimension, normals) <= ORDERED_SUM_LIMIT:
        cuda = "ordered sum" if is_batch else CudaStruct("multivariate.cuh", "Multivariate", True)
    compiled = "multivariate" if isinstance(cuda, CudaStruct) else None
    return Distribution(
        methods.for_normals(method, chosen, None),
        chosen,
        Transform(reference=_values, cuda=cuda, compiled=compiled, in_place=False),
        prepare=functools.partial(moments.checked, chosen),
        sample_shape=(normals,),
        event_shape=(dimension,),
    )


def _check_shapes(mean: Shape, matrix: Shape, kind: factors.Kind) -> None:
    if not mean or not mean[-1]:
        raise ValueError(
            f"mean must be a non-empty vector, or a batch of them, not of shape {mean}"
        )
    d, columns = mean[-1], "k" if kind == "factor" else mean[-1]
    if len(matrix) < 2 or matrix[-2] != d or not matrix[-1] or columns not in ("k", matrix[-1]):
        raise ValueError(
            f"{kind} must have shape ({d}, {columns}), or (..., {d}, {columns}) for a batch, to"
            f" match mean of shape {mean}, not {matrix}"
        )
    if len(matrix) == 2:
        return
    pairs = zip(reversed(mean[:-1]), reversed(matrix[:-2]), strict=False)
    if any(a != b and 1 not in (a, b) for a, b in pairs):
        raise ValueError(
            f"the batch axes of mean {mean[:-1]} and {kind} {matrix[:-2]} do not broadcast together"
        )


@documented
class MultivariateDraws(Draws):
    # fmt: off
    @overload
    def multivariate_normal(self, mean: Parameter, cov: Parameter | None = None,
                            size: Size | None = None, check_valid: Validity = ...,
                            tol: float | None = None, *, method: Factorization | None = None,
                            precision: Parameter | None = None, factor: Parameter | None = None,
                            dtype: RealDtype = None, out: None = None) -> Array: ...
    @overload
    def multivariate_normal(self, mean: Parameter, cov: Parameter | None = None,
                            size: Size | None = None, check_valid: Validity = ...,
                            tol: float | None = None, *, method: Factorization | None = None,
                            precision: Parameter | None = None, factor: Parameter | None = None,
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
        method: Factorization | None = None,
        precision: Parameter | None = None,
        factor: Parameter | None = None,
        dtype: RealDtype = None,
        out: SharedArray | None = None,
    ) -> Any:
        """Draw vectors from a multivariate normal distribution, or from a batch of them.

        Give exactly one of `cov`, `precision` and `factor`. The mean and the matrix are read on the
        host, and are copied there if they are on a GPU.

        Parameters
        ----------
        mean : array_like of shape (..., d)
            The mean. Any leading axes are batch axes, which broadcast with those of the matrix.
        cov : array_like of shape (..., d, d), optional
            The covariance matrix. It may be singular. If rounding has made it slightly asymmetric
            or indefinite, the nearest valid matrix is used.
        size : int or tuple of ints, optional
            The shape of the result without its last axis. The batch axes must broadcast to it. The
            default comes from `out`, or else is the shape of the batch axes.
        check_valid : {"raise", "warn", "ignore"}, optional
            What to do if the matrix is further than `tol` from a valid one. "raise", the default,
            raises `ValueError`. The other two use the nearest valid matrix, and "warn" also gives a
            `RuntimeWarning`.
        tol : float, optional
            The largest distance from a valid matrix that counts as rounding error. By default, a
            matrix is accepted if it becomes valid when each variance is raised by 0.5% of itself
            (0.1% in float64), plus 1e-11 of the largest.
        method : {None, "cholesky", "eigh", "svd"}, optional
            How the covariance is factored. All give the same distribution, but different values.
            The default is the standard deviations times the symmetric square root of the
            correlation matrix. "cholesky" is the fastest to compute. "eigh" and "svd" both give the
            principal components, largest first, which are the most accurate with a `Sobol`
            sequence, but can jump when `cov` changes slightly.
        precision : array_like of shape (..., d, d), optional
            The inverse of the covariance matrix. It must be positive definite.
        factor : array_like of shape (..., d, k), optional
            A factor of the covariance. Each vector is `mean + factor @ z`, for `k` standard normal
            samples `z`.
        {real_dtype}
        {out}

        Returns
        -------
        samples : array of shape (*size, d)
            `out`, if it is given. Otherwise a new CuPy array on a GPU, or a NumPy array on the CPU.

        Raises
        ------
        ValueError
            If the shapes do not match, the mean or the matrix is not finite or is too large for
            `dtype`, the matrix is not valid, or another argument has an invalid value.
        {draw_errors}
            Also if no matrix or more than one is given, or `method` is given with `factor`.

        Notes
        -----
        On a `Sobol` sequence, each vector uses one point. The sequence must have as many dimensions
        as the matrix has columns, `size` can have only one axis, and there can be no batch axes.

        Examples
        --------
        >>> rng = gpugauss.default_rng(42)
        >>> rng.multivariate_normal([0, 10], [[1, 1], [1, 4]], size=3).round(2)
        array([[ 0.88, 10.54],
               [-0.44, 10.95],
               [ 1.02, 13.54]])

        Draw 100 vectors from each of three distributions:

        >>> covs = [np.eye(2), 4 * np.eye(2), 9 * np.eye(2)]
        >>> rng.multivariate_normal([0, 0], covs, size=(100, 3)).shape
        (100, 3, 2)

        With a factor of one column, the two coordinates are perfectly correlated:

        >>> gpugauss.default_rng(42).multivariate_normal([0, 0], factor=[[1], [2]]).round(4)
        array([0.8968, 1.7936])
        """
        if (cov is not None) + (precision is not None) + (factor is not None) != 1:
            raise TypeError("give exactly one of cov, precision and factor")
        require_choice(check_valid, "check_valid", _VALIDITIES)
        if method is not None:
            require_choice(method, "method", _METHODS)
            if factor is not None:
                raise TypeError(
                    "method applies only to cov or precision, but factor is given; leave method out"
                )
        if not (tol is None or (isinstance(tol, numbers.Real) and float(tol) >= 0)):
            raise ValueError(f"tol must be None or a non-negative number, not {tol!r}")
        kind: factors.Kind = "cov"
        if cov is None:
            kind, cov = ("factor", factor) if precision is None else ("precision", precision)
        centre, matrix = self._drawer.on_host(mean, "mean"), self._drawer.on_host(cov, kind)
        _check_shapes(centre.shape, matrix.shape, kind)
        is_batch, (d, k) = centre.ndim > 1 or matrix.ndim > 2, matrix.shape[-2:]
        self._require_normals(k, f"columns in {kind}", size, out, 1, is_batch)
        given = centre, matrix, kind, check_valid, tol, method
        options = d, k, self._vector_method, is_batch
        return self._drawer.draw_any(multivariate, given, size, dtype, out, options)
