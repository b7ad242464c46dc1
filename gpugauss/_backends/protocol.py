"""What a draw needs from the device that it runs on."""

import abc
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpugauss._backends.increment import Increment
from gpugauss._backends.job import Job
from gpugauss._distributions.base import Distribution
from gpugauss._sequence.cursor import Cursor, Root
from gpugauss._sequence.pcg import PcgState
from gpugauss._util import dtypes
from gpugauss._util.dtypes import AnyArray, Dtype, HostArray, Shape

DLPACK_CUDA_DEVICES = (2, 13)  # kDLCUDA and kDLCUDAManaged
_NO_SESSION = nullcontext()


class Borrowed(NamedTuple):
    """A caller's array of any library, seen as a NumPy or CuPy array."""

    array: AnyArray
    cuda_stream: Any = None  # its owner's CUDA stream, if that is not CuPy's current one
    # Whether its owner's CUDA stream is unknown, so that the draw must finish before it returns.
    unordered: bool = False
    why_not_writable: str = ""  # the rest of a sentence that starts with "out", or "" if it is
    written: Callable[[], object] | None = None  # tells the owner that it has changed


@dataclass(frozen=True, slots=True)
class Writer:
    """Fills contiguous memory from one distribution, with as little overhead as possible."""

    # Takes the memory, the result of `Cursor.take`, the number of values, the CUDA stream, and an
    # optional cursor to roll back if it fails before writing.
    write: Callable[[Any, tuple[PcgState, int], int, Any, Cursor | None], None]
    maximum: int  # number of values in one call


class Backend(abc.ABC):
    """A device that fills jobs. The default methods suit a synchronous device on the host."""

    name: str
    array_type: Any = np.ndarray
    index = -1  # the device index, as `Tensor.get_device()` returns it

    @abc.abstractmethod
    def fill(self, job: Job, out: AnyArray) -> None:
        """Write a non-empty job's values to `out`, which may be on the host."""

    @abc.abstractmethod
    def fill_increment(self, increment: Increment, out: AnyArray) -> None:
        """Write a Brownian motion's increment to a non-empty `out`, which may be on the host."""

    @abc.abstractmethod
    def writer(
        self, distribution: Distribution, numbers: tuple[float, ...], in_place: bool
    ) -> Writer | None:
        """Return a writer for checked parameters, or None. For `in_place`, see `Job`."""

    def writer_target(
        self, out: AnyArray, shape: Shape, dtype: Dtype
    ) -> tuple[AnyArray, Any, Any] | None:
        """Return an array, its memory and the CUDA stream, or None if a writer must not fill it.

        The array is `out`, which is of `array_type`, or a new one if `out` is None.
        """
        if out is None:
            out = np.empty(shape, dtype)
        elif not ((flags := out.flags).c_contiguous and flags.writeable):
            return None
        return out, out, None

    def tensor_stream(self) -> Any:
        """Return the CUDA stream on which a writer may fill tensors, or False if it may not."""
        return None

    def session(
        self, out: Borrowed | None = None, inputs: Sequence[Borrowed] = ()
    ) -> AbstractContextManager[None]:
        """Select the device and `out`'s CUDA stream, and order it with the inputs' streams."""
        return _NO_SESSION

    def require_no_capture(self, refusal: str) -> None:  # noqa: B027
        """Raise with this reason if a CUDA graph is being captured."""

    def wait(self) -> None:  # noqa: B027
        """Return when all work on the device is done."""

    def current_order(self) -> object:
        """Return the current CUDA stream's id, or None on the CPU."""
        return None

    def borrow(self, array: object, name: str) -> Borrowed:
        """View an array that lives on a GPU."""
        raise ValueError(f"{name} is on a GPU, but the generator is on the CPU")

    def empty(self, shape: Shape, dtype: Dtype) -> AnyArray:
        dtypes.check_addressable(shape, dtype)
        return np.empty(shape, dtype)

    def copy(self, array: AnyArray) -> AnyArray:
        return array.copy()

    def to_host(self, array: AnyArray) -> HostArray:
        return np.asarray(array)

    def from_host(self, array: HostArray) -> AnyArray:
        return array

    def kernel_argument(self, root: Root) -> bytes:
        """Return per-thread streams as a kernel argument, or empty bytes on the CPU."""
        return b""
