"""The types of gpugauss's arguments and results, for use in your own annotations.

Examples
--------
>>> from gpugauss.typing import Array, RealDtype, Size
>>> def noise(size: Size, dtype: RealDtype = "float32") -> Array:
...     return gpugauss.default_rng(42).standard_normal(size, dtype)
>>> noise((2, 3)).shape
(2, 3)
"""

from collections.abc import Sequence
from typing import Any, Literal, Protocol, SupportsFloat, SupportsIndex, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
"""The result of a draw. On a GPU it is really a CuPy array, which has the same methods."""


class SupportsDLPack(Protocol):
    """An array that shares its memory through DLPack, such as a NumPy array or a PyTorch tensor.

    Examples
    --------
    >>> x: gpugauss.typing.SupportsDLPack = np.empty(2)
    >>> gpugauss.default_rng(42).standard_normal(out=x).round(4)
    array([0.8968, 0.0384])
    """

    def __dlpack_device__(self) -> Any: ...


class SupportsCudaArrayInterface(Protocol):
    """An array on a GPU that has `__cuda_array_interface__`, such as a Numba device array.

    Examples
    --------
    >>> def fill(x: gpugauss.typing.SupportsCudaArrayInterface) -> None:
    ...     gpugauss.default_rng(42, device="cuda").standard_normal(out=x)
    >>> hasattr(np.empty(2), "__cuda_array_interface__")  # A NumPy array is not one.
    False
    """

    @property
    def __cuda_array_interface__(self) -> Any: ...


class SupportsArray(Protocol):
    """An object that `numpy.asarray` can convert by calling its `__array__` method.

    Examples
    --------
    >>> x: gpugauss.typing.SupportsArray = gpugauss.default_rng(42).lazy_normal(size=2)
    >>> np.asarray(x).round(4)
    array([0.8968, 0.0384])
    """

    def __array__(self) -> Any: ...


class TorchDtype(Protocol):
    """A `torch.dtype`, described so that type checking does not need PyTorch.

    Examples
    --------
    >>> def noise(dtype: gpugauss.typing.TorchDtype) -> gpugauss.typing.Array:
    ...     return gpugauss.default_rng(42).standard_normal(3, dtype)
    >>> import torch  # doctest: +SKIP
    >>> noise(torch.float32).dtype  # doctest: +SKIP
    dtype('float32')
    """

    @property
    def is_floating_point(self) -> bool: ...


class TorchDevice(Protocol):
    """A `torch.device`, described so that type checking does not need PyTorch.

    Examples
    --------
    >>> def generator(device: gpugauss.typing.TorchDevice) -> gpugauss.Generator:
    ...     return gpugauss.default_rng(42, device=device)
    >>> import torch  # doctest: +SKIP
    >>> generator(torch.device("cpu"))  # doctest: +SKIP
    Generator(device='cpu')
    """

    @property
    def type(self) -> str: ...


SharedArray: TypeAlias = SupportsDLPack | SupportsCudaArrayInterface
"""An array whose memory gpugauss can use directly: NumPy's, CuPy's, PyTorch's or Numba's."""

Out = TypeVar("Out", bound=SharedArray)
"""The type of an `out` argument, which is then also the type of the result."""

Number: TypeAlias = float | np.integer[Any] | np.floating[Any]
"""A real number, from Python or NumPy."""

Parameter: TypeAlias = (
    SupportsFloat | SupportsArray | SharedArray | list[Any] | tuple[Any, ...] | range
)
"""A parameter of a distribution, such as `loc`: a number, a nested list or an array."""

Time: TypeAlias = SupportsFloat
"""A time for a `BrownianMotion`: a number, or an array with no axes."""

Size: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
"""A `size` argument: an integer or a sequence of integers."""

Seed: TypeAlias = (
    int | np.integer[Any] | Sequence[int] | NDArray[Any] | np.random.SeedSequence | None
)
"""A `seed` argument."""

Device: TypeAlias = str | TorchDevice
"""A `device` argument: "auto", "cpu", "cuda", "cuda:N" or a `torch.device`."""

MethodName: TypeAlias = Literal["box-muller", "inverse-cdf", "clt"]
"""The `method` argument of `standard_normal`, `normal` and `lazy_normal`."""

Factorization: TypeAlias = Literal["cholesky", "eigh", "svd"]
"""The `method` argument of `multivariate_normal` and `brownian_paths`."""

Construction: TypeAlias = Literal["bridge", "pca"]
"""The `construction` argument of `brownian_paths`."""

Validity: TypeAlias = Literal["raise", "warn", "ignore"]
"""The `check_valid` argument of `multivariate_normal`."""

FloatDtype: TypeAlias = (
    Literal["float64", "float32", "float16", "bfloat16", "f8", "f4", "f2", "d", "f", "e"]
    | Literal["float", "double", "single", "half"]
    | type[float]
    | type[np.floating[Any]]
    | np.dtype[np.floating[Any]]
    | None
)
"""A `dtype` argument that a type checker can tell is real, and not complex."""

# To a type checker, `ml_dtypes.bfloat16` is only a `np.generic`.
RealDtype: TypeAlias = FloatDtype | type[np.generic] | np.dtype[Any] | TorchDtype
"""The `dtype` argument of a draw that gives only real numbers."""

Dtype: TypeAlias = (
    RealDtype | Literal["complex128", "complex64", "c16", "c8", "complex"] | type[complex]
)
"""The `dtype` argument of a draw that gives real or complex numbers."""
