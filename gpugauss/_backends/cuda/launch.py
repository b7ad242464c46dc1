"""Turning a job into one launch of the fill kernel."""

import functools
import math
import struct
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpugauss._backends.cuda import abi, geometry, variants
from gpugauss._backends.cuda.gpu import Gpu, Kernel
from gpugauss._backends.cuda.transfer import MAX_LANES
from gpugauss._backends.cuda.variants import BLOCK_BITS, WARP_BITS, Layout
from gpugauss._backends.job import Job
from gpugauss._backends.protocol import Writer
from gpugauss._distributions.base import Distribution
from gpugauss._sequence import pcg
from gpugauss._sequence.cursor import Cursor
from gpugauss._sequence.net import Net
from gpugauss._sequence.pcg import PcgState
from gpugauss._sequence.span import DevicePosition, Picks, Rows
from gpugauss._util.dtypes import AnyArray, Shape
from gpugauss._util.mirrored import MirroredArray

BLOCK = (1 << BLOCK_BITS,)
BLOCK_ASSERTION = f"static_assert(kBlockBits == {BLOCK_BITS} && kWarpBits == {WARP_BITS});"
_MAX_WRITTEN = 1 << 32  # Beyond this, the general path checks that the size can be addressed.
_ARGUMENT = np.dtype([("bytes", "V192")])  # The driver reads only as much as the kernel takes.
# Reusable argument buffers, which are slow to create.
_idle_arguments: list[tuple[bytearray, tuple[Any]]] = []

# The fields of each kind of origin, in the order in which `_origin` gives them.
_ORIGIN_FIELDS = {
    "HostStart": ("pcg", "first"),
    "DeviceStart": ("move", "first", "moves"),
    "BatchStart": ("moved.pcg", "moved.first", "seeds"),
    "NetStart": ("tables", "offset", "dimensions", "digit_bits"),
    "SliceStart": ("corner.pcg", "corner.first", "axes"),
}


def _origin(
    job: Job, on_device: Callable[[MirroredArray], AnyArray], held: list[AnyArray]
) -> tuple[abi.Struct, tuple[Any, ...], int, int | None, int]:
    """Return the origin's struct and fields, the length and number of runs, and a parity flag.

    The flag is 1 if the parity of a run's first sample can vary. Any array that the fields point to
    is appended to `held`, which must stay alive until the launch.
    """
    origin, first, _ = job.span
    length, lattice = job.runs()
    if isinstance(origin, DevicePosition):
        return abi.DEVICE_START, (origin.move, first), length, None, 1
    if isinstance(origin, Net):
        tables, digits = origin.digit_tables(first + length)
        held.append(on_device(tables))
        fields = held[-1].data.ptr, first, origin.dimensions, origin.digit_bits
        return abi.net_start(digits), fields, length, None, 0
    assert not isinstance(origin, Picks)  # Those have a kernel of their own.
    runs, uneven = 1, 0
    for extent, step in lattice:
        runs *= extent
        uneven |= (length | step) & 1
    if isinstance(origin, Rows):
        held.append(on_device(origin.seeds))
        seeds = held[-1].data.ptr
        return abi.BATCH_START, (origin.moved.packed, first, seeds), length, runs, uneven
    if lattice:
        axes = abi.packed_axes(*lattice)
        return abi.slice_start(len(lattice)), (origin.packed, first, axes), length, runs, uneven
    return abi.HOST_START, (origin.packed, first), length, None, 0


def _packer(launch: abi.Struct) -> struct.Struct:
    """Return the packer for a launch's argument, with fields in the order that callers pass."""
    origin = launch.fields["origin"].name.partition("<")[0]
    paths = ["plan", *(f"origin.{field}" for field in _ORIGIN_FIELDS[origin])]
    paths += [name for name in ("method", "grid") if name in launch.fields]
    for name, part in launch.fields.items():
        if name.startswith(("out", "parameter")) and isinstance(part, abi.Struct):
            paths += [f"{name}.{f}" for f in ("value", "data", "strides") if f in part.fields]
    return launch.packer(*paths)


def _described(array: Any) -> geometry.Operand | None:
    return None if type(array) is float else (array.dtype, array.shape, array.strides)


class _Strides(NamedTuple):
    """The operands of a fill that has strides. None stands for a dense output or a scalar."""

    shape: Shape
    out: geometry.Operand | None
    parameters: tuple[geometry.Operand | None, ...]
    are_aligned: bool


class _Plan(NamedTuple):
    """The parts of a launch that are the same for every draw of one kind and shape."""

    kernel: Kernel
    grid: tuple[int]
    form: struct.Struct  # of the argument
    head: bytes  # the kernels' Plan
    addressing: geometry.Addressing | None


