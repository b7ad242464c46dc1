"""PyTorch's samplers, with the same values on every device.

With no `generator`, each call takes a key from PyTorch's default generators. So `manual_seed`,
`fork_rng`, checkpointing and a DataLoader's workers treat these as they treat PyTorch's own.
Importing this module changes nothing in PyTorch; `override` and `enable` do.

>>> import torch, gpugauss.torch as gt
>>> _ = torch.manual_seed(0)
>>> gt.randn(2, 3).shape
torch.Size([2, 3])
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
