"""Multivariate samples of many dimensions: blocks of normals, times the factor."""

import math

from gpugauss._backends.job import Blocks, Job, block_of
from gpugauss._backends.protocol import Backend
from gpugauss._distributions import recipes
from gpugauss._util.dtypes import AnyArray

BLOCK_BYTES = 64 << 20  # of normals for one matrix product, which needs as much again


def fill(backend: Backend, job: Job, out: AnyArray) -> None:
    mixing = job.parameters[0]
    normals = recipes.standard_normal(mixing.mean.dtype, "box-muller", None)
    row_bytes = max(job.recipe.samples_per_element, job.recipe.values) * mixing.mean.itemsize
    for index in Blocks(job.shape, BLOCK_BYTES // row_bytes):
        part = job.part(index)
        z = backend.empty((math.prod(part.shape), job.recipe.samples_per_element), normals.dtype)
        backend.fill(Job(normals, part.span._replace(steps=None), (), z.shape, job.commit), z)
        backend.mix(z, mixing, block_of(out, index))
        del z
