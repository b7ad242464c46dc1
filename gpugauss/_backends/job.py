"""A job is a reserved part of the stream and what to make of it.

Its values are a pure function of it, so threads, slices, files and Dask all work by cutting a job
into parts.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from gpugauss._distributions.base import Distribution
from gpugauss._sequence.span import Rows, Span
from gpugauss._util.blocks import Axis, Index, c_steps, merged
from gpugauss._util.dtypes import Shape


@functools.lru_cache(maxsize=256)
def _runs(shape: Shape, steps: tuple[int, ...], each: int) -> tuple[int, Sequence[Axis]]:
    axes = tuple(merged((*shape, each), (*steps, 1)))
    return (axes[0][0], axes[1:]) if axes and axes[0][1] == 1 else (1, axes)


def _part_of(parameter: Any, index: Index) -> Any:
    if not hasattr(parameter, "shape") or not index:
        return parameter
    kept = zip(parameter.shape, index, strict=True)
    return parameter[tuple(slice(None) if extent == 1 else cut for extent, cut in kept)]


class Job(NamedTuple):
    distribution: Distribution
    span: Span
    parameters: tuple[Any, ...]  # floats, and arrays with an axis for each of `shape`
    shape: Shape
    # A back end calls this before it writes anything that the caller could come to see. From then
    # on, the samples are used up even if the draw fails.
    commit: Callable[[], object] = lambda: None
    # Whether the first parameter is the output itself and the others are floats, for a transform
    # that allows it. A back end may then read the one array in place of two.
    in_place: bool = False

    @property
    def steps(self) -> tuple[int, ...]:
        return self.span.steps or c_steps(self.shape, self.distribution.samples_per_element)

    def part(self, index: Index) -> "Job":
        """Return the job for a slice of each axis. The slices must run forward."""
        ranges = [range(extent)[cut] for extent, cut in zip(self.shape, index, strict=True)]
        axes = list(zip(ranges, self.steps, strict=True))
        origin, first, _ = self.span
        if type(origin) is Rows:
            origin = Rows(origin.moved, origin.seeds[index[0]])
        first += sum(kept.start * step for kept, step in axes)
        span = Span(origin, first, tuple(kept.step * step for kept, step in axes))
        parameters = tuple(_part_of(parameter, index) for parameter in self.parameters)
        shape = tuple(map(len, ranges))
        return Job(self.distribution, span, parameters, shape, self.commit, self.in_place)

    def runs(self) -> tuple[int, Sequence[Axis]]:
        """Return the length of the runs of consecutive samples, and the lattice of their starts."""
        if self.span.steps is None:
            return math.prod(self.shape) * self.distribution.samples_per_element, []
        return _runs(self.shape, self.span.steps, self.distribution.samples_per_element)
