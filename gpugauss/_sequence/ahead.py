"""Generating samples ahead of time, to spread the fixed cost of a call over many draws."""

from collections.abc import Callable
from typing import Any

from gpugauss._sequence.pcg import PcgState


class ReadAhead:
    """Serves a run of small draws of one kind from fewer, larger blocks.

    The blocks double in size while the draws keep coming, so little is ever wasted.
    """

    def __init__(self, make: Callable[[PcgState, int, int], Any], maximum: int) -> None:
        """`make` takes the same arguments as `read`. A block holds at most `maximum` samples."""
        self._make, self._maximum = make, maximum
        # The state that the block was made from, the index of its first sample, and its samples.
        self.block: tuple[PcgState | None, int, Any] = None, 0, ()

    def read(self, pcg: PcgState, first: int, count: int) -> Any:
        """Return `count` samples, starting at sample `first` after the state `pcg`."""
        made_from, start, samples = self.block
        if made_from is not pcg or first < start or first + count > start + len(samples):
            if count > self._maximum:
                return self._make(pcg, first, count)
            draws = min(2 * len(samples), self._maximum) // count if made_from is pcg else 1
            start, samples = first, self._make(pcg, first, max(draws, 1) * count)
            self.block = pcg, start, samples
        return samples[first - start : first - start + count]
