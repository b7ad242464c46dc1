"""Brownian motion that answers for any time, from a fixed tree of normals."""

import math
import numbers
import sys
from collections.abc import Iterator, Sequence
from typing import Any, overload

import numpy as np

from gpugauss._backends import devices
from gpugauss._backends.job import Job
from gpugauss._backends.protocol import Backend
from gpugauss._distributions import normal, paths
from gpugauss._distributions.base import Draws
from gpugauss._draw import arguments, arrays
from gpugauss._draw.draw import Drawer
from gpugauss._sequence import pcg, state
from gpugauss._sequence.pcg import PcgState
from gpugauss._sequence.span import Rows, Span
from gpugauss._util import dtypes, dynamo, tensors
from gpugauss._util.blocks import c_steps
from gpugauss._util.dtypes import AnyArray, Dtype, Shape
from gpugauss._util.mirrored import MirroredArray
from gpugauss.reference._bridge import dyadic_terms
from gpugauss.typing import Array, Out, RealDtype, SharedArray, Size, Time

_NOT_CAPTURABLE = "a Brownian motion's time would be frozen into the graph"


def _time(value: Any, name: str) -> float:
    number = value.item() if getattr(value, "shape", None) == () else value
    if isinstance(number, bool) or not isinstance(number, numbers.Real):
        raise TypeError(f"{name} must be one real number, not {value!r}")
    if not math.isfinite(time := float(number)):
        raise ValueError(f"{name} must be finite, not {time}")
    return time


class BrownianMotion:
    """Independent Brownian motions on [t0, t1], one for each element, all 0 at t0.

    `W(t)` is the value and `W(s, t)` the increment. They are fixed functions of the times, so any
    order of questions gets the same bits. Between multiples of 2^-24 of the interval, W is linear.

    >>> W = gpugauss.default_rng(42).brownian_motion(0, 1, size=3)
    >>> bool((W(0.3, 0.7) == W(0.7) - W(0.3)).all())
    True
    """

    levy_area_approximation = "none"  # With this and `shape`, it is a `bm` for torchsde.

    def __init__(self, *_: object) -> None:
        raise TypeError(
            "a BrownianMotion comes from brownian_motion(), and cannot be made directly"
        )

    def _start(self, saved: dict[str, Any], backend: Backend) -> None:
        self._saved, self._backend = saved, backend
        self._roots = MirroredArray(np.frombuffer(saved["roots"], np.uint64).reshape(-1, 4))
        # The last two answers are kept, since a step begins where the last ended.
        self._recent: tuple[tuple[object, AnyArray], ...] = ()

    @property
    def shape(self) -> Shape:
        """The shape of each answer.

        >>> gpugauss.BatchGenerator([1, 2]).brownian_motion(0, 1, 3).shape
        (2, 3)
        """
        return tuple(self._saved["shape"])

    @property
    def dtype(self) -> Dtype:
        """The element type.

        >>> gpugauss.default_rng(1).brownian_motion(0, 1).dtype
        dtype('float64')
        """
        return dtypes.named(self._saved["dtype"])

    @property
    def device(self) -> str:
        """Where the values are made: "cpu" or "cuda:N".

        >>> gpugauss.default_rng(1, device="cpu").brownian_motion(0, 1).device
        'cpu'
        """
        return self._backend.name

    def __repr__(self) -> str:
        times = "{t0}, {t1}".format_map(self._saved)
        kind = f"shape={self.shape}, dtype={self.dtype}, device={self.device!r}"
        return f"BrownianMotion({times}, {kind})"

    def _fraction(self, value: Any, name: str) -> float:
        time, start, end = _time(value, name), self._saved["t0"], self._saved["t1"]
        # A float32 time may be the rounding of either end.
        slack = (getattr(value, "itemsize", 8) == 4) * 2.0**-23 * max(abs(start), abs(end))
        if not start - slack <= time <= end + slack:
            raise ValueError(f"{name} must be from {start} to {end}, not {time}")
        return float(min(max((time - start) / (end - start), 0), 1))

    def _spans(self, nodes: Sequence[int]) -> Iterator[Span]:
        """Node k's normals are the first of stream k, among the streams of each root."""
        jumps = map(pcg.stream_jump, nodes)
        if self._saved["is_batch"]:
            steps = (0, *c_steps(self.shape[1:], 1))
            return (Span(Rows(pcg.SUMS.jumped(jump), self._roots), 0, steps) for jump in jumps)
        root = PcgState.unpack(self._saved["roots"])
        return (Span(root.jumped(jump), 0) for jump in jumps)

    def _at(self, fraction: float) -> AnyArray:
        """Return W in the working precision. The array is kept, and must not be changed."""
        backend, shape = self._backend, self.shape
        asked = fraction, backend.current_order()
        if found := [values for key, values in self._recent if key == asked]:
            return found[0]
        distribution = normal.shifted(dtypes.working(self.dtype))
        values, loc = backend.empty(shape, distribution.dtype), 0.0
        nodes, weights = zip(*dyadic_terms(fraction), strict=True)
        unit = math.sqrt(self._saved["t1"] - self._saved["t0"])
        for span, weight in zip(self._spans(nodes), weights, strict=True) if values.size else ():
            job = Job(distribution, span, (loc, weight * unit), shape, in_place=loc is values)
            backend.fill(job, values)
            loc = values
        self._recent = (asked, values), *self._recent[:1]
        return values

    # fmt: off
    @overload
    def __call__(self, s: Time, t: Time | None = None, *, out: None = None) -> Array: ...
    @overload
    def __call__(self, s: Time, t: Time | None = None, *, out: Out) -> Out: ...
    # fmt: on
    @dynamo.untraced
    def __call__(self, s: Time, t: Time | None = None, *, out: SharedArray | None = None) -> Any:
        """Return W(s), or W(t) - W(s). For a time that is a PyTorch tensor, that is a tensor."""
        first = self._fraction(s, "t" if t is None else "s")
        second = None if t is None else self._fraction(t, "t")
        if second is not None and second < first:
            raise ValueError(f"s must not be after t, but s is {s} and t is {t}")
        backend, shape, dtype = self._backend, self.shape, self.dtype
        if out is None and (tensors.is_tensor(s) or tensors.is_tensor(t)):
            torch = sys.modules["torch"]
            out = torch.empty(shape, dtype=getattr(torch, dtype.name), device=backend.name)
        target = None if out is None else arrays.borrow_out(out, backend)
        if target and (found := (target.array.shape, target.array.dtype)) != (shape, dtype):
            raise ValueError(
                f"out must hold {dtype} in shape {shape}, not {found[1]} in {found[0]}"
            )
        with backend.session(target):
            backend.require_no_capture(_NOT_CAPTURABLE)
            start = self._at(first)
            values = start if second is None else self._at(second) - start
            result = target.array if target else backend.empty(shape, dtype)
            result[...] = backend.to_host(values) if isinstance(result, np.ndarray) else values
            if target and target.written:
                target.written()
        if out is None:
            return result if shape else backend.to_host(result).item()
        return out

    def __getstate__(self) -> dict[str, Any]:
        return self._saved

    def __setstate__(self, saved: dict[str, Any]) -> None:
        state.check_version(saved["version"])
        self._start(saved, devices.backend_or_cpu(saved["device"]))


