"""Lazy arrays: any part is bit for bit that part of the whole."""

import pickle

import hypothesis
import numpy as np
import pytest
from hypothesis.extra.numpy import basic_indices

from gpugauss._backends.cuda import geometry
from tests.helpers import BOUND, METHODS, assert_same, assert_within, host, reference_normals


def lazy_and_whole(machine, *parameters, spare=0, **options):
    rng, twin = machine.rng(1), machine.rng(1)
    for generator in rng, twin:
        generator.standard_normal(spare, options.get("dtype"))
    lazy, whole = rng.lazy_normal(*parameters, **options), host(twin.normal(*parameters, **options))
    assert rng.state == twin.state
    return lazy, whole


@pytest.mark.parametrize(
    ("dtype", "method", "spare"),
    [("f4", "box-muller", 0), ("f8", "box-muller", 1), ("f2", "clt", 0), ("c8", "box-muller", 1)],
)
@hypothesis.given(key=basic_indices((5, 12, 37), allow_newaxis=True))
def test_any_index(machine, dtype, method, spare, key):
    options = {"dtype": dtype, "method": method, "spare": spare}
    lazy, whole = lazy_and_whole(machine, 1, 2, (5, 12, 37), **options)
    assert_same(lazy[key], whole[key])


@hypothesis.given(key=basic_indices((9, 20)))
def test_any_index_with_array_parameters(machine, key):
    loc, scale = np.arange(9.0)[:, None], machine.xp.asarray(np.arange(20.0))
    lazy, whole = lazy_and_whole(machine, loc, scale)
    loc[...], scale[...] = -1, -1
    assert_same(lazy[key], whole[key])


@pytest.mark.parametrize("columns", [1, 2, 7, 64, 1024, 1531, 4099])
@pytest.mark.parametrize("row", [5000, 5001])
@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16"])
def test_blocks_of_any_width(machine, monkeypatch, columns, row, dtype):
    lazy, whole = lazy_and_whole(machine, size=(41, row), dtype=dtype)
    for rows in 1, 16:
        monkeypatch.setattr(geometry, "ROUNDS", (rows,) * 64)
        for start in 0, 3:
            assert_same(lazy[1:, start : start + columns], whole[1:, start : start + columns])


def test_whole_by_rows_and_by_columns(machine):
    lazy, whole = lazy_and_whole(machine, size=(4, 4))
    assert (lazy.shape, lazy.ndim, lazy.size, lazy.dtype, len(lazy)) == (
        (4, 4),
        2,
        16,
        "float64",
        4,
    )
    assert_same(np.asarray(lazy), whole)
    assert_same(np.stack([host(row) for row in lazy]), whole)
    assert_same(np.stack([host(lazy[:, k]) for k in range(4)], axis=1), whole)
    assert_same(np.concatenate([host(batch) for batch in lazy.batches(3)]), whole)
    assert_same(np.asarray(lazy, "float32"), whole.astype("float32"))


def test_no_axes_and_no_elements(machine):
    assert float(np.asarray(machine.rng(1).lazy_normal())) == machine.rng(1).normal()
    assert np.asarray(machine.rng(1).lazy_normal(size=(0, 3))).shape == (0, 3)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("dtype", BOUND)
def test_the_far_end_of_the_largest_array(machine, dtype, method):
    terms = {"terms": 65536} if method == "clt" else {}
    lazy = machine.rng(2).lazy_normal(size=(2**31, 2**31), dtype=dtype, method=method, **terms)
    rows = range(2**31)[:: 2**29 + 1]
    firsts = [row * 2**31 + 2**31 - 3 for row in rows]
    expected = [reference_normals(2, 3, dtype, method, first=first, **terms) for first in firsts]
    assert_within(lazy[:: rows.step, -3:], np.array(expected), BOUND[dtype])
    last = reference_normals(2, 1, dtype, method, first=2**62 - 1, **terms)
    assert_within(lazy[-1, -1 :: 10**30], last, BOUND[dtype])


def test_a_column_of_a_huge_array(machine):
    lazy = machine.rng(3).lazy_normal(size=(10**6, 10**6 + 1), dtype="float32")
    column = host(lazy[:100_000, 5])
    for row in 0, 1, 65_537, 99_999:
        assert_same(column[row], lazy[row, :10][5])


def test_a_column_takes_one_launch(software):
    lazy = software.rng(3).lazy_normal(size=(10**6, 10**6 + 1), dtype="float32")
    before = software.software.softgpuLaunches()
    lazy[:100_000, 5]
    assert software.software.softgpuLaunches() == before + 1


def test_pickles_are_small(machine):
    lazy, whole = lazy_and_whole(machine, 1, 2, (7, 9), spare=1, dtype="bfloat16")
    assert_same(np.asarray(pickle.loads(pickle.dumps(lazy))), whole)
    assert len(pickle.dumps(machine.rng(4).lazy_normal(size=(2**31, 2**31)))) < 2048


@pytest.mark.parametrize(
    ("key", "match"),
    [
        (4, "index 4 is out of bounds for axis 0 with size 4"),
        (np.s_[0, -6], "index -6 is out of bounds for axis 1"),
        (np.s_[0, 0, 0], "too many indices"),
        (np.s_[..., ...], "only one ellipsis"),
        ([0, 1], "not list"),
        (np.ones(4, bool), "not ndarray"),
        (True, "not bool"),
        (1.0, "not float"),
    ],
)
def test_bad_indices(key, match, machine):
    with pytest.raises(IndexError, match=match):
        machine.rng(5).lazy_normal(size=(4, 5))[key]


def test_a_bad_scale_on_the_device_is_an_error(machine):
    with pytest.raises(ValueError, match="scale must not be negative"):
        machine.rng(5).lazy_normal(0, machine.xp.asarray([1.0, -3.0]))


def test_bad_reads(machine):
    lazy = machine.rng(6).lazy_normal(size=(2**31, 2**31))
    with pytest.raises(MemoryError):
        np.asarray(lazy)
    with pytest.raises(ValueError, match="rows must be at least 1"):
        lazy.batches(0)
    with pytest.raises(ValueError, match=r"float64 and shape \(3,\)"):
        lazy.read(np.s_[0, :3], np.empty(3, "float32"))


def test_batches_take_a_narrow_integer(machine):
    batches = machine.rng(1).lazy_normal(size=40_000).batches(np.int16(10_000))
    assert list(map(len, batches)) == [10_000] * 4


def test_a_lazy_array_cannot_be_compared(machine):
    lazy = machine.rng(1).lazy_normal(size=3)
    for call in lambda: lazy == 0, lambda: lazy != 0, lambda: bool(lazy):
        with pytest.raises(TypeError, match="index it first"):
            call()
    assert {lazy: 1}[lazy] == 1


def test_a_broadcast_parameter_is_stored_small(machine):
    row = machine.xp.arange(5.0)
    spread = machine.xp.broadcast_to(row, (10**11, 5))
    lazy, expected = machine.rng(1).lazy_normal(spread, spread), machine.rng(1).normal(row, row)
    row += 1
    assert lazy.shape == (10**11, 5) and len(pickle.dumps(lazy)) < 2048
    assert_same(lazy[0], expected)
