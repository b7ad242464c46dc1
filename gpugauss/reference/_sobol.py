"""Sobol's sequence, as 64-bit words: one for each dimension of each point.

joe_kuo.npz holds Stephen Joe and Frances Kuo's primitive polynomials and initial direction numbers.
joe_kuo_licence.txt has their credit and terms.
"""

import functools
import importlib.resources

import numpy as np

from gpugauss._util.dtypes import HostArray

MAX_DIMENSIONS = 21201
INDEX_BITS = 46  # There are 2^46 points.
SCRAMBLING_WORDS = 64  # for each dimension


@functools.lru_cache(maxsize=2)
def directions(dimensions: int) -> HostArray:
    """Return the direction numbers, as fractions of 2^64: a row for each bit of an index."""
    with importlib.resources.files(__package__).joinpath("joe_kuo.npz").open("rb") as file:
        data = dict(np.load(file))
    polynomial = data["polynomials"][:dimensions].astype(np.uint64)
    degree, every = np.frexp(polynomial)[1] - 1, np.arange(dimensions)
    m = np.zeros((INDEX_BITS, dimensions), np.uint64)
    m[: len(data["initial"])] = data["initial"][:, :dimensions]
    for bit in range(1, INDEX_BITS):
        # m[k] = m[k - s] ^ 2 a1 m[k - 1] ^ 4 a2 m[k - 2] ^ ... ^ 2^s m[k - s], for degree s
        total = m[np.maximum(bit - degree, 0), every]
        for back in range(1, min(bit, degree.max()) + 1):
            coefficient = polynomial >> np.maximum(degree - back, 0).astype(np.uint64) & 1
            total ^= (m[bit - back] << back) * (coefficient & (back <= degree))
        m[bit] = np.where(bit < degree, m[bit], total)
    m[:, 0] = 1
    return m << np.arange(63, 63 - INDEX_BITS, -1, dtype=np.uint64)[:, None]


def scrambled(plain: HostArray, words: HostArray) -> tuple[HostArray, HostArray]:
    """Return the digital shifts, and the directions times unit lower-triangular matrices.

    Each dimension has 64 words: its shift, then the bits below the diagonal in each column.
    """
    shifts, *below = words.reshape(-1, SCRAMBLING_WORDS).T
    product = np.zeros_like(plain)
    for digit in range(INDEX_BITS):  # Row k has no set bit after its first k + 1.
        column = below[digit] >> digit + 1 | 1 << 63 - digit
        product[digit:] ^= (plain[digit:] >> 63 - digit & 1) * column
    return shifts, product


def points(shifts: HostArray, directions: HostArray, indices: HostArray) -> HostArray:
    """Return a row for each index: the shift, xor the directions of its Gray code's bits."""
    gray, words = indices ^ indices >> 1, np.tile(shifts, (len(indices), 1))
    for bit in range(int(gray.max(initial=0)).bit_length()):
        words[gray >> bit & 1 == 1] ^= directions[bit]
    return words


def leading_uniform32(words: HostArray) -> HostArray:
    """Return (w >> 40) / 2^24, one value per word: only its leading bits are evenly spread."""
    return (words >> 40).astype(np.float32) * np.float32(2.0**-24)
