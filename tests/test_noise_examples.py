"""The examples of noise that follows a particle or an image, and the docs' call of torchsde."""

import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from tests.helpers import assert_same, host, ks_accepts

ROOT = Path(__file__).parents[1]


def example(name):
    return SimpleNamespace(**runpy.run_path(ROOT / "examples" / f"{name}.py"))


class NoiseByRow:
    """The usual mistake: a particle gets the noise of whichever row it is in."""

    def __init__(self, noise):
        self.noise, self.shape = noise, noise.shape

    def __getitem__(self, key):
        return self.noise[key[0], : len(key[1])]


def test_particles_keep_their_trajectories(machine):
    langevin = example("langevin_particles")
    noise = langevin.make_noise(1501, 1, machine.device)
    plain = langevin.plain_run(noise)
    assert_same(langevin.disturbed_run(noise), plain)
    assert_same(langevin.plain_run(NoiseByRow(noise)), plain)
    assert (host(langevin.disturbed_run(NoiseByRow(noise))) != host(plain)).mean() > 0.99

    pull = langevin.STIFFNESS * langevin.DT
    variance = 2 * langevin.TEMPERATURE * langevin.DT / (1 - (1 - pull) ** 2)
    assert ks_accepts(plain, stats.norm(0, variance**0.5).cdf)
    assert not ks_accepts(1.2 * plain, stats.norm(0, variance**0.5).cdf)


@pytest.fixture
def diffusion():
    pytest.importorskip("torchsde")  # diffusers' scheduler imports it.
    pytest.importorskip("diffusers")
    return example("diffusion_noise")


@pytest.mark.slow
def test_an_image_depends_on_its_own_seed_and_converges(diffusion):
    batch = diffusion.images([1, 2, 3], 50).numpy()
    assert_same(diffusion.images([2], 50)[0].numpy(), batch[1])
    pixels = stats.norm(0, diffusion.DATA_DEVIATION)
    assert ks_accepts(batch, pixels.cdf) and not ks_accepts(1.1 * batch, pixels.cdf)

    def distance(noise_seeds, steps):
        scheduler = diffusion.Scheduler(use_karras_sigmas=True, noise_sampler_seed=noise_seeds)
        return np.std(diffusion.generate(scheduler, [1, 2, 3], steps).numpy() - finest)

    finest = diffusion.images([1, 2, 3], 400).numpy()
    assert distance([1, 2, 3], 100) < 0.4 * distance([1, 2, 3], 25) < 0.04
    assert distance([4, 5, 6], 100) > 0.5


@pytest.mark.slow
@pytest.mark.parametrize("spacing", ["linspace", "leading", "trailing"])
@pytest.mark.parametrize("karras", [False, True])
def test_the_scheduler_runs_with_stable_diffusions_schedule(diffusion, spacing, karras):
    options = {"beta_schedule": "scaled_linear", "timestep_spacing": spacing}
    theirs = diffusion.DPMSolverSDEScheduler(**options, use_karras_sigmas=karras)
    ours = diffusion.Scheduler.from_config(theirs.config, noise_sampler_seed=[1, 2])
    first = diffusion.generate(ours, [1, 2], 20).numpy()
    assert_same(diffusion.generate(ours, [1, 2], 20).numpy(), first)
    assert first.std() == pytest.approx(diffusion.DATA_DEVIATION, rel=0.15)
    with pytest.raises(ValueError, match="3 images, but 2 seeds"):
        diffusion.generate(ours, [1, 2, 3], 20)


def test_the_docs_solve_stays_in_float32():
    torch, _ = pytest.importorskip("torch"), pytest.importorskip("torchsde")
    page, names = (ROOT / "docs" / "brownian-motion.md").read_text(), {}
    (code,) = re.findall(r"^```py\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    exec(code, names)
    assert names["ys"].dtype == names["y0"].dtype == torch.float32
    exact = torch.exp(0.3 - 0.5**2 / 2 + 0.5 * names["W"](names["ts"][-1]))
    assert (names["y0"].grad / exact - 1).abs().max() < 0.03
