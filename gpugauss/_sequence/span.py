"""A reserved part of the stream."""

from typing import NamedTuple

from gpugauss._sequence.methods import Method
from gpugauss._sequence.net import Net
from gpugauss._sequence.pcg import PcgState
from gpugauss._util.mirrored import MirroredArray


class Span(NamedTuple):
    """Where a draw's samples lie. Element 0 starts at the `first`-th sample that follows `pcg`."""

    pcg: PcgState
    first: int
    steps: tuple[int, ...] | None = None  # samples along each axis; None is C order
    seeds: MirroredArray | None = None  # one for each index of axis 0; see BatchCursor
    device_address: int = 0  # of a capturable generator's position, which replaces `pcg`
    net: Net | None = None  # Sobol words, which replace it too

    def rebased(self, method: Method) -> "Span":
        """Return the same samples, counted from the start of the first one's group."""
        if self.net:
            return self
        groups, odd = divmod(self.first, method.samples)
        return Span(self.pcg.advanced(groups * method.words), odd, *self[2:])
