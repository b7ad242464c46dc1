"""Finding equally spaced levels in samples, such as those of an analogue-to-digital converter."""

import math
from typing import NamedTuple

import numpy as np

from gpugauss._util.dtypes import AnyArray, HostArray

_MAX_RANGES = 4096  # ranges in which the step may lie
_SPANS = 24  # spans of each kind that are used to narrow those ranges
_CROWDED = 5  # the minimum number of samples on a crowded level


class Lattice(NamedTuple):
    """The levels offset + k * step, for whole k."""

    step: float
    offset: float

    @np.errstate(over="ignore")
    def nearest(self, values: AnyArray) -> AnyArray:
        """Return the level nearest to each value, as float64, on the values' device."""
        levels = values.astype(np.float64)
        levels -= self.offset
        levels /= self.step
        np.rint(levels, out=levels)
        levels *= self.step
        levels += self.offset
        return levels


def _common_step(spans: HostArray, error: float, min_step: float) -> float | None:
    """Return the largest step of which each span is a multiple, to within `error`.

    This keeps a set of ranges that may contain the step. Each span, from the shortest up, splits
    every range according to how many whole steps the span could hold.
    """
    low, high = np.array([max(min_step, spans[0] / _MAX_RANGES)]), spans[:1] + error
    for span in spans:
        min_steps, max_steps = np.ceil((span - error) / high), np.floor((span + error) / low)
        choices = np.where(low <= high, max_steps - min_steps + 1, 0)
        ends = np.minimum(np.cumsum(choices), _MAX_RANGES).astype(np.intp)
        if not ends[-1]:
            return None
        choices = np.diff(ends, prepend=0)
        steps = np.repeat(min_steps - (ends - choices), choices) + np.arange(ends[-1])
        low = np.maximum(np.repeat(low, choices), (span - error) / steps)
        high = np.minimum(np.repeat(high, choices), (span + error) / steps)
    return float(low[0] + high[0]) / 2


def _spread(values: HostArray) -> HostArray:
    """Return geometrically spaced items: the first few, then ever sparser ones up to the last."""
    picked: HostArray = values[np.geomspace(1, values.size, _SPANS).round().astype(np.intp) - 1]
    return picked


def _through(values: HostArray, numbers: HostArray) -> Lattice:
    """Fit a lattice to values with these level numbers, minimising the largest residual."""
    low, high = 0.0, 2 * float(np.ptp(values) / np.ptp(numbers))
    for _ in range(56):
        rests = values - numbers * (step := (low + high) / 2)
        is_short = numbers[rests.argmax()] > numbers[rests.argmin()]
        low, high = (step, high) if is_short else (low, step)
    return Lattice(step, float(rests.min() + rests.max()) / 2)


def _numbers(values: HostArray, lattice: Lattice) -> HostArray:
    numbers: HostArray = np.rint((values - lattice.offset) / lattice.step)
    return numbers


def _refitted(values: HostArray, guess: Lattice) -> Lattice:
    return _through(values, _numbers(values, guess))


def _simplest(values: HostArray, best: Lattice, error: float) -> Lattice | None:
    """Return the lattice whose step has the fewest digits, of those that fit nearly as well."""
    numbers = _numbers(values, best)
    allowed = 1.25 * np.ptp(values - numbers * best.step) + math.ulp(abs(values).max())
    for step in (float(f"{best.step:.{digits}g}") for digits in range(1, 18)):
        if np.ptp(rests := values - numbers * step) <= min(allowed, error):
            offset = math.remainder((rests.min() + rests.max()) / 2, step)
            is_noise = abs(offset) < min(error / 2, step / 1e6)
            return Lattice(step, 0.0 if is_noise else offset)
    return None


def _by_spans(distinct: HostArray, error: float, min_step: float) -> Lattice | None:
    """Guess the lattice from the distances between values, however many levels are empty."""
    gaps = np.diff(distinct)
    gaps = np.sort(gaps[gaps > error])  # Nearer values may be on one level.
    if gaps.size < 2:
        return None
    widths = (distinct[::-1] - distinct)[: distinct.size // 2][::-1]
    spans = np.unique(np.r_[_spread(gaps), _spread(widths)])
    if not (step := _common_step(spans[spans > error], error, max(min_step, 3 * error))):
        return None
    # For the correct step, the remainders point the same way when viewed as angles. Their mean
    # direction gives the offset.
    centre, some = distinct[distinct.size // 2], distinct[:: distinct.size // 1000 + 1]
    direction = np.exp(2j * np.pi * (some - centre) / step).mean()
    guess = Lattice(step, centre + np.angle(direction) / (2 * np.pi) * step)
    return _refitted(distinct, guess) if abs(direction) > 0.3 else None


def _by_counting(distinct: HostArray, counts: HostArray, error: float) -> Lattice | None:
    """Guess a lattice whose step is only a few times the error, where spans say little.

    No level between crowded levels is empty, so those levels can be counted. The fit is then
    extended outward.
    """
    crowded = np.flatnonzero(counts >= max(_CROWDED, counts.max() / 3))
    run = distinct[crowded[0] : crowded[-1] + 1] if crowded.size else distinct[:0]
    if run.size < 3 or not 1 < np.diff(run).mean() / error < 8:
        return None
    guess, (first, last) = _through(run, np.arange(run.size)), crowded[[0, -1]]
    while first > 0 or last < distinct.size:
        more = (last - first) // 8 + 1
        first, last = max(first - more, 0), last + more
        guess = _refitted(distinct[first : last + 1], guess)
    return guess


def fitted(
    distinct: HostArray, counts: HostArray, tolerance: float, min_step: float
) -> Lattice | None:
    """Return a lattice that has a level within `tolerance` of each value, if there is one.

    `distinct` and `counts` are the results of `numpy.unique`. The step is at least `min_step`, and
    large enough that no value is within `tolerance` of two levels.
    """
    error = 2 * tolerance
    for guess in _by_spans(distinct, error, min_step), _by_counting(distinct, counts, error):
        found = guess and _simplest(distinct, guess, error)
        if found and found.step > max(min_step, error):
            return found
    return None
