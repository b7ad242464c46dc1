"""The statistics of one pass over the samples, in NumPy. kernels/reduce.cuh is the GPU version.

A sample's score is z = (x - loc) / scale. Bins are 1/256 wide and closed at the end further from
zero, so a value of exactly 4 is not "past 4". Zero has its own bin, and each side has one bin for
everything beyond 8.

Repeated runs of samples are found in bounded memory. A sample beyond a threshold is an "anchor":
the window that ends at it is fingerprinted, and in a table so is the window down its column. The
threshold only rises with the number of samples seen, so any anchor in the second copy of a run was
also an anchor in the first.
"""

import abc
import collections
import statistics
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from gpugauss._check.chunks import Chunk
from gpugauss._util import dtypes, threads
from gpugauss._util.blocks import Blocks
from gpugauss._util.dtypes import AnyArray, Dtype, HostArray

SIGMAS = 8
BINS_PER_SIGMA = 256
ZERO_BIN = SIGMAS * BINS_PER_SIGMA + 1
BINS = 2 * ZERO_BIN + 1
SUMS = 6
LARGEST_SCORE = 2.0**20  # Scores are clamped to it, which keeps fourth powers finite.
MAX_AXES = 64
MAX_CARRIED = 1 << 18  # samples kept per axis, to pair with their neighbours in a later chunk

_BLOCK = 1 << 16  # With its temporaries, a block stays in cache.

WINDOW = 32  # Even with steps of a whole sigma, two windows match by chance only once in 10^17.
MIXER = 0x9E3779B97F4A7C15
# The expected number in the first chunk, and for each further factor of e in the count.
ANCHORS = 1 << 15
CAPACITY = 32 * ANCHORS


def anchor_score(seen: int) -> float:
    """Return the score past which a sample is an anchor, in the chunk that ends at `seen`."""
    return float(np.float32(-statistics.NormalDist().inv_cdf(min(ANCHORS / seen, 1) / 2)))


def fingerprints(values: HostArray, anchors: HostArray, stride: int, limit: int) -> HostArray:
    anchors = anchors[anchors >= (WINDOW - 1) * stride][:limit]
    prints = np.zeros(len(anchors), np.uint64)
    for back in range(WINDOW):
        prints ^= values[anchors - back * stride].astype(np.float64).view(np.uint64)
        prints *= MIXER
        prints ^= prints >> 32
    return prints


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
    repeats: int  # the number of windows that were seen before
    largest: float = 0  # the largest |z|
    # For each axis but the last: the number of neighbouring pairs along it, and their z'z and y'y.
    axes: Mapping[int, tuple[int, float, float]] = {}

    @property
    def finite(self) -> int:
        return int(self.counts.sum())

    @property
    def finite_sums(self) -> HostArray:
        """The sums of z, y, zy and yy over the finite samples."""
        sums: HostArray = self.sums[:4] + self.non_finite * np.array([0, 1, 0, -1])
        return sums


