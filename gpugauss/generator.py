"""The generator that users hold."""

import math
from typing import Any, Self

import numpy as np
from numpy.random import SeedSequence

from gpugauss import lazy, thread_streams
from gpugauss._backends import devices
from gpugauss._backends.cuda.backend import CudaBackend
from gpugauss._backends.cuda.cursor import DeviceCursor
from gpugauss._backends.devices import Device
from gpugauss._backends.protocol import Backend
from gpugauss._distributions import covariance, recipes
from gpugauss._draw import arguments, quick_cuda
from gpugauss._draw.arguments import Parameter, Size
from gpugauss._draw.sampler import Sampler
from gpugauss._sequence import claims, state
from gpugauss._sequence.cursor import Cursor, Position
from gpugauss._sequence.pcg import PcgState
from gpugauss._sequence.state import Seed
from gpugauss._util import dtypes, forks
from gpugauss._util.dtypes import AnyArray
from gpugauss.lazy import LazyArray
from gpugauss.thread_streams import Streams


class Generator(Sampler):
    """A position in one seed's sequence of samples. Threads may share it.

    A generator on a GPU returns CuPy arrays, and one on the CPU NumPy arrays. With no `size` and
    scalar parameters, a draw returns a Python scalar. A draw that is refused does not move it.

    >>> gpugauss.Generator(42, device="cpu").standard_normal(2).round(6)
    array([0.896807, 0.038368])
    """

    _cursor: Cursor | DeviceCursor

    def __init__(
        self, seed: Seed = None, *, device: Device = "auto", capturable: bool = False
    ) -> None:
        device = devices.named(device)
        self._start(*state.seeded(seed), device, devices.backend(device), bool(capturable))

    def _start(
        self,
        position: Position,
        sequence: SeedSequence | None,
        request: str,
        backend: Backend,
        capturable: bool,
    ) -> Self:
        self._sequence = sequence
        self._request = request
        self._backend = backend
        self._capturable = capturable
        if capturable and isinstance(backend, CudaBackend):
            self._cursor = DeviceCursor(backend, position)
        else:
            self._cursor = Cursor(position)
            self._quick = quick_cuda.drawer(backend) if isinstance(backend, CudaBackend) else None
        return self

    def _sibling(self, position: Position, sequence: SeedSequence | None) -> Self:
        blank = object.__new__(type(self))
        return blank._start(position, sequence, self._request, self._backend, self._capturable)

    def _replay(self, start: PcgState, device: Device | None) -> Self:
        device = None if device is None else devices.named(device)
        backend = self._backend if device is None else devices.backend(device)
        blank = object.__new__(type(self))
        return blank._start(Position(start), None, device or self._request, backend, False)

    def __repr__(self) -> str:
        return f"Generator(device={self.device!r}{', capturable=True' * self._capturable})"

    def random(self, size: Size = None, dtype: object = None, out: AnyArray = None) -> Any:
        """Draw uniforms in [0, 1), in float64 or float32: NumPy's, for `PCG64DXSM(seed)`.

        >>> gpugauss.default_rng(42).random()
        0.6684007764691958
        """
        return self._sample(recipes.random, (), size, dtype, out)

    def uniform(
        self,
        low: Parameter = 0.0,
        high: Parameter = 1.0,
        size: Size = None,
        *,
        dtype: object = None,
        out: AnyArray = None,
    ) -> Any:
        """Draw uniforms in [low, high), in any real dtype. The bounds broadcast.

        >>> round(gpugauss.default_rng(42).uniform(-1, 1), 6)
        0.336802
        """
        return self._sample(recipes.uniform, (low, high), size, dtype, out)

    def random_raw(self, size: Size = None) -> Any:
        """Draw the stream's 64-bit words: those of `numpy.random.PCG64DXSM(seed)`.

        >>> hex(gpugauss.default_rng(42).random_raw())
        '0xab1c50338e63481d'
        """
        return self._draw(recipes.RAW, (), None, size, None, None)

    def lognormal(
        self,
        mean: Parameter = 0.0,
        sigma: Parameter = 1.0,
        size: Size = None,
        *,
        dtype: object = None,
        out: AnyArray = None,
    ) -> Any:
        """Draw the exponential of `normal(mean, sigma)`, in one pass.

        >>> round(gpugauss.default_rng(42).lognormal(), 6)
        2.451762
        """
        return self._sample(recipes.lognormal, (mean, sigma), size, dtype, out)

    def truncated_normal(
        self,
        loc: Parameter = 0.0,
        scale: Parameter = 1.0,
        size: Size = None,
        *,
        low: Parameter = -math.inf,
        high: Parameter = math.inf,
        dtype: object = None,
        out: AnyArray = None,
    ) -> Any:
        """Draw `normal(loc, scale)` conditioned on lying in [low, high], by its quantile function.

        The bounds are in the data's units, not in sigmas. All four parameters broadcast.

        >>> round(gpugauss.default_rng(42).truncated_normal(low=1000), 6)
        1000.001104
        """
        return self._sample(recipes.truncated_normal, (loc, scale, low, high), size, dtype, out)

    def multivariate_normal(
        self,
        mean: Parameter,
        cov: Parameter = None,
        size: Size = None,
        check_valid: str = "raise",
        tol: float | None = None,
        *,
        factor: Parameter = None,
        dtype: object = None,
        out: AnyArray = None,
    ) -> AnyArray:
        """Draw vectors with this mean and covariance, in an array of shape `(*size, len(mean))`.

        `cov` may be singular, or invalid by rounding alone, which `tol` can define. One that is
        further off is a ValueError; with `check_valid` "warn" or "ignore", the nearest valid one
        is sampled. In place of `cov`, a d × k `factor` gives `mean + factor @ z` for k normals.

        >>> gpugauss.default_rng(42).multivariate_normal([0, 0], [[1, 1], [1, 4]], 5).shape
        (5, 2)
        >>> gpugauss.default_rng(42).multivariate_normal([0, 0], factor=[[1], [2]]).round(4)
        array([0.8968, 1.7936])
        """
        target, dtype = self._target(out, dtype)
        mixing = covariance.mixing(mean, cov, factor, check_valid, tol, dtype, self._backend)
        recipe = recipes.multivariate_normal(dtype, *mixing.factor.host.shape)
        return self._draw(recipe, (mixing,), None, size, out, target)

    def lazy_normal(
        self,
        loc: Parameter = 0.0,
        scale: Parameter = 1.0,
        size: Size = None,
        *,
        dtype: object = None,
        method: str = "box-muller",
        terms: int | None = None,
    ) -> LazyArray:
        """Reserve what `normal` would draw, as an array that makes only the parts asked of it.

        >>> noise = gpugauss.default_rng(42).lazy_normal(size=(10**6, 10**6))
        >>> noise[:, 7].shape
        (1000000,)
        """
        recipe = recipes.normal(dtype, method, terms)
        # On the host, where they can be checked.
        loc = arguments.host_array(loc, "loc", self._backend, recipe.dtype.kind == "c")
        scale = arguments.host_array(scale, "scale", self._backend)
        parameters, common = self._checked(recipe, (loc, scale))
        shape = self._shape(recipe, common, size, None)
        terms = terms and dtypes.integer(terms, "terms")
        return lazy.reserve(
            self._backend, self._request, self._cursor, recipe, (method, terms), parameters, shape
        )

    def streams(self) -> Streams:
        """Take four words, and return independent streams for the threads of your own kernel.

        >>> gpugauss.default_rng(42).streams().generator(7).standard_normal(3).shape
        (3,)
        """
        return thread_streams.derive(self._backend, self._replay, self._cursor)

    def advance(self, words: int) -> Self:
        """Skip `words` words of the stream, or go back if negative. Any spare sample is dropped.

        >>> hex(gpugauss.default_rng(42).advance(3).random_raw())
        '0x5f0a84270b80eabc'
        """
        self._cursor.advance(dtypes.integer(words, "words"))
        return self

    def spawn(self, n_children: int) -> list[Self]:
        """Return independent generators, by `SeedSequence.spawn`. This one does not move.

        >>> len(gpugauss.default_rng(42).spawn(4))
        4
        """
        children = []
        for sequence, claim in self._children(dtypes.integer(n_children, "n_children")):
            children.append(self._sibling(state.seeded(sequence)[0], sequence))
            children[-1]._cursor.claim = claim
        return children

    def _children(self, count: int) -> list[tuple[SeedSequence, claims.Claim]]:
        if self._sequence is None:
            raise TypeError("this generator has no SeedSequence, so it cannot spawn")
        with forks.LOCK:
            room = 2**32 - 1 - self._sequence.n_children_spawned
            if not 0 <= count <= room:
                raise ValueError(f"n_children must be from 0 to {room}, not {count}")
            claim_of = self._cursor.claim.of_child
            return [(child, claim_of(child.spawn_key[-1])) for child in self._sequence.spawn(count)]

    def to_numpy(self) -> np.random.Generator:
        """Spawn a child as a NumPy generator, for SciPy and for the laws that gpugauss lacks.

        It is independent of this one, where NumPy's for the same seed would share its words.

        >>> gpugauss.default_rng(42).to_numpy().poisson(3, size=2).shape
        (2,)
        """
        ((sequence, claim),) = self._children(1)
        claim.take()
        return np.random.Generator(np.random.PCG64DXSM(sequence))

    @property
    def state(self) -> dict[str, Any]:
        """The position and what `spawn` needs, as a JSON-ready dict. Assign it to go back there.

        >>> rng = gpugauss.default_rng()
        >>> saved, first = rng.state, rng.normal()
        >>> rng.state = saved
        >>> rng.normal() == first
        True
        """
        return state.dump(self._cursor.tell(), self._sequence)

    @state.setter
    def state(self, saved: dict[str, Any]) -> None:
        position, sequence = state.load(saved)
        self._cursor.seek(position)
        self._sequence = sequence

    def __copy__(self) -> Self:
        return self._sibling(*state.load(self.state))

    def __deepcopy__(self, memo: object) -> Self:
        return self.__copy__()

    def __getstate__(self) -> dict[str, Any]:
        saved = claims.handed_on(self._cursor.claim)
        return {
            "state": self.state,
            "device": self._request,
            "capturable": self._capturable,
        } | saved

    def __setstate__(self, saved: dict[str, Any]) -> None:
        position, sequence = state.load(saved["state"])
        backend = devices.backend_or_cpu(saved["device"])
        self._start(position, sequence, saved["device"], backend, saved["capturable"])
        self._cursor.claim = saved.get("claim", self._cursor.claim)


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
