"""Brownian paths from their normals, as reference/_paths.py defines them.

Several paths are made side by side, one in each lane of a vector. Their normals are transposed into
a table of vectors, the plan runs on whole vectors, and the result is transposed back.
"""

import functools
from typing import Any

import numba
import numpy as np
from numba import types

from gpugauss._backends.cpu.compiled import machine, side_by_side
from gpugauss._distributions.base import Distribution
from gpugauss._distributions.paths import Schedule
from gpugauss._util.dtypes import FLOAT32, FLOAT64, Dtype, HostArray
from gpugauss.reference import _paths
from gpugauss.reference._bridge import Bridge

# With more normals in a path, a block holds too few paths to fill the lanes. BLAS then does each
# path's products, and the bridge runs in one lane.
_MAX_SIDE_BY_SIDE = 4096

_ABSENT = {dtype: np.empty((0, 0), dtype) for dtype in (FLOAT32, FLOAT64)}
_NO_INDICES = np.empty((0, 0), np.uint32)

# Each variant is compiled with its own values of these names.
_LANES = _SIZE = _ROWS = _TILE = 0  # paths at once; bytes a number; rows a product; a tile's side
_weighted_sum: Any = None
_many_rows: Any = None
_one_row: Any = None
_transpose_tile: Any = None
_copy_number: Any = None
_copy_vector: Any = None
_wide_row: Any = None


def _make_paths(
    z: Any, mixing: Any, order: Any, places: Any, weights: Any, factor: Any, out: Any
) -> None:
    """Fill `out`, of shape (paths, motions, times). Parts that the plan lacks are empty arrays.

    `order` has a row for each component in time.
    """

    def address(array: Any) -> Any:
        return numba.int64(array.ctypes.data)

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

    count, motions, times = out.shape
    normals, values, vector = z.shape[1], motions * times, _LANES * _SIZE
    steps = normals // motions
    # A motion's normals are mixed _ROWS vectors at a time, so its row of a table is padded.
    padded = -(-steps // _ROWS) * _ROWS if len(mixing) else steps
    pitch, room = padded * vector, motions * padded
    # It holds a vector of zeros, and tables for the normals, for those in order, and for the paths.
    # A single lane needs no tables, and works on `z` and `out` themselves.
    scratch = np.zeros((2 + (2 * room + values if _LANES > 1 else 0)) * _LANES, z.dtype)
    zero = (address(scratch) + vector - 1) // vector * vector
    for path in range(0, count, _LANES):
        used = min(_LANES, count - path)
        given = table = address(z) + path * normals * _SIZE
        wanted = w = address(out) + path * values * _SIZE
        if _LANES > 1:
            table, w = zero + vector, zero + (1 + 2 * room) * vector
            transpose(table, vector, given, normals * _SIZE, used, normals)
        if len(mixing):
            ordered = table + room * vector
            for i in range(motions):
                for j in range(steps):
                    _copy_vector(ordered + i * pitch + j * vector, table + order[j, i] * vector)
            for at in range(0, pitch, _ROWS * vector):
                for i in range(motions):
                    of_motion = address(mixing) + i * motions * _SIZE
                    _wide_row(table + i * pitch + at, 0, of_motion, motions, ordered + at, pitch)
        for motion in range(motions):
            own, row = table + motion * pitch, w + motion * times * vector
            whole, row_bytes = len(factor) - len(factor) % _ROWS, steps * _SIZE
            for t in range(0, whole, _ROWS):
                of_time = address(factor) + t * row_bytes
                _many_rows(row + t * vector, vector, of_time, steps, own, vector)
            for t in range(whole, len(factor)):
                _one_row(row + t * vector, 0, address(factor) + t * row_bytes, steps, own, vector)
            origin = row + (times - steps - 1) * vector  # where time 0 is, or would be
            for k in range(len(places)):
                at, before, after = places[k, 0], places[k, 1], places[k, 2]
                _weighted_sum(
                    origin + at * vector,
                    origin + before * vector if before else zero,
                    origin + after * vector if after else zero,
                    own + k * vector,
                    address(weights) + 3 * k * _SIZE,
                )
        if _LANES > 1:
            transpose(wanted, values * _SIZE, w, vector, values, used)
    scratch[0] = 0  # Numba frees an array after its last use, and does not count uses by address.


@functools.cache
def _compiled(dtype: Dtype, lanes: int) -> Any:
    real, indices = numba.from_dtype(dtype), types.uint32[:, ::1]
    matrix = real[:, ::1]
    signature = types.none(matrix, matrix, indices, indices, matrix, matrix, real[:, :, ::1])
    in_register = 32 // dtype.itemsize  # Eight registers of sums hide the latency of a product.
    return machine.compiled(
        functools.partial(numba.njit, signature, nogil=True, error_model="numpy"),
        _make_paths,
        f"{dtype.name}_{lanes}",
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


def paths(distribution: Distribution, z: HostArray, schedule: Schedule) -> HostArray:
    """Return the paths for the normals `z`, which this may overwrite."""
    plan, normals, lanes = schedule.plan, z.reshape(-1, z.shape[-1]), 8
    mixing = weights = factor = _ABSENT[z.dtype]
    order = places = _NO_INDICES
    if z.shape[-1] > _MAX_SIDE_BY_SIDE:
        if not isinstance(plan.in_time, Bridge):
            return _paths.paths(z, plan)
        normals, lanes = _paths.mixed(z, plan).reshape(normals.shape), 1
    elif plan.mixing is not None and plan.order is not None:
        mixing, order = plan.mixing, plan.order
    elif len(normals) <= 2 and isinstance(plan.in_time, Bridge):
        lanes = 1  # The bridge gives the same bits in any number of lanes.
    if isinstance(plan.in_time, Bridge):
        places, weights, _ = plan.in_time
    else:
        factor = plan.in_time
    motions, times = (1, *distribution.event_shape)[-2:]
    shape = len(normals), motions, times
    is_in_place = lanes > 1 and not plan.starts_at_zero  # The tables hold the normals meanwhile.
    w = normals.reshape(shape) if is_in_place else np.empty(shape, z.dtype)
    _compiled(z.dtype, lanes)(normals, mixing, order, places, weights, factor, w)
    if plan.starts_at_zero:
        w[..., 0] = 0
    return w
