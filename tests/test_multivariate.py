"""The multivariate normal."""

import numpy as np
import pytest
from scipy import linalg, stats

from gpugauss import covariance, product
from tests.helpers import (
    BOUND,
    assert_same,
    assert_within,
    host,
    ks_accepts,
    reference_normals,
    refused,
)


def some_law(dimension):
    source = np.random.default_rng(dimension)
    mixed = source.normal(size=(dimension, 2 * dimension)) / np.sqrt(2 * dimension)
    return source.normal(size=dimension), mixed @ mixed.T


def smooth_kernel(points):
    x = np.linspace(0, 1, points)
    return np.exp(-((x[:, None] - x) ** 2) / 0.5)


@pytest.mark.parametrize("dimension", [1, 2, 3, 6, 15, 16, 17, 130])
@pytest.mark.parametrize("dtype", BOUND)
@pytest.mark.parametrize("spare", [0, 1])
def test_the_definition(machine, dimension, dtype, spare):
    mean, cov = some_law(dimension)
    deviations = np.sqrt(np.diag(cov))
    factor = deviations[:, None] * linalg.sqrtm(cov / np.outer(deviations, deviations)).real
    z = reference_normals(1, 2051 * dimension + 1, dtype, first=spare)
    rng = machine.rng(1)
    rng.standard_normal(spare, dtype)
    samples = rng.multivariate_normal(mean, cov, (7, 293), dtype=dtype)
    assert samples.dtype == dtype
    expected = mean + z[:-1].reshape(7, 293, dimension) @ factor.T
    assert_within(samples, expected, 2 * BOUND[dtype] * abs(factor).sum(axis=1))
    assert abs(rng.standard_normal(dtype=dtype) - z[-1]) <= BOUND[dtype]


@pytest.mark.parametrize("dimension", [2, 3, 16])
@pytest.mark.parametrize("dtype", ["float64", "float32", "bfloat16"])
@pytest.mark.parametrize("capturable", [False, True])
def test_cuts_change_nothing(machine, dimension, dtype, capturable):
    law, cuts = some_law(dimension), (1, 2, 40_001, 5)
    rng = machine.rng(2, capturable=capturable)
    parts = [host(rng.multivariate_normal(*law, size, dtype=dtype)) for size in cuts]
    whole = machine.rng(2).multivariate_normal(*law, sum(cuts), dtype=dtype)
    assert_same(np.concatenate(parts), whole)


@pytest.mark.parametrize("dimension", [3, 4, 20])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_out_of_any_layout(machine, monkeypatch, dimension, dtype):
    monkeypatch.setattr(product, "BLOCK_BYTES", 1 << 14)
    law, xp = some_law(dimension), machine.xp
    expected = machine.rng(3).multivariate_normal(*law, 1501, dtype=dtype)
    for out in (
        xp.empty((dimension, 1501), dtype).T,
        xp.empty(1501 * dimension + 1, dtype)[1:].reshape(1501, dimension),
        np.empty((1501, dimension), dtype),
    ):
        assert machine.rng(3).multivariate_normal(*law, out=out) is out
        assert_within(out, expected, 0 if dimension <= 16 else 16 * np.finfo(dtype).eps)


def test_no_size_gives_one_vector(machine):
    mean, cov = map(machine.xp.asarray, some_law(3))
    assert_same(
        machine.rng(4).multivariate_normal(mean, cov),
        machine.rng(4).multivariate_normal(mean, cov, 1)[0],
    )
    assert machine.rng(4).multivariate_normal(mean, cov, 0).shape == (0, 3)


@pytest.mark.parametrize("dimension", [2, 16, 40])
def test_the_law(machine, dimension):
    def fits(x):
        whitened = np.linalg.solve(np.linalg.cholesky(cov), (x - mean).T)
        radii = ks_accepts((whitened**2).sum(axis=0), stats.chi2(dimension).cdf)
        return radii and ks_accepts(whitened[-1], stats.norm.cdf)

    mean, cov = some_law(dimension)
    samples = host(machine.rng(5).multivariate_normal(mean, cov, 30_000, dtype="float32"))
    assert fits(samples)
    assert not fits(np.column_stack([np.roll(samples[:, 0], 1), samples[:, 1:]]))


