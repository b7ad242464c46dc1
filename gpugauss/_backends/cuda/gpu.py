"""The only module that calls CuPy. Work goes to CuPy's current stream, on the current device."""

import functools
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from gpugauss._backends.cuda import selection
from gpugauss._backends.cuda.graphs import CaptureError, torch_is_capturing
from gpugauss._util.dtypes import AnyArray, Dtype, HostArray, Shape

CudaStream = Any
Kernel = Callable[..., None]  # of a grid, a block and the arguments

# Without this option the compiler could fuse a multiply-add in one loop but not in another, even
# inside CUDA's log1p and erfc. A value must not depend on the loop that computed it.
COMPILE_OPTIONS = ("--fmad=false",)

OUT_OF_MEMORY = 2  # cudaErrorMemoryAllocation
NO_DEVICE = 100  # cudaErrorNoDevice
INITIALIZATION_ERROR = 3  # cudaErrorInitializationError, as after a fork
_CAPTURE_IMPLICIT = 906  # cudaErrorStreamCaptureImplicit
_PER_THREAD = 2  # cudaStreamPerThread
_WAIT_EXTERNAL = 1  # cudaEventWaitExternal
_LOADS_IN_CAPTURE = 12030  # the first driver that can load a kernel during a capture


class _Handle:
    """Wraps a raw cudaStream_t in the `__cuda_stream__` protocol, which CuPy accepts."""

    def __init__(self, pointer: int) -> None:
        self._pointer = pointer

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self._pointer


class Cuda:
    """CuPy, and the information that it gives about the machine."""

    def __init__(self) -> None:
        import cupy

        self._cupy = cupy
        self._runtime = cupy.cuda.runtime
        self.version: str = cupy.__version__
        self.current_device: Callable[[], int] = self._runtime.getDevice
        self.device_count: Callable[[], int] = self._runtime.getDeviceCount

    def default_device(self) -> int:
        return selection.default_device(self._runtime)

    def capability(self, index: int) -> tuple[int, int]:
        properties = self._runtime.getDeviceProperties(index)
        return properties["major"], properties["minor"]


