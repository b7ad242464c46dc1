"""The generator that users hold."""

from typing import Any, Self

import numpy as np
from numpy.random import SeedSequence

from gpugauss import _draw, lazy, thread_streams
from gpugauss._backends import devices
from gpugauss._backends.protocol import Backend
from gpugauss._distributions.lognormal import LognormalDraws
from gpugauss._distributions.multivariate import MultivariateDraws
from gpugauss._distributions.normal import NormalDraws
from gpugauss._distributions.paths import PathDraws
from gpugauss._distributions.truncated import TruncatedDraws
from gpugauss._distributions.uniform import UniformDraws
from gpugauss._draw.draw import Drawer
from gpugauss._draw.sampler import Sampler
from gpugauss._sequence import seeds, state
from gpugauss._sequence.cursor import Position
from gpugauss._sequence.pcg import PcgState
from gpugauss._util import dtypes, dynamo, staging
from gpugauss.brownian import MotionDraws
from gpugauss.lazy import LazyArray
from gpugauss.thread_streams import Streams
from gpugauss.typing import Device, Dtype, MethodName, Parameter, Seed, Size


class Generator(
    Sampler,
    NormalDraws[float, complex],
    LognormalDraws,
    TruncatedDraws,
    MultivariateDraws,
    UniformDraws,
    PathDraws,
    MotionDraws,
):
    """A position in one seed's sequence of samples. Threads may share it.

    A generator on a GPU returns CuPy arrays, and one on the CPU NumPy arrays. With no `size` and
    scalar parameters, a draw returns a Python scalar. A draw that is refused does not move it.

    >>> gpugauss.Generator(42, device="cpu").standard_normal(2).round(6)
    array([0.896807, 0.038368])
    """

    _drawer: Drawer
    _numba_type_ = thread_streams.GENERATOR_HINT

    @dynamo.untraced
    def __init__(
        self, seed: Seed = None, *, device: Device = "auto", capturable: bool = False
    ) -> None:
        device = devices.named(device)
        self._start(*seeds.seeded(seed), device, devices.backend(device), bool(capturable))

    def _start(
        self,
        position: Position,
        sequence: SeedSequence | None,
        request: str,
        backend: Backend,
        capturable: bool,
    ) -> Self:
        self._sequence, self._capturable = sequence, capturable
        self._drawer = _draw.drawer(request, backend, position, capturable)
        return self

    def _sibling(self, position: Position, sequence: SeedSequence | None) -> Self:
        blank = object.__new__(type(self))
        return blank._start(
            position, sequence, self._drawer.request, self._drawer.backend, self._capturable
        )

    def _replay(self, start: PcgState, device: Device | None) -> Self:
        device = None if device is None else devices.named(device)
        backend = self._drawer.backend if device is None else devices.backend(device)
        blank = object.__new__(type(self))
        return blank._start(Position(start), None, device or self._drawer.request, backend, False)

    def __repr__(self) -> str:
        return f"Generator(device={self.device!r}{', capturable=True' * self._capturable})"

    @dynamo.untraced
    def lazy_normal(
        self,
        loc: Parameter | complex = 0.0,
        scale: Parameter = 1.0,
        size: Size | None = None,
        *,
        dtype: Dtype = None,
        method: MethodName = "box-muller",
        terms: int | None = None,
    ) -> LazyArray:
        """Reserve what `normal` would draw, as an array that makes only the parts asked of it.

        >>> noise = gpugauss.default_rng(42).lazy_normal(size=(10**6, 10**6))
        >>> noise[:, 7].shape
        (1000000,)
        """
        staging.require_none()
        return lazy.reserve(self._drawer, loc, scale, size, dtype, method, terms)

    @dynamo.untraced
    def streams(self) -> Streams[Self]:
        """Take four words, and return independent streams for the threads of your own kernel.

        >>> gpugauss.default_rng(42).streams().generator(7).standard_normal(3).shape
        (3,)
        """
        return thread_streams.derive(self)

    @dynamo.untraced
    def advance(self, words: int) -> Self:
        """Skip `words` words of the stream, or go back if negative. Any spare sample is dropped.

        >>> hex(gpugauss.default_rng(42).advance(3).random_raw())
        '0x5f0a84270b80eabc'
        """
        self._drawer.cursor.advance(dtypes.integer(words, "words"))
        return self

    @dynamo.untraced
    def spawn(self, n_children: int) -> list[Self]:
        """Return independent generators, by `SeedSequence.spawn`. This one does not move.

        `n_children` is their number, which can be at most 2^24 in one call.

        >>> len(gpugauss.default_rng(42).spawn(4))
        4
        """
        children = []
        for sequence, claim in seeds.spawned(self._sequence, self._drawer.cursor.claim, n_children):
            children.append(self._sibling(*seeds.seeded(sequence)))
            children[-1]._drawer.cursor.claim = claim
        return children

    @dynamo.untraced
    def to_numpy(self) -> np.random.Generator:
        """Spawn a child as a NumPy generator, for SciPy and the distributions that we lack.

        It is independent of this one, where NumPy's for the same seed would share its words.

        >>> gpugauss.default_rng(42).to_numpy().poisson(3, size=2).shape
        (2,)
        """
        ((sequence, claim),) = seeds.spawned(self._sequence, self._drawer.cursor.claim, 1)
        claim.take()
        return np.random.Generator(np.random.PCG64DXSM(sequence))

    @property
    @dynamo.untraced
    def state(self) -> dict[str, Any]:
        """The position and what `spawn` needs, as a JSON-ready dict. Assign it to go back there.

        >>> rng = gpugauss.default_rng()
        >>> saved, first = rng.state, rng.normal()
        >>> rng.state = saved
        >>> rng.normal() == first
        True
        """
        return state.dump(self._drawer.cursor.tell(), self._sequence)

    @state.setter
    @dynamo.untraced
    def state(self, saved: dict[str, Any]) -> None:
        position, sequence = state.load(saved)
        self._drawer.cursor.seek(position)
        self._sequence = sequence

    def __copy__(self) -> Self:
        return self._sibling(*state.load(self.state))

    def __deepcopy__(self, memo: object) -> Self:
        return self.__copy__()

    def _saved(self) -> dict[str, Any]:
        return {"state": self.state, "capturable": self._capturable}

    def _restore(self, saved: dict[str, Any], request: str, backend: Backend) -> None:
        self._start(*state.load(saved["state"]), request, backend, saved["capturable"])


def default_rng(
    seed: Seed | Generator = None, *, device: Device = "auto", capturable: bool = False
) -> Generator:
    """Return a generator for a seed: None, a non-negative integer, a list of them, a SeedSequence.

    `device` is "auto" (a GPU if one works, else the CPU), "cpu", "cuda", "cuda:N" or a
    `torch.device`. With `capturable`, the position lives on the GPU, and draws can be captured in a
    CUDA graph. Given a Generator for a seed, it returns that one.

    >>> gpugauss.default_rng(42).standard_normal((2, 3), dtype="float32").shape
    (2, 3)
    """
    if not isinstance(seed, Generator):
        return Generator(seed, device=device, capturable=capturable)
    is_there = devices.named(device) in ("auto", seed.device, seed.device.partition(":")[0])
    if not is_there or (capturable and not seed._capturable):
        raise ValueError(
            f"{seed!r} is not on {device!r}{' and capturable' * capturable};"
            " to go on from it there, assign its state to a new generator"
        )
    return seed
