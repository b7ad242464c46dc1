"""Brownian motion that can be evaluated at any time, from a fixed tree of normals."""

import math
import numbers
import sys
from typing import Any, overload

import numpy as np

from gpugauss._backends import devices
from gpugauss._backends.increment import Endpoint, Increment
from gpugauss._backends.protocol import Backend
from gpugauss._distributions import normal, paths
from gpugauss._distributions.base import Draws
from gpugauss._draw import arguments, arrays
from gpugauss._draw.draw import Drawer
from gpugauss._sequence import state
from gpugauss._util import dtypes, dynamo, staging, tensors
from gpugauss._util.docstrings import documented
from gpugauss._util.dtypes import AnyArray, Dtype, Shape
from gpugauss._util.mirrored import MirroredArray
from gpugauss.reference import _motion
from gpugauss.typing import Array, Out, RealDtype, SharedArray, Size, Time

_NOT_CAPTURABLE = "every replay would evaluate the Brownian motion at the same time"

# A version 1 pickle always has 24 levels. Any other number is saved as version 2, so that a release
# that reads only version 1 raises an error instead of giving different values.
_LEVELS_IN_VERSION_1, _VERSION_WITH_LEVELS = 24, 2

_MIN_CACHED_TERMS = 6  # A shorter sum is as fast to recompute as to store and load.
# A step of 2^9 straight cells lacks at most 2^-10 of its variance.
_LEVELS_IN_A_STEP = 9
_EPSILONS = {"float32": 2.0**-23, "float16": 2.0**-10, "bfloat16": 2.0**-7}


def _time(value: Any, name: str) -> float:
    if type(value) is not float:
        arrays.require_no_jax_tracer(value, name)
    number = value.item() if getattr(value, "shape", None) == () else value
    if type(number) is not float and (
        isinstance(number, bool) or not isinstance(number, numbers.Real)
    ):
        raise TypeError(f"{name} must be one real number, not {value!r}")
    if not math.isfinite(time := float(number)):
        raise ValueError(f"{name} must be finite, not {time}")
    return time


def _rounding_margin(time: object, t0: float, t1: float) -> float:
    """Return how far outside [t0, t1] rounding may have put a time.

    A time of any type may have been through a few float32 operations. The margin for those is
    capped, or it could exceed the length of a short interval far from 0. Rounding to the time's
    own type is always allowed for.
    """
    magnitude = max(abs(t0), abs(t1))
    dtype = str(getattr(time, "dtype", "")).removeprefix("torch.")
    computed = min(4 * _EPSILONS["float32"] * magnitude, (t1 - t0) / 1000)
    return max(computed, _EPSILONS.get(dtype, sys.float_info.epsilon) * magnitude)


def _levels(resolution: Time | None, levels: int | None, duration: float) -> int:
    """Return how often the interval is halved."""
    if levels is not None:
        if resolution is not None:
            raise TypeError("give either resolution or levels, not both")
        if not 0 <= (levels := dtypes.integer(levels, "levels")) <= _motion.MAX_LEVELS:
            raise ValueError(f"levels must be from 0 to {_motion.MAX_LEVELS}, not {levels}")
        return levels
    if resolution is None:
        return _motion.DEFAULT_LEVELS
    if (length := _time(resolution, "resolution")) <= 0:
        raise ValueError(f"resolution must be positive, not {length}")
    if length > duration * (1 + 1e-6):
        raise ValueError(
            f"resolution is a length of time, and must be at most the interval's {duration:g},"
            f" not {length:g}; for n equal steps, pass (t1 - t0) / n"
        )
    # The margin keeps a rounded duration / 2**n from asking for one level more.
    levels = max(math.ceil(math.log2(duration) - math.log2(length) - 1e-6), 0) + _LEVELS_IN_A_STEP
    if levels > _motion.MAX_LEVELS:
        most = _motion.MAX_LEVELS - _LEVELS_IN_A_STEP
        raise ValueError(
            f"resolution must be at least 2^-{most} of the interval, which is"
            f" {math.ldexp(duration, -most):g}, not {length:g}"
        )
    return levels


