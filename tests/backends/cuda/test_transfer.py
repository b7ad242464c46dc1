"""A GPU generator filling host arrays, and the memory that draws take."""

import tracemalloc

import numpy as np
import pytest

import gpugauss
from gpugauss._backends.cuda import transfer
from gpugauss._util import threads
from tests.helpers import assert_same, host, pool_growth


def pinned(cuda, shape, dtype):
    count = int(np.prod(shape))
    memory = cuda.xp.cuda.alloc_pinned_memory(count * np.dtype(dtype).itemsize)
    return np.frombuffer(memory, dtype, count).reshape(shape)


@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16", "complex64"])
@pytest.mark.parametrize("capturable", [False, True])
def test_every_kind_of_host_array(cuda, monkeypatch, tmp_path, dtype, capturable):
    monkeypatch.setattr(transfer, "BUFFER_BYTES", 10_000)
    monkeypatch.setattr(transfer, "PINNED_BUFFER_BYTES", 30_000)
    shape, rng, twin = (7, 3001), cuda.rng(1, capturable=capturable), cuda.rng(1)
    for out in (
        np.empty(shape, dtype),
        np.empty(shape, dtype, order="F"),
        np.empty((14, 3001), dtype)[::-2],
        pinned(cuda, shape, dtype),
        pinned(cuda, shape[::-1], dtype).T,
        np.memmap(tmp_path / "mapped", dtype, "w+", shape=shape),
    ):
        assert rng.normal(1, 2, out=out) is out
        assert_same(out.copy(), twin.normal(1, 2, shape, dtype=dtype))


def test_device_parameters_are_waited_for(cuda):
    out = np.empty((3, 5))
    with cuda.xp.cuda.Stream(non_blocking=True):
        loc = cuda.rng(2).standard_normal(5)
        cuda.rng(3).normal(loc, 0, out=out)
        assert (out == host(loc)).all()


def test_a_host_array_takes_a_few_device_buffers(cuda, pooled):
    rng, out = cuda.rng(4), np.empty(12 << 20, "float32")
    assert pool_growth(cuda, lambda: rng.standard_normal(out=out)) <= 32 << 20
    assert_same(out[-5:], cuda.rng(4).lazy_normal(size=out.size, dtype="float32")[-5:])


def test_four_gib_take_no_temporary(roomy, pooled):
    rng, scale = roomy.rng(5), roomy.xp.zeros(1024)

    def draw():
        x = rng.standard_normal((2**20, 1024), "float32")
        rng.normal(x, scale, out=x)

    with roomy.only_end_blocks(1):
        assert pool_growth(roomy, draw) <= 2**32 + 2**20


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, x: rng.standard_normal(out=x),
        lambda rng, x: rng.normal(x, x, out=x),
        lambda rng, x: rng.standard_normal(out=x[:500], method="clt", terms=65536),
    ],
)
def test_the_cpu_takes_no_temporary(monkeypatch, draw):
    monkeypatch.setattr(threads, "cores", lambda: 2)
    rng, x = gpugauss.default_rng(6, device="cpu"), np.ones(2**24, "float32")
    tracemalloc.start()
    draw(rng, x)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2 * (16 << 20)


def test_many_generators_hold_no_samples():
    generators = gpugauss.default_rng(7, device="cpu").spawn(300)
    tracemalloc.start()
    for rng in generators:
        for _ in range(8):
            rng.standard_normal(4096)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 3 << 20


def test_the_number_of_threads_changes_nothing(monkeypatch):
    results = []
    for cores in 1, 5:
        monkeypatch.setattr(threads, "cores", lambda cores=cores: cores)
        results.append(gpugauss.default_rng(7, device="cpu").standard_normal(500_001))
    assert_same(*results)
