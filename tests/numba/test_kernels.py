"""In a kernel, streams give the values that `njit` gives, or do not compile. And kernels link."""

import numba
import numpy as np
import pytest
from numba.core.errors import TypingError
from numba.extending import register_jitable

import gpugauss.numba  # noqa: F401
from tests.helpers import assert_same, python


@register_jitable
def started(s, i):
    return s[i]


@register_jitable
def started_in_a_tuple(s, i):
    return s[i], 1


@register_jitable
def started_twice(s, i):
    return s.generator(i), s[7]


@register_jitable
def with_a_draw(rng):
    return rng, rng.random()


def returned(s, out):
    out[0] = started(s, 0).random()


def returned_in_a_tuple(s, out):
    a, _ = started_in_a_tuple(s, 0)
    b, _ = started_in_a_tuple(s, 1)
    out[0], out[1] = a.random(), b.random()


def returned_as_a_pair(s, out):
    out[0] = started_twice(s, 0)[0].random()


def previous(s, out):
    current = s[0]
    for i in range(len(out)):
        before = current
        current = s[i + 1]
        out[i] = before.random() - current.random()


def kept_in_a_tuple(s, out):
    best = s[0], 0.0
    for i in range(len(out)):
        pair = with_a_draw(s.generator(i))
        if pair[1] > best[1]:
            best = pair
    out[0] = best[0].random()


def constant_index(s, out):
    before = s[0]
    for i in range(len(out)):
        current = s[1]
        out[i] = before.random() - current.random()
        before = current


@pytest.mark.parametrize(
    ("body", "match"),
    [
        (returned, "cannot return a stream"),
        (returned_in_a_tuple, "cannot return a stream"),
        (returned_as_a_pair, "cannot return a stream"),
        (previous, "would overwrite it"),
        (kept_in_a_tuple, "would overwrite it"),
        (constant_index, "would overwrite it"),
    ],
)
def test_a_stream_that_would_be_overwritten(cuda, numba_cuda, body, match):
    with pytest.raises(TypingError, match=match):
        numba_cuda.jit(body)[1, 1](cuda.rng(1).streams(), cuda.xp.zeros(6))


def strided(s, out):
    common = s[99]
    for i in range(0, len(out), 2):
        rng = s[i]
        same, out[i] = with_a_draw(rng)
        out[i + 1] = same.random() - rng.random() - common.random()


def replaced_now_and_then(s, out):
    rng = s[0]
    for i in range(len(out)):
        out[i] = rng.random()
        if i % 2:
            rng = s[i]
    out[0] = rng.random()


@pytest.mark.parametrize("body", [strided, replaced_now_and_then])
def test_ordinary_loops_give_the_values_of_njit(cuda, numba_cuda, body):
    streams, kernel = cuda.rng(1).streams(), numba_cuda.jit(body)
    kernel[1, 1](streams, out := cuda.xp.zeros(6))
    numba.njit(body)(streams, expected := np.zeros(6))
    assert_same(out, expected)
    (ptx,) = kernel.inspect_lto_ptx().values()
    if body is strided:
        assert "ld.local" not in ptx  # Its streams are in registers.


@pytest.mark.slow
def test_the_real_linker_makes_machine_code(software, numba_cuda):
    """It runs in a process of its own, because a bad link can crash."""
    code = """
        import warnings; warnings.simplefilter("ignore")
        import numpy as np, gpugauss, gpugauss.numba
        from numba import cuda
        from numba.cuda.cudadrv.driver import _Linker

        def link_and_stop(linker):  # The software GPU cannot load machine code.
            raise StopIteration(linker.complete_for_a_card().code[1:4].decode())

        def kernel(streams, out):
            rng = streams[cuda.grid(1)]
            out[0] = rng.normal() + rng.normal(dtype=np.float32) + rng.random_raw()
            out[1] = rng.random() + streams[0].random(dtype=np.float32)

        _Linker.complete = link_and_stop
        streams = gpugauss.default_rng(1, device="cuda").streams()
        for options in {"debug": True, "opt": False}, {"debug": True}, {"lto": False}, {}:
            try:
                cuda.jit(**options)(kernel)[1, 1](streams, cuda.device_array(2))
            except StopIteration as linked:
                print(linked)"""
    assert python(code).split() == ["ELF"] * 4


def test_a_kernel_that_draws_is_never_cached(cuda, numba_cuda, tmp_path, monkeypatch):
    """So an upgrade cannot leave it stale."""
    monkeypatch.setattr(numba_cuda.config, "CACHE_DIR", str(tmp_path))
    with pytest.raises(RuntimeError, match="Cannot pickle CUDACodeLibrary with linking files"):
        numba_cuda.jit(cache=True)(strided)[1, 1](cuda.rng(1).streams(), cuda.xp.zeros(6))
