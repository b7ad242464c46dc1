"""Samples from the NumPy reference, for a machine without Numba."""

import functools
from collections.abc import Iterator

import numpy as np

from gpugauss._backends.cpu import words
from gpugauss._backends.cpu.engine import Engine, Tile
from gpugauss._backends.job import Job
from gpugauss._distributions.base import Distribution
from gpugauss._sequence.ahead import ReadAhead
from gpugauss._sequence.cursor import position_after
from gpugauss._sequence.methods import Method
from gpugauss._sequence.net import Net
from gpugauss._sequence.pcg import SUMS, PcgState
from gpugauss._sequence.span import Picks, Rows, Span
from gpugauss._util.dtypes import HostArray
from gpugauss.reference._motion import Terms

BLOCK_WORDS = 1 << 16  # Smaller blocks contend for the GIL, and larger ones overflow the cache.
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


def _scattered(method: Method, pcg: PcgState, starts: HostArray, length: int) -> HostArray:
    groups, odds = np.divmod(starts, method.samples)
    count = _words_for(method, int(odds.max()) + length)
    reach = int(groups.max()) * method.words + count
    if reach <= min(_JUMP_COST * len(groups), 4 * BLOCK_WORDS):
        places = groups.view(np.int64)[:, None] * method.words + np.arange(count)
        rows = pcg.words(0, reach)[places]
    else:
        rows = words.scattered(pcg, groups, method.words, count)
    samples = method.reference(rows.ravel()).reshape(len(rows), -1)
    if odds.any():
        return np.where(odds[:, None], samples[:, 1 : length + 1], samples[:, :length])
    return samples[:, :length]


def _batched(method: Method, seeds: HostArray, moved: PcgState, odd: int, length: int) -> HostArray:
    rows = words.batched(seeds, moved.state, _words_for(method, odd + length))
    return method.reference(rows.ravel()).reshape(len(rows), -1)[:, odd : odd + length]


def _node_normals(tile: Tile, nodes: HostArray) -> Iterator[HostArray]:
    """Yield each node's normals as a vector. Short vectors are generated in batches."""
    method, roots, first, length, _ = tile
    size = len(roots) * length
    together = BLOCK_WORDS // size
    if together < 8 and len(roots) == 1:
        for seed in words.streams(roots, nodes):
            yield _consecutive(method, PcgState.unpack(seed.tobytes()), first, length)
        return
    (moved, spare), together = position_after(SUMS, method, first), max(together, 1)
    for done in range(0, len(nodes), together):
        seeds = words.streams(roots, nodes[done : done + together]).reshape(-1, 4)
        yield from _batched(method, seeds, moved, 1 if spare else 0, length).reshape(-1, size)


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
        is_scattered = bool(lattice) or type(span.origin) in (Rows, Picks)
        if type(span.origin) is Picks:
            span = Span(span.origin.pcg, span.first)
        origin, first, _ = span.rebased(method) if is_scattered else span
        if isinstance(origin, Net):
            return method.reference(origin.words(first, length))
        if isinstance(origin, Rows):
            return _batched(method, origin.seeds.host, origin.moved, first, length)
        assert isinstance(origin, PcgState)
        if is_scattered:
            return _scattered(method, origin, job.run_starts() + first, length)
        return _consecutive(method, origin, first, length)

    def add_terms(self, tile: Tile, terms: Terms, out: HostArray, from_zero: bool) -> None:
        if from_zero:
            out.fill(0)
        weights = terms.weights.astype(out.dtype)
        for z, weight in zip(_node_normals(tile, terms.nodes), weights, strict=True):
            z *= weight
            out += z
