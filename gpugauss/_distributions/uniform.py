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
    fitting,
)
from gpugauss._sequence.methods import LEADING_UNIFORM, RAW, UNIFORM
from gpugauss._util import dtypes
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
    """As `unit`, with one value a word in float32 too."""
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
        *fitting(chosen, *names),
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
        """Draw uniforms in [0, 1), in float64 or float32: NumPy's, for `PCG64DXSM(seed)`.

        >>> gpugauss.default_rng(42).random()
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
        """Draw uniforms in [low, high), in any real dtype. The bounds broadcast.

        >>> round(gpugauss.default_rng(42).uniform(-1, 1), 6)
        0.336802
        """
        return self._drawer.draw(interval, (low, high), size, dtype, out)

    @overload
    def random_raw(self, size: None = None) -> int: ...
    @overload
    def random_raw(self, size: Size) -> Array: ...
    def random_raw(self, size: Size | None = None) -> Any:
        """Draw the stream's 64-bit words: those of `numpy.random.PCG64DXSM(seed)`.

        >>> hex(gpugauss.default_rng(42).random_raw())
        '0xab1c50338e63481d'
        """
        return self._drawer.draw(words, (), size, None, None)
