"""Turning a survey into a report.

The tests of shape and dependence assume the stated mean and standard deviation, so they all fail if
either is wrong. To identify the real fault, they are then repeated on the first samples, using
those samples' own mean and standard deviation. This happens only after a failure, so it never
changes a verdict.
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

# A sampler that uses uniforms of its own precision gives an exact zero about once in 2^23 (float32)
# or 2^52 (float64) samples. That is common and mostly harmless, so twice that rate is allowed.
_COARSE_ZEROS = {dtypes.FLOAT32: 2.0**-22, dtypes.FLOAT64: 2.0**-51}
_MEAN_AND_VARIANCE = ("mean", "variance - 1")


def _mean_and_deviation(values: HostArray) -> tuple[float, float]:
    unit = float(abs(values).max()) or 1  # Squares must not overflow or underflow.
    return float((values / unit).mean()) * unit, float((values / unit).std(ddof=1)) * unit


def _mean_and_variance_rows(
    expectation: Expected, count: int, mean: float, deviation: float
) -> list[Result]:
    """Test the variance about the samples' own mean, and test the mean.

    If the variance is too large and fails, the mean is tested with the samples' own deviation.
    """

    def rows(mean: float, deviation: float) -> list[Result]:
        sums = np.clip([mean, min(deviation, 1e100) ** 2 - 1, 0, 0], -1e200, 1e200) * count
        return list(battery.moments(count, sums, expectation))[:2]

    of_mean, of_variance = rows(mean, deviation)
    if deviation > 1 and not of_variance.passed:
        p_value = rows(mean / deviation, 1)[0].p_value
        of_mean = Result(of_mean.name, of_mean.observed, of_mean.expected, p_value)
    return [of_mean, of_variance]


def _shape_and_dependence(head: Chunk, finite: HostArray, terms: int | None) -> list[Result]:
    mean, deviation = _mean_and_deviation(finite)
    if not 1e-290 < deviation < math.inf:
        return []
    reducer = HostReducer(Scorer.of(mean, deviation, FLOAT64))
    reducer.add(head)
    tally = reducer.tally()
    expectation = expected(Hypothesis(0.0, 1.0, Rounding(), terms))
    moments = battery.moments(tally.finite, tally.finite_sums, expectation)
    return [*list(moments)[2:], *battery.correlations(tally, expectation)]


def _diagnosed(
    results: Sequence[Result], survey: Survey, expectation: Expected, terms: int | None
) -> tuple[list[Result], list[str]]:
    """Return the results, retested if the mean or variance failed, and any notes."""
    tally, stated = survey.tally, survey.hypothesis
    if all(result.passed for result in results if result.name in _MEAN_AND_VARIANCE):
        return list(results), []
    count, head = tally.finite, survey.head.values[np.isfinite(survey.head.values)]
    mean, excess = (tally.finite_sums[:2] / count).tolist()
    deviation = math.sqrt(max(excess + 1 - mean**2, 0) * count / (count - 1))
    loc, scale = stated.scorer.loc + stated.scale * mean, stated.scale * deviation
    is_imprecise = tally.largest >= LARGEST_SCORE or deviation < max(abs(mean), 1) / 100
    if head.size < 2:
        return list(results), []
    if is_imprecise:  # The sums have lost too much precision.
        count, (loc, scale) = head.size, _mean_and_deviation(head)
        mean, deviation = (loc - stated.loc) / stated.scale, scale / stated.scale
    levels = _mean_and_variance_rows(expectation, count, mean, deviation)
    if all(row.passed for row in levels):
        return list(results), []

    digits = 6 + max(round(math.log10(abs(loc) / scale)), 0) if loc and scale else 6
    notes = [
        f"The samples' own mean is {loc:.{digits}g} and their deviation {scale:.6g}."
        " If those are intended, give them as --loc and --scale (in Python, loc and scale)."
    ]
    spoiled: tuple[str, ...] = ()
    # The error enters the other statistics as its square, and their noise falls as 1 / sqrt(n).
    if math.hypot(mean, min(deviation, 1e50) ** 2 - 1) > 0.5 / tally.finite**0.25:
        spoiled = ("skewness", "excess kurtosis", *battery.CORRELATIONS)
        levels += (again := _shape_and_dependence(survey.head, head, terms))
        notes.append(
            f"Skewness, kurtosis and correlations are those of the first {head.size:,} samples,"
            " about their own mean and deviation."
            if again
            else "Skewness, kurtosis and correlations are left out: the samples do not vary."
        )
    retested = {row.name: row for row in levels}
    kept = (row for row in results if row.name in retested or row.name not in spoiled)
    return [retested.get(row.name, row) for row in kept], notes


def _hypothesis(survey: Survey, terms: int | None) -> Hypothesis:
    """A float32 sampler may or may not round loc first. Choose the case nearer the sample mean."""
    hypothesis, tally = survey.hypothesis._replace(terms=terms), survey.tally
    rounded = float(dtypes.working(hypothesis.rounding.dtype).type(hypothesis.loc))
    shift = (hypothesis.loc - rounded) / hypothesis.scale
    mean = tally.sums[0] / tally.finite + (hypothesis.scorer.loc - rounded) / hypothesis.scale
    if survey.method or abs(mean) < abs(mean - shift):
        return hypothesis._replace(centre=rounded)
    return hypothesis


def _zero_share(survey: Survey, by_rounding: float) -> float:
    """Return an upper bound on the probability of an exact zero."""
    dtype = dtypes.FLOAT32 if survey.is_text else survey.hypothesis.rounding.dtype
    coarse = _COARSE_ZEROS[dtypes.working(dtype)]
    if survey.method is None:
        return by_rounding + coarse
    # Our methods never give zero, but their smallest values are too sparse to round to zero at
    # exactly the ideal rate.
    share = by_rounding + min(8 * by_rounding, coarse)
    terms = methods.checked_terms(*survey.method)
    if survey.method[0] == "clt" and terms % 2 == 0:  # An integer sum can hit its own mean.
        share += 2.0**-32 * math.sqrt(12 / terms) * 0.41
    return share


def _gap_note(terms: int) -> str:
    distance, kept = sums.gap_to_normal(terms)
    enough = math.log(2 / THRESHOLD) / 2 / distance**2
    return (
        f"This distribution is {distance:.2g} from normal in Kolmogorov distance, which shows from"
        f" about {enough:.0e} samples, and keeps {kept:.1%} of the normal mass past 4 sigma."
    )


def judge(survey: Survey, terms: int | None = None) -> Report:
    """Test against the normal distribution, or the Irwin-Hall distribution of `terms` uniforms."""
    tally, notes = survey.tally, list(survey.notes)
    results: list[Result] = []
    if tally.finite >= 2:
        hypothesis = _hypothesis(survey, terms)
        expectation = expected(hypothesis)
        by_rounding = float(expectation.shares[ZERO_BIN])
        results += [
            battery.kolmogorov_smirnov(tally, expectation, hypothesis, survey.values),
            battery.chi_squared(tally, expectation),
            *battery.moments(tally.finite, tally.finite_sums, expectation),
            *battery.tails(tally, expectation),
            battery.largest(tally, hypothesis),
            *battery.correlations(tally, expectation),
            zeros := battery.zeros(tally, _zero_share(survey, by_rounding)),
        ]
        if zeros.passed and not survey.method and not battery.zeros(tally, by_rounding).passed:
            notes.append(
                f"Rounding explains {tally.finite * by_rounding:.2g} of the exact zeros. The rest"
                " are typical of samplers that use low-precision uniforms, and are allowed."
            )
        results, findings = _diagnosed(results, survey, expectation, terms)
        notes += findings
    results.append(Result("repeated stretches", tally.repeats, 0, is_limit=True))
    results.append(Result("non-finite", tally.non_finite, 0, is_limit=True))
    if terms is not None:
        notes.append(_gap_note(terms))
    stated = survey.hypothesis._replace(terms=terms)
    count = tally.finite + tally.non_finite
    return Report(count, stated.description, str(stated.rounding), tuple(results), tuple(notes))
