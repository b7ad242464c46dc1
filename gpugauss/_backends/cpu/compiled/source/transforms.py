"""The CPU implementations of the transforms, from a vector of samples to a vector of values.

Each takes the samples, then its parameters in the working precision.
"""

from gpugauss._backends.cpu.compiled.source import intervals, methods
from gpugauss._backends.cpu.compiled.source.lanes import F32, F64, I64, Lanes


def plain(samples: Lanes) -> Lanes:
    return samples


def affine(z: Lanes, loc: Lanes, scale: Lanes) -> Lanes:
    # Not fused, so that it matches NumPy's transform, which may serve the same draw when the
    # parameters are arrays.
    return z * scale + loc


def uniform(u: Lanes, start: Lanes, width: Lanes, minimum: Lanes, maximum: Lanes) -> Lanes:
    return affine(u, start, width).minimum(maximum).maximum(minimum)


def bernoulli(words: Lanes, threshold: Lanes) -> Lanes:
    return ((words >> 11) - threshold.convert("fptosi", I64)).top_bit()


def exponential(words: Lanes, scale: Lanes) -> Lanes:
    return methods.exponential(words, scale.element) * scale


def integers(words: Lanes, carry: Lanes, count_high: Lanes, count_low: Lanes) -> Lanes:
    if carry.is_float:  # It is a scalar parameter, and was not read from the output.
        carry = carry.convert("fptosi", I64)
    count = (count_high.convert("fptosi", I64) << 32) + count_low.convert("fptosi", I64)
    return words.high_product(count, carry)


def truncated(
    words: Lanes,
    mirror: Lanes,
    below: Lanes,
    above: Lanes,
    mass: Lanes,
    loc: Lanes,
    scale: Lanes,
    minimum: Lanes,
    maximum: Lanes,
) -> Lanes:
    z = methods.truncated_centre(words, *map(words.like, (mirror, below, above, mass)))
    return z.fma(scale, loc).maximum(minimum).minimum(maximum)


def truncated_by_bounds(
    words: Lanes, loc: Lanes, scale: Lanes, low: Lanes, high: Lanes, *, dtype: str
) -> Lanes:
    """Truncate with any bounds. Intervals, and samples in hard ones, are computed in float64."""
    if low.bits == 32:
        loc, scale, low, high = (x.convert("fpext", F64) for x in (loc, scale, low, high))
    interval = intervals.Interval(loc, scale, low, high, dtype)

    def rounded(x: Lanes) -> Lanes:
        return x if dtype == "float64" else x.convert("fptrunc", F32)

    def hard() -> Lanes:
        p, q = methods.open_units(words, interval.sign)
        x = interval.narrow(p, q)
        x = x.rarely(interval.is_tail & (interval.is_narrow ^ 1), lambda: interval.tail(p, q))
        if dtype != "float64":
            is_central = (interval.is_tail | interval.is_narrow) ^ 1
            x = x.rarely(is_central, lambda: truncated(words, *interval.centre))
        return rounded(x.maximum(interval.ends[0]).minimum(interval.ends[1]))

    easy = rounded(loc).rarely(
        interval.is_hard ^ 1, lambda: truncated(words, *map(rounded, interval.centre))
    )
    return easy.rarely(interval.is_hard, hard)
