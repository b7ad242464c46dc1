"""The commonest draws on a GPU, in one launch."""

from typing import Any

import numpy as np

from gpugauss._backends.cuda import driver
from gpugauss._backends.cuda.backend import CudaBackend
from gpugauss._backends.cuda.graphs import torch_is_capturing, torch_stream
from gpugauss._backends.cuda.launch import BLOCK
from gpugauss._distributions.base import Distribution, Factory
from gpugauss._draw.draw import Drawer
from gpugauss._draw.quick import MOST_SAMPLES, Writer, are_ints, numbers, request
from gpugauss._util import dynamo, tensors
from gpugauss._util.dtypes import AnyArray

_ARGUMENT = np.dtype([("bytes", "V192")])  # The driver reads only as much as the kernel takes.
_idle: list[tuple[Any, Any, bytearray, tuple[Any]]] = []  # what _new_scratch has made


def _new_scratch() -> tuple[Any, Any, bytearray, tuple[Any]]:
    """Return what is slow to make: a call and its cell for the capture mode, and an argument."""
    memory = bytearray(_ARGUMENT.itemsize)
    view = np.frombuffer(memory, _ARGUMENT)[0]
    return driver.mode_exchanger(), driver.relaxed_cell(), memory, (view,)


class QuickCudaDrawer(Drawer):
    __slots__ = ()
    backend: CudaBackend

    def draw(
        self,
        make: Factory,
        given: tuple[Any, ...],
        size: Any,
        dtype: object,
        out: AnyArray,
        options: tuple[object, ...] = (),
    ) -> Any:
        if dynamo.is_active():
            return dynamo.outside(self.draw, make, given, size, dtype, out, options)
        gpu, cuda_stream, count, in_place = self.backend.gpu, None, 0, False
        is_capturing = gpu.handle_is_capturing
        try:
            is_elsewhere = gpu.forked or gpu.current_device() != gpu.index
            if is_elsewhere or is_capturing(gpu.current_stream().ptr) or torch_is_capturing():
                pass
            elif out is None:
                if type(size) is int or (type(size) is tuple and are_ints(map(type, size))):
                    distribution, shape, count = request(make, size, dtype, *options)
            elif size is dtype is None:
                if type(out) is gpu.array_type:
                    memory = out.data
                    if out.flags.c_contiguous and memory.device_id == gpu.index:
                        address = memory.ptr
                        distribution, _, count = request(make, out.size, out.dtype, *options)
                elif tensors.is_plainly_writable(out, gpu.index):
                    cuda_stream = gpu.foreign_stream(torch_stream(gpu.index))
                    is_capturing(cuda_stream.ptr)  # It raises if a capture holds this one up.
                    address = out.data_ptr()
                    distribution, _, count = request(make, out.numel(), out.dtype, *options)
                if count and (not address or address % distribution.dtype.itemsize):
                    count = 0
        except (TypeError, ValueError, RuntimeError):
            pass
        parameters: tuple[float, ...] | None = distribution.defaults if count else None
        if count and given:
            in_place = given[0] is out is not None
            parameters = numbers(distribution, given, in_place, self.backend)
        if parameters is None:
            return self.draw_any(make, given, size, dtype, out, options)
        if in_place:
            parameters = address, parameters[1]

        try:
            exchange, mode, argument, views = scratch = _idle.pop()
        except IndexError:
            exchange, mode, argument, views = scratch = _new_scratch()
        if out is None:
            exchange(mode)
            try:
                out = gpu.empty(shape, distribution.dtype)
            finally:
                exchange(mode)
            address = out.data.ptr
        # Planning may compile, and fail. It goes first, so that there is nothing to give back.
        plan, (_, method, drawn) = self.backend.launcher.plan, self.cursor.place
        odd = drawn & 1 if method is distribution.method else 0
        launch = plan(distribution, count, odd, address & 15, in_place)
        pcg, first = self.cursor.take(distribution.method, count)
        if first & 1 != odd:  # Another thread has drawn meanwhile.
            launch = plan(distribution, count, first & 1, address & 15, in_place)
        kernel, grid, form, head, _ = launch
        form.pack_into(argument, 0, head, pcg.packed, first, address, *parameters)
        if cuda_stream is not None:
            tensors.mark_written(out)
        kernel(grid, BLOCK, views, 0, cuda_stream)
        _idle.append(scratch)
        return out


def writer(
    backend: CudaBackend, distribution: Distribution, parameters: tuple[float, ...], in_place: bool
) -> tuple[Writer | None, int]:
    """Return what fills a tensor's memory, if anything can now, and the most values for that."""
    gpu = backend.gpu
    if gpu.forked or gpu.current_device() != gpu.index:
        return None, 0
    cuda_stream = gpu.foreign_stream(torch_stream(gpu.index))
    if gpu.is_capturing(cuda_stream) is not False:
        return None, 0

    def write(address: int, state: bytes, first: int, count: int) -> None:
        launch = backend.launcher.plan(distribution, count, first & 1, address & 15, in_place)
        given = (address, *parameters[1:]) if in_place else parameters
        argument = launch.form.pack(launch.head, state, first, address, *given)
        launch.kernel(launch.grid, BLOCK, (np.void(argument),), 0, cuda_stream)

    return write, MOST_SAMPLES
