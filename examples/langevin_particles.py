"""Langevin dynamics whose noise follows each particle, on a GPU or the CPU.

`noise[step, ids]` depends only on the step and on each particle's id. So the trajectories stay the
same, bit for bit, when particles are reordered, split over ranks, or restarted from a checkpoint.
"""

import pickle
import sys

import numpy as np

import gpugauss
from gpugauss.typing import Array

STIFFNESS, TEMPERATURE, DT, STEPS = 2.0, 1.5, 0.05, 60


def make_noise(particles: int, seed: int, device: str = "auto") -> gpugauss.LazyArray:
    """Reserve a random kick for each step, particle and coordinate. No values are stored."""
    rng, kick = gpugauss.default_rng(seed, device=device), (2 * TEMPERATURE * DT) ** 0.5
    return rng.lazy_normal(0, kick, size=(10**9, particles, 3), dtype="float32")


def advance(noise: gpugauss.LazyArray, x: Array, ids: Array, steps: range) -> Array:
    """Take Euler-Maruyama steps in a harmonic well. Row i of `x` is particle `ids[i]`."""
    for step in steps:
        x = x - STIFFNESS * DT * x + noise[step, ids]
    return x


def plain_run(noise: gpugauss.LazyArray) -> Array:
    """Return the positions after all steps. Step 0 starts at the origin, and is only a kick."""
    ids = np.arange(noise.shape[1])
    return advance(noise, noise[0, ids], ids, range(1, STEPS))


def disturbed_run(noise: gpugauss.LazyArray) -> Array:
    """Return the same positions, after reordering, splitting and restarting along the way."""
    ids = np.arange(noise.shape[1])
    x = advance(noise, noise[0, ids], ids, range(1, 20))

    order = np.argsort(x[:, 0].tolist())  # Sort by position, as a cell list would.
    x, ids = x[order], ids[order]
    x = advance(noise, x, ids, range(20, 40))

    final = np.empty_like(x)
    for part in slice(len(ids) // 3), slice(len(ids) // 3, None):  # Each rank takes a slab.
        own = advance(noise, x[part], ids[part], range(40, 50))
        checkpoint = pickle.dumps((noise, own, ids[part]))
        restored, own, own_ids = pickle.loads(checkpoint)
        final[own_ids] = advance(restored, own, own_ids, range(50, STEPS))
    return final


if __name__ == "__main__":
    kicks = make_noise(int(sys.argv[1]) if sys.argv[1:] else 10**5, seed=1)
    plain, disturbed = plain_run(kicks), disturbed_run(kicks)
    theory = TEMPERATURE / (STIFFNESS * (1 - STIFFNESS * DT / 2))
    print(f"variance {float(plain.var()):.4f}, theory {theory:.4f}")
    print(f"same after a reorder, a split and a restart: {bool((plain == disturbed).all())}")
