"""Brownian motion on [0, 1] as a weighted sum over a binary tree of normals.

This is Lévy's construction. Node 0 gives a straight line. Node 2^l + c gives a hat function on
cell c of the 2^l cells of level l, so each level adds one term to W(x).
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from gpugauss._util.dtypes import HostArray

DEFAULT_LEVELS = 40
MAX_LEVELS = 52  # A float64 in [0, 1] cannot tell the cells of a finer level apart.
MAX_TERMS = 2 * (MAX_LEVELS + 1)  # in an increment

# Entry l + 1 belongs to level l. Entry 0 is the straight line: the rising half of a hat on [0, 2].
_CELLS = 2.0 ** np.arange(-1, MAX_LEVELS)
_AMPLITUDES = np.array([2.0] + [2 ** (-level / 2) for level in range(MAX_LEVELS)])
_SHIFTS = np.arange(MAX_LEVELS + 1, 0, -1, dtype=np.uint64)  # from a leaf's node to each ancestor's
_LEAVES = 1 << MAX_LEVELS


class Terms(NamedTuple):
    """The sum of weights[i] * z[nodes[i]], which is added up in this order."""

    nodes: HostArray  # uint64
    weights: HostArray  # float64


NO_TERMS = Terms(np.empty(0, np.uint64), np.empty(0))


@functools.lru_cache(maxsize=8)
def _hats(x: float) -> tuple[HostArray, HostArray]:
    """Return the node that covers x on each level, and the exact height of its hat at x."""
    leaf, scaled = _LEAVES + min(int(x * _LEAVES), _LEAVES - 1), x * _CELLS
    return leaf >> _SHIFTS, abs(scaled - np.rint(scaled))


def point_terms(x: float, first: int, levels: int, scale: float) -> Terms:
    """Return the terms of scale * W(x), leaving out the `first` coarsest.

    W(x) is a sum of `levels + 1` terms. Those at the end that are zero are left out too.
    """
    stop = min(levels + 1, x.as_integer_ratio()[1].bit_length()) if x else 0
    nodes, heights = _hats(x)
    return Terms(nodes[first:stop], heights[first:stop] * _AMPLITUDES[first:stop] * scale)


def coarse_count(x: float, y: float, levels: int) -> int:
    """Return how many of the first terms of W(x) and W(y) would cancel in their difference.

    The count is a multiple of 4, so that steps of similar lengths agree on it. The factor √2 keeps
    the lengths at which it changes away from those that solvers use.
    """
    if not (x and y):
        return 0
    _, exponent = math.frexp(abs(y - x) * math.sqrt(2))
    return min(max(-exponent, 0) // 4 * 4, levels + 1)


def coarse_terms(x: float, y: float, count: int, scale: float) -> Terms:
    """Return what the first `count` terms of each point add to scale * (W(y) - W(x)).

    Where both points lie under one hat, its heights are subtracted first, to avoid cancellation.
    """
    if not count:
        return NO_TERMS
    if y < x:
        x, y, scale = y, x, -scale
    (x_nodes, x_heights), (y_nodes, y_heights) = _hats(x), _hats(y)
    shared = count - (x_nodes.item(count - 1) ^ y_nodes.item(count - 1)).bit_length()
    weights = (y_heights[:shared] - x_heights[:shared]) * _AMPLITUDES[:shared]
    if shared == count:
        return Terms(y_nodes[:count], weights * scale)
    apart = slice(shared, count)
    y_weights, x_weights = (h[apart] * _AMPLITUDES[apart] for h in (y_heights, x_heights))
    nodes = np.concatenate([y_nodes[:count], x_nodes[apart]])
    return Terms(nodes, np.concatenate([weights, y_weights, -x_weights]) * scale)
