"""The transforms' tuned forms for a CPU: from a vector of samples to a vector of values.

Each takes the samples, then its parameters in the working precision.
"""

from gpugauss._backends.cpu.compiled import methods
from gpugauss._backends.cpu.compiled.lanes import I64, Lanes


def plain(samples: Lanes) -> Lanes:
    return samples


def affine(z: Lanes, loc: Lanes, scale: Lanes) -> Lanes:
    # Unfused, to equal NumPy's transform, which serves the same draw with arrays for parameters.
    return z * scale + loc


def uniform(u: Lanes, start: Lanes, width: Lanes, minimum: Lanes, maximum: Lanes) -> Lanes:
    return affine(u, start, width).minimum(maximum).maximum(minimum)


def bernoulli(words: Lanes, threshold: Lanes) -> Lanes:
    return ((words >> 11) - threshold.convert("fptosi", I64)).top_bit()


def exponential(words: Lanes, scale: Lanes) -> Lanes:
    return methods.exponential(words, scale.element) * scale


def integers(words: Lanes, carry: Lanes, count_high: Lanes, count_low: Lanes) -> Lanes:
    if carry.is_float:  # It is a plain number, and not the output.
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
