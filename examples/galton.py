"""A Galton board: each bit of a raw word sends the ball left or right."""

import sys

import cupy
import numpy as np
from scipy import stats

import gpugauss
from gpugauss.typing import Array

ROWS = 20

SOURCE = """
extern "C" __global__ void drop(gpugauss::Streams streams, unsigned* bins, int balls, int rows) {
  int ball = blockIdx.x * blockDim.x + threadIdx.x;
  if (ball >= balls) return;
  unsigned long long bits = streams[ball].raw();
  int bin = 0;
  for (int row = 0; row < rows; ++row) bin += bits >> row & 1;
  atomicAdd(bins + bin, 1u);
}
"""


def drop(balls: int, seed: int) -> Array:
    """Return how many balls land in each bin."""
    kernel = cupy.RawKernel(gpugauss.device_source() + SOURCE, "drop")
    streams, bins = (
        gpugauss.default_rng(seed, device="cuda").streams(),
        cupy.zeros(ROWS + 1, "uint32"),
    )
    kernel((-(-balls // 256),), (256,), (streams, bins, np.int32(balls), np.int32(ROWS)))
    return np.asarray(bins.get())


if __name__ == "__main__":
    counts = drop(int(sys.argv[1]) if sys.argv[1:] else 10**7, seed=1)
    expected = stats.binom(ROWS, 0.5).pmf(np.arange(ROWS + 1)) * counts.sum()
    print(f"{'balls':>9} {'binomial':>9}")
    for count, mean in zip(counts, expected, strict=True):
        print(f"{count:9} {mean:9.0f} {'#' * round(50 * count / counts.max())}")
