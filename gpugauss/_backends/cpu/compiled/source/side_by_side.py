"""Operations on tables of vectors, in which each lane belongs to a different Brownian path.

They take addresses and byte strides as integers. Lanes are independent, so a path has the same bits
wherever it is in a draw.
"""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import cgutils

from gpugauss._backends.cpu.compiled.source import machine
from gpugauss._backends.cpu.compiled.source.lanes import F32, F64, I64, Lanes
from gpugauss._util.dtypes import FLOAT64, Dtype


def _at(b: Any, address: Any, step: Any = None, times: int = 0) -> Any:
    moved = b.add(address, b.mul(step, I64(times))) if times else address
    return b.inttoptr(moved, cgutils.voidptr_t)


def _step(emit: Callable[..., None]) -> Any:
    return machine.inline(types.none, *[types.int64] * (emit.__code__.co_argcount - 1))(emit)


def _real(dtype: Dtype) -> Any:
    return F64 if dtype == FLOAT64 else F32


def weighted_sum(dtype: Dtype, lanes: int) -> Any:
    """Return the step that computes a weighted sum of three vectors, without fused operations."""

    def emit(b: Any, out: Any, first: Any, second: Any, third: Any, weights: Any) -> None:
        x, y, z = (
            Lanes.load(b, _at(b, vector), _real(dtype), lanes)
            * Lanes.load(b, _at(b, weights), _real(dtype), 1, k)
            for k, vector in enumerate((first, second, third))
        )
        (x + y + z).store(_at(b, out))

    return _step(emit)


def product(dtype: Dtype, lanes: int, rows: int) -> Any:
    """Return the step that multiplies some rows of a matrix by a column of vectors."""

    def emit(
        b: Any, out: Any, out_step: Any, matrix: Any, terms: Any, column: Any, step: Any
    ) -> None:
        real, row_bytes = _real(dtype), b.mul(terms, I64(dtype.itemsize))
        zero = Lanes.of(b, [real(0)] * lanes)
        sums = [cgutils.alloca_once_value(b, zero.value) for _ in range(rows)]
        with cgutils.for_range(b, terms) as term:
            x = Lanes.load(b, _at(b, b.add(column, b.mul(term.index, step))), real, lanes)
            for row, total in enumerate(sums):
                weight = Lanes.load(b, _at(b, matrix, row_bytes, row), real, 1, term.index)
                b.store(x.fma(weight, x.new(b.load(total))).value, total)
        for row, total in enumerate(sums):
            zero.new(b.load(total)).store(_at(b, out, out_step, row))

    return _step(emit)


def copy(dtype: Dtype, lanes: int) -> Any:
    """Return the step that copies a vector."""

    def emit(b: Any, out: Any, start: Any) -> None:
        Lanes.load(b, _at(b, start), _real(dtype), lanes).store(_at(b, out))

    return _step(emit)


def transpose(dtype: Dtype, size: int) -> Any:
    """Return the step that copies and transposes a square tile. `size` is a power of two."""

    def emit(b: Any, out: Any, out_step: Any, start: Any, step: Any) -> None:
        rows = [Lanes.load(b, _at(b, start, step, k), _real(dtype), size) for k in range(size)]
        for bit in (1 << place for place in range(size.bit_length() - 1)):
            # Swap this bit of the row's number with the same bit of the column's.
            rows = [
                rows[k & ~bit].take(
                    (j & ~bit | k & bit | (size if j & bit else 0) for j in range(size)),
                    rows[k | bit],
                )
                for k in range(size)
            ]
        for k, row in enumerate(rows):
            row.store(_at(b, out, out_step, k))

    return _step(emit)
