"""The checked parameter of a multivariate draw: its means and factors, one of each or a batch."""

import dataclasses
import functools
import math
import warnings
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from gpugauss._distributions import factors
from gpugauss._distributions.covariance import Fault
from gpugauss._distributions.recent import Recent
from gpugauss._util import dtypes
from gpugauss._util.blocks import Blocks, Index, block_of
from gpugauss._util.dtypes import AnyArray, Dtype, HostArray, Shape
from gpugauss._util.mirrored import MirroredArray
from gpugauss.reference._distributions import ORDERED_SUM_LIMIT

BLOCK_VALUES = 1 << 17  # of a batch's parameters are converted or factored at a time.
MAX_STORED_BYTES = 32 << 20  # The factors of a larger batch are computed again as they are used.

KEPT: Recent[tuple[MirroredArray, tuple[Fault, ...]]] = Recent(max_entries=4)


class Moments(NamedTuple):
    """One mean and one factor, in the working precision."""

    mean: HostArray
    factor: MirroredArray

    def tobytes(self) -> bytes:
        """Return it as the kernels' Multivariate holds it."""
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
        """Give the arrays all of `out`'s axes, and copy any that writing to it would spoil."""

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
    """How to factor and judge a caller's matrices."""

    kind: factors.Kind
    method: str | None
    dtype: Dtype

    def factored(
        self, matrices: HostArray, name_of: Callable[[int], str] | None = None
    ) -> tuple[HostArray, tuple[Fault, ...]]:
        """Return the factors in the working precision. `name_of` names a matrix by its number."""
        try:
            found, faults = factors.of(matrices.reshape(-1, *matrices.shape[-2:]), *self)
        except factors.MatrixError as error:
            name = name_of(error.index) if name_of else self.kind
            raise ValueError(f"{name} is {error.reason}") from None
        return found.astype(dtypes.working(self.dtype), copy=False).reshape(matrices.shape), faults

    def kept(self, matrix: HostArray) -> tuple[MirroredArray, tuple[Fault, ...]]:
        return KEPT.find(self, (matrix,)) or KEPT.add(self, (matrix,), self._mirrored)

    def _mirrored(self, matrix: HostArray) -> tuple[MirroredArray, tuple[Fault, ...]]:
        factor, faults = self.factored(matrix)
        return MirroredArray(factor), faults


def _check_means(means: HostArray, dtype: Dtype) -> None:
    for block in [means] if means.size <= BLOCK_VALUES else (means[i] for i in _blocks(means, 1)):
        largest = float(np.maximum.reduce(abs(block.astype(np.float64)), None, initial=0))
        if not largest < math.inf:
            raise ValueError("mean is not finite: it holds NaN or infinity")
        if largest > dtypes.largest(dtype):
            raise ValueError(f"mean is too large for {dtype}")


def _complaint(
    faults: tuple[Fault, ...], tol: float | None, name_of: Callable[[int], str]
) -> str | None:
    for fault in faults:
        if not (fault.is_rounding if tol is None else fault.distance <= tol):
            return (
                f"{name_of(fault.number)} is {fault.reason}. It is {fault.distance:.2g} from a"
                " symmetric positive-semidefinite matrix; if that is rounding, give a larger tol"
            )
    return None


def _name_in_batch(kind: str, shape: Shape, index: Index, number: int) -> str:
    ranges = [range(n)[cut] for n, cut in zip(shape, index, strict=True)]
    places = np.unravel_index(number, [len(kept) for kept in ranges])
    return f"{kind}{[kept[place] for kept, place in zip(ranges, places, strict=True)]}"


def _without_repeats(array: HostArray, event_axes: int) -> HostArray:
    """Keep one item along each axis that a broadcast has only repeated."""
    return array[tuple(slice(None if step else 1) for step in array.strides[:-event_axes])]


def _room_for(shape: Shape, dtype: Dtype) -> HostArray:
    """Return an array for a batch's factors. Small ones lie side by side, as they are summed."""
    if max(shape[-2:]) > ORDERED_SUM_LIMIT:
        return np.empty(shape, dtype)
    return np.moveaxis(np.empty(shape[-2:] + shape[:-2], dtype), (0, 1), (-2, -1))


def _batch(
    request: Request, mean: HostArray, matrix: HostArray, tol: float | None, stops_early: bool
) -> tuple[Batch, str | None]:
    """Return a batch, and the complaint about its first invalid matrix."""
    shape = np.broadcast_shapes(mean.shape[:-1], matrix.shape[:-2])
    means, matrices = _without_repeats(mean, 1), _without_repeats(matrix, 2)
    working = dtypes.working(request.dtype)
    _check_means(means, request.dtype)
    if math.prod(matrices.shape[:-2]) == 1:
        factor, faults = request.kept(matrices.reshape(matrix.shape[-2:]))
        complaint = _complaint(faults, tol, lambda _: request.kind)
        return Batch(shape, means, factor, np.asarray, working), complaint
    complaint, is_stored = None, matrices.size * working.itemsize <= MAX_STORED_BYTES
    stored = _room_for(matrices.shape, working) if is_stored else None
    for index in _blocks(matrices, 2):
        name_of = functools.partial(_name_in_batch, request.kind, matrices.shape[:-2], index)
        found, faults = request.factored(matrices[index], name_of)
        complaint = complaint or _complaint(faults, tol, name_of)
        if complaint and stops_early:
            break
        if stored is not None:
            stored[index] = found
    if stored is not None:
        return Batch(shape, means, stored, np.asarray, working), complaint
    return Batch(shape, means, matrices, lambda part: request.factored(part)[0], working), complaint


def checked(
    dtype: Dtype,
    mean: HostArray,
    matrix: HostArray,
    kind: factors.Kind,
    check_valid: str,
    tol: float | None,
    method: str | None = None,
) -> Moments | Batch:
    """Check every mean and matrix, whose shapes must agree, before anything is drawn."""
    request = Request(kind, method, dtype)
    result: Moments | Batch
    if mean.ndim > 1 or matrix.ndim > 2:
        result, complaint = _batch(request, mean, matrix, tol, check_valid == "raise")
    else:
        _check_means(mean, dtype)
        factor, faults = request.kept(matrix)
        result = Moments(mean.astype(factor.host.dtype), factor)
        complaint = _complaint(faults, tol, lambda _: kind) if faults else None
    if complaint and check_valid == "raise":
        raise ValueError(complaint)
    if complaint and check_valid == "warn":
        warnings.warn(complaint, RuntimeWarning, stacklevel=6)
    return result
