"""Brownian paths from their normals, as reference/_bridge.py defines them."""

import functools
from typing import Any

import numba
import numpy as np
from numba import types

from gpugauss._backends.cpu.compiled import machine
from gpugauss._distributions.base import Distribution
from gpugauss._distributions.paths import Schedule
from gpugauss._util.dtypes import Dtype, HostArray

_TOGETHER = 4  # paths. Each value waits for earlier ones, but not for another path's.


def _bisect(z: Any, places: Any, weights: Any, w: Any) -> None:
    """`w` has a first column for time 0."""
    for first in range(0, len(z), _TOGETHER):
        rows = min(_TOGETHER, len(z) - first)
        for row in range(first, first + rows):
            w[row, 0] = 0
        for k in range(len(places)):
            at, before, after = places[k, 0], places[k, 1], places[k, 2]
            left, right, deviation = weights[k, 0], weights[k, 1], weights[k, 2]
            for path in range(first, first + rows):
                row = numba.uint64(path)  # Unsigned indices need no test for a negative one.
                w[row, at] = left * w[row, before] + right * w[row, after] + deviation * z[row, k]


@functools.cache
def _compiled(dtype: Dtype) -> Any:
    matrix = numba.from_dtype(dtype)[:, ::1]
    signature = types.none(matrix, types.uint32[:, ::1], matrix, matrix)
    return machine.compiled(
        functools.partial(numba.njit, signature, nogil=True), _bisect, dtype.name
    )


def paths(_: Distribution, z: HostArray, schedule: Schedule) -> HostArray:
    normals = z.reshape(-1, z.shape[-1])
    w = np.empty((len(normals), z.shape[-1] + 1), z.dtype)
    _compiled(z.dtype)(normals, schedule.bridge.places, schedule.bridge.weights, w)
    return w[:, 1:]
