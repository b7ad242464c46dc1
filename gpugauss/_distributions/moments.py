"""Checking and preparing the means and factors of a multivariate draw, single or batched."""

import dataclasses
import functools
import math
import warnings
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from gpugauss._distributions import factors
from gpugauss._distributions.covariance import Defect
from gpugauss._distributions.recent import Recent
from gpugauss._util import dtypes
from gpugauss._util.blocks import Blocks, Index, block_of
from gpugauss._util.dtypes import AnyArray, Dtype, HostArray, Shape
from gpugauss._util.mirrored import MirroredArray
from gpugauss.reference._distributions import ORDERED_SUM_LIMIT

BLOCK_VALUES = 1 << 17  # A batch's parameters are converted or factored this many values at a time.
MAX_STORED_BYTES = 32 << 20  # The factors of a larger batch are computed again as they are used.

KEPT: Recent[tuple[MirroredArray, tuple[Defect, ...]]] = Recent(max_entries=4)


class Moments(NamedTuple):
    """One mean and one factor, in the working precision."""

    mean: HostArray
    factor: MirroredArray

    def tobytes(self) -> bytes:
        """Return the bytes of the kernels' Multivariate struct."""
        return np.column_stack([self.factor.host, self.mean]).tobytes()

    def pieces(self) -> Iterator[tuple[Index, "Moments"]]:
        yield (), self


