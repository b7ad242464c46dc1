"""Brownian motion at given times. A path's first normals carry the most variance."""

import functools
import math
import typing
from dataclasses import dataclass
from typing import Any, overload

import numpy as np

from gpugauss._distributions import moments
from gpugauss._distributions.base import (
    Distribution,
    Draws,
    Transform,
    factory,
    require_choice,
)
from gpugauss._distributions.recent import Recent
from gpugauss._sequence import methods
from gpugauss._util import dtypes, dynamo
from gpugauss._util.docstrings import documented
from gpugauss._util.dtypes import FLOAT64, Dtype, HostArray, Shape
from gpugauss._util.mirrored import MirroredArray
from gpugauss.reference import _bridge, _paths
from gpugauss.typing import (
    Array,
    Construction,
    Factorization,
    Out,
    Parameter,
    RealDtype,
    SharedArray,
    Size,
)

MAX_VALUES = 1 << 21  # in one path, over all its motions
MAX_COMPONENTS = 1024  # of motions, and of times for "pca". At this size, PCA takes a second.
_BRIDGE_BYTES = 8 + 12 + 24 + 32  # per time: the time, its indices, its weights and its Knot
_CONSTRUCTIONS, _FACTORIZATIONS = typing.get_args(Construction), typing.get_args(Factorization)


@dataclass(eq=False)
class Schedule:
    """The distribution's only parameter: a plan, with its arrays laid out for the kernels."""

    plan: _paths.Plan

    @functools.cached_property
    def in_time(self) -> MirroredArray:
        """The kernels' Knots in order of time, or the factor's transpose."""
        if not isinstance(self.plan.in_time, _bridge.Bridge):
            return MirroredArray(self.plan.in_time.T)
        places, weights, _ = self.plan.in_time
        fields = [("weights", weights.dtype, 3), ("normal", f"u{weights.itemsize}")]
        knots = np.empty(len(places), fields)
        knots["weights"][by_time := places[:, 0] - 1] = weights
        knots["normal"][by_time] = np.arange(len(places), dtype=np.uint32)
        return MirroredArray(knots.view(np.uint8))

    @functools.cached_property
    def mixing(self) -> tuple[MirroredArray, MirroredArray] | None:
        """The transposes of the motions' factor and of the normals' order."""
        if self.plan.mixing is None or self.plan.order is None:
            return None
        return MirroredArray(self.plan.mixing.T), MirroredArray(self.plan.order.T)


# The largest plan, for 2^21 times and a `cov`, takes 160 MiB, so it evicts all the others.
KEPT: Recent[Schedule] = Recent(max_entries=8, max_bytes=128 << 20)


def _check_times(times: HostArray) -> None:
    if not np.isfinite(times).all():
        raise ValueError("times must be finite, but they include NaN or infinity")
    if times[0] < 0:
        raise ValueError(f"times must not be negative, but times[0] is {times[0]}")
    if (is_out_of_order := times[1:] <= times[:-1]).any():
        i = is_out_of_order.argmax() + 1
        raise ValueError(f"times must increase, but times[{i}] is {times[i]}, after {times[i - 1]}")


def _new_schedule(
    dtype: Dtype,
    construction: str,
    method: str | None,
    times: HostArray,
    cov: HostArray | None = None,
) -> Schedule:
    _check_times(times)
    duration, mixing, working = float(times[-1]), None, dtypes.working(dtype)
    if cov is None:
        require_fits_dtype(duration, dtype)
    else:
        request = moments.Request("cov", method, FLOAT64)
        mixing, faults = request.factored(cov)
        if faults and not faults[0].is_rounding:
            raise ValueError(f"cov is {faults[0].reason}")
        if faults and method is None:  # The root of a repaired matrix is another kind of factor.
            mixing = request.factored(mixing @ mixing.T)[0]
        variance = max(float(np.diag(cov).max()), 0)
        require_fits_dtype(duration, working)
        if not 10 * math.sqrt(variance) * math.sqrt(duration) <= dtypes.largest(dtype):
            raise ValueError(f"cov is too large for {dtype} over a time of {duration:g}")
        if not 10 * math.sqrt(variance) <= dtypes.largest(working):
            raise ValueError(f"cov is too large for {working}")
    return Schedule(_paths.Plan.of(times, mixing, construction, working, method in ("eigh", "svd")))


def _schedule(
    dtype: Dtype, times: HostArray, cov: HostArray | None, construction: str, method: str | None
) -> Schedule:
    kind = dtype, construction, method, cov is None
    arrays = (times,) if cov is None else (times, cov)
    if found := KEPT.find(kind, arrays):
        return found
    motions = 0 if cov is None else len(cov)
    each_time = 8 * (len(times) + 1) if construction == "pca" else _BRIDGE_BYTES
    size = (each_time + 4 * motions) * len(times) + 16 * motions**2
    make = functools.partial(_new_schedule, dtype, construction, method)
    return KEPT.add(kind, arrays, make, size)


def require_fits_dtype(duration: float, dtype: Dtype) -> None:
    if not 10 * math.sqrt(duration) <= dtypes.largest(dtype):
        raise ValueError(
            f"over a time of {duration:g}, the motion would be too large for {dtype};"
            " use a wider dtype, or larger units of time"
        )


_PATHS = Transform(
    reference=lambda z, schedule: _paths.paths(z, schedule.plan),
    cuda="paths",
    compiled="bridge",
    in_place=False,
)


