"""A billion float32 normals on a GPU agree with the CPU's, through each interface.

The software GPU draws fewer.
"""

import importlib

import pytest

import gpugauss
from tests.helpers import BOUND, assert_within

pytestmark = pytest.mark.slow
BLOCK = 1 << 24


@pytest.fixture
def size(cuda):
    return 5_000_000 if cuda.software else 10**9


def assert_agree(on_gpu, on_cpu, to_host=lambda block: block):
    assert on_gpu.shape == on_cpu.shape
    for start in range(0, len(on_cpu), BLOCK):
        block = slice(start, start + BLOCK)
        assert_within(to_host(on_gpu[block]), on_cpu[block], 2 * BOUND["float32"])


def test_a_generator(size):
    rngs = gpugauss.default_rng(42), gpugauss.default_rng(42, device="cpu")
    assert rngs[0].device == "cuda:0"
    assert_agree(*(rng.standard_normal(size, "float32") for rng in rngs))


def test_pytorch(size, torch):
    def draw(device):
        torch.manual_seed(42)
        return importlib.import_module("gpugauss.torch").randn(size, device=device)

    assert_agree(draw("cuda"), draw("cpu"), torch.Tensor.cpu)


def test_jax(size, jax_gpu):
    def draw(platform):
        key = jax_gpu.device_put(jax_gpu.random.key(42), jax_gpu.devices(platform)[0])
        drawn = importlib.import_module("gpugauss.jax").normal(key, size)
        assert drawn.device.platform == platform
        return drawn

    assert_agree(draw("gpu"), draw("cpu"))
