"""Price a European call by Monte Carlo. Each thread draws its own normals, and none is stored."""

import math
import statistics
import sys

import cupy
import numpy as np

import gpugauss

SPOT, STRIKE, RATE, VOLATILITY, YEARS, STEPS = 100, 105, 0.03, 0.2, 1, 64

SOURCE = """
extern "C" __global__ void payoffs(gpugauss::Streams streams, float* out, int paths, int steps,
                                   float spot, float strike, float drift, float spread) {
  int path = blockIdx.x * blockDim.x + threadIdx.x;
  if (path >= paths) return;
  auto rng = streams[path];
  float log_return = 0;
  for (int step = 0; step < steps; ++step) log_return += drift + spread * rng.normal();
  out[path] = fmaxf(spot * expf(log_return) - strike, 0.f);
}
"""


def monte_carlo(paths: int, seed: int, volatility: float = VOLATILITY) -> tuple[float, float]:
    """Return the price and its standard error."""
    kernel = cupy.RawKernel(gpugauss.device_source() + SOURCE, "payoffs")
    streams, out = gpugauss.default_rng(seed, device="cuda").streams(), cupy.empty(paths, "float32")
    dt = YEARS / STEPS
    model = np.array(
        [SPOT, STRIKE, (RATE - volatility**2 / 2) * dt, volatility * dt**0.5], "float32"
    )
    kernel((-(-paths // 256),), (256,), (streams, out, np.int32(paths), np.int32(STEPS), *model))
    prices = math.exp(-RATE * YEARS) * out.get().astype("float64")
    return prices.mean(), prices.std() / paths**0.5


def black_scholes() -> float:
    cdf, spread = statistics.NormalDist().cdf, VOLATILITY * YEARS**0.5
    d = (math.log(SPOT / STRIKE) + RATE * YEARS) / spread + spread / 2
    return SPOT * cdf(d) - STRIKE * math.exp(-RATE * YEARS) * cdf(d - spread)


if __name__ == "__main__":
    price, error = monte_carlo(int(sys.argv[1]) if sys.argv[1:] else 10**7, seed=1)
    print(f"Monte Carlo {price:.4f} ± {error:.4f}, Black–Scholes {black_scholes():.4f}")
