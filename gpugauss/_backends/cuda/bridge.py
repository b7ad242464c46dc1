"""Brownian paths from their normals, by kernels/bridge.cuh."""

import functools

import numpy as np

from gpugauss._backends.cuda import abi, source
from gpugauss._backends.cuda.gpu import Gpu, Kernel
from gpugauss._util.dtypes import AnyArray, Dtype

THREADS = 256


def kernel_source(working: Dtype) -> str:
    argument = abi.bridge(working)
    return f"""{source.inlined("bridge.cuh")}
using namespace gpugauss;
{abi.assertions(argument)}
extern "C" __global__ void gpugauss_bridge(const {argument.name} bridge) {{ bridge(); }}
"""


@functools.cache
def _kernel(gpu: Gpu, working: Dtype) -> Kernel:
    return gpu.compile(kernel_source(working), "gpugauss_bridge")


def launch(gpu: Gpu, z: AnyArray, knots: AnyArray, out: AnyArray) -> None:
    """Write a path for each row of the matrix `z` to `out`, which has any shape and strides."""
    is_direct = out.dtype == z.dtype and out.flags.c_contiguous
    w = out if is_direct else gpu.empty(out.shape, z.dtype)
    argument = abi.bridge(z.dtype).pack(
        normals=z.data.ptr, knots=knots.data.ptr, out=w.data.ptr, count=z.size, steps=z.shape[1]
    )
    _kernel(gpu, z.dtype)((-(-z.size // THREADS),), (THREADS,), (np.void(argument),))
    if not is_direct:
        out[...] = w
