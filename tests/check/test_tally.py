"""The pass over the samples: on each device, of each kind of array, however it is cut up."""

import tracemalloc

import numpy as np
import pytest

import gpugauss
from gpugauss._check import survey
from gpugauss._check import tally as tally_module
from gpugauss._check.tally import BINS, ZERO_BIN
from tests.check.samplers import columns_of_ar1, right, with_a_column_twice, with_a_copy
from tests.helpers import REAL_DTYPES, host, pool_growth


def tally(samples, loc=0, scale=1):
    return survey.of_array(samples, loc, scale, lambda _: None).tally


def assert_same_tally(actual, expected):
    np.testing.assert_array_equal(actual.counts, expected.counts)
    assert (actual.non_finite, actual.largest) == (expected.non_finite, expected.largest)
    np.testing.assert_allclose(actual.sums, expected.sums, rtol=1e-6, atol=5e-3)


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(survey, "HOST_CHUNK_BYTES", 1 << 16)
    monkeypatch.setattr(survey, "DEVICE_CHUNK_BYTES", 1 << 16)


def test_tally_is_its_definition(machine):
    z = right(200_001)
    found, y = tally(machine.xp.asarray(z)), z * z - 1
    counts, _ = np.histogram(z, np.arange(-2048, 2049) / 256)
    np.testing.assert_array_equal(np.delete(found.counts, [0, ZERO_BIN, BINS - 1]), counts)
    sums = [z.sum(), y.sum(), z @ y, y @ y, z[1:] @ z[:-1], y[1:] @ y[:-1]]
    np.testing.assert_allclose(found.sums, sums, rtol=1e-10)


@pytest.mark.parametrize("dtype", REAL_DTYPES)
def test_special_values(machine, dtype):
    values = np.array([0, -0.0, 4, -4, 2**-10, 8, 9, -6e4, np.inf, -np.inf, np.nan] * 30)
    found = tally(machine.xp.asarray(values.astype(dtype)))
    counts = {int(b) - ZERO_BIN: found.counts[b] // 30 for b in np.flatnonzero(found.counts)}
    assert counts == {-2049: 1, -1024: 1, 0: 2, 1: 1, 1024: 1, 2048: 1, 2049: 1}
    assert found.non_finite == 90 and np.isfinite(found.sums).all()


def test_a_score_that_overflows_is_far_out_but_finite(machine):
    found = tally(machine.xp.asarray(np.full(500, -3e38, np.float32)), scale=1e-5)
    assert (found.counts[0], found.non_finite) == (500, 0) and np.isfinite(found.sums).all()


@pytest.mark.parametrize("dtype", REAL_DTYPES)
def test_kernel_matches_numpy_at_any_start_and_length(cuda, dtype):
    values = (0.3 + 1.7 * right(300_000)).astype(dtype)
    on_device = cuda.xp.asarray(values)
    for part in np.s_[:2], np.s_[1:16], np.s_[:72], np.s_[63:200], np.s_[3:]:
        assert_same_tally(tally(on_device[part], 0.3, 1.7), tally(values[part], 0.3, 1.7))


@pytest.mark.parametrize("dtype", REAL_DTYPES)
def test_repeats_are_counted_as_defined(machine, dtype):
    assert tally(machine.xp.asarray(right(300_000).astype(dtype))).repeats == 0
    values = with_a_copy(300_000, 500).astype(dtype)
    anchors = abs(
        values[100 + tally_module.WINDOW - 1 : 600].astype(float)
    ) > tally_module.anchor_score(300_000)
    assert tally(machine.xp.asarray(values)).repeats == anchors.sum() > 20


def test_repeats_are_found_across_chunks(machine, small_chunks):
    assert tally(machine.xp.asarray(with_a_copy(300_000, 500))).repeats > 20


def test_fingerprints_stop_at_their_capacity(machine):
    found = tally(machine.xp.asarray(np.full(tally_module.CAPACITY + 5000, 7, np.float32)))
    assert tally_module.CAPACITY - tally_module.WINDOW <= found.repeats < tally_module.CAPACITY


def test_the_coarsest_rounding_shows_no_repeats():
    assert tally(np.round(right(10**7))).repeats == 0


def test_layouts_and_chunks_change_nothing(machine, request):
    values = right(60_000).astype(np.float32).reshape(200, 300)
    views = [lambda x: x, lambda x: x.T, lambda x: x[::-1, ::2]]
    wanted = [tally(view(values).flatten()) for view in views]
    request.getfixturevalue("small_chunks")
    for view, whole in zip(views, wanted, strict=True):
        assert_same_tally(tally(view(machine.xp.asarray(values))), whole)


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_lazy_array_is_checked_as_its_values(machine, small_chunks, dtype):
    lazy, told = machine.rng(1).lazy_normal(size=(7, 5001), dtype=dtype), []
    report = gpugauss.check(lazy, progress=told.append)
    assert report.passed and sum(told) == lazy.size and len(told) > 1
    assert report.samples == lazy.size * (2 if dtype == "complex64" else 1)
    assert_same_tally(tally(lazy), tally(host(lazy[...])))


def test_check_waits_for_the_stream_that_is_filling_the_array(cuda):
    with cuda.xp.cuda.Stream(non_blocking=True):
        assert gpugauss.check(cuda.rng(1).standard_normal(10**5, "float32")).passed


def test_device_memory_does_not_grow(pooled, small_chunks):
    def check():
        assert gpugauss.check(pooled.rng(1).lazy_normal(size=1 << 18, dtype="float32")).passed

    check()
    assert pool_growth(pooled, check) - 8 * tally_module.CAPACITY < 2 << 16


def test_host_memory_does_not_grow():
    def peak(count):
        tracemalloc.start()
        gpugauss.check(gpugauss.default_rng(1, device="cpu").lazy_normal(size=count))
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(1 << 24) < 1.5 * peak(1 << 21)


def test_a_trillion_samples(card):
    report = gpugauss.check(card.rng(1).lazy_normal(size=10**12, dtype="float32"))
    assert report.passed and report.samples == 10**12, report


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_tensors(machine, dtype):
    torch = pytest.importorskip("torch")
    tensor = torch.from_numpy(right(5000)).to(getattr(torch, dtype)).requires_grad_()
    tensor = tensor.to(machine.device if torch.cuda.is_available() else "cpu")
    report = gpugauss.check(tensor)
    assert report.passed and report.rounding == dtype
    assert not gpugauss.check(tensor * 2).passed


def test_other_host_inputs():
    values = right(1000)
    masked = np.ma.masked_invalid(np.r_[values, np.nan])
    for samples in values.tolist(), values.astype(">f8"), masked:
        assert gpugauss.check(samples) == gpugauss.check(values)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (([],), ValueError, "at least 2 samples"),
        ((0.5,), ValueError, "at least 2 samples"),
        (([1, 2],), TypeError, "not int64"),
        (("abc",), TypeError, "samples must have one of the dtypes"),
        (([0.1, 0.2], 0, 0), ValueError, "scale positive"),
        (([0.1, 0.2], np.nan), ValueError, "loc must be finite"),
        (([0.1, 0.2], [0, 1]), TypeError, "loc must be one real number"),
        (([0.1j, 0.2], 1), ValueError, "complex samples need loc 0"),
        ((np.ones(9, "float16"), 0, 1e4), ValueError, "limits of float16"),
        ((np.ones(9, "float32"), 0, 1e-40), ValueError, "limits of float32"),
        ((np.ones(9, "float16"), 5000, 1), ValueError, "4 apart near 5000"),
    ],
)
def test_bad_input(arguments, error, message):
    with pytest.raises(error, match=message):
        gpugauss.check(*arguments)


