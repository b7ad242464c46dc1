"""A reserved part of the stream."""

import dataclasses
from typing import NamedTuple

from gpugauss._sequence.methods import Method
from gpugauss._sequence.net import Net
from gpugauss._sequence.pcg import PcgState
from gpugauss._util.dtypes import AnyArray
from gpugauss._util.mirrored import MirroredArray


class Rows(NamedTuple):
    """The seeds of a batch, one for each index of axis 0. All have moved equally far."""

    moved: PcgState  # a state of `pcg.SUMS`
    seeds: MirroredArray

    def advanced(self, words: int) -> "Rows":
        return Rows(self.moved.advanced(words), self.seeds)


class Picks(NamedTuple):
    """An array of indices into one axis of a draw. Index i moves an element by i * step samples.

    Indices on the host are int64, from 0 to extent - 1. Indices on a device are unchecked: they
    have any integer type, and may be negative or out of range.
    """

    pcg: PcgState
    indices: AnyArray  # has as many axes as the job, and may broadcast along them
    extent: int
    step: int


@dataclasses.dataclass
class DevicePosition:
    """The position of a capturable generator, which is stored only on the GPU.

    A draw's first kernel advances it, and saves the old position for the draw's other kernels.
    """

    move: bytes  # the kernels' Advance
    has_moved: bool = False


Origin = PcgState | Rows | Picks | Net | DevicePosition  # where words come from


class Span(NamedTuple):
    """Where a draw's samples are in the stream.

    Element 0 starts at sample `first` of the origin.
    """

    origin: Origin
    first: int
    steps: tuple[int, ...] | None = None  # the stride of each axis, in samples; None means C order

    def rebased(self, method: Method) -> "Span":
        """Return the same span with its origin moved to the first sample's group, if possible."""
        if not isinstance(self.origin, PcgState | Rows):
            return self
        groups, odd = divmod(self.first, method.samples)
        return Span(self.origin.advanced(groups * method.words), odd, self.steps)
