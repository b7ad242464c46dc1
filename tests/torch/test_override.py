"""PyTorch's own samplers, under `override()`."""

import threading

import pytest
import torch
from torch.utils.checkpoint import checkpoint

import gpugauss.torch as gt
from tests.torch.helpers import assert_equal, seeded

ONES = torch.ones(2, 3)


@pytest.mark.parametrize(
    ("call", "mean", "std"),
    [
        (lambda: torch.randn(2, 3), 0, 1),
        (lambda: torch.randn(size=(2, 3), layout=torch.strided, device="cpu", dtype=None), 0, 1),
        (lambda: torch.randn((2, 3), out=torch.empty(0)), 0, 1),
        (lambda: torch.randn_like(ONES.long(), dtype=torch.float32), 0, 1),
        (lambda: torch.normal(1, 2, (2, 3)), 1, 2),
        (lambda: torch.normal(ONES), 1, 1),
        (lambda: torch.normal(3.0, 2 * ONES, out=torch.empty(0)), 3, 2),
        (lambda: torch.normal(mean=torch.ones(2, 1), std=torch.ones(3) / 2), 1, 0.5),
        (lambda: torch.empty(2, 3).normal_(1, std=2), 1, 2),
        (lambda: torch.nn.init.normal_(torch.nn.Parameter(ONES * 0), std=2), 0, 2),
        (lambda: torch.nn.init.kaiming_normal_(torch.empty(2, 3)), 0, (2 / 3) ** 0.5),
        (lambda: torch.distributions.Normal(ONES, 2).rsample(), 1, 2),
        (lambda: torch.distributions.Normal(ONES, 2).sample(), 1, 2),
    ],
)
def test_each_sampler_is_ours(call, mean, std):
    torch.manual_seed(1)
    with gt.override():
        drawn = call().detach()
    torch.testing.assert_close(drawn, mean + std * gt.randn(2, 3, generator=seeded(1)))


def test_errors_and_gradients_are_pytorchs():
    leaf = torch.ones(3, requires_grad=True)
    with gt.override():
        with pytest.raises(RuntimeError, match="leaf Variable"):
            leaf.normal_()
        with pytest.raises(RuntimeError, match="std >= 0"):
            torch.normal(ONES, -ONES)
        (torch.normal(leaf, leaf) + (2 * leaf).normal_()).sum().backward()
    assert leaf.grad.tolist() == [0, 0, 0]


def test_it_is_per_thread_and_leaves_nothing_behind():
    def draw():
        return torch.randn(3, generator=seeded(1))

    theirs, elsewhere = draw(), []
    with pytest.raises(KeyError), gt.override():
        (thread := threading.Thread(target=lambda: elsewhere.append(draw()))).start()
        thread.join()
        with gt.override():
            assert_equal(draw(), gt.randn(3, generator=seeded(1)))
        assert_equal(draw(), gt.randn(3, generator=seeded(1)))
        raise KeyError
    assert_equal(elsewhere[0], theirs)
    assert_equal(draw(), theirs)


@pytest.mark.parametrize("use_reentrant", [False, True])
@pytest.mark.parametrize("backward_is_inside", [False, True])
def test_a_checkpoint_recomputes_our_noise(use_reentrant, backward_is_inside):
    def inner(x):
        return x * torch.randn_like(x)

    def outer(x):
        return checkpoint(inner, x, use_reentrant=use_reentrant) * torch.randn(5)

    x = torch.ones(5, requires_grad=True)
    with gt.override():
        y = checkpoint(outer, x, use_reentrant=use_reentrant)
        if backward_is_inside:
            y.sum().backward()
    if not backward_is_inside:
        y.sum().backward()
    torch.testing.assert_close(x.grad, y.detach())


def test_diffusers_randn_tensor():
    utilities = pytest.importorskip("diffusers.utils.torch_utils")
    with gt.override():
        batch = utilities.randn_tensor((2, 4, 8, 8), [seeded(1), seeded(2)], "cpu", torch.float16)
    assert_equal(batch, gt.randn(2, 4, 8, 8, generator=[seeded(1), seeded(2)], dtype=torch.float16))


@torch.no_grad()
def test_an_image_made_in_a_batch_equals_that_seed_alone():
    diffusers = pytest.importorskip("diffusers")
    torch.manual_seed(0)
    blocks = {"down_block_types": ["DownBlock2D"], "up_block_types": ["UpBlock2D"]}
    model = diffusers.UNet2DModel(8, block_out_channels=[8], norm_num_groups=4, **blocks).eval()

    def images(*seeds):
        generators, scheduler = (
            list(map(seeded, seeds)),
            diffusers.EulerAncestralDiscreteScheduler(),
        )
        scheduler.set_timesteps(5)
        x = diffusers.utils.torch_utils.randn_tensor((len(seeds), 3, 8, 8), generators)
        x *= scheduler.init_noise_sigma
        for t in scheduler.timesteps:
            noise = model(scheduler.scale_model_input(x, t), t).sample
            x = scheduler.step(noise, t, x, generator=generators).prev_sample
        return x, generators[-1]

    with gt.override():
        (batch, _), (alone, generator) = images(1, 2, 3), images(3)
    torch.testing.assert_close(batch[2:], alone, atol=1e-3, rtol=1e-4)
    assert (images(3)[0] - alone).abs().max() > 1
    six_keys = seeded(3)
    gt.randn(6, 1, generator=[six_keys] * 6)
    assert_equal(generator.get_state(), six_keys.get_state())
