"""Lazy arrays: any part is bit for bit that part of the whole."""

import functools
import pickle

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies
from hypothesis.extra.numpy import array_shapes, arrays, basic_indices

from gpugauss._backends.cuda import geometry, transfer
from tests.backends.cuda.launches import launches
from tests.helpers import (
    BOUND,
    METHODS,
    REAL_DTYPES,
    assert_same,
    assert_within,
    capture,
    host,
    reference_normals,
)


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
    assert launches(software, lambda: lazy[:100_000, 5]) == 1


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
        (np.s_[0, [1, 5]], "index 5 is out of bounds for axis 1 with size 5"),
        ([0, -5], "index -5 is out of bounds for axis 0"),
        (np.array([2**64 - 1], "u8"), f"index {2**64 - 1} is out of bounds"),
        (np.s_[[9], :0], "index 9 is out of bounds"),
        (np.s_[[0, 1], [0, 1]], "one array of integers, not two"),
        (np.ones(4, bool), r"for a mask, pass mask.nonzero\(\)"),
        ([True, False, True, True], "not an array of bool"),
        (np.ones(2), "not an array of float64"),
        (np.empty(0), "not an array of float64"),
        ([2**70], "not an array of object"),
        ([[0], [1, 2]], "this list is not such an array"),
        ({0, 1}, "not set"),
        ("0", "not str"),
        (np.True_, "not bool"),
        (np.array(1.0), "not float"),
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


@strategies.composite
def keys_with_an_array(draw, shape):
    """Draw a key with one array of integers among integers, slices, None and an ellipsis."""
    picked, items = draw(strategies.integers(0, len(shape) - 1)), []
    for axis, extent in enumerate(shape):
        index = strategies.integers(-extent, extent - 1)
        if axis == picked:
            items.append(draw(arrays("i8", array_shapes(max_dims=2, max_side=4), elements=index)))
        else:
            items.append(draw(index | strategies.slices(extent) | strategies.just(slice(None))))
    for extra in draw(strategies.sampled_from([(), (None,), (...,), (None, ..., None)])):
        items.insert(draw(strategies.integers(0, len(items))), extra)
    return tuple(items)


def on_device(machine, key):
    return tuple(machine.xp.asarray(item) if type(item) is np.ndarray else item for item in key)


@pytest.mark.parametrize("has_arrays", [False, True])
@hypothesis.settings(max_examples=120)
@hypothesis.given(key=keys_with_an_array((4, 6, 11)))
def test_any_index_with_an_array(machine, has_arrays, key):
    parameters = (
        (np.arange(44.0).reshape(4, 1, 11), np.arange(6)[:, None]) if has_arrays else (1, 2)
    )
    lazy, whole = lazy_and_whole(machine, *parameters, (4, 6, 11), dtype="f4", spare=1)
    assert_same(lazy[key], whole[key])
    assert_same(lazy[on_device(machine, key)], whole[key])


@pytest.mark.parametrize(
    ("dtype", "method"),
    [
        *((dtype, "box-muller") for dtype in [*REAL_DTYPES, "c8", "c16"]),
        *((dtype, method) for dtype in ("f8", "c8") for method in METHODS[1:]),
    ],
)
def test_an_array_picks_short_and_long_runs(machine, dtype, method):
    loc = np.arange(7.0)[:, None] * (1 + 2j if dtype[0] == "c" else 1)
    ids = np.array([6, 0, -1, 3, 3])
    for parameters in (1, 2), (loc, 3):
        lazy, whole = lazy_and_whole(machine, *parameters, (7, 701), dtype=dtype, method=method)
        for key in np.s_[ids,], np.s_[2, ids], np.s_[ids, 4:7], np.s_[::-2, ids]:
            for given in key, on_device(machine, key):
                assert_same(lazy[given], whole[key])
            out = np.empty(whole[key].shape[::-1], dtype).T
            assert_same(lazy.read(given, out), whole[key])


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"])
def test_indices_of_any_integer_type_and_layout(machine, dtype):
    lazy, whole = lazy_and_whole(machine, size=(3, 300))
    ids = np.array([[127, 0, 5], [-128, -1, 99] if dtype[0] == "i" else [255, 128, 1]], dtype)
    for xp in np, machine.xp:
        for view in lambda a: a, lambda a: a.T, lambda a: a[::-1, ::-2], lambda a: a[:1, 0]:
            assert_same(lazy[2, view(xp.asarray(ids))], whole[2, view(ids)])
        spread = xp.broadcast_to(xp.asarray(ids[1]), (4, 3))
        assert_same(lazy[2, spread], whole[2, host(spread)])
    assert ids[1, 0] in (-128, 255)  # The caller's array is unchanged.


@pytest.mark.parametrize(
    "ids",
    [[], [[]], [3], [[1], [-2]], (1, 2), range(3), np.empty((0, 2), "u1"), np.array([1, 4], ">i4")],
    ids=repr,
)
def test_sequences_and_empty_arrays_are_indices(machine, ids):
    lazy, whole = lazy_and_whole(machine, size=(4, 5, 2))
    assert_same(lazy[1, ids], whole[1, ids])