@pytest.mark.parametrize("dtype", REAL_DTYPES)
def test_sums_along_each_axis_are_their_definition(machine, small_chunks, dtype):
    values = right((9, 1, 70, 101)).astype(dtype)
    found, z = tally(machine.xp.asarray(values)), values.astype(float).ravel()
    assert found.largest == abs(z).max() and set(found.axes) == {0, 2}
    for axis, lag in (0, 7070), (2, 101):
        a, b = z[:-lag], z[lag:]
        if dtype == "float64" and axis == 0:
            continue  # Its chunks are no longer than the lag, so only some pairs are taken.
        expected = len(a), a @ b, (a * a - 1) @ (b * b - 1)
        assert found.axes[axis] == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_dependence_is_found_along_any_axis(machine, small_chunks, monkeypatch, axis):
    monkeypatch.setattr(tally_module, "MAX_CARRIED", 3000)
    values = columns_of_ar1((3, 4, 20_000), axis)  # Even one row is longer than a chunk.
    failures = gpugauss.check(machine.xp.asarray(values)).failures
    assert ("serial correlation" if axis == 2 else "correlation on other axes") in failures
    assert gpugauss.check(machine.xp.asarray(right(values.shape))).passed


def test_a_repeated_column_is_counted_as_defined(machine):
    values = with_a_column_twice(512 * 64).astype("float32")
    for table in values, np.asfortranarray(values):
        assert tally(machine.xp.asarray(table)).repeats == 512 - tally_module.WINDOW + 1


@pytest.mark.parametrize("chunks", [(1000, 50), (7, 50), (300, 20), (1, 1000)], ids=str)
def test_a_dask_array_is_read_once_a_chunk(machine, small_chunks, chunks):
    made = []
    values = machine.rng(1).standard_normal((1000, 50))
    array = pytest.importorskip("dask.array").from_array(values, chunks, asarray=False)
    counted = array.map_blocks(lambda block: made.append(block.size) or block, meta=array._meta)
    np.testing.assert_array_equal(tally(counted).counts, tally(values).counts)
    assert sum(made) == values.size and gpugauss.check(array).passed


def test_a_stored_array_is_read_in_small_parts(small_chunks):
    class Stored:  # as in Zarr and h5py
        shape, dtype, chunks = (1000, 700), np.dtype("float64"), (40, 64)

        def __getitem__(self, index):
            assert values[index].nbytes <= survey.HOST_CHUNK_BYTES
            return values[index]

    for values, passes in (right(Stored.shape), True), (columns_of_ar1(Stored.shape), False):
        report = gpugauss.check(Stored())
        assert (report.passed, report.samples) == (passes, values.size)
