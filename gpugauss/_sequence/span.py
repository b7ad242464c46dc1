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

    Indices on the host are int64, from 0 to extent - 1. Those on a device are as the caller gave
    them: of any integer type, and perhaps negative or out of range.
    """

    pcg: PcgState
    indices: AnyArray  # with an axis for each of the job's, along which it may broadcast
    extent: int
    step: int


@dataclasses.dataclass
class DevicePosition:
    """The position of a capturable generator, which only the GPU knows.

    A draw's first kernel moves it, and any later ones start from a copy that the first has left.
    """

    move: bytes  # the kernels' Advance
    has_moved: bool = False


Origin = PcgState | Rows | Picks | Net | DevicePosition  # where words come from


class Span(NamedTuple):
    """Where a draw's samples lie. Element 0 starts at the `first`-th sample of the origin."""

    origin: Origin
    first: int
    steps: tuple[int, ...] | None = None  # samples along each axis; None is C order

    def rebased(self, method: Method) -> "Span":
        """Return the same samples, counted from the first one's group if the origin can move."""
        if not isinstance(self.origin, PcgState | Rows):
            return self
        groups, odd = divmod(self.first, method.samples)
        return Span(self.origin.advanced(groups * method.words), odd, self.steps)
