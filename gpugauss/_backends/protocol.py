"""What a draw needs from the device that it runs on."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

from gpugauss._backends.job import Job
from gpugauss._util.dtypes import AnyArray, Dtype, HostArray, Shape


class Borrowed(NamedTuple):
    """A caller's array of any library, seen as a NumPy or CuPy array."""

    array: AnyArray
    cuda_stream: Any = (
        None  # the CUDA stream that its owner works on, if that is not CuPy's current one
    )
    unordered: bool = False  # Its owner's stream is unknown, so the draw must finish first.
    read_only: bool = False
    written: Callable[[], object] | None = None  # tells the owner that it has changed


class Backend(Protocol):
    name: str
    array_type: type

    def session(
        self, out: Borrowed | None, inputs: Sequence[Borrowed]
    ) -> AbstractContextManager[None]:
        """Select the device and `out`'s stream, and order that with the streams of the inputs."""

    def admit(self, refusal: str | None) -> bool:
        """Return whether a CUDA graph is being captured. If so, raise with any `refusal`."""

    def borrow(self, array: object, name: str) -> Borrowed:
        """View an array that lives on a GPU."""

    def empty(self, shape: Shape, dtype: Dtype) -> AnyArray: ...

    def copy(self, array: AnyArray) -> AnyArray: ...

    def to_host(self, array: AnyArray) -> HostArray: ...

    def mix(self, z: AnyArray, mixing: Any, out: AnyArray) -> None:
        """Write mean + factor @ row to `out`, for the rows of a matrix and a covariance.Mixing."""

    def wait(self) -> None:
        """Return when all work on the device is done."""

    def fill(self, job: Job, out: AnyArray) -> None:
        """Write a non-empty job's values to `out`, which may be on the host."""
