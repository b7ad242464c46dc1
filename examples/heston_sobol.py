"""Price the call option of heston.py with Sobol paths, made on a GPU if there is one.

The price and its variance are driven by two correlated motions. Both come from one call with `cov`,
so that each scenario uses one point of the sequence. Independent scramblings give the error.
"""

import math
import sys

import heston
import numpy as np
from heston import RATE, REVERSION, SPOT, STEPS, STRIKE, VARIANCE, VOLATILITY, YEARS
from scipy import stats

import gpugauss

TIMES = np.linspace(0, YEARS, STEPS + 1)
REPEATS = 16


def price(sobol: gpugauss.Sobol, paths: int, correlation: float) -> float:
    cov = [[1, correlation], [correlation, 1]]
    w = sobol.brownian_paths(TIMES, cov=cov, method="eigh", out=np.empty((paths, 2, len(TIMES))))
    log_price, variance, dt = np.full(paths, math.log(SPOT)), np.full(paths, VARIANCE), TIMES[1]
    # Euler steps, in which a variance below zero counts as zero
    for dw_price, dw_variance in np.diff(w).T:
        now = np.maximum(variance, 0)
        log_price += (RATE - now / 2) * dt + np.sqrt(now) * dw_price
        variance += REVERSION * (VARIANCE - now) * dt + VOLATILITY * np.sqrt(now) * dw_variance
    return math.exp(-RATE * YEARS) * float(np.maximum(np.exp(log_price) - STRIKE, 0).mean())


def monte_carlo(
    paths: int, seed: int, correlation: float = heston.CORRELATION
) -> tuple[float, float]:
    """Return the price and its standard error, which leaves out the bias of the Euler steps."""
    sobol = gpugauss.Sobol(2 * STEPS, seed)  # Time 0 needs no Sobol dimension.
    prices = [price(child, paths, correlation) for child in sobol.spawn(REPEATS)]
    return float(np.mean(prices)), float(stats.sem(prices))


if __name__ == "__main__":
    estimate, error = monte_carlo(int(sys.argv[1]) if sys.argv[1:] else 2**14, seed=1)
    print(f"Sobol paths {estimate:.4f} ± {error:.4f}, closed form {heston.closed_form():.4f}")
