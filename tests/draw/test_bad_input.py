"""Bad input gets an error that names the cause, and the generator stays where it was."""

import numpy as np
import pytest

import gpugauss
from gpugauss import reference
from tests.helpers import refused


class Marked(np.ma.MaskedArray):
    pass


HIDDEN = np.ma.masked_equal([1, 2], 2)
CALLS = [
    (lambda r: r.standard_normal(-1), ValueError, "size must not be negative"),
    (lambda r: r.standard_normal((2, -1)), ValueError, "size must not be negative"),
    (lambda r: r.standard_normal(1e3), TypeError, "size must be an integer .* not 1000.0"),
    (lambda r: r.standard_normal("3"), TypeError, "size must be an integer"),
    (lambda r: r.standard_normal(True), TypeError, "size must be an integer"),
    (lambda r: r.standard_normal((2, None)), TypeError, "size must be an integer"),
    (lambda r: r.standard_normal(2**63), ValueError, r"past the limit of 2\^62"),
    (lambda r: r.standard_normal((0, 2**70)), ValueError, r"past the limit of 2\^62"),
    (lambda r: r.standard_normal((1,) * 33), ValueError, "more than 32 axes"),
    (lambda r: r.standard_normal(2**62), MemoryError, "larger than any memory"),
    (lambda r: r.standard_normal(2**50), MemoryError, "(?i)allocat"),
    (lambda r: r.standard_normal(3, "int32"), TypeError, "dtype must be one of .* not int32"),
    (lambda r: r.standard_normal(3, "flaot"), TypeError, "dtype 'flaot' is not a data type"),
    (lambda r: r.standard_normal(3, ["f4"]), TypeError, "is not a data type"),
    (lambda r: r.random(3, "float16"), TypeError, "float64, float32, not float16"),
    (lambda r: r.lognormal(dtype=complex), TypeError, "not complex128"),
    (lambda r: r.standard_normal(3, method="zig"), ValueError, "method must be one of .* 'zig'"),
    (lambda r: r.standard_normal(3, method=["clt"]), ValueError, "method must be one of"),
    (lambda r: r.standard_normal(3, terms=12), ValueError, "terms applies only to"),
    (lambda r: r.standard_normal(3, method="clt", terms=0), ValueError, "from 1 to 65,536"),
    (lambda r: r.standard_normal(3, method="clt", terms=65537), ValueError, "not 65537"),
    (lambda r: r.standard_normal(3, method="clt", terms=12.0), TypeError, "terms must be an"),
    (lambda r: r.standard_normal(3, method="clt", terms=True), TypeError, "terms must be an"),
    (lambda r: r.normal("1"), TypeError, "loc must hold real numbers"),
    (lambda r: r.normal(None), TypeError, "loc must hold real numbers"),
    (lambda r: r.normal(1j), TypeError, "loc must hold real numbers, not complex128"),
    (lambda r: r.normal(0, 1j, dtype=complex), TypeError, "scale must hold real numbers"),
    (lambda r: r.normal([[1], [1, 2]]), ValueError, "loc must be a number or an array"),
    (lambda r: r.normal(10**400), ValueError, "loc must be a number or an array"),
    (lambda r: r.normal(np.ma.masked_equal([1, 2], 2)), TypeError, "loc is a masked array"),
    (lambda r: r.normal(5, np.ma.masked_all(3).std()), TypeError, "scale is a masked array"),
    (lambda r: r.normal(HIDDEN.view(Marked)), TypeError, "loc is a masked array"),
    (lambda r: r.normal([[HIDDEN], [HIDDEN]]), TypeError, "loc is a masked array"),
    (lambda r: r.normal(1e5, 1, dtype="float16"), ValueError, "loc is too large for float16"),
    (lambda r: r.normal(0, np.int32([10**5]), dtype="f2"), ValueError, "scale is too large for"),
    (lambda r: r.normal(np.float32([3.4e38]), dtype="bfloat16"), ValueError, "large for bfloat16"),
    (lambda r: r.truncated_normal(-1e5, high=0, dtype="f2"), ValueError, "too large for float16"),
    (lambda r: r.multivariate_normal([1e5], [[1]], dtype="f2"), ValueError, "mean is too large"),
    (lambda r: r.multivariate_normal([0], [[1e10]], dtype="f2"), ValueError, "cov is too large"),
    (lambda r: r.uniform(0, 1e5, dtype="float16"), ValueError, "high is too large for float16"),
    (lambda r: r.uniform(1e8 + 1, 1e8 + 3, dtype="f4"), ValueError, "no float32 value lies in"),
    (lambda r: r.uniform([0, 257], 258, dtype="bfloat16"), ValueError, "no bfloat16 value"),
    (lambda r: r.normal([1, 2], [1, 2, 3]), ValueError, r"loc \(2,\) and scale \(3,\)"),
    (lambda r: r.normal([1, 2], 1, 3), ValueError, "do not broadcast to size"),
    (lambda r: r.normal([[1, 2]], 1, 2), ValueError, "do not broadcast to size"),
    (lambda r: r.normal(0, 1e39, dtype="float32"), ValueError, "scale is too large for float32"),
    (lambda r: r.lognormal(0, -1), ValueError, "sigma must not be negative"),
    (lambda r: r.uniform(2, 1), ValueError, r"low must not be above high \(low=2.0, high=1.0\)"),
    (lambda r: r.uniform(0, np.inf), OverflowError, "high - low must be finite"),
    (lambda r: r.uniform([0, np.nan], 1), OverflowError, "high - low must be finite"),
    (lambda r: r.uniform(-3e38, 3e38, dtype="float32"), OverflowError, "finite in float32"),
    (lambda r: r.advance(1.0), TypeError, "words must be an integer"),
    (lambda r: r.spawn(-1), ValueError, "n_children must be from 0"),
    (lambda r: r.lazy_normal(size=(2**31, 2**31 + 1)), ValueError, r"limit of 2\^62"),
]


