"""Naming the fault that is there, when the mean or the deviation is off.

The tests of shape and dependence take the stated mean and deviation for true, so a wrong one fails
them all. They are then made again on the first samples, about those samples' own. This only ever
follows a failure, so it changes no verdict.
"""

import math
from collections.abc import Sequence

import numpy as np

from gpugauss._check import battery
from gpugauss._check.hypothesis import Expected, Hypothesis, expected
from gpugauss._check.rounding import Rounding
from gpugauss._check.survey import Survey
from gpugauss._check.tally import LARGEST_SCORE, HostReducer, Scorer
from gpugauss._util.dtypes import FLOAT64, HostArray
from gpugauss.quality.report import Result

_LEVELS = ("mean", "variance - 1")


def _own_law(values: HostArray) -> tuple[float, float]:
    unit = float(abs(values).max()) or 1  # Squares must neither overflow nor vanish.
    return float((values / unit).mean()) * unit, float((values / unit).std(ddof=1)) * unit


def _levels(law: Expected, count: int, mean: float, deviation: float) -> list[Result]:
    """Test the deviation about the samples' own mean, and the mean by a deviation that fails."""

    def rows(mean: float, deviation: float) -> list[Result]:
        sums = np.clip([mean, min(deviation, 1e100) ** 2 - 1, 0, 0], -1e200, 1e200) * count
        return list(battery.moments(count, sums, law))[:2]

    of_mean, of_variance = rows(mean, deviation)
    if deviation > 1 and not of_variance.passed:
        p_value = rows(mean / deviation, 1)[0].p_value
        of_mean = Result(of_mean.name, of_mean.observed, of_mean.expected, p_value)
    return [of_mean, of_variance]


def _shape_and_dependence(survey: Survey, terms: int | None) -> list[Result]:
    head = survey.head
    mean, deviation = _own_law(head.values[np.isfinite(head.values)])
    if not 1e-290 < deviation < math.inf:
        return []
    reducer = HostReducer(Scorer.of(mean, deviation, FLOAT64))
    reducer.add(head)
    tally = reducer.tally()
    law = expected(Hypothesis(0.0, 1.0, Rounding(), terms))
    moments = battery.moments(tally.finite, tally.finite_sums, law)
    return [*list(moments)[2:], *battery.correlations(tally, law)]


def diagnosed(
    results: Sequence[Result], survey: Survey, law: Expected, terms: int | None
) -> tuple[list[Result], list[str]]:
    """Return the rows, and any notes."""
    tally, stated = survey.tally, survey.hypothesis
    if all(result.passed for result in results if result.name in _LEVELS):
        return list(results), []
    count, head = tally.finite, survey.head.values[np.isfinite(survey.head.values)]
    mean, excess = (tally.finite_sums[:2] / count).tolist()
    deviation = math.sqrt(max(excess + 1 - mean**2, 0) * count / (count - 1))
    loc, scale = stated.scorer.loc + stated.scale * mean, stated.scale * deviation
    is_blurred = tally.largest >= LARGEST_SCORE or deviation < max(abs(mean), 1) / 100
    if head.size < 2:
        return list(results), []
    if is_blurred:  # The sums have lost the digits.
        count, (loc, scale) = head.size, _own_law(head)
        mean, deviation = (loc - stated.loc) / stated.scale, scale / stated.scale
    levels = _levels(law, count, mean, deviation)
    if all(row.passed for row in levels):
        return list(results), []

    digits = 6 + max(round(math.log10(abs(loc) / scale)), 0) if loc and scale else 6
    notes = [
        f"The samples' own mean is {loc:.{digits}g} and their deviation {scale:.6g}."
        " If those are meant, give them as --loc and --scale (in Python, loc and scale)."
    ]
    spoiled: tuple[str, ...] = ()
    # The fault enters the other statistics by its square, and their noise falls as root n.
    if math.hypot(mean, min(deviation, 1e50) ** 2 - 1) > 0.5 / tally.finite**0.25:
        spoiled = ("skewness", "excess kurtosis", *battery.CORRELATIONS)
        levels += (again := _shape_and_dependence(survey, terms))
        notes.append(
            f"Skewness, kurtosis and correlations are those of the first {head.size:,} samples,"
            " about their own mean and deviation."
            if again
            else "Skewness, kurtosis and correlations are left out: the samples do not vary."
        )
    mended = {row.name: row for row in levels}
    kept = (row for row in results if row.name in mended or row.name not in spoiled)
    return [mended.get(row.name, row) for row in kept], notes
