"""Writing out one variant of the fill kernel, and the layout of its argument.

Both come from one list of parts, so they cannot fall out of step.
"""

import math
import struct
from typing import NamedTuple

from gpugauss._backends.cuda import source
from gpugauss._distributions.recipes import Recipe
from gpugauss._util import dtypes
from gpugauss._util.dtypes import FLOAT64, Dtype

BLOCK_BITS, WARP_BITS = 8, 5


class Part(NamedTuple):
    """An argument of `gpugauss::fill`: its C++ type, and its fields in `struct`'s notation."""

    type: str
    format: str = ""


HOST_START = Part("HostStart", "32sQ")
BATCH_START = Part("BatchStart", "32sQQ")
DEVICE_START = Part("DeviceStart", "QQQ")
_PLAN = Part("Plan", "96s")


class Layout(NamedTuple):
    """How a fill addresses its operands. Strided ones are (dtype, innermost stride's class)."""

    may_shift: bool = False
    axes: int = 0  # 0 when no operand has strides
    wide: bool = False  # whether an index or an offset needs 64 bits
    crossings: int = 0  # row ends that a vector may pass; 2 stands for any number
    out_inner: int | None = None  # None for a dense output
    parameters: tuple[tuple[Dtype, int] | None, ...] | None = None  # None stands for a scalar
    in_place: bool = False  # whether the first parameter is the dense output itself


def slice_start(axes: int) -> Part:
    return Part(f"SliceStart<{axes}>", f"32sQ{2 * axes}Q")


def c_type(dtype: Dtype) -> str:
    floats = {"float64": "double", "float32": "float", "float16": "Half", "bfloat16": "Bfloat16"}
    if dtype.name in floats:
        return floats[dtype.name]
    integer = {1: "char", 2: "short", 4: "int", 8: "long long"}[dtype.itemsize]
    return f"{'signed' if dtype.kind == 'i' else 'unsigned'} {integer}"


def vector_length(recipe: Recipe) -> int:
    """Return how many samples a thread makes at once: 16 bytes' worth, or whole rows."""
    samples = 16 // recipe.element.itemsize
    if not recipe.dimension:
        return samples
    rows = (
        2 if (recipe.dimension | recipe.samples_per_element) & 1 else 1
    )  # whole pairs, both in and out
    whole_vectors = math.lcm(rows * recipe.dimension, samples) // recipe.dimension
    is_short = whole_vectors * max(recipe.dimension, recipe.samples_per_element) <= 16
    return (whole_vectors if is_short else rows) * recipe.dimension


def _method(recipe: Recipe) -> Part:
    if not (dimension := recipe.dimension):
        return Part(recipe.method.device_type)
    working = dtypes.working(recipe.dtype)
    size = -(-dimension * (recipe.samples_per_element + 1) * working.itemsize // 8) * 8
    return Part(
        f"Correlated<{c_type(working)}, {dimension}, {recipe.samples_per_element}>", f"{size}s"
    )


def _operands(recipe: Recipe, layout: Layout) -> list[Part]:
    def strided(dtype: Dtype, inner: int) -> Part:
        return Part(f"Strided<{c_type(dtype)}, {layout.axes}, {inner}>", f"Q{layout.axes}q")

    grid = f"Grid<{'i64' if layout.wide else 'int'}, {layout.axes}, {layout.crossings}>"
    parts = [Part(grid, f"{2 * layout.axes}Q") if layout.axes else Part("Flat")]
    dense = Part(f"Dense<{c_type(recipe.element)}, {int(layout.may_shift)}>", "Q")
    parts.append(dense if layout.out_inner is None else strided(recipe.element, layout.out_inner))
    for place, name in enumerate(recipe.law.names):
        if layout.in_place and not place:
            parts.append(dense)
        elif layout.parameters and (array := layout.parameters[place]):
            parts.append(strided(*array))
        elif name in recipe.law.exact or dtypes.working(recipe.dtype) == FLOAT64:
            parts.append(Part("Scalar<double>", "d"))
        else:
            parts.append(Part("Scalar<float>", "f4x"))
    return parts


def tuning(recipe: Recipe, origin: Part, layout: Layout) -> tuple[int, int]:
    """Return how far to unroll, and the blocks that a multiprocessor must have registers for."""
    is_long = recipe.law.header != "laws.cuh" or recipe.method.words > 2
    if is_long or layout.crossings > 1 or layout.axes > 2:
        return 1, 1
    if layout.axes:
        return 2, 2
    is_light = recipe.method.samples == 2 and recipe.element.itemsize < 8
    return 4, 4 if is_light and origin in (HOST_START, DEVICE_START) else 2


def fill_kernel(recipe: Recipe, origin: Part, layout: Layout) -> tuple[str, struct.Struct]:
    """Return the source of the kernel `gpugauss_fill`, and the layout of its one argument."""
    parts = [_PLAN, origin, _method(recipe), *_operands(recipe, layout)]
    argument = struct.Struct("<" + "".join(part.format for part in parts))
    fields = "".join(f"  {part.type} part{i};\n" for i, part in enumerate(parts) if part.format)
    passed = ", ".join(
        f"launch.part{i}" if part.format else f"{part.type}{{}}" for i, part in enumerate(parts)
    )
    law, method = recipe.law, recipe.method
    unroll, blocks_at_once = tuning(recipe, origin, layout)
    text = f"""{source.inlined("fill.cuh", "laws.cuh", method.header, law.header)}
using namespace gpugauss;
struct Launch {{
{fields}}};
static_assert(sizeof(Launch) == {argument.size} && kBlockBits == {BLOCK_BITS});
static_assert(kWarpBits == {WARP_BITS});
extern "C" __global__ void __launch_bounds__(kBlockThreads, {blocks_at_once})
gpugauss_fill(const Launch launch) {{
  fill<{law.device_type}<{c_type(recipe.element)}>, {vector_length(recipe)}, {unroll}>({passed});
}}
"""
    return text, argument


def single_thread_kernel(action: str) -> str:
    """Return the source of the kernel `gpugauss_move`, which runs a struct of advance.cuh."""
    return f"""{source.inlined("advance.cuh")}
extern "C" __global__ void gpugauss_move(const gpugauss::{action} action) {{ action(); }}
"""
