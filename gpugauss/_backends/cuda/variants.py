"""Generating the source of kernels. The fill kernel has a variant for each kind of draw."""

import math
from typing import NamedTuple

from gpugauss._backends.cuda import abi, source
from gpugauss._backends.cuda.abi import Struct
from gpugauss._distributions.base import CudaStruct, Distribution
from gpugauss._util.dtypes import Dtype

BLOCK_BITS, WARP_BITS = 8, 5
ALIGNED = 2  # kAligned of kernels/operands.cuh


class Layout(NamedTuple):
    """How a fill addresses its operands.

    A strided parameter is given as (dtype, class of its innermost stride).
    """

    may_shift: bool = False
    axes: int = 0  # 0 when no operand has strides
    wide: bool = False  # whether an index or an offset needs 64 bits
    crossings: int = 0  # row ends that one vector may cross; 2 means any number
    out_inner: int | None = None  # None for a dense output
    parameters: tuple[tuple[Dtype, int] | None, ...] | None = None  # None stands for a scalar
    in_place: bool = False  # whether the first parameter is the dense output itself


def _struct(distribution: Distribution) -> CudaStruct:
    if not isinstance(struct := distribution.transform.cuda, CudaStruct):
        raise TypeError(f"the fill kernel cannot run the second pass {struct!r}")
    return struct


def vector_length(distribution: Distribution) -> int:
    """Return how many values a thread makes at once: 16 bytes' worth, or whole elements."""
    length = 16 // distribution.value_dtype.itemsize
    if not distribution.event_shape:
        return length
    values, samples = distribution.values_per_element, distribution.samples_per_element
    min_elements = 2 if (values | samples) & 1 else 1  # whole pairs, both in and out
    aligned = math.lcm(min_elements * values, length) // values
    return values * (aligned if aligned * max(values, samples) <= 16 else min_elements)


def _operands(distribution: Distribution, layout: Layout) -> dict[str, Struct]:
    value, axes = abi.number(distribution.value_dtype), layout.axes
    grid = abi.grid("i64" if layout.wide else "int", axes, layout.crossings)
    dense = abi.dense(value, layout.may_shift)
    out = dense if layout.out_inner is None else abi.strided(value, axes, layout.out_inner)
    operands = {"grid": grid if axes else Struct("Flat"), "out": out}
    for place, name in enumerate(distribution.names):
        real = abi.DOUBLE if name in distribution.exact else abi.number(distribution.working)
        operand = dense if layout.in_place and not place else abi.scalar(real)
        if layout.parameters and (array := layout.parameters[place]):
            operand = abi.strided(abi.number(array[0]), axes, array[1])
        operands[f"parameter{place}"] = operand
    return operands


def tuning(distribution: Distribution, origin: Struct, layout: Layout) -> tuple[int, int]:
    """Return the unroll factor, and the minimum blocks per multiprocessor for the launch bounds."""
    method, is_long = distribution.method, _struct(distribution).is_long
    if is_long or method.words > 2 or layout.crossings > 1 or layout.axes > 2:
        return 1, 1
    if "tables" in origin.fields:
        return 2, 2
    if layout.axes:
        return 4 if distribution.value_dtype.itemsize == 4 else 2, 2
    size = distribution.value_dtype.itemsize
    if size == 2 and layout.in_place and layout.may_shift and origin == abi.HOST_START:
        return 4, 3  # With 4 blocks, it would spill registers on sm_100.
    is_light = method.samples == 2 and size < 8
    return 4, 4 if is_light and origin in (abi.HOST_START, abi.DEVICE_START) else 2


def fill_kernel(distribution: Distribution, origin: Struct, layout: Layout) -> tuple[str, Struct]:
    """Return the source of the kernel `gpugauss_fill`, and its one argument."""
    real, (header, transform, _) = abi.number(distribution.working), _struct(distribution)
    method = Struct(distribution.method.cuda_struct.format(real.name))
    if distribution.event_shape:  # Such a transform runs where the samples are made.
        counts = distribution.values_per_element, distribution.samples_per_element
        method = abi.events(method.name, transform, real, *counts)
        transform = "Identity"
    parts = {"plan": abi.PLAN, "origin": origin, "method": method} | _operands(distribution, layout)
    launch = Struct("Launch", **{name: part for name, part in parts.items() if part.fields})
    passed = (f"launch.{name}" if part.fields else f"{part.name}()" for name, part in parts.items())
    unroll, blocks_at_once = tuning(distribution, origin, layout)
    value, vector = abi.number(distribution.value_dtype).name, vector_length(distribution)
    text = f"""{source.inlined("fill.cuh", distribution.method.header, header)}
using namespace gpugauss;
struct Launch {{ {" ".join(f"{part.name} {name};" for name, part in launch.fields.items())} }};
{abi.assertions(launch)}
static_assert(kBlockBits == {BLOCK_BITS} && kWarpBits == {WARP_BITS});
extern "C" __global__ void __launch_bounds__(kBlockThreads, {blocks_at_once})
gpugauss_fill(const Launch launch) {{
  fill<{transform}<{value}>, {vector}, {unroll}>({", ".join(passed)});
}}
"""
    return text, launch


def single_thread_kernel(action: Struct) -> str:
    """Return the source of the kernel `gpugauss_move`, which runs a struct of advance.cuh."""
    return f"""{source.inlined("advance.cuh")}
using namespace gpugauss;
{abi.assertions(action, abi.STREAMS)}
extern "C" __global__ void gpugauss_move(const {action.name} action) {{ action(); }}
"""
