"""The multivariate normal."""

import itertools
import re

import numpy as np
import pytest
from scipy import linalg, stats

import gpugauss
from gpugauss._backends import second_pass
from gpugauss._distributions import covariance, moments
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


def factored(cov):
    """Return one matrix's default factor, and its faults."""
    cov = np.asarray(cov)
    factors, faults = covariance.factored(cov.astype(float)[None], covariance.epsilon(cov.dtype))
    return factors[0], faults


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
    monkeypatch.setattr(second_pass, "BLOCK_BYTES", 1 << 14)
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
    factor, units = factored(cov)[0], np.sqrt(np.outer(np.diag(cov), np.diag(cov)))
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
    calls, factor = [], covariance.factored
    monkeypatch.setattr(covariance, "factored", lambda *given: calls.append(1) or factor(*given))
    monkeypatch.setattr(moments.KEPT, "entries", ())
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
        ([0, 0], [[1e-4, 2], [2, 1e4]], "indefinite: .* variable 0 .* posterior"),
        ([0, 0], [[1e-300, 1e300], [1e300, 1e-300]], "indefinite"),
        ([0, 0], [[1, 0], [0, -1e-7]], r"indefinite: the variance cov\[1, 1\]"),
        ([0, 0], [[0, 1e-3], [1e-3, 1]], "indefinite: variable 0 has a covariance but no variance"),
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


def posterior(seen, asked, dtype="float64", jitter=0, variance=1):
    """Return the covariance of a Gaussian process with an RBF kernel, given noise-free data."""

    def kernel(x, y):
        return (variance * np.exp(-(np.subtract.outer(x, y) ** 2) / 2)).astype(dtype)

    cross, known = kernel(seen, asked), kernel(seen, seen)
    known += variance * jitter * np.eye(len(seen), dtype=dtype)
    return kernel(asked, asked) - cross.T @ np.linalg.solve(known, cross)


@pytest.mark.parametrize(
    ("cov", "error"),
    [
        ([[1, 0], [0, -1e-17]], 1e-16),
        ([[1, 1e-17], [1e-17, 0]], 1e-16),
        (posterior([0, 1, 2], np.linspace(0, 2, 5)), 1e-15),
        (posterior(np.linspace(0, 5, 10), np.linspace(0, 5, 50), jitter=1e-10), 1e-11),
        (posterior([0, 1, 2, 3], np.linspace(0, 3, 61), "float32", 1e-3), 1e-6),
    ],
)
def test_covariances_that_only_rounding_spoils(machine, cov, error):
    mean, (factor, faults) = np.arange(len(cov)), factored(cov)
    assert faults and abs(factor @ factor.T - cov).max() <= error
    z = reference_normals(1, 9 * len(cov)).reshape(9, -1)
    samples = machine.rng(1).multivariate_normal(mean, cov, 9)
    assert_within(samples, mean + z @ factor.T, 1e-13)


def is_accepted(cov, method=None):
    try:
        gpugauss.default_rng(1, device="cpu").multivariate_normal(
            np.zeros(len(cov)), cov, method=method
        )
    except ValueError:
        return False
    return True


@pytest.mark.parametrize("variance", [1e-12, 1, 25, 1e4, 1e12])
@pytest.mark.parametrize("method", [None, "cholesky", "eigh"])
def test_a_posterior_is_sampled_in_any_units(variance, method):
    source = np.random.default_rng(1)
    for seen, asked in itertools.product((3, 5), (7, 20, 61)):
        for points in np.linspace(0, seen - 1, asked), source.uniform(0, seen - 1, asked):
            assert is_accepted(posterior(range(seen), points, "float64", 1e-6, variance), method)
            assert is_accepted(posterior(range(seen), points) * variance, method)
            assert is_accepted(posterior(range(seen), points, "float32", 1e-3, variance), method)


def test_a_posterior_that_is_mostly_rounding_is_sampled_with_the_tol_in_its_error(machine):
    cov = posterior(range(4), np.linspace(0, 3, 61), "float32")
    with pytest.raises(ValueError, match=r"cov\[\d+, \d+\].*posterior") as caught:
        machine.rng(1).multivariate_normal(np.zeros(61), cov)
    tol = float(re.search(r"tol=(\S+)", str(caught.value))[1])
    assert tol < 1e-5
    z = reference_normals(1, 61)
    assert_within(
        machine.rng(1).multivariate_normal(np.zeros(61), cov, tol=tol), factored(cov)[0] @ z, 1e-13
    )


def test_the_tol_in_a_batchs_error_covers_its_worst_matrix(machine):
    covs = [[[1, value], [value, 1]] for value in (1.01, 1.05)]
    with pytest.raises(ValueError, match=r"cov\[0\] .* tol=0.055"):
        machine.rng(1).multivariate_normal([0, 0], covs)


