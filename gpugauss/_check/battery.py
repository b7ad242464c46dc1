"""The statistical tests. Each compares part of a tally with what the hypothesis expects of it."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import special, stats

from gpugauss._check import sums
from gpugauss._check.hypothesis import Expected, Hypothesis
from gpugauss._check.sums import Term
from gpugauss._check.tally import BINS, BINS_PER_SIGMA, ZERO_BIN, Tally
from gpugauss._util.dtypes import HostArray
from gpugauss.quality.report import THRESHOLD, Result

EXACT_KS_LIMIT = 100_000
CORRELATIONS = (
    "serial correlation",
    "serial correlation of squares",
    "correlation on other axes",
    "correlation of squares on other axes",
)
_NEGLIGIBLE_STEP = 2e-5  # sigmas; finer rounding barely affects the exact test's p-value
_MIN_EXPECTED = 20  # samples in a cell of the chi-squared test
# With this many samples, narrow bins would detect errors in the last bit of float32 arithmetic.
_WIDE_CELLS_FROM, _WIDE_CELL_BINS = 10**10, 8


def kolmogorov_smirnov(
    tally: Tally, expected: Expected, hypothesis: Hypothesis, values: HostArray | None
) -> Result:
    """Run the KS test at every value if `values` is given, or else at the bin edges."""
    n = tally.finite
    if values is not None and hypothesis.step(4) < _NEGLIGIBLE_STEP:
        with np.errstate(over="ignore"):
            levels = hypothesis.cdf(values[np.isfinite(values)])
        exact = stats.kstest(levels, "uniform", method="exact")
        distance, p_value = exact.statistic, exact.pvalue
    else:
        distance = abs(np.cumsum(tally.counts / n - expected.shares)).max()
        if n <= EXACT_KS_LIMIT:
            p_value = stats.kstwo.sf(distance, n)
        else:
            p_value = stats.kstwobign.sf(distance * math.sqrt(n))
    typical = math.sqrt(math.pi / 2 / n) * math.log(2)
    return Result("Kolmogorov-Smirnov", float(distance), typical, float(p_value))


def _cell_starts(means: HostArray, min_bins: int) -> list[int]:
    starts, gathered = [0], 0.0
    for end, mean in enumerate(means.tolist(), start=1):
        gathered += mean
        # Zeros have their own test, so the zero bin never ends a cell.
        if gathered >= _MIN_EXPECTED and end - starts[-1] >= min_bins and end != ZERO_BIN + 1:
            starts.append(end)
            gathered = 0
    return starts[:-1] or [0]  # What is left over joins the last cell.


def chi_squared(tally: Tally, expected: Expected) -> Result:
    n = tally.finite
    starts = _cell_starts(n * expected.shares, _WIDE_CELL_BINS if n >= _WIDE_CELLS_FROM else 1)
    counts, means = (
        np.add.reduceat(tally.counts, starts),
        np.add.reduceat(n * expected.shares, starts),
    )
    statistic, freedom = float(((counts - means) ** 2 / means).sum()), len(starts) - 1
    if not freedom:
        return Result("chi-squared", 0, 0, 1.0)
    return Result("chi-squared", statistic, freedom, float(stats.chi2.sf(statistic, freedom)))


def _average(name: str, term: Term, count: int, total: float, power: float = 1) -> Result:
    p_value = sums.p_value(term, count, total) ** power
    return Result(name, float(total / count), round(term.mean, 7) + 0.0, p_value)


def moments(n: int, totals: HostArray, expected: Expected) -> Iterator[Result]:
    """Test the first four Hermite polynomials, which are uncorrelated for normal samples."""
    z = expected.cell_scores
    y = z * z - 1
    of_z, of_y, of_zy, of_yy = totals
    for name, values, total in (
        ("mean", z, of_z),
        ("variance - 1", y, of_y),
        ("skewness", z * y - 2 * z, of_zy - 2 * of_z),
        ("excess kurtosis", y * y - 4 * y - 2, of_yy - 4 * of_y - 2 * n),
    ):
        yield _average(name, Term(values, expected.cell_shares), n, total)


def tails(tally: Tally, expected: Expected) -> Iterator[Result]:
    n = tally.finite
    for sigmas in range(3, 8):
        past = abs(np.arange(BINS) - ZERO_BIN) > sigmas * BINS_PER_SIGMA
        count, share = int(tally.counts[past].sum()), float(expected.shares[past].sum())
        p_value = sums.two_sided(
            stats.binom.cdf(count, n, share), stats.binom.sf(count - 1, n, share)
        )
        yield Result(f"past {sigmas} sigma", count, n * share, p_value)


def largest(tally: Tally, hypothesis: Hypothesis) -> Result:
    """Test whether the largest value is too extreme.

    CLT sums are also compared with the normal distribution, whose tail is longer.
    """
    n, slack = tally.finite, hypothesis.step(8)  # Rounding may have increased its magnitude.
    each = 2 * special.ndtr(-max(tally.largest - slack, 1e-9))
    limit = slack - special.ndtri(-math.expm1(math.log1p(-THRESHOLD) / n) / 2)
    p_value = -math.expm1(n * math.log1p(-each))
    return Result("largest value", tally.largest, float(limit), p_value, is_limit=True)


def _correlation(name: str, term: Term, pairs: int, total: float) -> Result:
    # Products that share a factor tend to be large together. Treating them as independent would
    # give up to nine times too many false positives in short sums. This power of the p-value, found
    # by simulation, corrects for that.
    return _average(name, term, pairs, total, 1 / (1 + 2 / (math.sqrt(pairs) + 1)))


def correlations(tally: Tally, expected: Expected) -> list[Result]:
    """Test neighbours in C order, and along each other axis. Only the worst axis is reported."""
    z, pairs = expected.cell_scores, tally.finite + tally.non_finite - 1
    serial, on_axes = [], []
    for place, (values, unit) in enumerate(((z, 1), ((z * z - 1) / math.sqrt(2), 2))):
        term = Term(values, expected.cell_shares).times_another()
        serial.append(_correlation(CORRELATIONS[place], term, pairs, tally.sums[4 + place] / unit))
        name = CORRELATIONS[2 + place]
        rows = [
            _correlation(name, term, n, totals[place] / unit) for n, *totals in tally.axes.values()
        ]
        if rows:
            worst = min(rows, key=lambda row: (row.p_value, -abs(row.observed)))
            on_axes.append(replace(worst, p_value=min(len(rows) * (worst.p_value or 0), 1.0)))
    return serial + on_axes


def zeros(tally: Tally, share: float) -> Result:
    """Test for too many values equal to loc, given that each is with probability `share`."""
    n, count = tally.finite, int(tally.counts[ZERO_BIN])
    p_value = float(stats.binom.sf(count - 1, n, share))
    return Result("exact zeros", count, n * share, p_value, is_limit=True)
