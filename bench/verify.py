"""Checking the output before any of it is timed."""

from collections.abc import Callable

import numpy as np

from bench.harness import rng
from gpugauss import reference
from gpugauss._backends import devices
from gpugauss._sequence import methods
from gpugauss.typing import Array, MethodName, RealDtype


def verify(device: str, count: int) -> None:
    """Compare both ends of a full-size draw of each method with the reference."""
    stretch, to_host = min(count, 1 << 16), devices.backend(device).to_host
    checks: tuple[tuple[MethodName, RealDtype, Callable[..., Array], int], ...] = (
        ("box-muller", "float32", reference.box_muller32, 1),
        ("box-muller", "float64", reference.box_muller64, 2),
        ("inverse-cdf", "float32", reference.inverse_cdf, 2),
        ("clt", "float32", reference.clt, 12),
    )
    for method, dtype, transform, words_a_pair in checks:
        samples = rng(device).standard_normal(count, dtype, method=method)
        for first in 0, count - stretch:
            bits = np.random.PCG64DXSM(1).advance(first // 2 * words_a_pair)
            expected = transform(bits.random_raw(stretch // 2 * words_a_pair))
            error = abs(to_host(samples[first : first + stretch]) - expected).max()
            if not error <= methods.error_bound(samples.dtype):
                raise SystemExit(
                    f"{method} in {dtype} on {device} is off by {error}; not timing it"
                )
        del samples
