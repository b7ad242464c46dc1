"""Filling arrays on one GPU."""

import contextlib
import functools
import math
import struct
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gpugauss import dtypes, lcg, product
from gpugauss.backend import NO_SESSION, Borrowed
from gpugauss.cuda import foreign, variants
from gpugauss.cuda.gpu import Gpu, Kernel
from gpugauss.cuda.launch import Launcher
from gpugauss.cuda.tables import box_muller_table
from gpugauss.cuda.transfer import Transfer
from gpugauss.dtypes import FLOAT64, Array, Dtype, HostArray, Shape
from gpugauss.job import Blocks, Job, block_of
from gpugauss.recipes import Recipe
from gpugauss.stream import Stream

FORKED = (
    "CUDA was started before this process was forked, and does not survive a fork;"
    " start workers with the method 'spawn', or use device='cpu'"
)
_OUTSIDE = "it would run on a stream outside the graph, once and not on each replay"

_FLOAT = frozenset((float,))
_QUICK_SAMPLES = 1 << 32
UPLOAD_ELEMENTS = 1 << 21  # Larger parameters from the host go to the device in blocks.


def _refuse(reason: str) -> RuntimeError:
    return RuntimeError(f"this call is refused during CUDA graph capture: {reason}")


def torch_is_capturing() -> bool:
    """Under torch.cuda.graph, CuPy's current stream reports no capture."""
    torch = sys.modules.get("torch")
    return (
        torch is not None
        and torch.cuda.is_initialized()
        and torch.cuda.is_current_stream_capturing()
    )


