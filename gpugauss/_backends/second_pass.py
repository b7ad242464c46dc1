"""Draws whose elements are too long for the fill loop.

They generate a block of normals, and then apply a matrix product or build paths.
"""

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

BLOCK_BYTES = 64 << 20  # of normals per block. The second pass may need as much memory again.


@functools.cache
def _normals(method: Method) -> Distribution:
    return Distribution(method, method.dtype, IDENTITY)


def fill(
    backend: Backend,
    job: Job,
    out: AnyArray,
    finish: Callable[[Job, AnyArray, AnyArray], None],
    ones: int = 0,
) -> None:
    """Fill `out` one block at a time.

    `finish` takes a part of the job, that part's normals along a last axis, and its block of `out`.

    `ones` is the number of 1s to append to each element's normals.
    """
    each, working = job.distribution.samples_per_element, job.distribution.working
    element_bytes = max(each + ones, job.distribution.values_per_element) * working.itemsize
    if not isinstance(job.parameters[0], Moments):  # Paths and batches need twice the memory.
        element_bytes *= 2
    limit, count = max(BLOCK_BYTES // element_bytes, 1), math.prod(job.shape)
    memory = backend.empty((min(limit, count), each + ones), working)
    if ones:
        memory[:, each:] = 1

    def fill_block(part: Job, z: AnyArray, block: AnyArray) -> None:
        span = Span(part.span.origin, part.span.first)
        normals = Job(_normals(job.distribution.method), span, (), (len(z), each), job.commit)
        backend.fill(normals, z[:, :each] if ones else z)
        finish(part, z.reshape(*part.shape, each + ones), block)

    if count <= limit:
        fill_block(job, memory, out)
        return
    for index in Blocks(job.shape, limit):
        part = job.part(index)
        fill_block(part, memory[: math.prod(part.shape)], block_of(out, index))
