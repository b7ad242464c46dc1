"""Vectorized formatting of floats, using the fewest digits that read back exactly.

A float is an integer significand times a power of two. Measure it in units of the largest power of
ten that does not exceed the gap between neighbouring floats. The numbers that round to this float
then fill an interval from 1 to 10 units wide. That interval contains the nearest whole number of
units, and at most one multiple of ten, which needs fewer digits.
"""

import functools
import math
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from gpugauss._util.dtypes import Dtype, HostArray

_FRACTION_BITS = 56  # of a fixed-point product, which leaves 8 bits for the error of a float one
_POWERS_OF_TEN = 10 ** np.arange(19)
_WIDTH = 24  # characters, enough for any number without its exponent
_LOWEST_EXPONENT = -324


class _Gaps(NamedTuple):
    """The gap between floats, in decimal units. Each array is indexed by a float's exponent."""

    unit: HostArray  # as a power of ten
    gap: HostArray
    fixed: HostArray  # the gap in fixed point, rounded down
    rest: HostArray  # the remainder of that rounding


@functools.cache
def _gaps(dtype: Dtype) -> _Gaps:
    info, rows = np.finfo(dtype), []
    for power in range(info.minexp - info.nmant - 1, info.maxexp - info.nmant + 1):
        unit = math.floor(power * math.log10(2))
        above = 10 ** max(-unit, 0) << max(power, 0)
        below = 10 ** max(unit, 0) << max(-power, 0)
        fixed, rest = divmod(above << _FRACTION_BITS, below)
        rows.append((unit, above / below, fixed, rest / below))
    return _Gaps(*map(np.array, zip(*rows, strict=True)))


@functools.cache
def _four_digits() -> HostArray:
    """Return the text of 0000 to 9999, each as one 32-bit word."""
    digits = np.arange(10_000)[:, None] // _POWERS_OF_TEN[3::-1] % 10
    words: HostArray = (digits + ord("0")).astype(np.uint8).view(np.uint32).ravel()
    return words


@functools.cache
def _exponents() -> HostArray:
    return np.array([f"e{power:+03}" for power in range(_LOWEST_EXPONENT, 309)], "S5")


def _one_decimal(value: np.floating) -> tuple[int, int, int]:
    _, digits, power = Decimal(str(value) if np.isfinite(value) else 0).normalize().as_tuple()
    return int("".join(map(str, digits))), int(power), len(digits) - 1 + int(power)


