"""Words from many stream positions at once, in vectorized NumPy."""

from typing import NamedTuple

import numpy as np

from gpugauss._sequence import pcg
from gpugauss._sequence.pcg import DIGIT_BITS, MULTIPLIER, PcgState
from gpugauss._util.dtypes import HostArray

_DIGIT_MASK = (1 << DIGIT_BITS) - 1
_LOW_HALF = (1 << 32) - 1


class Wide(NamedTuple):
    """Arrays of 128-bit integers, as their halves."""

    low: HostArray
    high: HostArray

    @classmethod
    def of(cls, halves: HostArray) -> "Wide":
        return cls(halves[..., 0], halves[..., 1])

    @classmethod
    def constant(cls, value: int) -> "Wide":
        return cls.of(np.frombuffer(pcg.packed(value), np.uint64).reshape(1, 2))

    def times_plus(self, factor: "Wide", term: "Wide") -> "Wide":
        a, b = self.low & _LOW_HALF, self.low >> 32
        c, d = factor.low & _LOW_HALF, factor.low >> 32
        middle = b * c + (a * c >> 32)
        high = b * d + (middle >> 32) + (a * d + (middle & _LOW_HALF) >> 32)
        low = self.low * factor.low + term.low
        high = high + self.low * factor.high + self.high * factor.low + term.high
        return Wide(low, high + (low < term.low))


def _jump_sums(counts: HostArray, unit: int, table: HostArray | None = None) -> Wide:
    """Return g(count * unit), a digit at a time as in kernels/lcg.cuh.

    `count * unit` is a number of words, unless `table` is for a different unit of jump.
    """
    total, carry = Wide.constant(0), np.zeros_like(counts)
    for sums, powers in pcg.word_jumps() if table is None else table:
        carry = (carry >> DIGIT_BITS) + (counts & _DIGIT_MASK) * unit
        counts = counts >> DIGIT_BITS
        digits = (carry & _DIGIT_MASK).view(np.int64)
        total = total.times_plus(Wide.of(powers.take(digits, 0)), Wide.of(sums.take(digits, 0)))
        if not (counts.any() or (carry >> DIGIT_BITS).any()):
            break
    return total


def _jumped(state: Wide, increment: Wide, sums: Wide) -> Wide:
    first_step = state.times_plus(Wide.constant(MULTIPLIER - 1), increment)
    return first_step.times_plus(sums, state)


def _following(state: Wide, increment: Wide, count: int) -> HostArray:
    """Return `count` words for each state, in rows."""
    if count > 1:
        state, increment = (Wide(x.low[:, None], x.high[:, None]) for x in (state, increment))
        state = _jumped(state, increment, _jump_sums(np.arange(count, dtype=np.uint64), 1))
    mixed = (state.high ^ state.high >> 32) * MULTIPLIER
    words: HostArray = (mixed ^ mixed >> 48) * (state.low | 1)
    return words.reshape(-1, count)


def _is_long(count: int) -> bool:
    """Return whether one call of NumPy's generator per run is faster than the arithmetic here."""
    return count >= 640


def scattered(start: PcgState, groups: HostArray, unit: int, count: int) -> HostArray:
    """Return a row of `count` words at each of the offsets `groups * unit`."""
    if _is_long(count):
        return np.stack([start.words(group * unit, count) for group in groups.tolist()])
    increment = Wide.constant(start.increment)
    states = _jumped(Wide.constant(start.state), increment, _jump_sums(groups, unit))
    return _following(states, increment, count)


def streams(roots: HostArray, numbers: HostArray) -> HostArray:
    """Return the seeds of the per-thread streams `numbers`, with shape (streams, roots, 4)."""
    sums = _jump_sums(numbers[:, None], 1, pcg.stream_jumps())
    seeds = np.empty((len(numbers), *roots.shape), np.uint64)
    seeds[..., 0], seeds[..., 1] = _jumped(Wide.of(roots[:, :2]), Wide.of(roots[:, 2:]), sums)
    seeds[..., 2:] = roots[:, 2:]
    return seeds


def batched(seeds: HostArray, jump_sum: int, count: int) -> HostArray:
    """Return a row of `count` words for each seed, after the jump g = `jump_sum`."""
    increments = Wide.of(seeds[:, 2:])
    states = _jumped(Wide.of(seeds[:, :2]), increments, Wide.constant(jump_sum))
    if _is_long(count):
        moved = np.stack([*states, *increments], axis=1)
        return np.stack([PcgState.unpack(seed.tobytes()).words(0, count) for seed in moved])
    return _following(states, increments, count)