@factory
def paths(dtype: object, normals: int, method: str, shape: Shape) -> Distribution:
    """`normals` and `shape` are those of one path."""
    chosen = dtypes.one_of(dtype, dtypes.REAL)
    return Distribution(
        methods.for_normals(method, chosen, None),
        chosen,
        _PATHS,
        prepare=functools.partial(_schedule, chosen),
        sample_shape=(normals,),
        event_shape=shape,
    )


@documented
class PathDraws(Draws):
    # fmt: off
    @overload
    def brownian_paths(self, times: Parameter, size: Size | None = None, *,
                       cov: Parameter | None = None, construction: Construction = ...,
                       method: Factorization | None = None,
                       dtype: RealDtype = None, out: None = None) -> Array: ...
    @overload
    def brownian_paths(self, times: Parameter, size: Size | None = None, *,
                       cov: Parameter | None = None, construction: Construction = ...,
                       method: Factorization | None = None,
                       dtype: RealDtype = None, out: Out) -> Out: ...
    # fmt: on
    @dynamo.untraced
    def brownian_paths(
        self,
        times: Parameter,
        size: Size | None = None,
        *,
        cov: Parameter | None = None,
        construction: Construction = "bridge",
        method: Factorization | None = None,
        dtype: RealDtype = None,
        out: SharedArray | None = None,
    ) -> Any:
        """Draw paths of Brownian motion at the given times.

        Each path is one standard Brownian motion, or `k` correlated ones if `cov` is given. Every
        motion starts from 0 at time 0.

        Parameters
        ----------
        times : array_like of one axis
            Increasing times, which must not be negative and need not be evenly spaced. The first
            may be 0. There can be at most 2^21 of them, divided by the number of motions.
        size : int or tuple of ints, optional
            The number of paths, or the shape of an array of paths. The default comes from `out`, or
            else one path is drawn.
        cov : array_like of shape (k, k), optional
            The covariance of `k` motions over one unit of time, for `k` up to 1,024. It may be
            singular.
        construction : {"bridge", "pca"}, optional
            How a path is built from normal samples. Both give the same distribution. "bridge", the
            default, draws the last time first and then bisects. "pca" uses principal components. It
            is slower but often more accurate with Sobol points, and allows at most 1,024 times
            after 0.
        method : {"cholesky", "eigh", "svd"}, optional
            How `cov` is factored, as in `multivariate_normal`. With the default, a small change in
            `cov` makes a small change in each path, as finite differences need, provided that no
            variance is exactly 0. "eigh" and "svd" use principal components. They are often more
            accurate with Sobol points, but the paths can jump when `cov` or `times` changes.
        {real_dtype}
        {out}

        Returns
        -------
        paths : array
            The shape is `(*size, len(times))`, or `(*size, k, len(times))` if `cov` is given. It is
            `out` if that is given, and otherwise a new array on the generator's device.

        Raises
        ------
        ValueError
            If the times are not finite, are negative, do not increase or are too many, `cov` is not
            a valid covariance, or another argument has an invalid value.
        {draw_errors}

        Notes
        -----
        A path uses one normal sample for each motion and each time after 0. On a `Sobol` sequence,
        each path uses one point, so the sequence must have exactly that many dimensions, and `size`
        can have only one axis.

        Examples
        --------
        >>> gpugauss.default_rng(42).brownian_paths([0, 0.5, 1], size=2).round(3)
        array([[ 0.   ,  0.468,  0.897],
               [ 0.   ,  0.015, -0.632]])

        Two correlated motions at three times after 0 need six Sobol dimensions:

        >>> cov = [[1, 0.5], [0.5, 2]]
        >>> gpugauss.Sobol(6, seed=42).brownian_paths([0, 0.25, 0.5, 2], 1024, cov=cov).shape
        (1024, 2, 4)
        """
        require_choice(construction, "construction", _CONSTRUCTIONS)
        if method is not None:
            require_choice(method, "method", _FACTORIZATIONS)
        grid = self._drawer.on_host(times, "times", max_size=MAX_VALUES)
        if grid.ndim != 1 or not grid.size:
            raise ValueError(
                f"times must be a vector of 1 to 2^21 values, not of shape {grid.shape}"
            )
        grid = np.ascontiguousarray(grid, np.float64)
        steps, matrix = len(grid) - (grid.item(0) == 0), None
        if not steps:
            raise ValueError("times must hold a time after 0")
        if construction == "pca" and steps > MAX_COMPONENTS:
            raise ValueError(
                f"construction='pca' takes at most {MAX_COMPONENTS:,} times after 0, not"
                f" {steps:,}; use construction='bridge'"
            )
        shape, normals = grid.shape, steps
        counted = "times" if steps == len(grid) else "times after 0"
        if cov is not None:
            matrix = self._drawer.on_host(cov, "cov", max_size=MAX_COMPONENTS**2)
            if matrix.ndim != 2 or not 0 < len(matrix) == matrix.shape[1]:
                raise ValueError(
                    f"cov must be one k × k matrix for k motions, not of shape {matrix.shape}"
                )
            shape, normals = (len(matrix), len(grid)), len(matrix) * steps
            counted = f"normals in a path ({len(matrix):,} motions × {steps:,} {counted})"
            if math.prod(shape) > MAX_VALUES:
                raise ValueError(f"a path of shape {shape} is past the limit of 2^21 values")
        self._require_normals(normals, counted, size, out, len(shape))
        given, options = (grid, matrix, construction, method), (normals, self._vector_method, shape)
        return self._drawer.draw_any(paths, given, size, dtype, out, options)
