"""Checking a draw's size and parameters."""

import functools
import itertools
import math
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from gpugauss._backends.protocol import Backend, Borrowed
from gpugauss._distributions.base import Distribution, Rule
from gpugauss._draw import arrays
from gpugauss._util import dtypes, tensors
from gpugauss._util.dtypes import Shape
from gpugauss._util.libraries import loaded

Checked: TypeAlias = tuple[tuple[Any, ...], Shape | None]

are_plain = frozenset((float, int)).issuperset  # Given some types, is each of them float or int?
MAX_ELEMENTS = 1 << 62
MAX_AXES = 32


def checked_shape(size: Any) -> Shape:
    if type(size) is int and 0 <= size <= MAX_ELEMENTS:
        return (size,)
    try:
        given = size
        if type(size) is not tuple:
            is_several = np.iterable(size) and not isinstance(size, str | bytes)
            given = tuple(itertools.islice(size, MAX_AXES + 1)) if is_several else (size,)
        if bool in map(type, given):
            raise TypeError
        shape = tuple(map(operator.index, given))
    except TypeError:
        raise TypeError(f"size must be an integer or a tuple of integers, not {size!r}") from None
    if len(shape) > MAX_AXES:
        raise ValueError(f"size has more than {MAX_AXES} axes, which is the limit")
    elements = 1
    for extent in shape:
        if extent < 0:
            raise ValueError(f"size must not be negative, but is {size!r}")
        elements *= extent or 1
    if elements > MAX_ELEMENTS:
        raise ValueError(f"size {size!r} is past the limit of 2^62 elements")
    return shape


def _require_lossless(value: object, name: str, ma: Any) -> None:
    """Raise if converting a value, or any item of a nested list, would drop a mask or gradient."""
    if isinstance(value, list | tuple):
        for item in () if are_plain(map(type, value)) else value:
            _require_lossless(item, name, ma)
    elif ma and isinstance(value, ma.MaskedArray) and ma.is_masked(value):
        raise TypeError(f"{name} is a masked array; fill its masked elements first")
    elif tensors.is_tensor(value):
        tensors.require_constant(value, name)


def apparent_size(value: Any) -> int:
    """Estimate the number of values in a nested sequence from the first item on each axis."""
    count = 1
    for _ in range(MAX_AXES):
        if isinstance(value, (float, int, str, bytes, memoryview)):
            return count
        if type(value) is not list and not isinstance(value, Sequence):
            break
        count *= len(value[:MAX_ELEMENTS] if isinstance(value, range) else value)
        value = value[0] if count else 0
    return count * math.prod(getattr(value, "shape", ()))


def require_size(size: int, name: str, maximum: int | None) -> None:
    if maximum and size > maximum:
        raise ValueError(f"{name} has more than {maximum:,} values, which is the limit")


def number_array(value: object, name: str, backend: Backend, complex_ok: bool = False) -> Borrowed:
    """View a number, a nested list or an array as an array of numbers."""
    if (ma := loaded("numpy.ma")) or "torch" in sys.modules:
        _require_lossless(value, name, ma)
    borrowed = arrays.borrow(value, name, backend)
    if borrowed is None:
        try:
            host = np.asarray(value)
            if host.dtype == object and not any(item is None for item in host.flat):
                host = host.astype(np.float64)  # long integers, fractions and decimals
        except (TypeError, ValueError, OverflowError) as error:
            raise ValueError(f"{name} must be a number or an array of numbers: {error}") from None
        borrowed = Borrowed(host)
    dtype = borrowed.array.dtype
    if not (dtypes.is_real_number(dtype) or (complex_ok and dtype.kind == "c")):
        raise TypeError(f"{name} must hold real numbers, not {dtype}")
    return borrowed


def _parameter(borrowed: Borrowed) -> float | Borrowed:
    array = borrowed.array
    # Adding zero turns -0.0 into 0.0. The two are equal as cache keys, so they must act alike.
    return float(array) + 0.0 if isinstance(array, np.ndarray) and not array.ndim else borrowed


def _complex_parts(loc: object, backend: Backend) -> tuple[float | Borrowed, float | Borrowed]:
    if isinstance(loc, float | complex):
        return float(loc.real), float(loc.imag)
    whole = number_array(loc, "loc", backend, complex_ok=True)
    if whole.array.dtype.kind != "c":
        return _parameter(whole), 0.0
    real, imag = whole._replace(array=whole.array.real), whole._replace(array=whole.array.imag)
    return _parameter(real), _parameter(imag)


