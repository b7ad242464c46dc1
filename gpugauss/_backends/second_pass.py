"""Elements that are too long for the fill loop: blocks of normals, then a product or a bridge."""

import functools
import math
from collections.abc import Callable

from gpugauss._backends.job import Job
from gpugauss._backends.protocol import Backend
from gpugauss._distributions.base import IDENTITY, Distribution
from gpugauss._sequence.methods import Method
from gpugauss._util.blocks import Blocks, block_of
from gpugauss._util.dtypes import AnyArray

BLOCK_BYTES = 64 << 20  # of normals for one pass, which may need as much again


@functools.cache
def _normals(method: Method) -> Distribution:
    return Distribution(method, method.dtype, IDENTITY)


def fill(
    backend: Backend, job: Job, out: AnyArray, finish: Callable[[Job, AnyArray, AnyArray], None]
) -> None:
    """`finish` takes a part of the job, its normals as a matrix, and its block of `out`."""
    each, working = job.distribution.samples_per_element, job.distribution.working
    element_bytes = max(each, job.distribution.values_per_element) * working.itemsize
    for index in Blocks(job.shape, BLOCK_BYTES // element_bytes):
        part = job.part(index)
        z = backend.empty((math.prod(part.shape), each), working)
        span = part.span._replace(steps=None)
        backend.fill(Job(_normals(job.distribution.method), span, (), z.shape, job.commit), z)
        finish(part, z, block_of(out, index))
        del z
