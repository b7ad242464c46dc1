"""Draws in users' Numba code give what the same body gives uncompiled, on the CPU and on a GPU."""

import gc
import itertools
import re

import numba
import numpy as np
import pytest
from numba.core.errors import TypingError
from numba.core.runtime import _nrt_python, rtsys

import gpugauss
import gpugauss.numba
from gpugauss._sequence.methods import SPARE_NUMBERS
from tests.helpers import assert_same, assert_within, host

FAR = np.array([0, 1, 1023, 1024, 2**40 + 5, 2**64 - 1], np.uint64)


def by_choice(rng, choices, out):
    for i in range(len(out)):
        if choices[i] == 0:
            out[i] = rng.standard_normal()
        elif choices[i] == 1:
            out[i] = rng.standard_normal(dtype=np.float32)
        elif choices[i] == 2:
            out[i] = rng.random()
        elif choices[i] == 3:
            out[i] = rng.random(dtype="float32")
        elif choices[i] == 4:
            out[i] = rng.normal(0.25, scale=0.5)
        elif choices[i] == 5:
            out[i] = rng.normal(1, 0.3, dtype=np.float32)
        else:
            out[i] = rng.random_raw() % np.uint64(2**50)


def some_choices(count):
    """Return the kinds in every order, and in runs that cross a block of words."""
    numbers = np.random.default_rng(0)
    runs = np.repeat(np.arange(7), 71)
    in_turn = ([0, 2] * length + [length % 3] for length in range(17, 40))  # a normal and a uniform
    mixed = numbers.integers(7, size=count), numbers.integers(2, size=99) * 3
    return np.concatenate([mixed[0], runs, mixed[1], *in_turn])


def uncompiled(streams, choices):
    out = np.empty((len(FAR), len(choices)))
    for index, row in zip(FAR.tolist(), out, strict=True):
        by_choice(streams.generator(index, device="cpu"), choices, row)
    return out


compiled_by_choice = numba.njit(by_choice)


@numba.njit(parallel=True)
def in_parallel(streams, indices, choices, out):
    for i in numba.prange(len(indices)):
        compiled_by_choice(streams[indices[i]], choices, out[i])


def test_a_parallel_loop(machine, request):
    streams, choices = machine.rng(1).streams(), some_choices(2000)
    in_parallel(streams, FAR, choices, out := np.empty((len(FAR), len(choices))))
    if "numpy" in request.node.name:
        assert_within(out, uncompiled(streams, choices), 1e-5)
    else:
        assert_same(out, uncompiled(streams, choices))


def test_each_way_to_start_a_stream(streams):
    """Its first block of words is shorter than the others."""
    for choices in map(np.array, itertools.product(range(4), repeat=4)):
        choices = np.tile(choices, 2)
        in_parallel(streams, FAR[:1], choices, out := np.empty((1, 8)))
        by_choice(streams.generator(0), choices, expected := np.empty(8))
        assert_same(out[0], expected)


def test_fast_math_changes_no_value(streams):
    choices = some_choices(100)
    loose = numba.njit(by_choice, fastmath=True)
    run = numba.njit(lambda s, out: loose(s[0], choices, out), fastmath=True)
    run(streams, out := np.empty(len(choices)))
    assert_same(out, uncompiled(streams, choices)[0])


def test_arrays(streams):
    def body(streams, out):
        rng = streams.generator(2)
        rng.normal(1.0, 2.0, out=out)
        return rng.standard_normal((2, 3)), rng.random(5, np.float32), rng.random_raw(3), out

    ours, theirs = (f(streams, np.zeros((3, 3), "f4").T) for f in (numba.njit(body), body))
    for actual, expected in zip(ours, theirs, strict=True):
        assert_same(actual, expected)


