"""Calling the compiled outer loops, which write values directly to contiguous memory."""

import math
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpugauss._backends.cpu.compiled import native, recipes
from gpugauss._backends.job import Job
from gpugauss._sequence.net import Net
from gpugauss._sequence.pcg import PcgState
from gpugauss._sequence.span import Picks, Rows
from gpugauss._util.dtypes import HostArray

FILL = native.function("runs.fill")
_fill = FILL.call
ONE_RUN = struct.pack("3q", 1, 0, recipes.ON_LATTICE)


class Direct:
    def __init__(self, recipe: bytes, parameters: Sequence[Any] = ()) -> None:
        self._recipe, self._given = recipe, struct.pack(f"{len(parameters)}d", *parameters)

    def fill(self, job: Job, out: HostArray) -> None:
        (length, lattice), (origin, first, _) = job.runs(), job.span
        arguments = self._given, self._recipe
        if isinstance(origin, Net):
            latest, net = np.empty(origin.dimensions, np.uint64), native.function("runs.net").call
            net(out, origin.rows, first, length, *arguments, origin.dimensions, latest)
            return
        if isinstance(origin, Picks):
            starts = job.run_starts()
            listed = struct.pack("3q", len(starts), 0, recipes.LISTED)
            _fill(out, origin.pcg.packed, first, length, *arguments, listed, starts)
            return
        kind, seeds = recipes.ON_LATTICE, None
        if isinstance(origin, Rows):
            kind, seeds = recipes.FROM_SEEDS, np.ascontiguousarray(origin.seeds.host)
            origin = origin.moved
        assert isinstance(origin, PcgState)
        if (
            length == 1
            and len(lattice) == 1
            and seeds is None
            and not job.distribution.method.terms
        ):
            ((count, step),) = lattice
            column = native.function("runs.column", job.in_place).call
            column(out, origin.packed, first, count, *arguments, step)
            return
        axes = [number for axis in lattice for number in axis]
        packed = struct.pack(f"{3 + len(axes)}Q", math.prod(axes[::2]), len(lattice), kind, *axes)
        _fill(out, origin.packed, first, length, *arguments, packed, 0 if seeds is None else seeds)

    def write(
        self, memory: Any, start: tuple[PcgState, int], count: int, _: object, __: object
    ) -> None:
        pcg, first = start
        _fill(memory, pcg.packed, first, count, self._given, self._recipe, ONE_RUN, 0)
