"""The laws that p-values come from, against independent ones."""

import numpy as np
import pytest
from scipy import stats

from gpugauss._check import sums
from gpugauss._check.hypothesis import Hypothesis, Rounding, expected
from gpugauss._check.tally import BINS, bin_of

NORMAL = Hypothesis(0.0, 1.0, Rounding())


@pytest.mark.parametrize("terms", [1, 2, 12, 64, 65, 200])
def test_irwin_hall_is_scipys(terms):
    z = np.linspace(-7, 7, 29)
    exact = stats.irwinhall.cdf(terms / 2 + z * np.sqrt(terms / 12), terms)
    np.testing.assert_allclose(sums.irwin_hall(z, terms), exact, rtol=1e-9, atol=2e-15)


def test_gap_of_twelve_terms():
    assert sums.gap_to_normal(12) == pytest.approx((2.3e-3, 0.27), rel=0.03)


def test_bfloat16_law_is_the_sum_over_its_values():
    values = np.arange(0x4180, dtype=np.uint16).view("bfloat16").astype(float)  # 0 to 16
    values = np.r_[-values[:0:-1], values]
    shares = np.diff(stats.norm.cdf((values[1:] + values[:-1]) / 2), prepend=0, append=1)
    law = expected(Hypothesis(0.0, 1.0, Rounding(np.dtype("bfloat16"))))
    # The rounding to float32 on the way moves each boundary by 2^-24 of itself.
    np.testing.assert_allclose(law.shares, np.bincount(bin_of(values), shares, BINS), atol=6e-8)
    for power in 2, 4:
        ours = (law.cell_scores**power * law.cell_shares).sum()
        assert ours == pytest.approx((values**power * shares).sum(), abs=2e-7)


@pytest.mark.parametrize("count", [5, 1000, sums.MAX_CONVOLVED, 10**6])
def test_sum_of_squares_is_chi_squared(count):
    law = expected(NORMAL)
    term = sums.Term(law.cell_scores**2, law.cell_shares)
    for total in stats.chi2.isf(2.5e-5, count), stats.chi2.ppf(0.01, count):
        exact = 2 * min(stats.chi2.sf(total, count), stats.chi2.cdf(total, count))
        assert sums.p_value(term, count, total) == pytest.approx(exact, rel=0.06)


def test_short_sums_of_fourth_powers_raise_no_extra_alarms():
    def hermite(z):
        return z**2 * (z**2 - 6) + 3

    law = expected(NORMAL)
    term = sums.Term(hermite(law.cell_scores), law.cell_shares)
    totals = hermite(np.random.default_rng(1).standard_normal((400_000, 20))).sum(axis=1)
    rare = np.quantile(totals, 1 - 5e-4)
    assert sums.p_value(term, 20, rare) == pytest.approx(1e-3, rel=0.25)
    assert stats.norm.sf(rare / np.sqrt(24 * 20)) < 1e-9  # what the normal law would have said
