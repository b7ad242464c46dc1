"""From a contiguous vector of uint64 words to uniforms and standard normals."""

import math

import numpy as np
from numpy.typing import NDArray

from gpugauss._util import dtypes, forks
from gpugauss._util.docstrings import documented
from gpugauss._util.dtypes import UINT64, HostArray

Words = NDArray[np.uint64]


def checked(words: Words, group: int = 0) -> Words:
    """Raise unless `words` are uint64 and, if `group` is given, a vector of whole groups."""
    if getattr(words, "dtype", None) != UINT64:
        raise TypeError(f"words must be an array of uint64, not {getattr(words, 'dtype', words)!r}")
    if group and (words.ndim != 1 or len(words) % group):
        raise ValueError(f"words must be a vector of whole groups of {group}, not {words.shape}")
    return words


def open_unit(words: Words) -> HostArray:
    """Return u = (w + 1/2) / 2^64. For an accurate 1 - u, pass `~words`."""
    u = words.astype(np.float64)
    u += 0.5
    u *= 2.0**-64
    return u


def _pairs(radius: HostArray, cosine: HostArray, sine: HostArray) -> HostArray:
    samples = np.empty(2 * radius.size, radius.dtype)
    np.multiply(radius, cosine, out=samples[0::2])
    np.multiply(radius, sine, out=samples[1::2])
    return samples


@documented
def uniform64(words: Words) -> HostArray:
    """Turn each word into one float64 uniform sample in [0, 1), as NumPy does.

    Parameters
    ----------
    {words}

    Returns
    -------
    samples : ndarray of float64
        `(w >> 11) / 2**53` for each word `w`.

    Raises
    ------
    {words_error}

    Examples
    --------
    >>> gpugauss.reference.uniform64(np.array([2**63], np.uint64))
    array([0.5])
    """
    return (checked(words) >> 11).view(np.int64) * 2.0**-53


@documented
def uniform32(words: Words) -> HostArray:
    """Turn each word into two float32 uniform samples in [0, 1), as NumPy does.

    Parameters
    ----------
    {words}

    Returns
    -------
    samples : ndarray of float32
        `(h >> 8) / 2**24` for the low 32 bits `h` of each word, and then for its high 32 bits.

    Raises
    ------
    {words_error}

    Examples
    --------
    >>> gpugauss.reference.uniform32(np.array([2**63], np.uint64))
    array([0. , 0.5], dtype=float32)
    """
    u = (checked(words).view(np.uint32) >> 8).view(np.int32).astype(np.float32)
    u *= 2.0**-24
    return u


@documented
def box_muller32(words: Words) -> HostArray:
    """Turn each word into two float32 standard normal samples, by the Box–Muller transform.

    A word `w` gives `u = ((w >> 23) + 0.5) / 2**41` and `t = (w % 2**23 + 0.5) / 2**23`. The two
    samples are `r * cos(2 * pi * t)` and `r * sin(2 * pi * t)`, where `r = sqrt(-2 * log(u))`.

    Parameters
    ----------
    {words}

    Returns
    -------
    samples : ndarray of float32
        Twice as many samples as there are words.

    Raises
    ------
    {words_error}
    ValueError
        If `words` does not have exactly one axis.

    Examples
    --------
    The word 0 gives the largest possible sample:

    >>> round(float(gpugauss.reference.box_muller32(np.array([0], np.uint64))[0]), 2)
    7.63
    """
    u = (checked(words, 1) >> 23).view(np.int64).astype(np.float64)  # exact, even near 1
    u += 0.5
    u *= 2.0**-41
    radius = np.log(u, out=u).astype(np.float32)
    radius *= -2
    np.sqrt(radius, out=radius)

    turn = words.astype(np.uint32)
    turn <<= 9
    turn += 256  # 2^32 t; read as signed, it gives the same angle within (-pi, pi)
    angle = turn.view(np.int32).astype(np.float32)
    angle *= math.tau * 2.0**-32
    return _pairs(radius, np.cos(angle), np.sin(angle, out=angle))


