"""Price a European call under Heston's stochastic volatility model, on the CPU with Numba.

Each path draws from its own stream, so the price does not depend on the number of threads.
"""

import cmath
import math
import sys
from typing import Any

import numba
import numpy as np
from scipy import integrate

import gpugauss
import gpugauss.numba
from gpugauss.typing import Array

SPOT, STRIKE, RATE, YEARS, STEPS = 100.0, 110.0, 0.03, 1.0, 128
# The variance starts at its mean, reverts to it, and is negatively correlated with the price.
VARIANCE, REVERSION, VOLATILITY, CORRELATION = 0.04, 3.0, 0.4, -0.7


@numba.njit(parallel=True)
def payoffs(streams: Any, correlation: float, out: Array) -> None:
    dt, apart = YEARS / STEPS, math.sqrt(1 - correlation**2)
    for path in numba.prange(len(out)):
        rng = streams[path]
        log_price, variance = math.log(SPOT), VARIANCE
        for _ in range(STEPS):  # Euler steps, in which a variance below zero counts as zero
            z, other = rng.standard_normal(), rng.standard_normal()
            now = max(variance, 0.0)
            shock = math.sqrt(now * dt)
            log_price += (RATE - now / 2) * dt + shock * z
            variance += REVERSION * (VARIANCE - now) * dt
            variance += VOLATILITY * shock * (correlation * z + apart * other)
        out[path] = math.exp(-RATE * YEARS) * max(math.exp(log_price) - STRIKE, 0.0)


def monte_carlo(paths: int, seed: int, correlation: float = CORRELATION) -> tuple[float, float]:
    """Return the price and its standard error."""
    out = np.empty(paths)
    payoffs(gpugauss.default_rng(seed, device="cpu").streams(), correlation, out)
    return float(out.mean()), float(out.std() / math.sqrt(paths))


def closed_form() -> float:
    """Return the price by Lewis's integral over the characteristic function of the log return."""
    moneyness = math.log(SPOT / STRIKE) + RATE * YEARS

    def integrand(u: float) -> float:
        weight = u * u + 0.25
        pull = REVERSION - CORRELATION * VOLATILITY * (0.5 + 1j * u)
        root = cmath.sqrt(pull**2 + VOLATILITY**2 * weight)
        ratio, decay = (pull - root) / (pull + root), cmath.exp(-root * YEARS)
        of_start = (pull - root) * (1 - decay) / (1 - ratio * decay)
        of_mean = (pull - root) * YEARS - 2 * cmath.log((1 - ratio * decay) / (1 - ratio))
        exponent = VARIANCE * (of_start + REVERSION * of_mean) / VOLATILITY**2
        return cmath.exp(1j * u * moneyness + exponent).real / weight

    integral = integrate.quad(integrand, 0, math.inf)[0]
    return SPOT - math.sqrt(SPOT * STRIKE) * math.exp(-RATE * YEARS / 2) * integral / math.pi


if __name__ == "__main__":
    price, error = monte_carlo(int(sys.argv[1]) if sys.argv[1:] else 10**6, seed=1)
    print(f"Monte Carlo {price:.4f} ± {error:.4f}, closed form {closed_form():.4f}")
