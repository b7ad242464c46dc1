"""Replacements for PyTorch's samplers that give the same values on every device, to rounding.

Call the functions here directly, or use `override` to replace PyTorch's own samplers in code that
you did not write. Importing this module changes none of PyTorch's values.

Unless you pass a `generator`, each call is seeded from PyTorch's default generators. So
`torch.manual_seed`, `fork_rng`, checkpointing and a DataLoader's workers work as they usually do.

The generator is not cryptographic. Do not use this noise for differential privacy.

Examples
--------
>>> import torch, gpugauss.torch as gt
>>> _ = torch.manual_seed(0)
>>> gt.randn(2, 3)
tensor([[ 0.8328, -0.1237,  0.0740],
        [ 0.2178, -0.2782, -0.4648]])
"""

from gpugauss.torch._functions import (
    add_noise,
    add_noise_,
    normal_,
    randn,
    randn_like,
    trunc_normal_,
)
from gpugauss.torch._override import enable, override

__all__ = [
    "add_noise",
    "add_noise_",
    "enable",
    "normal_",
    "override",
    "randn",
    "randn_like",
    "trunc_normal_",
]
