"""Brownian paths from their normals, as reference/_paths.py defines them.

Several paths are made side by side, one in each lane of a vector. Their normals are transposed into
a table of vectors, the plan runs on whole vectors, and the result is transposed back.
"""

from typing import Any

import numba

from gpugauss._backends.cpu.compiled.source import machine, side_by_side
from gpugauss._backends.cpu.compiled.source.lanes import I32
from gpugauss._backends.cpu.compiled.source.machine import ADDRESS, Code
from gpugauss._backends.cpu.compiled.source.machine import as_integer as address
from gpugauss._util import dtypes

# Each variant is compiled with its own values of the globals below.
# Paths made at once, bytes per number, rows per product, and the side of a transpose tile.
_LANES = _SIZE = _ROWS = _TILE = 0
_weighted_sum: Any = None
_many_rows: Any = None
_one_row: Any = None
_transpose_tile: Any = None
_copy_number: Any = None
_copy_vector: Any = None
_wide_row: Any = None


_index = machine.reader(numba.uint32, I32)


def _make_paths(
    z: Any, mixing: Any, order: Any, places: Any, weights: Any, factor: Any, out: Any, scratch: Any
) -> None:
    """Fill `out`, of shape (paths, motions, times). Arrays that the plan does not have are null.

    `order` has one row per component in time. `scratch` starts with the shape of `out` and the
    number of normals per path, and the rest of it is zero.
    """

    def transpose(to: int, to_step: int, start: int, step: int, rows: int, columns: int) -> None:
        if rows >= _TILE and columns >= _TILE:  # The last tiles may overlap their neighbours.
            for row in range(0, rows, _TILE):
                i = min(row, rows - _TILE)
                for column in range(0, columns, _TILE):
                    j = min(column, columns - _TILE)
                    there, here = to + j * to_step + i * _SIZE, start + i * step + j * _SIZE
                    _transpose_tile(there, to_step, here, step)
        else:
            for i in range(rows):
                for j in range(columns):
                    _copy_number(to + j * to_step + i * _SIZE, start + i * step + j * _SIZE)

    count, motions, times, normals = scratch[0], scratch[1], scratch[2], scratch[3]
    values, vector, steps = motions * times, _LANES * _SIZE, normals // motions
    factor_rows, knots = (times, 0) if address(factor) else (0, steps)
    # A motion's normals are mixed _ROWS vectors at a time, so its row of a table is padded.
    padded = -(-steps // _ROWS) * _ROWS if address(mixing) else steps
    pitch, room = padded * vector, motions * padded
    # After its header, `scratch` holds a vector of zeros, then tables for the normals, the
    # reordered normals and the paths. A single lane needs no tables, and works directly on `z` and
    # `out`.
    zero = (address(scratch) + 32 + vector - 1) // vector * vector
    for path in range(0, count, _LANES):
        used = min(_LANES, count - path)
        given = table = address(z) + path * normals * _SIZE
        wanted = w = address(out) + path * values * _SIZE
        if _LANES > 1:
            table, w = zero + vector, zero + (1 + 2 * room) * vector
            transpose(table, vector, given, normals * _SIZE, used, normals)
        if address(mixing):
            ordered = table + room * vector
            for i in range(motions):
                for j in range(steps):
                    place = _index(order, j * motions + i)
                    _copy_vector(ordered + i * pitch + j * vector, table + place * vector)
            for at in range(0, pitch, _ROWS * vector):
                for i in range(motions):
                    of_motion = address(mixing) + i * motions * _SIZE
                    _wide_row(table + i * pitch + at, 0, of_motion, motions, ordered + at, pitch)
        for motion in range(motions):
            own, row = table + motion * pitch, w + motion * times * vector
            whole, row_bytes = factor_rows - factor_rows % _ROWS, steps * _SIZE
            for t in range(0, whole, _ROWS):
                of_time = address(factor) + t * row_bytes
                _many_rows(row + t * vector, vector, of_time, steps, own, vector)
            for t in range(whole, factor_rows):
                _one_row(row + t * vector, 0, address(factor) + t * row_bytes, steps, own, vector)
            origin = row + (times - steps - 1) * vector  # where time 0 is, or would be
            for k in range(knots):
                at, before = _index(places, 3 * k), _index(places, 3 * k + 1)
                after = _index(places, 3 * k + 2)
                _weighted_sum(
                    origin + at * vector,
                    origin + before * vector if before else zero,
                    origin + after * vector if after else zero,
                    own + k * vector,
                    address(weights) + 3 * k * _SIZE,
                )
        if _LANES > 1:
            transpose(wanted, values * _SIZE, w, vector, values, used)


def paths(dtype_name: str, lanes: int) -> Code:
    dtype = dtypes.named(dtype_name)
    in_register = 32 // dtype.itemsize  # Eight accumulators hide the multiply latency.
    return machine.compiled(
        _make_paths,
        [ADDRESS] * 8,
        _LANES=lanes,
        _SIZE=dtype.itemsize,
        _ROWS=in_register,
        _TILE=in_register,
        _weighted_sum=side_by_side.weighted_sum(dtype, lanes),
        _many_rows=side_by_side.product(dtype, lanes, in_register),
        _one_row=side_by_side.product(dtype, lanes, 1),
        _transpose_tile=side_by_side.transpose(dtype, in_register),
        _copy_vector=side_by_side.copy(dtype, lanes),
        _copy_number=side_by_side.copy(dtype, 1),
        _wide_row=side_by_side.product(dtype, lanes * in_register, 1),
    )
