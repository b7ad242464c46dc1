"""The Generator class, and `default_rng`, which creates one."""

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
from gpugauss._util.docstrings import documented
from gpugauss.brownian import MotionDraws
from gpugauss.lazy import LazyArray
from gpugauss.thread_streams import Streams
from gpugauss.typing import Device, Dtype, MethodName, Parameter, Seed, Size


@documented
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
    """A random number generator that runs on a GPU or the CPU.

    A seed determines a *stream*: an endless sequence of random 64-bit integers, called *words*.
    Each draw turns the next words into samples. The samples are the same on every device, to
    rounding, and do not depend on how a draw is split into calls.

    A generator on a GPU returns CuPy arrays, and one on the CPU returns NumPy arrays. A call with
    an invalid argument leaves the generator's position unchanged. Threads may share a generator,
    but each process needs its own: see `spawn`. A copy or a pickle repeats the original's samples.

    Parameters
    ----------
    {seed}
    {device}
    {capturable}

    Raises
    ------
    {seed_errors}

    See Also
    --------
    default_rng : The usual way to create a generator.

    Examples
    --------
    >>> rng = gpugauss.Generator(42, device="cpu")
    >>> rng
    Generator(device='cpu')
    >>> rng.standard_normal(2).round(6)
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

    def _on_same_device(self, position: Position, sequence: SeedSequence | None) -> Self:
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
        """Return an array of normal samples that are computed only when they are indexed.

        The array has the values that `normal` would have drawn, and the generator moves past them
        in the same way. Only the parameters are stored, so the array can be larger than memory.

        Parameters
        ----------
        {loc_scale}
        size : int or tuple of ints, optional
            The shape of the array, with at most 2^62 elements. The default is the broadcast shape
            of `loc` and `scale`.
        {dtype}
        {method}

        Returns
        -------
        array : LazyArray
            The samples, on this generator's device.

        Raises
        ------
        ValueError
            If `scale` is negative or NaN, a parameter is too large for `dtype`, the shapes do not
            broadcast, or `size`, `method` or `terms` is invalid.
        TypeError
            If an argument has the wrong type, or `dtype` is unsupported.
        RuntimeError
            If another process inherited this generator and drew from it first, or if a CUDA graph
            is being captured.

        Examples
        --------
        >>> noise = gpugauss.default_rng(42).lazy_normal(size=(10**6, 10**6))
        >>> noise[0, :2].round(4)
        array([0.8968, 0.0384])
        >>> noise[:, 7].shape
        (1000000,)
        """
        staging.require_none()
        return lazy.reserve(self._drawer, loc, scale, size, dtype, method, terms)

    @dynamo.untraced
    def streams(self) -> Streams[Self]:
        """Return independent random streams for the threads of your own kernel or Numba loop.

        The generator advances by four words, so each call returns different streams. Call it once
        for each launch: a `Streams` object gives the same numbers every time that it is used.

        Returns
        -------
        streams : Streams
            2^64 streams, for use on this generator's device.

        Raises
        ------
        RuntimeError
            If another process inherited this generator and drew from it first, or if a CUDA graph
            is being captured and the generator is not capturable.

        Examples
        --------
        >>> streams = gpugauss.default_rng(42).streams()
        >>> streams.generator(7).standard_normal(3).round(4)  # what streams[7] gives in a kernel
        array([ 0.0267, -2.0221,  1.5141])
        """
        return thread_streams.derive(self)

    @dynamo.untraced
    def advance(self, words: int) -> Self:
        """Move forward or backward in the stream without drawing.

        If the last draw used only the first sample of a pair, the second sample is discarded.
        To split one draw between workers, take slices of `lazy_normal`, which count samples.
        `spawn` and `to_numpy` do not depend on the position, so advancing does not change them.

        Parameters
        ----------
        words : int
            The number of 64-bit words to skip, which is not a number of samples. A negative number
            moves back. Box–Muller normals come in pairs, and a pair takes two words in float64 and
            one in narrower dtypes. So an odd number of words gives float64 normals that are not
            those of the whole draw. `random` takes one word for a float64 sample, and one for two
            narrower samples.

        Returns
        -------
        self : Generator
            This generator.

        Raises
        ------
        TypeError
            If `words` is not an integer.

        Examples
        --------
        >>> rng = gpugauss.default_rng(42)
        >>> rng.random(3).round(4)
        array([0.6684, 0.0068, 0.658 ])
        >>> rng.advance(-2).random(2).round(4)
        array([0.0068, 0.658 ])
        """
        self._drawer.cursor.advance(dtypes.integer(words, "words"))
        return self

    @dynamo.untraced
    def spawn(self, n_children: int) -> list[Self]:
        """Create independent child generators, for example one for each worker process.

        The children's seeds come from `numpy.random.SeedSequence.spawn`. Each call gives new
        children, and this generator's position does not change.

        Parameters
        ----------
        n_children : int
            The number of children, at most 2^24 in one call.

        Returns
        -------
        children : list of Generator
            The new generators, on the same device as this one.

        Raises
        ------
        ValueError
            If `n_children` is negative or too large.
        TypeError
            If `n_children` is not an integer, or this generator has no `SeedSequence`, as when it
            comes from `Streams.generator`.

        Examples
        --------
        >>> children = gpugauss.default_rng(42).spawn(3)
        >>> [round(child.normal(), 4) for child in children]
        [-0.5733, -0.4657, -0.1946]
        """
        children = []
        for sequence, claim in seeds.spawned(self._sequence, self._drawer.cursor.claim, n_children):
            children.append(self._on_same_device(*seeds.seeded(sequence)))
            children[-1]._drawer.cursor.claim = claim
        return children

    @dynamo.untraced
    def to_numpy(self) -> np.random.Generator:
        """Spawn a child as a NumPy generator, for SciPy and for distributions that gpugauss lacks.

        The child is independent of this generator. NumPy's `PCG64DXSM` with the same seed would
        not be, because it has the same stream. Each call gives a new child.

        Returns
        -------
        child : numpy.random.Generator
            A generator that runs on the CPU.

        Raises
        ------
        TypeError
            If this generator has no `SeedSequence`, as when it comes from `Streams.generator`.
        RuntimeError
            If another process inherited this generator and has already used the same child.

        Examples
        --------
        >>> child = gpugauss.default_rng(42).to_numpy()
        >>> child.poisson(3, size=2).shape
        (2,)
        """
        ((sequence, claim),) = seeds.spawned(self._sequence, self._drawer.cursor.claim, 1)
        claim.take()
        return np.random.Generator(np.random.PCG64DXSM(sequence))

    @property
    @dynamo.untraced
    def state(self) -> dict[str, Any]:
        """The generator's state, as a dict that can be saved as JSON. Assign it to restore it.

        It holds the position in the stream and what `spawn` needs. It can be assigned to a
        generator on any device, in this release or a later one.

        Raises
        ------
        {state_errors}

        Examples
        --------
        >>> rng = gpugauss.default_rng(42)
        >>> saved = rng.state
        >>> round(rng.normal(), 4)
        0.8968
        >>> rng.state = saved
        >>> round(rng.normal(), 4)
        0.8968
        """
        return state.dump(self._drawer.cursor.tell(), self._sequence)

    @state.setter
    @dynamo.untraced
    def state(self, saved: dict[str, Any]) -> None:
        position, sequence = state.load(saved)
        self._drawer.cursor.seek(position)
        self._sequence = sequence

    def __copy__(self) -> Self:
        return self._on_same_device(*state.load(self.state))

    def __deepcopy__(self, memo: object) -> Self:
        return self.__copy__()

    def _saved(self) -> dict[str, Any]:
        return {"state": self.state, "capturable": self._capturable}

    def _restore(self, saved: dict[str, Any], request: str, backend: Backend) -> None:
        self._start(*state.load(saved["state"]), request, backend, saved["capturable"])


@documented
def default_rng(
    seed: Seed | Generator = None, *, device: Device = "auto", capturable: bool = False
) -> Generator:
    """Create a random number generator, on a GPU if there is one.

    Parameters
    ----------
    {seed}
        It may also be a `Generator`, which is then returned as it is.
    {device}
    {capturable}

    Returns
    -------
    rng : Generator
        A generator at the start of the seed's stream, or `seed` itself if that is a `Generator`.

    Raises
    ------
    {seed_errors}
        Also if `seed` is a `Generator` that is not on `device`, or that is not capturable
        although `capturable` is true.

    Warns
    -----
    RuntimeWarning
        Once, if `device` is "auto" and there is an NVIDIA driver but CuPy does not work.

    Examples
    --------
    >>> rng = gpugauss.default_rng(42)
    >>> rng.normal(10, 2, size=3).round(4)
    array([11.7936, 10.0767,  8.7369])
    >>> gpugauss.default_rng(rng) is rng
    True
    """
    if not isinstance(seed, Generator):
        return Generator(seed, device=device, capturable=capturable)
    is_same_device = devices.named(device) in ("auto", seed.device, seed.device.partition(":")[0])
    if not is_same_device or (capturable and not seed._capturable):
        problem = "capturable" if is_same_device else f"on {device!r}"
        raise ValueError(
            f"{seed!r} is not {problem};"
            " to continue its stream with other options, assign its state to a new generator"
        )
    return seed
