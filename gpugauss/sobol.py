"""Sobol points: samples that fill the space more evenly than random ones."""

import copy
from typing import TYPE_CHECKING, Any, Self, overload

from numpy.random import SeedSequence

from gpugauss._backends import devices
from gpugauss._backends.protocol import Backend
from gpugauss._distributions import normal, uniform
from gpugauss._distributions.base import Distribution, Factory, factory
from gpugauss._distributions.multivariate import MultivariateDraws
from gpugauss._distributions.paths import PathDraws
from gpugauss._draw import arguments, arrays
from gpugauss._draw.draw import Drawer
from gpugauss._draw.sampler import Sampler
from gpugauss._sequence import seeds, state
from gpugauss._sequence.cursor import NetCursor, Position
from gpugauss._sequence.net import POINTS, Net
from gpugauss._util import dtypes, dynamo, forks
from gpugauss._util.docstrings import documented
from gpugauss.reference._sobol import MAX_DIMENSIONS, SCRAMBLING_WORDS
from gpugauss.typing import Array, Device, Out, Parameter, RealDtype, Seed, SharedArray

if TYPE_CHECKING:
    from scipy.stats.qmc import QMCEngine

Scrambler = tuple[Position, SeedSequence | None]  # a seed's stream, and its sequence for spawn
_METHOD = "inverse-cdf"  # It uses one word per sample and is monotonic, so points stay even.
_ONE_POINT = (
    "its points are not independent, so all the normals of one scenario must come from one point."
    " For n scenarios of k motions, call Sobol(k * len(times)).brownian_paths(times, n, cov=cov),"
    " not counting a time of 0, and with cov=numpy.eye(k) if they are independent. For k vectors of"
    " length d, call Sobol(k * d).multivariate_normal(mean, cov, n), with their joint mean and"
    " covariance"
)


@factory
def _standard(dtype: object) -> Distribution:
    return normal.standard(dtypes.one_of(dtype, dtypes.REAL), _METHOD)


@factory
def _shifted(dtype: object) -> Distribution:
    return normal.shifted(dtypes.one_of(dtype, dtypes.REAL), _METHOD)


def _dimensions(d: object) -> int:
    if not 1 <= (count := dtypes.integer(d, "d")) <= MAX_DIMENSIONS:
        raise ValueError(f"d must be from 1 to {MAX_DIMENSIONS:,} dimensions, not {count:,}")
    return count


