"""What computes on the CPU: compiled code where Numba is there, and else the NumPy reference."""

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
    """Some elements of a Brownian motion: `length` in each root's row, from its `first` on."""

    method: Method
    roots: HostArray
    first: int
    length: int
    memos: list[Any] | None  # as an `Increment`'s, if the tile is all of a small motion


class Direct(Protocol):
    """Writes one kind of values straight to contiguous memory: an array, or an address."""

    def fill(self, job: Job, out: HostArray) -> None: ...

    def write(
        self, memory: Any, start: tuple[PcgState, int], count: int, _: object, __: object
    ) -> None:
        """Be the `write` of a `Writer`."""


class Engine(abc.ABC):
    name: str
    block_bytes: int  # about the most that a block's temporaries take

    @abc.abstractmethod
    def block_words(self, distribution: Distribution) -> int:
        """Return the most words in a block that goes through `samples` and `transform`."""

    @abc.abstractmethod
    def samples(self, job: Job) -> HostArray:
        """Return what the job's method makes, in C order."""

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
        """Return what writes the values straight to contiguous memory, if anything can."""
        return None

    def chunked(self, job: Job) -> Filler | None:
        """Return what does so for a job that `direct` cannot serve, as with array parameters."""
        return None
