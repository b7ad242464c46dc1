"""The element types of a draw."""

import functools
import math
import operator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gpugauss._util import forks

Dtype: TypeAlias = np.dtype[Any]
HostArray: TypeAlias = NDArray[Any]
AnyArray: TypeAlias = Any  # a NumPy or CuPy array; CuPy ships no types that we can rely on
Shape: TypeAlias = tuple[int, ...]

FLOAT64, FLOAT32, FLOAT16 = np.dtype(np.float64), np.dtype(np.float32), np.dtype(np.float16)
COMPLEX128 = np.dtype(np.complex128)
UINT64 = np.dtype(np.uint64)

REAL = ("float64", "float32", "float16", "bfloat16")
COMPLEX = ("complex128", "complex64")


def named(dtype: object) -> Dtype:
    """Convert a NumPy or PyTorch dtype, or its name, to a NumPy dtype."""
    name: Any = dtype
    if type(dtype).__module__ == "torch":
        name = str(dtype).removeprefix("torch.")
    if isinstance(name, str) and name == "bfloat16":
        forks.imported("ml_dtypes")  # This registers the name with NumPy. It is slow to import.
    try:
        return np.dtype(name)  # type: ignore[no-any-return]
    except (TypeError, ValueError, SyntaxError):
        raise TypeError(f"dtype {dtype!r} is not a data type that NumPy knows") from None


def one_of(dtype: object, allowed: tuple[str, ...]) -> Dtype:
    """Return `dtype`, which must be among `allowed`; None stands for the first of them."""
    chosen = named(allowed[0] if dtype is None else dtype)
    if chosen not in allowed:
        raise TypeError(f"dtype must be one of {', '.join(allowed)}, not {chosen}")
    return chosen


def working(dtype: Dtype) -> Dtype:
    """Return the real type that values of `dtype` are computed in."""
    return FLOAT64 if dtype in (FLOAT64, COMPLEX128) else FLOAT32


@functools.cache
def largest(dtype: Dtype) -> float:
    """Return the largest finite value of a dtype (of each part, if it is complex).

    For an integer dtype, return an upper bound.
    """
    if dtype.kind in "biu":
        return 2.0 ** (8 * dtype.itemsize)
    return float((forks.imported("ml_dtypes") if dtype.kind == "V" else np).finfo(dtype).max)


def is_real_number(dtype: Dtype) -> bool:
    return dtype.kind in "biuf" or dtype == "bfloat16"


def check_addressable(shape: Shape, dtype: Dtype) -> None:
    """Raise MemoryError if the array's size in bytes would overflow in the allocator."""
    if math.prod(shape) * dtype.itemsize >= 1 << 62:
        raise MemoryError(f"an array of {dtype} with shape {shape} is larger than any memory")


def integer(value: object, name: str) -> int:
    """Convert an integer of any type to `int`.

    Raise TypeError for anything else, including bool.
    """
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    return operator.index(value)
