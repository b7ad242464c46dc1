"""As much of PyTorch's CUDA side as gpugauss touches, over CuPy's memory and streams."""

import contextlib
from types import SimpleNamespace

import cupy

strided = "torch.strided"
_state = SimpleNamespace(stream=cupy.cuda.Stream.null, grad=True, graph=None)


class dtype:
    __module__, is_complex = "torch", False

    def __init__(self, name):
        self.name = name

    def __str__(self):
        return f"torch.{self.name}"


float32, bfloat16, uint8 = dtype("float32"), dtype("bfloat16"), dtype("uint8")
float64, int64, bool = dtype("float64"), dtype("int64"), dtype("bool")


class Storage:
    def __init__(self, array, device):
        self._memory, self.device = array.data.mem, device
        self._size = array.nbytes

    def data_ptr(self):
        return self._memory.ptr if self._size else 0

    def nbytes(self):
        return self._size

    def resize_(self, size):
        self._size = size


class Tensor:
    layout, is_cuda, is_nested, requires_grad, _version = strided, True, False, False, 0

    def __init__(self, array, kind, storage=None):
        self._array, self.shape, self.dtype = array, array.shape, kind
        self.itemsize, self.nbytes = array.itemsize, array.nbytes
        self.device = SimpleNamespace(type="cuda", index=array.data.device_id)
        self._storage = storage or Storage(array, self.device)

    def untyped_storage(self):
        return self._storage

    def data_ptr(self):
        return self._storage.data_ptr()

    def numel(self):
        return self._array.size

    def get_device(self):
        return self.device.index

    def stride(self):
        return tuple(stride // self.itemsize for stride in self._array.strides)

    def is_contiguous(self):
        return self._array.flags.c_contiguous

    def is_conj(self):
        return False

    is_neg = is_conj

    is_complex, is_cpu, is_meta = is_conj, False, False

    def detach(self):
        return self

    def t(self):
        return Tensor(self._array.T, self.dtype, self._storage)

    def requires_grad_(self):
        self.requires_grad = True
        return self

    def fill_(self, value):
        with _state.stream:
            self._array[...] = value
        return self

    def tolist(self):
        with _state.stream:
            values = self._array.get()
        return (values if values.dtype.kind == "i" else values.astype(float)).tolist()


def empty(shape, dtype=float32, device="cuda"):
    with cupy.cuda.Device(int(device[5:] or 0)):
        array = cupy.empty(shape, dtype.name)
    if _state.graph:  # A graph holds the memory that was taken during its capture.
        _state.graph.memory.append(array)
    return Tensor(array, dtype)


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
    def __init__(self):
        self.memory = []

    def replay(self):
        self.graph.launch(_state.stream)


@contextlib.contextmanager
def _graph(graph):
    cupy.cuda.runtime.deviceSynchronize()
    side = cupy.cuda.Stream(non_blocking=True)
    with _setting("stream", side), _setting("graph", graph):
        side.begin_capture(cupy.cuda.runtime.streamCaptureModeGlobal)
        try:
            yield
        finally:
            graph.graph = side.end_capture()


def _current_stream(device=None):
    handle = _state.stream.ptr
    return SimpleNamespace(cuda_stream=handle, __cuda_stream__=lambda: (0, handle))


def _increment_version(tensors):
    for tensor in tensors if isinstance(tensors, list | tuple) else [tensors]:
        tensor._version += 1


_C = SimpleNamespace(_cuda_getCurrentRawStream=lambda device: _state.stream.ptr)
_C._is_tracing = _C._len_torch_function_stack = _C._len_torch_dispatch_stack = lambda: 0
_C._dynamo = SimpleNamespace(eval_frame=SimpleNamespace(get_eval_frame_callback=lambda: None))
_guards = SimpleNamespace(CompileContext=SimpleNamespace(try_get=lambda: None))
autograd = SimpleNamespace(graph=SimpleNamespace(increment_version=_increment_version))
autograd.forward_ad = SimpleNamespace(_current_level=-1)
cuda = SimpleNamespace(
    CUDAGraph=CUDAGraph,
    Stream=lambda: cupy.cuda.Stream(non_blocking=True),
    current_stream=_current_stream,
    empty_cache=lambda: None,
    graph=_graph,
    is_current_stream_capturing=lambda: _state.graph is not None,
    is_initialized=lambda: True,
    stream=lambda stream: _setting("stream", stream),
    synchronize=cupy.cuda.runtime.deviceSynchronize,
)
