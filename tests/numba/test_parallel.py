"""A parallel loop whose threads share a stream is an error, and any other gives serial values."""

import collections

import numba
import numpy as np
import pytest
from numba import prange
from numba.core.errors import TypingError

import gpugauss.numba  # noqa: F401
from tests.helpers import assert_same

ADVICE = "index the streams inside the loop"
Pair = collections.namedtuple("Pair", "rng scale")


@numba.njit
def draw(rng):
    return rng.standard_normal()


@numba.njit
def draw_from(kept, i):
    return kept[i].standard_normal()


@numba.njit(parallel=True)
def fill_in_parallel(rng, out):
    for i in prange(len(out)):
        out[i] = rng.standard_normal()


def comprehension(s, out):
    rng = s[0]
    out[:] = np.array([rng.standard_normal() for _ in range(len(out))])


def loop(s, out):
    rng = s[0]
    for i in prange(len(out)):
        out[i] = rng.standard_normal()


def passed_on(s, out):
    rng = s.generator(0)
    for i in prange(len(out)):
        out[i] = draw(rng)


def loop_in_a_callee(s, out):
    fill_in_parallel(s[0], out)


def closure(s, out):
    rng = s[0]

    def one():
        return rng.random()

    for i in prange(len(out)):
        out[i] = one()


def unpacked(s, out):
    pair = s[0], 2.0
    for i in prange(len(out)):
        rng, scale = pair
        out[i] = rng.normal(0, scale)


def named_tuple(s, out):
    pair = Pair(s[0], 2.0)
    for i in prange(len(out)):
        out[i] = pair.rng.normal(0, pair.scale)


def fixed_item(s, out):
    kept, last = [s[0], s[1]], len(out) % 2
    for i in prange(len(out)):
        out[i] = kept[last].random()


def bound_method(s, out):
    one = s[0].random
    for i in prange(len(out)):
        out[i] = one()


def used_after_the_loop(s, out):
    rng = s[0]
    for i in prange(len(out)):
        rng = s[i]
        out[i] = rng.random()
    last = rng
    out[0] = last.random()


@pytest.mark.parametrize(
    "body",
    [
        *(comprehension, loop, passed_on, loop_in_a_callee, closure),
        *(unpacked, named_tuple, fixed_item, bound_method, used_after_the_loop),
    ],
)
def test_sharing_that_is_found_while_compiling(streams, body):
    with pytest.raises(TypingError, match=ADVICE):
        numba.njit(parallel=True)(body)(streams, np.empty(9))


def too_few(s, out):
    kept = [s[0], s[1]]
    for i in prange(len(out)):
        out[i] = kept[i % 2].standard_normal()


def one_many_times(s, out):
    kept = [s[0]] * len(out)
    for i in prange(len(out)):
        out[i] = kept[i].random()


def chosen_by_a_callee(s, out):
    kept = (s[0], s[1])
    for i in prange(len(out)):
        out[i] = draw_from(kept, 0)


def in_a_dict(s, out):
    kept = {0: s[0], 1: s[1]}
    for i in prange(len(out)):
        out[i] = kept[np.int64(i % 2)].random(dtype=np.float32)


@pytest.mark.skipif(numba.config.NUMBA_NUM_THREADS < 2, reason="needs two threads")
@pytest.mark.parametrize("body", [too_few, one_many_times, chosen_by_a_callee, in_a_dict])
def test_sharing_that_is_found_while_running(streams, body):
    run, out = numba.njit(parallel=True)(body), np.empty(200_000)
    with pytest.raises(RuntimeError, match=ADVICE):
        for _ in range(100):  # On a busy machine, one thread may take all the work.
            run(streams, out)


def one_for_each_iteration(s, out):
    kept, order = [s[i] for i in range(len(out))], np.arange(len(out))[::-1]
    for _ in range(3):  # Streams change threads from one loop to the next.
        out[0] += kept[-1].standard_normal(99)[-1]
        for i in prange(len(out)):
            out[i] += kept[i].standard_normal(99)[-1]
        out[0] += kept[-1].standard_normal(99)[-1]
        for i in prange(len(out)):
            for _ in range(99):
                out[i] += draw_from(kept, order[i])


def serial_beside_a_parallel_loop(s, out):
    rng = s[0]
    shift = rng.random()
    for i in prange(len(out)):
        out[i] = shift + s[i].random()
    for i in range(len(out)):
        out[i] += rng.random()
    out += rng.standard_normal(len(out))


def inner_loops_are_serial(s, out):
    for i in prange(len(out)):
        rng = s[i]
        z = np.array([rng.random() for _ in range(5)])
        out[i] = z[4]


def a_reduction(s, out):
    kept, total = [s[i] for i in range(len(out))], 0
    for i in prange(len(out)):
        total += int(1000 * draw(kept[i])) + int(1000 * draw(s[i + 1000]))
    out[0] = total


def constant_indices(s, out):
    for i in prange(len(out)):
        rng = s[0] if i % 2 else s[1]
        out[i] = rng.random()
        for _ in prange(2):
            inner = s[2] if i % 3 else s[3]
            out[i] += inner.random()


def a_later_comprehension_reuses_the_name(s, out):
    kept = [s[i] for i in range(3)]
    for i in prange(len(out)):
        rng = s[i + 3]
        out[i] = rng.random()
    out[0] = [rng.random() for rng in kept][1]


@pytest.mark.parametrize(
    "body",
    [
        pytest.param(one_for_each_iteration, marks=pytest.mark.slow),
        serial_beside_a_parallel_loop,
        inner_loops_are_serial,
        a_reduction,
        constant_indices,
        a_later_comprehension_reuses_the_name,
    ],
)
def test_right_programs_give_the_serial_values(streams, body):
    numba.njit(parallel=True)(body)(streams, out := np.zeros(500))
    numba.njit(body)(streams, expected := np.zeros(500))
    assert_same(out, expected)
