"""What the tests share. `keyed` defines a key with no code of gpugauss.torch or of PyTorch."""

import numpy as np
import pytest
import torch

import gpugauss
import gpugauss.torch as gt


def keyed(seed, call=0):
    """Return a generator at the start of the stream of a call after `torch.manual_seed(seed)`."""
    twister = np.random.RandomState(seed % 2**32)
    halves = twister.randint(2**32, size=8 * (call + 1), dtype=np.uint32)[-8:]
    words = np.array([high << 32 | low for high, low in halves.reshape(4, 2).tolist()], np.uint64)
    if seed >> 32:
        words ^= np.random.SeedSequence(seed >> 32).generate_state(4, np.uint64)
    k0, k1, k2, k3 = words.tolist()
    rng = gpugauss.default_rng(device="cpu")
    rng.state |= {"state": hex(k1 << 64 | k0), "increment": hex(k3 << 64 | k2 | 1)}
    return rng


def jit():
    """Return torch.jit, or skip the rest of the test: PyTorch 2.16 cannot script or trace."""
    return torch.jit if hasattr(torch.jit, "trace") else pytest.skip("needs torch.jit.trace")


def seeded(seed):
    return torch.Generator().manual_seed(seed)


def assert_equal(actual, expected):
    torch.testing.assert_close(actual, torch.as_tensor(expected), rtol=0, atol=0)


def assert_near(actual, expected):
    """Compare draws from different devices, which agree up to rounding."""
    torch.testing.assert_close(actual.cpu(), torch.as_tensor(expected).cpu(), rtol=0, atol=2e-5)


def state_after(seed, keys):
    """Return the state of a CPU generator that has given so many keys, and nothing else."""
    generator = seeded(seed)
    for _ in range(keys):
        gt.randn(0, generator=generator)
    return generator.get_state()
