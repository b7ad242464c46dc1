"""The curves that the charts show, computed from the same counts as the tests.

Bin edges are mapped back to values before rounding, so a coarse dtype causes no comb pattern.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from gpugauss._check.hypothesis import expected
from gpugauss._check.survey import Survey
from gpugauss._check.tally import LARGEST_SCORE, SIGMAS
from gpugauss._util.dtypes import HostArray

MAX_POINTS = 1000


class Curves(NamedTuple):
    edges: HostArray  # in sigmas, increasing
    below: HostArray  # the number of samples below each edge
    samples: int
    largest: float  # the largest |z|
    points: HostArray | None  # all the scores in order, if they are few enough to draw

    @classmethod
    def of(cls, survey: Survey) -> "Curves":
        tally = survey.tally
        if not tally.counts[1:-1].any():
            raise ValueError(f"no sample is within {SIGMAS} sigma of loc; set --loc and --scale")
        edges, first = np.unique(expected(survey.hypothesis).edges, return_index=True)
        points, (loc, scale, *_) = None, survey.hypothesis
        if survey.values is not None and tally.finite <= MAX_POINTS:
            with np.errstate(over="ignore"):
                scores = (survey.values[np.isfinite(survey.values)] - loc) / scale
            points = np.sort(scores).clip(-LARGEST_SCORE, LARGEST_SCORE)
        return cls(edges, np.cumsum(tally.counts)[first], tally.finite, tally.largest, points)

    @property
    def remark(self) -> str:
        """A note about values that are off the curves, or "" if there are none."""
        if not (beyond := self.below[0] + self.samples - self.below[-1]):
            return ""
        size = f"{self.largest:.3g}{' or more' * (self.largest >= LARGEST_SCORE)}"
        return f"values past {SIGMAS} sigma are off the curves: {beyond:,}, reaching {size} sigma"

    def histogram(self, reach: float, width: float) -> tuple[HostArray, HostArray]:
        """Return edges about `width` apart, and the density between them."""
        steps = round(reach / width)
        wanted = np.arange(-steps, steps + 1) * width
        places = np.unique(abs(self.edges[:, None] - wanted).argmin(axis=0))
        # An edge on each side of zero would make a bin of no width.
        places = places[np.diff(self.edges[places], prepend=-np.inf) > width / 4]
        edges = self.edges[places]
        return edges, np.diff(self.below[places]) / np.diff(edges) / self.samples

    def quantiles(self) -> tuple[HostArray, HostArray]:
        """Return the normal quantiles and the sample quantiles, for a Q-Q plot.

        They are taken at each sample if `points` is set, and otherwise at the bin edges.
        """
        if self.points is not None:
            return special.ndtri((np.arange(self.samples) + 0.5) / self.samples), self.points
        inside = (self.below > self.below[0]) & (self.below < self.below[-1])
        below, above = self.below[inside], self.samples - self.below[inside]
        normal = special.ndtri(np.minimum(below, above) / self.samples)
        return np.where(below < above, normal, -normal), self.edges[inside]

    def tails(self) -> HostArray:
        """Return the fraction of samples beyond each edge, on that edge's side of zero."""
        return np.where(self.edges < 0, self.below, self.samples - self.below) / self.samples
