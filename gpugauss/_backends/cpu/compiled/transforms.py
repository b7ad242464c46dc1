"""The transforms' tuned forms for a CPU: from a vector of samples to a vector of values.

Each takes the samples, then its parameters in the working precision.
"""

from gpugauss._backends.cpu.compiled import methods
from gpugauss._backends.cpu.compiled.lanes import Lanes


def plain(samples: Lanes) -> Lanes:
    return samples


def affine(z: Lanes, loc: Lanes, scale: Lanes) -> Lanes:
    # Unfused, to equal NumPy's transform, which serves the same draw with arrays for parameters.
    return z * scale + loc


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