class MotionDraws(Draws):
    _drawer: Drawer

    @dynamo.untraced
    def brownian_motion(
        self, t0: Time, t1: Time, size: Size | None = None, *, dtype: RealDtype = None
    ) -> BrownianMotion:
        """Take four words, and return Brownian motion on [t0, t1], which answers for any time.

        A sampler can then change its steps and keep its noise. A batch's row is its seed's alone.

        >>> W = gpugauss.default_rng(42).brownian_motion(0, 10, size=(4, 8), dtype="float32")
        >>> W(2.5).shape, W(2.5, 3).dtype
        ((4, 8), dtype('float32'))
        """
        backend, cursor = self._drawer.backend, self._drawer.cursor
        start, end, chosen = _time(t0, "t0"), _time(t1, "t1"), dtypes.one_of(dtype, dtypes.REAL)
        if not start < end:
            raise ValueError(f"t0 must be before t1, but t0 is {start} and t1 is {end}")
        paths.require_reach(end - start, chosen)
        shape = arguments.draw_shape(cursor.rows, (), None, size, None)
        with backend.session():
            backend.require_no_capture(_NOT_CAPTURABLE)
        saved = {"version": state.VERSION, "t0": start, "t1": end, "shape": shape}
        saved |= {
            "dtype": chosen.name,
            "is_batch": bool(cursor.rows),
            "device": self._drawer.request,
        }
        motion = object.__new__(BrownianMotion)
        motion._start(saved | {"roots": cursor.take_roots()}, backend)
        return motion
