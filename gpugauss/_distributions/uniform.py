"""Uniform distributions: of the stream's words, on [0, 1), and low + (high - low) * u."""

import functools
from typing import Any, overload

import numpy as np

from gpugauss import reference
from gpugauss._distributions.base import (
    IDENTITY,
    CudaStruct,
    Distribution,
    Draws,
    Rule,
    Transform,
    factory,
    within_range,
)
from gpugauss._sequence.methods import LEADING_UNIFORM, RAW, UNIFORM
from gpugauss._util import dtypes
from gpugauss._util.docstrings import documented
from gpugauss.reference._rounding import uniform_ends
from gpugauss.typing import Array, Number, Out, Parameter, RealDtype, SharedArray, Size


@factory
def words(_: object = None) -> Distribution:
    return Distribution(RAW, dtypes.UINT64, IDENTITY)


@factory
def unit(dtype: object) -> Distribution:
    chosen = dtypes.one_of(dtype, ("float64", "float32"))
    return Distribution(UNIFORM[chosen], chosen, IDENTITY)


@factory
def leading(dtype: object) -> Distribution:
    """Like `unit`, but with one value per word in float32 too, as Sobol points need."""
    general = unit(dtype)
    if general.dtype == dtypes.FLOAT64:
        return general
    return Distribution(LEADING_UNIFORM, general.dtype, IDENTITY)


@factory
def interval(dtype: object) -> Distribution:
    chosen, names = dtypes.one_of(dtype, dtypes.REAL), ("low", "high")
    largest = dtypes.largest(working := dtypes.working(chosen))

    def is_too_wide(low: Any, high: Any) -> Any:
        return (abs(high - low) > largest) | (high - low != high - low)

    def holds_no_value(low: Any, high: Any) -> Any:
        return np.greater(*uniform_ends(low, high, chosen))

    rules = (
        Rule(names, is_too_wide, f"high - low must be finite in {working}", OverflowError),
        Rule(names, lambda low, high: low > high, "low must not be above high"),
        *within_range(chosen, *names),
    )
    if chosen != dtypes.FLOAT64:
        rules += (Rule(names, holds_no_value, f"no {chosen} value lies in [low, high)"),)
    transform = Transform(
        reference=functools.partial(reference.uniform, dtype=chosen),
        cuda=CudaStruct("uniform.cuh", "UniformRange"),
        compiled="uniform",
        in_place=False,
    )
    return Distribution(UNIFORM[working], chosen, transform, names, rules, exact=names)


@documented
class UniformDraws(Draws):
    # fmt: off
    @overload
    def random(self, size: None = None, dtype: RealDtype = None, out: None = None) -> float: ...
    @overload
    def random(self, size: Size, dtype: RealDtype = None, out: None = None) -> Array: ...
    @overload
    def random(self, size: Size | None = None, dtype: RealDtype = None, out: Out = ...) -> Out: ...
    # fmt: on
    def random(
        self, size: Size | None = None, dtype: RealDtype = None, out: SharedArray | None = None
    ) -> Any:
        """Draw samples from the uniform distribution on [0, 1).

        From a new generator, the values are exactly those of `random` on
        `numpy.random.Generator(numpy.random.PCG64DXSM(seed))`.

        Parameters
        ----------
        {size}
        {uniform_dtype}
        {out}

        Returns
        -------
        {samples}

        Raises
        ------
        ValueError
            If `size` is invalid, or `out` is read-only or has the wrong shape or device.
        {draw_errors}

        Examples
        --------
        >>> gpugauss.default_rng(42).random()
        0.6684007764691958
        >>> np.random.Generator(np.random.PCG64DXSM(42)).random()
        0.6684007764691958
        """
        return self._drawer.draw(unit, (), size, dtype, out)

    # fmt: off
    @overload
    def uniform(self, low: Number = ..., high: Number = ..., size: None = None, *,
                dtype: RealDtype = None, out: None = None) -> float: ...
    @overload
    def uniform(self, low: Parameter = ..., high: Parameter = ..., size: Size | None = None, *,
                dtype: RealDtype = None, out: None = None) -> Array: ...
    @overload
    def uniform(self, low: Parameter = ..., high: Parameter = ..., size: Size | None = None, *,
                dtype: RealDtype = None, out: Out) -> Out: ...
    # fmt: on
    def uniform(
        self,
        low: Parameter = 0.0,
        high: Parameter = 1.0,
        size: Size | None = None,
        *,
        dtype: RealDtype = None,
        out: SharedArray | None = None,
    ) -> Any:
        """Draw samples from the uniform distribution on [low, high).

        Unlike in NumPy, rounding never makes a sample equal to `high`. If the two bounds are equal,
        every sample is that number. The bounds broadcast as in NumPy.

        Parameters
        ----------
        low : float or array_like, optional
            The lower bound, which is included. The default is 0.
        high : float or array_like, optional
            The upper bound, which is excluded. The default is 1.
        {size}
        {real_dtype}
        {out}

        Returns
        -------
        {samples}

        Raises
        ------
        ValueError
            If `low` is above `high`, no value of `dtype` lies in the interval, a bound is too large
            for `dtype`, or the shapes do not broadcast. Also if `size` or `out` is invalid.
        OverflowError
            If `high - low` is not finite.
        {draw_errors}

        Examples
        --------
        >>> gpugauss.default_rng(42).uniform(-1, 1, size=3).round(4)
        array([ 0.3368, -0.9864,  0.316 ])
        """
        return self._drawer.draw(interval, (low, high), size, dtype, out)

    @overload
    def random_raw(self, size: None = None) -> int: ...
    @overload
    def random_raw(self, size: Size) -> Array: ...
    def random_raw(self, size: Size | None = None) -> Any:
        """Draw the next 64-bit words of the stream, as unsigned integers.

        The stream is that of `numpy.random.PCG64DXSM(seed).random_raw`.

        Parameters
        ----------
        size : int or tuple of ints, optional
            The shape of the result. By default, one word is drawn.

        Returns
        -------
        words : array of uint64, or int
            A CuPy array on a GPU, or a NumPy array on the CPU. With no `size`, a Python integer.

        Raises
        ------
        ValueError
            If `size` is negative or too large.
        TypeError
            If `size` is not an integer or a sequence of integers.

        Examples
        --------
        >>> hex(gpugauss.default_rng(42).random_raw())
        '0xab1c50338e63481d'
        """
        return self._drawer.draw(words, (), size, None, None)
