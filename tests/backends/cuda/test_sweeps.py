"""The float32 transform over its whole input, which only a card has the time for.

A word is 32 top bits of the radius, 9 low bits of it, and 23 of the angle. The software GPU takes
an even spread of each sweep, and both of its ends.
"""

from pathlib import Path

import numpy as np
import pytest

from gpugauss._backends.cuda import source
from tests.helpers import BOUND, host

SOURCE = source.inlined("box_muller.cuh") + Path(__file__).with_name("sweep.cuh").read_text()
ANGLES, RADII = 1 << 23, 1 << 41
LOW_BITS = 511 * ANGLES

# The first word, the step, and the number of words. Angle 0 is next to an axis, where one sample
# has the radius's whole error and the other is nearest to zero.
SWEEPS = {
    "angles at the largest radius": (0, 1, ANGLES),
    "angles at a middle radius": (1 << 63, 1, ANGLES),
    "angles at the smallest radius": ((RADII - 1) * ANGLES, 1, ANGLES),
    "top halves, low bits clear": (0, 1 << 32, 1 << 32),
    "top halves, low bits set": (LOW_BITS + ANGLES // 4, 1 << 32, 1 << 32),
    "top halves, low bits and angle mixed": (0, 1 << 32 | 0x9E3779B9, (1 << 64) // 0x19E3779B9),
    "every radius with u < 2^-12": (0, ANGLES, RADII >> 12),
    "every radius with 1 - u < 2^-9": ((RADII - (RADII >> 9)) * ANGLES, ANGLES, RADII >> 9),
}


def sweep(cuda, first, step, count, text=SOURCE):
    """Return the largest error, and the counts of zeros and of non-finite values."""
    blocks = 1 if cuda.software else 2048
    results = cuda.xp.empty((blocks * 256, 4), np.float64)
    arguments = (*map(np.uint64, (first, step, count)), results)
    cuda.xp.RawKernel(text, "sweep")((blocks,), (256,), arguments)
    errors, seen, zeros, non_finite = host(results).T
    assert seen.sum() == 2 * count
    return errors.max(), zeros.sum(), non_finite.sum()


@pytest.mark.parametrize("name", SWEEPS)
def test_within_the_bound_finite_and_never_zero(cuda, name):
    first, step, count = SWEEPS[name]
    parts = [(first, step, count)]
    if cuda.software:
        few = 1 << 17
        last = first + (count - few) * step
        parts = [(first, step, few), (last, step, few), (first, step * (count // few - 1), few)]
    for part in parts:
        error, zeros, non_finite = sweep(cuda, *part)
        assert error <= BOUND["float32"] and zeros == non_finite == 0


def test_the_sweep_finds_an_unrepaired_end(cuda):
    broken = SOURCE.replace("key < kEdge", "false")
    assert sweep(cuda, 0, ANGLES, 4096, broken)[2] > 0
    assert sweep(cuda, (RADII - 2**20) * ANGLES, ANGLES, 4096, broken)[0] > BOUND["float32"]