@documented
def box_muller64(words: Words) -> HostArray:
    """Turn each pair of words into two float64 standard normal samples, by Box–Muller.

    Words `w0` and `w1` give `u = (w0 + 0.5) / 2**64` and `t = (w1 + 0.5) / 2**64`. The two samples
    are `r * cos(2 * pi * t)` and `r * sin(2 * pi * t)`, where `r = sqrt(-2 * log(u))`.

    Parameters
    ----------
    {words}

    Returns
    -------
    samples : ndarray of float64
        As many samples as there are words.

    Raises
    ------
    {words_error}
    ValueError
        If `words` is not a vector of even length.

    Examples
    --------
    Two zeros give the largest possible sample:

    >>> gpugauss.reference.box_muller64(np.array([0, 0], np.uint64)).round(2)
    array([9.49, 0.  ])
    """
    u = open_unit(checked(words, 2)[0::2])
    near_one = np.flatnonzero(u > 1 - 2.0**-7)  # where rounding u would show in a small radius
    radius = np.log(u, out=u)
    radius[near_one] = np.log1p(-open_unit(~words[2 * near_one]))
    radius *= -2
    np.sqrt(radius, out=radius)

    # One tangent T of the half angle gives cos = (1 - T^2) / (1 + T^2) and sin = 2T / (1 + T^2).
    tangent = words[1::2].view(np.int64).astype(np.float64)
    tangent += 0.5
    tangent *= math.pi * 2.0**-64
    np.tan(tangent, out=tangent)
    square = tangent * tangent
    radius /= 1 + square
    cosine = np.subtract(1, square, out=square)
    cosine += 2.0**-64  # This changes only an exact 0, which the true cosine never is.
    tangent *= 2
    return _pairs(radius, cosine, tangent)


@documented
def inverse_cdf(words: Words) -> HostArray:
    """Turn each word into one float64 standard normal sample, by the quantile function.

    Parameters
    ----------
    {words}

    Returns
    -------
    samples : ndarray of float64
        The normal quantile at `(w + 0.5) / 2**64` for each word `w`.

    Raises
    ------
    {words_error}

    Examples
    --------
    >>> gpugauss.reference.inverse_cdf(np.array([0, 2**64 - 1], np.uint64)).round(2)
    array([-9.16,  9.16])
    """
    # Use symmetry to work with probabilities below 1/2, which floats represent more accurately.
    samples: HostArray = forks.imported("scipy.special").ndtri(
        open_unit(np.minimum(checked(words), ~words))
    )
    return np.copysign(samples, ~words.view(np.int64), out=samples)


@documented
def clt(words: Words, terms: int = 12) -> HostArray:
    """Turn words into approximately normal samples, by adding up uniform numbers.

    Each sample uses `ceil(terms / 2)` words. Their first `terms` 32-bit halves `h`, low half first,
    give the uniform numbers `u = (h + 0.5) / 2**32`.

    Parameters
    ----------
    {words}
    terms : int, optional
        The number of uniform numbers in each sample. The default is 12.

    Returns
    -------
    samples : ndarray of float64
        `(sum(u) - terms / 2) / sqrt(terms / 12)` for each group of words.

    Raises
    ------
    {words_error}
    ValueError
        If `terms` is less than 1, or `words` is not a vector whose length is a multiple of
        `ceil(terms / 2)`.

    Examples
    --------
    >>> gpugauss.reference.clt(np.zeros(6, np.uint64)).round(6)
    array([-6.])
    """
    if (terms := dtypes.integer(terms, "terms")) < 1:
        raise ValueError(f"terms must be at least 1, not {terms}")
    halves = (
        checked(words, (terms + 1) // 2).view(np.uint32).reshape(-1, terms + terms % 2)[:, :terms]
    )
    total = np.einsum("ij->i", halves.astype(np.int64))
    centred = 2 * total - terms * (2**32 - 1)  # 2^33 (sum of uniforms - n/2), exactly
    samples: HostArray = centred * (6 * 2.0**-33) / math.sqrt(3 * terms)
    return samples
