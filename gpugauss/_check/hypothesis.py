"""What a tally of right samples should hold, rounding included.

Rounding a real number, scoring it and binning the score never reverses an order. So each bin
gathers one interval of the ideal law, and bisection finds its ends whatever the rounding.
"""

import functools
from typing import NamedTuple

import numpy as np

from gpugauss._check import irwin_hall
from gpugauss._check.rounding import Rounding
from gpugauss._check.tally import BINS_PER_SIGMA, SIGMAS, Scorer, bin_of
from gpugauss._util.dtypes import HostArray

REACH = 10.0  # sigmas; with steps of at most one sigma, this covers every bin
_CELLS_PER_BIN = 8  # Moments are sums over cells, and so are right to 2e-8.


class Hypothesis(NamedTuple):
    """Independent values of loc + scale * z, rounded. z is normal, or a sum of `terms` uniforms."""

    loc: float
    scale: float
    rounding: Rounding
    terms: int | None = None
    centre: float | None = None  # where the samples are centred, if that is `loc` rounded

    @property
    def mean(self) -> float:
        return self.loc if self.centre is None else self.centre

    @property
    def scorer(self) -> Scorer:
        return Scorer.of(self.loc, self.scale, self.rounding.held)

    @property
    def law(self) -> str:
        name = "normal" if self.terms is None else f"Irwin-Hall of {self.terms:,}"
        return f"{name} (loc {self.loc:.12g}, scale {self.scale:.12g})"

    def step(self, sigmas: float) -> float:
        """Return the spacing of possible values, in sigmas, on the coarser side of the law."""
        return self.rounding.step(abs(self.loc) + sigmas * self.scale) / self.scale

    def cdf(self, values: HostArray) -> HostArray:
        """Return the distribution function without rounding."""
        return irwin_hall.cdf((values - self.mean) / self.scale, self.terms)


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
    return np.diff(irwin_hall.cdf(edges, terms), prepend=0, append=1).clip(0)


@functools.lru_cache(maxsize=16)
def expected(hypothesis: Hypothesis) -> Expected:
    loc, (_, scale, rounding, terms, _) = hypothesis.mean, hypothesis
    below, above = _cell_edges(hypothesis)
    # A cell that holds one value has that for its mean. Any other has about its middle.
    starts, ends = loc + scale * np.r_[below[0], above], loc + scale * np.r_[below, above[-1]]
    least, greatest = rounding(starts), rounding(ends)
    scorer = hypothesis.scorer
    scores = (np.where(least == greatest, least, starts / 2 + ends / 2) - scorer.loc) * (
        scorer.inverse_scale
    )
    negative, positive = np.split(above, 2)
    edges = np.r_[negative[::_CELLS_PER_BIN], positive[::_CELLS_PER_BIN]]
    return Expected(edges, _shares(edges, terms), scores, _shares(above, terms))
