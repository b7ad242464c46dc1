"""The second passes on a GPU: cuBLAS's matrix product, and the bridge of kernels/bridge.cuh."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpugauss._backends.cuda import abi, source
from gpugauss._backends.cuda.gpu import Gpu, Kernel
from gpugauss._backends.cuda.launch import Launcher
from gpugauss._backends.job import Job
from gpugauss._distributions.base import SecondPass
from gpugauss._util.dtypes import AnyArray, Dtype

THREADS = 256


def bridge_source(working: Dtype) -> str:
    argument = abi.bridge(working)
    return f"""{source.inlined("bridge.cuh")}
using namespace gpugauss;
{abi.assertions(argument)}
extern "C" __global__ void gpugauss_bridge(const {argument.name} bridge) {{ bridge(); }}
"""


@functools.cache
def _bridge_kernel(gpu: Gpu, working: Dtype) -> Kernel:
    return gpu.compile(bridge_source(working), "gpugauss_bridge")


def _bridge(launcher: Launcher, job: Job, z: AnyArray, out: AnyArray) -> None:
    """Write a path for each row of the matrix `z` to `out`, which has any shape and strides."""
    gpu, knots = launcher.gpu, launcher.on_device(job.parameters[0].knots)
    is_direct = out.dtype == z.dtype and out.flags.c_contiguous
    w = out if is_direct else gpu.empty(out.shape, z.dtype)
    argument = abi.bridge(z.dtype).pack(
        normals=z.data.ptr, knots=knots.data.ptr, out=w.data.ptr, count=z.size, steps=z.shape[1]
    )
    _bridge_kernel(gpu, z.dtype)((-(-z.size // THREADS),), (THREADS,), (np.void(argument),))
    if not is_direct:
        out[...] = w


def _product(launcher: Launcher, job: Job, z: AnyArray, out: AnyArray) -> None:
    gpu, (mean, factor) = launcher.gpu, job.parameters[0]
    gpu.affine_product(z, launcher.on_device(factor), gpu.upload(mean), out)


class Pass(NamedTuple):
    run: Callable[[Launcher, Job, AnyArray, AnyArray], None]
    capture_refusal: str


BY_NAME: dict[SecondPass, Pass] = {
    "product": Pass(_product, "a covariance this large needs cuBLAS, which CuPy cannot capture"),
    "bridge": Pass(_bridge, "Brownian paths need their times from the host"),
}
