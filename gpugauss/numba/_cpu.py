"""Streams in `numba.njit` functions."""

import functools
import operator
from typing import Any

from llvmlite import binding
from numba import types
from numba.core import cgutils
from numba.extending import (
    NativeValue,
    intrinsic,
    models,
    overload,
    overload_method,
    register_jitable,
    register_model,
    typeof_impl,
    unbox,
)

from gpugauss._backends.cpu.compiled import native
from gpugauss._backends.cpu.compiled.source import machine, single
from gpugauss._backends.cpu.compiled.source.lanes import I64
from gpugauss._backends.cpu.compiled.source.machine import ADDRESS
from gpugauss._sequence import pcg
from gpugauss.numba import _methods
from gpugauss.thread_streams import Streams

binding.add_symbol(single.PREPARE_SYMBOL, native.function("single.prepare").address)


class StreamsType(types.Type):  # type: ignore[misc]
    """Stream 0's PCG state, then the address of the table of jumps."""


class StreamType(types.Type):  # type: ignore[misc]
    """Reference-counted memory, so that a stream can be stored and returned like any object."""

    mutable = True  # A parallel loop must not share one between its threads.


# Numba's cache is keyed on argument types, so the version in these names makes users' functions
# compile again after an upgrade.
STREAMS = StreamsType(f"gpugauss.Streams[{native.VERSION}]")
STREAM = StreamType(f"gpugauss.Stream[{native.VERSION}]")
_FIELDS = types.UniTuple(types.uint64, 5)
_jitable = register_jitable(fastmath=False, forceinline=True)


@register_model(StreamsType)
class _StreamsModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, [(f"field{i}", types.uint64) for i in range(len(_FIELDS))])


@register_model(StreamType)
class _StreamModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        members = [("counted", types.MemInfoPointer(types.int64)), ("fields", ADDRESS)]
        super().__init__(manager, kind, members)


@typeof_impl.register(Streams)
def _type_of(_: Streams[Any], context: Any) -> Any:
    _methods.require_argument(context)
    return STREAMS


del Streams._numba_type_


def _fields(streams: Streams[Any], version: str | None = None) -> tuple[int, ...]:
    """Cached code calls this by name, with the version of gpugauss that it was compiled for."""
    if version != native.VERSION:  # The streams came from `objmode`, not from an argument.
        raise RuntimeError(
            "this function was cached with another version of gpugauss; clear Numba's cache by "
            "deleting its .nbi and .nbc files, in __pycache__ or NUMBA_CACHE_DIR"
        )
    root = streams._root.read()
    halves = (*divmod(root.state, 1 << 64)[::-1], *divmod(root.increment, 1 << 64)[::-1])
    return *halves, pcg.stream_jumps().ctypes.data


@unbox(StreamsType)
def _unbox(kind: Any, streams: Any, c: Any) -> Any:
    builder, api = c.builder, c.pyapi
    function = api.unserialize(api.serialize_object(_fields))
    version = api.unserialize(api.serialize_object(native.VERSION))
    listed = api.call_function_objargs(function, [streams, version])
    api.decref(function)
    api.decref(version)
    value = cgutils.create_struct_proxy(kind)(c.context, builder)
    with builder.if_then(cgutils.is_not_null(builder, listed)):
        for place in range(len(_FIELDS)):
            value[place] = api.long_as_ulonglong(api.tuple_getitem(listed, place))
        api.decref(listed)
    return NativeValue(value._getvalue(), api.c_api_error())


@machine.inline(ADDRESS, STREAMS)
def _root(builder: Any, streams: Any) -> Any:
    return builder.bitcast(cgutils.alloca_once_value(builder, streams), I64.as_pointer())


@machine.inline(types.int64, STREAMS)
def _jumps(builder: Any, streams: Any) -> Any:
    return builder.extract_value(streams, 4)


@machine.inline(ADDRESS, STREAM)
def _memory(builder: Any, stream: Any) -> Any:
    return builder.extract_value(stream, 1)


@intrinsic
def _new(_: object) -> tuple[Any, Any]:
    def emit(context: Any, builder: Any, *_: object) -> Any:
        stream = cgutils.create_struct_proxy(STREAM)(context, builder)
        stream.counted = counted = context.nrt.meminfo_alloc(builder, I64(8 * single.FIELDS))
        stream.fields = builder.bitcast(
            context.nrt.meminfo_data(builder, counted), I64.as_pointer()
        )
        return stream._getvalue()

    return STREAM(), emit


def _index(streams: Any, index: Any) -> Any:
    def start(streams: Any, index: Any) -> Any:
        stream = _new()
        single.start(_memory(stream), _root(streams), _jumps(streams), index)
        return stream

    return start if streams == STREAMS and isinstance(index, types.Integer) else None


overload(operator.getitem, target="cpu")(_index)
overload_method(StreamsType, "generator", target="cpu")(_index)


def _draw(kind: _methods.Kind) -> Any:
    draw = getattr(single, "_".join(kind))
    return _jitable(lambda stream: draw(_memory(stream)))


_overload = functools.partial(
    overload_method,
    StreamType,
    jit_options={"fastmath": False, "forceinline": True},
    prefer_literal=True,
)
_methods.register(_overload, _jitable, {kind: _draw(kind) for kind in _methods.KINDS})
