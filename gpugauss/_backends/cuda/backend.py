"""Filling arrays on one GPU."""

import contextlib
import functools
import math
import struct
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gpugauss._backends import matmul
from gpugauss._backends.cuda import foreign, variants
from gpugauss._backends.cuda.gpu import Gpu, Kernel
from gpugauss._backends.cuda.graphs import OUTSIDE, CaptureError, torch_is_capturing, torch_stream
from gpugauss._backends.cuda.launch import Launcher
from gpugauss._backends.cuda.tables import box_muller_table
from gpugauss._backends.cuda.transfer import Transfer
from gpugauss._backends.job import Blocks, Job, block_of
from gpugauss._backends.protocol import Borrowed
from gpugauss._sequence import pcg
from gpugauss._util import dtypes
from gpugauss._util.dtypes import FLOAT64, AnyArray, Dtype, HostArray, Shape

FORKED = (
    "CUDA was started before this process was forked, and does not survive a fork;"
    " start workers with the method 'spawn', or use device='cpu'"
)

_FLOAT = frozenset((float,))
UPLOAD_ELEMENTS = 1 << 21  # Larger parameters from the host go to the device in blocks.


class CudaBackend:
    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu
        self.name = f"cuda:{gpu.index}"
        self.array_type = gpu.array_type
        self._kept: list[object] = []
        self.move_kernel = functools.cache(self._compile_move)
        # CuPy loads a kernel for the first copy of each layout.
        self._admit_copy = functools.lru_cache(maxsize=1024)(lambda *_: gpu.admit_load())
        with gpu.entered():
            self.move_kernel("Advance")  # Shows that NVRTC works, and suits the driver.
            self._box_muller = self._constant(box_muller_table())
            self.launcher = Launcher(gpu, self._tables(pcg.word_jumps()))
        self.stream_tables = functools.cache(lambda: self._tables(pcg.stream_jumps()))
        self._transfer = Transfer(gpu, self.fill)

    def _compile_move(self, action: str) -> Kernel:
        return self.gpu.compile(variants.single_thread_kernel(action), "gpugauss_move")

    def _constant(self, table: HostArray) -> int:
        """Return the address of a copy that every CUDA stream can read from now on."""
        # On a CUDA stream of its own, since the current one may be capturing.
        with self.gpu.entered(), self.keep(self.gpu.new_stream()):
            return int(self.keep(self.gpu.upload(table, wait=True)).data.ptr)

    def _tables(self, jumps: HostArray) -> bytes:
        return struct.pack("3Q", pcg.MULTIPLIER, self._constant(jumps), self._box_muller)

    def keep(self, resource: Any) -> Any:
        """Hold something for the life of the process. Nothing tells us when a graph is gone."""
        self._kept.append(resource)
        return resource

    def _entered(self) -> contextlib.AbstractContextManager[None]:
        if self.gpu.forked:
            raise RuntimeError(FORKED)
        return self.gpu.entered()

    def session(
        self, out: Borrowed | None, inputs: Sequence[Borrowed]
    ) -> contextlib.AbstractContextManager[None]:
        for item in (*inputs, out):
            if item and (item.cuda_stream or item.unordered):
                return self._ordered(out, inputs)
        return self._entered()

    @contextlib.contextmanager
    def _ordered(self, out: Borrowed | None, inputs: Sequence[Borrowed]) -> Iterator[None]:
        gpu = self.gpu
        with contextlib.ExitStack() as stack:
            stack.enter_context(self._entered())
            cuda_stream = outer = gpu.current_stream()
            if out and out.cuda_stream and out.cuda_stream.ptr != outer.ptr:
                cuda_stream = stack.enter_context(out.cuda_stream)
            on_device = (item for item in inputs if not isinstance(item.array, np.ndarray))
            others = {
                other.ptr: other for other in (item.cuda_stream or outer for item in on_device)
            }
            others.pop(cuda_stream.ptr, None)
            unordered = any(item.unordered for item in (*inputs, out) if item)
            if others or unordered or cuda_stream is not outer:
                if gpu.is_capturing(cuda_stream):
                    others, unordered = {}, False  # A graph cannot wait for work outside it.
                elif any(
                    gpu.is_capturing(q) is not False for q in (cuda_stream, outer, *others.values())
                ):
                    raise CaptureError(f"{OUTSIDE}; draws in a graph also need capturable=True")
            for other in others.values():
                gpu.order(other, cuda_stream)
            yield
            for other in others.values():
                gpu.order(cuda_stream, other)
            if unordered:
                cuda_stream.synchronize()

    def admit(self, refusal: str | None) -> bool:
        capturing = self.gpu.is_capturing(self.gpu.current_stream())
        if capturing is False and not torch_is_capturing():
            return False
        if refusal or not capturing:
            raise CaptureError(refusal or OUTSIDE)
        return True

    def borrow(self, array: object, name: str) -> Borrowed:
        if type(array) is self.array_type:  # CUDA is not called.
            return foreign.borrow(self.gpu, array, name)
        with self._entered():
            return foreign.borrow(self.gpu, array, name)

    def _is_in_torch_graph(self) -> bool:
        return (
            torch_is_capturing() and torch_stream(self.gpu.index) == self.gpu.current_stream().ptr
        )

    def empty(self, shape: Shape, dtype: Dtype) -> AnyArray:
        dtypes.check_addressable(shape, dtype)
        if not self._is_in_torch_graph():
            return self.gpu.empty(shape, dtype)
        # PyTorch holds what it allocates in a capture for as long as the graph lives.
        torch, size = sys.modules["torch"], math.prod(shape) * dtype.itemsize
        owner = torch.empty((size,), dtype=torch.uint8, device=self.name)
        return self.gpu.wrap(owner.data_ptr(), shape, dtype, None, owner, self.gpu.index)

    def scratch(self, shape: Shape, dtype: Dtype) -> AnyArray:
        """Return memory that the caller never sees, and so cannot hold for a graph."""
        array = self.empty(shape, dtype)
        return self.keep(array) if self.admit(None) and not self._is_in_torch_graph() else array

    def copy(self, array: AnyArray) -> AnyArray:
        if isinstance(array, np.ndarray):
            return array.copy()
        self._admit_copy(array.dtype, array.shape, array.strides)
        copy = self.scratch(array.shape, array.dtype)
        copy[...] = array
        return copy

    def to_host(self, array: AnyArray) -> HostArray:
        if isinstance(array, np.ndarray):
            return array
        with self.gpu.entered():
            return self.gpu.download(array)

    def wait(self) -> None:
        with self.gpu.entered():
            self.gpu.synchronize()

    def fill(self, job: Job, out: AnyArray) -> None:
        if isinstance(out, np.ndarray):
            self._transfer.fill(job, out)
        elif job.recipe.uses_matmul:
            self.admit("a covariance this large needs cuBLAS, which CuPy cannot capture")
            matmul.fill(self, job, out)
        elif job.recipe.dimension or _FLOAT.issuperset(map(type, job.parameters)):
            self.launcher.launch(job, out)
        else:
            self._fill_with_arrays(job, out)

    def _fill_with_arrays(self, job: Job, out: AnyArray) -> None:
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
            return self.gpu.upload(copy, wait=is_large)  # Waiting bounds the pinned memory in use.

        for index in Blocks(job.shape, UPLOAD_ELEMENTS if is_large else math.prod(job.shape)):
            part = job.part(index)
            parameters = tuple(map(uploaded, law.names, part.parameters))
            self.launcher.launch(part._replace(parameters=parameters), block_of(out, index), True)

    def mix(self, z: AnyArray, mixing: Any, out: AnyArray) -> None:
        self.gpu.mix(z, self.launcher.on_device(mixing.factor), self.gpu.upload(mixing.mean), out)
