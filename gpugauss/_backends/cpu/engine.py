"""What computes on the CPU: compiled code where Numba is there, and else the NumPy reference."""

import abc
from collections.abc import Callable
from typing import Any, Protocol

from gpugauss._backends.job import Job
from gpugauss._distributions.base import Distribution
from gpugauss._sequence.pcg import PcgState
from gpugauss._util.dtypes import HostArray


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

    def transform(self, distribution: Distribution) -> Callable[..., HostArray]:
        return distribution.transform.reference

    def direct(
        self, distribution: Distribution, parameters: tuple[float, ...], in_place: bool
    ) -> Direct | None:
        """Return what writes the values straight to contiguous memory, if anything can."""
        return None
