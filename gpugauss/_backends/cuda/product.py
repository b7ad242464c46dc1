"""Multivariate normals with one large factor, by cuBLAS."""

import numpy as np

from gpugauss._backends import second_pass
from gpugauss._backends.cuda.launch import Launcher
from gpugauss._backends.job import Job
from gpugauss._backends.protocol import Backend
from gpugauss._distributions.moments import Moments
from gpugauss._util.dtypes import AnyArray

# At this size and above, adding the mean in a separate pass costs more than the small copies that
# fold it into the factor.
MIN_FOLDED = 1 << 23


def fill(backend: Backend, launcher: Launcher, job: Job, moments: Moments, out: AnyArray) -> None:
    """Write mean + factor @ z. A large draw appends the mean to the factor, and a 1 to z."""
    gpu, matrix, ones = launcher.gpu, launcher.on_device(moments.factor), 0
    mean = gpu.upload(moments.mean) if np.any(moments.mean) else None
    if mean is not None and out.size >= MIN_FOLDED:
        d, k = matrix.shape
        ones = 4 - k % 4  # Each row of normals then starts at a multiple of 16 bytes.
        wider = gpu.zeros((d, k + ones), matrix.dtype)
        wider[:, :k], wider[:, k] = matrix, mean
        matrix, mean = wider, None

    def finish(_: Job, z: AnyArray, block: AnyArray) -> None:
        is_direct = block.dtype == z.dtype and block.flags.c_contiguous
        x = block if is_direct else gpu.empty(block.shape, z.dtype)
        z.reshape(-1, z.shape[-1]).dot(matrix.T, out=x.reshape(-1, len(matrix)))
        if mean is not None:
            gpu.add(x, mean, block)
        elif not is_direct:
            block[...] = x

    second_pass.fill(backend, job, out, finish, ones)
