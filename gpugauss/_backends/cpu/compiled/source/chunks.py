"""The loop that transforms samples one chunk at a time, while they are in the L1 cache.

It hands each chunk to a step: a function of the samples, the output, the number of elements, and
the parameters. A step works on whole vectors, so it may write a little past the end.
"""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import register_jitable

from gpugauss._backends.cpu.compiled import recipes
from gpugauss._backends.cpu.compiled.recipes import MAX_PLANES, PLANE_BYTES, SLACK_BYTES
from gpugauss._backends.cpu.compiled.source import loops, machine, runs, transforms
from gpugauss._backends.cpu.compiled.source.lanes import F32, F64, I32, I64, Lanes
from gpugauss._backends.cpu.compiled.source.loops import STEP
from gpugauss._backends.cpu.compiled.source.machine import ADDRESS, INTEGER, Code, copy, moved
from gpugauss._util.dtypes import Dtype

_STEP_ARGUMENTS = ADDRESS, ADDRESS, INTEGER, ADDRESS
_ELEMENTS = {"float32": F32, "float64": F64, "uint64": I64}
_REPEATED_BYTES = 32
_ROWS = 4  # rows of a product computed at once, to hide the latency of their sums

_call_step = machine.caller(*_STEP_ARGUMENTS)
_room_for_chunk = machine.stack(PLANE_BYTES // 8)
_room_for_planes = machine.stack(MAX_PLANES * PLANE_BYTES // 8)
_room_for_lattice = machine.stack(3)


def _broadcaster(size: int) -> Any:
    """Return a function that broadcasts a parameter of `size` bytes per value into its plane."""

    @machine.inline(types.none, ADDRESS, ADDRESS)
    def repeat(builder: Any, to: Any, value: Any) -> None:
        one = Lanes.load(builder, value, I32 if size == 4 else I64, 1)
        one.take([0] * (_REPEATED_BYTES // size)).store(to)

    @register_jitable(error_model="numpy")
    def broadcast(to: Any, values: Any, layout: Any, index: int, count: int) -> None:
        """`layout` has the number of axes, then each one's extent and step, innermost first."""
        width, step, height, row_step = layout[1], layout[2], layout[3], layout[4]
        while count:
            at, rest = values, index
            for axis in range(layout[0]):
                at = moved(at, rest % layout[1 + 2 * axis] * layout[2 + 2 * axis])
                rest //= layout[1 + 2 * axis]
            length = min(width - index % width, count)
            rows = min(height - index // width % height, count // width) if length == width else 1
            row_bytes = length * size
            if step:
                for row in range(rows):
                    copy(moved(to, row * row_bytes), moved(at, row * row_step), row_bytes)
            elif row_bytes <= _REPEATED_BYTES:  # Each row overwrites the excess of the one before.
                for row in range(rows):
                    repeat(moved(to, row * row_bytes), moved(at, row * row_step))
            else:
                for row in range(rows):
                    for done in range(0, row_bytes, _REPEATED_BYTES):
                        repeat(moved(to, row * row_bytes + done), moved(at, row * row_step))
            to = moved(to, rows * row_bytes)
            index, count = index + rows * length, count - rows * length

    return broadcast


_broadcast: Any = None  # Each element size is compiled with its own function.


def _transform(
    out: Any,
    start: Any,
    first: Any,
    count: int,
    given: Any,
    recipe: Any,
    plan: Any,
    a: Any,
    b: Any,
    c: Any,
    d: Any,
) -> None:
    """Fill `out` chunk by chunk.

    `start` is a PCG state if `recipe` is given, and otherwise the samples themselves.

    The step's parameters are the planes of arrays `a` to `d`, or `given` if there are no arrays.
    After its first eight fields, `plan` holds for each array a flag that says whether it is the
    same in every chunk, and then its layout.
    """
    fill, step, chunk, each = plan[0], plan[1], plan[2], plan[3]
    sample_bytes, value_bytes, may_use_out, arrays = plan[4], plan[5], plan[6], plan[7]
    room, values, planes = _room_for_chunk(), _room_for_chunk(), _room_for_planes()
    one_run = _room_for_lattice()
    one_run[0], one_run[1], one_run[2] = 1, 0, recipes.ON_LATTICE
    for at in range(0, count, chunk):
        length, layout = min(chunk, count - at), moved(plan, 8 * 8)
        to = moved(out, at * value_bytes)
        is_direct = (count - at - length) * value_bytes >= SLACK_BYTES
        # Generating the samples directly in the output hides its memory latency.
        samples = to if is_direct and may_use_out else room
        if machine.is_null(recipe):
            copy(samples, moved(start, at * sample_bytes), length * sample_bytes)
        else:
            place = first + types.uint64(at * each)
            runs.call(fill, samples, start, place, length * each, given, recipe, one_run, given)
        for k in range(arrays):
            if at == 0 or not layout[0]:
                plane = moved(planes, k * PLANE_BYTES)
                _broadcast(plane, (a, b, c, d)[k], moved(layout, 8), at, length)
            layout = moved(layout, 16 + 16 * layout[1])
        _call_step(step, samples, to if is_direct else values, length, planes if arrays else given)
        if not is_direct:
            copy(to, values, length * value_bytes)


def transform(size: int) -> Code:
    arguments = *runs.FIRST_ARGUMENTS, *[ADDRESS] * (1 + MAX_PLANES)
    return machine.compiled(_transform, arguments, _broadcast=_broadcaster(size))


def _vectors(builder: Any, count: Any, length: int) -> Any:
    rounded_up = builder.add(count, I64(length - 1))
    return cgutils.for_range(builder, builder.udiv(rounded_up, I64(length)))


def elementwise(name: str, sample_dtype: Dtype, parameter_dtype: Dtype, dtype: Dtype) -> Code:
    """Return the step for a function of `transforms`."""
    function = getattr(transforms, name)

    def emit(builder: Any, samples: Any, out: Any, count: Any, planes: Any) -> None:
        starts = [
            builder.gep(planes, [I64(k * PLANE_BYTES // 8)])
            for k in range(function.__code__.co_argcount - 1)
        ]
        options = {"dtype": dtype.name} if function.__code__.co_kwonlyargcount else {}
        with _vectors(builder, count, STEP) as loop:
            z = Lanes.load(builder, samples, _ELEMENTS[sample_dtype.name], STEP, loop.index)
            element = _ELEMENTS[parameter_dtype.name]
            given = [Lanes.load(builder, plane, element, STEP, loop.index) for plane in starts]
            loops.narrowed(function(z, *given, **options), dtype.name).store(out, loop.index)

    return machine.emitted(emit, _STEP_ARGUMENTS)


def product(width: int, dtype: Dtype) -> Code:
    """Return the step for mean + factor @ z, summed in the reference's order and not fused.

    Its parameters are d and k, then the mean and the factor's k columns, each padded to `width`.
    """
    real = F64 if dtype.name == "float64" else F32

    def emit(builder: Any, samples: Any, out: Any, count: Any, given: Any) -> None:
        d, k = (builder.load(builder.gep(given, [I64(place)])) for place in range(2))
        columns = builder.gep(given, [I64(2)])

        def term(row: Any, j: Any) -> Lanes:
            z = Lanes.load(builder, samples, real, 1, builder.add(builder.mul(row, k), j))
            return Lanes.load(builder, columns, real, width, builder.add(j, I64(1))) * z

        with _vectors(builder, count, _ROWS) as loop:
            rows = [builder.add(builder.mul(loop.index, I64(_ROWS)), I64(i)) for i in range(_ROWS)]
            sums = [cgutils.alloca_once_value(builder, term(row, I64(0)).value) for row in rows]
            with cgutils.for_range(builder, k, start=I64(1)) as inner:
                for row, total in zip(rows, sums, strict=True):
                    so_far = Lanes(builder, builder.load(total))
                    builder.store((so_far + term(row, inner.index)).value, total)
            # Each row overwrites the padding of the previous one.
            for row, total in zip(rows, sums, strict=True):
                x = Lanes(builder, builder.load(total)) + Lanes.load(builder, columns, real, width)
                x = loops.narrowed(x, dtype.name)
                elements = builder.bitcast(out, x.element.as_pointer())
                x.store(builder.gep(elements, [builder.mul(row, d)]))

    return machine.emitted(emit, _STEP_ARGUMENTS)
