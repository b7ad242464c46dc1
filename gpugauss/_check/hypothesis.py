"""The expected tally of correct samples, allowing for rounding.

Rounding a real number, scoring it and binning the score are all monotonic. So each bin collects one
interval of the ideal distribution, and bisection finds its ends for any rounding.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from gpugauss._check import sums
from gpugauss._check.lattice import Lattice
from gpugauss._check.tally import BINS_PER_SIGMA, SIGMAS, Scorer, bin_of
from gpugauss._util import dtypes
from gpugauss._util.dtypes import FLOAT64, AnyArray, Dtype, HostArray


class Rounding(NamedTuple):
    """The values that samples can take.

    These are either the levels of a lattice, or the values of a dtype, perhaps then printed with
    limited digits.
    """

    dtype: Dtype = FLOAT64
    decimals: int | None = None  # as in %.3f
    digits: int | None = None  # as in %.3g
    is_widened: bool = False  # whether the values are nevertheless stored as float64
    lattice: Lattice | None = None  # If it is set, the other fields keep their defaults.

    @property
    def held(self) -> Dtype:
        is_printed = self.decimals is not None or self.digits is not None
        return FLOAT64 if self.is_widened or is_printed else self.dtype

    @property
    def note(self) -> str:
        return f"The values are rounded to {self}, and the tests allow for that."

    def __str__(self) -> str:
        if self.lattice:
            return f"steps of {self.lattice.step:.6g}"
        if self.decimals is not None:
            printed = f"{self.decimals} decimal{'s' * (self.decimals != 1)}"
        elif self.digits is not None:
            printed = f"{self.digits} significant digit{'s' * (self.digits != 1)}"
        else:
            return self.dtype.name
        return printed if self.dtype == FLOAT64 else f"{self.dtype} and then {printed}"

    @np.errstate(all="ignore")
    def __call__(self, exact: HostArray) -> HostArray:
        """Round float64 values. Narrower dtypes are rounded through float32, as samplers do."""
        if self.lattice:
            return np.asarray(self.lattice.nearest(exact))
        x = exact.astype(dtypes.working(self.dtype)).astype(self.dtype).astype(np.float64)
        if self.decimals is not None:
            return np.round(x, self.decimals)
        if self.digits is None:
            return x
        places = self.digits - 1 - np.floor(np.log10(np.maximum(abs(x), 1e-290)))
        up, down = 10.0 ** np.maximum(places, 0), 10.0 ** np.maximum(-places, 0)
        rounded: HostArray = np.rint(x * up / down) * down / up
        return rounded

    @np.errstate(over="ignore")
    def restored(self, values: AnyArray) -> AnyArray:
        """Return the exact dtype or lattice values that the stored values approximate."""
        return (
            self.lattice.nearest(values) if self.lattice else values.astype(self.held, copy=False)
        )

    def step(self, near: float) -> float:
        """Return the spacing of possible values around `near`, to within a factor of 2."""
        distances = 2.0 ** np.arange(-1074, 1023)
        centre = self(np.array([abs(near)]))
        moves = self(centre + distances) - centre
        return float(moves[moves > 0].min(initial=math.inf))


WIDEST_STEP = 1.001  # sigmas: 1, plus a margin for the error of an inferred step
REACH = 10.0  # sigmas; with steps of at most one sigma, this covers every bin
_CELLS_PER_BIN = 8  # Moments are computed as sums over cells, and are accurate to 2e-8.


class Hypothesis(NamedTuple):
    """Independent values of loc + scale * z, rounded. z is normal, or a sum of `terms` uniforms."""

    loc: float
    scale: float
    rounding: Rounding
    terms: int | None = None
    centre: float | None = None  # the samples' true mean, if that is a rounded `loc`

    @property
    def mean(self) -> float:
        return self.loc if self.centre is None else self.centre

    @property
    def scorer(self) -> Scorer:
        return Scorer.of(self.loc, self.scale, self.rounding.held)

    @property
    def description(self) -> str:
        name = "normal" if self.terms is None else f"Irwin-Hall of {self.terms:,}"
        return f"{name} (loc {self.loc:.12g}, scale {self.scale:.12g})"

    def step(self, sigmas: float) -> float:
        """Return the spacing of values, in sigmas, on the side of `loc` where it is wider."""
        return self.rounding.step(abs(self.loc) + sigmas * self.scale) / self.scale

    def cdf(self, values: HostArray) -> HostArray:
        """Return the distribution function without rounding."""
        return sums.irwin_hall((values - self.mean) / self.scale, self.terms)


class Expected(NamedTuple):
    edges: HostArray  # between the tally's bins, as values of z before rounding
    shares: HostArray  # the probability of each bin
    cell_scores: HostArray  # a finer partition, for moments: the mean score in each cell
    cell_shares: HostArray


def _cell_edges(hypothesis: Hypothesis) -> tuple[HostArray, HostArray]:
    """Return a value of z just below each boundary between cells, and one just above."""
    loc, (_, scale, rounding, *_) = hypothesis.mean, hypothesis
    scorer, per_sigma = hypothesis.scorer, BINS_PER_SIGMA * _CELLS_PER_BIN
    cells = np.arange(1, 2 * SIGMAS * per_sigma + 3)
    below, above = np.full(cells.size, -REACH), np.full(cells.size, REACH)
    for _ in range(64):
        middle = (below + above) / 2
        reached = bin_of(scorer(rounding(loc + scale * middle)), per_sigma) >= cells
        below, above = np.where(reached, below, middle), np.where(reached, middle, above)
    return below, above


def _shares(edges: HostArray, terms: int | None) -> HostArray:
    return np.diff(sums.irwin_hall(edges, terms), prepend=0, append=1).clip(0)


@functools.lru_cache(maxsize=16)
def expected(hypothesis: Hypothesis) -> Expected:
    loc, (_, scale, rounding, terms, _) = hypothesis.mean, hypothesis
    below, above = _cell_edges(hypothesis)
    # The mean of a cell with one possible value is that value. For any other, use its midpoint.
    starts, ends = loc + scale * np.r_[below[0], above], loc + scale * np.r_[below, above[-1]]
    lowest, highest = rounding(starts), rounding(ends)
    scorer = hypothesis.scorer
    scores = (np.where(lowest == highest, lowest, starts / 2 + ends / 2) - scorer.loc) * (
        scorer.inverse_scale
    )
    negative, positive = np.split(above, 2)
    edges = np.r_[negative[::_CELLS_PER_BIN], positive[::_CELLS_PER_BIN]]
    return Expected(edges, _shares(edges, terms), scores, _shares(above, terms))
