"""The truncated normal distribution: each word w gives the quantile at p = (w + 1/2) / 2^64.

In standard deviations the interval is [a, b], mirrored if necessary so that |a| <= b. With
q = 1 - p and Q the survival function, the quantile z solves Q(z) = q Q(a) + p Q(b). To stay
accurate, it is solved in one of three ways: for the centre, the tail, and narrow intervals.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from gpugauss._util import dtypes, forks
from gpugauss._util.docstrings import documented
from gpugauss._util.dtypes import Dtype, HostArray
from gpugauss.reference._methods import Words, checked, open_unit
from gpugauss.reference._rounding import rounded_down, rounded_up

NARROW_BELOW = 2.0**-16
TAIL_FROM = 4.0


class Interval(NamedTuple):
    """A draw's parameters, in float64, and its bounds in standard deviations."""

    loc: HostArray
    scale: HostArray
    sign: HostArray  # -1 where it is mirrored
    near: HostArray  # the bound at a, in the data's units
    far: HostArray
    a: HostArray
    b: HostArray
    width: HostArray  # b - a, computed without cancellation
    ends: tuple[HostArray, HostArray]  # the smallest and the largest value of the dtype within it

    @classmethod
    def of(
        cls, loc: ArrayLike, scale: ArrayLike, low: ArrayLike, high: ArrayLike, dtype: Dtype
    ) -> "Interval":
        loc, scale = (np.asarray(x, dtypes.working(dtype)).astype(np.float64) for x in (loc, scale))
        low, high = np.asarray(low, np.float64), np.asarray(high, np.float64)
        mirror = loc - low > high - loc
        near, far = np.where(mirror, high, low), np.where(mirror, low, high)
        sign, unit = np.where(mirror, -1.0, 1.0), np.maximum(scale, np.finfo(np.float64).tiny)
        a, b = np.minimum(sign * (near - loc) / unit, 1e18), sign * (far - loc) / unit
        ends = rounded_up(low, dtype), rounded_down(high, dtype)
        return cls(loc, scale, sign, near, far, a, b, (high - low) / unit, ends)

    def is_narrower(self, than: float = NARROW_BELOW) -> HostArray:
        return self.width * np.maximum(self.b, 1) < than


def masses(a: HostArray, b: HostArray) -> tuple[HostArray, HostArray, HostArray]:
    """Return the probabilities below a, above b, and between."""
    ndtr = forks.imported("scipy.special").ndtr
    above = ndtr(-b)
    return ndtr(a), above, ndtr(-a) - above


def _centre(p: HostArray, q: HostArray, a: HostArray, b: HostArray, _: HostArray) -> HostArray:
    """Return z. Both tails of z are sums of positive terms, and the smaller one is inverted."""
    below, above, mass = masses(a, b)
    lower, upper = below + p * mass, above + q * mass
    ndtri = forks.imported("scipy.special").ndtri
    z: HostArray = np.copysign(ndtri(np.minimum(lower, upper)), lower - upper)
    return z


def _hazard(x: HostArray) -> HostArray:
    """Return the density divided by Q. The ratio stays near x even where both underflow."""
    erfcx: Callable[[HostArray], HostArray] = forks.imported("scipy.special").erfcx
    return math.sqrt(2 / math.pi) / erfcx(x * math.sqrt(0.5))


def _tail(p: HostArray, q: HostArray, a: HostArray, b: HostArray, width: HostArray) -> HostArray:
    """Return t = z - a, in log space: ln Q(a) - ln Q(a + t) = t (a + t/2) + ln h(a + t) / h(a).

    The derivative of that is the hazard h. Newton's method starts from a quadratic approximation.
    """
    hazard = _hazard(a)
    whole = width * (a + width / 2) + np.log(_hazard(np.minimum(b, 2 * a + 40)) / hazard)
    drop = np.log1p(p * -np.expm1(-whole) / (q + p * np.exp(-whole)))
    t: HostArray = 2 * drop / (hazard + np.sqrt(hazard**2 + (2 - 2 / (a * a + 6)) * drop))
    for _ in range(3):
        slope = _hazard(a + t)
        t -= (t * (a + t / 2) + np.log(slope / hazard) - drop) / slope
    return t


def _narrow(p: HostArray, q: HostArray, a: HostArray, b: HostArray, width: HostArray) -> HostArray:
    """Return (z - a) / width, for an interval so narrow that the density is linear."""
    t: HostArray = p - p * q * (width * (a + b) / 4)
    return t


@documented
@np.errstate(over="ignore", invalid="ignore")  # Infinite bounds are ordinary here.
def truncated_normal(
    words: Words,
    loc: ArrayLike,
    scale: ArrayLike,
    low: ArrayLike,
    high: ArrayLike,
    dtype: DTypeLike = np.float64,
) -> HostArray:
    """Turn each word into one sample of a normal distribution that is truncated to [low, high].

    Parameters
    ----------
    {words}
    loc, scale : float or array_like
        The mean and the standard deviation before truncation.
    low, high : float or array_like
        The bounds, in the units of the samples. They may be infinite.
    dtype : dtype, optional
        The dtype of the result. The default is float64.

    Returns
    -------
    samples : ndarray
        The distribution's quantile at `(w + 0.5) / 2**64` for each word `w`, clamped to the values
        of `dtype` that lie in [low, high].

    Raises
    ------
    {words_error}

    Examples
    --------
    The median of the positive half of the standard normal distribution:

    >>> words = np.array([2**63], np.uint64)
    >>> gpugauss.reference.truncated_normal(words, 0, 1, 0, np.inf).round(4)
    array([0.6745])
    """
    words, dtype = checked(words), dtypes.named(dtype)
    interval = Interval.of(loc, scale, low, high, dtype)
    loc, scale, sign, near, far, a, b, width, ends = interval
    words = np.where(sign < 0, ~words, words)
    p, q = open_unit(words), open_unit(~words)

    narrow = interval.is_narrower()
    tail = ~narrow & (a >= TAIL_FROM)
    x = np.empty(words.shape)
    for applies, solve, origin, step in (
        (~narrow & ~tail, _centre, loc, sign * scale),
        (tail, _tail, near, sign * scale),
        (narrow, _narrow, near, far - near),
    ):
        if applies.all():
            x = origin + step * solve(p, q, a, b, width)
        elif applies.any():
            here = np.broadcast_to(applies, x.shape)
            start, by, *rest = (
                np.broadcast_to(value, x.shape)[here] for value in (origin, step, p, q, a, b, width)
            )
            x[here] = start + by * solve(*rest)
    # Clamping to values of the dtype first is the same as rounding first.
    clamped: HostArray = np.clip(x, *ends)
    return clamped.astype(dtypes.working(dtype), copy=False).astype(dtype, copy=False)
