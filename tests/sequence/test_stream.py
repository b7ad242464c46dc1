"""The stream's contract: known answers, NumPy's words, and values that depend only on position."""

import hypothesis
import hypothesis.strategies as st
import numpy as np
import pytest

from gpugauss._backends.cuda import geometry
from tests.helpers import (
    BOUND,
    METHODS,
    REAL_DTYPES,
    assert_same,
    assert_within,
    host,
    reference_normals,
    words_of,
)

# Stream version 1, seed 42, computed at 120 bits. These never change.
KNOWN_WORDS = [0xAB1C50338E63481D, 0x01BDF91D548D1872, 0xA872905D0418D0A1, 0x5F0A84270B80EABC]
PAIRS32 = [0.1439742614468181, -0.8860056733438737, 2.528598828273963, 1.8937741295889234]
PAIRS64 = [0.8968068446096197, 0.038368276188149614, -0.6315526994124, 0.6620027476997824]
QUANTILES = [0.4355015046728573, -2.467394842605896, 0.4070057205852481, -0.3285333540766525]
SUMS = [-1.9485433849040419, 1.303615836892277, -1.0689345395658165, 0.11911153956316411]


def test_known_words(machine):
    assert host(machine.rng(42).random_raw(4)).tolist() == KNOWN_WORDS


@pytest.mark.parametrize(
    ("method", "dtype", "expected"),
    [
        ("box-muller", "float32", PAIRS32),
        ("box-muller", "float64", PAIRS64),
        ("inverse-cdf", "float32", QUANTILES),
        ("inverse-cdf", "float64", QUANTILES),
        ("clt", "float32", SUMS),
        ("clt", "float64", SUMS),
    ],
)
def test_known_normals(machine, method, dtype, expected):
    samples = machine.rng(42).standard_normal(4, dtype, method=method)
    assert samples.dtype == dtype
    assert_within(samples, expected, BOUND[dtype])


@pytest.mark.parametrize(
    "seed",
    [0, 42, 2**200 + 1, [1, 2, 3], np.uint8(7), np.arange(5), np.random.SeedSequence(9)],
    ids=repr,
)
def test_words_are_numpys(machine, seed):
    assert_same(machine.rng(seed).random_raw(3001), words_of(seed, 3001))


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_uniforms_are_numpys(machine, dtype):
    ours, numpys = machine.rng(5), np.random.Generator(np.random.PCG64DXSM(5))
    for size in 1, 70_001, (3, 5), 8:
        assert_same(ours.random(size, dtype), numpys.random(size, dtype))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("dtype", BOUND)
def test_normals_match_the_reference(machine, dtype, method):
    count = 600_001  # Large enough for threads to leap rounds, and for several CPU blocks.
    samples = machine.rng(1).standard_normal(count, dtype, method=method)
    assert_within(samples, reference_normals(1, count, dtype, method), BOUND[dtype])


