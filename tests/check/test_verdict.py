"""Right samples pass, and every test has a sampler that it rejects."""

import json
import re

import ml_dtypes
import numpy as np
import pytest
from scipy import stats

import gpugauss
from gpugauss._check import verdict
from gpugauss._check.chunks import Chunk
from gpugauss._check.hypothesis import Hypothesis, Rounding, expected
from gpugauss._check.survey import Survey
from gpugauss._check.tally import Tally
from gpugauss.quality.report import FALSE_ALARM_RATE, THRESHOLD
from tests.check import samplers
from tests.check.samplers import right
from tests.helpers import METHODS, REAL_DTYPES

BAD = {
    "12-term sum": (samplers.clt_sum, 10**7, "Kolmogorov-Smirnov"),
    "scale off by 0.5%": (lambda n: right(n) * 1.005, 10**7, "variance - 1"),
    "clipped at 4 sigma": (lambda n: right(n).clip(-4, 4), 10**6, "past 4 sigma"),
    "clipped at 3 sigma": (lambda n: right(n).clip(-3, 3), 10**4, "past 3 sigma"),
    "a block, twice": (lambda n: np.tile(right(n // 2), 2), 10**6, "chi-squared"),
    "a short block, often": (lambda n: np.tile(right(100), n // 100), 10**3, "chi-squared"),
    "one block of 3,000, again": (samplers.with_a_copy, 10**7, "repeated stretches"),
    "each value twice": (lambda n: right(n // 2).repeat(2), 10**3, "serial correlation"),
    "one NaN": (lambda n: samplers.with_values(n, np.nan, 777), 10**6, "non-finite"),
    "one infinity": (lambda n: samplers.with_values(n, -np.inf, -1), 10**3, "non-finite"),
    "16-bit LCG": (samplers.weak_box_muller, 10**6, "chi-squared"),
    "shifted": (lambda n: right(n) + 0.2, 10**3, "mean"),
    "shifted, by the exact test": (lambda n: right(n) + 0.3, 10**3, "Kolmogorov-Smirnov"),
    "skewed": (samplers.skewed, 10**6, "skewness"),
    "Student's t": (
        lambda n: np.random.default_rng(1).standard_t(10, n) * 0.8**0.5,
        10**4,
        "excess kurtosis",
    ),
    "outliers at 5": (samplers.with_outlier(5), 10**4, "past 5 sigma"),
    "outliers at 6": (samplers.with_outlier(6), 10**6, "past 6 sigma"),
    "outliers at 7": (samplers.with_outlier(7), 10**6, "past 7 sigma"),
    "correlated": (samplers.correlated, 10**6, "serial correlation"),
    "clustered": (samplers.clustered, 10**5, "serial correlation of squares"),
    "AR(1) columns": (
        lambda n: samplers.columns_of_ar1((n // 50, 50)),
        10**4,
        "correlation on other axes",
    ),
    "rows of one size": (samplers.rows_of_one_size, 10**3, "correlation of squares on other axes"),
    "a column twice": (samplers.with_a_column_twice, 512 * 64, "repeated stretches"),
    "a row twice": (lambda n: samplers.with_a_column_twice(n).T, 512 * 64, "repeated stretches"),
    "one value of 12": (lambda n: samplers.with_values(n, -12, 5), 10**7, "largest value"),
    "one zero": (lambda n: samplers.with_values(n, 0, 5), 10**5, "exact zeros"),
    "bfloat16 passed off as float32": (
        lambda n: right(n).astype(ml_dtypes.bfloat16).astype(np.float32),
        10**6,
        "chi-squared",
    ),
    "huge values": (lambda n: right(n) * 1e300, 10**3, "variance - 1"),
    "constant": (np.zeros, 10**3, "exact zeros"),
    "all NaN": (lambda n: np.full(n, np.nan), 10, "non-finite"),
}


@pytest.mark.parametrize("name", BAD)
def test_rejects(name):
    sampler, count, test = BAD[name]
    report = gpugauss.check(sampler(count))
    assert test in report.failures
    assert not report.passed and not report
    assert test in str(report).splitlines()[-1]
    assert json.loads(json.dumps(report.to_dict(), allow_nan=False))["passed"] is False


def test_every_test_has_a_sampler_that_it_rejects():
    names = {result.name for result in gpugauss.check(right(100).reshape(10, 10))}
    assert names == {test for *_, test in BAD.values()}
    assert (len(names) - 1) * THRESHOLD < FALSE_ALARM_RATE


@pytest.mark.parametrize("dtype", REAL_DTYPES)
@pytest.mark.parametrize("method", METHODS)
def test_our_samples_pass(method, dtype):
    lazy = gpugauss.default_rng(3, device="cpu").lazy_normal(
        -0.7, 0.3, 3 * 10**6, dtype=dtype, method=method
    )
    report = gpugauss.check(lazy, -0.7, 0.3, terms=12 if method == "clt" else None)
    assert report.passed, report


@pytest.mark.parametrize(
    ("dtype", "loc", "scale"),
    [
        ("bfloat16", 0, 1),
        ("bfloat16", 100, 1),
        ("float16", 0, 1e-6),
        ("float16", 1000.3, 2),
        ("float32", 1000.1, 1e-3),
        ("float64", 1e15, 1),
        ("float64", 0, 1e-200),
    ],
)
def test_rounding_is_part_of_the_law(dtype, loc, scale):
    for count in 1000, 10**6:
        report = gpugauss.check((loc + scale * right(count)).astype(dtype), loc, scale)
        assert report.passed, report
    assert not gpugauss.check((loc + 1.02 * scale * right(10**6)).astype(dtype), loc, scale)


def test_loc_may_be_rounded_before_it_is_added():
    samples = np.float32(1000.1) + np.float32(1e-3) * right(10**6).astype(np.float32)
    assert gpugauss.check(samples, 1000.1, 1e-3).passed


@pytest.mark.parametrize("terms", [1, 2, 3, 100])
def test_a_sum_passes_against_its_own_law_only(terms):
    lazy = gpugauss.default_rng(5, device="cpu").lazy_normal(size=10**5, method="clt", terms=terms)
    assert gpugauss.check(lazy, terms=terms).passed
    assert not gpugauss.check(lazy, terms=2 if terms != 2 else 1).passed


@pytest.mark.parametrize("count", [2, 50, 20_000])
def test_small_inputs_get_scipys_exact_test(count):
    samples = 3 + 2 * right(count)
    exact = stats.kstest(samples, stats.norm(3, 2).cdf, method="exact")
    result = gpugauss.check(samples, 3, 2)["Kolmogorov-Smirnov"]
    assert (result.observed, result.p_value) == pytest.approx((exact.statistic, exact.pvalue))


def test_zeros_from_short_uniforms_are_allowed_with_a_note():
    samples = samplers.with_values(10**6, 0, [5]).astype(np.float32)
    report = gpugauss.check(samples)
    assert report.passed and "low-precision uniforms" in report.notes[0]
    samples[::100_000] = 0
    assert gpugauss.check(samples).failures == ["exact zeros"]


def test_our_own_methods_get_no_such_allowance():
    def limit(**options):
        lazy = gpugauss.default_rng(1, device="cpu").lazy_normal(size=10, **options)
        return gpugauss.check(lazy)["exact zeros"].expected / 10

    assert limit(dtype="float32") < 1e-16 > limit(method="clt", terms=11)
    assert limit(method="clt", terms=12) == pytest.approx(2.0**-32 * 0.3939, rel=0.05)


@pytest.mark.parametrize(("shape", "dtype"), [((5, 2), "float64"), ((30, 10, 10), "bfloat16")])
@pytest.mark.slow
def test_p_values_are_honest(shape, dtype):
    """No test gives small p-values too often. bench/evidence.py goes as far as the verdict's."""
    seeds = 200
    reports = [gpugauss.check(right(shape, seed).astype(dtype)) for seed in range(seeds)]
    p_values = np.array([[r.p_value for r in report.results[:-2]] for report in reports])
    assert ((p_values < 0.1).sum(axis=0) <= stats.binom.isf(1e-4, seeds, 0.1)).all()
    assert (p_values < 0.1).sum() > seeds * 0.1 * 4
    assert sum(not report.passed for report in reports) <= 1


def ideal_survey(dtype, count, scale):
    """Return the survey of any number of samples, drawn as counts of narrow cells."""
    rng, hypothesis = np.random.default_rng(1), Hypothesis(0.0, 1.0, Rounding(np.dtype(dtype)))
    law = expected(hypothesis)
    shares = np.diff(stats.norm.cdf(law.edges / scale), prepend=0, append=1)
    z = np.linspace(-8, 8, 4_000_001)
    weights = stats.norm.pdf(z, scale=scale) * (z[1] - z[0])
    z = z.astype(np.float32).astype(dtype).astype(float)
    y = z * z - 1
    sums = [count * (weights * each).sum() for each in (z, y, z * y, y * y)]
    order = np.argsort(shares)  # NumPy gives the last cell whatever is left.
    counts = rng.multinomial(count, shares[order])[np.argsort(order)]
    return Survey(hypothesis, Tally(counts, 0, np.array([*sums, 0, 0]), 0), Chunk(right(1000)))


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_a_trillion_samples(dtype):
    report = verdict.judge(ideal_survey(dtype, 10**12, 1))
    assert report.passed, report
    assert "variance - 1" in verdict.judge(ideal_survey(dtype, 10**12, 1.00001)).failures


@pytest.mark.parametrize("count", [1000, 10**6])
@pytest.mark.parametrize(
    ("loc", "scale", "wrong"),
    [
        (0.5, 1, ["mean"]),
        (1e9, 1, ["mean"]),
        (0, 3, ["variance - 1"]),
        (0, 1e-12, ["variance - 1"]),
        (0, 1e200, ["variance - 1"]),
        (1000, 0.1, ["mean", "variance - 1"]),
    ],
)
def test_a_wrong_mean_or_deviation_is_named_and_spoils_no_other_moment(count, loc, scale, wrong):
    report = gpugauss.check(loc + scale * right((count // 10, 10)))
    assert [
        name for name in report.failures if re.search("mean|vari|skew|kurt|corr", name)
    ] == wrong
    own = re.search(
        r"own mean is (\S+) and their deviation (\S+)\. .*--loc and --scale", str(report)
    )
    assert abs(float(own[1]) - loc) < 0.1 * scale and abs(float(own[2]) / scale - 1) < 0.1


def test_a_second_fault_shows_beside_a_wrong_mean():
    report = gpugauss.check(5 + samplers.columns_of_ar1((100, 100)))
    assert {"mean", "correlation on other axes"} <= set(report.failures)


def test_float32_values_held_as_float64_are_tested_as_float32():
    zero, coarse = samplers.with_values(10**6, 0, [5]), 1000 + 1e-3 * right(10**6)
    for values, law in (zero, (0, 1)), (coarse, (1000, 1e-3)):
        report = gpugauss.check(values.astype("float32").astype("float64"), *law)
        assert report.passed and report.rounding == "float32", report
    assert not gpugauss.check(zero)


def test_a_report_is_a_collection_of_results():
    report = gpugauss.check(right(100))
    assert list(report) == list(report.results) and isinstance(report["mean"], gpugauss.Result)
    assert "mean" in report and report["mean"] in report and "median" not in report
