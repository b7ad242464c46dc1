"""The truncated normal distribution: its quantile at (w + 1/2) / 2^64, for each word w."""

import functools
import math
from typing import Any, overload

import numpy as np

from gpugauss import reference
from gpugauss._distributions import base
from gpugauss._distributions.base import CudaStruct, Distribution, Draws, Rule, Transform
from gpugauss._sequence.methods import RAW
from gpugauss._util import dtypes
from gpugauss._util.docstrings import documented
from gpugauss.reference._rounding import rounded_down, rounded_up
from gpugauss.typing import Array, Number, Out, Parameter, RealDtype, SharedArray, Size


@base.factory
def truncated(dtype: object) -> Distribution:
    chosen, bounds = dtypes.one_of(dtype, dtypes.REAL), ("low", "high")
    names, largest = ("loc", "scale", *bounds), dtypes.largest(chosen)

    def holds_no_value(low: Any, high: Any) -> Any:
        # Rounding is slow. Skip it if every interval is wider than any dtype's spacing.
        gap = np.minimum(abs(low), abs(high)) / 32 + 2.0**-14
        if not (may_be_empty := (high - low <= gap) | (low > largest) | (high < -largest)).any():
            return may_be_empty
        minimum, maximum = rounded_up(low, chosen), rounded_down(high, chosen)
        return (minimum > maximum) | (minimum == math.inf) | (maximum == -math.inf)

    def overflows(loc: Any, scale: Any, low: Any, high: Any) -> Any:
        upward = (loc + scale > largest) & (high > largest)
        return upward | ((loc - scale < -largest) & (low < -largest))

    rules = (
        base.not_negative("scale"),
        base.finite("scale"),
        base.finite("loc"),
        # loc and scale may exceed a 16-bit dtype's range, if the bounds keep the samples within it.
        *base.within_range(dtypes.working(chosen), "loc", "scale"),
        Rule(bounds, lambda low, high: np.logical_not(low < high), "low must be below high"),
    )
    if chosen != dtypes.FLOAT64:
        rules += (Rule(bounds, holds_no_value, f"no {chosen} value lies between low and high"),)
    if chosen.itemsize == 2:
        rules += (Rule(names, overflows, f"loc or scale is too large for {chosen}"),)
    transform = Transform(
        reference=functools.partial(reference.truncated_normal, dtype=chosen),
        cuda=CudaStruct("truncated.cuh", "Truncated", is_long=True),
        compiled="truncated",
        in_place=False,
    )
    return Distribution(RAW, chosen, transform, names, rules, exact=bounds)


@documented
class TruncatedDraws(Draws):
    # fmt: off
    @overload
    def truncated_normal(self, loc: Number = ..., scale: Number = ..., size: None = None, *,
                         low: Number = ..., high: Number = ...,
                         dtype: RealDtype = None, out: None = None) -> float: ...
    @overload
    def truncated_normal(self, loc: Parameter = ..., scale: Parameter = ...,
                         size: Size | None = None, *, low: Parameter = ..., high: Parameter = ...,
                         dtype: RealDtype = None, out: None = None) -> Array: ...
    @overload
    def truncated_normal(self, loc: Parameter = ..., scale: Parameter = ...,
                         size: Size | None = None, *, low: Parameter = ..., high: Parameter = ...,
                         dtype: RealDtype = None, out: Out) -> Out: ...
    # fmt: on
    def truncated_normal(
        self,
        loc: Parameter = 0.0,
        scale: Parameter = 1.0,
        size: Size | None = None,
        *,
        low: Parameter = -math.inf,
        high: Parameter = math.inf,
        dtype: RealDtype = None,
        out: SharedArray | None = None,
    ) -> Any:
        """Draw samples from a normal distribution that is truncated to [low, high].

        Each sample comes from the quantile function, with no rejection, so the interval may be very
        narrow or far out in a tail. All four parameters broadcast as in NumPy.

        Parameters
        ----------
        loc : float or array_like, optional
            The mean of the distribution before truncation. The default is 0.
        scale : float or array_like, optional
            The standard deviation before truncation, which must not be negative. The default is 1.
        {size}
        low, high : float or array_like, optional
            The bounds, in the units of the samples. (SciPy's `truncnorm` counts standard deviations
            instead.) A sample may equal a bound. The defaults are minus and plus infinity.
        {real_dtype}
        {out}

        Returns
        -------
        {samples}

        Raises
        ------
        ValueError
            If `low` is not below `high`, no value of `dtype` lies between them, `scale` is
            negative, `loc` or `scale` is not finite or is too large for `dtype`, or the shapes do
            not broadcast. Also if `size` or `out` is invalid.
        {draw_errors}

        Notes
        -----
        {device_parameters}

        Examples
        --------
        >>> rng = gpugauss.default_rng(42)
        >>> rng.truncated_normal(0, 0.02, size=3, low=-0.04, high=0.04).round(4)
        array([ 0.0083, -0.0378,  0.0078])

        A sample that is at minimum 1,000 standard deviations above the mean:

        >>> round(gpugauss.default_rng(42).truncated_normal(low=1000), 6)
        1000.001104
        """
        return self._drawer.draw(truncated, (loc, scale, low, high), size, dtype, out)
