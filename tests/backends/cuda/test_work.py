"""The work that a call gives the GPU, where it can be counted without one."""

import re

import numpy as np
import pytest

from bench import nvrtc
from gpugauss import reference
from gpugauss._backends import second_pass
from gpugauss._backends.cuda import abi, product, variants
from gpugauss._backends.cuda.gpu import Gpu
from gpugauss._distributions import normal
from tests.backends.cuda.launches import launches
from tests.helpers import assert_same, assert_within, capture, host


@pytest.mark.parametrize(
    ("size", "kernels"), [(5, 1), (4099, 1), (8192, 1), (8193, 2), (70_001, 2)]
)
def test_a_small_captured_draw_is_one_kernel(software, size, kernels):
    rng, twin = software.rng(1, capturable=True), software.rng(1)
    out = software.xp.empty(size, "float32")
    with capture(software) as graph:
        assert launches(software, lambda: rng.standard_normal(out=out)) == kernels
    for _ in range(3):
        graph.replay()
        assert_same(out, twin.standard_normal(size, "float32"))


def test_the_blocks_of_a_captured_draw_share_no_counter():
    """Two replays that overlapped would leave one wrong for good, and later draws would repeat."""
    text, _ = variants.fill_kernel(normal.standard("float32"), abi.DEVICE_START, variants.Layout())
    assert not re.search(r"\b(atom|red|membar|fence)\.", nvrtc.compile_for(90, text).ptx)
    assert set(abi.STORED.fields.values()) == {abi.POSITION}


def test_a_capturable_draw_in_several_kernels_moves_once(cuda, monkeypatch):
    monkeypatch.setattr(second_pass, "BLOCK_BYTES", 1000)
    rng, twin = cuda.rng(1, capturable=True), cuda.rng(1)
    for each in rng, twin:
        each.standard_normal(1)
    assert_same(*(each.brownian_paths([1, 2, 3], 99) for each in (rng, twin)))
    assert rng.state == twin.state


@pytest.mark.parametrize("k", [17, 20])
@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16"])
@pytest.mark.parametrize("step", [1, 2])
def test_a_large_product_adds_the_mean_itself(cuda, monkeypatch, k, dtype, step):
    monkeypatch.setattr(product, "MIN_FOLDED", 1)
    monkeypatch.setattr(second_pass, "BLOCK_BYTES", 4000)
    monkeypatch.setattr(Gpu, "add", None)
    mean, factor = np.arange(19.0), np.random.default_rng(1).normal(size=(19, k)) / k
    out = cuda.xp.empty((150 * step, 19), dtype)[::step]
    cuda.rng(1).multivariate_normal(mean, factor=factor, out=out)
    z = host(cuda.rng(1).standard_normal((150, k), "float64" if dtype == "float64" else "float32"))
    bound = {"float64": 1e-13, "float32": 1e-5, "bfloat16": 0.07}[dtype]
    assert_within(out, reference.multivariate_normal(z, mean, factor), bound)


def test_each_block_of_a_large_product_is_one_fill_and_cublas(software, monkeypatch):
    monkeypatch.setattr(product, "MIN_FOLDED", 1)
    monkeypatch.setattr(second_pass, "BLOCK_BYTES", 10 * 24 * 8)
    draw = software.rng(1).multivariate_normal
    counts = [launches(software, lambda n=n: draw(np.ones(20), np.eye(20), n)) for n in (20, 70)]
    assert counts[1] - counts[0] == 5


@pytest.mark.parametrize(
    ("columns", "offset", "axis", "loads"), [(64, 0, 1, 1), (64, 1, 1, 4), (61, 0, 0, 2)]
)
def test_the_loads_for_a_vector_of_scales(cuda, monkeypatch, columns, offset, axis, loads):
    texts, write = [], variants.fill_kernel
    rng, shape = cuda.rng(1), (1, columns) if axis else (40, 1)
    scale = cuda.rng(2).random(np.prod(shape) + offset, "float32")[offset:].reshape(shape)
    expected = cuda.rng(1).standard_normal((40, columns), "float32") * scale
    rng._drawer.backend.launcher.forget()
    monkeypatch.setattr(variants, "fill_kernel", lambda *v: texts.append(v) or write(*v))
    assert_same(rng.normal(0, scale, (40, columns), dtype="float32"), expected)
    ptx = nvrtc.compile_for(90, write(*texts[0])[0]).ptx
    rounds = ptx.split("st.global.v4.b32")[1:-1]  # Each lies between two stores of the main loop.
    assert (
        min(text.count("ld.global.f32") + text.count("ld.global.v4.f32") for text in rounds)
        == loads
    )