class Launcher:
    """One device's fill kernels, each compiled when first needed."""

    def __init__(self, gpu: Gpu, tables: bytes, advance: Kernel) -> None:
        self.gpu = gpu
        self.tables = tables
        self._advance = advance  # moves a capturable generator's position
        self._variant = functools.lru_cache(maxsize=1024)(self._compile)
        self.plan = functools.lru_cache(maxsize=4096)(self._make_plan)

    def forget(self) -> None:
        """Clear the caches, so that each kernel is chosen and generated again."""
        self._variant.cache_clear()
        self.plan.cache_clear()

    def _compile(
        self, distribution: Distribution, origin: abi.Struct, layout: Layout
    ) -> tuple[Kernel, struct.Struct]:
        text, argument = variants.fill_kernel(distribution, origin, layout)
        return self.gpu.compile(text, "gpugauss_fill"), _packer(argument)

    def on_device(self, constant: MirroredArray) -> AnyArray:
        """Return a device copy, whose upload and freeing are ordered on the current CUDA stream.

        Keep a reference until the kernel is queued, since another thread may evict it from
        `constant`.
        """
        where = (self.gpu, self.gpu.identity(self.gpu.current_stream()))
        copy = constant.copies.get(where)
        if copy is None:
            if len(constant.copies) > MAX_LANES:
                constant.copies.clear()
            copy = constant.copies[where] = self.gpu.upload(constant.host)
        return copy

    def _make_plan(
        self,
        distribution: Distribution,
        length: int,
        odd: int,  # 1 if the first sample's number is odd
        misalignment: int,  # the output's address, modulo 16
        in_place: bool,
        origin: abi.Struct = abi.HOST_START,
        runs: int | None = None,
        uneven: int = 0,
        strides: _Strides | None = None,
    ) -> _Plan:
        method, vector = distribution.method, variants.vector_length(distribution)
        in_pairs = 0 if distribution.event_shape else method.samples - 1
        straddles = (uneven | odd + misalignment // distribution.value_dtype.itemsize) & in_pairs
        may_shift = bool(straddles) and not (strides and strides.out)
        sizes = [math.prod(p[1]) for p in strides.parameters if p] if strides else []
        reads_much = in_place or 2 * sum(sizes) >= length * (runs or 1)
        limits = (
            WARP_BITS if may_shift else BLOCK_BITS,
            geometry.most_rounds(distribution, reads_much),
        )
        teams = geometry.teams(length, vector, runs, *limits, origin is abi.DEVICE_START)

        layout, addressing = Layout(may_shift, in_place=in_place), None
        if strides:
            # A head, or a run length that is not a multiple of the vector length, means that
            # vectors are not aligned with the starts of rows.
            has_head = bool(straddles or odd & in_pairs or misalignment or length % vector)
            addressing = geometry.addressing(
                distribution, *strides, vector, teams.bits, may_shift, has_head
            )
            layout = addressing.layout
        kernel, form = self._variant(distribution, origin, layout)
        samples = vector * distribution.samples_per_element // distribution.values_per_element
        leap_power, leap_sum = pcg.leap(samples * method.words // method.samples << teams.bits)
        head = abi.PLAN.pack(
            length=length,
            rounds=teams.rounds,
            runs=runs or 1,
            segments=teams.segments,
            team_bits=teams.bits,
            leap_power=pcg.packed(leap_power),
            leap_sum=pcg.packed(leap_sum),
            tables=self.tables,
        )
        return _Plan(kernel, (teams.blocks,), form, head, addressing)

    def writer(
        self, distribution: Distribution, numbers: tuple[float, ...], in_place: bool
    ) -> Writer:
        plan, others = self.plan, numbers[1:]

        def write(
            address: int,
            start: tuple[PcgState, int],
            count: int,
            cuda_stream: Any,
            cursor: Cursor | None,
        ) -> None:
            state, first = start
            try:  # This may compile, and fail.
                kernel, grid, form, head, _ = plan(
                    distribution, count, first & 1, address & 15, in_place
                )
            except BaseException:
                if cursor:
                    cursor.release(start)
                raise
            try:
                memory, views = argument = _idle_arguments.pop()
            except IndexError:
                memory = bytearray(_ARGUMENT.itemsize)
                memory, views = argument = memory, (np.frombuffer(memory, _ARGUMENT)[0],)
            given = (address, *others) if in_place else numbers
            form.pack_into(memory, 0, head, state.packed, first, address, *given)
            kernel(grid, BLOCK, views, 0, cuda_stream)
            _idle_arguments.append(argument)

        return Writer(write, _MAX_WRITTEN)

    def launch(self, job: Job, out: AnyArray, has_arrays: bool = False) -> None:
        """Queue the fill. Any arrays among the parameters are on the device."""
        distribution, span, parameters, shape, commit, in_place = job
        if distribution.event_shape:  # The kernel for vectors must start in its first pair.
            job = job._replace(span=span.rebased(distribution.method))
        held: list[AnyArray] = []
        origin, start, length, runs, uneven = _origin(job, self.on_device, held)

        address, is_dense = out.data.ptr, out.flags.c_contiguous
        method: tuple[bytes, ...] = ()
        # The kernel for vectors counts values, and takes its parameter as part of the method.
        if distribution.event_shape:
            length = length // distribution.samples_per_element * distribution.values_per_element
            method, parameters = (parameters[0].tobytes(),), ()
            is_dense = is_dense and address % 16 == 0
        strides, in_place = None, in_place and is_dense
        if in_place:
            parameters = (address, *parameters[1:])
        elif has_arrays or not is_dense:
            described = tuple(map(_described, parameters))
            are_aligned = all(type(p) is float or not p.data.ptr & 15 for p in parameters)
            strides = _Strides(shape, None if is_dense else _described(out), described, are_aligned)

        alignment = span.first & 1, address & 15
        kernel, grid, form, head, addressing = self.plan(
            distribution, length, *alignment, in_place, origin, runs, uneven, strides
        )
        operands: tuple[Any, ...] = (address, *parameters)
        if addressing:
            operands = (addressing.grid,)
            for operand, steps in zip((out, *parameters), addressing.strides, strict=True):
                operands += (operand if type(operand) is float else operand.data.ptr, *steps)
        commit()
        if isinstance(position := span.origin, DevicePosition):
            moves = not position.has_moved and grid == (1,)
            if not (position.has_moved or moves):
                self._advance((1,), (1,), (np.void(position.move),))
            start, position.has_moved = (*start, moves), True
        kernel(grid, BLOCK, (np.void(form.pack(head, *start, *method, *operands)),))
