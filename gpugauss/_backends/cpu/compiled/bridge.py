"""Calling the loop that makes Brownian paths from their normals."""

import numpy as np

from gpugauss._backends.cpu.compiled import native
from gpugauss._distributions.base import Distribution
from gpugauss._distributions.paths import Schedule
from gpugauss._util.dtypes import HostArray
from gpugauss.reference import _paths
from gpugauss.reference._bridge import Bridge

# With more normals per path, a block holds too few paths to fill the SIMD lanes. BLAS then does
# each path's matrix products, and the bridge runs in one lane.
_MAX_SIDE_BY_SIDE = 4096
_NAMES = {4: "float32", 8: "float64"}  # `dtype.name` takes a microsecond.


def paths(distribution: Distribution, z: HostArray, schedule: Schedule) -> HostArray:
    """Return the paths for the normals `z`, which this may overwrite."""
    plan, normals, lanes = schedule.plan, z.reshape(-1, z.shape[-1]), 8
    mixing: HostArray | int = 0
    order = places = weights = factor = mixing
    if z.shape[-1] > _MAX_SIDE_BY_SIDE:
        if not isinstance(plan.in_time, Bridge):
            return _paths.paths(z, plan)
        normals, lanes = _paths.mixed(z, plan).reshape(normals.shape), 1
    elif plan.mixing is not None and plan.order is not None:
        mixing, order = plan.mixing, plan.order
    elif len(normals) <= 2 and isinstance(plan.in_time, Bridge):
        lanes = 1  # The bridge gives the same bits in any number of lanes.
    if isinstance(plan.in_time, Bridge):
        places, weights, _ = plan.in_time
    else:
        factor = plan.in_time
    motions, times = (1, *distribution.event_shape)[-2:]
    shape = len(normals), motions, times
    # The normals are first copied to scratch tables.
    is_in_place = lanes > 1 and not plan.starts_at_zero
    w = normals.reshape(shape) if is_in_place else np.empty(shape, z.dtype)
    vectors = 2 + 3 * motions * (times + 8) * (lanes > 1)
    scratch = np.zeros(4 + vectors * lanes * z.itemsize // 8, np.int64)
    scratch[:4] = *shape, normals.shape[1]
    make = native.function("bridge.paths", _NAMES[z.itemsize], lanes).call
    make(normals, mixing, order, places, weights, factor, w, scratch)
    if plan.starts_at_zero:
        w[..., 0] = 0
    return w
