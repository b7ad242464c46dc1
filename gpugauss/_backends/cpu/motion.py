"""Increments of a Brownian motion on the CPU. Each block stays in the cache for all its terms."""

import numpy as np

from gpugauss._backends.cpu.engine import Engine, Tile
from gpugauss._backends.increment import Endpoint, Increment
from gpugauss._util.dtypes import HostArray

SMALL = 1 << 13  # elements. Each takes about 40 normals, so more justify a second thread.
_MAX_MEMO_SIZE = 1 << 15  # elements in the largest motion whose normals are cached


def _total(
    engine: Engine, tile: Tile, endpoint: Endpoint, place: slice, spare: HostArray | None
) -> HostArray | None:
    """Return a block of an endpoint's sum, or None for 0. It may be written to `spare`."""
    total = None if endpoint.total is None else endpoint.total[place]
    if endpoint.terms.nodes.size:
        if total is None:
            total = (
                np.empty(place.stop - place.start, tile.method.dtype) if spare is None else spare
            )
        engine.add_terms(tile, endpoint.terms, total, from_zero=True)
    return total


def fill_block(engine: Engine, increment: Increment, offset: int, out: HostArray) -> None:
    """Write elements to `out`, starting at `offset`. `out` is whole rows or part of one row."""
    method, length, size = increment.normals.method, increment.length, out.size
    row, first = divmod(offset, length)
    roots = increment.roots.host[row : row + max(size // length, 1)]
    is_whole = size == length * len(increment.roots.host)
    memos = increment.memos if is_whole and size <= _MAX_MEMO_SIZE else None
    tile, place = Tile(method, roots, first, min(size, length), memos), slice(offset, offset + size)
    is_direct = out.dtype == method.dtype and out.flags.c_contiguous
    values = out.reshape(-1) if is_direct else np.empty(size, method.dtype)

    start = _total(engine, tile, increment.start, place, None)
    end = _total(engine, tile, increment.end, place, values)
    if start is not None:
        np.subtract(0 if end is None else end, start, out=values)
    elif end is not values:
        values[...] = 0 if end is None else end
    if increment.coarse.nodes.size:
        engine.add_terms(tile, increment.coarse, values, from_zero=False)
    if not is_direct:
        with np.errstate(over="ignore"):  # As on the GPU, overflow gives infinity.
            out[...] = values.reshape(out.shape)
