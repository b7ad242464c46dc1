"""A checkpoint never changes a gradient, in random programs that reuse three seeds."""

import contextlib
import random

import pytest
import torch
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

import gpugauss.torch as gt
from gpugauss.torch import _repeats

pytestmark = pytest.mark.filterwarnings("ignore:None of the inputs")

CONTEXTS = [contextlib.nullcontext, lambda: gt.override("normal"), gt.override]


def forked(x, generator):
    with torch.random.fork_rng(devices=[x.device] if x.is_cuda else []):
        return x * torch.rand_like(x)


STEPS = [
    lambda x, _: x + functional.dropout(x, 0.3),
    lambda x, _: x * (1 + torch.randn_like(x) / 2),
    lambda x, _: x * (1 + gt.randn_like(x) / 2),
    lambda x, _: x * (0.5 + torch.rand(8).to(x.device)),
    lambda x, generator: x * (1 + gt.randn_like(x, generator=generator) / 2),
    lambda x, _: x.sin(),
    forked,
]


def block(choices, depth):
    """Return a random function of a tensor, a generator, and whether to use its checkpoints."""
    kind = choices.choice(["step", "several", "override", "checkpoint"] if depth else ["step"])
    if kind == "step":
        step = choices.choice(STEPS)
        return lambda x, generator, _: step(x, generator)
    parts = [block(choices, depth - 1) for _ in range(choices.randint(1, 3))]
    context = choices.choice(CONTEXTS) if kind == "override" else contextlib.nullcontext
    is_reentrant = choices.random() < 0.5

    def body(x, generator, uses_checkpoints):
        with context():
            for part in parts:
                x = part(x, generator, uses_checkpoints)
        return x

    def run(x, generator, uses_checkpoints):
        if kind == "checkpoint" and uses_checkpoints:
            return checkpoint(body, x, generator, True, use_reentrant=is_reentrant)
        return body(x, generator, uses_checkpoints)

    return run


def gradients(number, device, uses_checkpoints):
    """Run a program: some forward passes with hooks, and then their backward passes."""
    choices, passes = random.Random(number), []
    generator = torch.Generator().manual_seed(1)
    for _ in range(choices.randint(1, 3)):
        torch.manual_seed(choices.randrange(3))
        if choices.random() < 0.3:
            torch.cuda.manual_seed(7)
        torch.rand(choices.randrange(3))
        y = x = torch.ones(8, device=device, requires_grad=True)
        with choices.choice(CONTEXTS)():
            for _ in range(3):
                y = block(choices, 3)(y, generator, uses_checkpoints)
                if choices.random() < 0.3:
                    y.register_hook(lambda grad: grad + torch.randn_like(grad))
        passes.append((x, y))
    choices.shuffle(passes)
    for _, y in passes:
        with choices.choice(CONTEXTS)():
            y.sum().backward()
    return torch.stack([x.grad for x, _ in passes]).cpu()


def changed(numbers, device):
    pairs = ((n, [gradients(n, device, uses) for uses in (False, True)]) for n in numbers)
    return [number for number, pair in pairs if not torch.allclose(*pair, rtol=1e-4, atol=1e-5)]


def test_on_the_cpu():
    assert changed(range(200), "cpu") == []


@pytest.mark.slow
def test_on_a_gpu(torch):
    assert changed(range(100), "cuda") == []


def test_the_programs_notice_states_that_carry_nothing(monkeypatch):
    monkeypatch.setattr(_repeats, "_current", lambda: None)
    assert len(changed(range(30), "cpu")) > 10
