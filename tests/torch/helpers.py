"""The definition of a key, with no code of the package or of PyTorch."""

import numpy as np
import torch

import gpugauss


def keyed(seed, call=0):
    """Return a generator at the start of the stream of a call after `torch.manual_seed(seed)`."""
    halves = np.random.RandomState(seed).randint(2**32, size=8 * (call + 1), dtype=np.uint32)[-8:]
    k0, k1, k2, k3 = (high << 32 | low for high, low in halves.reshape(4, 2).tolist())
    rng = gpugauss.default_rng(device="cpu")
    rng.state |= {"state": hex(k1 << 64 | k0), "increment": hex(k3 << 64 | k2 | 1)}
    return rng


def seeded(seed):
    return torch.Generator().manual_seed(seed)


def assert_equal(actual, expected):
    torch.testing.assert_close(actual, torch.as_tensor(expected), rtol=0, atol=0)
