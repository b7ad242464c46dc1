"""The statistical tests. Each compares part of a tally with what the hypothesis expects of it."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import stats

from gpugauss.dtypes import HostArray
from gpugauss.quality import sums
from gpugauss.quality.expected import Expected, Hypothesis
from gpugauss.quality.report import Result
from gpugauss.quality.sums import Term
from gpugauss.quality.tally import BINS, BINS_PER_SIGMA, ZERO_BIN, Tally

EXACT_KS_LIMIT = 100_000
_UNSEEN_STEP = 2e-5  # sigmas; a finer rounding hardly moves the exact test's p-value
_LEAST_EXPECTED = 20  # in a cell of the chi-squared test
# In narrow bins, very many samples would show the last bit of float32 arithmetic.
_WIDE_CELLS_FROM, _WIDE_CELL_BINS = 10**10, 8


def kolmogorov_smirnov(
    tally: Tally, law: Expected, hypothesis: Hypothesis, values: HostArray | None
) -> Result:
    """Take the distance at every value if they are given, and else at the edges of the bins."""
    n = tally.finite
    if values is not None and hypothesis.step(4) < _UNSEEN_STEP:
        with np.errstate(over="ignore"):
            levels = hypothesis.cdf(values[np.isfinite(values)])
        exact = stats.kstest(levels, "uniform", method="exact")
        distance, p_value = exact.statistic, exact.pvalue
    else:
        distance = abs(np.cumsum(tally.counts / n - law.shares)).max()
        if n <= EXACT_KS_LIMIT:
            p_value = stats.kstwo.sf(distance, n)
        else:
            p_value = stats.kstwobign.sf(distance * math.sqrt(n))
    typical = math.sqrt(math.pi / 2 / n) * math.log(2)
    return Result("Kolmogorov-Smirnov", float(distance), typical, float(p_value))


def _cell_starts(means: HostArray, least_bins: int) -> list[int]:
    starts, gathered = [0], 0.0
    for end, mean in enumerate(means.tolist(), start=1):
        gathered += mean
        # Zeros have a test of their own, so their bin never makes a cell alone.
        if gathered >= _LEAST_EXPECTED and end - starts[-1] >= least_bins and end != ZERO_BIN + 1:
            starts.append(end)
            gathered = 0
    return starts[:-1] or [0]  # What is left over joins the last cell.


def chi_squared(tally: Tally, law: Expected) -> Result:
    n = tally.finite
    starts = _cell_starts(n * law.shares, _WIDE_CELL_BINS if n >= _WIDE_CELLS_FROM else 1)
    counts, means = np.add.reduceat(tally.counts, starts), np.add.reduceat(n * law.shares, starts)
    statistic, freedom = float(((counts - means) ** 2 / means).sum()), len(starts) - 1
    if not freedom:
        return Result("chi-squared", 0, 0, 1.0)
    return Result("chi-squared", statistic, freedom, float(stats.chi2.sf(statistic, freedom)))


def _average(name: str, term: Term, count: int, total: float, power: float = 1) -> Result:
    p_value = sums.p_value(term, count, total) ** power
    return Result(name, float(total / count), round(term.mean, 7) + 0.0, p_value)


def moments(tally: Tally, law: Expected) -> Iterator[Result]:
    """Test the first four Hermite polynomials, which are uncorrelated under the normal law."""
    n, z = tally.finite, law.cell_scores
    y = z * z - 1
    of_z, of_y, of_zy, of_yy = tally.sums[:4] + tally.non_finite * np.array([0, 1, 0, -1])
    for name, values, total in (
        ("mean", z, of_z),
        ("variance - 1", y, of_y),
        ("skewness", z * y - 2 * z, of_zy - 2 * of_z),
        ("excess kurtosis", y * y - 4 * y - 2, of_yy - 4 * of_y - 2 * n),
    ):
        yield _average(name, Term(values, law.cell_shares), n, total)


def tails(tally: Tally, law: Expected) -> Iterator[Result]:
    n = tally.finite
    for sigmas in range(3, 8):
        past = abs(np.arange(BINS) - ZERO_BIN) > sigmas * BINS_PER_SIGMA
        count, share = int(tally.counts[past].sum()), float(law.shares[past].sum())
        p_value = sums.two_sided(
            stats.binom.cdf(count, n, share), stats.binom.sf(count - 1, n, share)
        )
        yield Result(f"past {sigmas} sigma", count, n * share, p_value)


def serial_correlations(tally: Tally, law: Expected) -> Iterator[Result]:
    z, pairs = law.cell_scores, tally.finite + tally.non_finite - 1
    # Products that share a factor are large together. Taking them as independent would raise up
    # to nine times too many alarms in short sums. This power, found by simulation, undoes that.
    power = 1 / (1 + 2 / (math.sqrt(pairs) + 1))
    for name, values, total in (
        ("serial correlation", z, tally.sums[4]),
        ("serial correlation of squares", (z * z - 1) / math.sqrt(2), tally.sums[5] / 2),
    ):
        term = Term(values, law.cell_shares).times_another()
        yield _average(name, term, pairs, total, power)


def zeros(tally: Tally, share: float) -> Result:
    """Test for too many values equal to loc, when each may be so with probability `share`."""
    n, count = tally.finite, int(tally.counts[ZERO_BIN])
    p_value = float(stats.binom.sf(count - 1, n, share))
    return Result("exact zeros", count, n * share, p_value, is_limit=True)
