"""Filling arrays on one GPU."""

import contextlib
import functools
import math
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gpugauss._backends import second_pass
from gpugauss._backends.cuda import abi, driver, foreign, gather, motion, passes, product, variants
from gpugauss._backends.cuda.gpu import Gpu, Kernel
from gpugauss._backends.cuda.graphs import OUTSIDE, CaptureError, torch_is_capturing, torch_stream
from gpugauss._backends.cuda.launch import Launcher
from gpugauss._backends.cuda.tables import box_muller_table
from gpugauss._backends.cuda.transfer import Transfer
from gpugauss._backends.increment import Increment
from gpugauss._backends.job import Job
from gpugauss._backends.protocol import Backend, Borrowed, Writer
from gpugauss._distributions.base import Distribution
from gpugauss._distributions.moments import Moments
from gpugauss._sequence import pcg
from gpugauss._sequence.cursor import Root
from gpugauss._sequence.span import Picks
from gpugauss._util import dtypes
from gpugauss._util.blocks import Blocks, block_of
from gpugauss._util.dtypes import FLOAT64, AnyArray, Dtype, HostArray, Shape

FORKED = (
    "CUDA was started before this process was forked, and does not survive a fork;"
    " start workers with the method 'spawn', or use device='cpu'"
)

_are_floats = frozenset((float,)).issuperset
UPLOAD_ELEMENTS = 1 << 21  # Larger parameters from the host go to the device in blocks.


