"""Turning a job into one launch of the fill kernel."""

import functools
import itertools
import math
import struct
from typing import Any, NamedTuple

import numpy as np

from gpugauss._backends.cuda import geometry, variants
from gpugauss._backends.cuda.gpu import Gpu, Kernel
from gpugauss._backends.cuda.transfer import MOST_LANES
from gpugauss._backends.cuda.variants import (
    BLOCK_BITS,
    DEVICE_START,
    HOST_START,
    WARP_BITS,
    Layout,
    Part,
)
from gpugauss._backends.job import Job
from gpugauss._distributions.recipes import Recipe
from gpugauss._sequence import pcg
from gpugauss._sequence.methods import SPARE_KINDS, Method
from gpugauss._util.dtypes import AnyArray, Shape
from gpugauss._util.mirrored import MirroredArray

BLOCK = (1 << BLOCK_BITS,)
_HEAD = struct.Struct("5Q32s24s")  # the kernels' Plan
_KIND_NUMBERS: dict[Method | None, int] = {
    method: number for number, method in enumerate(SPARE_KINDS.values(), start=1)
}


def kind_number(method: Method | None) -> int:
    """Return the number under which a position on the device holds a spare; 0 is none."""
    return _KIND_NUMBERS.get(method, 0)


@functools.lru_cache(maxsize=256)
def _leaps(recipe: Recipe) -> tuple[int, list[bytes]]:
    """Return the vector's length, and the LCG's leap over a round for each size of team."""
    vector = variants.vector_length(recipe)
    words = (
        vector
        * recipe.samples_per_element
        * recipe.method.words
        // (recipe.values * recipe.method.samples)
    )
    leaps = [pcg.leap(words << bits) for bits in range(BLOCK_BITS + 1)]
    return vector, [pcg.packed(power) + pcg.packed(total) for power, total in leaps]


def _described(array: Any) -> geometry.Operand | None:
    return None if type(array) is float else (array.dtype, array.shape, array.strides)


def _origin(job: Job, seeds: AnyArray) -> tuple[Part, tuple[Any, ...], int, int | None, int]:
    """Return the origin, its fields, the runs' length and number, and 1 if parity varies."""
    span = job.span
    length, lattice = job.runs()
    if span.device_address:
        return (
            DEVICE_START,
            (span.device_address, kind_number(job.recipe.method), span.first),
            length,
            None,
            1,
        )
    corner, runs, uneven = (span.pcg.packed, span.first), 1, 0
    for extent, step in lattice:
        runs *= extent
        uneven |= (length | step) & 1
    if seeds is not None:
        return variants.BATCH_START, (*corner, seeds.data.ptr), length, runs, uneven
    if lattice:
        fields = itertools.chain(corner, *lattice)
        return variants.slice_start(len(lattice)), tuple(fields), length, runs, uneven
    return HOST_START, corner, length, None, 0


def _is_in_place(recipe: Recipe, parameters: tuple[Any, ...], out: AnyArray) -> bool:
    """Return whether the only array among the parameters is the first, and is `out` itself."""
    first, *others = parameters
    return (
        recipe.samples_per_element == 1
        and all(type(other) is float for other in others)
        and first.data.ptr == out.data.ptr
        and _described(first) == _described(out)
    )


class _Strides(NamedTuple):
    """The operands of a fill that has strides. None stands for a dense output or a scalar."""

    shape: Shape
    out: geometry.Operand | None
    parameters: tuple[geometry.Operand | None, ...]


class _Plan(NamedTuple):
    """All of a launch that is the same for each draw of one kind and shape."""

    kernel: Kernel
    grid: tuple[int]
    form: struct.Struct  # of the argument: the head, then the origin, method and operands
    head: bytes
    addressing: geometry.Addressing | None