@pytest.mark.parametrize(("call", "error", "match"), CALLS, ids=[case[2] for case in CALLS])
def test_bad_draws(machine, call, error, match):
    rng = machine.rng(1)
    rng.standard_normal(3, method="clt", terms=12), rng.standard_normal(3, method="clt", terms=1)
    rng.standard_normal(1, "float32")
    with refused(rng, error, match):
        call(rng)


@pytest.mark.parametrize("size", [np.int32(6), [2, 3], np.array([2, 3]), np.array(6)], ids=repr)
def test_sizes_that_numpy_takes(machine, size):
    expected = np.random.default_rng(0).standard_normal(size).shape
    assert machine.rng(1).standard_normal(size).shape == expected


@pytest.mark.parametrize(
    ("seed", "error"),
    [(-1, ValueError), ([1, -2], ValueError), (1.5, TypeError), ("7", TypeError), (b"", TypeError)],
)
def test_bad_seeds(seed, error):
    with pytest.raises(error, match=r"seed must be None, a non-negative integer"):
        gpugauss.default_rng(seed)


@pytest.mark.parametrize("device", ["gpu", "cuda:", "cuda:-1", "cuda:0\n", "CPU", 0, None])
def test_bad_devices(device):
    with pytest.raises(ValueError, match="device must be 'auto', 'cpu', 'cuda' or 'cuda:N'"):
        gpugauss.default_rng(1, device=device)


@pytest.mark.parametrize("capturable", [False, True])
def test_memory_that_runs_out_during_a_draw(software, monkeypatch, capturable):
    rng, out = software.rng(1, capturable=capturable), software.xp.empty(1000)
    rng.standard_normal(1)
    monkeypatch.setattr(software.xp, "array", lambda *_, **__: software.xp.empty(2**40))
    with refused(rng, MemoryError, "Out of memory"):
        rng.normal(np.zeros(1000), out=out)


@pytest.mark.parametrize(
    ("good", "bad"), [(1, True), (1, 1.0), ((1, 2), (True, 2)), ((2,), (2.0,))]
)
def test_a_size_is_not_taken_for_an_equal_one_seen_before(machine, good, bad):
    rng = machine.rng(1)
    rng.standard_normal(good)
    with refused(rng, TypeError, "size must be an integer"):
        rng.standard_normal(bad)


WORDS = np.arange(3, dtype=np.uint64)


@pytest.mark.parametrize(
    ("call", "error", "match"),
    [
        (lambda: reference.box_muller64(WORDS), ValueError, "whole groups of 2"),
        (lambda: reference.clt(WORDS, np.int8(3)), ValueError, "whole groups of 2"),
        (lambda: reference.box_muller32(WORDS[None]), ValueError, "must be a vector"),
        (lambda: reference.uniform64(WORDS.astype(int)), TypeError, "uint64, not .*int64"),
        (lambda: reference.uniform32(WORDS.astype("u4")), TypeError, "uint64"),
        (lambda: reference.inverse_cdf([1]), TypeError, "uint64"),
        (lambda: reference.complex_normal(np.ones(4), 0, 0, 1), ValueError, "pairs"),
        (
            lambda: reference.multivariate_normal(np.ones(4), [0, 0], np.eye(2)),
            ValueError,
            "take z",
        ),
        (gpugauss.Streams, TypeError, r"from Generator.streams\(\)"),
        (gpugauss.LazyArray, TypeError, r"from lazy_normal\(\)"),
    ],
)
def test_bad_calls_without_a_generator(call, error, match):
    with pytest.raises(error, match=match):
        call()
