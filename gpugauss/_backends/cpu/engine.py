"""The CPU engine interface. The engine is compiled code if Numba is installed, or else NumPy."""

import abc
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from gpugauss._backends.job import Job
from gpugauss._distributions.base import Distribution
from gpugauss._sequence.methods import Method
from gpugauss._sequence.pcg import PcgState
from gpugauss._util.dtypes import HostArray
from gpugauss.reference._motion import Terms

Filler = Callable[[Job, HostArray], None]


class Tile(NamedTuple):
    """Part of a Brownian motion: `length` elements of each root's row, starting at `first`."""

    method: Method
    roots: HostArray
    first: int
    length: int
    memos: list[Any] | None  # `Increment.memos`, if the tile is the whole of a small motion


class Direct(Protocol):
    """Writes one distribution's values directly to contiguous memory: an array or an address."""

    def fill(self, job: Job, out: HostArray) -> None: ...

    def write(
        self, memory: Any, start: tuple[PcgState, int], count: int, _: object, __: object
    ) -> None:
        """Implement `Writer.write`."""


class CompilerError(RuntimeError):
    """Numba is installed, but fails to compile this package's code."""


class Engine(abc.ABC):
    name: str
    block_bytes: int  # roughly the peak size of a block's temporaries

    @abc.abstractmethod
    def block_words(self, distribution: Distribution) -> int:
        """Return the maximum number of words in a block passed to `samples` and `transform`."""

    @abc.abstractmethod
    def samples(self, job: Job) -> HostArray:
        """Return the samples of the job's method, in C order."""

    @abc.abstractmethod
    def add_terms(self, tile: Tile, terms: Terms, out: HostArray, from_zero: bool) -> None:
        """Add one or more terms in turn to a contiguous vector of the samples' dtype.

        With `from_zero`, the sum starts at 0, whatever the vector holds.
        """

    def transform(self, distribution: Distribution) -> Callable[..., HostArray]:
        return distribution.transform.reference

    def direct(
        self, distribution: Distribution, parameters: tuple[float, ...], in_place: bool
    ) -> Direct | None:
        """Return a `Direct` for these scalar parameters, or None if the engine has none."""
        return None

    def chunked(self, job: Job) -> Filler | None:
        """Return a filler for a job that `direct` cannot serve, such as one with array parameters.

        Return None if the engine has none.
        """
        return None
