"""A job is a reserved part of the stream and what to make of it.

Its values are a pure function of it, so threads, slices, files and Dask all work by cutting a job
into parts.
"""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from gpugauss._distributions.recipes import Recipe
from gpugauss._sequence.methods import Method
from gpugauss._sequence.pcg import PcgState
from gpugauss._util.dtypes import AnyArray, Shape

Index = tuple[slice, ...]
Axis = tuple[int, ...]  # an extent, then one or more steps


class Span(NamedTuple):
    """Where a job's samples lie. Element 0 starts at the `first`-th sample that follows `pcg`."""

    pcg: PcgState
    first: int
    steps: tuple[int, ...] | None = None  # samples along each axis; None is C order
    seeds: Any = None  # A batch has a seed for each index of axis 0; see BatchCursor.
    device_address: int = 0  # of a capturable position, which replaces `pcg`

    def rebased(self, method: Method) -> "Span":
        """Return the same samples, counted from the start of the first one's group."""
        groups, odd = divmod(self.first, method.samples)
        return self._replace(pcg=self.pcg.advanced(groups * method.words), first=odd)


@functools.lru_cache(maxsize=256)
def c_steps(shape: Shape, unit: int) -> tuple[int, ...]:
    return tuple(unit * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def merged(shape: Shape, *steps: tuple[int, ...]) -> list[Axis]:
    """Return the fewest axes, innermost first, that walk all the lists of steps in C order."""
    axes: list[Axis] = []
    for axis in reversed(list(zip(shape, *steps, strict=True))):
        if axis[0] == 1:
            continue
        if axes and axis[1:] == tuple(axes[-1][0] * step for step in axes[-1][1:]):
            axes[-1] = (axes[-1][0] * axis[0], *axes[-1][1:])
        else:
            axes.append(axis)
    return axes


@functools.lru_cache(maxsize=256)
def _runs(shape: Shape, steps: tuple[int, ...], width: int) -> tuple[int, Sequence[Axis]]:
    axes = tuple(merged((*shape, width), (*steps, 1)))
    return (axes[0][0], axes[1:]) if axes and axes[0][1] == 1 else (1, axes)


def block_of(array: AnyArray, index: Index) -> AnyArray:
    """Return a view, even of an array with no axes."""
    return array[(*index, ...)]


def _part_of(parameter: Any, index: Index) -> Any:
    if not hasattr(parameter, "shape") or not index:
        return parameter
    kept = zip(parameter.shape, index, strict=True)
    return parameter[tuple(slice(None) if extent == 1 else cut for extent, cut in kept)]


class Job(NamedTuple):
    recipe: Recipe
    span: Span
    parameters: tuple[Any, ...]  # floats, and arrays with an axis for each of `shape`
    shape: Shape
    # A back end calls this before it makes or writes anything that the caller could come to see.
    commit: Callable[[], object] = lambda: None

    @property
    def steps(self) -> tuple[int, ...]:
        return self.span.steps or c_steps(self.shape, self.recipe.samples_per_element)

    def part(self, index: Index) -> "Job":
        """Return the job for a slice of each axis. The slices must run forward."""
        ranges = [range(extent)[cut] for extent, cut in zip(self.shape, index, strict=True)]
        axes = list(zip(ranges, self.steps, strict=True))
        span = self.span._replace(
            first=self.span.first + sum(kept.start * step for kept, step in axes),
            steps=tuple(kept.step * step for kept, step in axes),
            seeds=None if self.span.seeds is None else self.span.seeds[index[0]],
        )
        parameters = tuple(_part_of(parameter, index) for parameter in self.parameters)
        return Job(self.recipe, span, parameters, tuple(map(len, ranges)), self.commit)

    def runs(self) -> tuple[int, Sequence[Axis]]:
        """Return the length of the runs of consecutive samples, and the lattice of their starts."""
        if self.span.steps is None:
            return math.prod(self.shape) * self.recipe.samples_per_element, []
        return _runs(self.shape, self.span.steps, self.recipe.samples_per_element)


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
