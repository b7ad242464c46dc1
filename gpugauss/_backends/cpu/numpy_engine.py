"""Samples from the NumPy reference, for a machine without Numba."""

import functools
from collections.abc import Sequence

import numpy as np

from gpugauss._backends.cpu import words
from gpugauss._backends.cpu.engine import Engine
from gpugauss._backends.job import Job
from gpugauss._distributions.base import Distribution
from gpugauss._sequence.ahead import ReadAhead
from gpugauss._sequence.methods import Method
from gpugauss._sequence.net import Net
from gpugauss._sequence.pcg import PcgState
from gpugauss._sequence.span import Rows
from gpugauss._util.blocks import Axis
from gpugauss._util.dtypes import HostArray

BLOCK_WORDS = 1 << 16  # Smaller blocks wait for the GIL, and larger ones leave the cache.
_JUMP_COST = 32  # Making this many unwanted words is no slower than jumping over them.
_AHEAD_WORDS = 1 << 14


def _words_for(method: Method, samples: int) -> int:
    return -(-samples // method.samples) * method.words


def _consecutive(method: Method, pcg: PcgState, first: int, count: int) -> HostArray:
    groups, odd = divmod(first, method.samples)
    run = pcg.words(groups * method.words, _words_for(method, odd + count))
    return method.reference(run)[odd : odd + count]


@functools.lru_cache(maxsize=16)
def _read_ahead(method: Method, pcg: PcgState) -> ReadAhead:
    maximum = _AHEAD_WORDS * method.samples // method.words
    return ReadAhead(functools.partial(_consecutive, method), maximum)


def _scattered(
    method: Method, pcg: PcgState, odd: int, length: int, lattice: Sequence[Axis]
) -> HostArray:
    starts = np.array([odd], np.uint64)
    for extent, step in lattice:
        starts = (np.arange(extent, dtype=np.uint64)[:, None] * step + starts).ravel()
    groups, odds = np.divmod(starts, method.samples)
    count = _words_for(method, int(odds.max()) + length)
    reach = int(groups[-1]) * method.words + count
    if reach <= min(_JUMP_COST * len(groups), 4 * BLOCK_WORDS):
        places = groups.view(np.int64)[:, None] * method.words + np.arange(count)
        rows = pcg.words(0, reach)[places]
    else:
        rows = words.scattered(pcg, groups, method.words, count)
    samples = method.reference(rows.ravel()).reshape(len(rows), -1)
    if odds.any():
        return np.where(odds[:, None], samples[:, 1 : length + 1], samples[:, :length])
    return samples[:, :length]


def _batched(method: Method, origin: Rows, odd: int, length: int) -> HostArray:
    rows = words.batched(origin.seeds.host, origin.moved.state, _words_for(method, odd + length))
    return method.reference(rows.ravel()).reshape(len(rows), -1)[:, odd : odd + length]


class NumpyEngine(Engine):
    name, block_bytes = "numpy", 10 << 20

    def block_words(self, distribution: Distribution) -> int:
        return BLOCK_WORDS

    def samples(self, job: Job) -> HostArray:
        method, span = job.distribution.method, job.span
        length, lattice = job.runs()
        if span.steps is None and type(span.origin) is PcgState:
            samples: HostArray = _read_ahead(method, span.origin).read(
                span.origin, span.first, length
            )
            return samples
        origin, first, _ = span.rebased(method) if lattice or type(span.origin) is Rows else span
        if isinstance(origin, Net):
            return method.reference(origin.words(first, length))
        if isinstance(origin, Rows):
            return _batched(method, origin, first, length)
        assert isinstance(origin, PcgState)
        if lattice:
            return _scattered(method, origin, first, length, lattice)
        return _consecutive(method, origin, first, length)
