"""Which generator gives a key, and which key. docs/stream.md defines them."""

import numpy as np
import pytest
import torch

import gpugauss.torch as gt
from gpugauss.torch import _keys
from tests.torch.helpers import assert_equal, assert_near, keyed, seeded, state_after


def draws(seed, count):
    return [torch.as_tensor(keyed(seed, call).standard_normal(3, "f4")) for call in range(count)]


@pytest.mark.parametrize("seed", [7, 2**32 - 1, 2**32 + 7, 2**33 + 7, 2**64 - 1])
def test_every_bit_of_a_seed_counts(seed):
    torch.manual_seed(seed)
    saved = torch.get_rng_state()
    torch.manual_seed(0)
    torch.set_rng_state(saved)
    first, second = draws(seed, 2)
    assert_equal(gt.randn(3), first)
    with gt.override():
        assert_equal(torch.randn(3), second)
    assert_equal(gt.randn(3, generator=seeded(seed)), first)
    assert torch.equal(first, draws(seed % 2**32, 1)[0]) == (seed < 2**32)


@pytest.mark.parametrize("seed", [5, 2**32 + 5])
def test_a_gpus_generator_has_the_keys_of_a_cpus(torch, seed):
    ours, theirs = (_keys.source(torch.Generator(d).manual_seed(seed)) for d in ("cuda", "cpu"))
    assert all(ours() == theirs() for _ in range(4096))
    for number in 4096, 4097:
        words = np.random.SeedSequence([seed, number]).generate_state(4, np.uint64)
        words[2] |= 1
        assert ours() == words.tobytes()


def test_a_device_with_the_cpus_seed_shares_its_keys(torch):
    torch.manual_seed(42)
    drawn = [gt.randn(3, device="cuda").cpu(), gt.randn(3)]
    with gt.override():
        drawn.append(torch.randn(3, device="cuda").cpu())
    assert_near(torch.stack(drawn), torch.stack(draws(42, 3)))
    assert torch.cuda.default_generators[0].get_offset() == 8


def test_a_device_with_its_own_seed_draws_from_its_own_generator(torch):
    for rank in 1, 2:
        torch.manual_seed(42)
        torch.cuda.manual_seed(42 + rank)
        with gt.override():
            drawn = torch.stack([gt.randn(3, device="cuda"), torch.randn(3, device="cuda")])
        assert_near(drawn, torch.stack(draws(42 + rank, 2)))
        assert_equal(torch.get_rng_state(), state_after(42, 2))


def test_all_ranks_shuffle_alike(torch):
    def shuffle(rank):
        torch.manual_seed(42)
        torch.cuda.manual_seed(42 + rank)
        with gt.override():
            torch.nn.functional.dropout(torch.ones(4, device="cuda"))
            return torch.randperm(9).tolist()

    assert shuffle(0) == shuffle(1) == shuffle(2)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("draw", [gt.randn, torch.randn, torch.rand], ids=["ours", "randn", "rand"])
def test_a_default_generator_is_the_same_as_none(torch, device, draw):
    def two(generator):
        torch.manual_seed(0)
        with gt.override():
            return torch.stack([draw(3, device=device, generator=g) for g in (generator, None)])

    torch.cuda.init()
    named = torch.cuda.default_generators[0] if device == "cuda" else torch.default_generator
    assert_equal(two(named), two(None))
