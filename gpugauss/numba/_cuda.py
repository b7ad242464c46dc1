"""Streams in the kernels of numba-cuda, which are linked with kernels/numba.cuh."""

import collections
import functools
import operator
from collections.abc import Iterator
from typing import Any, ClassVar

from llvmlite import ir
from numba import cuda
from numba.cuda import cgutils, extending, types
from numba.cuda.extending import core_models
from numba.cuda.typing.templates import AttributeTemplate, bound_function

from gpugauss._backends.cuda import abi, source
from gpugauss.numba import _lifetimes, _methods
from gpugauss.thread_streams import KernelStreams, Streams

_WORDS = abi.STREAMS.size // 8
_RNG_WORDS = 10  # room for a gpugauss::Rng
_SOURCE = f"""{source.inlined("numba.cuh")}
using namespace gpugauss;
{abi.assertions(abi.STREAMS)}
static_assert(sizeof(Rng) <= 8 * {_RNG_WORDS});
"""
_LINKED = cuda.CUSource(_SOURCE, name="gpugauss.cu")
_POINTER = types.CPointer(types.uint64)


class StreamsType(types.BaseTuple):  # type: ignore[misc]
    """The kernels' Streams, as a tuple, which is the only struct that Numba passes by value."""

    # Numba looks here for the type of a tuple's item at a constant index.
    types: ClassVar[Any] = collections.defaultdict(lambda: STREAM)

    def __len__(self) -> int:
        return _WORDS

    def __iter__(self) -> Iterator[Any]:
        return iter([cuda.types.uint64] * _WORDS)


class StreamType(types.Type):  # type: ignore[misc]
    """The address of a gpugauss::Rng in the stack frame of the function that created it."""


STREAMS: Any = StreamsType("gpugauss.KernelStreams")
STREAM: Any = StreamType(_lifetimes.STREAM_NAME)
extending.register_model(StreamsType)(core_models.TupleModel)


@extending.register_model(StreamType)
class _StreamModel(core_models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, ir.IntType(64).as_pointer())


@extending.typeof_impl.register(Streams)
def _type_of(streams: Streams[Any], context: Any) -> Any:
    _methods.require_argument(context)
    if not isinstance(streams, KernelStreams):
        raise TypeError("these streams are on the CPU; a kernel needs streams from a GPU generator")
    return STREAMS


def _foreign(name: str, signature: Any) -> Any:
    return cuda.declare_device(f"gpugauss_{name}", signature, link=_LINKED, abi="c")


_start = _foreign("start", types.int32(_POINTER, _POINTER, types.uint64))


@extending.intrinsic
def _address(_: object, stream: Any) -> tuple[Any, Any]:
    return _POINTER(stream), lambda context, builder, signature, values: values[0]


@extending.intrinsic
def _copy(_: object, streams: Any) -> tuple[Any, Any]:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        copy = cgutils.alloca_once_value(builder, values[0])
        return builder.bitcast(copy, ir.IntType(64).as_pointer())

    return _POINTER(streams), emit


def _started(stream: Any, streams: Any, index: Any) -> None:
    _start(_address(stream), _copy(streams), index)


@extending.type_callable(operator.getitem)
def _type_index(_: object) -> Any:
    def typed(streams: Any, index: Any) -> Any:
        return STREAM if streams == STREAMS and isinstance(index, types.Integer) else None

    return typed


@extending.lower_builtin(operator.getitem, StreamsType, types.Integer)
def _index(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    stream = cgutils.alloca_once(builder, ir.IntType(64), _RNG_WORDS)
    context.compile_internal(
        builder, _started, types.void(STREAM, *signature.args), [stream, *values]
    )
    return stream


@extending.lower_builtin("static_getitem", StreamsType, types.IntegerLiteral)
def _constant_index(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    index = ir.IntType(64)(values[1] % 2**64)
    return _index(context, builder, STREAM(STREAMS, types.uint64), [values[0], index])


@extending.infer_getattr
class _StreamsAttributes(AttributeTemplate):  # type: ignore[misc]
    key = StreamsType

    @bound_function("gpugauss.generator")
    def resolve_generator(self, streams: Any, arguments: Any, keywords: Any) -> Any:
        return STREAM(types.uint64)


extending.lower_builtin("gpugauss.generator", StreamsType, types.Integer)(_index)


def _draw(kind: _methods.Kind) -> Any:
    draw = _foreign("_".join(kind), getattr(types, kind[1])(_POINTER))
    return extending.register_jitable(lambda stream: draw(_address(stream)))


_overload = functools.partial(extending.overload_method, StreamType, prefer_literal=True)
_methods.register(
    _overload, extending.register_jitable, {kind: _draw(kind) for kind in _methods.KINDS}
)