class CudaBackend:
    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu
        self.name = f"cuda:{gpu.index}"
        self.array_type = gpu.array_type
        self.forked = False
        self._kept: list[object] = []
        self.move_kernel = functools.cache(self._compile_move)
        with gpu.selected():
            self.move_kernel("Advance")  # Shows that NVRTC works, and suits the driver.
            self._box_muller = self._constant(box_muller_table())
            self.launcher = Launcher(gpu, self._tables(lcg.word_jumps()))
        self.stream_tables = functools.cache(lambda: self._tables(lcg.stream_jumps()))
        self._transfer = Transfer(gpu, self.fill)

    def _compile_move(self, action: str) -> Kernel:
        return self.gpu.compile(variants.single_thread_kernel(action), "gpugauss_move")

    def _constant(self, table: HostArray) -> int:
        """Return the address of a copy that every queue can read from now on."""
        # On a queue of its own, since the current one may be capturing.
        with self.gpu.selected(), self.keep(self.gpu.new_queue()):
            return int(self.keep(self.gpu.upload(table, wait=True)).data.ptr)

    def _tables(self, jumps: HostArray) -> bytes:
        return struct.pack("3Q", lcg.MULTIPLIER, self._constant(jumps), self._box_muller)

    def keep(self, resource: Any) -> Any:
        """Hold something for the life of the process. Nothing tells us when a graph is gone."""
        self._kept.append(resource)
        return resource

    def is_current(self) -> bool:
        if self.forked:
            raise RuntimeError(FORKED)
        return self.gpu.current_device() == self.gpu.index

    def quick_draw(
        self, source: Any, recipe: Recipe, parameters: tuple[Any, ...], shape: Shape
    ) -> Array | None:
        # A small call is bound by Python, so this one skips the job and the choice of a layout.
        gpu, count = self.gpu, math.prod(shape) * recipe.width
        if (
            type(source) is not Stream
            or recipe.dimension
            or count > _QUICK_SAMPLES
            or not self.is_current()
            or gpu.is_capturing(gpu.current_queue()) is not False
            or torch_is_capturing()
        ):
            return None
        out = gpu.empty(shape, recipe.dtype)
        span = source.reserve(recipe.method, count)
        try:
            self.launcher.launch_dense(recipe, span, parameters, count, out.data.ptr)
        except BaseException:
            source.release(span)
            raise
        return out

    def session(
        self, out: Borrowed | None, inputs: Sequence[Borrowed]
    ) -> contextlib.AbstractContextManager[None]:
        for item in (*inputs, out):
            if item and (item.queue or item.unordered):
                return self._ordered(out, inputs)
        return NO_SESSION if self.is_current() else self._ordered(out, inputs)

    @contextlib.contextmanager
    def _ordered(self, out: Borrowed | None, inputs: Sequence[Borrowed]) -> Iterator[None]:
        gpu = self.gpu
        with contextlib.ExitStack() as stack:
            if not self.is_current():
                stack.enter_context(gpu.selected())
            queue = outer = gpu.current_queue()
            if out and out.queue and out.queue.ptr != outer.ptr:
                queue = stack.enter_context(out.queue)
            on_device = (item for item in inputs if not isinstance(item.array, np.ndarray))
            others = {other.ptr: other for other in (item.queue or outer for item in on_device)}
            others.pop(queue.ptr, None)
            unordered = any(item.unordered for item in (*inputs, out) if item)
            if others or unordered or queue is not outer:
                if gpu.is_capturing(queue):
                    others, unordered = {}, False  # A graph cannot wait for work outside it.
                elif any(
                    gpu.is_capturing(q) is not False for q in (queue, outer, *others.values())
                ):
                    raise _refuse(f"{_OUTSIDE}; draws in a graph also need capturable=True")
            for other in others.values():
                gpu.order(other, queue)
            yield
            for other in others.values():
                gpu.order(queue, other)
            if unordered:
                queue.synchronize()

    def admit(self, refusal: str | None) -> bool:
        capturing = self.gpu.is_capturing(self.gpu.current_queue())
        if capturing is False and not torch_is_capturing():
            return False
        if refusal or not capturing:
            raise _refuse(refusal or _OUTSIDE)
        return True

    def borrow(self, array: object, name: str) -> Borrowed:
        self.is_current()
        return foreign.borrow(self.gpu, array, name)

    def empty(self, shape: Shape, dtype: Dtype) -> Array:
        dtypes.check_addressable(shape, dtype)
        return self.gpu.empty(shape, dtype)

    def copy(self, array: Array) -> Array:
        copy = array.copy()
        return self.keep(copy) if self.admit(None) else copy

    def to_host(self, array: Array) -> HostArray:
        if isinstance(array, np.ndarray):
            return array
        with self.gpu.selected():
            return self.gpu.download(array)

    def wait(self) -> None:
        with self.gpu.selected():
            self.gpu.synchronize()

    def fill(self, job: Job, out: Array) -> None:
        if isinstance(out, np.ndarray):
            self._transfer.fill(job, out)
        elif job.recipe.is_product:
            self.admit("a covariance this large needs cuBLAS, which CuPy cannot capture")
            product.fill(self, job, out)
        elif job.recipe.dimension or _FLOAT.issuperset(map(type, job.parameters)):
            self.launcher.launch(job, out)
        else:
            self._fill_with_arrays(job, out)

    def _fill_with_arrays(self, job: Job, out: Array) -> None:
        sizes = [p.size for p in job.parameters if isinstance(p, np.ndarray)]
        if not sizes:
            self.launcher.launch(job, out, has_arrays=True)
            return
        law, working = job.recipe.law, dtypes.working(job.recipe.dtype)
        is_large = max(sizes) > UPLOAD_ELEMENTS

        def uploaded(name: str, parameter: Any) -> Any:
            if not isinstance(parameter, np.ndarray):
                return parameter
            copy = parameter.astype(FLOAT64 if name in law.exact else working, order="C")
            copy += 0.0  # The kernels take -0.0 for a negative scale.
            return self.gpu.upload(copy, wait=is_large)  # Waiting bounds the pinned memory in use.

        for index in Blocks(job.shape, UPLOAD_ELEMENTS if is_large else math.prod(job.shape)):
            part = job.part(index)
            parameters = tuple(map(uploaded, law.names, part.parameters))
            self.launcher.launch(part._replace(parameters=parameters), block_of(out, index), True)

    def mix(self, z: Array, mixing: Any, out: Array) -> None:
        self.gpu.mix(z, self.launcher.on_device(mixing.factor), self.gpu.upload(mixing.mean), out)