class CudaBackend(Backend):
    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu
        self.name, self.index = f"cuda:{gpu.index}", gpu.index
        self._idle_modes: list[Any] = []  # reusable capture-mode cells, which are slow to create
        self.array_type = gpu.array_type
        self._kept: list[object] = []
        self.move_kernel = functools.cache(self._compile_move)
        # CuPy loads a kernel for the first copy of each layout.
        self._require_copyable = functools.lru_cache(maxsize=1024)(
            lambda *_: gpu.require_loadable()
        )
        with gpu.entered():
            advance = self.move_kernel(abi.ADVANCE)  # Checks that NVRTC works with this driver.
            self._box_muller = self._constant(box_muller_table())
            self.launcher = Launcher(gpu, self._tables(pcg.word_jumps()), advance)
        self.stream_tables = functools.cache(lambda: self._tables(pcg.stream_jumps()))
        self._transfer = Transfer(gpu, self.fill)

    def _compile_move(self, action: abi.Struct) -> Kernel:
        return self.gpu.compile(variants.single_thread_kernel(action), "gpugauss_move")

    def _constant(self, table: HostArray) -> int:
        """Upload a table that every CUDA stream can read from now on, and return its address."""
        # Use a separate CUDA stream, since the current one may be capturing.
        with self.gpu.entered(), self.keep(self.gpu.new_stream()):
            return int(self.keep(self.gpu.upload(table, wait=True)).data.ptr)

    def _tables(self, jumps: HostArray) -> bytes:
        return abi.TABLES.pack(
            multiplier=pcg.MULTIPLIER, jumps=self._constant(jumps), box_muller=self._box_muller
        )

    def keep(self, resource: Any) -> Any:
        """Keep an object alive until the process exits.

        We cannot tell when a graph is destroyed.
        """
        self._kept.append(resource)
        return resource

    def _entered(self) -> contextlib.AbstractContextManager[None]:
        if self.gpu.forked:
            raise RuntimeError(FORKED)
        return self.gpu.entered()

    def session(
        self, out: Borrowed | None = None, inputs: Sequence[Borrowed] = ()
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

    def require_no_capture(self, refusal: str) -> None:
        if self.gpu.sees_capture():
            raise CaptureError(refusal)

    def current_order(self) -> object:
        return self.gpu.identity(self.gpu.current_stream())

    def borrow(self, array: object, name: str) -> Borrowed:
        if type(array) is self.array_type:  # This makes no CUDA call.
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
        """Allocate a temporary. The caller cannot keep it alive for a graph, so this does."""
        array = self.empty(shape, dtype)
        is_captured = self.gpu.is_capturing(self.gpu.current_stream())
        return self.keep(array) if is_captured and not self._is_in_torch_graph() else array

    def copy(self, array: AnyArray) -> AnyArray:
        if isinstance(array, np.ndarray):
            return array.copy()
        self._require_copyable(array.dtype, array.shape, array.strides)
        copy = self.scratch(array.shape, array.dtype)
        copy[...] = array
        return copy

    def to_host(self, array: AnyArray) -> HostArray:
        if isinstance(array, np.ndarray):
            return array
        with self.gpu.entered():
            return self.gpu.download(array)

    def from_host(self, array: HostArray) -> AnyArray:
        return self.gpu.upload(array)

    def kernel_argument(self, root: Root) -> bytes:
        is_known = root.memory is None
        start, stored = (root.read().packed, 0) if is_known else (b"", root.memory.data.ptr)
        return abi.STREAMS.pack(pcg=start, stored=stored, tables=self.stream_tables())

    def wait(self) -> None:
        with self.gpu.entered():
            self.gpu.synchronize()

    def writer(
        self, distribution: Distribution, numbers: tuple[float, ...], in_place: bool
    ) -> Writer:
        return self.launcher.writer(distribution, numbers, in_place)

    def writer_target(
        self, out: AnyArray, shape: Shape, dtype: Dtype
    ) -> tuple[AnyArray, Any, Any] | None:
        gpu = self.gpu
        try:  # This inlines `sees_capture`, to save calls.
            if gpu.forked or gpu.current_device() != gpu.index:
                return None
            cuda_stream = gpu.current_stream()
            if gpu.handle_is_capturing(cuda_stream.ptr):
                return None
            if "torch" in sys.modules and torch_is_capturing():
                return None
        except RuntimeError:
            return None
        if out is not None:
            address = (memory := out.data).ptr
            is_here = address and memory.device_id == gpu.index
            is_dense = out.flags.c_contiguous and not address % dtype.itemsize
            return (out, address, cuda_stream) if is_here and is_dense else None
        try:
            exchange, mode = idle = self._idle_modes.pop()
        except IndexError:
            exchange, mode = idle = driver.mode_exchanger(), driver.relaxed_cell()
        exchange(mode)
        try:
            out = gpu.empty(shape, dtype)
        finally:
            exchange(mode)
        self._idle_modes.append(idle)
        return out, out.data.ptr, cuda_stream

    def tensor_stream(self) -> Any:
        gpu = self.gpu
        if gpu.forked or gpu.current_device() != gpu.index:
            return False
        cuda_stream, ours = gpu.foreign_stream(torch_stream(gpu.index)), gpu.current_stream()
        is_free = gpu.is_capturing(cuda_stream) is False
        if is_free and ours.ptr != cuda_stream.ptr:
            is_free = gpu.is_capturing(ours) is False
        return cuda_stream if is_free else False

    def fill(self, job: Job, out: AnyArray) -> None:
        if isinstance(out, np.ndarray):
            self._transfer.fill(job, out)
        elif isinstance(job.span.origin, Picks):
            gather.launch(self.launcher, job, job.span.origin, out)
        elif isinstance(name := job.distribution.transform.cuda, str):
            self.require_no_capture(passes.BY_NAME[name].capture_refusal)
            if name == "product" and isinstance(moments := job.parameters[0], Moments):
                product.fill(self, self.launcher, job, moments, out)
                return
            finish = functools.partial(passes.BY_NAME[name].run, self.launcher)
            second_pass.fill(self, job, out, finish)
        elif job.distribution.event_shape or _are_floats(map(type, job.parameters)):
            self.launcher.launch(job, out)
        else:
            self._fill_with_arrays(job, out)

    def fill_increment(self, increment: Increment, out: AnyArray) -> None:
        made = self.empty(out.shape, out.dtype) if isinstance(out, np.ndarray) else out
        motion.launch(self.launcher, self.stream_tables(), increment, made)
        if made is not out:
            out[...] = self.gpu.download(made)

    def _fill_with_arrays(self, job: Job, out: AnyArray) -> None:
        sizes = [p.size for p in job.parameters if isinstance(p, np.ndarray)]
        if not sizes:
            self.launcher.launch(job, out, has_arrays=True)
            return
        exact, working = job.distribution.exact, job.distribution.working
        is_large = max(sizes) > UPLOAD_ELEMENTS

        def uploaded(name: str, parameter: Any) -> Any:
            if not isinstance(parameter, np.ndarray):
                return parameter
            copy = parameter.astype(FLOAT64 if name in exact else working, order="C")
            return self.gpu.upload(copy, wait=is_large)  # Waiting bounds the pinned memory in use.

        for index in Blocks(job.shape, UPLOAD_ELEMENTS if is_large else math.prod(job.shape)):
            part = job.part(index)
            parameters = tuple(map(uploaded, job.distribution.names, part.parameters))
            self.launcher.launch(part._replace(parameters=parameters), block_of(out, index), True)
