"""Per-thread streams, for draws inside a user's kernel."""

import struct
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from gpugauss._backends.cpu import words
from gpugauss._backends.cuda.backend import CudaBackend
from gpugauss._backends.cuda.cursor import DeviceCursor
from gpugauss._backends.devices import Device
from gpugauss._backends.protocol import Backend
from gpugauss._sequence.cursor import Cursor
from gpugauss._sequence.methods import RAW
from gpugauss._sequence.pcg import JUMPED_STEPS, PcgState
from gpugauss._util import dtypes
from gpugauss._util.dtypes import AnyArray

if TYPE_CHECKING:
    from gpugauss.generator import Generator


# Makes a generator at a state, on the given device or else on its own.
Replay = Callable[[PcgState, Device | None], "Generator"]


class Streams:
    """2^64 independent streams. Like a seed, it gives the same numbers each time it is used.

    From a generator on a GPU, it is the argument for a kernel's `gpugauss::Streams` parameter.

    >>> streams = gpugauss.default_rng(42).streams()
    >>> streams.generator(5).random() == streams.generator(5).random()
    True
    """

    _seed: Callable[[], PcgState]
    _backend: Backend
    _replay: Replay

    def __init__(self, *_: object) -> None:
        raise TypeError("Streams come from Generator.streams(), and cannot be made directly")

    def generator(self, index: int, *, device: Device | None = None) -> "Generator":
        """Return a generator that replays the draws of `streams[index]` in a kernel.

        It is on the parent's device unless `device` names another, and it cannot spawn.

        >>> gpugauss.default_rng(42).streams().generator(2**40, device="cpu").device
        'cpu'
        """
        place = dtypes.integer(index, "index")
        if not 0 <= place < 2**64:
            raise ValueError(f"a stream's index must be from 0 to 2^64 - 1, not {place}")
        return self._replay(self._seed().advanced(place * JUMPED_STEPS), device)

    def __reduce__(self) -> tuple[Any, ...]:
        return restore, (self.generator(0),)

    def __repr__(self) -> str:
        return f"Streams(device={self._backend.name!r})"

    __str__ = __repr__


class KernelStreams(Streams, np.void):  # type: ignore[misc]
    """The kernels' Streams struct as a NumPy scalar, which CuPy passes by value."""

    _backend: CudaBackend
    _slot: AnyArray

    def __cupy_get_ndarray__(self) -> AnyArray:
        """Return the struct in device memory, for ElementwiseKernel, which takes only arrays."""
        if self._slot is not None:
            return self._slot
        with self._backend.session(None, ()):
            self._backend.admit(Cursor.capture_refusal)
            return self._backend.gpu.upload(np.frombuffer(self.tobytes(), np.uint64))

    def __deepcopy__(self, memo: object) -> "KernelStreams":
        return self

    def __copy__(self) -> "KernelStreams":
        return self


def _make(
    backend: Backend, replay: Replay, seed: Callable[[], PcgState], slot: AnyArray = None
) -> Streams:
    streams: Streams
    if isinstance(backend, CudaBackend):
        by_value, stored = (seed().packed, 0) if slot is None else (b"", slot.data.ptr)
        packed = struct.pack("32sQ", by_value, stored) + backend.stream_tables()
        streams = np.frombuffer(packed, np.dtype((KernelStreams, len(packed))))[0]
        streams._slot = slot
    else:
        streams = object.__new__(Streams)
    streams._seed, streams._replay, streams._backend = seed, replay, backend
    return streams


def derive(backend: Backend, replay: Replay, stream: Cursor | DeviceCursor) -> Streams:
    """Consume four words of a generator's stream as the seed of per-thread streams."""
    if isinstance(stream, DeviceCursor):
        slot = stream.derive_streams()
        return _make(backend, replay, lambda: PcgState.unpack(stream.read(slot)), slot)
    with backend.session(None, ()):
        backend.admit(stream.capture_refusal)
    span = stream.reserve(RAW, 4)
    w0, w1, w2, w3 = words.consecutive(span.pcg, span.first, 4).tolist()
    seed = PcgState(w0 << 64 | w1, w2 << 64 | w3 | 1)
    return _make(backend, replay, lambda: seed)


def restore(first: "Generator") -> Streams:
    """Open a pickle, which holds stream 0 and names this function."""
    seed = first._cursor.tell().pcg
    return _make(first._backend, first._replay, lambda: seed)
