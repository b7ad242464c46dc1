"""Finding a repeated stretch in bounded memory.

A far-out sample anchors a fingerprint of the window that ends at it, and in a table also of the
window down its column. The threshold rises with the samples seen, so whatever anchors the second
copy of a stretch has anchored the first.
"""

import statistics

import numpy as np

from gpugauss._util.dtypes import HostArray

WINDOW = 32  # Values a whole sigma apart still make two windows equal only once in 10^17.
MIXER = 0x9E3779B97F4A7C15
ANCHORS = 1 << 15  # expected of the first chunk, and for each further factor of e in the count
CAPACITY = 32 * ANCHORS


def threshold(seen: int) -> float:
    """Return the score past which a sample is an anchor, in the chunk that ends at `seen`."""
    return float(np.float32(-statistics.NormalDist().inv_cdf(min(ANCHORS / seen, 1) / 2)))


def fingerprints(values: HostArray, anchors: HostArray, stride: int, most: int) -> HostArray:
    anchors = anchors[anchors >= (WINDOW - 1) * stride][:most]
    prints = np.zeros(len(anchors), np.uint64)
    for back in range(WINDOW):
        prints ^= values[anchors - back * stride].astype(np.float64).view(np.uint64)
        prints *= MIXER
        prints ^= prints >> 32
    return prints


def count(prints: HostArray) -> int:
    """Return how many fingerprints equal an earlier one."""
    ordered = np.sort(prints)
    return int(np.count_nonzero(ordered[1:] == ordered[:-1]))
