"""A stream's methods in compiled code, on any target that can draw one sample of each kind."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numba import types
from numba.core.errors import TypingError
from numba.np.numpy_support import as_dtype

from gpugauss._util import dtypes

Kind = tuple[str, str]  # "normal", "uniform" or "raw", and a dtype's name
KINDS = [(name, real) for name in ("normal", "uniform") for real in ("float32", "float64")]
KINDS += [("raw", "uint64")]


def require_argument(context: Any) -> None:
    """Raise if Numba is typing streams as a global constant, and not as an argument."""
    if context.purpose.name == "constant":
        raise TypingError("compiled code cannot read global streams; pass them as an argument")


def _is_none(given: Any) -> bool:
    return given is None or isinstance(given, types.NoneType | types.Omitted)


def _real(dtype: Any, out: Any) -> str:
    named: object = None
    if isinstance(dtype, types.NumberClass | types.DType):
        named = as_dtype(dtype.dtype)
    elif isinstance(dtype, types.StringLiteral):
        named = dtype.literal_value
    elif getattr(dtype, "typing_key", None) is float:
        named = float
    elif not _is_none(dtype):
        raise TypingError(f"dtype must be a NumPy type or a constant name, not {dtype}")
    try:
        held = None if _is_none(out) else as_dtype(out.dtype)
        chosen = dtypes.one_of(held if named is None else named, ("float64", "float32"))
    except (TypeError, AttributeError) as error:
        raise TypingError(f"in compiled code, {error}") from None
    if held is not None and held != chosen:
        raise TypingError(f"out holds {held}, but dtype is {chosen}")
    return chosen.name


def register(overload: Callable[[str], Any], jitable: Any, draws: Mapping[Kind, Any]) -> None:
    """Define the methods, given a target's decorators and its function for each kind."""

    def filler(kind: Kind, is_shifted: bool, size: Any, out: Any) -> Any:
        """Return a function of the stream, loc, scale, size and out, for these types."""
        draw, number = draws[kind], getattr(np, kind[1])
        if not (_is_none(size) or _is_none(out)):
            raise TypingError("in compiled code, give size or out, and not both")

        def unshifted(rng: Any, loc: Any, scale: Any) -> Any:
            return draw(rng)

        def shifted(rng: Any, loc: Any, scale: Any) -> Any:
            # A kernel or a parallel loop cannot raise, so a negative scale gives NaN.
            spread = number(scale) if scale >= 0 else number(math.nan)
            return draw(rng) * spread + number(loc)

        one = jitable(shifted if is_shifted else unshifted)

        def scalar(rng: Any, loc: Any, scale: Any, size: Any, out: Any) -> Any:
            return one(rng, loc, scale)

        def into_out(rng: Any, loc: Any, scale: Any, size: Any, out: Any) -> Any:
            for index in np.ndindex(out.shape):
                out[index] = one(rng, loc, scale)

        def into_new(rng: Any, loc: Any, scale: Any, size: Any, out: Any) -> Any:
            new = np.empty(size, number)
            into(rng, loc, scale, None, new)
            return new

        into = jitable(into_out)
        return into if not _is_none(out) else jitable(scalar if _is_none(size) else into_new)

    def plain(name: str) -> Callable[..., Any]:
        def typed(rng: Any, size: Any = None, dtype: Any = None, out: Any = None) -> Any:
            fill = filler((name, _real(dtype, out)), False, size, out)

            def method(rng: Any, size: Any = None, dtype: Any = None, out: Any = None) -> Any:
                made = fill(rng, 0, 1, size, out)  # In a kernel, `fill` could not return `out`.
                return made if out is None else out

            return method

        return typed

    overload("standard_normal")(plain("normal"))
    overload("random")(plain("uniform"))

    @overload("normal")
    def normal(
        rng: Any,
        loc: Any = 0.0,
        scale: Any = 1.0,
        size: Any = None,
        dtype: Any = None,
        out: Any = None,
    ) -> Any:
        for name, given in ("loc", loc), ("scale", scale):
            if not isinstance(given, float | types.Omitted | types.Float | types.Integer):
                raise TypingError(f"in compiled code, {name} must be one real number, not {given}")
        fill = filler(("normal", _real(dtype, out)), True, size, out)

        def method(
            rng: Any,
            loc: Any = 0.0,
            scale: Any = 1.0,
            size: Any = None,
            dtype: Any = None,
            out: Any = None,
        ) -> Any:
            made = fill(rng, loc, scale, size, out)
            return made if out is None else out

        return method

    @overload("random_raw")
    def random_raw(rng: Any, size: Any = None) -> Any:
        fill = filler(("raw", "uint64"), False, size, None)

        def method(rng: Any, size: Any = None) -> Any:
            return fill(rng, 0, 1, size, None)

        return method
