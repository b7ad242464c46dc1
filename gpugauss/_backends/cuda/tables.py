"""The table of the float64 Box-Muller transform, as kernels/box_muller.cuh lays it out."""

import decimal
from decimal import Decimal

import numpy as np

from gpugauss._util.dtypes import HostArray


def box_muller_table() -> HostArray:
    """Return 128 entries of (1/c, -2 ln(c/2)) and 256 of (cos, sin), correctly rounded."""
    with decimal.localcontext(decimal.Context(prec=30)):
        # The last mantissas use c = 2, so that nothing cancels as u nears 1.
        inverses = [1 / (1 + (i + 0.5) / 128) for i in range(127)] + [0.5]
        entries = [(Decimal(inverse), 2 * Decimal(2 * inverse).ln()) for inverse in inverses]

        cosine, sine = Decimal(0), Decimal(1)
        for _ in range(7):  # from pi / 2 to pi / 256, half of one entry's angle
            cosine = ((1 + cosine) / 2).sqrt()
            sine /= 2 * cosine
        step_cosine, step_sine = 1 - 2 * sine * sine, 2 * sine * cosine
        for _ in range(256):
            entries.append((cosine, sine))
            cosine, sine = (
                cosine * step_cosine - sine * step_sine,
                sine * step_cosine + cosine * step_sine,
            )
        return np.array(entries, np.float64)
