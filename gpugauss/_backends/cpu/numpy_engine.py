"""Samples from the NumPy reference, for a machine without Numba."""

from collections.abc import Sequence

import numpy as np

from gpugauss._backends.cpu import words
from gpugauss._backends.cpu.engine import Engine
from gpugauss._backends.job import Job
from gpugauss._distributions.base import Distribution
from gpugauss._sequence.methods import Method
from gpugauss._sequence.pcg import PcgState
from gpugauss._sequence.span import Span
from gpugauss._util.blocks import Axis
from gpugauss._util.dtypes import HostArray

BLOCK_WORDS = 1 << 16  # Smaller blocks CUDA stream for the GIL, and larger ones leave the cache.
_JUMP_COST = 32  # Making this many unwanted words is no slower than jumping over them.

_AHEAD_WORDS, _AHEAD_GENERATORS = 1 << 14, 16
_NOTHING_AHEAD: tuple[Method | None, int, HostArray] = (None, 0, np.empty(0))
_ahead: dict[
    PcgState, tuple[Method | None, int, HostArray]
] = {}  # a kind, a first sample, the samples


def _words_for(method: Method, samples: int) -> int:
    return -(-samples // method.samples) * method.words


def _consecutive(method: Method, pcg: PcgState, first: int, count: int) -> HostArray:
    groups, odd = divmod(first, method.samples)
    run = pcg.words(groups * method.words, _words_for(method, odd + count))
    return method.reference(run)[odd : odd + count]


def _read_ahead(method: Method, pcg: PcgState, first: int, count: int) -> HostArray:
    """Serve a run of small draws from fewer, larger blocks, since each NumPy call has a fixed cost.

    The blocks double while one generator keeps asking for one kind, so little is ever wasted.
    """
    kind, start, samples = _ahead.get(pcg, _NOTHING_AHEAD)
    if not (kind is method and start <= first and first + count <= start + len(samples)):
        most = _AHEAD_WORDS * method.samples // method.words
        if count > most:
            return _consecutive(method, pcg, first, count)
        draws = max(min(2 * len(samples), most) // count, 1)
        start, samples = first, _consecutive(method, pcg, first, draws * count)
        if len(_ahead) >= _AHEAD_GENERATORS:
            _ahead.clear()
        _ahead[pcg] = method, start, samples
    return samples[first - start : first - start + count]


def _scattered(method: Method, span: Span, length: int, lattice: Sequence[Axis]) -> HostArray:
    pcg, odd, *_ = span.rebased(method)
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


def _batched(method: Method, span: Span, seeds: HostArray, length: int) -> HostArray:
    moved, odd, *_ = span.rebased(method)
    rows = words.batched(seeds, moved.state, _words_for(method, odd + length))
    return method.reference(rows.ravel()).reshape(len(rows), -1)[:, odd : odd + length]


class NumpyEngine(Engine):
    name, block_bytes = "numpy", 10 << 20

    def block_words(self, distribution: Distribution) -> int:
        return BLOCK_WORDS

    def samples(self, job: Job) -> HostArray:
        method, span = job.distribution.method, job.span
        length, lattice = job.runs()
        if span.net:
            return method.reference(span.net.words(span.first, length))
        if span.steps is None:
            return _read_ahead(method, span.pcg, span.first, length)
        if span.seeds is not None:
            return _batched(method, span, span.seeds.host, length)
        if lattice:
            return _scattered(method, span, length, lattice)
        return _consecutive(method, span.pcg, span.first, length)
