"""Draw normals by three general-purpose methods, and compare their speed with Box-Muller.

Each thread makes one sample. The two Markov chains run long enough to be independent of their
starting point.
"""

import sys
import time
from collections.abc import Callable

import cupy
import numpy as np
from scipy import stats

import gpugauss

CORRELATION, REPEATS = 0.8, 5

SOURCE = f"""
using gpugauss::Rng;

__device__ float box_muller(Rng& rng, float& y) {{ return rng.normal(); }}

// |x| is proposed from an exponential, and accepted with probability exp(-(|x| - 1)^2 / 2).
__device__ float acceptance_rejection(Rng& rng, float& y) {{
  while (true) {{
    float x = -log(1 - rng.uniform());
    if (rng.uniform() < exp(-(x - 1) * (x - 1) / 2)) return rng.raw() & 1 ? x : -x;
  }}
}}

__device__ float metropolis_hastings(Rng& rng, float& y) {{
  float x = 0;
  for (int step = 0; step < 100; ++step) {{
    float proposal = x + 6 * (rng.uniform() - .5f);
    if (rng.uniform() < exp((x * x - proposal * proposal) / 2)) x = proposal;
  }}
  return x;
}}

// A bivariate normal: each coordinate is drawn in turn, given the other.
__device__ float gibbs(Rng& rng, float& y) {{
  float x, rho = {CORRELATION}, spread = sqrt(1 - rho * rho);
  for (int sweep = 0; sweep < 30; ++sweep) {{
    x = rho * y + spread * rng.normal();
    y = rho * x + spread * rng.normal();
  }}
  return x;
}}

extern "C" __global__ void sample(gpugauss::Streams streams, float* out, int count) {{
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= count) return;
  Rng rng = streams[i];
  float y = 0;
  out[i] = METHOD(rng, y);
  out[count + i] = y;
}}
"""
METHODS = ("box_muller", "acceptance_rejection", "metropolis_hastings", "gibbs")


def sampler(method: str, count: int, seed: int) -> Callable[[], cupy.ndarray]:
    """Return a function that draws an array with rows x and y. Only Gibbs sampling sets y."""
    kernel = cupy.RawKernel(gpugauss.device_source() + SOURCE.replace("METHOD", method), "sample")
    rng, out = gpugauss.default_rng(seed, device="cuda"), cupy.empty((2, count), "float32")

    def draw() -> cupy.ndarray:
        kernel((-(-count // 256),), (256,), (rng.streams(), out, np.int32(count)))
        return out

    return draw


def main(count: int = 1 << 24) -> None:
    for method in METHODS:
        draw = sampler(method, count, seed=1)
        p_value = stats.kstest(draw()[0, : 10**6].get(), "norm").pvalue
        start = time.perf_counter()
        for _ in range(REPEATS):
            draw()
        cupy.cuda.runtime.deviceSynchronize()
        seconds = (time.perf_counter() - start) / REPEATS
        print(f"{method:22} KS p = {p_value:.3f} {count / seconds / 1e6:10,.0f} million a second")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
