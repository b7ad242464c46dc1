"""The stream's formulas as they stand, at 400 bits."""

import functools

import mpmath

mp = mpmath.mp.clone()
mp.prec = 400

# Words at the ends of the range and beside every seam of the transforms.
EDGE_WORDS = sorted(
    {
        (base + step) % 2**64
        for base in (
            *(k << 61 for k in range(8)),
            *(sign << bits for sign in (1, -1) for bits in (23, 32, 40, 51, 54, 56, 57)),
        )
        for step in (-1, 0, 1)
    }
)


def unit(value, bits=64):
    return (mp.mpf(value) + 0.5) / 2**bits


def _polar(u, t):
    radius = mp.sqrt(-2 * mp.log(u))
    return radius * mp.cospi(2 * t), radius * mp.sinpi(2 * t)


def box_muller32(word):
    return _polar(unit(word >> 23, 41), unit(word % 2**23, 23))


def box_muller64(first, second):
    return _polar(unit(first), unit(second))


@functools.cache
def inverse_cdf(word):
    return mp.sqrt(2) * mp.erfinv(2 * unit(word) - 1)


def clt(halves):
    terms = len(halves)
    return (unit(sum(halves), 32) + (terms - 1) / 2**33 - terms / 2) / mp.sqrt(mp.mpf(terms) / 12)


@functools.cache
def truncated(word, a, b):
    """Solve Q(z) = q Q(a) + p Q(b) by Newton's method on ln Q, which is concave."""
    if -a > b:
        return -truncated(2**64 - 1 - word, -b, -a)
    p = unit(word)
    tail = (1 - p) * mp.ncdf(-a) + p * mp.ncdf(-b)
    if tail > 0.5:
        return -_upper_quantile(1 - tail)
    return _upper_quantile(tail)


def _upper_quantile(tail):
    z = mp.sqrt(-2 * mp.log(tail))
    for _ in range(50):
        step = mp.log(mp.ncdf(-z) / tail) * mp.ncdf(-z) / mp.npdf(z)
        z += step
        if abs(step) < 1e-30:
            return z
    raise AssertionError("no convergence")


def error(actual, expected):
    return float(abs(mp.mpf(float(actual)) - expected))
