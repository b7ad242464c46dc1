"""As much of cupy.ndarray as the product and its examples use."""

import math
import types

import numpy as np

from tests.standin import memory, streams


def _host_view(pointer, shape, dtype, strides):
    interface = {"version": 3, "data": (pointer, False), "shape": shape, "strides": strides}
    interface["typestr"] = f"|V{dtype.itemsize}"
    return np.asarray(types.SimpleNamespace(__array_interface__=interface)).view(dtype)


def queued(work, *arrays):
    """Queue work(*host views) as CuPy would a kernel of its own."""
    device = streams.current_device()
    views = [array.host if isinstance(array, ndarray) else array for array in arrays]
    addresses = [array.data.ptr for array in arrays if isinstance(array, ndarray)]

    def run():
        memory.check_pointers(np.array(addresses, np.uint64).tobytes(), device)
        with np.errstate(all="ignore"):
            work(*views)

    streams.current_queue().push(run)


class ndarray:
    def __init__(self, shape, dtype=float, memptr=None, strides=None):
        shape, dtype = (shape,) if isinstance(shape, int) else tuple(shape), np.dtype(dtype)
        self.data = memptr or memory.MemoryPointer(
            memory.Memory(math.prod(shape) * dtype.itemsize), 0
        )
        self.host = _host_view(self.data.ptr, shape, dtype, strides)  # for the stand-in alone

    def _view(self, host):
        offset = host.ctypes.data - self.data.mem.ptr
        return ndarray(
            host.shape, host.dtype, memory.MemoryPointer(self.data.mem, offset), host.strides
        )

    def __getattr__(self, name):
        if name in ("shape", "dtype", "strides", "size", "ndim", "itemsize", "nbytes"):
            return getattr(self.host, name)
        if name in ("real", "imag", "T"):
            return self._view(getattr(self.host, name))
        raise AttributeError(name)

    @property
    def flags(self):
        return types.SimpleNamespace(c_contiguous=self.host.flags.c_contiguous)

    @property
    def __cuda_array_interface__(self):
        return self.host.__array_interface__ | {"stream": streams.get_current_stream().ptr or 1}

    def __len__(self):
        return len(self.host)

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def __getitem__(self, key):
        key = key if isinstance(key, tuple) else (key,)
        return self._view(self.host[key if ... in key else (*key, ...)])

    def __setitem__(self, key, value):
        assert not isinstance(value, np.ndarray)
        queued(lambda to, source: np.copyto(to, source, "unsafe"), self[key], value)

    def __iadd__(self, other):
        return add(self, other, out=self)

    def __float__(self):
        return float(self.get())

    def view(self, dtype):
        return self._view(self.host.view(dtype))

    def reshape(self, *shape):
        return self._view(self.host.reshape(*shape, copy=False))

    def copy(self):
        copy = ndarray(self.shape, self.dtype)
        copy[...] = self
        return copy

    def get(self):
        result = np.empty(self.shape, self.dtype)
        with streams.Device(self.data.device_id):
            queued(np.copyto, result, self)
            streams.current_queue().drain()
        return result


def array(obj, dtype=None, *, order="K", blocking=False):
    if streams.current_queue().capture:
        raise RuntimeError("the current stream is capturing, so H2D transfers are disallowed")
    source = np.asarray(obj, dtype)
    result = ndarray(source.shape, source.dtype)
    # CuPy stages pageable memory at once, but reads pinned memory when the copy runs.
    queued(np.copyto, result, source if memory.is_pinned(source.ctypes.data) else source.copy())
    if blocking:
        streams.current_queue().drain()
    return result


def zeros(shape, dtype=float):
    result = ndarray(shape, dtype)
    result[...] = 0
    return result


def add(x, y, out):
    queued(np.add, x, y, out)
    return out


def matmul(x, y):
    if streams.current_queue().capture:
        raise NotImplementedError(
            "calling cuBLAS API during stream capture is currently unsupported"
        )
    out = ndarray((x.shape[0], y.shape[1]), x.dtype)
    queued(np.matmul, x, y, out)
    return out


def from_dlpack(capsule):
    """Take a capsule that NumPy made over the stand-in's memory."""
    producer = types.SimpleNamespace(
        __dlpack__=lambda **_: capsule, __dlpack_device__=lambda: (1, 0)
    )
    host = np.from_dlpack(producer)
    pointer = memory.MemoryPointer(memory.UnownedMemory(host.ctypes.data, 0, host), 0)
    return ndarray(host.shape, host.dtype, pointer, host.strides)
