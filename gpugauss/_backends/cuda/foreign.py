"""Viewing other libraries' GPU arrays as CuPy arrays, along with their owner's CUDA stream."""

import math
from typing import Any

import numpy as np

from gpugauss._backends.cuda.gpu import Gpu
from gpugauss._backends.cuda.graphs import CaptureError, torch_stream
from gpugauss._backends.protocol import DLPACK_CUDA_DEVICES, Borrowed
from gpugauss._util import dlpack, dtypes, tensors

_LEGACY_STREAM = 1  # DLPack and the CUDA array interface call the null stream 1.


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
    return dlpack.export(owner, stream=cuda_stream or _LEGACY_STREAM)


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
    if not dtype.isnative:
        raise TypeError(f"{name} is big-endian ({dtype.str}), and the GPU is little-endian")
    why = dlpack.READ_ONLY if read_only else ""
    array = gpu.wrap(pointer, shape, dtype, interface.get("strides"), owner)
    _check_device(gpu, array.data.device_id, name)
    if cuda_stream := interface.get("stream"):
        return Borrowed(array, gpu.foreign_stream(cuda_stream), why_not_writable=why)
    _await_producer(gpu, owner, interface.get("version", 0), name)
    return Borrowed(array, unordered=True, why_not_writable=why)


def _dlpack(gpu: Gpu, owner: Any, name: str) -> Borrowed:
    kind, index = owner.__dlpack_device__()
    if kind not in DLPACK_CUDA_DEVICES:
        raise TypeError(f"{name} is on neither the CPU nor a CUDA device (DLPack type {int(kind)})")
    _check_device(gpu, index, name)
    capsule = _ordered_capsule(gpu, owner)
    why = dlpack.why_not_writable(capsule)
    # DLPack orders only the owner's earlier work, so the draw must finish before it returns.
    return Borrowed(gpu.from_dlpack(capsule), unordered=True, why_not_writable=why)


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
