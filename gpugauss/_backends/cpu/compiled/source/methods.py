"""The CPU implementations of the methods, from a vector of words to a vector of samples.

Logarithms and sines are polynomials, because libm's functions are scalar. float32 works on 32-bit
halves of words, so that a register holds twice as many lanes.
"""

import math
from typing import Any

from gpugauss._backends.cpu.compiled.source import coefficients as fitted
from gpugauss._backends.cpu.compiled.source.lanes import F32, F64, I32, I64, Lanes, Operand

_MINUS_TWO_LN_2 = -2 * math.log(2)


def _from_fraction(bits: Lanes, exponent: int = 0) -> Lanes:
    """Return (1 + fraction) * 2^exponent, given the fraction's bits."""
    if bits.bits == 32:
        return (bits | (127 + exponent) << 23).view(F32)
    return (bits | (1023 + exponent) << 52).view(F64)


def _integers(x: Lanes) -> Lanes:
    return x.view(I32 if x.bits == 32 else I64)


def _with_sign(x: Lanes, sign: Lanes) -> Lanes:
    """Negate the lanes in which an integer's highest bit is set."""
    return (_integers(x) ^ sign & 1 << x.bits - 1).view(x.element)


def _folded(words: Lanes, real: Any, low_bits: int = 32) -> tuple[Lanes, Lanes]:
    """Return the words' top parts, and the smaller of u and 1 - u, for u = (w + 1/2) / 2^64.

    In float32, only the top `low_bits` bits of the low half count as part of w.
    """
    if real == F64:
        nearer = (words ^ words.signed_shift(63)).convert("uitofp", F64)
        return words, nearer.fma(2.0**-64, 2.0**-65)
    low, high = words.view(I32).unzipped()
    flip = high.signed_shift(31)
    rest: Operand = 2.0**-33
    if low_bits == 32:
        rest = (low ^ flip).convert("uitofp", F32).fma(2.0**-64, 2.0**-65)
    elif low_bits:
        rest = ((low ^ flip) >> 31 - low_bits | 1).convert("sitofp", F32) * 2.0 ** (-33 - low_bits)
    return high, (high ^ flip).convert("sitofp", F32).fma(2.0**-32, rest)


def _split(x: Lanes) -> tuple[Lanes, Lanes]:
    """Return e and g such that x = 2^e (1 - g), with g in (0, 1/2]."""
    bits, digits = _integers(x), 23 if x.bits == 32 else 52
    gap = 1 - _from_fraction(bits & (1 << digits) - 1, -1)
    if x.bits == 32:
        return ((bits >> 23) - 126).convert("sitofp", F32), gap
    return _from_fraction(bits >> 52, 52) - (2.0**52 + 1022), gap


def _minus_two_log(exponent: Lanes, gap: Lanes) -> Lanes:
    """Return -2 ln(2^e (1 - g)). Both terms are positive for e <= 0, so nothing cancels."""
    if gap.bits == 32:
        return gap.fma(gap.polynomial(fitted.LOGARITHM_32), exponent * _MINUS_TWO_LN_2)
    s = gap / (2 - gap)
    return s.fma((s * s).polynomial(fitted.ARCTANH_64), exponent * _MINUS_TWO_LN_2)


def log(x: Lanes) -> Lanes:
    """Return ln(x). Just above 1, the absolute error is small but the relative error is not."""
    return _minus_two_log(*_split(x)) * -0.5


def _minus_two_log_unit(words: Lanes, real: Any, low_bits: int = 32) -> Lanes:
    """Return -2 ln u, for u = (w + 1/2) / 2^64."""
    top, nearer = _folded(words, real, low_bits)
    exponent, gap = _split(nearer)
    is_high = top.top_bit()  # If so, `nearer` is 1 - u at full precision.
    return _minus_two_log(exponent.where(is_high, 0), gap.where(is_high, nearer))


def exponential(words: Lanes, real: Any) -> Lanes:
    return _minus_two_log_unit(words, real) * 0.5


