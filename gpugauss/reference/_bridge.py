"""Brownian motion by bisection: each value is drawn given its two nearest known neighbours."""

from typing import NamedTuple

import numpy as np

from gpugauss._util.dtypes import Dtype, HostArray

LEVELS = 24  # of a motion that answers for any time


class Bridge(NamedTuple):
    """W[at] = left * W[before] + right * W[after] + deviation * z, for each normal z in turn.

    Index 0 stands for time 0, and index i + 1 for `times[i]`.
    """

    places: HostArray  # rows of at, before and after
    weights: HostArray  # rows of left, right and deviation
    levels: list[slice]  # Within one, no value depends on another.

    @classmethod
    def of(cls, times: HostArray, working: Dtype) -> "Bridge":
        """The last time comes first. Then each range of indices is halved, breadth first."""
        t, last = np.concatenate([[0], times]), len(times)
        places, weights = np.empty((last, 3), np.uint32), np.empty((last, 3), working)
        places[0], weights[0], levels = (last, 0, 0), (0, 0, np.sqrt(t[-1])), [slice(0, 1)]
        before, after = np.array([0]), np.array([last])
        while (is_open := after - before > 1).any():
            before, after = before[is_open], after[is_open]
            at, start = (before + after) // 2, levels[-1].stop
            levels.append(slice(start, start + len(at)))
            past, ahead, whole = t[at] - t[before], t[after] - t[at], t[after] - t[before]
            places[levels[-1]].T[:] = at, before, after
            weights[levels[-1]].T[:] = ahead / whole, past / whole, np.sqrt(past * (ahead / whole))
            before, after = (
                np.column_stack([before, at]).ravel(),
                np.column_stack([at, after]).ravel(),
            )
        return cls(places, weights, levels)


def brownian_paths(z: HostArray, bridge: Bridge) -> HostArray:
    """Return W at the bridge's times, for the normals on z's last axis."""
    normals = z.reshape(-1, z.shape[-1]).T
    w = np.zeros((len(normals) + 1, normals.shape[1]), z.dtype)
    for level in bridge.levels:
        at, before, after = bridge.places[level].T
        left, right, deviation = bridge.weights[level].T[..., None]
        w[at] = left * w[before] + right * w[after] + deviation * normals[level]
    return w[1:].T.reshape(z.shape)


def dyadic_terms(x: float) -> list[tuple[int, float]]:
    """Return the nodes k and weights c of W(x) = sum of c * z[k], for x in [0, 1].

    This is Lévy's construction: a slope, then at each level the one hat function that covers x.
    """
    terms = [(0, x)]
    for level in range(LEVELS):
        cell, within = divmod(x * 2**level, 1)
        if not within:
            break
        terms.append((2**level + int(cell), min(within, 1 - within) * 2 ** (-level / 2)))
    return terms