def _decimals(magnitudes: HostArray) -> tuple[HostArray, HostArray, HostArray]:
    """Return the digits of each magnitude, and the exponents of the last and the first digit."""
    info, gaps = np.finfo(magnitudes.dtype), _gaps(magnitudes.dtype)
    bits = magnitudes.view(f"i{magnitudes.itemsize}").astype(np.int64, copy=False)
    exponent, stored = bits >> info.nmant, bits & (2**info.nmant - 1)
    significand, gap = stored | 2**info.nmant, gaps.gap.take(exponent)
    as_float = significand.astype(np.float64)

    # The count of units is 10 * tens + ones, where `ones` is small and need not be whole.
    count = as_float * gap
    tens = (count * 0.1).astype(np.int64)
    if magnitudes.itemsize == 4:
        ones = count - tens * 10
    else:  # A float product loses the low digits. An integer one wraps, and keeps only those.
        low = significand * gaps.fixed.take(exponent) - tens * (10 << _FRACTION_BITS)
        ones = (low + as_float * gaps.rest.take(exponent)) * 2.0**-_FRACTION_BITS
    nearest_ten = np.rint(ones * 0.1)
    # The margin avoids the ends of the interval, even if a float32 is parsed through float64.
    is_short = abs(ones - nearest_ten * 10) < gap * (0.5 - 2.0**-26)
    digits = tens * 10 + np.rint(ones).astype(np.int64)
    digits += is_short * (tens + nearest_ten.astype(np.int64) - digits)

    last = gaps.unit.take(exponent) + is_short
    min_digits, max_digits = len(str(2**info.nmant // 10)), len(str(2**info.nmant * 20))
    first = last + sum(
        (digits >= 10**n for n in range(min_digits, max_digits)), np.int8(min_digits - 1)
    )
    zero_ended = np.flatnonzero(digits // 10 * 10 == digits)
    while zero_ended.size:
        digits[zero_ended] = shorter = digits[zero_ended] // 10
        last[zero_ended] += 1
        zero_ended = zero_ended[shorter // 10 * 10 == shorter]

    # A power of two has an asymmetric interval, and the extreme exponents encode zero, subnormals,
    # infinity and NaN.
    special = np.flatnonzero((stored == 0) | (exponent == 0) | (exponent == len(gaps.gap) - 1))
    if special.size:
        distinct, places = np.unique(magnitudes[special], return_inverse=True)
        digits[special], last[special], first[special] = np.array(
            list(map(_one_decimal, distinct))
        )[places].T
    return digits, last, first


def _padded(numbers: HostArray) -> HostArray:
    """Return the text of integers below 10^20, with zeros in front."""
    table = _four_digits()
    words = np.empty((numbers.size, _WIDTH // 4), table.dtype)
    for column in range(-1, -5, -1):
        higher = numbers // 10_000
        words[:, column] = table.take(numbers - higher * 10_000, mode="wrap")
        numbers = higher
    words[:, 0], words[:, 1] = table[0], table.take(numbers, mode="wrap")
    return words.view(f"V{_WIDTH}").ravel()


def _put(text: HostArray, starts: HostArray, pieces: HostArray) -> None:
    """Copy equal-length pieces into the text. Where they overlap, the later piece wins."""
    windows = np.ndarray(text.size - pieces.itemsize + 1, pieces.dtype, text.data, strides=(1,))
    windows[starts] = pieces


def spelled(values: HostArray, endings: HostArray) -> HostArray:
    """Return the characters of a float32 or float64 vector, laid out as Python's `repr` does.

    Each value is followed by its character in `endings`.
    """
    digits, last, first = _decimals(abs(values))
    scientific = np.flatnonzero((first < -4) | (first >= 16))
    exponents = _exponents().take(first[scientific] - _LOWEST_EXPONENT)
    last[scientific] -= first[scientific]
    first[scientific] = 0
    whole = np.flatnonzero(last >= 0)
    digits[whole] *= _POWERS_OF_TEN.take(last[whole] + 1)  # They end in ".0".
    last[whole] = -1

    # Make room for the point, as one more digit.
    unit = _POWERS_OF_TEN.take(-last, mode="clip")
    digits += digits // unit * unit * 9
    is_negative = values < 0
    is_negative[whole] = np.signbit(values[whole]) & ~np.isnan(values[whole])
    before_point = np.maximum(first, 0) + is_negative + 1
    lengths = before_point + 2 - last
    # A lone digit before an exponent loses its ".0", which the exponent overwrites.
    lengths[np.intersect1d(scientific, whole, assume_unique=True)] -= 2
    lengths[scientific] += np.strings.str_len(exponents)
    ends = np.cumsum(lengths) + _WIDTH
    starts = ends - lengths
    points = starts + before_point

    text = np.empty(ends[-1], np.uint8)
    # Write the numbers last to first, so that each overwrites the padding of the one after it.
    _put(text, (points - last + (1 - _WIDTH))[::-1], _padded(digits[::-1].copy()))
    text[points] = ord(".")
    _put(text, ends[scientific] - 1 - np.strings.str_len(exponents), exponents)
    special = whole[~np.isfinite(values[whole])]
    _put(text, points[special] - 1, np.where(np.isnan(values[special]), b"nan", b"inf"))
    text[(starts - 1) + is_negative] = ord("-")  # For other values, an ending overwrites it.
    text[ends - 1] = endings
    return text[_WIDTH:]