def test_an_array_with_no_axes_is_an_integer(machine):
    lazy, whole = lazy_and_whole(machine, size=(4, 5))
    assert_same(lazy[machine.xp.asarray(2), [4, 0]], whole[2, [4, 0]])
    with pytest.raises(IndexError, match="index 4 is out of bounds"):
        lazy[machine.xp.asarray(4)]


def test_tensors_on_the_host_are_indices(machine):
    torch = pytest.importorskip("torch")
    lazy, whole = lazy_and_whole(machine, size=(4, 5))
    for ids in [3], [4, -1, 0], 2:
        assert_same(lazy[torch.tensor(1), torch.tensor(ids)], whole[1, ids])
    for wrong in True, [True] * 4, [1.0], 1.0:
        with pytest.raises(IndexError, match="one array of integers, not"):
            lazy[torch.tensor(wrong)]


@pytest.mark.parametrize("dtype", [*BOUND, "c8"])
def test_indices_reach_the_far_end_of_the_largest_array(machine, dtype):
    lazy = machine.rng(2).lazy_normal(size=2**62, dtype=dtype)
    ids = np.array([2**62 - 1, 0, -(2**61) - 1, 2**32 + 1, -(2**62)])
    expected = np.array([host(lazy[index]) for index in ids])
    for xp in np, machine.xp:
        assert_same(lazy[xp.asarray(ids)], expected)


def test_many_indices_are_cut_into_blocks(machine, monkeypatch):
    monkeypatch.setattr(transfer, "BUFFER_BYTES", 1 << 18)
    lazy, whole = lazy_and_whole(machine, np.arange(900.0)[:, None], 2, (900, 3))
    ids = np.random.default_rng(1).integers(900, size=50_001)
    assert_same(lazy.read(machine.xp.asarray(ids), np.empty((len(ids), 3))), whole[ids])


@pytest.mark.parametrize("dtype", [*REAL_DTYPES, "c8"])
def test_an_index_out_of_range_on_the_device_gives_nan(cuda, dtype):
    lazy, whole = lazy_and_whole(cuda, np.arange(5.0)[:, None], 0.5, (5, 3), dtype=dtype)
    for ids in np.array([4, 5, -6, -(2**63), 2**62]), np.array([4, 5, 2**63, 2**64 - 1], "u8"):
        found = host(lazy[cuda.xp.asarray(ids)])
        assert_same(found[0], whole[4])
        assert np.isnan(found[1:].view("f4" if dtype == "c8" else dtype).astype(float)).all()


def test_bad_indices_on_the_device(cuda):
    lazy, ids = cuda.rng(1).lazy_normal(size=(4, 0)), cuda.xp.arange(2)
    for key, match in (
        (ids > 0, "not an array of bool"),
        (ids * 1.0, "not an array of float64"),
        ((ids, ids), "not two"),
        ([ids[0], ids[1]], "this list is not such an array"),
        (np.s_[0, ids], "out of bounds for axis 1 with size 0"),
    ):
        with pytest.raises(IndexError, match=match):
            lazy[key]
    with pytest.raises(ValueError, match="the index is on a GPU"):
        cuda.rng(1, device="cpu").lazy_normal(size=4)[ids]
    with capture(cuda), pytest.raises(RuntimeError, match="refused during CUDA graph capture"):
        lazy[ids]


def test_indices_on_another_gpu_are_refused(software):
    with software.xp.cuda.Device(1):
        ids = software.xp.asarray([0, 1])
    with pytest.raises(ValueError, match="the index is on cuda:1"):
        software.rng(1, device="cuda:0").lazy_normal(size=4)[ids]


def test_indices_are_awaited_on_the_stream_that_makes_them(cuda):
    lazy, whole = lazy_and_whole(cuda, size=50)
    stream = cuda.xp.cuda.Stream(non_blocking=True)
    with stream:
        assert_same(lazy.read(cuda.xp.arange(9) * 5, np.empty(9)), whole[:45:5])
        ids = cuda.xp.arange(9) * 3

        class Foreign:
            __cuda_array_interface__ = ids.__cuda_array_interface__

    assert_same(lazy[Foreign()], whole[:27:3])


def test_a_tensor_on_the_gpu_is_an_index(cuda, torch):
    lazy, whole = lazy_and_whole(cuda, size=50)
    with torch.cuda.stream(torch.cuda.Stream()):
        found = lazy[torch.empty((3,), dtype=torch.uint8, device="cuda").fill_(7)]
    assert_same(found, whole[[7, 7, 7]])


@pytest.mark.parametrize("scale", [2, np.arange(50)[:, None]], ids=["scalar", "by particle"])
def test_an_array_of_indices_takes_one_launch(software, scale):
    lazy = software.rng(3).lazy_normal(0, scale, (10**9, 50, 3), dtype="float32")
    for xp in np, software.xp:
        ids = xp.asarray([[7, -3], [49, 7]], "i2")
        for key in np.s_[10**8, ids[0]], np.s_[5, ids.T, 1], np.s_[:3, ids]:
            assert launches(software, functools.partial(lazy.read, key)) == 1
