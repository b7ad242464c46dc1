"""Under torch.compile and torch.export, and as operators."""

import numpy as np
import pytest
import torch
from torch.utils.checkpoint import checkpoint

import gpugauss
import gpugauss.torch as gt
from tests.torch.helpers import seeded

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


def assert_equals_eager(function, requires_grad=True, backend="aot_eager", **options):
    torch.compiler.reset()
    results = []
    for run in function, torch.compile(function, backend=backend, **options):
        torch.manual_seed(0)
        x = torch.ones(4, 3, requires_grad=requires_grad)
        first, second = run(x), run(x)
        if requires_grad:
            (first + 2 * second).sum().backward()
        results.append([first, second, x, x.grad, torch.get_rng_state()])
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)
    return results[0]


def twins(x):
    gt.randn(2)  # It is unused, and takes a key all the same.
    a, b, c = gt.randn(4, 3), gt.randn(4, 3), gt.randn_like(x.T)
    return (x @ c).tanh() @ b * a


def in_place(x):
    y, z = x * 2, gt.trunc_normal_(torch.empty_like(x), std=0.5)
    gt.add_noise_([y, z], -0.5)
    return y * y + z + gt.normal_(torch.empty(3), 1, 2)


def checkpointed(x):
    def block(x):
        return (x * gt.randn_like(x)).sin() * gt.randn(4, 3)

    return gt.randn(4, 3) * checkpoint(block, x, use_reentrant=False) * gt.randn(4, 3)


def overridden(x):
    with gt.override():
        y = x * torch.randn(4, 3) + torch.randn_like(x)
        return y + torch.normal(x, 2.0) + torch.empty(3).normal_()


@pytest.mark.parametrize("function", [twins, in_place, checkpointed, overridden])
@pytest.mark.parametrize("dynamic", [False, True])
def test_one_graph_equals_eager(function, dynamic):
    first, second, *_ = assert_equals_eager(function, fullgraph=True, dynamic=dynamic)
    assert (first != second).all()


def test_inductor():
    def everything(x):
        return twins(x) + in_place(x) + checkpointed(x)

    assert_equals_eager(everything, backend="inductor", fullgraph=True)


def test_an_input_is_changed():
    assert_equals_eager(lambda x: gt.add_noise_(x, 0.5) * 2, requires_grad=False, fullgraph=True)


def test_a_given_generator_breaks_the_graph():
    def function(x):
        ours = gpugauss.default_rng(1, device="cpu")
        return x * gt.randn(4, 3, generator=seeded(1)) + gt.normal_(torch.empty(3), generator=ours)

    assert_equals_eager(function)


def test_the_core_api_breaks_the_graph(machine):
    def drawing(rng, batch):
        def function(x):
            y = rng.normal(x, 1, out=torch.empty_like(x)) + rng.normal() + rng.spawn(1)[0].random()
            y = y + rng.multivariate_normal([0, 0, 0], np.eye(3), out=torch.empty(4, 3))
            y = y + rng.standard_normal(5).tolist()[2] + rng.lazy_normal(size=4).read().tolist()[2]
            return y + batch.standard_normal(out=torch.empty(4, 3)) + rng.random_raw() % 5

        return function

    torch.compiler.reset()
    eager, compiled = (
        drawing(machine.rng(1), gpugauss.BatchGenerator(range(4), device=machine.device))
        for _ in "ec"
    )
    compiled, x = torch.compile(compiled, backend="eager"), torch.ones(4, 3)
    for _ in range(12):
        torch.testing.assert_close(compiled(x), eager(x))


def test_an_exported_program_draws_anew():
    class Noisy(torch.nn.Module):
        def forward(self, x):
            return x + gt.randn_like(x)

    x, exported = torch.ones(5), torch.export.export(Noisy(), (torch.ones(5),)).module()
    torch.manual_seed(0)
    results = exported(x), exported(x)
    torch.manual_seed(0)
    torch.testing.assert_close(results, (Noisy()(x), Noisy()(x)))
    with pytest.raises(RuntimeError, match=r"jit\.trace cannot record"):
        torch.jit.trace(Noisy(), x)


KEY, CPU = torch.arange(4), torch.device("cpu")


@pytest.mark.parametrize(
    ("name", "arguments", "keywords"),
    [
        ("key", (), {}),
        ("recomputable_key", (0,), {"device": CPU}),
        ("randn", (KEY, [2, 3], torch.bfloat16, CPU), {}),
        ("normal_", (torch.zeros(3, 2).T, KEY, 1.0, 2.0), {}),
        ("trunc_normal_", (torch.zeros(5), KEY, 0.0, 1.0, -2.0, 2.0), {}),
        ("add_noise_", ([torch.zeros(5), torch.ones(2)], KEY, -0.5), {}),
    ],
)
def test_opcheck(name, arguments, keywords):
    operator = getattr(torch.ops.gpugauss, name).default
    assert set(torch.library.opcheck(operator, arguments, keywords).values()) == {"SUCCESS"}
    assert torch.Tag.cudagraph_unsafe in operator.tags
