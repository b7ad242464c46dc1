"""The GPU's second passes, which use cuBLAS, kernels/product.cuh and kernels/bridge.cuh."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpugauss._backends.cuda import abi, source
from gpugauss._backends.cuda.gpu import Gpu, Kernel
from gpugauss._backends.cuda.launch import Launcher
from gpugauss._backends.job import Job
from gpugauss._distributions.base import SecondPass
from gpugauss._distributions.paths import Schedule
from gpugauss._util.blocks import block_of
from gpugauss._util.dtypes import AnyArray, Dtype
from gpugauss.reference._bridge import Bridge

THREADS = 256


@functools.cache
def _product_struct(working: Dtype) -> abi.Struct:
    real, indices = abi.number(working), abi.U32.pointer()
    return abi.Struct(
        f"Product<{real.name}>",
        normals=real.pointer(),
        factors=real.pointer(),
        which=indices,
        order=indices,
        out=real.pointer(""),
        **dict.fromkeys(("count", "rows", "terms", "columns"), abi.U32),
    )


def _source(header: str, argument: abi.Struct, parameters: str = "", passed: str = "") -> str:
    return f"""{source.inlined(header)}
using namespace gpugauss;
{abi.assertions(argument)}
extern "C" __global__ void gpugauss_pass(const {argument.name} run{parameters}) {{ run({passed}); }}
"""


def bridge_source(working: Dtype) -> str:
    return _source("bridge.cuh", abi.bridge(working), ", u32 zeros", "zeros")


def product_source(working: Dtype) -> str:
    return _source("product.cuh", _product_struct(working))


@functools.cache
def _kernel(gpu: Gpu, source_of: Callable[[Dtype], str], working: Dtype) -> Kernel:
    return gpu.compile(source_of(working), "gpugauss_pass")


def _launch(gpu: Gpu, source_of: Callable[[Dtype], str], out: AnyArray, *arguments: object) -> None:
    """Run a thread for each value of `out`."""
    _kernel(gpu, source_of, out.dtype)((-(-out.size // THREADS),), (THREADS,), arguments)


def _multiply(
    gpu: Gpu,
    transposed: AnyArray,
    z: AnyArray,
    out: AnyArray,
    which: AnyArray = None,
    order: AnyArray = None,
) -> None:
    """Run kernels/product.cuh on contiguous arrays. Without an `order`, z holds vectors."""
    argument = _product_struct(z.dtype).pack(
        normals=z.data.ptr,
        factors=transposed.data.ptr,
        which=0 if which is None else which.data.ptr,
        order=0 if order is None else order.data.ptr,
        out=out.data.ptr,
        count=out.size,
        rows=transposed.shape[-1],
        terms=transposed.shape[-2],
        columns=1 if order is None else order.shape[1],
    )
    _launch(gpu, product_source, out, np.void(argument))


def _paths(launcher: Launcher, job: Job, z: AnyArray, out: AnyArray) -> None:
    """Write a path for each vector of `z` to `out`, which has any strides."""
    schedule: Schedule = job.parameters[0]
    gpu, plan, in_time = launcher.gpu, schedule.plan, launcher.on_device(schedule.in_time)
    if schedule.mixing:
        mixing, order = map(launcher.on_device, schedule.mixing)
        mixed = gpu.empty(z.shape, z.dtype)
        _multiply(gpu, mixing, z, mixed, order=order)
        z = mixed
    is_direct = out.dtype == z.dtype and out.flags.c_contiguous
    w = out if is_direct else gpu.empty(out.shape, z.dtype)
    if isinstance(plan.in_time, Bridge):
        argument = abi.bridge(z.dtype).pack(
            normals=z.data.ptr,
            knots=in_time.data.ptr,
            out=w.data.ptr,
            count=w.size,
            steps=len(plan.in_time.places),
        )
        _launch(gpu, bridge_source, w, np.void(argument), np.uint32(plan.starts_at_zero))
    else:
        _multiply(gpu, in_time, z, w)
    if not is_direct:
        out[...] = w


def _vectors(launcher: Launcher, job: Job, z: AnyArray, out: AnyArray) -> None:
    """Write mean + factor @ z to `out`. cuBLAS serves a large factor that all the means share."""
    gpu, is_large = launcher.gpu, job.distribution.transform.cuda == "product"
    for index, (mean, factor) in job.parameters[0].pieces():
        normals, target, batch = block_of(z, index), block_of(out, index), factor.host.shape[:-2]
        if is_large and not batch:
            x = normals.reshape(-1, z.shape[-1]) @ launcher.on_device(factor).T
        else:
            x, which = gpu.empty(target.shape, z.dtype), None
            if math.prod(batch) > 1:
                which = gpu.empty(target.shape[:-1], np.dtype(np.uint32))
                which[...] = gpu.upload(np.arange(math.prod(batch), dtype=np.uint32).reshape(batch))
            normals = normals if normals.flags.c_contiguous else normals.copy()
            _multiply(gpu, gpu.upload(factor.host.mT), normals, x, which)
        # Waiting bounds the pinned memory that the pieces of a batch hold.
        gpu.add(x.reshape(target.shape), gpu.upload(mean, wait=mean.ndim > 1), target)


class Pass(NamedTuple):
    run: Callable[[Launcher, Job, AnyArray, AnyArray], None]
    capture_refusal: str


BY_NAME: dict[SecondPass, Pass] = {
    "product": Pass(_vectors, "a covariance this large needs cuBLAS, which CuPy cannot capture"),
    "ordered sum": Pass(_vectors, "a batch of means or matrices has to come from the host"),
    "paths": Pass(_paths, "Brownian paths need their times from the host"),
}
