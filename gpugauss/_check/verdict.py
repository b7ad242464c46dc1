"""From a survey to a report."""

import math

from gpugauss._check import battery, diagnosis, irwin_hall
from gpugauss._check.hypothesis import Hypothesis, expected
from gpugauss._check.survey import Survey
from gpugauss._check.tally import ZERO_BIN
from gpugauss._sequence import methods
from gpugauss._util import dtypes
from gpugauss.quality.report import THRESHOLD, Report, Result

# A sampler that is fed uniforms of its own precision gives zero about once in 2^23 (float32) or
# 2^52 (float64) samples. That is common and does little harm, so twice as many are allowed.
_COARSE_ZEROS = {dtypes.FLOAT32: 2.0**-22, dtypes.FLOAT64: 2.0**-51}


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
    distance, kept = irwin_hall.gap_to_normal(terms)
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
        results, findings = diagnosis.diagnosed(results, survey, law, terms)
        notes += findings
    results.append(Result("repeated stretches", tally.repeats, 0, is_limit=True))
    results.append(Result("non-finite", tally.non_finite, 0, is_limit=True))
    if terms is not None:
        notes.append(_gap_note(terms))
    stated = survey.hypothesis._replace(terms=terms)
    count = tally.finite + tally.non_finite
    return Report(count, stated.law, str(stated.rounding), tuple(results), tuple(notes))
