"""Iterating over shapes and splitting them into blocks, in C order."""

import functools
import math
from collections.abc import Iterator

from gpugauss._util.dtypes import AnyArray, Shape

Index = tuple[slice, ...]
Axis = tuple[int, ...]  # an extent, then one or more steps


@functools.lru_cache(maxsize=256)
def c_steps(shape: Shape, unit: int) -> tuple[int, ...]:
    return tuple(unit * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def merged(shape: Shape, *steps: tuple[int, ...]) -> list[Axis]:
    """Merge adjacent axes that are contiguous for every tuple of steps.

    Return the remaining axes, innermost first.
    """
    axes: list[Axis] = []
    for axis in reversed(list(zip(shape, *steps, strict=True))):
        if axis[0] == 1:
            continue
        if axes and axis[1:] == tuple(axes[-1][0] * step for step in axes[-1][1:]):
            axes[-1] = (axes[-1][0] * axis[0], *axes[-1][1:])
        else:
            axes.append(axis)
    return axes


def block_of(array: AnyArray, index: Index) -> AnyArray:
    """Return a view of one block, even if the array is 0-d."""
    return array[(*index, ...)]


class Blocks:
    """A non-empty shape cut, in C order, into near-equal blocks of at most `limit` elements."""

    def __init__(self, shape: Shape, limit: int) -> None:
        self._shape = shape
        self._counts: list[int] = []  # of blocks along each axis
        room = max(limit, 1)
        for extent in reversed(shape):
            self._counts.insert(0, -(-extent // room))
            room = max(room // extent, 1)

    def __len__(self) -> int:
        return math.prod(self._counts)

    def __getitem__(self, number: int) -> Index:
        cuts = []
        for extent, count in zip(reversed(self._shape), reversed(self._counts), strict=True):
            number, place = divmod(number, count)
            cuts.append(slice(extent * place // count, extent * (place + 1) // count))
        return tuple(reversed(cuts))

    def __iter__(self) -> Iterator[Index]:
        return map(self.__getitem__, range(len(self)))
