"""The arithmetic of PCG64DXSM's 128-bit linear congruential generator, in Python integers."""

import functools
import threading

import numpy as np
from numpy.typing import NDArray

MULTIPLIER = 0xDA942042E4DD58B5
MODULUS = 1 << 128
_LOW_BITS = MODULUS - 1
JUMPED_STEPS = 0x9E3779B97F4A7C15F39CC0605CEDC835  # the length of one PCG64DXSM.jumped()
DIGIT_BITS = 10
_local = threading.local()


def packed(value: int) -> bytes:
    """Return a 128-bit value as the kernels' U128."""
    return value.to_bytes(16, "little")


@functools.lru_cache(maxsize=256)
def leap(steps: int) -> tuple[int, int]:
    """Return a^steps and g(steps) = 1 + a + ... + a^(steps - 1). Negative steps go back."""
    # The wider modulus keeps the division by a - 1 exact.
    power = pow(MULTIPLIER, steps % MODULUS, (MULTIPLIER - 1) * MODULUS)
    return power % MODULUS, (power - 1) // (MULTIPLIER - 1)


class PcgState:
    """An immutable PCG state and increment."""

    __slots__ = ("increment", "packed", "state")

    def __init__(self, state: int, increment: int) -> None:
        self.state = state
        self.increment = increment
        self.packed = packed(state) + packed(increment)

    @classmethod
    def unpack(cls, seed: bytes) -> "PcgState":
        self = object.__new__(cls)
        both, self.packed = int.from_bytes(seed, "little"), seed
        self.state, self.increment = both & _LOW_BITS, both >> 128
        return self

    def advanced(self, steps: int) -> "PcgState":
        return self.jumped(leap(steps)[1]) if steps else self

    def jumped(self, total: int) -> "PcgState":
        """Return the state after m steps, given g(m)."""
        first_step = (MULTIPLIER - 1) * self.state + self.increment
        return PcgState((self.state + total * first_step) % MODULUS, self.increment)

    def words(self, skipped: int, count: int) -> NDArray[np.uint64]:
        """Return the `count` words that follow the first `skipped`, from NumPy itself."""
        if not hasattr(_local, "bits"):
            _local.bits = np.random.PCG64DXSM(0)
        bits: np.random.PCG64DXSM = _local.bits
        bits.state = {
            "bit_generator": "PCG64DXSM",
            "state": {"state": self.state, "inc": self.increment},
            "has_uint32": 0,
            "uinteger": 0,
        }
        if skipped:
            bits.advance(skipped)
        return bits.random_raw(count)


# The state of this generator after m steps is g(m), which is all that any seed needs to jump m
# steps. A batch stores its position in this form.
SUMS = PcgState(0, 1)


# Compiled code holds the addresses of these tables, so none may ever be replaced. `functools.cache`
# would replace one if two threads built it at once.
_tables: dict[tuple[int, int], NDArray[np.uint64]] = {}


def jump_table(unit: int, digits: int) -> NDArray[np.uint64]:
    """Return g and a^m for every base-1024 digit of a jump of m units: the kernels' JumpDigit.

    The axes are the digit's place, (g, a^m), the digit's value, and (low, high) 64 bits.
    """
    if (unit, digits) not in _tables:
        _tables.setdefault((unit, digits), _new_table(unit, digits))
    return _tables[unit, digits]


def _new_table(unit: int, digits: int) -> NDArray[np.uint64]:
    entries, mask = [], MODULUS - 1
    for place in range(digits):
        unit_power, unit_total = leap(unit << (DIGIT_BITS * place))
        totals, powers = [0], [1]
        for _ in range((1 << DIGIT_BITS) - 1):
            totals.append(totals[-1] * unit_power + unit_total & mask)
            powers.append(powers[-1] * unit_power & mask)
        entries += totals + powers
    data = b"".join([entry.to_bytes(16, "little") for entry in entries])
    return np.frombuffer(data, np.uint64).reshape(digits, 2, -1, 2)


def word_jumps() -> NDArray[np.uint64]:
    """Return the table for jumps in words.

    It reaches 2^80 words, which is more than 2^63 samples of the longest CLT sum.
    """
    return jump_table(1, 8)


def stream_jumps() -> NDArray[np.uint64]:
    """Return the table for jumps between per-thread streams, for any 64-bit stream index."""
    return jump_table(JUMPED_STEPS, 7)
