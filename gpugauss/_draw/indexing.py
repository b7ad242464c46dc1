"""NumPy's basic indexing, worked out on a shape alone."""

import operator
from typing import Any, NamedTuple

import numpy as np

from gpugauss._util.blocks import Index
from gpugauss._util.dtypes import Shape


class Selection(NamedTuple):
    shape: Shape  # of the result
    forward: Index  # the same elements, as a forward slice of each axis
    view: tuple[Any, ...]  # turns the result into an array that matches `forward`


def _spelled_out(key: Any, ndim: int) -> tuple[Any, ...]:
    items = key if isinstance(key, tuple) else (key,)
    ellipses = [place for place, item in enumerate(items) if item is Ellipsis]
    used = sum(item is not None and item is not Ellipsis for item in items)
    if len(ellipses) > 1:
        raise IndexError("an index can have only one ellipsis")
    if used > ndim:
        raise IndexError(f"too many indices: {used} for an array with {ndim} axes")
    place = ellipses[0] if ellipses else len(items)
    return items[:place] + (slice(None),) * (ndim - used) + items[place + 1 :]


def _integer_index(item: Any, axis: int, extent: int) -> int:
    try:
        if isinstance(item, bool | np.bool_):
            raise TypeError
        index = operator.index(item)
    except TypeError:
        raise IndexError(
            f"a lazy array takes integers, slices, None and an ellipsis, not {type(item).__name__}"
        ) from None
    if not -extent <= index < extent:
        raise IndexError(f"index {index} is out of bounds for axis {axis} with size {extent}")
    return index % extent


def select(key: Any, shape: Shape) -> Selection:
    result: list[int] = []
    forward: list[slice] = []
    view: list[Any] = []
    for item in _spelled_out(key, len(shape)):
        if item is None:
            result.append(1)
            view.append(0)
            continue
        extent = shape[len(forward)]
        if isinstance(item, slice):
            kept = range(extent)[item]
            result.append(len(kept))
            direction = -1 if kept.step < 0 else 1
            kept = kept[::direction]
            view.append(slice(None, None, direction))
            forward.append(slice(kept.start, kept.stop, kept.step))
        else:
            index = _integer_index(item, len(forward), extent)
            view.append(None)
            forward.append(slice(index, index + 1))
    return Selection(tuple(result), tuple(forward), (*view, ...))
