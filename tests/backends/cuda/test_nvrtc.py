"""Every variant compiles for real GPUs, keeps its values in registers, and rounds one way."""

import itertools

import numpy as np
import pytest

import gpugauss
from bench import in_kernel
from bench.nvrtc import compile_for, local_bytes
from gpugauss._backends.cuda import gather, motion, passes, variants
from gpugauss._backends.cuda.abi import (
    ADVANCE,
    BATCH_START,
    DERIVE_STREAMS,
    DEVICE_START,
    HOST_START,
    net_start,
    slice_start,
)
from gpugauss._backends.cuda.gpu import COMPILE_OPTIONS
from gpugauss._backends.cuda.variants import ALIGNED, Layout
from gpugauss._check import device
from gpugauss._distributions import lognormal, multivariate, normal, samplers, truncated, uniform
from gpugauss._util.dtypes import FLOAT16, FLOAT32
from tests.backends.cuda import test_in_kernel
from tests.backends.cuda.fusing import fusable_sums
from tests.helpers import METHODS, REAL_DTYPES

ARCHITECTURES = [75, 80, 86, 89, 90, 100, 120]


def fills():
    """Yield each method, law, dtype, origin and layout, in the pairings that bear on each other."""
    yield "raw", uniform.words(), HOST_START, Layout()
    for dtype in REAL_DTYPES:
        yield (
            f"plain {dtype}",
            normal.standard(dtype),
            HOST_START,
            Layout(),
        )
        for method in METHODS:
            yield f"{method} {dtype}", normal.shifted(dtype, method, None), HOST_START, Layout(True)
        for make, shifts in itertools.product((normal.signed, normal.shifted), (False, True)):
            name = f"{make.__name__} in place, {'odd' if shifts else 'even'}, {dtype}"
            yield name, make(dtype), HOST_START, Layout(shifts, in_place=True)
        yield f"signed {dtype}", normal.signed(dtype), DEVICE_START, Layout(True, in_place=True)
        yield f"uniform {dtype}", uniform.interval(dtype), HOST_START, Layout(True)
        yield f"lognormal {dtype}", lognormal.lognormal(dtype), HOST_START, Layout(True)
        yield f"truncated {dtype}", truncated.truncated(dtype), HOST_START, Layout()
        for shape in *((d, d) for d in (1, 2, 3, 8, 15, 16)), (1, 16), (16, 15), (9, 2):
            distribution = multivariate.multivariate(dtype, *shape)
            yield f"multivariate {shape} {dtype}", distribution, DEVICE_START, Layout()
        shifted = normal.shifted(dtype)
        for origin in DEVICE_START, BATCH_START, slice_start(1), slice_start(3):
            yield f"{origin.name} {dtype}", shifted, origin, Layout(True)
        arrays = (FLOAT16, 1), (np.dtype("int64"), -1)
        for name, origin, layout in (
            ("in place", DEVICE_START, Layout(True, in_place=True)),
            ("one axis", HOST_START, Layout(axes=1, parameters=((shifted.dtype, 1), None))),
            (
                "by row",
                HOST_START,
                Layout(axes=2, parameters=((np.dtype("bfloat16"), 0), (FLOAT32, 0))),
            ),
            ("by row, crossing", HOST_START, Layout(True, 2, False, 1, None, (None, (FLOAT32, 0)))),
            (
                "aligned",
                HOST_START,
                Layout(False, 2, False, 0, ALIGNED, (None, (FLOAT32, ALIGNED))),
            ),
            ("crossing", BATCH_START, Layout(True, axes=2, crossings=1, parameters=arrays)),
            ("wide", slice_start(2), Layout(False, 2, True, 1, -1, arrays)),
            ("four axes", DEVICE_START, Layout(False, 4, True, 2, -1, arrays)),
        ):
            yield f"{name} {dtype}", shifted, origin, layout
    for dtype in REAL_DTYPES:
        yield f"exponential {dtype}", samplers.exponential(dtype), HOST_START, Layout()
    for dtype in *REAL_DTYPES, "bool":
        yield f"bernoulli {dtype}", samplers.bernoulli(dtype), HOST_START, Layout()
    for name, layout in (
        ("integers", Layout()),
        ("carried integers", Layout(in_place=True)),
        ("permutation", Layout(axes=1, parameters=(None, None, (np.dtype("int64"), 1)))),
    ):
        yield name, samplers.integers("int64"), HOST_START, layout
    yield "Sobol uniform", uniform.leading("float32"), net_start(1), Layout()
    for dtype in "float32", "float64":
        quantiles = normal.standard(dtype, "inverse-cdf")
        for digits in 2, 10:
            yield f"Sobol {digits} {dtype}", quantiles, net_start(digits), Layout()
        vectors = multivariate.multivariate(dtype, 3, 3, "inverse-cdf")
        yield f"Sobol multivariate {dtype}", vectors, net_start(2), Layout()
        for terms in 1, 65535:
            yield f"clt {terms} {dtype}", normal.shifted(dtype, "clt", terms), HOST_START, Layout()
        layout = Layout(axes=2, crossings=2, parameters=((np.dtype(dtype), 1),) * 4)
        yield f"truncated arrays {dtype}", truncated.truncated(dtype), HOST_START, layout
    for dtype in "complex64", "complex128":
        yield dtype, normal.shifted(dtype), HOST_START, Layout(True)


