"""Samples on equally spaced levels, as an instrument gives them."""

import numpy as np
import pytest
from scipy import stats

import gpugauss
from tests.check import samplers
from tests.check.samplers import right


def measured(values, step, offset=0.0):
    return np.rint((values - offset) / step) * step + offset


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("count", [30, 1000, 300_000])
@pytest.mark.parametrize(
    ("loc", "scale", "step", "offset"),
    [
        (0, 0.06, 0.02, 0),
        (0, 1, 1, 0),
        (0, 1, 0.5, 0.25),
        (0.3, 1, np.pi / 10, 0.1),
        (20, 0.5, 1 / 64, 0),
        (-1e4, 300, 7, 2),
        (0, 1e-9, 3e-12, 0),
    ],
)
def test_right_samples_pass_with_a_note(dtype, count, loc, scale, step, offset):
    values = measured(loc + scale * right(count), step, offset).astype(dtype)
    report = gpugauss.check(values, loc, scale)
    assert report.passed, report
    assert report.notes[0].startswith(f"The values are rounded to steps of {step:.6g},")


def test_on_any_device(machine):
    values = measured(right((300, 100)), 0.3).astype(np.float32)
    report = gpugauss.check(machine.xp.asarray(values))
    assert report.passed and report.rounding == "steps of 0.3"
    assert not gpugauss.check(machine.xp.asarray(values), scale=1.03)


def test_levels_that_arithmetic_has_blurred():
    zero = measured(right(10**5, 2), 0.1)
    report = gpugauss.check(measured(zero + right(10**5), 0.1) - zero)
    assert report.passed and report.rounding == "steps of 0.1"


@pytest.mark.parametrize("step", [0.01, 1 / 3, 1])
@pytest.mark.parametrize(
    ("sampler", "test"),
    [
        (lambda n: right(n) * 1.01, "variance - 1"),
        (lambda n: right(n) - 0.01, "mean"),
        (lambda n: right(n).clip(-3, 3), "past 3 sigma"),
        (samplers.clt_sum, "excess kurtosis"),
        (samplers.correlated, "serial correlation"),
        (samplers.with_a_copy, "repeated stretches"),
        (lambda n: right(n) * (right(n, 2) < 2), "exact zeros"),
        (lambda n: samplers.with_values(n, np.nan, 5), "non-finite"),
    ],
)
def test_wrong_samples_still_fail(step, sampler, test):
    report = gpugauss.check(measured(sampler(10**6), step))
    assert test in report.failures and report.rounding == f"steps of {step:.6g}"


def test_steps_wider_than_the_scale():
    with pytest.raises(ValueError, match="rounded to steps of 2 are 2 apart"):
        gpugauss.check(measured(right(1000), 2))
    assert "variance - 1" in gpugauss.check(measured(10 * right(1000), 2)).failures
    assert not gpugauss.check(np.random.default_rng(1).integers(-1, 2, 10**4) * 1.5**0.5)
    assert gpugauss.check(np.array([2.0, -2, 4, 2, -2, -4, 2, -2]), scale=1.9).passed
    assert not gpugauss.check(np.sign(right(1000)))


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16"])
@pytest.mark.parametrize("loc", [0, 100])
def test_other_samples_are_on_no_lattice(dtype, loc):
    for count in 3, 6, 10, 100, 10**5:
        assert gpugauss.check((loc + right(count, count)).astype(dtype), loc).rounding == dtype


@pytest.mark.slow
@pytest.mark.parametrize(("count", "step"), [(10, 1 / 3), (300, 0.9)])
def test_p_values_are_honest(count, step):
    seeds = 200
    reports = [gpugauss.check(measured(right(count, seed), step)) for seed in range(seeds)]
    p_values = np.array([[r.p_value for r in report.results[:-2]] for report in reports])
    assert ((p_values < 0.1).sum(axis=0) <= stats.binom.isf(1e-4, seeds, 0.1)).all()
    assert sum(not report.passed for report in reports) <= 1
