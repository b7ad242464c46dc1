"""The types of the public API's arguments and results."""

from collections.abc import Sequence
from typing import Any, Literal, Protocol, SupportsFloat, SupportsIndex, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

# A draw's result. On a GPU it is a CuPy array, which has NumPy's methods and no types of its own.
Array: TypeAlias = NDArray[Any]


class SupportsDLPack(Protocol):
    def __dlpack_device__(self) -> Any: ...


class SupportsCudaArrayInterface(Protocol):
    @property
    def __cuda_array_interface__(self) -> Any: ...


class SupportsArray(Protocol):
    def __array__(self) -> Any: ...


class TorchDtype(Protocol):
    @property
    def is_floating_point(self) -> bool: ...


class TorchDevice(Protocol):
    @property
    def type(self) -> str: ...


# An array of any library whose memory can be shared: NumPy, CuPy, PyTorch, Numba.
SharedArray: TypeAlias = SupportsDLPack | SupportsCudaArrayInterface
Out = TypeVar("Out", bound=SharedArray)

Number: TypeAlias = float | np.integer[Any] | np.floating[Any]
Parameter: TypeAlias = (
    SupportsFloat | SupportsArray | SharedArray | list[Any] | tuple[Any, ...] | range
)
Time: TypeAlias = SupportsFloat  # a number, or an array with no axes
Size: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
Seed: TypeAlias = (
    int | np.integer[Any] | Sequence[int] | NDArray[Any] | np.random.SeedSequence | None
)
Device: TypeAlias = str | TorchDevice
MethodName: TypeAlias = Literal["box-muller", "inverse-cdf", "clt"]
Factorization: TypeAlias = Literal["cholesky", "eigh", "svd"]
Construction: TypeAlias = Literal["bridge", "pca"]
Validity: TypeAlias = Literal["raise", "warn", "ignore"]

# Spellings that are known to be real from their type alone.
FloatDtype: TypeAlias = (
    Literal["float64", "float32", "float16", "bfloat16", "f8", "f4", "f2", "d", "f", "e"]
    | Literal["float", "double", "single", "half"]
    | type[float]
    | type[np.floating[Any]]
    | np.dtype[np.floating[Any]]
    | None
)
# ml_dtypes declares bfloat16 as no more than a NumPy type.
RealDtype: TypeAlias = FloatDtype | type[np.generic] | np.dtype[Any] | TorchDtype
Dtype: TypeAlias = (
    RealDtype | Literal["complex128", "complex64", "c16", "c8", "complex"] | type[complex]
)
