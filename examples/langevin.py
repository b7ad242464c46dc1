"""Langevin dynamics in a harmonic well, as a CUDA graph. Each replay gets fresh noise."""

import sys

import cupy
import numpy as np

import gpugauss
from gpugauss.typing import Array

STIFFNESS, TEMPERATURE, DT, STEPS_PER_GRAPH = 2.0, 1.5, 0.05, 10

SOURCE = """
extern "C" __global__ void drift(float* x, int particles, float pull) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < particles) x[i] -= pull * x[i];
}
"""


def simulate(particles: int, replays: int, seed: int) -> Array:
    """Return the positions, after Euler-Maruyama steps from the origin."""
    drift = cupy.RawKernel(SOURCE, "drift")
    stream = cupy.cuda.Stream(non_blocking=True)
    with stream:
        rng = gpugauss.default_rng(seed, device="cuda", capturable=True)
        x = cupy.zeros(particles, "float32")

        def step() -> None:
            arguments = (x, np.int32(particles), np.float32(STIFFNESS * DT))
            drift((-(-particles // 256),), (256,), arguments)
            rng.normal(x, (2 * TEMPERATURE * DT) ** 0.5, out=x)

        step()  # Compiles the kernels before the capture.
        stream.begin_capture()
        for _ in range(STEPS_PER_GRAPH):
            step()
        graph = stream.end_capture()
        for _ in range(replays):
            graph.launch(stream)
        return np.asarray(x.get())


def stationary_variance() -> float:
    """Return the variance of the discrete chain, which tends to T / k as the step shrinks."""
    return TEMPERATURE / (STIFFNESS * (1 - STIFFNESS * DT / 2))


if __name__ == "__main__":
    variance = simulate(int(sys.argv[1]) if sys.argv[1:] else 10**6, replays=100, seed=1).var()
    print(f"variance {variance:.4f}, theory {stationary_variance():.4f}")
