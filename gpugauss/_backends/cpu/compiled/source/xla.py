"""The function that XLA calls on a CPU. It hands each row of a batch to the usual loops.

It reads the structs of xla/ffi/api/c_api.h as 64-bit words. XLA only appends to those, and refuses
a handler whose version of the interface it no longer supports.
"""

from typing import Any

from llvmlite import ir
from numba import uint64
from numba.core import cgutils
from numba.extending import register_jitable

from gpugauss._backends.cpu.compiled import recipes, xla
from gpugauss._backends.cpu.compiled.recipes import MAX_PLANES
from gpugauss._backends.cpu.compiled.source import machine, runs
from gpugauss._backends.cpu.compiled.source.lanes import F32, F64, I64
from gpugauss._backends.cpu.compiled.source.machine import ADDRESS, INTEGER, Code, copy, moved

_EXTENSION, _ARGUMENT_COUNT, _ARGUMENTS, _RESULTS = 1, 7, 9, 14  # in XLA_FFI_CallFrame
_DATA, _RANK, _DIMENSIONS = 3, 4, 5  # in XLA_FFI_Buffer
_KIND, _METADATA, _ASKS_FOR_METADATA = 1, 3, 1  # in XLA_FFI_Metadata_Extension
_VERSION, _TRAITS = 3, 4  # in XLA_FFI_Metadata
_VERSION_0_1 = 1 << 32
_HUGE_PAGE, _MADV_HUGEPAGE = 2 << 20, 14
_SEED_BYTES = 32
_PLAN_WORDS = 160  # enough for two bounds of 32 axes

_call_chunks = machine.caller(*runs.FIRST_ARGUMENTS, *[ADDRESS] * (1 + MAX_PLANES))
_call_interval, _call_madvise = machine.caller(ADDRESS), machine.caller(*[INTEGER] * 3)
_room_for_numbers, _room_for_plan = machine.stack(9), machine.stack(_PLAN_WORDS)


@machine.inline(ADDRESS, INTEGER)
def _at(builder: Any, address: Any) -> Any:
    return builder.inttoptr(address, I64.as_pointer())


@machine.inline(INTEGER, ADDRESS, INTEGER)
def _as_float64(builder: Any, address: Any, size: Any) -> Any:
    """Return the bits of the float64 that equals the float of this size."""
    bits = cgutils.alloca_once(builder, I64)
    with builder.if_else(builder.icmp_unsigned("==", size, I64(4))) as (single, double):
        with single:
            value = builder.load(builder.bitcast(address, F32.as_pointer()))
            builder.store(builder.bitcast(builder.fpext(value, F64), I64), bits)
        with double:
            builder.store(builder.load(address), bits)
    return builder.load(bits)


@register_jitable
def _elements(buffer: Any, start: int, stop: int) -> int:
    count = 1
    for axis in range(start, stop):
        count *= _at(buffer[_DIMENSIONS])[axis]
    return count


@register_jitable
def _row_of(bound: Any, row: int, batch_axes: int, axes: int, size: int) -> tuple[Any, int]:
    """Return a bound's values for one row, and their number."""
    count = _elements(bound, bound[_RANK] - (axes - batch_axes), bound[_RANK])
    return moved(_at(bound[_DATA]), (bound[_RANK] == axes) * row * count * size), count


@register_jitable
def _prefer_huge_pages(madvise: int, start: int, size: int) -> None:
    """XLA's large buffers are fresh, and faulting in small pages takes longer than the draw."""
    if madvise and size >= 2 * _HUGE_PAGE:
        skipped = -start % _HUGE_PAGE
        _call_madvise(madvise, start + skipped, (size - skipped) & -_HUGE_PAGE, _MADV_HUGEPAGE)


def _handle(frame: Any, context: Any) -> None:
    """The arguments are the seeds, and for a truncated draw two bounds and a plan of chunks."""
    if frame[_EXTENSION] and _at(frame[_EXTENSION])[_KIND] & 0xFFFFFFFF == _ASKS_FOR_METADATA:
        metadata = _at(_at(frame[_EXTENSION])[_METADATA])
        metadata[_VERSION], metadata[_TRAITS] = _VERSION_0_1, metadata[_TRAITS] >> 32 << 32
        return
    fill, recipe, given = context[xla.FILL], _at(context[xla.RECIPE]), _at(context[xla.GIVEN])
    arguments, out = _at(frame[_ARGUMENTS]), _at(_at(frame[_RESULTS])[0])
    seeds, one_run, first = _at(arguments[0]), _at(context[xla.ONE_RUN]), uint64(0)
    batch_axes, axes = seeds[_RANK] - 1, out[_RANK]
    count = _elements(out, batch_axes, axes) * context[xla.PARTS]
    row_bytes, rows = count * recipe[recipes.SIZE], _elements(seeds, 0, batch_axes)
    _prefer_huge_pages(context[xla.MADVISE], out[_DATA], rows * row_bytes)
    if frame[_ARGUMENT_COUNT] == 1:
        for row in range(rows):
            to, seed = _at(out[_DATA] + row * row_bytes), _at(seeds[_DATA] + row * _SEED_BYTES)
            runs.call(fill, to, seed, first, count, given, recipe, one_run, given)
        return

    layouts, numbers, plan = _at(arguments[3]), _room_for_numbers(), _room_for_plan()
    plan[0], plan[1] = fill, context[xla.STEP]
    copy(moved(plan, 16), _at(layouts[_DATA]), _elements(layouts, 0, 1))
    transform, words = context[xla.TRANSFORM], _at(context[xla.WORDS])
    size = max(recipe[recipes.SIZE], 4)  # of a parameter
    loc, scale = given, moved(given, size)
    for row in range(rows):
        to, seed = _at(out[_DATA] + row * row_bytes), _at(seeds[_DATA] + row * _SEED_BYTES)
        low, lows = _row_of(_at(arguments[1]), row, batch_axes, axes, size)
        high, highs = _row_of(_at(arguments[2]), row, batch_axes, axes, size)
        if lows * highs == 1:  # The faster loop serves all but tails and narrow intervals.
            for place, value in enumerate((loc, scale, low, high)):
                numbers[place] = _as_float64(value, size)
            _call_interval(context[xla.INTERVAL], numbers)
            if not numbers[8]:
                runs.call(fill, to, seed, first, count, numbers, recipe, one_run, given)
                continue
        _call_chunks(transform, to, seed, first, count, given, words, plan, loc, scale, low, high)


def handle() -> Code:
    return machine.compiled(_handle, (ADDRESS, ADDRESS))


def entry(name: str) -> Code:
    """Return a function that passes XLA's frame to `handle`, with a context that it keeps.

    A call with a null frame stores the context. XLA gives only a frame, and the second argument is
    then not read. Each `name` loads a copy with its own context.
    """

    def emit(builder: Any, frame: Any, given: Any) -> None:
        kept = cgutils.add_global_variable(builder.module, given.type, name)
        kept.initializer = given.type(None)
        with builder.if_else(cgutils.is_null(builder, frame)) as (from_python, from_xla):
            with from_python:
                builder.store(given, kept)
            with from_xla:
                context = builder.load(kept)
                kind = ir.FunctionType(cgutils.voidptr_t, [frame.type, given.type]).as_pointer()
                builder.call(builder.inttoptr(builder.load(context), kind), [frame, context])

    return machine.emitted(emit, (ADDRESS, ADDRESS))
