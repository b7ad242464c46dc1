"""The module that stands in for `cupy`."""

import contextlib
import ctypes
import struct
from types import SimpleNamespace

import numpy as np

from tests.standin import compiler, memory, streams
from tests.standin.arrays import add, array, from_dlpack, matmul, ndarray, zeros

__all__ = [
    "RawKernel",
    "add",
    "array",
    "asarray",
    "cuda",
    "empty",
    "from_dlpack",
    "matmul",
    "zeros",
]
__version__ = "stand-in"

asarray = array
empty = ndarray


class Launches:
    """What tests may see and set."""

    names = []  # noqa: RUF012
    sources = {}  # noqa: RUF012
    last_blocks = None


@contextlib.contextmanager
def only_last_blocks(count):
    """Let kernels launched within run only their last blocks, so that a huge fill is quick."""
    Launches.last_blocks = count
    try:
        yield
    finally:
        Launches.last_blocks = None


def _packed(argument):
    if isinstance(argument, ndarray):
        return struct.pack("Q", argument.data.ptr)
    if type(argument) in (int, float):
        return struct.pack("q" if type(argument) is int else "d", argument)
    if isinstance(argument, np.generic):
        return argument.tobytes()
    raise TypeError(f"Unsupported type {type(argument)}")


class Function:
    def __init__(self, code, name):
        self._run, self._name = compiler.load(code, name), name
        self._device = streams.current_device()

    def __call__(self, grid, block, args, shared_mem=0, stream=None):
        (blocks,), (threads,) = grid, block
        assert 0 < blocks < 2**31 and not shared_mem
        if streams.current_device() != self._device:
            raise streams.CUDARuntimeError(400, "the kernel was loaded on another device")
        arguments = list(map(_packed, args))
        assert sum(map(len, arguments)) <= 4096
        first = max(blocks - (Launches.last_blocks or blocks), 0)

        def run():
            for argument in arguments:
                memory.check_pointers(argument, self._device)
            self._run(arguments, blocks, threads, first)

        Launches.names.append(self._name)
        streams.queue_of((stream or streams.get_current_stream()).ptr).push(run)


class RawKernel:
    def __init__(self, code, name, options=()):
        self.code, self.name = code, name
        Launches.sources[code] = name

    @property
    def kernel(self):
        return Function(self.code, self.name)

    def __call__(self, grid, block, args, **kwargs):
        self.kernel(grid, block, args, **kwargs)


def get_default_memory_pool():
    def free_all_blocks():
        memory.Usage.peak = memory.Usage.now

    return SimpleNamespace(free_all_blocks=free_all_blocks, total_bytes=lambda: memory.Usage.peak)


def _memcpy_async(dst, src, size, kind, stream):
    assert kind == runtime.memcpyDeviceToHost
    assert memory.device_of(src) == memory.device_of(src + size) == streams.current_device()
    streams.queue_of(stream).push(lambda: ctypes.memmove(dst, src, size))


runtime = SimpleNamespace(
    CUDARuntimeError=streams.CUDARuntimeError,
    deviceSynchronize=streams.synchronize,
    getDevice=streams.current_device,
    getDeviceCount=lambda: streams.DEVICES,
    getDeviceProperties=lambda device: {
        "name": b"stand-in",
        "major": 9,
        "minor": 0,
        "totalGlobalMem": memory.Usage.capacity,
        "multiProcessorCount": 2,
    },
    memcpyAsync=_memcpy_async,
    memcpyDeviceToHost=2,
    memoryTypeHost=1,
    pointerGetAttributes=lambda ptr: SimpleNamespace(type=int(memory.is_pinned(ptr))),
    streamIsCapturing=streams.is_capturing,
    streamWaitEvent=streams.wait_event,
)

cuda = SimpleNamespace(
    Device=streams.Device,
    Event=streams.Event,
    MemoryPointer=memory.MemoryPointer,
    Stream=streams.Stream,
    UnownedMemory=memory.UnownedMemory,
    alloc_pinned_memory=memory.alloc_pinned_memory,
    get_current_stream=streams.get_current_stream,
    nvrtc=SimpleNamespace(getVersion=lambda: (13, 0)),
    runtime=runtime,
)
