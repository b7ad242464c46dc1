"""The curves that pictures show, from the same counts as the tests.

Bins end where the law's values end before rounding, so a coarse dtype leaves no comb in them.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from gpugauss._check.hypothesis import expected
from gpugauss._check.survey import Survey
from gpugauss._check.tally import LARGEST_SCORE, SIGMAS
from gpugauss._util.dtypes import HostArray

MOST_POINTS = 1000


class Curves(NamedTuple):
    edges: HostArray  # in sigmas, rising
    below: HostArray  # the number of samples below each edge
    samples: int
    largest: float  # of the scores' sizes
    points: HostArray | None  # all the scores in order, if they are few enough to draw

    @classmethod
    def of(cls, survey: Survey) -> "Curves":
        tally = survey.tally
        if not tally.counts[1:-1].any():
            raise ValueError(f"no sample is within {SIGMAS} sigma of loc; set --loc and --scale")
        edges, first = np.unique(expected(survey.hypothesis).edges, return_index=True)
        points, (loc, scale, *_) = None, survey.hypothesis
        if survey.values is not None and tally.finite <= MOST_POINTS:
            with np.errstate(over="ignore"):
                scores = (survey.values[np.isfinite(survey.values)] - loc) / scale
            points = np.sort(scores).clip(-LARGEST_SCORE, LARGEST_SCORE)
        return cls(edges, np.cumsum(tally.counts)[first], tally.finite, tally.largest, points)

    @property
    def remark(self) -> str:
        """What the curves cannot show, if anything."""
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
        """Return the normal quantiles, and the samples' quantiles, at each point or else at the
        edges among the binned samples.
        """
        if self.points is not None:
            return special.ndtri((np.arange(self.samples) + 0.5) / self.samples), self.points
        inside = (self.below > self.below[0]) & (self.below < self.below[-1])
        below, above = self.below[inside], self.samples - self.below[inside]
        normal = special.ndtri(np.minimum(below, above) / self.samples)
        return np.where(below < above, normal, -normal), self.edges[inside]

    def tails(self) -> HostArray:
        """Return the share of the samples that is further out than each edge, on its side."""
        return np.where(self.edges < 0, self.below, self.samples - self.below) / self.samples
