"""The words of a Sobol sequence, in the layouts that the CPU and the GPU read."""

import numpy as np

from gpugauss._sequence.pcg import PcgState
from gpugauss._util.dtypes import HostArray
from gpugauss._util.mirrored import MirroredArray
from gpugauss.reference import _sobol
from gpugauss.reference._sobol import INDEX_BITS

POINTS = 1 << INDEX_BITS
_DIGIT_WORDS = 1 << 19  # A digit's table of this size fits in a GPU's L2 cache.


class Net:
    """One scrambled Sobol sequence. Word `n * dimensions + j` is dimension j of point n."""

    def __init__(self, dimensions: int, scrambler: PcgState | None) -> None:
        self.dimensions = dimensions
        shifts, directions = np.zeros(dimensions, np.uint64), _sobol.directions(dimensions)
        if scrambler:
            words = scrambler.words(0, _sobol.SCRAMBLING_WORDS * dimensions)
            shifts, directions = _sobol.scrambled(directions, words)
        # The shifts, the directions, and zeros for the step past the last point.
        self.rows = np.vstack([shifts, directions, np.zeros_like(shifts)])
        self.digit_bits = min(max((_DIGIT_WORDS // dimensions).bit_length() - 1, 5), 14)
        self._tables = MirroredArray(np.empty(0, np.uint64))

    def words(self, first: int, count: int) -> HostArray:
        """Return consecutive words. Each point is the previous one XOR one direction number."""
        start, skipped = divmod(first, self.dimensions)
        indices = np.arange(start, -(-(first + count) // self.dimensions), dtype=np.uint64)
        steps = self.rows[np.bitwise_count(indices ^ indices - 1).clip(max=INDEX_BITS)]
        steps[0] = _sobol.points(self.rows[0], self.rows[1:], indices[:1])
        return np.bitwise_xor.accumulate(steps, out=steps).reshape(-1)[skipped : skipped + count]

    def digit_tables(self, words: int) -> tuple[MirroredArray, int]:
        """Return the tables for kernels/sobol.cuh, and how many index digits `words` needs."""
        digits = max(-(-((words - 1) // self.dimensions).bit_length() // self.digit_bits), 1)
        if len((tables := self._tables).host) < digits:
            # A point is linear in the bits of its index, and each bit of the index affects two bits
            # of its Gray code.
            of_bits = np.zeros((INDEX_BITS + self.digit_bits, self.dimensions), np.uint64)
            of_bits[:INDEX_BITS] = self.rows[1:-1]
            of_bits[1:INDEX_BITS] ^= self.rows[1:-2]
            host = np.zeros((digits, 1 << self.digit_bits, self.dimensions), np.uint64)
            host[0, 0] = self.rows[0]
            for bit in range(digits * self.digit_bits):
                digit, place = divmod(bit, self.digit_bits)
                host[digit, 1 << place : 2 << place] = host[digit, : 1 << place] ^ of_bits[bit]
            self._tables = tables = MirroredArray(host)
        return tables, digits
