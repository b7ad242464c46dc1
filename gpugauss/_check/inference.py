"""Inferring from the first samples how they were rounded."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from gpugauss._check import lattice
from gpugauss._check.hypothesis import WIDEST_STEP, Hypothesis, Rounding
from gpugauss._check.lattice import Lattice
from gpugauss._util import dtypes
from gpugauss._util.dtypes import FLOAT32, FLOAT64, HostArray

_MAX_DISTINCT = 4096  # This many distinct values are enough to compare roundings.
# The log-odds needed to accept a rounding. A narrow dtype needs twice as much if its values were
# also printed.
_EVIDENCE_FOR_DTYPE, _EVIDENCE_FOR_LATTICE = 10, 5
_MIN_ON_LATTICE = 6  # samples. Any two lie on a lattice, and a few more may by chance.
_MIN_TOO_COARSE = 20  # Fewer may all be on every second level by chance.


def of_array(values: HostArray) -> Rounding:
    """Infer an array's rounding from its first values. float32 is often stored as float64."""
    with np.errstate(over="ignore"):
        is_single = values.dtype == FLOAT64 and (values.astype(FLOAT32) == values).all()
    return Rounding(FLOAT32, is_widened=True) if is_single else Rounding(values.dtype)


def some_distinct(values: HostArray) -> tuple[HostArray, HostArray]:
    """Return an even spread of the distinct finite values, and how often each occurs."""
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    kept = np.s_[:: distinct.size // _MAX_DISTINCT + 1]
    return distinct[kept], counts[kept]


def _intervals(rounding: Rounding, values: HostArray) -> tuple[HostArray, HostArray]:
    """Return the middle and the length of the interval that rounds to each value."""
    centres = rounding(values)
    margin = abs(centres) * 2e-15
    sides = np.array([[-1.0], [1.0]])
    inside, outside = np.full((2, values.size), -1074.0), np.full((2, values.size), 1000.0)
    for _ in range(36):  # A bisection of the distance's logarithm, on each side.
        middle = (inside + outside) / 2
        is_same = abs(rounding(centres + sides * 2.0**middle) - centres) <= margin
        inside, outside = np.where(is_same, middle, inside), np.where(is_same, outside, middle)
    below, above = 2.0**inside
    return centres + (above - below) / 2, below + above


def _evidence_needed(rounding: Rounding) -> int:
    return _EVIDENCE_FOR_DTYPE * (rounding.dtype != FLOAT64) * (1 + (rounding.held == FLOAT64))


def likeliest(candidates: Iterable[Rounding], distinct: HostArray, counts: HostArray) -> Rounding:
    """Return the candidate under which these values are most likely, as normal samples."""

    @np.errstate(all="ignore")
    def support(rounding: Rounding) -> float:
        middles, widths = _intervals(rounding, distinct)
        mean = np.average(distinct, weights=counts)
        deviation = np.sqrt(np.average((distinct - mean) ** 2, weights=counts)) or np.inf
        likelihood = float(counts @ (np.log(widths) - ((middles - mean) / deviation) ** 2 / 2))
        return likelihood - _evidence_needed(rounding)

    return max(candidates, key=support, default=Rounding())


def _lattices(values: HostArray, stored: Rounding) -> Iterator[Lattice]:
    """Yield lattices that the values may have been on before they were stored."""
    distinct, counts = np.unique(values, return_counts=True)
    largest, working = float(abs(distinct).max()), dtypes.working(stored.dtype)
    unit, last_bit = stored.step(largest), Rounding(working).step(largest)
    if exact := lattice.fitted(distinct, counts, 4 * math.ulp(largest), 1.5 * last_bit):
        yield exact
    # Storing moved them by half a unit, or by more if they were rounded twice.
    for tolerance in (unit * 0.51 + last_bit, unit + last_bit) if stored != Rounding() else ():
        rough = lattice.fitted(distinct, counts, tolerance, 0)
        # With so many candidate steps and offsets, one may fit a few values by chance.
        needed = _EVIDENCE_FOR_LATTICE + 3 * math.log1p(np.ptp(distinct) / tolerance)
        if rough and values.size * math.log(rough.step / tolerance / 2) > needed:
            yield rough
            return


def _is_plausible(levels: Lattice, values: HostArray, hypothesis: Hypothesis) -> bool:
    """Return whether the values would pass a Kolmogorov-Smirnov test on these levels."""
    distinct, counts = np.unique(values, return_counts=True)
    gaps = np.cumsum(counts) / values.size - hypothesis.cdf(distinct + levels.step / 2)
    return bool(abs(gaps).max() * math.sqrt(values.size) < 2.5)


@np.errstate(all="ignore")
def with_any_lattice(values: HostArray, hypothesis: Hypothesis, is_guess: bool) -> Rounding:
    """Return the rounding to a lattice that the values lie on, or else the hypothesis's own.

    `is_guess` means that the hypothesis's rounding was also inferred, so it gets no preference.
    """
    stored, values = hypothesis.rounding, values[np.isfinite(values)].astype(np.float64)
    if values.size < _MIN_ON_LATTICE or not abs(values).max() < 1e300:
        return stored
    if not (best := max(_lattices(values, stored), default=None)):
        return stored
    distinct, counts = some_distinct(values)
    evidence = counts @ np.log(best.step / _intervals(stored, distinct)[1])
    if evidence + is_guess * _evidence_needed(stored) < _EVIDENCE_FOR_LATTICE:
        return stored
    # A lattice that is too coarse raises an error, so accept one only if it is certain, and if the
    # samples are otherwise plausible.
    if best.step > WIDEST_STEP * hypothesis.scale and (
        values.size < _MIN_TOO_COARSE or not _is_plausible(best, values, hypothesis)
    ):
        return stored
    return Rounding(lattice=best)
