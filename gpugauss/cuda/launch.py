"""Turning a job into one launch of the fill kernel."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from gpugauss import lcg
from gpugauss.cuda import variants
from gpugauss.cuda.gpu import Gpu, Kernel
from gpugauss.cuda.variants import BLOCK_BITS, Layout, Part
from gpugauss.dtypes import Array
from gpugauss.job import Job, merged
from gpugauss.methods import SPARE_KINDS, Method
from gpugauss.recipes import Recipe
from gpugauss.resident import Resident

_BLOCK = (1 << BLOCK_BITS,)
_NARROW_INDEX_LIMIT = 1 << 30  # The sum of two indices must fit an int.
_DENSE = (Layout(may_shift=False), Layout(may_shift=True))

# Rows in a segment, by the bit length of the number of vectors. More rows spread the cost of a
# thread's first jump, and fewer leave enough blocks to fill the GPU.
_ROWS = (1,) * 18 + (2, 4, 8, 16, 24, 32, 48) + (64,) * 40


def kind_number(method: Method | None) -> int:
    """Return the number under which a position on the device holds a spare; 0 is none."""
    kinds = list(SPARE_KINDS.values())
    return kinds.index(method) + 1 if method in kinds else 0


@functools.lru_cache(maxsize=256)
def _leaps(recipe: Recipe) -> tuple[int, list[bytes]]:
    """Return the vector's length, and the LCG's leap over a row for each size of team."""
    vector = variants.vector_length(recipe)
    words = vector * recipe.method.words // recipe.method.samples
    leaps = [lcg.leap(words << bits) for bits in range(BLOCK_BITS + 1)]
    return vector, [lcg.packed(power) + lcg.packed(total) for power, total in leaps]


def _teams(vectors: int, runs: int) -> tuple[int, int, int]:
    """Return the rows, segments and team bits for many runs of `vectors` each."""
    rows = _ROWS[(vectors * runs).bit_length()]
    # Eight threads write a whole 128-byte line.
    fewest = min(3, (vectors - 1).bit_length())
    bits = min(max((vectors // rows).bit_length() - 1, fewest), BLOCK_BITS)
    segments = -(-vectors // (rows << bits))
    return -(-vectors // (segments << bits)), segments, bits


def _steps(array: Array, unit: int) -> tuple[int, ...]:
    """Return the strides in elements of `unit` bytes, with 0 where the array broadcasts."""
    axes = zip(array.strides, array.shape, strict=True)
    return tuple(stride // unit if extent > 1 else 0 for stride, extent in axes)


def _strided(
    job: Job, out: Array, is_dense: bool, may_shift: bool, vector: int, team_bits: int
) -> tuple[Layout, list[Any]]:
    """Describe a fill with array parameters, or with an `out` that is not dense.

    Return the layout, and the fields of the grid, the output and the parameters.
    """
    recipe = job.recipe
    parameters = job.parameters[: len(recipe.law.names)]
    shape = job.shape + recipe.law.row
    steps = {
        place: _steps(array, array.itemsize) + (0,) * len(recipe.law.row)
        for place, array in enumerate(parameters)
        if hasattr(array, "shape")
    }
    if not is_dense:  # A complex element is an axis of two parts.
        steps[-1] = (*_steps(out, recipe.element.itemsize), 1)[: len(shape)]
    extents, *columns = zip(
        *merged(shape, *steps.values()) or [(1,) * (1 + len(steps))], strict=True
    )
    strides = dict(zip(steps, columns, strict=True))

    fields: list[Any] = []
    leap = vector << team_bits
    for extent in extents[:-1]:
        leap, digit = divmod(leap, extent)
        fields += extent, digit
    fields += extents[-1], leap, out.data.ptr, *strides.get(-1, ())
    for place, parameter in enumerate(parameters):
        fields += (parameter.data.ptr, *strides[place]) if place in strides else (parameter,)

    inner = {place: column[0] if column[0] in (0, 1) else -1 for place, column in strides.items()}
    kinds = tuple((p.dtype, inner[i]) if i in inner else None for i, p in enumerate(parameters))
    reaches = (sum(map(abs, map(operator.mul, extents, column))) for column in columns)
    wide = max(math.prod(shape), *reaches) > _NARROW_INDEX_LIMIT
    has_head = may_shift or (out.data.ptr % 16 if is_dense else job.span.first % 2)
    crosses = len(extents) > 1 and bool(has_head or extents[0] % vector or job.runs()[0] % vector)
    layout = Layout(may_shift and is_dense, len(extents), wide, crosses, inner.get(-1), kinds)
    return layout, fields


class Launcher:
    """One device's fill kernels, each compiled when first needed."""

    def __init__(self, gpu: Gpu, tables: bytes) -> None:
        self._gpu = gpu
        self._tables = tables
        self._variant = functools.lru_cache(maxsize=1024)(self._compile)

    def _compile(
        self, recipe: Recipe, origin: Part, layout: Layout
    ) -> tuple[Kernel, Callable[..., bytes]]:
        text, argument = variants.fill_kernel(recipe, origin, layout)
        return self._gpu.compile(text, "gpugauss_fill"), argument.pack

    def on_device(self, constant: Resident) -> Array:
        """Return a copy made on the current queue: ready in time, and freed in order with it."""
        where = (self._gpu, self._gpu.current_queue().ptr)
        kept = constant.copy
        if kept[0] != where:
            kept = constant.copy = (where, self._gpu.upload(constant.host))
        return kept[1]

    def _origin(self, job: Job) -> tuple[Part, tuple[Any, ...], int, int, int]:
        """Return the origin, its values, the runs' length and number, and 1 if a step is odd."""
        span = job.span
        length, lattice = job.runs()
        if span.position:
            kind = kind_number(job.recipe.method)
            return variants.STORED, (span.position, kind, span.first), length, 1, 1
        corner = (span.lcg.packed, span.first)
        runs = math.prod(extent for extent, _ in lattice)
        uneven = (length | any(step & 1 for _, step in lattice)) & 1 if lattice else 0
        if span.seeds is not None:
            seeds = self.on_device(span.seeds)
            return variants.BATCHED, (*corner, seeds.data.ptr), length, runs, uneven
        if lattice:
            fields = (field for axis in lattice for field in axis)
            return variants.sliced(len(lattice)), (*corner, *fields), length, runs, uneven
        return variants.GIVEN, corner, length, 1, 0

    def launch(self, job: Job, out: Array, has_arrays: bool = False) -> None:
        """Queue the fill. Any arrays among the parameters are on the device."""
        recipe, span, parameters, shape = job
        vector, leaps = _leaps(recipe)
        if recipe.dimension and span.first > 1:  # Such a kernel starts within its first pair.
            pairs, odd = divmod(span.first, 2)
            span = span._replace(lcg=span.lcg.advanced(pairs * recipe.method.words), first=odd)
            job = job._replace(span=span)
        start: tuple[Any, ...]
        if span.steps is None and not span.position:
            origin, start = variants.GIVEN, (span.lcg.packed, span.first)
            length, runs, uneven = math.prod(shape) * recipe.width, 1, 0
        else:
            origin, start, length, runs, uneven = self._origin(job)

        vectors = -(-length // vector)
        if origin is variants.GIVEN or origin is variants.STORED:
            rows, segments, bits = _ROWS[vectors.bit_length()], 0, BLOCK_BITS
            blocks = -(-vectors // (rows << BLOCK_BITS))
        else:
            rows, segments, bits = _teams(vectors, runs)
            blocks = -(-(runs * segments << bits) >> BLOCK_BITS)

        address, is_dense = out.data.ptr, out.flags.c_contiguous
        may_shift = recipe.method.samples == 2 and bool(
            uneven or (span.first + address // recipe.element.itemsize) & 1
        )
        constants: tuple[bytes, ...] = ()
        if recipe.dimension:
            mean, factor = parameters[0]
            constants, parameters = (np.column_stack([factor.host, mean]).tobytes(),), ()
            is_dense, may_shift = is_dense and address % 16 == 0, False
        if is_dense and not has_arrays:
            layout, operands = _DENSE[may_shift], [address, *parameters]
        else:
            layout, operands = _strided(job, out, is_dense, may_shift, vector, bits)

        kernel, pack = self._variant(recipe, origin, layout)
        argument = pack(
            length,
            rows,
            runs,
            segments,
            bits,
            leaps[bits],
            self._tables,
            *start,
            *constants,
            *operands,
        )
        kernel((blocks,), _BLOCK, (np.void(argument),))
