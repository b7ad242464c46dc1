"""The truncated normal."""

import numpy as np
import pytest
from scipy import stats

from gpugauss import reference
from tests import exact
from tests.helpers import (
    BOUND,
    REAL_DTYPES,
    assert_same,
    assert_within,
    host,
    ks_accepts,
    refused,
    state_before,
    words_of,
)

INF = np.inf
# In sigmas: each regime, and both sides of each border between them.
INTERVALS = [
    *[(-INF, INF), (-2, 2), (-2000, 2000), (0, INF), (-0.5, 9), (1, 1.5), (3.999, INF)],
    *[(4, INF), (4, 4.5), (5, INF), (5.25, 1e6), (9, INF), (38, 40), (1000, INF), (1000, 1000.001)],
    *[(0, 1e-9), (-1e-9, 1e-9), (1, 1 + 1e-9), (1000, 1000 + 1e-9)],
    *[(0.5, 0.5 + 2.0**k) for k in (-17, -15, -6, -4)],
    *[(a, a + 2.0**k / a) for a in (3.9, 4, 50) for k in (-16.2, -15.8, -5.2, -4.8)],
]
WORDS = [0, 1, 2**32, 2**50, 2**57, 2**63 - 1, *words_of(0, 4).tolist()]
WORDS += [2**64 - 1 - word for word in WORDS]


@pytest.mark.parametrize("dtype", BOUND)
@pytest.mark.parametrize("interval", INTERVALS, ids=str)
def test_against_exact_quantiles(machine, dtype, interval):
    rng = machine.rng()
    if dtype == "float32" and np.float32(interval[0]) == np.float32(interval[1]):
        interval = interval[0], float(np.nextafter(np.float32(interval[1]), np.float32(INF)))
    for low, high in interval, (-interval[1], -interval[0]):
        for word in WORDS:
            rng.state = state_before(word)
            sample = rng.truncated_normal(low=low, high=high, dtype=dtype)
            error = exact.error(sample, exact.truncated(word, low, high))
            assert error <= BOUND[dtype] * max(1, abs(sample)), (low, high, word)
            assert low <= sample <= high


@pytest.mark.parametrize("dtype", BOUND)
def test_every_regime_at_once_matches_the_reference(machine, dtype):
    usable = [pair for pair in INTERVALS if pair[1] - pair[0] > 1e-4 or dtype == "float64"]
    low, high = np.array(usable + [(-b, -a) for a, b in usable]).T
    samples = host(
        machine.rng(1).truncated_normal(size=(2000, len(low)), low=low, high=high, dtype=dtype)
    )
    words = words_of(1, samples.size).reshape(samples.shape)
    expected = reference.truncated_normal(words, 0, 1, low, high)
    assert_within(samples, expected, BOUND[dtype] * np.maximum(1, abs(expected)))
    for column in range(0, len(low), 3):
        bounds = {"low": low[column], "high": high[column]}
        alone = machine.rng(1).truncated_normal(size=(20, len(low)), dtype=dtype, **bounds)
        assert_same(alone[:, column], samples[:20, column])


@pytest.mark.parametrize(
    ("loc", "scale", "low", "high", "dtype"),
    [
        (0, 1, -2, 2, "float32"),
        (0, 1, -2, 2, "float16"),
        (-0.14, 0.19, -0.52, -0.25, "float32"),
        (0, 1, 5.25, 1e6, "float32"),
        (0, 1, -1e6, -5.25, "float32"),
        (0, 1, 9, INF, "float32"),
        (0, 1, -INF, -9, "float64"),
        (0, 1, 1000, INF, "float64"),
        (-1000, 1, 0, INF, "float32"),
        (0, 1, 0, 1e-6, "float32"),
        (0, 1, 0.5, 0.5 + 1e-9, "float64"),
    ],
)
def test_the_law(machine, loc, scale, low, high, dtype):
    samples = host(
        machine.rng(2).truncated_normal(loc, scale, 50_000, low=low, high=high, dtype=dtype)
    )
    samples = samples.astype("float64")
    law = stats.truncnorm((low - loc) / scale, (high - loc) / scale, loc, scale)
    assert low <= samples.min() and samples.max() <= high
    assert ks_accepts(samples, law.cdf)
    middle = np.median(samples)
    assert not ks_accepts(middle + 0.9 * (samples - middle), law.cdf)


@pytest.mark.parametrize("dtype", REAL_DTYPES)
def test_far_bounds_are_as_none(machine, dtype):
    samples = host(machine.rng(3).truncated_normal(0, 0.001, 100_000, low=-2, high=2, dtype=dtype))
    assert_same(samples, machine.rng(3).truncated_normal(0, 0.001, 100_000, dtype=dtype))
    assert 0.004 < abs(samples).max() < 0.006


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_narrow_dtypes_round_then_clamp(machine, dtype):
    bounds = {"low": 0.1003, "high": 0.1047}
    wide = host(machine.rng(4).truncated_normal(size=20_000, dtype="float32", **bounds))
    rounded = wide.astype(dtype).astype("float64")
    inside = rounded[(bounds["low"] <= rounded) & (rounded <= bounds["high"])]
    assert len(inside) < len(rounded)
    expected = np.clip(rounded, inside.min(), inside.max()).astype(dtype)
    assert_same(machine.rng(4).truncated_normal(size=20_000, dtype=dtype, **bounds), expected)


@pytest.mark.parametrize("dtype", REAL_DTYPES)
@pytest.mark.parametrize("low", [1e-300, 0.7, -0.7])
def test_the_first_word_stays_inside(machine, dtype, low):
    rng = machine.rng()
    rng.state = state_before(0)
    assert low <= rng.truncated_normal(-1, 1, low=low, dtype=dtype) < low + 0.01


@pytest.mark.parametrize("dtype", BOUND)
def test_scale_zero_gives_the_nearest_point_to_loc(machine, dtype):
    samples = machine.rng(5).truncated_normal([-3, 1, 1.5, 2, 9], 0, low=1, high=2, dtype=dtype)
    assert host(samples).tolist() == [1, 1, 1.5, 2, 2]


@pytest.mark.parametrize("dtype", REAL_DTYPES)
def test_cuts_change_nothing(machine, dtype):
    def draw(rng, size):
        return host(rng.truncated_normal(size=size, low=-1, high=6, dtype=dtype))

    rng = machine.rng(6)
    assert_same(
        np.concatenate([draw(rng, n) for n in (1, 7, 70_000)]), draw(machine.rng(6), 70_008)
    )


@pytest.mark.parametrize(
    ("options", "match"),
    [
        ({"low": 1, "high": 1}, "low must be below high"),
        ({"low": [0, 3], "high": 2}, r"low must be below high \(low=3.0, high=2.0\)"),
        ({"low": np.nan}, "low must be below high"),
        ({"low": 1.001, "high": 1.002, "dtype": "bfloat16"}, "no bfloat16 value lies between"),
        ({"low": 1 + 1e-9, "high": 1 + 2e-9, "dtype": "float32"}, "no float32 value lies"),
        ({"low": 1e5, "dtype": "float16"}, "no float16 value lies"),
        ({"scale": -1}, "scale must not be negative"),
        ({"scale": INF}, "scale must be finite"),
        ({"loc": np.nan}, "loc must be finite"),
    ],
    ids=str,
)
def test_bad_parameters(machine, options, match):
    rng = machine.rng(7)
    with refused(rng, ValueError, match):
        rng.truncated_normal(**options)
