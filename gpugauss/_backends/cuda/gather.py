"""Launching kernels/gather.cuh for a job that is selected by an array of indices."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from gpugauss._backends.cuda import abi, geometry, source
from gpugauss._backends.cuda.gpu import Gpu, Kernel
from gpugauss._backends.cuda.launch import BLOCK, BLOCK_ASSERTION, Launcher
from gpugauss._backends.job import Job
from gpugauss._distributions.base import CudaStruct, Distribution
from gpugauss._sequence.span import Picks
from gpugauss._util.blocks import merged
from gpugauss._util.dtypes import AnyArray, Dtype

PIECE = 8  # values that a thread makes after its one jump


class Variant(NamedTuple):
    distribution: Distribution
    index_dtype: Dtype
    axes: int
    are_arrays: tuple[bool, ...]  # for each parameter


@functools.lru_cache(maxsize=1024)
def _argument(variant: Variant) -> abi.Struct:
    distribution, index_dtype, axes, are_arrays = variant
    index, value = abi.number(index_dtype), abi.number(distribution.value_dtype)
    real = abi.number(distribution.working)
    gather = abi.Struct(
        f"Gather<{index.name}, {value.name}, {axes}, {PIECE}>",
        tables=abi.TABLES,
        corner=abi.HOST_START,
        threads=abi.U64,
        length=abi.U64,
        pieces=abi.grid("i64", axes, 0),
        extent=abi.U64,
        step=abi.U64,
        indices=abi.strided(index, axes, -1),
        out=abi.strided(value, axes, -1),
    )
    array = abi.strided(real, axes, -1)
    table = abi.Struct(f"Table<{real.name}, {axes}>", array=array, stride=abi.I64)
    parameters = {
        f"parameter{place}": table if is_array else abi.scalar(real)
        for place, is_array in enumerate(are_arrays)
    }
    return abi.Struct("Launch", gather=gather, **parameters)


def kernel_source(variant: Variant) -> str:
    distribution, argument = variant.distribution, _argument(variant)
    method, transform = distribution.method, distribution.transform.cuda
    assert isinstance(transform, CudaStruct)
    method_name = method.cuda_struct.format(abi.number(distribution.working).name)
    transform_name = f"{transform.name}<{abi.number(distribution.value_dtype).name}>"
    passed = ", ".join(f"launch.{name}" for name in argument.fields if name != "gather")
    return f"""{source.inlined("gather.cuh", method.header, transform.header)}
using namespace gpugauss;
struct Launch {{ {" ".join(f"{part.name} {name};" for name, part in argument.fields.items())} }};
{abi.assertions(argument)}
{BLOCK_ASSERTION}
extern "C" __global__ void __launch_bounds__(kBlockThreads, 1)
gpugauss_gather(const Launch launch) {{
  launch.gather.fill<{transform_name}, {method_name}>({passed});
}}
"""


@functools.lru_cache(maxsize=1024)
def _kernel(gpu: Gpu, variant: Variant) -> Kernel:
    return gpu.compile(kernel_source(variant), "gpugauss_gather")


def _steps(array: AnyArray, unit: int | None = None) -> tuple[int, ...]:
    return geometry.element_steps((array.dtype, array.shape, array.strides), unit or array.itemsize)


def launch(launcher: Launcher, job: Job, picks: Picks, out: AnyArray) -> None:
    """Queue the kernel. The parameters are on the host, and the indices on the host or device."""
    gpu, distribution, indices = launcher.gpu, job.distribution, picks.indices
    if isinstance(indices, np.ndarray):
        indices = gpu.upload(indices)
    tables = {  # The indices select along the first axis of each table.
        place: gpu.upload(np.array(array, distribution.working, order="C", ndmin=out.ndim + 1))
        for place, array in enumerate(job.parameters)
        if isinstance(array, np.ndarray)
    }

    # The two parts of a complex element are one more axis. The innermost axis must be a run.
    axes = merged(
        (*job.shape, distribution.samples_per_element),
        (*job.steps, 1),
        (*_steps(indices), 0),
        (*_steps(out, distribution.value_dtype.itemsize), 1),
        *((*_steps(table)[1:], 0) for table in tables.values()),
    )
    if not axes or axes[0][1] != 1:
        axes.insert(0, (1,) + (0,) * (3 + len(tables)))
    (length, *outer), steps, index_strides, out_strides, *table_strides = zip(*axes, strict=True)
    extents = (-(-length // PIECE), *outer)

    are_arrays = tuple(place in tables for place in range(len(job.parameters)))
    variant = Variant(distribution, indices.dtype, len(axes), are_arrays)
    kernel, argument = _kernel(gpu, variant), _argument(variant)
    parts: dict[str, Any] = argument.fields
    fields = {
        "gather": parts["gather"].pack(
            tables=launcher.tables,
            corner=abi.HOST_START.pack(pcg=picks.pcg.packed, first=job.span.first),
            threads=math.prod(extents),
            length=length,
            pieces=abi.packed_axes(*zip(extents, steps, strict=True)),
            extent=picks.extent,
            step=picks.step,
            indices=abi.packed_strided(indices.data.ptr, index_strides),
            out=abi.packed_strided(out.data.ptr, out_strides),
        )
    }
    for place, parameter in enumerate(job.parameters):
        name = f"parameter{place}"
        if (table := tables.get(place)) is None:
            fields[name] = parts[name].pack(value=parameter)
        else:
            array = abi.packed_strided(table.data.ptr, table_strides.pop(0))
            fields[name] = parts[name].pack(array=array, stride=_steps(table)[0])
    job.commit()
    kernel((-(-math.prod(extents) // BLOCK[0]),), BLOCK, (np.void(argument.pack(**fields)),))