@documented
class BrownianMotion:
    """An array of independent Brownian motions that can be evaluated at any time in [t0, t1].

    Create one with `Generator.brownian_motion`. Call it as `W(t)` for the value at time `t`, which
    is 0 at `t0`, or as `W(s, t)` for the increment from `s` to `t`. A result depends only on the
    times, so calls in any order give exactly the same values.

    It can be pickled, and can be passed to torchsde as `bm`.

    Attributes
    ----------
    levy_area_approximation : str
        Always "none", which tells torchsde that there is no Lévy area.

    Examples
    --------
    >>> W = gpugauss.default_rng(42).brownian_motion(0, 1, size=3)
    >>> W(0.7).round(4)
    array([-0.7605,  1.141 , -0.2903])
    >>> bool((W(0.3, 0.7) == W(0.7) - W(0.3)).all())
    True
    """

    levy_area_approximation = "none"  # torchsde needs this and `shape` on its `bm`.

    def __init__(self, *_: object) -> None:
        raise TypeError(
            "a BrownianMotion cannot be created directly; get one from brownian_motion()"
        )

    def _start(self, saved: dict[str, Any], backend: Backend) -> None:
        self._saved, self._backend = saved, backend
        self._t0: float = saved["t0"]
        self._t1: float = saved["t1"]
        self._levels: int = saved["levels"]
        self._shape: Shape = tuple(saved["shape"])
        self._dtype = dtypes.named(saved["dtype"])
        self._normals = normal.standard(dtypes.working(self._dtype))
        self._roots = MirroredArray(np.frombuffer(saved["roots"], np.uint64).reshape(-1, 4))
        # The sums at the last two times, since a step usually starts or ends where the last did.
        # Other threads may be reading them, so neither the dict nor its arrays are ever modified.
        self._cached_sums: dict[object, AnyArray] = {}
        self._memos: list[Any] = []

    @property
    def shape(self) -> Shape:
        """The shape of each result, as a tuple.

        Examples
        --------
        >>> gpugauss.BatchGenerator([1, 2]).brownian_motion(0, 1, 3).shape
        (2, 3)
        """
        return self._shape

    @property
    def dtype(self) -> Dtype:
        """The NumPy dtype of each result.

        Examples
        --------
        >>> gpugauss.default_rng(1).brownian_motion(0, 1).dtype
        dtype('float64')
        """
        return self._dtype

    @property
    def device(self) -> str:
        """The device that computes the values: "cpu" or "cuda:N".

        Examples
        --------
        >>> gpugauss.default_rng(1, device="cpu").brownian_motion(0, 1).device
        'cpu'
        """
        return self._backend.name

    @property
    def resolution(self) -> float:
        """The shortest time step whose variance is right to 0.1%.

        It is `t1 - t0`, halved until it is no longer than the resolution that was asked for.

        Examples
        --------
        >>> gpugauss.default_rng(1).brownian_motion(0, 1, resolution=0.1).resolution
        0.0625
        """
        return math.ldexp(self._t1 - self._t0, _LEVELS_IN_A_STEP - self._levels)

    def __repr__(self) -> str:
        kind = f"shape={self.shape}, dtype={self.dtype}, device={self.device!r}"
        return f"BrownianMotion({self._t0}, {self._t1}, {kind})"

    def _fraction(self, value: Any, name: str) -> float:
        """Return where in the interval a time lies, from 0 to 1."""
        time, t0, t1 = _time(value, name), self._t0, self._t1
        if t0 <= time <= t1:
            return (time - t0) / (t1 - t0)
        if max(t0 - time, time - t1) > _rounding_margin(value, t0, t1):
            raise ValueError(f"{name} must be from {t0} to {t1}, not {time}")
        return 0.0 if time < t0 else 1.0

    def _fill(self, x: float, y: float, out: AnyArray) -> None:
        """Write the increment between two fractions of the interval."""
        if not out.size:
            return
        backend, levels, working = self._backend, self._levels, self._normals.dtype
        scale, order = math.sqrt(self._t1 - self._t0), backend.current_order()
        if x == y:
            x = y = 0.0
        # In float64, a plain difference keeps enough digits for the shortest step. Motions of
        # version 1 are defined by that difference in every dtype.
        is_plain = working == dtypes.FLOAT64 or levels == _LEVELS_IN_VERSION_1
        coarse = 0 if is_plain else _motion.coarse_count(x, y, levels)
        before, endpoints = self._cached_sums, []
        cached: dict[object, AnyArray] = {}
        for point in x, y:
            key, terms = (point, coarse, order), _motion.NO_TERMS
            if (total := before.get(key)) is None:
                terms = _motion.point_terms(point, coarse, levels, scale)
                if len(terms.nodes) >= _MIN_CACHED_TERMS:
                    total = backend.empty((out.size,), working)
            if total is not None:
                cached[key] = total
            endpoints.append(Endpoint(terms, total))
        length, (start, end) = out.size // len(self._roots.host), endpoints
        shared = _motion.coarse_terms(x, y, coarse, scale)
        backend.fill_increment(
            Increment(self._normals, self._roots, length, start, end, shared, self._memos), out
        )
        if len(cached) < 2:
            earlier = [item for item in before.items() if item[0] not in cached]
            cached = dict([*earlier, *cached.items()][-2:])
        self._cached_sums = cached

    # fmt: off
    @overload
    def __call__(self, s: Time, t: Time | None = None, *, out: None = None,
                 return_U: bool = False, return_A: bool = False) -> Array: ...
    @overload
    def __call__(self, s: Time, t: Time | None = None, *, out: Out,
                 return_U: bool = False, return_A: bool = False) -> Out: ...
    # fmt: on
    @dynamo.untraced
    def __call__(
        self,
        s: Time,
        t: Time | None = None,
        *,
        out: SharedArray | None = None,
        return_U: bool = False,
        return_A: bool = False,
    ) -> Any:
        """Return the value at time `s`, or the increment from `s` to `t` if `t` is given.

        For a short step in float32, `W(s, t)` is more accurate than `W(t) - W(s)`.

        Parameters
        ----------
        s : float
            A time in [t0, t1]. A time that is outside only by rounding counts as the nearer end.
        t : float, optional
            A second time, which may be before or after `s`.
        out : array, optional
            An array of the motion's shape and dtype, to fill and return.
        return_U, return_A : bool, optional
            torchsde passes these to ask for Lévy areas. They must be false.

        Returns
        -------
        values : array or float
            `out`, if it is given. Otherwise a PyTorch tensor if either time is one, or else a CuPy
            array on a GPU and a NumPy array on the CPU. In place of an array of shape `()`, it is a
            Python float.

        Raises
        ------
        ValueError
            If a time is outside [t0, t1], `out` has the wrong shape or dtype, or `return_U` or
            `return_A` is true.
        TypeError
            If a time is not a single real number.
        RuntimeError
            If a CUDA graph is being captured.

        Examples
        --------
        >>> W = gpugauss.default_rng(42).brownian_motion(0, 1)
        >>> round(W(0.25), 4), round(W(1), 4), round(W(0.25, 1), 4)
        (0.5357, -0.9275, -1.4632)
        """
        if return_U or return_A:
            raise ValueError(
                "a BrownianMotion has no Lévy area, so return_U and return_A must be false;"
                " use a method that needs none, such as euler, milstein or reversible_heun"
            )
        if t is None:
            x, y = 0.0, self._fraction(s, "t")
        else:
            x, y = self._fraction(s, "s"), self._fraction(t, "t")
        backend, shape, dtype = self._backend, self._shape, self._dtype
        if out is None and (tensors.is_tensor(s) or tensors.is_tensor(t)):
            torch = sys.modules["torch"]
            if backend.array_type is np.ndarray and dtype.kind == "f":  # not bfloat16
                tensors.refuse_tracing()
                self._fill(x, y, values := backend.empty(shape, dtype))
                return torch.from_numpy(values)  # This is much faster than filling a new tensor.
            out = torch.empty(
                shape, dtype=getattr(torch, self._saved["dtype"]), device=backend.name
            )
        target = None if out is None else arrays.borrow_out(out, backend)
        if target and (found := (target.array.shape, target.array.dtype)) != (shape, dtype):
            raise ValueError(
                f"out must hold {dtype} in shape {shape}, not {found[1]} in {found[0]}"
            )
        with backend.session(target):
            backend.require_no_capture(_NOT_CAPTURABLE)
            result = target.array if target else backend.empty(shape, dtype)
            try:
                self._fill(x, y, result)
            finally:  # An interrupted call may also have written to `out`.
                if target and target.written:
                    target.written()
        if out is None:
            return result if shape else backend.to_host(result).item()
        return out

    def __getstate__(self) -> dict[str, Any]:
        fits_version_1 = self._levels == _LEVELS_IN_VERSION_1
        return self._saved | {"version": 1 if fits_version_1 else _VERSION_WITH_LEVELS}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        if saved["version"] != _VERSION_WITH_LEVELS:
            state.check_version(saved["version"])
            saved = saved | {"levels": _LEVELS_IN_VERSION_1}
        self._start(saved, devices.backend_or_cpu(saved["device"]))


