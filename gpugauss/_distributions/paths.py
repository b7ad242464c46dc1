"""Brownian motion at given times, by the bridge: a path's first normals carry the most variance."""

import functools
import math
from dataclasses import dataclass
from typing import Any, overload

import numpy as np

from gpugauss._distributions.base import (
    Distribution,
    Draws,
    Transform,
    factory,
)
from gpugauss._sequence import methods
from gpugauss._util import dtypes, dynamo
from gpugauss._util.dtypes import Dtype, HostArray
from gpugauss._util.mirrored import MirroredArray
from gpugauss.reference import _bridge
from gpugauss.typing import Array, Out, Parameter, RealDtype, SharedArray, Size

MOST_TIMES = 1 << 21


@dataclass(eq=False)
class Schedule:
    """The distribution's one parameter."""

    bridge: _bridge.Bridge

    @functools.cached_property
    def knots(self) -> MirroredArray:
        """The same in order of time, as the kernels' Knot."""
        places, weights, _ = self.bridge
        fields = [("weights", weights.dtype, 3), ("normal", f"u{weights.itemsize}")]
        knots = np.empty(len(places), fields)
        knots["weights"][by_time := places[:, 0] - 1] = weights
        knots["normal"][by_time] = np.arange(len(places))
        return MirroredArray(knots.view(np.uint8))


@functools.lru_cache(maxsize=2)
def _schedule(dtype: Dtype, packed_times: bytes) -> Schedule:
    times, working = np.frombuffer(packed_times), dtypes.working(dtype)
    if not np.isfinite(times).all():
        raise ValueError("times must be finite, but hold NaN or infinity")
    if times[0] <= 0:
        raise ValueError(f"times must start after 0, where W is 0, but times[0] is {times[0]}")
    if (falls := times[1:] <= times[:-1]).any():
        i = falls.argmax() + 1
        raise ValueError(f"times must increase, but times[{i}] is {times[i]}, after {times[i - 1]}")
    require_reach(times[-1], dtype)
    if len(times) > MOST_TIMES // 8:  # Two long schedules together would take over 256 MiB.
        _schedule.cache_clear()
    return Schedule(_bridge.Bridge.of(times, working))


def require_reach(duration: float, dtype: Dtype) -> None:
    if not 10 * math.sqrt(duration) <= dtypes.largest(dtype):
        raise ValueError(f"over a time of {duration:g}, W would be too large for {dtype}")


_BRIDGE = Transform(
    reference=lambda z, schedule: _bridge.brownian_paths(z, schedule.bridge),
    cuda="bridge",
    compiled="bridge",
    in_place=False,
)


@factory
def paths(dtype: object, steps: int, method: str) -> Distribution:
    chosen = dtypes.one_of(dtype, dtypes.REAL)
    return Distribution(
        methods.for_normals(method, chosen, None),
        chosen,
        _BRIDGE,
        prepare=functools.partial(_schedule, chosen),
        sample_shape=(steps,),
        event_shape=(steps,),
    )


class PathDraws(Draws):
    # fmt: off
    @overload
    def brownian_paths(self, times: Parameter, size: Size | None = None, *,
                       dtype: RealDtype = None, out: None = None) -> Array: ...
    @overload
    def brownian_paths(self, times: Parameter, size: Size | None = None, *,
                       dtype: RealDtype = None, out: Out) -> Out: ...
    # fmt: on
    @dynamo.untraced
    def brownian_paths(
        self,
        times: Parameter,
        size: Size | None = None,
        *,
        dtype: RealDtype = None,
        out: SharedArray | None = None,
    ) -> Any:
        """Draw Brownian motion at increasing times after 0, in shape `(*size, len(times))`.

        The times may be spaced in any way. On a `Sobol`, there must be one for each dimension.

        >>> gpugauss.default_rng(42).brownian_paths([0.25, 0.5, 2], 5).shape
        (5, 3)
        """
        grid: HostArray = self._drawer.on_host(times, "times")
        if grid.ndim != 1 or not 0 < grid.size <= MOST_TIMES:
            raise ValueError(
                f"times must be a vector of 1 to 2^21 values, not of shape {grid.shape}"
            )
        self._require_normals(grid.size, size, "times")
        given, options = (grid.astype(np.float64).tobytes(),), (grid.size, self._vector_method)
        return self._drawer.draw_any(paths, given, size, dtype, out, options)
