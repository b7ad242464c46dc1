"""The interface to Numba: CPU features, raw memory access, and compiling to an object file."""

import inspect
import types as python_types
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numba
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from gpugauss._backends.cpu.compiled import native
from gpugauss._backends.cpu.compiled.source import entries
from gpugauss._backends.cpu.compiled.source.lanes import I32, I64

TARGET = native.Target(*cpu_target.target_context.codegen().magic_tuple()[1:])
FEATURES = frozenset(name[1:] for name in TARGET.features.split(",") if name.startswith("+"))
ADDRESS, INTEGER = types.CPointer(types.int64), types.int64


class Code(NamedTuple):
    object_file: bytes
    # False if it needs Numba's runtime, as it does under settings such as NUMBA_BOUNDSCHECK.
    is_self_contained: bool


def _module_of(emit: Callable[..., None], arguments: Sequence[Any]) -> Any:
    kinds = [I64.as_pointer() if kind == ADDRESS else I64 for kind in arguments]
    signature = ir.FunctionType(cgutils.voidptr_t, kinds)
    function = ir.Function(module := ir.Module(), signature, native.FROM_C)
    builder = ir.IRBuilder(function.append_basic_block())
    emit(builder, *function.args)
    builder.ret(cgutils.voidptr_t(None))
    return binding.parse_assembly(str(module))


def _finished(module: Any, arguments: Sequence[Any], level: int) -> Code:
    """Add the Python entry point to a module, drop unused code, and emit an object file."""
    are_addresses = [argument == ADDRESS for argument in arguments]
    module.link_in(binding.parse_assembly(entries.from_python(are_addresses)))
    for symbol in *module.functions, *module.global_variables:
        if not (symbol.is_declaration or symbol.name in (native.FROM_C, native.FROM_PYTHON)):
            symbol.linkage = "internal"
    target = native.target_machine(*TARGET)
    module.triple, module.data_layout = target.triple, str(target.target_data)
    builder = binding.create_pass_builder(target, binding.create_pipeline_tuning_options(level))
    passes = builder.getModulePassManager()
    passes.add_global_dead_code_eliminate_pass()
    passes.run(module, builder)
    needed = {s.name for s in (*module.functions, *module.global_variables) if s.is_declaration}
    needed -= {*native.PYTHON_FUNCTIONS, native.LONG_TYPE}
    return Code(target.emit_object(module), all(name.startswith("llvm.") for name in needed))


def compiled(template: Any, arguments: Sequence[Any], **names: object) -> Code:
    """Compile a copy of `template` that has `names` as additional globals.

    Its arguments are addresses and 64-bit integers. It must not raise, or allocate an array.
    """
    function = python_types.FunctionType(template.__code__, template.__globals__ | names)
    in_c = numba.cfunc(types.none(*arguments), error_model="numpy")(function)

    # The cfunc wrapper would report errors through Numba's runtime, so call the function that it
    # wraps. That function takes pointers for its result and an exception first, and returns a
    # status.
    def call(builder: Any, *values: Any) -> None:
        given = [cgutils.alloca_once(builder, cgutils.voidptr_t) for _ in range(2)] + list(values)
        kind = ir.FunctionType(I32, [value.type for value in given])
        name = in_c.native_name.removeprefix("cfunc.")
        builder.call(ir.Function(builder.module, kind, name), given)

    module = _module_of(call, arguments)
    module.link_in(binding.parse_assembly(in_c.inspect_llvm()))
    return _finished(module, arguments, level=0)  # Numba has optimised it.


def emitted(emit: Callable[..., None], arguments: Sequence[Any]) -> Code:
    """Compile the function whose body emit(builder, *values) writes."""
    return _finished(_module_of(emit, arguments), arguments, level=3)


def inline(result: Any, *arguments: Any) -> Callable[[Callable[..., Any]], Any]:
    """Turn emit(builder, *values) into a function of these types, for compiled code to call."""

    def wrap(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, _: object, values: Any) -> Any:
            return emit(builder, *values) or context.get_dummy_value()

        def typed(*_: object) -> tuple[Any, Any]:
            return result(*arguments), generate

        typed.__name__ = emit.__name__
        typed.__signature__ = inspect.signature(emit)  # type: ignore[attr-defined]
        return intrinsic(typed)

    return wrap


def caller(*arguments: Any) -> Any:
    """Return the function that calls a `native.Function`, given its address and its arguments."""

    @intrinsic
    def call(_: object, at: Any, *given: Any) -> tuple[Any, Any]:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            unpacked = cgutils.unpack_tuple(builder, values[1])
            kind = ir.FunctionType(cgutils.voidptr_t, [value.type for value in unpacked])
            builder.call(builder.inttoptr(values[0], kind.as_pointer()), unpacked)
            return context.get_dummy_value()

        return types.none(INTEGER, types.StarArgTuple.from_types(arguments)), generate

    return call


@inline(types.boolean, ADDRESS)
def is_null(builder: Any, address: Any) -> Any:
    return cgutils.is_null(builder, address)


def reader(kind: Any, element: Any) -> Any:
    """Return the function that reads an array's item, given its Numba type and its LLVM type."""

    def read(builder: Any, address: Any, index: Any) -> Any:
        return builder.load(builder.gep(builder.bitcast(address, element.as_pointer()), [index]))

    return inline(kind, ADDRESS, INTEGER)(read)


@inline(INTEGER, ADDRESS)
def as_integer(builder: Any, address: Any) -> Any:
    return builder.ptrtoint(address, I64)


def room(builder: Any, count: int) -> Any:
    """Allocate 64-bit integers on the stack, aligned so that no vector spans two cache lines."""
    address = cgutils.alloca_once(builder, I64, size=count)
    address.align = 64
    return address


def stack(count: int) -> Any:
    """Return a function that allocates `count` 64-bit integers on its caller's stack."""
    return inline(ADDRESS)(lambda builder: room(builder, count))


@inline(ADDRESS, ADDRESS, types.int64)
def moved(builder: Any, address: Any, distance: Any) -> Any:
    """Return `address` plus `distance` bytes."""
    place = builder.gep(builder.bitcast(address, cgutils.voidptr_t), [distance])
    return builder.bitcast(place, address.type)


@inline(types.none, ADDRESS, ADDRESS, types.int64)
def copy(builder: Any, to: Any, start: Any, size: Any) -> None:
    with builder.if_else(builder.icmp_unsigned("==", size, I64(4))) as (single, other):
        with single:  # A constant size avoids a call to memcpy.
            cgutils.raw_memcpy(builder, to, start, I64(4), 1)
        with other:
            cgutils.raw_memcpy(builder, to, start, size, 1)