def test_each_index_starts_a_stream_that_is_an_object(streams):
    @numba.njit
    def started(streams, i):
        return streams[i]

    @numba.njit(parallel=True)
    def run(streams, out):
        kept = [started(streams, i) for i in range(3)]
        for i in numba.prange(len(out)):
            rng = streams[0]  # It must not be hoisted out of the loop.
            out[i] = rng.random_raw()
        return [rng.random_raw() for _ in range(2) for rng in kept]

    _nrt_python.memsys_enable_stats()
    words = run(streams, out := np.empty(100, np.uint64))
    expected = np.array([streams.generator(i).random_raw(2) for i in range(3)])
    assert words == expected.T.ravel().tolist() and set(out) == {expected[0, 0]}
    gc.collect()
    counts = rtsys.get_allocation_stats()
    _nrt_python.memsys_disable_stats()
    assert counts.alloc > 100 and counts.alloc - counts.free < 3


def test_a_bad_scale_gives_nan(streams):
    draw = numba.njit(lambda streams, scale: streams[0].normal(1, scale))
    assert np.isnan([draw(streams, -1.0), draw(streams, np.nan)]).all() and draw(streams, 0.0) == 1


@pytest.mark.parametrize(
    ("body", "match"),
    [
        (lambda s, x: s[0].standard_normal(dtype=np.int32), "one of float64, float32, not int32"),
        (lambda s, x: s[0].random(dtype=np.float32, out=x), "out holds float64, but dtype"),
        (lambda s, x: s[0].normal(x), "loc must be one real number"),
        (lambda s, x: s[0].random(3, out=x), "size or out, and not both"),
        (lambda s, x: s[x[0]].random(), "getitem"),
    ],
)
def test_what_cannot_be_compiled(streams, body, match):
    with pytest.raises(TypingError, match=match):
        numba.njit(body)(streams, np.zeros(3))


@pytest.mark.parametrize("capturable", [False, True])
def test_a_kernel(cuda, numba_cuda, capturable):
    device_function = numba_cuda.jit(by_choice, device=True)

    @numba_cuda.jit
    def kernel(streams, indices, choices, out):
        i = numba_cuda.grid(1)
        device_function(streams[indices[i]], choices, out[i])

    streams, choices = cuda.rng(1, capturable=capturable).streams(), some_choices(300)
    out = cuda.xp.empty((len(FAR), len(choices)))
    kernel[1, len(FAR)](streams, cuda.xp.asarray(FAR), cuda.xp.asarray(choices), out)
    bounds = np.array([2e-14, 2e-5, 0, 0, 2e-14, 2e-5, 0])[choices]
    assert_within(out, uncompiled(streams, choices), bounds)
    (ptx,) = kernel.inspect_lto_ptx().values()
    assert "ld.local" not in ptx and "gpugauss_normal" not in ptx  # The stream is in registers.


def test_a_constant_index_and_a_local_array_in_a_kernel(cuda, numba_cuda):
    @numba_cuda.jit
    def kernel(streams, words, out):
        words[0], words[1] = streams[3].random_raw(), streams.generator(4).random_raw()
        z = numba_cuda.local.array(5, np.float32)
        streams[0].standard_normal(out=z)
        out[0] = z[4]

    streams = cuda.rng(1).streams()
    words, out = cuda.xp.empty(2, np.uint64), numba_cuda.device_array(1, np.float32)
    kernel[1, 1](streams, words, out)
    assert host(words).tolist() == [streams.generator(i).random_raw() for i in (3, 4)]
    assert_same(out.copy_to_host(), streams.generator(0).standard_normal(5, "f4")[4:])


def test_a_kernel_needs_the_streams_of_a_gpu(cuda, numba_cuda, streams):
    @numba_cuda.jit
    def kernel(streams, out):
        out[0] = streams[0].random()

    with pytest.raises(TypeError, match="these streams are on the CPU"):
        kernel[1, 1](streams, cuda.xp.empty(1))


def test_the_header_numbers_spares_as_python_does():
    found = re.findall(r"int kind\((\S+)\) \{ return (\d+); \}", gpugauss.device_source())
    reals = {"float32": "float", "float64": "double"}
    expected = {m.cuda_struct.format(reals[m.dtype.name]): n for m, n in SPARE_NUMBERS.items()}
    assert {struct: int(number) for struct, number in found} == expected
