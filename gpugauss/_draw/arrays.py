"""Viewing arrays from any library as the outputs and parameters of a draw."""

import functools
import sys
from typing import Any

import numpy as np

from gpugauss._backends.protocol import Backend, Borrowed
from gpugauss._util import dlpack, dtypes, tensors
from gpugauss._util.dtypes import AnyArray, HostArray, Shape
from gpugauss._util.libraries import loaded

_DLPACK_HOST_DEVICES = (1, 3)  # kDLCPU and kDLCUDAHost


def _borrow_tensor(tensor: Any, name: str, backend: Backend) -> Borrowed:
    torch = sys.modules["torch"]
    tensors.require_plain(tensor, name)
    if tensor.is_cuda:
        borrowed = backend.borrow(tensor, name)
    elif tensor.dtype == torch.bfloat16:
        borrowed = Borrowed(
            tensor.detach().view(torch.int16).numpy().view(dtypes.named(tensor.dtype))
        )
    else:
        borrowed = Borrowed(tensor.detach().numpy())
    return borrowed._replace(written=functools.partial(tensors.mark_written, tensor))


def require_no_jax_tracer(array: object, name: str) -> None:
    if (jax := loaded("jax")) and isinstance(array, jax.core.Tracer):
        raise TypeError(
            f"{name} is a JAX tracer, which has no values; draw outside the traced function, and"
            " pass the noise in"
        )


def is_on_several_devices(array: Any) -> bool:
    """Return whether this is a sharded or replicated JAX array, which is read through the host."""
    jax = loaded("jax")
    return jax is not None and isinstance(array, jax.Array) and array.sharding.num_devices > 1


def _on_host(array: HostArray) -> Borrowed:
    return Borrowed(array, None, False, "" if array.flags.writeable else dlpack.READ_ONLY)


def _borrow_host_dlpack(array: Any) -> Borrowed:
    if getattr(array, "dtype", None) == "bfloat16":  # NumPy's DLPack lacks this type.
        return Borrowed(np.asarray(array), why_not_writable=dlpack.READ_ONLY)
    host = np.from_dlpack(array)
    if host.flags.writeable:
        return Borrowed(host)
    # Old DLPack cannot say that an array is writable, but NumPy's own interface can.
    if hasattr(array, "__array_interface__") and is_same(host, view := np.asarray(array)):
        return _on_host(view)
    return Borrowed(
        host, why_not_writable=dlpack.why_not_writable(dlpack.export(array)) or dlpack.READ_ONLY
    )


def borrow(array: Any, name: str, backend: Backend) -> Borrowed | None:
    """View an array without copying it. Return None for anything that is not an array."""
    if isinstance(array, np.ndarray):
        return _on_host(np.asarray(array))
    if isinstance(array, np.generic):  # It may support DLPack, but it is a scalar.
        return None
    if isinstance(array, backend.array_type):
        return backend.borrow(array, name)
    if tensors.is_tensor(array):
        return _borrow_tensor(array, name, backend)
    require_no_jax_tracer(array, name)
    if is_on_several_devices(array):
        return Borrowed(np.asarray(array), why_not_writable=dlpack.READ_ONLY)
    if hasattr(array, "__dlpack_device__") and array.__dlpack_device__()[0] in _DLPACK_HOST_DEVICES:
        return _borrow_host_dlpack(array)
    if hasattr(array, "__dlpack__") or hasattr(array, "__cuda_array_interface__"):
        return backend.borrow(array, name)
    return None


def _overlaps_itself(array: AnyArray) -> bool:
    """Return whether elements may overlap, judging by the strides.

    This is false for any slice or transpose of an ordinary array.
    """
    reach = array.itemsize
    for stride, extent in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if extent > 1 and stride < reach:
            return True
        reach += stride * (extent - 1)
    return False


def borrow_out(out: Any, backend: Backend) -> Borrowed:
    borrowed = borrow(out, "out", backend)
    if borrowed is None:
        raise TypeError(
            "out must be a NumPy or CuPy array, a PyTorch tensor, or an array with"
            f" __cuda_array_interface__ or DLPack, not {type(out).__name__}"
        )
    if why := borrowed.why_not_writable:
        raise ValueError(f"out {why} (its type is {type(out).__name__})")
    if borrowed.written:
        tensors.require_writable(out)
    array = borrowed.array
    if not array.flags.c_contiguous and array.size and _overlaps_itself(array):
        raise ValueError(f"out overlaps itself: shape {array.shape}, strides {array.strides}")
    return borrowed


def is_on_host(borrowed: Borrowed | None) -> bool:
    return borrowed is not None and type(borrowed.array) is np.ndarray


def with_axes(array: AnyArray, shape: Shape) -> AnyArray:
    """Return a view of a parameter with as many axes as `shape`."""
    missing = len(shape) - array.ndim
    return array[(None,) * missing + (...,)] if missing else array


def compact(array: AnyArray) -> AnyArray:
    """Undo broadcasting: return a view with length 1 along each axis whose stride is 0."""
    return array[(*(slice(None if stride else 1) for stride in array.strides), ...)]


def address(array: AnyArray) -> int:
    return int(array.ctypes.data if isinstance(array, np.ndarray) else array.data.ptr)


def _bounds(array: AnyArray) -> tuple[int, int]:
    start = address(array)
    if array.flags.c_contiguous:
        return start, start + array.nbytes
    reaches = [
        stride * (extent - 1) for stride, extent in zip(array.strides, array.shape, strict=True)
    ]
    low = start + sum(reach for reach in reaches if reach < 0)
    return low, start + sum(reach for reach in reaches if reach > 0) + array.itemsize


def _layout(array: AnyArray) -> tuple[Any, ...]:
    strides = [
        stride for stride, extent in zip(array.strides, array.shape, strict=True) if extent > 1
    ]
    return address(array), array.dtype, array.shape, strides


def is_same(a: AnyArray, b: AnyArray) -> bool:
    """Return whether two arrays are views of the same elements, in the same order."""
    return a is b or (a.shape == b.shape and _layout(a) == _layout(b))


def may_overlap(a: AnyArray, b: AnyArray) -> bool:
    (a_low, a_high), (b_low, b_high) = _bounds(a), _bounds(b)
    return a_low < b_high and b_low < a_high