@pytest.mark.parametrize(
    "cov",
    [
        np.ones((3, 3)),
        np.ones((50, 50), int),
        np.zeros((2, 2)),
        np.cov(np.random.default_rng(0).normal(size=(4, 2))),
        np.cov(np.random.default_rng(0).normal(size=(9, 3))).astype("float32"),
        smooth_kernel(200),
        [[1e-40, 0.5, 0], [0.5, 1e40, 0], [0, 0, 0]],
    ],
)
def test_hard_covariances_are_reproduced(machine, cov):
    cov = np.asarray(cov)
    factor, units = covariance.factor(cov), np.sqrt(np.outer(np.diag(cov), np.diag(cov)))
    assert (
        abs(factor @ factor.T - cov) <= (1e-6 if cov.dtype == "float32" else 1e-11) * units
    ).all()
    assert np.isfinite(host(machine.rng(6).multivariate_normal(np.zeros(len(cov)), cov, 5))).all()


def test_a_singular_law_stays_in_its_subspace(machine):
    cov = [[1, 1, 0], [1, 1, 0], [0, 0, 0]]
    samples = host(machine.rng(7).multivariate_normal([0, 0, 5], cov, 1000))
    assert_within(samples[:, 0], samples[:, 1], 1e-14)
    assert (samples[:, 2] == 5).all()
    assert 0.9 < samples[:, 0].std() < 1.1


def test_a_variance_changes_only_its_own_coordinate(machine):
    plain = host(machine.rng(8).multivariate_normal([0, 0], np.eye(2), 100))
    assert_same(machine.rng(8).multivariate_normal([0, 0], np.diag([1, 4]), 100), plain * [1, 2])


def test_the_factor_is_kept_until_the_covariance_changes(machine, monkeypatch):
    calls, factor = [], covariance.factor
    monkeypatch.setattr(covariance, "factor", lambda cov: calls.append(1) or factor(cov))
    covariance._recent.clear()
    mean, cov = np.zeros(20), np.eye(20)
    first = host(machine.rng(9).multivariate_normal(mean, cov, 3))
    machine.rng(9).multivariate_normal(mean + 1, cov.copy(), 3)
    assert len(calls) == 1
    cov *= 4
    assert_same(machine.rng(9).multivariate_normal(mean, cov, 3), 2 * first)


@pytest.mark.parametrize(
    ("mean", "cov", "match"),
    [
        ([0, 0], [[1, 0.5], [0.4, 1]], r"asymmetric: cov\[0, 1\] is 0.5 and cov\[1, 0\] is 0.4"),
        ([0, 0], [[1e-20, 5e-21], [0, 1e-20]], "asymmetric"),
        ([0, 0], [[1, 2], [2, 1]], "indefinite: .* eigenvalue -1"),
        ([0, 0], [[1e-20, 2], [2, 1e20]], "indefinite"),
        ([0, 0], [[1e-300, 1e300], [1e300, 1e-300]], "indefinite"),
        ([0, 0], [[1, 0], [0, -1e-30]], r"indefinite: the variance cov\[1, 1\]"),
        ([0, 0], [[0, 1e-9], [1e-9, 1]], "indefinite: a variable with no variance"),
        ([0, 0], [[1, 0], [0, np.inf]], "cov is not finite"),
        ([0, np.nan], np.eye(2), "mean is not finite"),
        ([0, 0], np.eye(3), r"cov must have shape \(2, 2\)"),
        (0, 1, "mean must be a non-empty vector"),
    ],
)
def test_bad_laws(machine, mean, cov, match):
    rng = machine.rng(10)
    with refused(rng, ValueError, match):
        rng.multivariate_normal(mean, cov)
