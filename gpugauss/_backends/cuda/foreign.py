"""Viewing other libraries' GPU arrays as CuPy arrays, along with their owner's CUDA stream."""

import ctypes
import math
from typing import Any

import numpy as np

from gpugauss._backends.cuda.gpu import Gpu
from gpugauss._backends.cuda.graphs import CaptureError, torch_stream
from gpugauss._backends.protocol import DLPACK_CUDA_DEVICES, Borrowed
from gpugauss._util import dtypes, tensors

_LEGACY_STREAM = 1  # DLPack and the CUDA array interface call the null stream 1.

_capsule_is = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_IsValid", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _check_device(gpu: Gpu, index: int, name: str) -> None:
    if index != gpu.index:
        raise ValueError(f"{name} is on cuda:{index}, but the generator is on cuda:{gpu.index}")


def _tensor(gpu: Gpu, tensor: Any) -> Borrowed:
    # Neither DLPack nor the CUDA array interface gives a tensor's CUDA stream, or accepts a tensor
    # that requires grad.
    dtype = dtypes.named(tensor.dtype)
    strides = tuple(stride * dtype.itemsize for stride in tensor.stride())
    index = tensor.device.index
    array = gpu.wrap(tensor.data_ptr(), tuple(tensor.shape), dtype, strides, tensor, index)
    return Borrowed(array, gpu.foreign_stream(torch_stream(index)))


def _export(owner: Any, cuda_stream: int) -> object:
    try:
        return owner.__dlpack__(stream=cuda_stream or _LEGACY_STREAM, max_version=(1, 0))
    except TypeError:  # a producer from before DLPack 1.0
        return owner.__dlpack__(stream=cuda_stream or _LEGACY_STREAM)


def _ordered_capsule(gpu: Gpu, owner: Any) -> object:
    """Export with DLPack, which makes the current CUDA stream wait for the owner's earlier work."""
    cuda_stream = gpu.current_stream()
    if not gpu.sees_capture():
        return _export(owner, cuda_stream.ptr)
    # Waiting for work outside a capture would invalidate it, so wait on a side stream.
    side = gpu.new_stream()
    capsule = _export(owner, side.ptr)
    if not gpu.is_capturing(side):
        side.synchronize()
    elif gpu.is_capturing(cuda_stream):
        # The owner's stream is in the capture, so the side stream is now a branch of the graph.
        gpu.order(side, cuda_stream)
    else:
        gpu.order(side, gpu.foreign_stream(torch_stream(gpu.index)))
    return capsule


def _await_producer(gpu: Gpu, owner: Any, version: int, name: str) -> None:
    """Order the draw after the work that made an array whose interface names no stream."""
    if version >= 3:
        # From version 3 this means that no wait is needed, but Numba also reports it for work on
        # the null stream.
        null = gpu.foreign_stream(_LEGACY_STREAM)
        if gpu.is_capturing(null) is False:
            null.synchronize()
    elif hasattr(owner, "__dlpack__"):  # as for JAX
        _ordered_capsule(gpu, owner)
    elif gpu.sees_capture():
        raise CaptureError(f"{name} names no stream, so it would have to wait for the whole device")
    else:
        gpu.synchronize()


def _interface(gpu: Gpu, owner: object, interface: dict[str, Any], name: str) -> Borrowed:
    if interface.get("mask") is not None:
        raise TypeError(f"{name} is a masked array, which is not supported")
    pointer, read_only = interface["data"]
    shape, dtype = tuple(interface["shape"]), np.dtype(interface["typestr"])
    array = gpu.wrap(pointer, shape, dtype, interface.get("strides"), owner)
    _check_device(gpu, array.data.device_id, name)
    if cuda_stream := interface.get("stream"):
        return Borrowed(array, gpu.foreign_stream(cuda_stream), read_only=read_only)
    _await_producer(gpu, owner, interface.get("version", 0), name)
    return Borrowed(array, unordered=True, read_only=read_only)


def _is_writable(capsule: object) -> bool:
    """Read the DLPack flags, which CuPy ignores. As in NumPy, no flags means read-only."""
    if not _capsule_is(capsule, b"dltensor_versioned"):
        return False
    flags = ctypes.c_uint64.from_address(_capsule_pointer(capsule, b"dltensor_versioned") + 24)
    return not flags.value & 0b11  # read-only, or a copy


def _dlpack(gpu: Gpu, owner: Any, name: str) -> Borrowed:
    kind, index = owner.__dlpack_device__()
    if kind not in DLPACK_CUDA_DEVICES:
        raise TypeError(f"{name} is on neither the CPU nor a CUDA device (DLPack type {int(kind)})")
    _check_device(gpu, index, name)
    capsule = _ordered_capsule(gpu, owner)
    read_only = not _is_writable(capsule)
    # DLPack orders only the owner's earlier work, so the draw must finish before it returns.
    return Borrowed(gpu.from_dlpack(capsule), unordered=True, read_only=read_only)


def borrow(gpu: Gpu, owner: Any, name: str) -> Borrowed:
    if isinstance(owner, gpu.array_type):
        borrowed = Borrowed(owner)
    elif tensors.is_tensor(owner):
        borrowed = _tensor(gpu, owner)
    elif (interface := getattr(owner, "__cuda_array_interface__", None)) is not None:
        borrowed = _interface(gpu, owner, interface, name)
    else:
        borrowed = _dlpack(gpu, owner, name)
    array = borrowed.array
    _check_device(gpu, array.data.device_id, name)
    if array.size and not array.data.mem.ptr:
        raise ValueError(f"{name} has no memory for its elements: its address is null")
    unit = array.itemsize // 2 if array.dtype.kind == "c" else array.itemsize
    if math.gcd(array.data.ptr, *array.strides) % unit:
        raise ValueError(f"{name} has elements at addresses that are not a multiple of their size")
    return borrowed