def gathers():
    """Yield each method, dtype and type of index, with few and many axes."""
    index_types = itertools.cycle(map(np.dtype, ["i8", "u1", "i4", "u8", "i1", "u2", "i2", "u4"]))
    dtypes = [*REAL_DTYPES, "complex64", "complex128"]
    kinds = [(dtype, "box-muller") for dtype in dtypes]
    for dtype, method in kinds + list(itertools.product(dtypes[:2], METHODS[1:])):
        distribution = normal.shifted(dtype, method, None)
        for axes, has_arrays in (2, False), (5, True):
            are_arrays = (has_arrays,) * len(distribution.names)
            variant = gather.Variant(distribution, next(index_types), axes, are_arrays)
            yield f"gather {method} {dtype}, {axes} axes", variant


OURS = {
    **{name: variants.fill_kernel(*variant)[0] for name, *variant in fills()},
    **{action.name: variants.single_thread_kernel(action) for action in (ADVANCE, DERIVE_STREAMS)},
    **{f"bridge {real}": passes.bridge_source(np.dtype(real)) for real in ("f4", "f8")},
    **{f"product {real}": passes.product_source(np.dtype(real)) for real in ("f4", "f8")},
    **{name: gather.kernel_source(variant) for name, variant in gathers()},
    **{
        f"motion {dtype}, {axes} axes": motion.kernel_source(np.dtype(dtype), axes)
        for dtype, axes in itertools.product(REAL_DTYPES, (0, 1, 4))
    },
    **{f"reduce {dtype}": device.kernel_source(np.dtype(dtype)) for dtype in REAL_DTYPES},
}
# Users compile these, with the compiler's own options.
USERS = {
    **{style: in_kernel.walk_source(style, in_kernel.OURS)[0] for style in in_kernel.STYLES},
    "in a kernel": gpugauss.device_source() + test_in_kernel.SOURCE,
}
SOURCES = {name: (text, *COMPILE_OPTIONS) for name, text in OURS.items()} | {
    name: (text,) for name, text in USERS.items()
}


@pytest.mark.parametrize("name", SOURCES)
def test_compiles_without_spills_warnings_or_fusable_sums(name, pytestconfig):
    in_turn = ARCHITECTURES[list(SOURCES).index(name) % len(ARCHITECTURES)]
    for architecture in ARCHITECTURES if pytestconfig.option.every_architecture else [in_turn]:
        _, ptx, log = compile_for(architecture, *SOURCES[name])
        assert local_bytes(log) == 0, log
        assert "warning" not in log
        assert fusable_sums(ptx) == []


def test_a_spill_is_noticed():
    source = 'extern "C" __global__ void k(int* p) { int a[99] = {}; a[p[0]] = 1; p[1] = a[p[2]]; }'
    assert local_bytes(compile_for(90, source).log) > 0


@pytest.mark.parametrize(("product", "count"), [("p[0] * p[1]", 1), ("__fmul_rn(p[0], p[1])", 0)])
def test_a_fusable_sum_is_noticed(product, count):
    source = f"""extern "C" __global__ void k(float* p, int n) {{
      float x = {product}; if (n) x = p[2]; p[3] = x + p[4]; }}"""
    assert len(fusable_sums(compile_for(90, source).ptx)) == count