@documented
class Sobol(Sampler, MultivariateDraws, PathDraws):
    """A scrambled Sobol sequence, for quasi-Monte Carlo simulation.

    Sobol points fill a space more evenly than random points, so an average over them usually
    converges faster. Each draw takes the next points of the sequence, which has 2^46 in all.

    Parameters
    ----------
    d : int
        The number of dimensions, from 1 to 21,201. It is the number of random values that one
        scenario of your simulation needs.
    {seed}
    scramble : bool, optional
        Whether to randomize the sequence with `seed`. The default is True. If false, `seed` is
        ignored, and the points equal those of `scipy.stats.qmc.Sobol(d, scramble=False)`.
    {device}

    Raises
    ------
    {seed_errors}
        Also if `d` is out of range.

    Notes
    -----
    The points are not independent, so three rules apply.

    - Take all the random values of one scenario from one point.
    - Make the number of points a power of two, and do not skip the first.
    - Estimate the error by repeating the simulation with several scramblings, from `spawn`.

    Examples
    --------
    >>> sobol = gpugauss.Sobol(2, seed=42)
    >>> sobol.random(4).round(3)
    array([[0.668, 0.122],
           [0.171, 0.785],
           [0.257, 0.4  ],
           [0.754, 0.694]])

    The mean of 1,024 independent normal samples would be off by about 0.03:

    >>> z = gpugauss.Sobol(3, seed=42).standard_normal(1024)
    >>> bool(abs(z.mean(axis=0)).max() < 0.002)
    True
    """

    _drawer: Drawer[NetCursor]
    _vector_method = _METHOD

    @dynamo.untraced
    def __init__(
        self, d: int, seed: Seed = None, *, scramble: bool = True, device: Device = "auto"
    ) -> None:
        d, device = _dimensions(d), devices.named(device)
        self._start(d, seeds.seeded(seed) if scramble else None, device, devices.backend(device))

    def _start(self, d: int, scrambler: Scrambler | None, request: str, backend: Backend) -> Self:
        self._scrambler = scrambler
        self._cursor = NetCursor(Net(d, scrambler[0].pcg if scrambler else None))
        self._drawer = Drawer(request, backend, self._cursor)
        return self

    @property
    def d(self) -> int:
        """The number of dimensions.

        Examples
        --------
        >>> gpugauss.Sobol(3).d
        3
        """
        return self._cursor.net.dimensions

    def __repr__(self) -> str:
        return (
            f"Sobol({self.d}{', scramble=False' * (not self._scrambler)}, device={self.device!r})"
        )

    def _require_normals(
        self,
        count: int,
        counted: str,
        size: object,
        out: object,
        event_axes: int,
        is_batch: bool = False,
    ) -> None:
        name, shape = "size", () if size is None else arguments.checked_shape(size)
        if size is None and out is not None:
            name, shape = "out", arrays.borrow_out(out, self._drawer.backend).array.shape
            shape = shape[:-event_axes]
        if is_batch:
            raise ValueError(f"a Sobol sequence takes no batch of means or matrices: {_ONE_POINT}")
        if len(shape) > 1:
            raise ValueError(
                f"a Sobol sequence takes one axis of points, but {name} gives {shape}: {_ONE_POINT}"
            )
        if count != self.d:
            advice = f"use Sobol({count})"
            if count > MAX_DIMENSIONS:
                advice = f"none has more than {MAX_DIMENSIONS:,} dimensions, so use a Generator"
            raise ValueError(
                f"there are {count:,} {counted}, but the sequence has {self.d:,} dimensions;"
                f" {advice}"
            )
        self._cursor.require_room(shape[0] if shape else 0)

    def _points(
        self, make: Factory, given: tuple[Any, ...], n: object, dtype: object, out: Any
    ) -> Any:
        if n is None:  # The draw itself reports an invalid `out`.
            n = 1 if out is None else (*getattr(out, "shape", ()), 1)[0]
        if (count := dtypes.integer(n, "n")) < 0:
            raise ValueError(f"n must not be negative, but is {count}")
        self._cursor.require_room(count)
        return self._drawer.draw(make, given, (count, self.d), dtype, out)

    # fmt: off
    @overload
    def random(self, n: int | None = None, dtype: RealDtype = None, out: None = None) -> Array: ...
    @overload
    def random(self, n: int | None = None, dtype: RealDtype = None, out: Out = ...) -> Out: ...
    # fmt: on
    def random(
        self, n: int | None = None, dtype: RealDtype = None, out: SharedArray | None = None
    ) -> Any:
        """Draw the next `n` points, with every coordinate in [0, 1).

        Parameters
        ----------
        {n}
        {uniform_dtype}
        {out}

        Returns
        -------
        {points}

        Raises
        ------
        ValueError
            If `n` is negative or would pass the end of the sequence, or `out` is invalid.
        {draw_errors}

        Examples
        --------
        >>> gpugauss.Sobol(2, scramble=False).random(4)
        array([[0.  , 0.  ],
               [0.5 , 0.5 ],
               [0.75, 0.25],
               [0.25, 0.75]])
        """
        return self._points(uniform.leading, (), n, dtype, out)

    # fmt: off
    @overload
    def standard_normal(self, n: int | None = None, dtype: RealDtype = None,
                        out: None = None) -> Array: ...
    @overload
    def standard_normal(self, n: int | None = None, dtype: RealDtype = None,
                        out: Out = ...) -> Out: ...
    # fmt: on
    def standard_normal(
        self, n: int | None = None, dtype: RealDtype = None, out: SharedArray | None = None
    ) -> Any:
        """Draw the next `n` points, transformed to the standard normal distribution.

        The normal quantile function is applied to each coordinate. All values are finite: a
        coordinate of 0, as in the first unscrambled point, gives -9.16.

        Parameters
        ----------
        {n}
        {real_dtype}
        {out}

        Returns
        -------
        {points}

        Raises
        ------
        ValueError
            If `n` is negative or would pass the end of the sequence, or `out` is invalid.
        {draw_errors}

        Examples
        --------
        >>> gpugauss.Sobol(2, seed=42).standard_normal(4).round(2)
        array([[ 0.44, -1.17],
               [-0.95,  0.79],
               [-0.65, -0.25],
               [ 0.69,  0.51]])
        """
        return self._points(_standard, (), n, dtype, out)

    # fmt: off
    @overload
    def normal(self, loc: Parameter = ..., scale: Parameter = ..., n: int | None = None, *,
               dtype: RealDtype = None, out: None = None) -> Array: ...
    @overload
    def normal(self, loc: Parameter = ..., scale: Parameter = ..., n: int | None = None, *,
               dtype: RealDtype = None, out: Out) -> Out: ...
    # fmt: on
    def normal(
        self,
        loc: Parameter = 0.0,
        scale: Parameter = 1.0,
        n: int | None = None,
        *,
        dtype: RealDtype = None,
        out: SharedArray | None = None,
    ) -> Any:
        """Draw the next `n` points, transformed to a normal distribution.

        The result is `loc + scale * z`, where `z` is what `standard_normal` would draw.

        Parameters
        ----------
        loc : float or array_like, optional
            The mean, which must broadcast to `(n, d)`. The default is 0.
        scale : float or array_like, optional
            The standard deviation, which must broadcast to `(n, d)` and must not be negative. The
            default is 1.
        {n}
        {real_dtype}
        {out}

        Returns
        -------
        {points}

        Raises
        ------
        ValueError
            If `scale` is negative or NaN, a parameter is too large for `dtype` or does not
            broadcast, `n` is negative or would pass the end of the sequence, or `out` is invalid.
        {draw_errors}

        Examples
        --------
        >>> gpugauss.Sobol(2, seed=42).normal([10, 100], 2, n=1024).mean(axis=0).round(1)
        array([ 10., 100.])
        """
        return self._points(_shifted, (loc, scale), n, dtype, out)

    @dynamo.untraced
    def advance(self, n: int) -> Self:
        """Move forward or backward in the sequence without drawing.

        Parameters
        ----------
        n : int
            The number of points to skip. A negative number moves back.

        Returns
        -------
        self : Sobol
            This sequence.

        Raises
        ------
        ValueError
            If the move would pass the start or the end of the sequence.
        TypeError
            If `n` is not an integer.

        Examples
        --------
        >>> gpugauss.Sobol(2, scramble=False).advance(2).random()
        array([[0.75, 0.25]])
        """
        self._cursor.advance(dtypes.integer(n, "n"))
        return self

    @dynamo.untraced
    def spawn(self, n_children: int) -> list[Self]:
        """Create independent scramblings of the sequence, to estimate a simulation's error.

        Run the whole simulation once with each child, and use the spread of the results. Do not use
        the children for different variables of one simulation: that is far noisier than plain
        random sampling. This sequence's position does not change.

        Parameters
        ----------
        n_children : int
            The number of children. In one call, `n_children * d` can be at most 2^24.

        Returns
        -------
        children : list of Sobol
            The new sequences, each at its first point.

        Raises
        ------
        ValueError
            If `n_children` is negative or too large.
        TypeError
            If `n_children` is not an integer, or this sequence is not scrambled.

        Examples
        --------
        Estimate the mean of `exp(z)`, which is 1.6487, four times:

        >>> children = gpugauss.Sobol(1, seed=42).spawn(4)
        >>> [round(float(np.exp(c.standard_normal(4096)).mean()), 3) for c in children]
        [1.647, 1.65, 1.646, 1.646]
        """
        if not self._scrambler:
            raise TypeError(
                "an unscrambled sequence cannot spawn, because its children would all be equal;"
                " create it with scramble=True"
            )
        device, children = (self._drawer.request, self._drawer.backend), []
        maximum = seeds.MAX_COUNT // self.d
        for seed, claim in seeds.spawned(
            self._scrambler[1], self._cursor.claim, n_children, maximum
        ):
            children.append(object.__new__(type(self))._start(self.d, seeds.seeded(seed), *device))
            children[-1]._cursor.claim = claim
        return children

    @dynamo.untraced
    def to_scipy(self) -> "QMCEngine":
        """Return a SciPy engine that gives the next points of this sequence.

        The engine draws from a copy, so this sequence's position does not change. The engine's
        `reset()` goes back to the position at which it was created.

        Returns
        -------
        engine : scipy.stats.qmc.QMCEngine
            An engine that returns float64 NumPy arrays, whatever this sequence's device.

        Examples
        --------
        >>> from scipy import integrate
        >>> engine = gpugauss.Sobol(2, seed=42).to_scipy()
        >>> result = integrate.qmc_quad(lambda x: x[0] * x[1], [0, 0], [1, 1], qrng=engine)
        >>> round(float(result.integral), 3)
        0.25
        """
        # SciPy's further scramblings are seeded by the words after those that this one used.
        used = SCRAMBLING_WORDS * self.d
        seed = self._scrambler[0].pcg.words(used, 4) if self._scrambler else 0
        module = forks.imported("gpugauss._draw.scipy_engine")
        engine: QMCEngine = module.SobolEngine.of(copy.copy(self), seed)
        return engine

    @property
    def state(self) -> dict[str, Any]:
        """The sequence's state, as a dict that can be saved as JSON. Assign it to restore it.

        It holds the number of dimensions, the position and the scrambling.

        Raises
        ------
        {state_errors}

        Examples
        --------
        >>> gpugauss.Sobol(3, scramble=False).advance(16).state
        {'version': 1, 'dimensions': 3, 'point': 16, 'scrambler': None}
        """
        scrambler = self._scrambler and state.dump(*self._scrambler)
        point = self._cursor.point
        return {
            "version": state.VERSION,
            "dimensions": self.d,
            "point": point,
            "scrambler": scrambler,
        }

    @state.setter
    def state(self, saved: dict[str, Any]) -> None:
        self._load(saved, self._drawer.request, self._drawer.backend)

    def _load(self, saved: dict[str, Any], request: str, backend: Backend) -> None:
        if not (isinstance(saved, dict) and {"dimensions", "point", "scrambler"} <= saved.keys()):
            raise TypeError(f"state must be a dict read from Sobol.state, not {saved!r}")
        state.check_version(saved.get("version"))
        d, point, scrambler = _dimensions(saved["dimensions"]), saved["point"], None
        if type(point) is not int or not 0 <= point <= POINTS:
            raise ValueError(f"state is corrupt: point {point!r} is not from 0 to 2^46")
        if saved["scrambler"] is not None:
            scrambler = state.load(saved["scrambler"])
        self._start(d, scrambler, request, backend).advance(point)

    def _saved(self) -> dict[str, Any]:
        return {"state": self.state}

    def _restore(self, saved: dict[str, Any], request: str, backend: Backend) -> None:
        self._load(saved["state"], request, backend)
