"""What one pass over the samples keeps, and that pass in NumPy. kernels/reduce.cuh is its twin.

A sample's score is z = (x - loc) / scale. Bins are 1/256 wide and closed at the end further from
zero, so a value of exactly 4 is not "past 4". Zero has a bin to itself, as has all beyond 8 on
each side.
"""

from typing import NamedTuple

import numpy as np

from gpugauss import dtypes, threads
from gpugauss.dtypes import Dtype, HostArray
from gpugauss.job import Blocks
from gpugauss.quality import repeats

SIGMAS = 8
BINS_PER_SIGMA = 256
ZERO_BIN = SIGMAS * BINS_PER_SIGMA + 1
BINS = 2 * ZERO_BIN + 1
SUMS = 6
LARGEST_SCORE = 2.0**20  # Scores are clamped to it, which keeps fourth powers finite.

_BLOCK = 1 << 16  # With its temporaries, a block stays in cache.


class Scorer(NamedTuple):
    """The map from samples to scores. Both constants are exact in the working precision."""

    loc: float
    inverse_scale: float
    working: Dtype

    @classmethod
    def of(cls, loc: float, scale: float, dtype: Dtype) -> "Scorer":
        working = dtypes.working(dtype)
        return cls(float(working.type(loc)), float(working.type(1 / scale)), working)

    def __call__(self, values: HostArray) -> HostArray:
        z: HostArray = values.astype(self.working)
        z -= self.loc
        z *= self.inverse_scale
        return z


def bin_of(z: HostArray, per_sigma: int = BINS_PER_SIGMA) -> HostArray:
    zero_bin = SIGMAS * per_sigma + 1
    steps = np.abs(z)
    steps *= per_sigma
    np.ceil(steps, out=steps)
    np.clip(steps, 0, zero_bin, out=steps)
    np.copysign(steps, z, out=steps)
    steps += zero_bin
    bins: HostArray = steps.astype(np.intp)
    return bins


class Tally(NamedTuple):
    counts: HostArray  # of finite samples in each bin
    non_finite: int  # These enter the sums as z = 0.
    sums: HostArray  # With y = z^2 - 1 and ' for the previous sample: z, y, zy, yy, z'z and y'y.
    repeats: int  # windows that were seen before

    @classmethod
    def of(cls, counts: HostArray, sums: HostArray, prints: HostArray) -> "Tally":
        """Take counts that end with that of the non-finite values."""
        return cls(counts[:BINS], int(counts[BINS]), sums, repeats.count(prints))

    @property
    def finite(self) -> int:
        return int(self.counts.sum())


def _dot(left: HostArray, right: HostArray) -> float:
    return float(np.einsum("i,i", left, right))  # BLAS would start threads of its own.


@np.errstate(over="ignore", invalid="ignore")
def _scores(scorer: Scorer, values: HostArray) -> tuple[HostArray, int]:
    """Return the clamped scores, and how many of the values are not finite."""
    z = scorer(values)
    if z.min() >= -LARGEST_SCORE and z.max() <= LARGEST_SCORE:
        return z, 0
    odd = ~np.isfinite(values)
    z[odd] = 0
    return z.clip(-LARGEST_SCORE, LARGEST_SCORE), int(odd.sum())


class HostReducer:
    """Tallies consecutive NumPy vectors. The result does not depend on the number of threads."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer
        self._counts = np.zeros(BINS + 1, np.int64)
        self._sums = np.zeros(SUMS)
        self._last = np.zeros(2)  # z and y
        self._seen = 0
        self._prints = np.empty(0, np.uint64)

    @staticmethod
    def _reduce(z: HostArray, non_finite: int, counts: HostArray, sums: HostArray) -> HostArray:
        """Write one block's counts and sums, and return z and y of its first and last values."""
        counts[:] = np.bincount(bin_of(z), minlength=BINS + 1)
        counts[ZERO_BIN] -= non_finite
        counts[BINS] = non_finite
        z = z.astype(np.float64, copy=False)
        y = z * z
        y -= 1
        sums[:] = z.sum(), y.sum(), _dot(z, y), _dot(y, y), _dot(z[:-1], z[1:]), _dot(y[:-1], y[1:])
        return np.array([[z[0], y[0]], [z[-1], y[-1]]])

    def add(self, values: HostArray) -> None:
        blocks = Blocks(values.shape, _BLOCK)
        counts = np.empty((len(blocks), BINS + 1), np.int64)
        sums, ends = np.empty((len(blocks), SUMS)), np.empty((len(blocks), 2, 2))
        self._seen += values.size
        far, anchors = repeats.threshold(self._seen), {}

        def reduce(number: int) -> None:
            (cut,) = blocks[number]
            z, non_finite = _scores(self._scorer, values[cut])
            ends[number] = self._reduce(z, non_finite, counts[number], sums[number])
            anchors[number] = cut.start + np.flatnonzero(abs(z) > far)

        threads.for_each(len(blocks), reduce, threads.cores())
        sums[:, -2:] += ends[:, 0] * np.vstack([self._last, ends[:-1, 1]])
        self._last = ends[-1, 1]
        self._counts += counts.sum(axis=0)
        self._sums += sums.sum(axis=0)
        kept = np.concatenate([anchors[number] for number in range(len(blocks))])
        found = repeats.fingerprints(values, kept[: repeats.CAPACITY - len(self._prints)])
        self._prints = np.concatenate([self._prints, found])

    def tally(self) -> Tally:
        return Tally.of(self._counts, self._sums, self._prints)
