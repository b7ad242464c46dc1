"""Price Margrabe's option to exchange one asset for another, with Sobol paths.

It uses a GPU if there is one. Both assets come from one call with `cov`, so that each scenario uses
one point of the sequence. The price is estimated 32 times with independent scramblings, and the
spread of those estimates gives its error.
"""

import math
import sys

import numpy as np
from scipy import stats

import gpugauss

SPOTS, VOLATILITIES = np.array([100.0, 95.0]), np.array([0.3, 0.2])
CORRELATION, RATE = 0.5, 0.05
TIMES = np.linspace(0, 1, 13)  # This payoff needs only the last time; a barrier would use all.
REPEATS = 32


def price(sobol: gpugauss.Sobol, paths: int, correlation: float) -> float:
    cov = np.outer(VOLATILITIES, VOLATILITIES) * [[1, correlation], [correlation, 1]]
    w = sobol.brownian_paths(TIMES, cov=cov, method="eigh", out=np.empty((paths, 2, len(TIMES))))
    drifts = RATE - VOLATILITIES**2 / 2
    prices = SPOTS[:, None] * np.exp(drifts[:, None] * TIMES + w)
    payoffs = np.maximum(prices[:, 0, -1] - prices[:, 1, -1], 0)
    return math.exp(-RATE * TIMES[-1]) * float(payoffs.mean())


def monte_carlo(paths: int, seed: int, correlation: float = CORRELATION) -> tuple[float, float]:
    """Return the price and its standard error."""
    sobol = gpugauss.Sobol(2 * (len(TIMES) - 1), seed)  # Time 0 needs no Sobol dimension.
    prices = [price(child, paths, correlation) for child in sobol.spawn(REPEATS)]
    return float(np.mean(prices)), float(stats.sem(prices))


def closed_form() -> float:
    """Return Margrabe's price, which depends only on the volatility of the assets' ratio."""
    variance = (VOLATILITIES**2).sum() - 2 * CORRELATION * VOLATILITIES.prod()
    deviation = math.sqrt(variance * TIMES[-1])
    d1 = math.log(SPOTS[0] / SPOTS[1]) / deviation + deviation / 2
    return float(SPOTS[0] * stats.norm.cdf(d1) - SPOTS[1] * stats.norm.cdf(d1 - deviation))


if __name__ == "__main__":
    estimate, error = monte_carlo(int(sys.argv[1]) if sys.argv[1:] else 2**14, seed=1)
    print(f"Sobol paths {estimate:.4f} ± {error:.4f}, closed form {closed_form():.4f}")
