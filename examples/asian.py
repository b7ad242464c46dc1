"""Price an Asian call with pseudorandom paths and with Sobol paths, on a GPU if there is one.

Each price is estimated 32 times with independent child generators. The spread of those estimates
gives the error.
"""

import math
import sys
from collections.abc import Sequence

import numpy as np

import gpugauss

SPOT, STRIKE, RATE, VOLATILITY = 100.0, 100.0, 0.05, 0.2
TIMES = np.arange(1, 65) / 64
REPEATS = 32


def price(
    rng: gpugauss.Generator | gpugauss.Sobol, paths: int, is_geometric: bool = False
) -> float:
    w = rng.brownian_paths(TIMES, out=np.empty((paths, len(TIMES))))
    logs = math.log(SPOT) + (RATE - VOLATILITY**2 / 2) * TIMES + VOLATILITY * w
    average = np.exp(logs.mean(axis=1)) if is_geometric else np.exp(logs).mean(axis=1)
    return math.exp(-RATE * TIMES[-1]) * float(np.maximum(average - STRIKE, 0).mean())


def estimates(paths: int, seed: int) -> dict[str, Sequence[float]]:
    plain, sobol = gpugauss.default_rng(seed), gpugauss.Sobol(len(TIMES), seed)
    return {
        "plain": [price(child, paths) for child in plain.spawn(REPEATS)],
        "Sobol": [price(child, paths) for child in sobol.spawn(REPEATS)],
    }


if __name__ == "__main__":
    found = estimates(int(sys.argv[1]) if sys.argv[1:] else 2**14, seed=1)
    errors = {name: np.std(prices, ddof=1) for name, prices in found.items()}
    for name, prices in found.items():
        print(f"{name}: {np.mean(prices):.5f}; one run's error is {errors[name]:.5f}")
    print(f"Sobol's error is {errors['plain'] / errors['Sobol']:.0f} times smaller.")
