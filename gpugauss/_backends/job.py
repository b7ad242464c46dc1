"""A job is a reserved part of the stream and the values to compute from it.

The values depend only on the job, so threads, slices, files and Dask all work by splitting a job
into parts.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpugauss._distributions.base import Distribution
from gpugauss._sequence.pcg import PcgState
from gpugauss._sequence.span import Picks, Rows, Span
from gpugauss._util.blocks import Axis, Index, c_steps, merged
from gpugauss._util.dtypes import AnyArray, HostArray, Shape


@functools.lru_cache(maxsize=256)
def _runs(shape: Shape, steps: tuple[int, ...], each: int) -> tuple[int, Sequence[Axis]]:
    axes = tuple(merged((*shape, each), (*steps, 1)))
    return (axes[0][0], axes[1:]) if axes and axes[0][1] == 1 else (1, axes)


def _part_of(parameter: Any, index: Index) -> Any:
    if not hasattr(parameter, "shape") or not index:
        return parameter
    kept = zip(parameter.shape[-len(index) :], index, strict=True)
    cuts = [slice(None) if extent == 1 else cut for extent, cut in kept]
    return parameter[(slice(None),) * (len(parameter.shape) - len(index)) + tuple(cuts)]


class Job(NamedTuple):
    distribution: Distribution
    span: Span
    # Floats, and arrays with as many axes as `shape`. If the origin is `Picks` with indices on a
    # device, each array has an extra leading axis, along which the indices select.
    parameters: tuple[Any, ...]
    shape: Shape
    # A back end calls this before it writes anything that the caller could see. From then on, the
    # samples are used up even if the draw fails.
    commit: Callable[[], object] = lambda: None
    # Whether the first parameter is the output itself and the others are floats, for a transform
    # that allows it. A back end may then read one array instead of two.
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
        elif type(origin) is Picks:
            origin = origin._replace(indices=_part_of(origin.indices, index))
        first += sum(kept.start * step for kept, step in axes)
        span = Span(origin, first, tuple(kept.step * step for kept, step in axes))
        parameters = tuple(_part_of(parameter, index) for parameter in self.parameters)
        shape = tuple(map(len, ranges))
        return Job(self.distribution, span, parameters, shape, self.commit, self.in_place)

    def picked(self, axis: int, indices: AnyArray, place: int) -> "Job":
        """Return the job for some indices of one axis.

        The indices' axes replace that axis, and are inserted at position `place`.
        """

        def spliced(values: Shape, new: Shape) -> Shape:
            others = values[:axis] + values[axis + 1 :]
            return others[:place] + new + others[place:]

        def picked_from(parameter: Any) -> Any:
            if not isinstance(parameter, np.ndarray):
                return parameter
            table = np.moveaxis(parameter, axis, 0)
            if not isinstance(indices, np.ndarray):
                return table.reshape(len(table), *spliced(parameter.shape, (1,) * indices.ndim))
            if len(table) == 1:
                return table.reshape(spliced(parameter.shape, (1,) * indices.ndim))
            axes = range(indices.ndim)
            return np.moveaxis(table[indices], axes, [place + each for each in axes])

        origin, first, _ = self.span
        assert isinstance(origin, PcgState)
        spread = indices[(None,) * place + (...,) + (None,) * (len(self.shape) - 1 - place)]
        picks = Picks(origin, spread, self.shape[axis], self.steps[axis])
        span = Span(picks, first, spliced(self.steps, (0,) * indices.ndim))
        parameters = tuple(map(picked_from, self.parameters))
        return Job(self.distribution, span, parameters, spliced(self.shape, indices.shape))

    def runs(self) -> tuple[int, Sequence[Axis]]:
        """Return the length of the runs of consecutive samples, and the lattice of their starts."""
        if self.span.steps is None:
            return math.prod(self.shape) * self.distribution.samples_per_element, []
        return _runs(self.shape, self.span.steps, self.distribution.samples_per_element)

    def run_starts(self) -> HostArray:
        """Return each run's offset in samples from the start of the span, in C order."""
        _, lattice = self.runs()
        starts = np.zeros(1, np.uint64)
        for extent, step in lattice:
            starts = (np.arange(extent, dtype=np.uint64)[:, None] * step + starts).ravel()
        if type(picks := self.span.origin) is Picks:
            indices = np.broadcast_to(picks.indices, self.shape)
            while indices.size > starts.size:  # All elements of a run have the same index.
                indices = indices[..., 0]
            starts += indices.ravel().view(np.uint64) * picks.step
        return starts
