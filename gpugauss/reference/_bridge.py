"""Brownian motion by bisection: each value is drawn given its two nearest known neighbours."""

import collections
from typing import NamedTuple

import numpy as np

from gpugauss._util.dtypes import Dtype, HostArray

# A level with more values is cut into several, which keeps the temporary arrays small.
_MAX_LEVEL = 1 << 16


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
        waiting = collections.deque([(np.array([0]), np.array([last]))] if last > 1 else [])
        while waiting:
            before, after = waiting.popleft()
            if len(before) > _MAX_LEVEL:
                waiting.appendleft((before[_MAX_LEVEL:], after[_MAX_LEVEL:]))
                before, after = before[:_MAX_LEVEL], after[:_MAX_LEVEL]
            at, start = (before + after) // 2, levels[-1].stop
            levels.append(slice(start, start + len(at)))
            past, ahead, whole = t[at] - t[before], t[after] - t[at], t[after] - t[before]
            places[levels[-1]].T[:] = at, before, after
            weights[levels[-1]].T[:] = ahead / whole, past / whole, np.sqrt(past * (ahead / whole))
            ends = np.array([before, at, after]).T
            before, after = ends[:, :2].ravel(), ends[:, 1:].ravel()
            if np.count_nonzero(is_open := after - before > 1):
                waiting.append((before[is_open], after[is_open]))
        return cls(places, weights, levels)

    def deviations(self, times: HostArray) -> HostArray:
        """Return, for each normal, the root of the variance that it adds over all the times."""
        t, found = np.concatenate([[0], times]), np.empty(len(times))
        found[0] = np.sqrt(t[-1]) * np.linalg.norm(t / t[-1])
        for level in self.levels[1:]:
            at, before, after = self.places[level].T.astype(np.intp)
            past, ahead, counts = t[at] - t[before], t[after] - t[at], after - before
            # A normal moves the path by a triangle, which rises from `before` and falls to `after`.
            starts, owner = np.cumsum(counts) - counts, np.repeat(np.arange(len(at)), counts)
            within = t[np.arange(len(owner)) + (before - starts)[owner]]
            with np.errstate(over="ignore"):
                height = (within - t[before][owner]) / past[owner]
                np.minimum(height, (t[after][owner] - within) / ahead[owner], out=height)
            lengths = np.sqrt(np.add.reduceat(np.square(height), starts))
            found[level] = np.sqrt(past * (ahead / (t[after] - t[before]))) * lengths
        return found


def brownian_paths(z: HostArray, bridge: Bridge) -> HostArray:
    """Return W at time 0 and at the bridge's times, for the normals on z's last axis."""
    normals = z.reshape(-1, z.shape[-1]).T
    w = np.zeros((len(normals) + 1, normals.shape[1]), z.dtype)
    for level in bridge.levels:
        at, before, after = bridge.places[level].T
        left, right, deviation = bridge.weights[level].T[..., None]
        w[at] = left * w[before] + right * w[after] + deviation * normals[level]
    return w.T.reshape(*z.shape[:-1], -1)
