"""From a survey to a report.

The tests of shape and dependence take the stated mean and deviation for true, so a wrong one fails
them all. To name the fault that is there, they are then made again on the first samples, about
those samples' own. This only ever follows a failure, so it changes no verdict.
"""

import math
from collections.abc import Sequence

import numpy as np

from gpugauss._check import battery, sums
from gpugauss._check.chunks import Chunk
from gpugauss._check.hypothesis import Expected, Hypothesis, Rounding, expected
from gpugauss._check.survey import Survey
from gpugauss._check.tally import LARGEST_SCORE, ZERO_BIN, HostReducer, Scorer
from gpugauss._sequence import methods
from gpugauss._util import dtypes
from gpugauss._util.dtypes import FLOAT64, HostArray
from gpugauss.quality.report import THRESHOLD, Report, Result

# A sampler that is fed uniforms of its own precision gives zero about once in 2^23 (float32) or
# 2^52 (float64) samples. That is common and does little harm, so twice as many are allowed.
_COARSE_ZEROS = {dtypes.FLOAT32: 2.0**-22, dtypes.FLOAT64: 2.0**-51}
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


def _shape_and_dependence(head: Chunk, finite: HostArray, terms: int | None) -> list[Result]:
    mean, deviation = _own_law(finite)
    if not 1e-290 < deviation < math.inf:
        return []
    reducer = HostReducer(Scorer.of(mean, deviation, FLOAT64))
    reducer.add(head)
    tally = reducer.tally()
    law = expected(Hypothesis(0.0, 1.0, Rounding(), terms))
    moments = battery.moments(tally.finite, tally.finite_sums, law)
    return [*list(moments)[2:], *battery.correlations(tally, law)]


def _diagnosed(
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
        levels += (again := _shape_and_dependence(survey.head, head, terms))
        notes.append(
            f"Skewness, kurtosis and correlations are those of the first {head.size:,} samples,"
            " about their own mean and deviation."
            if again
            else "Skewness, kurtosis and correlations are left out: the samples do not vary."
        )
    mended = {row.name: row for row in levels}
    kept = (row for row in results if row.name in mended or row.name not in spoiled)
    return [mended.get(row.name, row) for row in kept], notes


def _hypothesis(survey: Survey, terms: int | None) -> Hypothesis:
    """A float32 sampler may round loc first or not. Take whichever is nearer the mean."""
    hypothesis, tally = survey.hypothesis._replace(terms=terms), survey.tally
    rounded = float(dtypes.working(hypothesis.rounding.dtype).type(hypothesis.loc))
    shift = (hypothesis.loc - rounded) / hypothesis.scale
    mean = tally.sums[0] / tally.finite + (hypothesis.scorer.loc - rounded) / hypothesis.scale
    if survey.method or abs(mean) < abs(mean - shift):
        return hypothesis._replace(centre=rounded)
    return hypothesis


def _zero_share(survey: Survey, by_rounding: float) -> float:
    """Return the most that the probability of an exact zero may be."""
    dtype = dtypes.FLOAT32 if survey.is_text else survey.hypothesis.rounding.dtype
    coarse = _COARSE_ZEROS[dtypes.working(dtype)]
    if survey.method is None:
        return by_rounding + coarse
    # Our methods never give zero, but their smallest values are too sparse to round as the law's.
    share = by_rounding + min(8 * by_rounding, coarse)
    terms = methods.checked_terms(*survey.method)
    if survey.method[0] == "clt" and terms % 2 == 0:  # An integer sum can hit its own mean.
        share += 2.0**-32 * math.sqrt(12 / terms) * 0.41
    return share


def _gap_note(terms: int) -> str:
    distance, kept = sums.gap_to_normal(terms)
    enough = math.log(2 / THRESHOLD) / 2 / distance**2
    return (
        f"This law is {distance:.2g} from normal in Kolmogorov distance, which shows from about"
        f" {enough:.0e} samples, and keeps {kept:.1%} of the normal mass past 4 sigma."
    )


def judge(survey: Survey, terms: int | None = None) -> Report:
    """Test against the normal law, or against the Irwin-Hall law of `terms` uniforms."""
    tally, notes = survey.tally, list(survey.notes)
    results: list[Result] = []
    if tally.finite >= 2:
        hypothesis = _hypothesis(survey, terms)
        law = expected(hypothesis)
        by_rounding = float(law.shares[ZERO_BIN])
        results += [
            battery.kolmogorov_smirnov(tally, law, hypothesis, survey.values),
            battery.chi_squared(tally, law),
            *battery.moments(tally.finite, tally.finite_sums, law),
            *battery.tails(tally, law),
            battery.largest(tally, hypothesis),
            *battery.correlations(tally, law),
            zeros := battery.zeros(tally, _zero_share(survey, by_rounding)),
        ]
        if zeros.passed and not survey.method and not battery.zeros(tally, by_rounding).passed:
            notes.append(
                f"Rounding explains {tally.finite * by_rounding:.2g} of the exact zeros. The rest"
                " are as many as samplers fed by short uniforms give, and are allowed."
            )
        results, findings = _diagnosed(results, survey, law, terms)
        notes += findings
    results.append(Result("repeated stretches", tally.repeats, 0, is_limit=True))
    results.append(Result("non-finite", tally.non_finite, 0, is_limit=True))
    if terms is not None:
        notes.append(_gap_note(terms))
    stated = survey.hypothesis._replace(terms=terms)
    count = tally.finite + tally.non_finite
    return Report(count, stated.law, str(stated.rounding), tuple(results), tuple(notes))