def _blocks(array: HostArray, event_axes: int) -> Iterator[Index]:
    """Cut an array of vectors or matrices into blocks. An axis that broadcasts is left whole."""
    shape = array.shape[:-event_axes]
    if array.size:
        for index in Blocks(shape, BLOCK_VALUES // math.prod(array.shape[-event_axes:])):
            yield tuple(cut if n > 1 else slice(None) for n, cut in zip(shape, index, strict=True))


def _part(array: HostArray, index: Index) -> HostArray:
    cuts = (slice(None) if n == 1 else cut for n, cut in zip(array.shape, index, strict=False))
    part: HostArray = block_of(array, tuple(cuts))
    return part


@dataclasses.dataclass(frozen=True)
class Batch:
    """Means and matrices that broadcast to `shape`. A job slices it as it would an array."""

    shape: Shape
    means: HostArray  # as the caller gave them
    matrices: HostArray | MirroredArray  # or the one factor that all the means share
    to_factors: Callable[[HostArray], HostArray]
    working: Dtype

    def _mapped(self, shape: Shape, change: Callable[[HostArray, int], HostArray]) -> "Batch":
        """Apply a function to each array and the number of its axes that are not the batch's."""
        matrices = self.matrices
        if isinstance(matrices, np.ndarray):
            matrices = change(matrices, 2)
        return Batch(shape, change(self.means, 1), matrices, self.to_factors, self.working)

    def __getitem__(self, index: Index) -> "Batch":
        shape = tuple(len(range(n)[cut]) for n, cut in zip(self.shape, index, strict=True))
        return self._mapped(shape, lambda array, _: _part(array, index))

    def for_output(self, out: AnyArray) -> "Batch":
        """Give the arrays all of `out`'s axes, and copy any that writing to it would overwrite."""

        def aligned(array: HostArray, event_axes: int) -> HostArray:
            array = np.expand_dims(array, tuple(range(out.ndim - 1 + event_axes - array.ndim)))
            if not (isinstance(out, np.ndarray) and np.may_share_memory(array, out)):
                return array
            # `out` itself needs no copy: each mean is read just before it is written.
            return array if array.__array_interface__ == out.__array_interface__ else array.copy()

        return self._mapped((1,) * (out.ndim - 1 - len(self.shape)) + self.shape, aligned)

    def pieces(self) -> Iterator[tuple[Index, Moments]]:
        """Yield blocks of the draw's index, each with its means and factors."""
        if isinstance(self.matrices, MirroredArray):
            yield (), Moments(self.means.astype(self.working, order="C"), self.matrices)
            return
        for index in _blocks(self.matrices, 2):
            means = _part(self.means, index).astype(self.working, order="C")
            yield index, Moments(means, MirroredArray(self.to_factors(self.matrices[index])))


class Request(NamedTuple):
    """How to factor and validate a caller's matrices."""

    kind: factors.Kind
    method: str | None
    dtype: Dtype

    def factored(
        self, matrices: HostArray, name_of: Callable[[int], str] | None = None
    ) -> tuple[HostArray, tuple[Defect, ...]]:
        """Return the factors in the working precision. `name_of` names a matrix by its number."""
        try:
            found, defects = factors.of(matrices.reshape(-1, *matrices.shape[-2:]), *self)
        except factors.MatrixError as error:
            name = name_of(error.index) if name_of else self.kind
            raise ValueError(f"{name} is {error.reason}") from None
        return found.astype(dtypes.working(self.dtype), copy=False).reshape(matrices.shape), defects

    def cached(self, matrix: HostArray) -> tuple[MirroredArray, tuple[Defect, ...]]:
        return KEPT.find(self, (matrix,)) or KEPT.add(self, (matrix,), self._mirrored)

    def _mirrored(self, matrix: HostArray) -> tuple[MirroredArray, tuple[Defect, ...]]:
        factor, defects = self.factored(matrix)
        return MirroredArray(factor), defects


def _check_means(means: HostArray, dtype: Dtype) -> None:
    for block in [means] if means.size <= BLOCK_VALUES else (means[i] for i in _blocks(means, 1)):
        largest = float(np.maximum.reduce(abs(block.astype(np.float64)), None, initial=0))
        if not largest < math.inf:
            raise ValueError("mean is not finite: it holds NaN or infinity")
        if largest > dtypes.largest(dtype):
            raise ValueError(f"mean is too large for {dtype}")


def _first_error(
    defects: tuple[Defect, ...], tol: float | None, name_of: Callable[[int], str]
) -> str | None:
    for defect in defects:
        if not (defect.is_rounding if tol is None else defect.distance <= tol):
            enough = 1.1 * max(each.distance for each in defects)  # also after rounding
            return (
                f"{name_of(defect.number)} is {defect.reason}. It is {defect.distance:.2g} from a"
                " symmetric positive-semidefinite matrix. If that is rounding, as it can be in a"
                f" posterior with almost no noise, pass tol={enough:.2g}"
            )
    return None


def _name_in_batch(kind: str, shape: Shape, index: Index, number: int) -> str:
    ranges = [range(n)[cut] for n, cut in zip(shape, index, strict=True)]
    places = np.unravel_index(number, [len(axis) for axis in ranges])
    return f"{kind}{[axis[place] for axis, place in zip(ranges, places, strict=True)]}"


def _without_repeats(array: HostArray, event_axes: int) -> HostArray:
    """Undo broadcasting: keep one item along each batch axis whose stride is 0."""
    return array[tuple(slice(None if step else 1) for step in array.strides[:-event_axes])]


def _empty_factors(shape: Shape, dtype: Dtype) -> HostArray:
    """Allocate a batch's factors. For small ones the batch axes are innermost, which is faster."""
    if max(shape[-2:]) > ORDERED_SUM_LIMIT:
        return np.empty(shape, dtype)
    return np.moveaxis(np.empty(shape[-2:] + shape[:-2], dtype), (0, 1), (-2, -1))


def _batch(
    request: Request, mean: HostArray, matrix: HostArray, tol: float | None, stops_early: bool
) -> tuple[Batch, str | None]:
    """Return a batch, and the error message for its first invalid matrix."""
    shape = np.broadcast_shapes(mean.shape[:-1], matrix.shape[:-2])
    means, matrices = _without_repeats(mean, 1), _without_repeats(matrix, 2)
    working = dtypes.working(request.dtype)
    _check_means(means, request.dtype)
    if math.prod(matrices.shape[:-2]) == 1:
        factor, defects = request.cached(matrices.reshape(matrix.shape[-2:]))
        message = _first_error(defects, tol, lambda _: request.kind)
        return Batch(shape, means, factor, np.asarray, working), message
    message, is_stored = None, matrices.size * working.itemsize <= MAX_STORED_BYTES
    stored = _empty_factors(matrices.shape, working) if is_stored else None
    for index in _blocks(matrices, 2):
        name_of = functools.partial(_name_in_batch, request.kind, matrices.shape[:-2], index)
        found, defects = request.factored(matrices[index], name_of)
        message = message or _first_error(defects, tol, name_of)
        if message and stops_early:
            break
        if stored is not None:
            stored[index] = found
    if stored is not None:
        return Batch(shape, means, stored, np.asarray, working), message
    return Batch(shape, means, matrices, lambda part: request.factored(part)[0], working), message


def checked(
    dtype: Dtype,
    mean: HostArray,
    matrix: HostArray,
    kind: factors.Kind,
    check_valid: str,
    tol: float | None,
    method: str | None = None,
) -> Moments | Batch:
    """Validate every mean and matrix before anything is drawn. The caller checks the shapes."""
    request = Request(kind, method, dtype)
    result: Moments | Batch
    if mean.ndim > 1 or matrix.ndim > 2:
        result, message = _batch(request, mean, matrix, tol, check_valid == "raise")
    else:
        _check_means(mean, dtype)
        factor, defects = request.cached(matrix)
        result = Moments(mean.astype(factor.host.dtype), factor)
        message = _first_error(defects, tol, lambda _: kind) if defects else None
    if message and check_valid == "raise":
        raise ValueError(message)
    if message and check_valid == "warn":
        warnings.warn(message, RuntimeWarning, stacklevel=6)
    return result
