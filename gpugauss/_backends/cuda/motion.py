"""Turning an increment of a Brownian motion into one launch of kernels/motion.cuh."""

import functools
import itertools

import numpy as np

from gpugauss._backends.cuda import abi, geometry, source
from gpugauss._backends.cuda.gpu import Gpu, Kernel
from gpugauss._backends.cuda.launch import BLOCK, BLOCK_ASSERTION, Launcher
from gpugauss._backends.increment import Increment
from gpugauss._util import dtypes
from gpugauss._util.blocks import merged
from gpugauss._util.dtypes import AnyArray, Dtype
from gpugauss.reference._motion import MAX_TERMS

_TERMS = abi.Struct(
    f"Terms<{MAX_TERMS}>",
    nodes=abi.U64.array(MAX_TERMS),
    weights=abi.DOUBLE.array(MAX_TERMS),
    end_from=abi.U32,
    coarse_from=abi.U32,
    count=abi.U32,
)


@functools.cache
def _argument(dtype: Dtype, axes: int) -> abi.Struct:
    """Describe the kernel's argument. With 0 axes, the output is written in aligned vectors."""
    real, value = abi.number(dtypes.working(dtype)), abi.number(dtype)
    grid = abi.grid("i64", max(axes, 1), 0)
    out = abi.strided(value, axes, -1) if axes else abi.dense(value, False)
    return abi.Struct(
        f"Increment<{real.name}, {grid.name}, {out.name}, {int(not axes)}, {MAX_TERMS}>",
        tables=abi.TABLES,
        stream_tables=abi.TABLES,
        roots=abi.PCG_STATE.pointer(),
        rows=abi.U64,
        length=abi.U64,
        start_total=abi.dense(real, False),
        end_total=abi.dense(real, False),
        grid=grid,
        out=out,
        terms=_TERMS,
    )


def kernel_source(dtype: Dtype, axes: int) -> str:
    argument = _argument(dtype, axes)
    return f"""{source.inlined("motion.cuh")}
using namespace gpugauss;
{abi.assertions(argument)}
{BLOCK_ASSERTION}
extern "C" __global__ void __launch_bounds__(kBlockThreads, 2)
gpugauss_motion(const {argument.name} increment) {{ increment(); }}
"""


@functools.cache
def _kernel(gpu: Gpu, dtype: Dtype, axes: int) -> Kernel:
    return gpu.compile(kernel_source(dtype, axes), "gpugauss_motion")


def _packed_terms(increment: Increment) -> bytes:
    nodes, weights = zip(*increment.terms, strict=True)
    end_from, coarse_from, count = itertools.accumulate(map(len, nodes))
    return _TERMS.pack(
        nodes=np.concatenate(nodes).tobytes(),
        weights=np.concatenate(weights).tobytes(),
        end_from=end_from,
        coarse_from=coarse_from,
        count=count,
    )


def _address(array: AnyArray | None) -> bytes:
    return abi.packed_strided(0 if array is None else array.data.ptr, ())


def launch(launcher: Launcher, stream_tables: bytes, increment: Increment, out: AnyArray) -> None:
    """Queue the kernel, for an output on the device with any strides."""
    length, rows = increment.length, len(increment.roots.host)
    vector = 16 // increment.normals.working.itemsize
    extents, strides = (out.size,), ()
    if length % vector or out.data.ptr % 16 or not out.flags.c_contiguous:
        steps = geometry.element_steps((out.dtype, out.shape, out.strides), out.itemsize)
        extents, strides = zip(*(merged(out.shape, steps) or [(1, 0)]), strict=True)
    roots = launcher.on_device(increment.roots)
    argument = _argument(out.dtype, len(strides)).pack(
        tables=launcher.tables,
        stream_tables=stream_tables,
        roots=roots.data.ptr,
        rows=rows,
        length=length,
        start_total=_address(increment.start.total),
        end_total=_address(increment.end.total),
        grid=abi.packed_axes(*((extent, 0) for extent in extents)),
        out=abi.packed_strided(out.data.ptr, strides),
        terms=_packed_terms(increment),
    )
    threads = rows * -(-length // vector)
    kernel = _kernel(launcher.gpu, out.dtype, len(strides))
    kernel((-(-threads // BLOCK[0]),), BLOCK, (np.void(argument),))
