"""Elements that are too long for the fill loop: blocks of normals, then a product or a path."""

import functools
import math
from collections.abc import Callable

from gpugauss._backends.job import Job
from gpugauss._backends.protocol import Backend
from gpugauss._distributions.base import IDENTITY, Distribution
from gpugauss._distributions.moments import Moments
from gpugauss._sequence.methods import Method
from gpugauss._sequence.span import Span
from gpugauss._util.blocks import Blocks, block_of
from gpugauss._util.dtypes import AnyArray

BLOCK_BYTES = 64 << 20  # of normals for one pass, which may need as much again


@functools.cache
def _normals(method: Method) -> Distribution:
    return Distribution(method, method.dtype, IDENTITY)


def fill(
    backend: Backend, job: Job, out: AnyArray, finish: Callable[[Job, AnyArray, AnyArray], None]
) -> None:
    """`finish` takes a part of the job, its normals on a last axis, and its block of `out`."""
    each, working = job.distribution.samples_per_element, job.distribution.working
    element_bytes = max(each, job.distribution.values_per_element) * working.itemsize
    if not isinstance(job.parameters[0], Moments):  # Paths and batches need twice the arrays.
        element_bytes *= 2

    def fill_block(part: Job, block: AnyArray) -> None:
        z = backend.empty((*part.shape, each), working)
        span = Span(part.span.origin, part.span.first)
        backend.fill(Job(_normals(job.distribution.method), span, (), z.shape, job.commit), z)
        finish(part, z, block)

    if math.prod(job.shape) * element_bytes <= BLOCK_BYTES:
        fill_block(job, out)
        return
    for index in Blocks(job.shape, BLOCK_BYTES // element_bytes):
        fill_block(job.part(index), block_of(out, index))