def box_muller(words: Lanes, real: Any) -> Lanes:
    sine: tuple[float, ...]
    if real == F32:
        turn, digits, sine = words.view(I32).unzipped()[0] << 9, 21, fitted.SINE_32
    else:
        (words, turn), digits, sine = words.unzipped(), 52, fitted.SINE_64
    radius = _minus_two_log_unit(words, real, low_bits=9).sqrt()

    # The angle to the x axis, in quarter turns. Both it and its complement are exact and nonzero,
    # so samples keep their relative precision near an axis.
    doubled, width = turn << 1, turn.bits
    within = (doubled ^ doubled.signed_shift(width - 1)) >> width - 1 - digits
    fraction = _from_fraction(within << 2 if real == F32 else within)
    angle = fraction - (1 - 2.0 ** (-digits - 1))

    def sample(t: Lanes, sign: Lanes) -> Lanes:
        return _with_sign(t * radius, sign) * (t * t).polynomial(sine)

    return sample(1 - angle, turn ^ doubled).zipped(sample(angle, turn))


def _quantile_ratio(nearer: Lanes) -> Lanes:
    """Return the quantile divided by 2u - 1. See kernels/inverse_cdf.cuh."""
    is_single = nearer.bits == 32
    height = _minus_two_log(*_split(nearer * (1 - nearer))) * (-1 / _MINUS_TWO_LN_2)  # -depth

    def tail() -> Lanes:
        slope = fitted.TAIL_SCALE / _MINUS_TWO_LN_2
        x = _minus_two_log(*_split(height)).fma(slope, fitted.TAIL_SHIFT)
        return height.sqrt() * x.polynomial(fitted.TAIL_32 if is_single else fitted.TAIL_64)

    x = height.fma(-fitted.CENTRE_SCALE, fitted.CENTRE_SHIFT)
    centre = x.long_polynomial(fitted.CENTRE_32 if is_single else fitted.CENTRE_64)
    return centre.rarely(height.like(-fitted.TAIL_DEPTH) < height, tail)


def _signed_unit(words: Lanes, real: Any) -> Lanes:
    """Return 2u - 1, with full relative precision near zero."""
    top, distance = _folded(words ^ 1 << 63, real, low_bits=0)
    return _with_sign(distance + distance, top)


def inverse_cdf(words: Lanes, real: Any) -> Lanes:
    return _signed_unit(words, real) * _quantile_ratio(_folded(words, real)[1])


def open_units(words: Lanes, mirror: Lanes) -> tuple[Lanes, Lanes]:
    """Return u and 1 - u, both at full precision. They are swapped where `mirror` is negative."""
    top, nearer = _folded(words, mirror.element)
    is_high, further = (top ^ _integers(mirror)).top_bit(), 1 - nearer
    return nearer.where(is_high, further), further.where(is_high, nearer)


def truncated_centre(words: Lanes, mirror: Lanes, below: Lanes, above: Lanes, mass: Lanes) -> Lanes:
    """Return the quantile at below + u * mass, using 1 - u for u where `mirror` is negative."""
    p, q = open_units(words, mirror)
    signed_unit = _signed_unit(words, mass.element).fma(mass * mirror, below - above)
    return signed_unit * _quantile_ratio(p.fma(mass, below).minimum(q.fma(mass, above)))


def uniform(words: Lanes, real: Any) -> Lanes:
    if real == F32:
        return (words.view(I32) >> 8).convert("sitofp", F32) * 2.0**-24
    return (words & -(1 << 11)).convert("uitofp", F64) * 2.0**-64  # A shift would not vectorise.


def leading_uniform(words: Lanes, real: Any) -> Lanes:
    return (words.view(I32).unzipped()[1] >> 8).convert("sitofp", real) * 2.0**-24


def clt(sums: Lanes, real: Any, terms: Lanes) -> Lanes:
    """Return CLT samples. The input is not words, but the sum of each group's 32-bit terms."""
    centred = sums.convert("uitofp", F64) * 2 - terms * (2.0**32 - 1)
    samples = centred * (6 * 2.0**-33) / (terms * 3).sqrt()
    return samples if real == F64 else samples.convert("fptrunc", F32)
