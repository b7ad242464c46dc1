"""Brownian noise for diffusers' SDE scheduler, with one seed for each image.

An image then depends only on its own seed, and converges as the number of steps grows. In a
pipeline, set `pipe.scheduler = Scheduler.from_config(config, noise_sampler_seed=seeds)`.
"""

from typing import Any

import torch
from diffusers import DPMSolverSDEScheduler

import gpugauss

DATA_DEVIATION = 0.5


class NoiseSampler:
    """Replaces diffusers' BrownianTreeNoiseSampler, for a batch of latents like `x`."""

    def __init__(self, x: torch.Tensor, sigma_max: float, seeds: list[int]) -> None:
        if len(seeds) != len(x):
            raise ValueError(f"there are {len(x)} images, but {len(seeds)} seeds")
        batch = gpugauss.BatchGenerator(seeds, device=x.device)
        self.motion = batch.brownian_motion(0, sigma_max, x.shape[1:], dtype=x.dtype)

    def __call__(self, sigma: torch.Tensor, sigma_next: torch.Tensor) -> torch.Tensor:
        return self.motion(sigma, sigma_next) / (sigma_next - sigma).abs().sqrt()


class Scheduler(DPMSolverSDEScheduler):  # type: ignore[misc]
    noise_sampler: NoiseSampler | None

    def step(self, model_output: Any, timestep: Any, sample: Any, **options: Any) -> Any:
        if self.noise_sampler is None:  # `set_timesteps` clears it at the start of each run.
            # Using the largest training sigma keeps the path the same for any number of steps.
            sigma_max = float((1 / self.alphas_cumprod[-1] - 1).sqrt())
            self.noise_sampler = NoiseSampler(sample, sigma_max, self.noise_sampler_seed)
        return super().step(model_output, timestep, sample, **options)


def generate(scheduler: DPMSolverSDEScheduler, seeds: list[int], steps: int) -> torch.Tensor:
    """Sample images of independent normal pixels, using their exact denoiser as the model."""
    scheduler.set_timesteps(steps)
    starts = [torch.randn(4, 32, 32, generator=torch.Generator().manual_seed(s)) for s in seeds]
    x = torch.stack(starts) * scheduler.init_noise_sigma
    for timestep in scheduler.timesteps:
        shrink = scheduler.scale_model_input(torch.ones(()), timestep)  # 1 / sqrt(sigma^2 + 1)
        sigma = (shrink**-2 - 1).sqrt()
        x = scheduler.step(sigma * x / (sigma**2 + DATA_DEVIATION**2), timestep, x).prev_sample
    return x


def images(seeds: list[int], steps: int) -> torch.Tensor:
    return generate(Scheduler(use_karras_sigmas=True, noise_sampler_seed=seeds), seeds, steps)


if __name__ == "__main__":
    batch = images([1, 2, 3], 50)
    print(f"deviation {batch.std():.3f}, of the data {DATA_DEVIATION}")
    print(f"seed 2 alone differs by {(images([2], 50)[0] - batch[1]).std():.3f}")
    print(f"four times the steps differ by {(images([1, 2, 3], 200) - batch).std():.3f}")
