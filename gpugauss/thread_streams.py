"""Per-thread streams, for draws inside a user's kernel."""

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Generic, Protocol, Self, TypeVar

import numpy as np

from gpugauss._draw.draw import Drawer
from gpugauss._sequence.cursor import Cursor, Root
from gpugauss._sequence.pcg import JUMPED_STEPS, PcgState
from gpugauss._util import dtypes, dynamo
from gpugauss._util.docstrings import documented
from gpugauss._util.dtypes import AnyArray
from gpugauss.typing import Device


class Parent(Protocol):
    """The part of `Generator` that streams use. Importing the class would be circular."""

    @property
    def _drawer(self) -> Drawer: ...

    def _replay(self, start: PcgState, device: Device | None) -> Self: ...


if TYPE_CHECKING:
    import typing_extensions

    G = typing_extensions.TypeVar("G", bound=Parent, default=Any)
else:
    G = TypeVar("G")


def numba_hint(text: str) -> Any:
    """Return a value for `_numba_type_`, which Numba reads on objects that it does not know.

    Numba cannot compile the returned type, and quotes its name in the error. The name is `text`.
    """
    if "numba" not in sys.modules:
        raise AttributeError("_numba_type_")
    return sys.modules["numba"].types.PyObject(text)


_NEEDS_STREAMS = "gpugauss.Generator (pass its streams() instead, and `import gpugauss.numba`)"
GENERATOR_HINT = property(lambda _: numba_hint(_NEEDS_STREAMS))


@documented
class Streams(Generic[G]):
    """2^64 independent random streams, for the threads of your own kernel or Numba loop.

    Create one with `Generator.streams`, and pass it to the kernel as an argument. Each thread then
    draws from its own `streams[i]`. In CUDA C++, the parameter's type is `gpugauss::Streams` (see
    `device_source`), and the streams must come from a generator on the kernel's GPU. For Numba,
    import `gpugauss.numba`.

    Like a seed, a `Streams` object gives the same numbers every time that it is used. Call
    `Generator.streams` again for new ones.

    Examples
    --------
    >>> rng = gpugauss.default_rng(42)
    >>> streams = rng.streams()
    >>> streams.generator(5).random() == streams.generator(5).random()
    True
    >>> streams.generator(5).random() == rng.streams().generator(5).random()
    False
    """

    _parent: G
    _root: Root

    def __init__(self, *_: object) -> None:
        raise TypeError("Streams cannot be created directly; get them from Generator.streams()")

    @dynamo.untraced
    def generator(self, index: int, *, device: Device | None = None) -> G:
        """Return a generator that repeats, in Python, what `streams[index]` draws in a kernel.

        Parameters
        ----------
        index : int
            The number of the stream, from 0 to 2^64 - 1.
        device : str or torch.device, optional
            "auto", "cpu", "cuda" or "cuda:N". The default is the device of the generator that
            created these streams.

        Returns
        -------
        rng : Generator
            A generator at the start of that stream. It cannot spawn.

        Raises
        ------
        ValueError
            If `index` is out of range, or `device` is not a valid name.
        TypeError
            If `index` is not an integer.
        RuntimeError
            If `device` asks for a GPU that cannot be used.

        Examples
        --------
        >>> streams = gpugauss.default_rng(42).streams()
        >>> streams.generator(700, device="cpu").standard_normal(3).round(4)
        array([ 0.2532,  0.8962, -0.8002])
        """
        place = dtypes.integer(index, "index")
        if not 0 <= place < 2**64:
            raise ValueError(f"a stream's index must be from 0 to 2^64 - 1, not {place}")
        return self._parent._replay(self._root.read().advanced(place * JUMPED_STEPS), device)

    @property
    def _numba_type_(self) -> Any:
        """A hint in Numba's error. Importing `gpugauss.numba` replaces it with the real types."""
        hint = numba_hint("gpugauss.Streams (compiled code needs `import gpugauss.numba`)")
        for name in "numba.core.typing.typeof", "numba.cuda.typing.typeof":
            # Without this, Numba would treat a KernelStreams as an ordinary NumPy scalar.
            if module := sys.modules.get(name):
                module.typeof_impl.register(Streams)(lambda *_: hint)
        return hint

    def __reduce__(self) -> tuple[Any, ...]:
        return restore, (self.generator(0),)

    def __repr__(self) -> str:
        return f"Streams(device={self._parent._drawer.backend.name!r})"

    __str__ = __repr__


class KernelStreams(Streams[G], np.void):  # type: ignore[misc]
    """The kernels' Streams struct as a NumPy scalar, which CuPy passes by value."""

    def __cupy_get_ndarray__(self) -> AnyArray:
        """Return the struct in device memory, for ElementwiseKernel, which takes only arrays."""
        if self._root.memory is not None:
            return self._root.memory
        backend = self._parent._drawer.backend
        with backend.session():
            backend.require_no_capture(Cursor.capture_refusal)
            return backend.from_host(np.frombuffer(self.tobytes(), np.uint64))

    # Numba passes it as a tuple of 64-bit fields.
    def __len__(self) -> int:
        return self.itemsize // 8

    def __iter__(self) -> Iterator[int]:
        return map(int, np.frombuffer(self.tobytes(), np.uint64))

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __copy__(self) -> Self:
        return self


def _make(parent: G, root: Root) -> Streams[G]:
    streams: Streams[G] = object.__new__(Streams)
    if packed := parent._drawer.backend.kernel_argument(root):
        streams = np.frombuffer(packed, np.dtype((KernelStreams, len(packed))))[0]
    streams._parent, streams._root = parent, root
    return streams


def derive(parent: G) -> Streams[G]:
    backend, cursor = parent._drawer.backend, parent._drawer.cursor
    if cursor.capture_refusal:
        with backend.session():
            backend.require_no_capture(cursor.capture_refusal)
    return _make(parent, cursor.take_root())


def restore(first: G) -> Streams[G]:
    """Unpickle streams from a generator for stream 0. Saved pickles refer to this name."""
    start = first._drawer.cursor.tell().pcg
    return _make(first, Root(lambda: start))
