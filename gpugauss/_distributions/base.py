"""The classes that describe a distribution, and the base class of their public methods."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

from gpugauss._sequence.methods import Method
from gpugauss._util import dtypes
from gpugauss._util.dtypes import FLOAT64, Dtype, HostArray, Shape


class Rule(NamedTuple):
    """A check on some parameters. `broken` takes floats or arrays, and is true where they fail."""

    names: tuple[str, ...]
    broken: Callable[..., Any]
    message: str
    error: type[Exception] = ValueError
    safe_up_to: float = 0  # Skip the check for an array whose dtype's maximum is at most this.
    is_range: bool = False  # It is enough to check an array's minimum and maximum.


class CudaStruct(NamedTuple):
    """A transform inside the fill kernel, as kernels/transform.cuh describes."""

    header: str
    name: str
    is_long: bool = False  # Its code is too long to gain from unrolling.


# For elements that are too large for the fill kernel: the second step, run on blocks of normals.
SecondPass = Literal["product", "ordered sum", "paths"]


@dataclass(frozen=True, kw_only=True)
class Transform:
    """A function from samples and parameters to elements, with each back end's implementation.

    No field has a default, so a new transform cannot get another one's implementation by accident.
    """

    reference: Callable[..., HostArray]
    cuda: CudaStruct | SecondPass
    compiled: str | None  # a key of compiled/engine.py's FORMS; None runs `reference` on the CPU
    in_place: bool  # whether optimized code may read the first parameter from the output, unchecked


IDENTITY = Transform(
    reference=lambda samples: samples,
    cuda=CudaStruct("transform.cuh", "Identity"),
    compiled="plain",
    in_place=False,
)


@dataclass(eq=False)
class Distribution:
    """A method makes samples, and a transform turns them into the elements of a draw."""

    method: Method
    dtype: Dtype
    transform: Transform
    names: tuple[str, ...] = ()  # of the parameters
    rules: tuple[Rule, ...] = ()
    exact: tuple[str, ...] = ()  # parameters that are not rounded to the working precision
    defaults: tuple[float, ...] = ()  # the parameters of a draw that takes none
    # Combines the caller's parameters into one. A result that has a `shape` is a `moments.Batch`.
    prepare: Callable[..., object] | None = None
    sample_shape: Shape = ()  # of the samples that make one element
    event_shape: Shape = ()  # of one element, if it is a vector

    def __post_init__(self) -> None:
        self.working = dtypes.working(self.dtype)
        self.is_complex = self.dtype.kind == "c"
        self.value_dtype = self.working if self.is_complex else self.dtype
        self.samples_per_element = math.prod(self.sample_shape)
        self.values_per_element = math.prod(self.event_shape or self.sample_shape)


Factory = Callable[..., Distribution]  # checks a caller's dtype, and any further options
FACTORIES: list[Factory] = []  # The tests run each of these on every back end and memory layout.


def factory(build: Factory) -> Factory:
    """Register a distribution, and cache it, because kernels are looked up by its identity."""
    cached = functools.lru_cache(maxsize=256, typed=True)(build)

    @functools.wraps(build)
    def distribution(*arguments: object) -> Distribution:
        try:
            return cached(*arguments)
        except TypeError:  # An argument may be unhashable. Let `build` give a clearer error.
            pass
        return build(*arguments)

    FACTORIES.append(distribution)
    return distribution


class DrawPath(Protocol):
    """The interface of `_draw.draw.Drawer`, which this layer may not import."""

    @property
    def draw(self) -> Callable[..., Any]: ...

    @property
    def draw_any(self) -> Callable[..., Any]: ...

    def on_host(self, value: object, name: str, *, max_size: int | None = None) -> HostArray: ...


class Draws:
    """The base of each distribution's public methods. A generator inherits those that it offers."""

    _drawer: DrawPath
    _vector_method = "box-muller"  # for the draws whose elements are vectors

    def _require_normals(
        self,
        count: int,
        counted: str,
        size: object,
        out: object,
        event_axes: int,
        is_batch: bool = False,
    ) -> None:
        """Raise if the generator cannot give `count` normals to each element of a draw.

        `counted` describes the count in error messages. The last `event_axes` axes of `out` hold
        one element. Only a Sobol sequence has such a limit.
        """


def require_choice(value: object, name: str, choices: tuple[str, ...]) -> None:
    if not (isinstance(value, str) and value in choices):
        listed = f"{', '.join(map(repr, choices[:-1]))} or {choices[-1]!r}"
        raise ValueError(f"{name} must be {listed}, not {value!r}")


def not_negative(name: str) -> Rule:
    message = f"{name} must not be negative or NaN"
    return Rule((name,), lambda x: (x < 0) | (x != x), message, is_range=True)


def finite(name: str) -> Rule:
    message = f"{name} must be finite"
    return Rule((name,), lambda x: (abs(x) == math.inf) | (x != x), message, is_range=True)


def within_range(dtype: Dtype, *names: str) -> tuple[Rule, ...]:
    """Return rules that reject finite parameters that would overflow `dtype`."""
    largest = dtypes.largest(dtype)

    def overflows(x: Any) -> Any:
        return (abs(x) > largest) & (abs(x) < math.inf)

    return tuple(
        Rule((name,), overflows, f"{name} is too large for {dtype}", safe_up_to=largest)
        for name in (() if dtypes.working(dtype) == FLOAT64 else names)
    )
