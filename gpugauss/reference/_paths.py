"""Brownian paths of one motion, or of several correlated ones, at given times.

The covariance of k motions at n times is the Kronecker product of a k × k matrix and an n × n one,
so each can be factored separately. A path is `mixing @ z[order].T @ in_time.T`. With the bridge
construction, bisection takes the place of the product with `in_time`.
"""

from typing import NamedTuple

import numpy as np

from gpugauss._util.dtypes import Dtype, HostArray
from gpugauss.reference import _bridge, _components


class Plan(NamedTuple):
    """How a path is made from its normals. The matrices are in the working precision."""

    in_time: _bridge.Bridge | HostArray  # or a factor with a row for each time, 0 included
    mixing: HostArray | None  # a factor of the motions' covariance, if it has one
    order: HostArray | None  # the normal for each component in time and each of `mixing`
    starts_at_zero: bool

    @classmethod
    def of(
        cls,
        times: HostArray,
        mixing: HostArray | None,
        construction: str,
        working: Dtype,
        is_ranked: bool,
    ) -> "Plan":
        """If `is_ranked`, the first normals get the most variance, so their order can jump."""
        starts_at_zero = bool(times[0] == 0)
        later = times[int(starts_at_zero) :]
        in_time: _bridge.Bridge | HostArray
        if construction == "pca":
            factor = _principal_components(later)
            in_time = np.pad(factor, ((int(starts_at_zero), 0), (0, 0))).astype(working)
        else:
            in_time = _bridge.Bridge.of(later, working)
        if mixing is None:
            return cls(in_time, None, None, starts_at_zero)
        if len(mixing) == 1 or not is_ranked:  # One motion takes its normals as it does alone.
            order = np.arange(len(later) * len(mixing), dtype=np.uint32).reshape(len(later), -1)
        elif isinstance(in_time, _bridge.Bridge):
            order = _by_variance(_lengths(mixing), in_time.deviations(later))
        else:
            order = _by_variance(_lengths(mixing), _lengths(factor))
        return cls(in_time, mixing.astype(working, order="C"), order, starts_at_zero)


def _principal_components(times: HostArray) -> HostArray:
    """Factor the covariance min(s, t). Summing increments keeps short steps accurate."""
    steps = np.sqrt(np.diff(times, prepend=0))
    cholesky = np.tri(len(times)) * steps
    return np.cumsum(steps[:, None] * _components.rotation(cholesky[None])[0], axis=0)


def _lengths(factor: HostArray) -> HostArray:
    """Return the relative lengths of a factor's columns. All negligible ones count as equal."""
    lengths: HostArray = np.linalg.norm(factor / (abs(factor).max() or 1), axis=0)
    return lengths.clip(_components.TIE * float(lengths.max()))


def _by_variance(of_motions: HostArray, in_time: HostArray) -> HostArray:
    """Rank all pairs of a time component and a motion component by decreasing variance."""
    ranking = _components.descending(np.outer(in_time, of_motions).ravel())
    order = np.empty(len(ranking), np.uint32)
    order[ranking] = np.arange(len(ranking))
    return order.reshape(len(in_time), -1)


# Each path below has a matrix product of its own, of a fixed shape. One product for all the paths
# would round differently for different numbers of them.


def mixed(z: HostArray, plan: Plan) -> HostArray:
    """Turn each path's normals into a row of correlated ones for each motion, if there is a cov."""
    if plan.mixing is None or plan.order is None:
        return z
    rows: HostArray = plan.mixing @ z.take(plan.order.T, axis=-1)
    return rows


def paths(z: HostArray, plan: Plan) -> HostArray:
    """Turn the normals on z's last axis into a path, of shape (times,) or (motions, times)."""
    rows = mixed(z, plan)
    if isinstance(plan.in_time, _bridge.Bridge):
        return _bridge.brownian_paths(rows, plan.in_time)[..., 1 - plan.starts_at_zero :]
    w: HostArray = (rows[..., None, :] if plan.mixing is None else rows) @ plan.in_time.T
    w[..., : plan.starts_at_zero] = 0  # The product may give -0.
    return w[..., 0, :] if plan.mixing is None else w