class Launcher:
    """One device's fill kernels, each compiled when first needed."""

    def __init__(self, gpu: Gpu, tables: bytes) -> None:
        self._gpu = gpu
        self._tables = tables
        self._variant = functools.lru_cache(maxsize=1024)(self._compile)
        self.plan = functools.lru_cache(maxsize=4096)(self._make_plan)

    def forget(self) -> None:
        """Choose and write out each kernel anew."""
        self._variant.cache_clear()
        self.plan.cache_clear()

    def _compile(
        self, recipe: Recipe, origin: Part, layout: Layout
    ) -> tuple[Kernel, struct.Struct]:
        text, argument = variants.fill_kernel(recipe, origin, layout)
        return self._gpu.compile(text, "gpugauss_fill"), argument

    def on_device(self, constant: MirroredArray) -> AnyArray:
        """Return a copy made on the current CUDA stream, and so ready and freed in its order."""
        where = (self._gpu, self._gpu.identity(self._gpu.current_stream()))
        copy = constant.copies.get(where)
        if copy is None:
            if len(constant.copies) > MOST_LANES:
                constant.copies.clear()
            copy = constant.copies[where] = self._gpu.upload(constant.host)
        return copy

    def _make_plan(
        self,
        recipe: Recipe,
        length: int,
        odd: int,  # 1 if the first sample's number is odd
        misalignment: int,  # the output's address, modulo 16
        in_place: bool,
        origin: Part = HOST_START,
        runs: int | None = None,
        uneven: int = 0,
        strides: _Strides | None = None,
    ) -> _Plan:
        vector, leaps = _leaps(recipe)
        in_pairs = 0 if recipe.dimension else recipe.method.samples - 1
        straddles = (uneven | odd + misalignment // recipe.element.itemsize) & in_pairs
        may_shift = bool(straddles) and not (strides and strides.out)
        sizes = [math.prod(p[1]) for p in strides.parameters if p] if strides else []
        most_rounds = geometry.most_rounds(
            recipe, in_place or 2 * sum(sizes) >= length * (runs or 1)
        )
        most_bits = WARP_BITS if may_shift else BLOCK_BITS
        rounds, segments, bits, blocks = geometry.teams(
            length, vector, runs, most_bits, most_rounds
        )

        layout, addressing = Layout(may_shift, in_place=in_place), None
        if strides:
            # A head, or runs that are no whole vectors, move the vectors off the rows' starts.
            has_head = bool(straddles or odd & in_pairs or misalignment or length % vector)
            addressing = geometry.addressing(recipe, *strides, vector, bits, may_shift, has_head)
            layout = addressing.layout
        kernel, form = self._variant(recipe, origin, layout)
        head = _HEAD.pack(length, rounds, runs or 1, segments, bits, leaps[bits], self._tables)
        return _Plan(kernel, (blocks,), form, head, addressing)

    def launch(self, job: Job, out: AnyArray, has_arrays: bool = False) -> None:
        """Queue the fill. Any arrays among the parameters are on the device."""
        recipe, span, parameters, shape, commit = job
        if recipe.dimension:  # Such a kernel starts within its first pair.
            job = job._replace(span=span.rebased(recipe.method))
        seeds = None if span.seeds is None else self.on_device(span.seeds)
        origin, start, length, runs, uneven = _origin(job, seeds)

        address, is_dense = out.data.ptr, out.flags.c_contiguous
        if recipe.dimension:
            length = (
                length // recipe.samples_per_element * recipe.values
            )  # The kernel counts what it stores.
            mean, factor = parameters[0]
            start, parameters = (*start, np.column_stack([factor.host, mean]).tobytes()), ()
            is_dense = is_dense and address % 16 == 0
        strides, in_place = None, has_arrays and is_dense and _is_in_place(recipe, parameters, out)
        if in_place:
            parameters = (address, *parameters[1:])
        elif has_arrays or not is_dense:
            described = tuple(map(_described, parameters))
            strides = _Strides(shape, None if is_dense else _described(out), described)

        kernel, grid, form, head, addressing = self.plan(
            recipe, length, span.first & 1, address & 15, in_place, origin, runs, uneven, strides
        )
        operands = (address, *parameters)
        if addressing:
            operands = addressing.grid
            for operand, steps in zip((out, *parameters), addressing.strides, strict=True):
                operands += (operand if type(operand) is float else operand.data.ptr, *steps)
        commit()
        kernel(grid, BLOCK, (np.void(form.pack(head, *start, *operands)),))
