"""Turning a job into one launch of the fill kernel."""

import functools
import math
import struct
from collections.abc import Callable
from typing import Any

import numpy as np

from gpugauss import lcg
from gpugauss.cuda import geometry, variants
from gpugauss.cuda.gpu import Gpu, Kernel
from gpugauss.cuda.transfer import MOST_LANES
from gpugauss.cuda.variants import BLOCK_BITS, GIVEN, STORED, Layout, Part
from gpugauss.dtypes import Array
from gpugauss.job import Job, Span
from gpugauss.methods import SPARE_KINDS, Method
from gpugauss.recipes import Recipe
from gpugauss.resident import Resident

_BLOCK = (1 << BLOCK_BITS,)
_PLAN_CONSTANTS = struct.Struct("3Q32s24s")  # the kernels' Plan, after its length and rows
_DENSE = (Layout(may_shift=False), Layout(may_shift=True))
_KIND_NUMBERS: dict[Method | None, int] = {
    method: number for number, method in enumerate(SPARE_KINDS.values(), start=1)
}


def kind_number(method: Method | None) -> int:
    """Return the number under which a position on the device holds a spare; 0 is none."""
    return _KIND_NUMBERS.get(method, 0)


@functools.lru_cache(maxsize=256)
def _leaps(recipe: Recipe) -> tuple[int, list[bytes]]:
    """Return the vector's length, and the LCG's leap over a row for each size of team."""
    vector = variants.vector_length(recipe)
    words = vector * recipe.method.words // recipe.method.samples
    leaps = [lcg.leap(words << bits) for bits in range(BLOCK_BITS + 1)]
    return vector, [lcg.packed(power) + lcg.packed(total) for power, total in leaps]


def _described(array: Any) -> geometry.Operand | None:
    return None if type(array) is float else (array.dtype, array.shape, array.strides)


def _is_shifted(recipe: Recipe, first: int, address: int) -> int:
    """Return 1 if the stream's pairs straddle aligned addresses."""
    return (first + address // recipe.element.itemsize) & (recipe.method.samples - 1)


def _origin(job: Job) -> tuple[Part, tuple[Any, ...], int, int, int]:
    """Return the origin, its fields, the runs' length and number, and 1 if parity varies."""
    span = job.span
    length, lattice = job.runs()
    if span.position:
        return STORED, (span.position, kind_number(job.recipe.method), span.first), length, 1, 1
    corner = (span.lcg.packed, span.first)
    runs = math.prod(extent for extent, _ in lattice)
    uneven = (length | any(step & 1 for _, step in lattice)) & 1 if lattice else 0
    if span.seeds is not None:
        return variants.BATCHED, (*corner, span.seeds.data.ptr), length, runs, uneven
    if lattice:
        fields = (field for axis in lattice for field in axis)
        return variants.sliced(len(lattice)), (*corner, *fields), length, runs, uneven
    return GIVEN, corner, length, 1, 0


class Launcher:
    """One device's fill kernels, each compiled when first needed."""

    def __init__(self, gpu: Gpu, tables: bytes) -> None:
        self._gpu = gpu
        self._tables = tables
        self.forget()

    def forget(self) -> None:
        """Choose and write out each kernel anew."""
        self._variant = functools.lru_cache(maxsize=1024)(self._compile)
        self._dense = functools.lru_cache(maxsize=1024)(self._prepare_dense)

    def _compile(
        self, recipe: Recipe, origin: Part, layout: Layout
    ) -> tuple[Kernel, Callable[..., bytes]]:
        text, argument = variants.fill_kernel(recipe, origin, layout)
        return self._gpu.compile(text, "gpugauss_fill"), argument.pack

    def on_device(self, constant: Resident) -> Array:
        """Return a copy made on the current queue: ready in time, and freed in order with it."""
        where = (self._gpu, self._gpu.identity(self._gpu.current_queue()))
        copy = constant.copies.get(where)
        if copy is None:
            if len(constant.copies) > MOST_LANES:
                constant.copies.clear()
            copy = constant.copies[where] = self._gpu.upload(constant.host)
        return copy

    def launch_dense(
        self, recipe: Recipe, span: Span, parameters: tuple[Any, ...], count: int, address: int
    ) -> None:
        """Queue the commonest fill: consecutive samples, a contiguous output, scalar parameters."""
        first = span.first
        kernel, pack, vector, constants = self._dense(recipe, _is_shifted(recipe, first, address))
        rows, blocks = geometry.one_run(count, vector)
        argument = pack(count, rows, constants, span.lcg.packed, first, address, *parameters)
        kernel((blocks,), _BLOCK, (np.void(argument),))

    def _prepare_dense(self, recipe: Recipe, shifted: int) -> tuple[Any, ...]:
        vector, leaps = _leaps(recipe)
        constants = _PLAN_CONSTANTS.pack(1, 0, BLOCK_BITS, leaps[BLOCK_BITS], self._tables)
        return *self._variant(recipe, GIVEN, _DENSE[shifted]), vector, constants

    def launch(self, job: Job, out: Array, has_arrays: bool = False) -> None:
        """Queue the fill. Any arrays among the parameters are on the device."""
        recipe, span, parameters, shape = job
        address, is_dense = out.data.ptr, out.flags.c_contiguous
        if is_dense and not (has_arrays or recipe.dimension or span.steps or span.position):
            self.launch_dense(recipe, span, parameters, math.prod(shape) * recipe.width, address)
            return
        if recipe.dimension:  # Such a kernel starts within its first pair.
            span = span.rebased(recipe.method)
        if span.seeds is not None:
            span = span._replace(seeds=self.on_device(span.seeds))
        origin, start, length, runs, uneven = _origin(Job(recipe, span, parameters, shape))

        vector, leaps = _leaps(recipe)
        if origin is GIVEN or origin is STORED:
            (rows, blocks), segments, bits = geometry.one_run(length, vector), 0, BLOCK_BITS
        else:
            rows, segments, bits, blocks = geometry.teams(length, vector, runs)

        in_pairs = recipe.method.samples - 1
        may_shift = uneven & in_pairs | _is_shifted(recipe, span.first, address)
        if recipe.dimension:
            mean, factor = parameters[0]
            start, parameters = (*start, np.column_stack([factor.host, mean]).tobytes()), ()
            is_dense, may_shift = is_dense and address % 16 == 0, 0
        if is_dense and not has_arrays:
            layout, operands = _DENSE[may_shift], (address, *parameters)
        else:
            # A head, or runs that are no whole vectors, move the vectors off the rows' starts.
            head = may_shift or span.first & in_pairs or address % 16 or length % vector
            layout, operands, strides = geometry.addressing(
                recipe,
                shape,
                None if is_dense else _described(out),
                tuple(map(_described, parameters)),
                vector,
                bits,
                bool(may_shift),
                bool(head),
            )
            for operand, steps in zip((out, *parameters), strides, strict=True):
                operands += (operand if type(operand) is float else operand.data.ptr, *steps)

        kernel, pack = self._variant(recipe, origin, layout)
        constants = _PLAN_CONSTANTS.pack(runs, segments, bits, leaps[bits], self._tables)
        argument = pack(length, rows, constants, *start, *operands)
        kernel((blocks,), _BLOCK, (np.void(argument),))
