"""One seed gives a whole model the same weights and the same losses on every device."""

import pytest
import torch
from torch.nn import functional

import gpugauss.torch as gt
from gpugauss.torch import _keys, _originals
from tests.torch.helpers import state_after

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::DeprecationWarning")]


def language_model(config):
    transformers = pytest.importorskip("transformers")
    # A GPU's fused attention would draw its own dropout.
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager")

    def loss():
        tokens = torch.randint(64, (4, 12))[torch.randperm(4)]
        return model(tokens, labels=tokens).loss

    return model, loss


def gpt2():
    sizes = {"vocab_size": 64, "n_positions": 16, "n_embd": 16, "n_layer": 2, "n_head": 2}
    return language_model(pytest.importorskip("transformers").GPT2Config(**sizes))


def llama():
    sizes = {"vocab_size": 64, "hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2}
    options = {"num_attention_heads": 2, "attention_dropout": 0.1}
    return language_model(pytest.importorskip("transformers").LlamaConfig(**sizes, **options))


def unet():
    diffusers = pytest.importorskip("diffusers")
    blocks = {"down_block_types": ["DownBlock2D"], "up_block_types": ["UpBlock2D"]}
    model = diffusers.UNet2DModel(
        8, block_out_channels=[8], norm_num_groups=4, dropout=0.1, **blocks
    )
    scheduler = diffusers.DDPMScheduler()

    def loss():
        images = torch.rand(2, 3, 8, 8, device="cpu").to(model.device)  # as from a DataLoader
        noise, times = torch.randn_like(images), torch.randint(1000, (2,))
        predicted = model(scheduler.add_noise(images, noise, times), times).sample
        return functional.mse_loss(predicted, noise)

    return model, loss


each_model = pytest.mark.parametrize("build", [gpt2, llama, unet])


def train(build, device="cpu", seed=0, samplers="all"):
    """Return the first weights, and the losses of five steps."""
    torch.manual_seed(seed)
    with gt.override(samplers), torch.device(device):
        model, loss = build()
        weights = {name: x.detach().cpu().clone() for name, x in model.named_parameters()}
        optimiser, losses = torch.optim.SGD(model.train().parameters(), lr=0.1), []
        for _ in range(5):
            optimiser.zero_grad()
            (value := loss()).backward()
            optimiser.step()
            losses.append(value.item())
    return weights, torch.tensor(losses)


@each_model
@pytest.mark.parametrize("samplers", ["all", "normal"])
def test_no_draw_reaches_pytorchs_samplers(build, samplers, monkeypatch):
    """Any that did would move the generator by more than our keys."""
    taken, take = [], _keys.from_cpu

    def counted(generator=None):
        taken.append(generator)
        return take(generator)

    monkeypatch.setattr(_keys, "from_cpu", counted)
    monkeypatch.delattr(_originals, "draw")
    train(build, samplers=samplers)
    only_keys = torch.equal(torch.get_rng_state(), state_after(0, taken.count(None)))
    assert only_keys == (samplers == "all")


@each_model
def test_a_gpu_trains_as_the_cpu_does(torch, build, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    expected, (weights, losses) = train(build), train(build, "cuda")
    assert torch.cuda.default_generators[0].get_offset() > 4 * 20
    torch.testing.assert_close(weights, expected[0], atol=2e-5, rtol=0)
    torch.testing.assert_close(losses, expected[1], atol=0, rtol=1e-3)
    assert (train(build, "cuda", seed=1)[1] != losses).all()
