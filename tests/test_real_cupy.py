"""What the stand-in assumes of CuPy, checked on the parts of CuPy that run without a driver."""

import ctypes
import inspect
import re
from pathlib import Path

import numpy as np
import pytest

import gpugauss
from bench.nvrtc import compile_cubin
from gpugauss.cuda import gpu
from tests import test_in_kernel
from tests.standin import cupy as standin_cupy

cupy = pytest.importorskip("cupy")


@pytest.mark.parametrize(
    "path", ["cuda", "cuda.runtime", "cuda.Stream", "cuda.Event", "cuda.nvrtc"]
)
def test_the_stand_in_has_no_name_that_cupy_lacks(path):
    ours, real = standin_cupy, cupy
    for name in path.split("."):
        ours, real = getattr(ours, name), getattr(real, name)
    names = [name for name in vars(ours) if not name.startswith("_")]
    assert names and [name for name in names if not hasattr(real, name)] == []


def test_the_seam_calls_only_what_cupy_has():
    calls = re.findall(r"self\._(cupy|runtime)\.([\w.]+)", inspect.getsource(gpu))
    assert len(calls) > 20
    for root, path in calls:
        target = cupy if root == "cupy" else cupy.cuda.runtime
        for name in path.split("."):
            target = getattr(target, name)
    assert hasattr(cupy.RawKernel, "kernel")
    for name in "memcpyDeviceToHost", "memoryTypeHost":
        assert getattr(standin_cupy.runtime, name) == getattr(cupy.cuda.runtime, name)


def test_only_the_seam_imports_cupy():
    sources = Path(gpugauss.__file__).parent.rglob("*.py")
    importers = [p.name for p in sources if re.search(r"(import|from) cupy", p.read_text())]
    assert importers == ["gpu.py"]


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x,
        lambda x: x[None, None, ...],
        lambda x: x[::-1, None, ::-1, ...],
        lambda x: x[None][0, 1:2, 2:3, ...],
        lambda x: x[1, 2][None, ...][0, ...],
        lambda x: x.T[1:].real,
    ],
)
@pytest.mark.parametrize("strides", [None, (-64, 16)])
@pytest.mark.parametrize("dtype", ["complex64", "bfloat16"])
def test_views_of_foreign_memory(view, strides, dtype):
    def facts(array):
        moving = [s for s, extent in zip(array.strides, array.shape, strict=True) if extent > 1]
        return array.data.ptr, array.data.device_id, array.shape, moving, array.flags.c_contiguous

    real = gpu.Gpu(0).wrap(4096, (3, 4), np.dtype(dtype), strides, None, 0)
    pointer = standin_cupy.cuda.MemoryPointer(standin_cupy.cuda.UnownedMemory(4096, 0, None, 0), 0)
    assert facts(view(real)) == facts(view(standin_cupy.ndarray((3, 4), dtype, pointer, strides)))


def test_foreign_streams():
    assert gpu.Gpu(0).foreign_queue(1234).ptr == 1234


def test_cupy_passes_streams_by_value(standin):
    streams = standin.rng(1).streams()
    scalar = cupy._core._scalar.CScalar(streams)
    assert ctypes.string_at(scalar.ptr, streams.nbytes) == streams.tobytes()


def test_the_headers_compile_beside_cupys_in_an_elementwise_kernel():
    include = Path(cupy.__file__).parent / "_core" / "include"
    folders = [
        include,
        *(include / "cupy" / "_cccl" / name for name in ("cub", "thrust", "libcudacxx")),
    ]
    source = f"""
        #include <cupy/complex.cuh>
        #include <cupy/carray.cuh>
        #include <cupy/atomics.cuh>
        {gpugauss.device_source()}
        extern "C" __global__ void each(const CArray<gpugauss::u64, 1, 1, 1> streams, float* out) {{
          CUPY_FOR(i, 9) {{ float& z = out[i]; {test_in_kernel.ELEMENTWISE}; }}
        }}"""
    cubin, _ = compile_cubin(source, 90, *(f"-I{folder}" for folder in folders))
    assert b"each" in cubin
