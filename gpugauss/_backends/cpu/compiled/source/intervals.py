"""The interval and tail of a truncated normal, in float64, following reference/_truncated.py."""

import math
from typing import Any

import ml_dtypes

from gpugauss._backends.cpu.compiled.source import coefficients as fitted
from gpugauss._backends.cpu.compiled.source import machine, methods
from gpugauss._backends.cpu.compiled.source.lanes import F32, F64, I64, Lanes
from gpugauss._backends.cpu.compiled.source.machine import ADDRESS, Code
from gpugauss._util import dtypes
from gpugauss.reference._truncated import NARROW_BELOW, TAIL_FROM

_NARROWEST_IN_FLOAT32 = 2.0**-5  # In a narrower interval, float32 probabilities are too coarse.
_ROUNDER = 1.5 * 2.0**52  # Adding it rounds to an integer, which ends up in the low bits.
_ROOT_TWO_PI = math.sqrt(2 * math.pi)
# In sigmas. The probability beyond this is too small to change any quantile of a 64-bit word.
_NEGLIGIBLE_FROM = 13


def _exp(x: Lanes) -> Lanes:
    """Return exp(x), for x <= 0."""
    power = x.maximum(-700) * (1 / math.log(2))
    whole = power + _ROUNDER
    fraction = (power - (whole - _ROUNDER)).long_polynomial(fitted.POWER_OF_TWO_64)
    return (fraction.view(I64) + (whole.view(I64) << 52)).view(F64)


def _scaled_tail(x: Lanes) -> Lanes:
    """Return exp(x^2 / 2) times the probability above x >= 0."""
    s = x.like(1) / (x + fitted.MILLS_POLE)
    return s * s.fma(-2 * fitted.MILLS_POLE, 1).long_polynomial(fitted.MILLS_64)


def _upper_tail(x: Lanes) -> Lanes:
    return x.like(0).rarely(x < _NEGLIGIBLE_FROM, lambda: _exp(x * x * -0.5) * _scaled_tail(x))


def _rounded_up(x: Lanes, dtype: str) -> Lanes:
    """The vector form of `reference._rounding.rounded_up`."""
    if dtype == "float64":
        return x
    info = ml_dtypes.finfo(dtypes.named(dtype))  # type: ignore[no-untyped-call]
    largest, tiny = float(info.max), 2.0**-126
    near = x.maximum(-largest).minimum(largest)
    near = near.where(abs(x) < tiny, x.like(0).where(x.like(0) < x, tiny))
    power = (near.view(I64) & 0x7FF << 52).view(F64).maximum(2.0**info.minexp)
    gap = power * 2.0**-info.nmant
    nearest = near + gap * _ROUNDER - gap * _ROUNDER
    above = nearest.where(nearest < near, nearest + gap)
    return above.where(x.like(largest) < x, math.inf).where(x < -dtypes.largest(dtypes.FLOAT64), x)


class Interval:
    """A truncation interval, computed from float64 parameters for a draw in `dtype`."""

    def __init__(self, loc: Lanes, scale: Lanes, low: Lanes, high: Lanes, dtype: str) -> None:
        if dtype != "float64":
            loc, scale = (x.convert("fptrunc", F32).convert("fpext", F64) for x in (loc, scale))
        is_mirrored = high - loc < loc - low
        self.near, self.far = low.where(is_mirrored, high), high.where(is_mirrored, low)
        self.sign, unit = loc.like(1).where(is_mirrored, -1), scale.maximum(2.0**-1022)
        self.a = a = (self.sign * (self.near - loc) / unit).minimum(1e18)
        self.b = b = self.sign * (self.far - loc) / unit
        self.width, self.step = (high - low) / unit, self.sign * scale
        self.ends = _rounded_up(low, dtype), _rounded_up(high * -1, dtype) * -1

        outer, above = _upper_tail(abs(a)), _upper_tail(b)
        below, from_a = (1 - outer).where(a < 0, outer), outer.where(a < 0, 1 - outer)
        # The arguments of `transforms.truncated`.
        self.centre = self.sign, below, above, from_a - above, loc, self.step, *self.ends

        breadth = self.width * b.maximum(1)
        self.is_narrow, self.is_tail = breadth < NARROW_BELOW, (a < TAIL_FROM) ^ 1
        narrowest = NARROW_BELOW if dtype == "float64" else _NARROWEST_IN_FLOAT32
        # Whether `centre` would be too inaccurate in the draw's precision.
        self.is_hard = self.is_tail | (breadth < narrowest)

    def narrow(self, p: Lanes, q: Lanes) -> Lanes:
        t = p - p * q * (self.width * (self.a + self.b) * 0.25)
        return t.fma(self.far - self.near, self.near)

    def tail(self, p: Lanes, q: Lanes) -> Lanes:
        a, width, at_a = self.a, self.width, _scaled_tail(self.a)
        whole = methods.log(at_a / _scaled_tail(self.b.minimum(a.fma(2, 40))))
        whole = width.fma(width.fma(0.5, a), whole)
        drop = methods.log(p.fma(_exp(whole * -1), q)) * -1
        hazard, curvature = a.like(1 / _ROOT_TWO_PI) / at_a, 2 - a.like(2) / a.fma(a, 6)
        t = drop * 2 / (hazard + curvature.fma(drop, hazard * hazard).sqrt())
        for _ in range(3):
            at_t = _scaled_tail(a + t)
            t = t - (t.fma(t.fma(0.5, a), methods.log(at_a / at_t)) - drop) * at_t * _ROOT_TWO_PI
        return t.fma(self.step, self.near)


def of_numbers(dtype: str) -> Code:
    """Compile a function that replaces (loc, scale, low, high) by `centre` and `is_hard`."""

    def emit(builder: Any, numbers: Any) -> None:
        loc, scale, low, high = (Lanes.load(builder, numbers, F64, 1, k) for k in range(4))
        found = Interval(loc, scale, low, high, dtype)
        for place, value in enumerate([*found.centre, found.is_hard.convert("uitofp", F64)]):
            value.store(numbers, place)

    return machine.emitted(emit, (ADDRESS,))
