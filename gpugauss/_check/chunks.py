"""Splitting an array into chunks that need little memory."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from gpugauss._util.blocks import Blocks, Index, c_steps
from gpugauss._util.dtypes import AnyArray, Dtype, Shape


class Chunk(NamedTuple):
    """The next samples as a contiguous vector, with the layout of the array they came from."""

    values: AnyArray
    lags: Mapping[int, int] = {}  # each axis's stride in samples, for strides above 1
    row: int = 0  # the lag from one row to the next, or 0


def laid_out(values: AnyArray, shape: Shape, parts: int = 1) -> Chunk:
    """Describe consecutive values of a C-order array that has `parts` samples per element."""
    steps = {axis: step for axis, step in enumerate(c_steps(shape, parts)) if shape[axis] > 1}
    row = list(steps.values())[-2] if len(steps) > 1 else 0
    return Chunk(values, {axis: step for axis, step in steps.items() if step > 1}, row)


def flat(block: AnyArray, part: Dtype) -> AnyArray:
    """Return the values in C order. A complex value becomes its real and imaginary parts."""
    if not block.dtype.isnative:
        block = block.astype(block.dtype.newbyteorder(), order="C")
    return (block if block.flags.c_contiguous else block.copy()).reshape(-1).view(part)


def blocks(shape: Shape, limit: int) -> Iterator[Index]:
    return iter(Blocks(shape, limit) if math.prod(shape) else ())


def tiles(shape: Shape, chunks: Sequence[Any] | None, limit: int) -> Iterator[Index]:
    """Split a Dask, Zarr or HDF5 array at its chunk boundaries, so each chunk is read only once.

    Small chunks are joined, up to `limit` elements.
    """
    if not all(isinstance(extent, int) for extent in shape):
        raise ValueError(f"the shape {shape} is not known; call compute_chunk_sizes() first")
    chunks = chunks or (1,) * len(shape)
    largest = math.prod(max(sizes) if isinstance(sizes, tuple) else sizes for sizes in chunks)
    room, axes = max(limit // max(largest, 1), 1), []
    for extent, sizes in reversed(list(zip(shape, chunks, strict=True))):
        is_listed = isinstance(sizes, tuple)
        starts = [0, *itertools.accumulate(sizes[:-1])] if is_listed else range(0, extent, sizes)
        joined = min(room, max(len(starts), 1))
        axes.append(list(itertools.starmap(slice, itertools.pairwise([*starts[::joined], extent]))))
        room //= joined
    return itertools.product(*reversed(axes))
