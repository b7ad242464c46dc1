"""From a contiguous vector of uint64 words to uniforms and standard normals."""

import math

import numpy as np
from numpy.typing import NDArray

from gpugauss._util import dtypes, forks
from gpugauss._util.dtypes import UINT64, HostArray

Words = NDArray[np.uint64]


def checked(words: Words, group: int = 0) -> Words:
    """Refuse all but uint64 words and, given a group's length, a vector of whole groups."""
    if getattr(words, "dtype", None) != UINT64:
        raise TypeError(f"words must be an array of uint64, not {getattr(words, 'dtype', words)!r}")
    if group and (words.ndim != 1 or len(words) % group):
        raise ValueError(f"words must be a vector of whole groups of {group}, not {words.shape}")
    return words


def open_unit(words: Words) -> HostArray:
    """Return u = (w + 1/2) / 2^64. For 1 - u with all its digits, pass the complemented words."""
    u = words.astype(np.float64)
    u += 0.5
    u *= 2.0**-64
    return u


def _pairs(radius: HostArray, cosine: HostArray, sine: HostArray) -> HostArray:
    samples = np.empty(2 * radius.size, radius.dtype)
    np.multiply(radius, cosine, out=samples[0::2])
    np.multiply(radius, sine, out=samples[1::2])
    return samples


def uniform64(words: Words) -> HostArray:
    """Return (w >> 11) / 2^53 for each word, as NumPy does.

    >>> uniform64(np.array([2**63], np.uint64))
    array([0.5])
    """
    return (checked(words) >> 11).view(np.int64) * 2.0**-53


def uniform32(words: Words) -> HostArray:
    """Return (h >> 8) / 2^24 for each word's low half, then its high half, as NumPy does.

    >>> uniform32(np.array([2**63], np.uint64))
    array([0. , 0.5], dtype=float32)
    """
    u = (checked(words).view(np.uint32) >> 8).view(np.int32).astype(np.float32)
    u *= 2.0**-24
    return u


def box_muller32(words: Words) -> HostArray:
    """Return two float32 normals a word: sqrt(-2 ln u) times cos 2 pi t, then sin 2 pi t.

    u = ((w >> 23) + 1/2) / 2^41 and t = ((w mod 2^23) + 1/2) / 2^23.

    >>> round(float(box_muller32(np.array([0], np.uint64))[0]), 2)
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


def box_muller64(words: Words) -> HostArray:
    """Return two float64 normals for two words: u = (w0 + 1/2) / 2^64, t = (w1 + 1/2) / 2^64.

    >>> round(float(box_muller64(np.array([0, 0], np.uint64))[0]), 2)
    9.49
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
    cosine += 2.0**-64  # Moves only an exact zero, which no angle of the stream has.
    tangent *= 2
    return _pairs(radius, cosine, tangent)


def inverse_cdf(words: Words) -> HostArray:
    """Return one float64 normal a word: the quantile at (w + 1/2) / 2^64.

    >>> inverse_cdf(np.array([0, 2**64 - 1], np.uint64)).round(2)
    array([-9.16,  9.16])
    """
    # Fold onto the lower half, where probabilities keep their digits.
    samples: HostArray = forks.imported("scipy.special").ndtri(
        open_unit(np.minimum(checked(words), ~words))
    )
    return np.copysign(samples, ~words.view(np.int64), out=samples)


def clt(words: Words, terms: int = 12) -> HostArray:
    """Return one float64 sample for ceil(terms / 2) words: (sum of uniforms - n/2) / sqrt(n/12).

    The n uniforms are (h + 1/2) / 2^32 for the words' first n halves, low half first.

    >>> clt(np.zeros(6, np.uint64)).round(6)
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
