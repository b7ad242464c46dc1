"""The definitions of the samplers that only `gpugauss.torch.override()` offers.

Each takes the stream's 64-bit words. Parameters broadcast against them.
"""

import numpy as np
from numpy.typing import ArrayLike

from gpugauss._util import dtypes
from gpugauss._util.dtypes import Dtype, HostArray
from gpugauss.reference._methods import Words, open_unit, uniform64

_LOW_HALF = (1 << 32) - 1


def bernoulli(words: Words, p: ArrayLike, dtype: Dtype) -> HostArray:
    """Return 1 where a word's float64 uniform is below `p`, and 0 elsewhere."""
    is_below: HostArray = uniform64(words) < np.asarray(p, np.float64)
    return is_below.astype(dtype)


def exponential(words: Words, scale: ArrayLike, dtype: Dtype) -> HostArray:
    """Return -scale * ln(u), for u = (w + 1/2) / 2^64."""
    nearer = open_unit(np.minimum(words, ~words))  # Near 1, 1 - u is more accurate than u.
    standard = -np.where(words >> 63, np.log1p(-nearer), np.log(nearer))
    working = dtypes.working(dtype)
    x: HostArray = standard.astype(working) * np.asarray(scale, working)
    return x


def integers(
    words: Words, carry: ArrayLike, count_high: ArrayLike, count_low: ArrayLike
) -> HostArray:
    """Return floor((w * n + carry) / 2^64), for n = count_high * 2^32 + count_low.

    The result is below n if `carry` is. It is an int64, which wraps from 2^63 on. The count comes
    in two parts because a parameter is a float, which cannot hold all 64 bits.
    """
    carry, high, low = (np.asarray(x).astype(np.uint64) for x in (carry, count_high, count_low))
    count = (high << 32) + low
    w0, w1, n0, n1 = words & _LOW_HALF, words >> 32, count & _LOW_HALF, count >> 32
    first = w0 * n0 + (carry & _LOW_HALF)  # None of these sums can overflow.
    second = w1 * n0 + (first >> 32) + (carry >> 32)
    third = w0 * n1 + (second & _LOW_HALF)
    x: HostArray = w1 * n1 + (second >> 32) + (third >> 32)
    return x.view(np.int64)


def permutation(words: Words) -> HostArray:
    """Return the Fisher-Yates shuffle in which item i swaps with item floor(w (i + 1) / 2^64)."""
    items = list(range(len(words)))
    for i, word in enumerate(words.tolist()):
        j = word * (i + 1) >> 64
        items[i], items[j] = items[j], items[i]
    return np.array(items, np.int64)