@documented
class MotionDraws(Draws):
    _drawer: Drawer

    @dynamo.untraced
    def brownian_motion(
        self,
        t0: Time,
        t1: Time,
        size: Size | None = None,
        *,
        dtype: RealDtype = None,
        resolution: Time | None = None,
        levels: int | None = None,
    ) -> BrownianMotion:
        """Return a Brownian motion that can be evaluated at any time in [t0, t1].

        No path is stored, and the same time always gives the same value. A solver can therefore
        change its steps, or run backward, and keep its noise. The generator advances by four words.

        Parameters
        ----------
        t0, t1 : float
            The start and end of the time interval. The motion is 0 at `t0`.
        size : int or tuple of ints, optional
            The shape of each result, whose elements are independent motions. By default there is
            one. A `BatchGenerator` adds a first axis, and row `i` depends only on `seeds[i]`.
        {real_dtype}
        resolution : float, optional
            The shortest time step whose variance must be right to 0.1%, such as a solver's `dt`.
            The default is 2^-31 of the interval, and the minimum is 2^-43 of it. A coarser
            resolution is faster, but shorter steps then lack more of their variance.
        levels : int, optional
            The number of times that the interval is halved, from 0 to 52, in place of `resolution`.
            The default is 40. Steps keep their variance only if they span 512 of the final cells.

        Returns
        -------
        W : BrownianMotion
            A callable. `W(t)` is the value at `t`, and `W(s, t)` is the increment from `s` to `t`.

        Raises
        ------
        ValueError
            If a time is not finite, `t0` is not before `t1`, the interval is too long for `dtype`,
            `size` or `levels` is invalid, or `resolution` is below the minimum or above `t1 - t0`.
        TypeError
            If an argument has the wrong type, `dtype` is unsupported, or both `resolution` and
            `levels` are given.
        RuntimeError
            If another process inherited this generator and drew from it first, or if a CUDA graph
            is being captured.

        See Also
        --------
        Generator.brownian_paths : Whole paths at times that are known in advance.

        Examples
        --------
        >>> W = gpugauss.default_rng(42).brownian_motion(0, 10, size=3)
        >>> W(2.5).round(4)
        array([1.6942, 1.1218, 0.9002])
        >>> W(2.5, 3).round(4)
        array([-0.1192, -0.8463, -0.4783])
        """
        backend, cursor = self._drawer.backend, self._drawer.cursor
        start, end, chosen = _time(t0, "t0"), _time(t1, "t1"), dtypes.one_of(dtype, dtypes.REAL)
        if not start < end:
            raise ValueError(f"t0 must be before t1, but t0 is {start} and t1 is {end}")
        paths.require_fits_dtype(end - start, chosen)
        levels = _levels(resolution, levels, end - start)
        shape = arguments.draw_shape(cursor.rows, (), None, size, None)
        staging.require_none()
        with backend.session():
            backend.require_no_capture(_NOT_CAPTURABLE)
        saved = {"t0": start, "t1": end, "levels": levels, "shape": shape}
        saved |= {
            "dtype": chosen.name,
            "is_batch": bool(cursor.rows),
            "device": self._drawer.request,
        }
        motion = object.__new__(BrownianMotion)
        motion._start(saved | {"roots": cursor.take_roots()}, backend)
        return motion