@pytest.mark.parametrize("terms", [1, 7, 1000, 65536])
@pytest.mark.parametrize("dtype", BOUND)
def test_clt_takes_any_number_of_terms(machine, dtype, terms):
    rng = machine.rng(1)
    samples = rng.standard_normal(37, dtype, method="clt", terms=terms)
    assert_within(samples, reference_normals(1, 37, dtype, "clt", terms), BOUND[dtype])
    assert rng.random_raw() == words_of(1, 1, 37 * ((terms + 1) // 2))[0]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("dtype", REAL_DTYPES)
@pytest.mark.parametrize("cuts", [(8, 8), (7, 9), (1, 1, 14), (3, 0, 5001, 2, 4099)], ids=str)
def test_cuts_change_nothing(machine, dtype, method, cuts):
    rng = machine.rng(2)
    parts = [host(rng.standard_normal(size, dtype, method=method)) for size in cuts]
    whole = machine.rng(2).standard_normal(sum(cuts), dtype, method=method)
    assert_same(np.concatenate(parts), whole)


@pytest.mark.parametrize("dtype", BOUND)
@hypothesis.given(
    cuts=st.lists(st.integers(0, 40) | st.integers(0, 150_000), min_size=1, max_size=6)
)
@hypothesis.settings(max_examples=12)
def test_any_cuts_change_nothing(machine, dtype, cuts):
    rng = machine.rng(3)
    parts = [host(rng.normal(0.3, 1.7, size, dtype=dtype)) for size in cuts]
    assert_same(np.concatenate(parts), machine.rng(3).normal(0.3, 1.7, sum(cuts), dtype=dtype))


@pytest.mark.parametrize("rounds", [1, 3, 64])
@pytest.mark.parametrize("dtype", REAL_DTYPES)
@pytest.mark.parametrize("skipped", [0, 1])
def test_launch_shape_changes_nothing(cuda, monkeypatch, request, dtype, rounds, skipped):
    expected = host(cuda.rng(4).standard_normal(40_961 + skipped, dtype))[skipped:]
    monkeypatch.setattr(geometry, "ROUNDS", (rounds,) * 64)
    rng = cuda.rng(4)
    rng._drawer.backend.launcher.forget()
    request.addfinalizer(rng._drawer.backend.launcher.forget)
    rng.standard_normal(skipped, dtype)
    assert_same(rng.standard_normal(40_961, dtype), expected)


@pytest.mark.parametrize("count", [2**31 + 1, 2**32 + 1])
def test_the_last_of_a_huge_draw(roomy, count):
    with roomy.only_end_blocks(2):
        samples = roomy.rng(6).standard_normal(count, "float32")
    expected = reference_normals(6, 1000, "float32", first=count - 1000)
    assert_within(samples[-1000:], expected, BOUND["float32"])


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_narrow_dtypes_are_rounded_once_from_float32(machine, dtype):
    wide = host(machine.rng(7).normal(0.1, 3, 150_000, dtype="float32"))
    narrow = host(machine.rng(7).normal(0.1, 3, 150_000, dtype=dtype))
    assert_same(narrow, wide.astype(narrow.dtype))
    assert 12 < abs(narrow).max() < 24


def test_a_spare_passes_between_calls_and_dtypes_of_one_kind(machine):
    pair = host(machine.rng(8).standard_normal(2, "float32"))
    rng = machine.rng(8)
    rng.standard_normal(1, "float16")
    assert rng.normal(0, 2, dtype="float32") == 2 * pair[1]


@pytest.mark.parametrize(
    ("between", "words_used"),
    [
        (lambda rng: rng.random(1), 2),
        (lambda rng: rng.standard_normal(2), 3),
        (lambda rng: rng.random(1, "float32"), 2),
        (lambda rng: rng.advance(0), 1),
        (lambda rng: rng.streams(), 5),
    ],
)
@pytest.mark.parametrize("capturable", [False, True])
def test_another_kind_drops_the_spare(machine, between, words_used, capturable):
    rng = machine.rng(9, capturable=capturable)
    rng.standard_normal(1, "float32")
    between(rng)
    expected = reference_normals(9, 2, "float32", first=2 * words_used)
    assert_within(rng.standard_normal(2, "float32"), expected, BOUND["float32"])


def test_a_uniform_after_one_normal_takes_a_fresh_word(machine):
    rng = machine.rng(42)
    rng.standard_normal(1, "float32")
    assert rng.random() == (KNOWN_WORDS[1] >> 11) / 2**53


def test_looking_keeps_the_spare(machine):
    rng = machine.rng(42)
    rng.standard_normal(1)
    (
        rng.random(0),
        rng.random_raw((3, 0)),
        rng.spawn(2),
        rng.state,
        rng.lazy_normal(size=0, dtype="f4"),
    )
    assert abs(rng.standard_normal() - PAIRS64[1]) < BOUND["float64"]


@pytest.mark.parametrize("words", [0, 5, 2**64 + 3, 2**128 + 1, -7])
@pytest.mark.parametrize("capturable", [False, True])
def test_advance_is_numpys(machine, words, capturable):
    rng = machine.rng(10, capturable=capturable).advance(words)
    assert_same(rng.random_raw(5), words_of(10, 5, words))


@pytest.mark.parametrize("seeds", [(14375, 53572), (1, 1 + 2**64), (2**65, 2**66)], ids=str)
def test_near_seeds_are_unrelated(machine, seeds):
    def related(x, y):
        return abs(np.corrcoef(x, y)[0, 1]) > 0.03 or np.intersect1d(x, y).size > 0

    first, second = (host(machine.rng(seed).standard_normal(20_000)) for seed in seeds)
    assert not related(first, second)
    assert related(first, np.roll(first, 4))
