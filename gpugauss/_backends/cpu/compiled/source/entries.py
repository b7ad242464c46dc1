"""The entry point through which Python calls a compiled function. ctypes would add 2 µs a call."""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from gpugauss._backends.cpu.compiled import native
from gpugauss._backends.cpu.compiled.source.lanes import I32, I64

_POINTER = cgutils.voidptr_t
_TYPE_OFFSET = object.__basicsize__ - 8  # An object's header ends with its type.
_BUFFER_WORDS = 10  # the size of a Py_buffer, whose first word is the address


def from_python(are_addresses: Sequence[bool]) -> str:
    """Return the LLVM code of a METH_FASTCALL function that calls `native.FROM_C`."""
    module = ir.Module()
    signature = ir.FunctionType(_POINTER, [_POINTER, _POINTER.as_pointer(), I64])
    entry = ir.Function(module, signature, native.FROM_PYTHON)
    builder, (_, objects, count) = ir.IRBuilder(entry.append_basic_block()), entry.args
    long_type = ir.GlobalVariable(module, _POINTER.pointee, native.LONG_TYPE)

    def call(name: str, result: Any, *given: Any) -> Any:
        kind = ir.FunctionType(result, [value.type for value in given])
        return builder.call(cgutils.get_or_insert_function(module, kind, name), given)

    def fail_unless(condition: Any, is_raised: bool = True) -> None:
        with builder.if_then(builder.not_(condition), likely=False):
            if not is_raised:
                call("PyErr_BadArgument", I32)
            builder.ret(_POINTER(None))

    def integer(given: Any) -> Any:
        return call("PyLong_AsUnsignedLongLongMask", I64, given)

    def address(given: Any) -> Any:
        found = cgutils.alloca_once(builder, I64, size=_BUFFER_WORDS)
        kind = builder.bitcast(builder.gep(given, [I64(_TYPE_OFFSET)]), _POINTER.as_pointer())
        with builder.if_else(builder.icmp_unsigned("==", builder.load(kind), long_type)) as cases:
            with cases[0]:
                builder.store(integer(given), found)
            with cases[1]:  # The caller holds the array, so its memory outlives the buffer.
                status = call("PyObject_GetBuffer", I32, given, found, I32(0))
                fail_unless(builder.icmp_signed("==", status, I32(0)))
                call("PyBuffer_Release", ir.VoidType(), found)
        return builder.inttoptr(builder.load(found), _POINTER)

    fail_unless(builder.icmp_signed("==", count, I64(len(are_addresses))), is_raised=False)
    values = [
        (address if is_address else integer)(builder.load(builder.gep(objects, [I64(place)])))
        for place, is_address in enumerate(are_addresses)
    ]
    fail_unless(cgutils.is_null(builder, call("PyErr_Occurred", _POINTER)))
    thread = call("PyEval_SaveThread", _POINTER)
    call(native.FROM_C, _POINTER, *values)
    call("PyEval_RestoreThread", ir.VoidType(), thread)
    builder.ret(call("PyLong_FromLong", _POINTER, I64(0)))
    return str(module)
