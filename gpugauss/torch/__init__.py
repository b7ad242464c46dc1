"""PyTorch's normal samplers, with the same values on every device.

With no `generator`, each call takes a key from PyTorch's default CPU generator. So `manual_seed`,
`fork_rng`, checkpointing and a DataLoader's workers treat these as they treat PyTorch's own.

>>> import torch, gpugauss.torch as gt
>>> _ = torch.manual_seed(0)
>>> gt.randn(2, 3).shape
torch.Size([2, 3])
"""

from gpugauss.torch._functions import add_noise_, normal_, randn, randn_like, trunc_normal_
from gpugauss.torch._override import override

__all__ = ["add_noise_", "normal_", "override", "randn", "randn_like", "trunc_normal_"]
