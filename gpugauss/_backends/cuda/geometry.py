"""How a fill's threads share its runs, and how they address operands that have strides."""

import math
import operator
import struct
from typing import NamedTuple

from gpugauss._backends.cuda import abi
from gpugauss._backends.cuda.variants import ALIGNED, BLOCK_BITS, Layout
from gpugauss._distributions.base import Distribution
from gpugauss._util.blocks import merged
from gpugauss._util.dtypes import Dtype, Shape

# The number of rounds in a segment, indexed by the bit length of the number of vectors. More rounds
# amortise a thread's first jump, and fewer leave enough blocks to fill the GPU.
ROUNDS = (1,) * 18 + (2, 4, 8, 16, 24, 32, 48, 64, 64) + (128,) * 38

# A capturable draw of one block needs no second kernel, which should take longer than these rounds.
_ONE_BLOCK_ROUNDS = 8

_NARROW_INDEX_LIMIT = 1 << 30  # The sum of two indices must fit in an int.

Operand = tuple[Dtype, Shape, Shape]  # an array's dtype, shape and strides


class Teams(NamedTuple):
    rounds: int  # in a segment
    segments: int  # in a run
    bits: int  # A team has 2^bits threads.
    blocks: int


def most_rounds(distribution: Distribution, reads_much: bool) -> int:
    """Return the maximum rounds per segment.

    Memory is fastest when blocks work on nearby addresses, especially if they also read.
    """
    return (4 if reads_much else 64) * (2 if distribution.value_dtype.itemsize == 8 else 1)


def teams(
    length: int,
    vector: int,
    runs: int | None,
    max_bits: int,
    most_rounds: int,
    prefers_one_block: bool,
) -> Teams:
    """Divide runs of this length among teams. If `runs` is None, teams have the maximum size."""
    vectors = -(-length // vector)
    rounds, bits = min(ROUNDS[(vectors * (runs or 1)).bit_length()], most_rounds), max_bits
    if prefers_one_block and vectors <= _ONE_BLOCK_ROUNDS << BLOCK_BITS:
        rounds = -(-vectors >> BLOCK_BITS)
    if runs:
        min_bits = min(3, (vectors - 1).bit_length())  # Eight threads write a whole 128-byte line.
        bits = min(max((vectors // rounds).bit_length() - 1, min_bits), max_bits)
    segments = -(-vectors // (rounds << bits))
    blocks = -(-((runs or 1) * segments << bits) >> BLOCK_BITS)
    return Teams(-(-vectors // (segments << bits)), segments, bits, blocks)


class Addressing(NamedTuple):
    layout: Layout
    grid: bytes
    strides: tuple[tuple[bytes, ...], ...]  # of the output, then each parameter; () if it has none


def element_steps(operand: Operand, unit: int) -> tuple[int, ...]:
    """Return the strides in elements of `unit` bytes, with 0 where the array broadcasts."""
    _, shape, strides = operand
    axes = zip(strides, shape, strict=True)
    return tuple(stride // unit if extent > 1 else 0 for stride, extent in axes)


def addressing(
    distribution: Distribution,
    shape: Shape,
    out: Operand | None,
    parameters: tuple[Operand | None, ...],
    are_aligned: bool,  # whether each parameter starts at a multiple of 16 bytes
    vector: int,
    team_bits: int,
    may_shift: bool,
    has_head: bool,
) -> Addressing:
    """Describe a fill with strided operands. None stands for a dense output or a scalar."""
    element = distribution.event_shape or distribution.sample_shape
    shape += element
    steps = {
        place: element_steps(parameter, parameter[0].itemsize) + (0,) * len(element)
        for place, parameter in enumerate(parameters)
        if parameter
    }
    if out:  # A complex element is an axis of two parts.
        steps[-1] = (*element_steps(out, distribution.value_dtype.itemsize), 1)[: len(shape)]
    axes = merged(shape, *steps.values()) or [(1,) * (1 + len(steps))]
    extents, *columns = zip(*axes, strict=True)
    strides = dict(zip(steps, columns, strict=True))

    grid = []
    leap = vector << team_bits
    for extent in extents[:-1]:
        leap, digit = divmod(leap, extent)
        grid.append((extent, digit))
    grid.append((extents[-1], leap))

    inner = {place: column[0] if column[0] in (0, 1) else -1 for place, column in strides.items()}
    reaches = (sum(map(abs, map(operator.mul, extents, column))) for column in columns)
    crossings = 0
    if len(extents) > 1 and (has_head or extents[0] % vector):
        crossings = 1 if len(extents) == 2 and extents[0] >= vector - 1 else 2
    if are_aligned and not (has_head or crossings or distribution.event_shape):
        for place, column in strides.items():
            if column[0] == 1 and not any(step % vector for step in column[1:]):
                inner[place] = ALIGNED
    layout = Layout(
        may_shift=may_shift,
        axes=len(extents),
        wide=max(math.prod(shape), *reaches) > _NARROW_INDEX_LIMIT,
        crossings=crossings,
        out_inner=inner.get(-1),
        parameters=tuple(p and (p[0], inner[place]) for place, p in enumerate(parameters)),
    )
    packed = {place: (struct.pack(f"{len(extents)}q", *strides[place]),) for place in strides}
    listed = tuple(packed.get(place, ()) for place in range(-1, len(parameters)))
    return Addressing(layout, abi.packed_axes(*grid), listed)
