"""A call of each of PyTorch's samplers. It takes a matrix of numbers in (0, 1), on any device."""

import torch
from torch.nn import functional


def weights(*shape):
    return torch.linspace(0.05, 0.95, torch.Size(shape).numel()).view(shape)


NORMAL = {
    "randn_like": torch.randn_like,
    "normal_": lambda x: x.clone().normal_(1, 2),
    "normal, tensor mean": lambda x: torch.normal(x, 2.0),
    "normal, tensor std": lambda x: torch.normal(3.0, x),
    "normal, two tensors": lambda x: torch.normal(x, x),
}
OTHERS = {
    "rand_like": torch.rand_like,
    "uniform_": lambda x: x.clone().uniform_(-2, 3),
    "uniform_, bfloat16": lambda x: x.bfloat16().uniform_(),
    "uniform_, transposed": lambda x: x.clone().t().uniform_(),
    "randint_like": lambda x: torch.randint_like(x, 1000),
    "randint_like, low": lambda x: torch.randint_like(x, -5, 5, dtype=torch.int32),
    "random_": lambda x: x.long().random_(),
    "random_, to": lambda x: x.long().random_(7),
    "random_, wide": lambda x: x.long().random_(-5, 3 * 2**61),
    "random_, all": lambda x: x.long().random_(-(2**63), None),
    "bernoulli": torch.bernoulli,
    "bernoulli, p": lambda x: torch.bernoulli(x, 0.3),
    "bernoulli_": lambda x: x.clone().bernoulli_(0.3),
    "bernoulli_, bool": lambda x: x.bool().bernoulli_(),
    "bernoulli_, tensor": lambda x: x.long().bernoulli_(x),
    "dropout": lambda x: functional.dropout(x, 0.4),
    "dropout, in place": lambda x: functional.dropout(x.clone(), 0.4, inplace=True),
    "native_dropout": lambda x: torch.native_dropout(x, 0.4, True)[0],
    "multinomial": lambda x: torch.multinomial(x, 1),
    "multinomial, several": lambda x: torch.multinomial(x, 3),
    "multinomial, replacement": lambda x: torch.multinomial(x, 20, True),
    "exponential_": lambda x: x.clone().exponential_(3),
    "log_normal_": lambda x: x.clone().log_normal_(0.5, 0.25),
    "rrelu": lambda x: functional.rrelu(x - 0.5, training=True),
}
# Their values are PyTorch's, and so differ between devices.
ONE_KEY = {
    "poisson": lambda x: torch.poisson(9 * x),
    "binomial": lambda x: torch.binomial(torch.full_like(x, 50), x),
    "gamma": lambda x: torch._standard_gamma(x),
    "dirichlet": lambda x: torch._sample_dirichlet(x),
    "cauchy_": lambda x: x.clone().cauchy_(),
    "geometric_": lambda x: x.clone().geometric_(0.1),
}
# These take only the shape and the device from the matrix.
FACTORIES = {
    "randn": lambda x: torch.randn(x.shape, device=x.device),
    "normal, size": lambda x: torch.normal(1.0, 2.0, x.shape, device=x.device),
    "rand": lambda x: torch.rand(x.shape, device=x.device, dtype=torch.float64),
    "rand, out": lambda x: torch.rand(x.shape, out=torch.empty_like(x)),
    "randint": lambda x: torch.randint(100 * len(x), x.shape, device=x.device),
    "randint, low": lambda x: torch.randint(-9, 9, x.shape, device=x.device),
    "randperm": lambda x: torch.randperm(x.numel(), device=x.device),
    "randperm, int32": lambda x: torch.randperm(x.numel(), device=x.device, dtype=torch.int32),
    "bernoulli, out": lambda x: torch.bernoulli(x, out=torch.empty_like(x)),
    "dropout2d": lambda x: functional.dropout2d(x[..., None, None], 0.4),
    "alpha_dropout": lambda x: functional.alpha_dropout(x, 0.4, training=True),
    "gumbel_softmax": functional.gumbel_softmax,
    "attention": lambda x: functional.scaled_dot_product_attention(x, x, x, dropout_p=0.4),
}
ALL = NORMAL | OTHERS | ONE_KEY | FACTORIES
