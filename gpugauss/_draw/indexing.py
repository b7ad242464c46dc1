"""NumPy's indexing rules, with at most one integer array, applied to a shape without data."""

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpugauss._backends.protocol import Backend, Borrowed
from gpugauss._draw import arrays
from gpugauss._util.blocks import Index
from gpugauss._util.dtypes import Shape

_ACCEPTED = "a lazy array takes integers, slices, None, an ellipsis and one array of integers"


class Picked(NamedTuple):
    indices: Borrowed  # as `Picks` describes them
    axis: int  # the axis that they index
    place: int  # how many of the other axes come before those of the indices


class Selection(NamedTuple):
    shape: Shape  # of the result
    forward: Index  # the same elements, as one ascending slice per axis; a picked axis is whole
    picked: Picked | None
    view: tuple[Any, ...]  # turns the result into an array that matches `forward` and `picked`


def _as_array(item: object, backend: Backend) -> Borrowed | None:
    if isinstance(item, str | bytes) or not isinstance(item, Sequence):
        return arrays.borrow(item, "the index", backend)
    try:
        array = np.asarray(item)
    except (TypeError, ValueError) as error:
        raise IndexError(
            f"{_ACCEPTED}, and this {type(item).__name__} is not such an array: {error}"
        ) from None
    return Borrowed(array if array.size else array.astype(np.int64))


def _parsed(item: Any, backend: Backend) -> Any:
    """Return one item of a key as None, an ellipsis, a slice, an int or a Borrowed array."""
    if item is None or item is Ellipsis or type(item) in (int, slice):
        return item
    if getattr(item, "shape", None) == () and hasattr(item, "item"):  # a 0-d array
        arrays.require_no_jax_tracer(item, "the index")
        item = item.item()
    elif borrowed := _as_array(item, backend):
        if (dtype := borrowed.array.dtype).kind not in "iu":
            advice = "; for a mask, pass mask.nonzero()[0]" if dtype.kind == "b" else ""
            raise IndexError(f"{_ACCEPTED}, not an array of {dtype}{advice}")
        return borrowed
    if isinstance(item, bool) or not hasattr(item, "__index__"):
        raise IndexError(f"{_ACCEPTED}, not {type(item).__name__}")
    return operator.index(item)


def _expand_ellipsis(items: list[Any], ndim: int) -> list[Any]:
    ellipses = [place for place, item in enumerate(items) if item is Ellipsis]
    used = sum(item is not None and item is not Ellipsis for item in items)
    if len(ellipses) > 1:
        raise IndexError("an index can have only one ellipsis")
    if used > ndim:
        raise IndexError(f"too many indices: {used} for an array with {ndim} axes")
    place = ellipses[0] if ellipses else len(items)
    return items[:place] + [slice(None)] * (ndim - used) + items[place + 1 :]


def _require_in_bounds(index: int, axis: int, extent: int) -> None:
    if not -extent <= index < extent:
        raise IndexError(f"index {index} is out of bounds for axis {axis} with size {extent}")


def _checked_indices(indices: Borrowed, axis: int, extent: int) -> Borrowed:
    """Check host indices, and return a non-negative copy. Return device indices unchecked."""
    array = indices.array
    if not array.size:
        return indices
    if not isinstance(array, np.ndarray):
        if not extent:
            raise IndexError(f"every index is out of bounds for axis {axis} with size 0")
        return indices
    _require_in_bounds(lowest := int(array.min()), axis, extent)
    _require_in_bounds(int(array.max()), axis, extent)
    copy = array.astype(np.int64, order="C")
    if lowest < 0:
        copy[copy < 0] += extent
    return Borrowed(copy)


def _goes_first(items: list[Any]) -> bool:
    """NumPy puts an index array's axes first if anything separates it from an integer index."""
    places = [place for place, item in enumerate(items) if type(item) in (int, Borrowed)]
    return places[-1] - places[0] >= len(places)


def select(key: Any, shape: Shape, backend: Backend) -> Selection:
    items = [_parsed(item, backend) for item in (key if isinstance(key, tuple) else (key,))]
    result: list[int] = []
    forward: list[slice] = []
    view: list[Any] = []
    picked = None
    for item in _expand_ellipsis(items, len(shape)):
        if item is None:
            result.append(1)
            view.append(0)
            continue
        axis = len(forward)
        extent = shape[axis]
        if isinstance(item, slice):
            kept = range(extent)[item]
            result.append(len(kept))
            direction = -1 if kept.step < 0 else 1
            kept = kept[::direction]
            view.append(slice(None, None, direction))
            forward.append(slice(kept.start, kept.stop, kept.step))
        elif isinstance(item, Borrowed):
            if picked:
                raise IndexError(f"{_ACCEPTED}, not two")
            is_first = _goes_first(items)
            picked = Picked(_checked_indices(item, axis, extent), axis, 0 if is_first else axis)
            where = slice(0) if is_first else slice(len(view), None)
            result[where], view[where] = item.array.shape, [slice(None)] * item.array.ndim
            forward.append(slice(None))
        else:
            _require_in_bounds(item, axis, extent)
            view.append(None)
            forward.append(slice(item % extent, item % extent + 1))
    return Selection(tuple(result), tuple(forward), picked, (*view, ...))