@pytest.mark.parametrize(("dtype", "part"), [("float32", 5e-3), ("float64", 1e-3)])
def test_the_slack_decides_and_bounds_the_repair(dtype, part):
    source, verdicts = np.random.default_rng(3), []
    for size, error, _ in itertools.product((3, 8), part * np.geomspace(0.01, 10, 10), range(10)):
        root, noise = source.normal(size=(size, 2)), source.normal(size=(size, size))
        units = 10 ** source.uniform(-3, 3, size)
        cov = ((root @ root.T + error * (noise + noise.T)) * np.outer(units, units)).astype(dtype)
        variances = np.diag(cov).astype(float)
        slack = part * variances.clip(0) + 1e-11 * variances.max()
        raised = (cov + np.diag(slack)) / np.outer(units, units)
        verdicts.append(is_accepted(cov))
        assert verdicts[-1] == (np.linalg.eigvalsh(raised)[0] >= 0)
        if verdicts[-1]:
            assert (abs((factored(cov)[0] ** 2).sum(axis=1) - variances) <= slack).all()
    assert 40 < sum(verdicts) < 160


def test_no_verdict_depends_on_the_units():
    source, verdicts = np.random.default_rng(2), []
    for size, error, dtype in itertools.product((2, 9), 10.0 ** np.arange(-12, 0), ("f4", "f8")):
        root, noise = source.normal(size=(size, size // 2)), source.normal(size=(size, size))
        cov = (root @ root.T + error * (noise + noise.T)).astype(dtype)
        (verdict,) = {is_accepted(cov * 2.0**power) for power in (-60, -10, 0, 5, 60)}
        verdicts.append(verdict)
    assert len(verdicts) / 2 < sum(verdicts) < len(verdicts)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("method", [None, "cholesky", "eigh"])
@pytest.mark.parametrize(
    "deviations", [(1, 1), (5, 5), (1e-6, 1e-6), (1, 10), (0.1, 1e3), (1, 1, 100), (1,) * 50]
)
def test_a_correlation_above_one_is_refused_in_any_units(dtype, method, deviations):
    correlation = 0.3 + 0.7 * np.eye(len(deviations))
    for value, is_valid in (1.01, False), (1, True):
        correlation[0, 1] = correlation[1, 0] = value
        cov = (correlation * np.outer(deviations, deviations)).astype(dtype)
        assert is_accepted(cov, method) == is_valid


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("pairs", [[(0, 1), (2, 3)], [(0, 1), (0, 2), (1, 2)]])
@pytest.mark.parametrize("deviations", [(1,) * 4 + (100,), (1,) * 49 + (1e4,), (1, 2, 3, 1, 500)])
def test_several_wrong_entries_are_refused_beside_a_large_variance(dtype, pairs, deviations):
    valid, units = 0.3 + 0.7 * np.eye(len(deviations)), np.outer(deviations, deviations)
    too_high, lopsided, (rows, columns) = valid.copy(), valid.copy(), np.transpose(pairs)
    too_high[rows, columns] = too_high[columns, rows] = 1.01
    lopsided[rows, columns] = 0.32
    for correlation, is_valid in (valid, True), (too_high, False), (lopsided, False):
        assert is_accepted((correlation * units).astype(dtype)) == is_valid


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("deviation", [40, 100, 1000])
def test_contradictory_correlations_are_refused_beside_a_large_variance(dtype, deviation):
    source = np.random.default_rng(0)
    for size, coupling in itertools.product((7, 10, 30), (0, 0.1)):
        upper = np.triu(source.uniform(-0.9, 0.9, (size, size)), 1)
        upper[0] *= coupling
        correlation, units = upper + upper.T + np.eye(size), np.r_[deviation, np.ones(size - 1)]
        assert np.linalg.eigvalsh(correlation)[0] < -0.1
        assert not is_accepted((correlation * np.outer(units, units)).astype(dtype))
    assert not is_accepted(np.diag([1e4, 1, 1, -1, -1]).astype(dtype))


@pytest.mark.parametrize(("dtype", "noise"), [("float32", 1e-3), ("float64", 1e-6)])
@pytest.mark.parametrize("variance", [1, 25])
def test_posteriors_at_scattered_points_are_sampled(dtype, noise, variance):
    source = np.random.default_rng(1)
    for seen, asked, _ in itertools.product((8, 20), (6, 12, 50), range(20)):
        points = source.uniform(0, seen, asked)
        assert is_accepted(posterior(range(seen), points, dtype, noise, variance))


@pytest.mark.parametrize("size", [3, 70])
def test_the_last_four_factors_are_kept(monkeypatch, size):
    calls, factor = [], covariance.factored
    monkeypatch.setattr(covariance, "factored", lambda *given: calls.append(1) or factor(*given))
    monkeypatch.setattr(moments.KEPT, "entries", ())
    rng, counts = gpugauss.default_rng(1, device="cpu"), []
    for first in 1, 2, 3, 4, 1, 2, 3, 4, 5, 1:
        rng.multivariate_normal(np.zeros(size), np.diag([first] + [1.0] * (size - 1)))
        counts.append(len(calls))
    assert counts == [1, 2, 3, 4, 4, 4, 4, 4, 5, 6]


def coarse_and_indefinite():
    signs = np.resize([1, -1], 100)
    matrix = 0.8 + 0.22 * np.eye(100) - 0.0192 * np.outer(signs, signs)
    matrix = matrix.astype("bfloat16")
    assert np.linalg.eigvalsh(matrix.astype(float))[0] == pytest.approx(-1.7, abs=0.1)
    return matrix


@pytest.mark.parametrize(
    "cov",
    [
        *(scale * np.array([[1, 2], [2, 1]]) for scale in (1e-300, 1e-20, 1e-9, 1, 1e20)),
        *(np.array([[1, 2], [2, 1]], "float32") * scale for scale in (1e-20, 1e-6)),
        *(linalg.block_diag([[1, 2], [2, 1]], 1e10).astype(dtype) for dtype in ("f8", "f4")),
        coarse_and_indefinite(),
        np.array([[0.01, 0.2, 0.3], [0.2, 1, 3], [0.3, 3, 100]], "float32"),
        np.array([[1e6, 0, 0], [0, 1, 1.5], [0, 1.5, 1]], "float32"),
        np.array([[1e10, 0, 0], [0, -4, 3], [0, 3, 4]]),
        np.diag([1e9, 1, -1]),
    ],
)
def test_faults_that_rounding_does_not_explain(machine, cov):
    rng = machine.rng(1)
    with refused(rng, ValueError, "indefinite"):
        rng.multivariate_normal(np.zeros(len(cov)), cov)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_a_singular_covariance_rounded_to_16_bits_is_sampled(dtype):
    assert not factored(smooth_kernel(300).astype(dtype))[1]


def test_check_valid_and_tol(machine):
    def draw(*options):
        return machine.rng(1).multivariate_normal([0, 0], [[1, 2], [2, 1]], 5, *options)

    nearest = machine.rng(1).multivariate_normal([0, 0], np.full((2, 2), 1.5), 5)
    for _ in range(2):  # The second time, the factor is a kept one.
        with pytest.warns(RuntimeWarning, match="It is 1 from a symmetric") as caught:
            assert_within(draw("warn"), nearest, 1e-14)
        assert caught[0].filename == __file__
    assert_within(draw("ignore"), nearest, 1e-14)
    assert_within(draw("raise", 1.1), nearest, 1e-14)
    for options, match in (
        (("raise", 0.9), "pass tol=1.1"),
        (("no",), "check_valid"),
        (("warn", -1), "tol"),
    ):
        with pytest.raises(ValueError, match=match):
            draw(*options)


@pytest.mark.parametrize("shape", [(1, 16), (2, 1), (3, 2), (4, 7), (16, 15), (40, 3), (2, 17)])
@pytest.mark.parametrize("dtype", BOUND)
@pytest.mark.parametrize("spare", [0, 1])
def test_a_factor_of_any_shape(machine, shape, dtype, spare):
    (d, k), source = shape, np.random.default_rng(1)
    mean, factor = source.normal(size=d), source.normal(size=shape)
    z = reference_normals(1, 3001 * k + 1, dtype, first=spare)
    rng, twin = machine.rng(1), machine.rng(1, capturable=True)
    rng.standard_normal(spare, dtype), twin.standard_normal(spare, dtype)
    samples = rng.multivariate_normal(mean, size=3001, factor=factor, dtype=dtype)
    bound = 2 * BOUND[dtype] * (1 + abs(factor).sum(axis=1))
    assert_within(samples, mean + z[:-1].reshape(-1, k) @ factor.T, bound)
    assert abs(rng.standard_normal(dtype=dtype) - z[-1]) <= BOUND[dtype]
    outs = np.empty((1000, d), dtype), machine.xp.empty((d, 2001), dtype).T
    parts = [host(twin.multivariate_normal(mean, factor=factor, out=out)) for out in outs]
    assert_within(np.concatenate(parts), samples, 0 if max(shape) <= 16 else bound)


@pytest.mark.parametrize(
    ("options", "error", "match"),
    [
        ({}, TypeError, "exactly one of cov, precision and factor"),
        (
            {"cov": np.eye(2), "factor": np.eye(2)},
            TypeError,
            "exactly one of cov, precision and factor",
        ),
        ({"factor": np.ones((3, 2))}, ValueError, r"factor must have shape \(2, k\)"),
        ({"factor": np.ones((2, 0))}, ValueError, "factor must have shape"),
        ({"factor": [[1], [np.nan]]}, ValueError, "factor is not finite"),
    ],
)
def test_bad_factors(machine, options, error, match):
    rng = machine.rng(1)
    with refused(rng, error, match):
        rng.multivariate_normal([0, 0], **options)