def _invalid_values(rule: Rule, values: list[Any]) -> Sequence[float] | None:
    """Return values that break a rule, or None.

    Device arrays are left to the kernels, which give NaN for invalid values.
    """
    if Borrowed not in map(type, values):
        return values if rule.broken(*values) else None
    operands = [getattr(value, "array", value) for value in values]
    for operand in operands:
        if not isinstance(operand, float | np.ndarray):
            return None
    if rule.safe_up_to and dtypes.largest(operands[0].dtype) <= rule.safe_up_to:
        return None
    operands = [x if type(x) is float else arrays.compact(x) for x in operands]
    with np.errstate(all="ignore"):
        if rule.is_range and (array := operands[0]).size:
            extremes = float(array.min()), float(array.max())
            return next(([extreme] for extreme in extremes if rule.broken(extreme)), None)
        scan = np.nditer(
            operands,
            ["external_loop", "buffered", "zerosize_ok"],
            op_dtypes=[np.float64] * len(operands),
            casting="unsafe",
            buffersize=1 << 15,
        )
        for chunk in scan:
            columns: Any = chunk if len(operands) > 1 else (chunk,)
            if (broken := rule.broken(*columns)).any():
                return [float(column[broken.argmax()]) for column in columns]
    return None


def _checked(distribution: Distribution, given: tuple[object, ...], backend: Backend) -> Checked:
    values: dict[str, Any] = {}
    shapes = {}
    for name, value in zip(distribution.names, given, strict=True):
        if type(value) is float or (type(value) is int and abs(value) < MAX_ELEMENTS):
            value += 0.0
        elif not isinstance(value, Borrowed):
            value = _parameter(number_array(value, name, backend))
        if isinstance(value, Borrowed):
            shapes[name] = value.array.shape
        values[name] = value
    try:
        distinct = set(shapes.values())
        common = (
            np.broadcast_shapes(*distinct) if len(distinct) > 1 else min(distinct, default=None)
        )
    except ValueError:
        listed = " and ".join(f"{name} {shape}" for name, shape in shapes.items())
        raise ValueError(f"the shapes of {listed} do not broadcast together") from None
    for rule in distribution.rules:
        if offender := _invalid_values(rule, [values[name] for name in rule.names]):
            found = ", ".join(f"{n}={v!r}" for n, v in zip(rule.names, offender, strict=True))
            raise rule.error(f"{rule.message} ({found})")
    return tuple(values.values()), common


checked_numbers: Callable[..., Checked] = functools.lru_cache(maxsize=256)(_checked)


def checked_parameters(
    distribution: Distribution, given: tuple[object, ...], backend: Backend
) -> Checked:
    """Return each parameter as a float or a Borrowed array, and the arrays' common shape."""
    if distribution.prepare:
        prepared = distribution.prepare(*given)
        return (prepared,), getattr(prepared, "shape", None)
    if distribution.is_complex:
        given = (*_complex_parts(given[0], backend), *given[1:])
    check = checked_numbers if are_plain(map(type, given)) else _checked
    return check(distribution, given, backend)


def draw_shape(
    rows: Shape, event_shape: Shape, common: Shape | None, size: object, out: Borrowed | None
) -> Shape:
    """Return the draw's shape without the event axes: `rows`, then the given or implied size."""
    if size is not None:
        shape = rows + checked_shape(size)
    elif out:
        shape = rows + out.array.shape[len(rows) : out.array.ndim - len(event_shape)]
    elif rows and common and common[0] == rows[0]:
        raise ValueError(
            f"parameters of shape {common} are ambiguous for {rows[0]} seeds: their first axis"
            " could index the seeds or be part of each seed's draw; give size or out"
        )
    else:
        shape = rows + (common or ())
    if out and out.array.shape != shape + event_shape:
        raise ValueError(f"out has shape {out.array.shape}, but the draw has {shape + event_shape}")
    if common and common != shape:
        pairs = zip(reversed(common), reversed(shape), strict=False)
        if len(common) > len(shape) or any(given not in (1, full) for given, full in pairs):
            fault = f"parameters of shape {common} do not broadcast to size {shape}"
            advice = f"; size must end with the batch's shape, as {shape + common} does"
            raise ValueError(fault + advice * bool(event_shape))
    return shape