class Gpu(Cuda):
    """One device."""

    def __init__(self, index: int) -> None:
        super().__init__()
        self.index = index
        self.forked = False  # whether this process is a child of the one that started CUDA
        self.array_type: Any = self._cupy.ndarray
        self.empty: Callable[[Shape, Dtype], AnyArray] = self._cupy.ndarray
        self.zeros: Callable[[Shape, Dtype], AnyArray] = self._cupy.zeros
        self.current_stream: Callable[[], CudaStream] = functools.partial(
            self._cupy.cuda.get_current_stream, index
        )
        self.handle_is_capturing: Callable[[int], bool] = self._runtime.streamIsCapturing
        self.foreign_stream = functools.lru_cache(maxsize=64)(self._wrap_stream)

    def entered(self) -> selection.Entered:
        """Return the context for anything that may allocate, wait or load a kernel."""
        return selection.Entered(self._runtime, self.index)

    def describe(self) -> dict[str, str]:
        properties = self._runtime.getDeviceProperties(self.index)
        return {
            "name": properties["name"].decode(),
            "compute capability": "{major}.{minor}".format_map(properties),
            "memory": f"{properties['totalGlobalMem'] / 2**30:.1f} GiB",
            "CuPy": self.version,
            "NVRTC": "{}.{}".format(*self._cupy.cuda.nvrtc.getVersion()),
        }

    def require_loadable(self) -> None:
        if self._runtime.driverGetVersion() < _LOADS_IN_CAPTURE and self.sees_capture():
            raise CaptureError(
                "it needs a new kernel, which a driver before CUDA 12.3 cannot load now;"
                " make the same call once before the capture"
            )

    def compile(self, source: str, name: str) -> Kernel:
        """Return the loaded function itself, which skips RawKernel's look-up on every launch."""
        with self.entered():
            self.require_loadable()
            kernel: Kernel = self._cupy.RawKernel(source, name, COMPILE_OPTIONS).kernel
        return kernel

    # Memory

    def upload(self, host: HostArray, wait: bool = False) -> AnyArray:
        """Copy to the device. Unless `wait` is true, `host` must not be modified afterwards."""
        return self._cupy.array(host, order="C", blocking=wait)

    def download(self, array: AnyArray) -> HostArray:
        return array.get()  # type: ignore[no-any-return]

    def wrap(
        self,
        pointer: int,
        shape: Shape,
        dtype: Dtype,
        strides: Shape | None,
        owner: object,
        device: int = -1,
    ) -> AnyArray:
        """View memory that `owner` keeps alive. CUDA is asked for its device if none is given."""
        cuda = self._cupy.cuda
        memory = cuda.UnownedMemory(pointer, 0, owner, device if pointer else self.index)
        return self._cupy.ndarray(shape, dtype, cuda.MemoryPointer(memory, 0), strides)

    def from_dlpack(self, capsule: object) -> AnyArray:
        return self._cupy.from_dlpack(capsule)

    def pinned(self, size: int) -> HostArray:
        return np.frombuffer(self._cupy.cuda.alloc_pinned_memory(size), np.uint8, size)

    def is_pinned(self, address: int) -> bool:
        return bool(
            self._runtime.pointerGetAttributes(address).type == self._runtime.memoryTypeHost
        )

    def copy_to_host(self, array: AnyArray, host: HostArray) -> None:
        """Copy between contiguous arrays, and wait."""
        cuda_stream, runtime = self.current_stream(), self._runtime
        try:
            runtime.memcpyAsync(
                host.ctypes.data,
                array.data.ptr,
                host.nbytes,
                runtime.memcpyDeviceToHost,
                cuda_stream.ptr,
            )
        finally:  # An interrupt must not leave the copy running.
            cuda_stream.synchronize()

    def add(self, x: AnyArray, y: AnyArray, out: AnyArray) -> None:
        """Write x + y to `out`, rounded once if it is narrower. This may overwrite `x`."""
        if out.dtype == x.dtype:
            self._cupy.add(x, y, out=out)
        else:
            x += y
            out[...] = x

    # CUDA streams

    def identity(self, cuda_stream: CudaStream) -> tuple[int, int]:
        """Return a unique key for a CUDA stream. Per-thread default streams share one handle."""
        return cuda_stream.ptr, threading.get_ident() if cuda_stream.ptr == _PER_THREAD else 0

    def new_stream(self) -> CudaStream:
        return self._cupy.cuda.Stream(non_blocking=True)

    def _wrap_stream(self, pointer: int) -> CudaStream:
        return self._cupy.cuda.Stream.from_external(_Handle(pointer))

    def is_capturing(self, cuda_stream: CudaStream) -> bool | None:
        """Return whether a CUDA stream is capturing.

        Return None for the null stream if it would implicitly wait for a CUDA stream that is
        capturing.
        """
        try:
            return self.handle_is_capturing(cuda_stream.ptr)
        except self._runtime.CUDARuntimeError as error:
            if error.status == _CAPTURE_IMPLICIT:
                return None
            raise

    def sees_capture(self) -> bool:
        """Return whether CuPy's or PyTorch's current stream is in a capture or blocked by one."""
        return self.is_capturing(self.current_stream()) is not False or torch_is_capturing()

    def new_event(self) -> Any:
        return self._cupy.cuda.Event(disable_timing=True)

    def order(self, first: CudaStream, then: CudaStream) -> None:
        then.wait_event(first.record(self.new_event()))

    def wait_in_graph(self, cuda_stream: CudaStream, event: Any) -> None:
        """Make each replay of the graph being captured wait for the event's latest record."""
        self._runtime.streamWaitEvent(cuda_stream.ptr, event.ptr, _WAIT_EXTERNAL)

    def synchronize(self) -> None:
        """Wait for the whole device. This invalidates any open capture, whatever its mode."""
        self._runtime.deviceSynchronize()