class Reducer(abc.ABC):
    """Tallies consecutive chunks."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer
        self._seen = 0
        self._pairs: collections.Counter[int] = collections.Counter()
        # For each axis: the index of the first carried sample, and the carried samples.
        self._carried: dict[int, tuple[int, AnyArray]] = {}

    @abc.abstractmethod
    def _add_values(self, values: AnyArray, row: int) -> None: ...

    @abc.abstractmethod
    def _add_pairs(self, axis: int, earlier: AnyArray, later: AnyArray) -> None: ...

    @abc.abstractmethod
    def _totals(self) -> tuple[HostArray, HostArray, HostArray, float, HostArray]:
        """Return the counts, sums, fingerprints, largest |z| and per-axis sums.

        The last count is that of the non-finite samples.
        """

    def _pair(self, axis: int, earlier: AnyArray, later: AnyArray) -> None:
        if count := min(earlier.size, later.size):
            self._pairs[axis] += count
            self._add_pairs(axis, earlier[:count], later[:count])

    def add(self, chunk: Chunk) -> None:
        values, start = chunk.values, self._seen
        self._seen += values.size
        self._add_values(values, chunk.row if chunk.row < values.size else 0)
        for axis, lag in chunk.lags.items():
            self._pair(axis, values, values[lag:])
            place, carried = self._carried.get(axis, (-lag, values[:0]))
            ahead = place + lag - start  # where in this chunk their neighbours begin
            self._pair(axis, carried[max(-ahead, 0) :], values[max(ahead, 0) :])
            if ahead + carried.size <= values.size:
                first = max(values.size - lag, 0)
                self._carried[axis] = start + first, values[first : first + MAX_CARRIED].copy()

    def tally(self) -> Tally:
        counts, sums, prints, largest, of_axes = self._totals()
        axes = {axis: (n, of_axes[axis, 0], of_axes[axis, 1]) for axis, n in self._pairs.items()}
        repeats = int(np.count_nonzero(np.diff(np.sort(prints)) == 0))
        return Tally(counts[:BINS], int(counts[BINS]), sums, repeats, largest, axes)


def _dot(left: HostArray, right: HostArray) -> float:
    return float(np.einsum("i,i", left, right))  # BLAS would start threads of its own.


@np.errstate(over="ignore", invalid="ignore")
def _scores(scorer: Scorer, values: HostArray) -> tuple[HostArray, int]:
    """Return the clamped scores, and how many of the values are not finite."""
    z = scorer(values)
    if z.min() >= -LARGEST_SCORE and z.max() <= LARGEST_SCORE:
        return z, 0
    non_finite_mask = ~np.isfinite(values)
    z[non_finite_mask] = 0
    return z.clip(-LARGEST_SCORE, LARGEST_SCORE), int(non_finite_mask.sum())


class HostReducer(Reducer):
    """Tallies chunks on the CPU. The result does not depend on the number of threads."""

    def __init__(self, scorer: Scorer) -> None:
        super().__init__(scorer)
        self._counts = np.zeros(BINS + 1, np.int64)
        self._sums = np.zeros(SUMS)
        self._last = np.zeros(2)  # z and y
        self._largest = 0.0
        self._of_axes = np.zeros((MAX_AXES, 2))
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

    def _add_values(self, values: HostArray, row: int) -> None:
        blocks = Blocks(values.shape, _BLOCK)
        counts = np.empty((len(blocks), BINS + 1), np.int64)
        sums, ends = np.empty((len(blocks), SUMS)), np.empty((len(blocks), 2, 2))
        far, anchors, largest = anchor_score(self._seen), {}, [self._largest]

        def reduce(number: int) -> None:
            (cut,) = blocks[number]
            z, non_finite = _scores(self._scorer, values[cut])
            ends[number] = self._reduce(z, non_finite, counts[number], sums[number])
            largest.append(float((sizes := abs(z)).max()))
            anchors[number] = cut.start + np.flatnonzero(sizes > far)

        threads.for_each(len(blocks), reduce, threads.cores())
        sums[:, -2:] += ends[:, 0] * np.vstack([self._last, ends[:-1, 1]])
        self._last = ends[-1, 1]
        self._counts += counts.sum(axis=0)
        self._sums += sums.sum(axis=0)
        kept = np.concatenate([anchors[number] for number in range(len(blocks))])
        self._largest = max(largest)
        for stride in filter(None, (1, row)):
            found = fingerprints(values, kept, stride, CAPACITY - len(self._prints))
            self._prints = np.concatenate([self._prints, found])

    def _add_pairs(self, axis: int, earlier: HostArray, later: HostArray) -> None:
        blocks = Blocks(earlier.shape, _BLOCK)
        sums = np.empty((len(blocks), 2))

        def reduce(number: int) -> None:
            a, b = (
                _scores(self._scorer, x[blocks[number]])[0].astype(float) for x in (earlier, later)
            )
            sums[number] = _dot(a, b), _dot(a * a - 1, b * b - 1)

        threads.for_each(len(blocks), reduce, threads.cores())
        self._of_axes[axis] += sums.sum(axis=0)

    def _totals(self) -> tuple[HostArray, HostArray, HostArray, float, HostArray]:
        return self._counts, self._sums, self._prints, self._largest, self._of_axes
