"""As much of PyTorch's CUDA side as gpugauss touches, over the stand-in's memory and streams."""

import contextlib
from types import SimpleNamespace

from tests.standin import arrays, streams

strided = "torch.strided"
_state = SimpleNamespace(stream=streams.Stream.null, grad=True)


class dtype:
    __module__ = "torch"

    def __init__(self, name):
        self.name = name

    def __str__(self):
        return f"torch.{self.name}"


float32, bfloat16 = dtype("float32"), dtype("bfloat16")


class Tensor:
    layout, is_cuda, requires_grad, _version = strided, True, False, 0

    def __init__(self, array):
        self._array = array
        self.shape, self.dtype = array.shape, dtype(array.dtype.name)
        self.device = SimpleNamespace(type="cuda", index=array.data.device_id)

    def data_ptr(self):
        return self._array.data.ptr

    def stride(self):
        return tuple(stride // self._array.itemsize for stride in self._array.strides)

    def is_conj(self):
        return False

    is_neg = is_conj

    def t(self):
        return Tensor(self._array.T)

    def requires_grad_(self):
        self.requires_grad = True
        return self

    def fill_(self, value):
        with _state.stream:
            self._array[...] = value
        return self

    def tolist(self):
        with _state.stream:
            return self._array.get().astype(float).tolist()


def empty(shape, dtype=float32, device="cuda"):
    with streams.Device(int(device[5:] or 0)):
        return Tensor(arrays.ndarray(shape, dtype.name))


def is_grad_enabled():
    return _state.grad


@contextlib.contextmanager
def _setting(name, value):
    before = getattr(_state, name)
    setattr(_state, name, value)
    try:
        yield
    finally:
        setattr(_state, name, before)


def no_grad():
    return _setting("grad", False)


class CUDAGraph:
    def replay(self):
        self.graph.launch(_state.stream)


@contextlib.contextmanager
def _graph(graph):
    streams.synchronize()
    side = streams.Stream(non_blocking=True)
    with _setting("stream", side):
        side.begin_capture(mode=0)
        try:
            yield
        finally:
            graph.graph = side.end_capture()


def _current_stream(device=None):
    handle = _state.stream.ptr
    return SimpleNamespace(cuda_stream=handle, __cuda_stream__=lambda: (0, handle))


def _increment_version(tensor):
    tensor._version += 1


autograd = SimpleNamespace(graph=SimpleNamespace(increment_version=_increment_version))
cuda = SimpleNamespace(
    CUDAGraph=CUDAGraph,
    Stream=lambda: streams.Stream(non_blocking=True),
    current_stream=_current_stream,
    empty_cache=lambda: None,
    graph=_graph,
    is_current_stream_capturing=lambda: streams.queue_of(_state.stream.ptr).capture is not None,
    is_initialized=lambda: True,
    stream=lambda stream: _setting("stream", stream),
    synchronize=streams.synchronize,
)
