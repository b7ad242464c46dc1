"""A tracer or forward-mode differentiation cannot see a draw, so the draw raises an error."""

import pytest
import torch
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx

import gpugauss
import gpugauss.torch as gt
from tests.helpers import python, refused
from tests.torch.helpers import jit

TRACERS = {
    "torch.jit.trace": lambda function, x: jit().trace(function, x),
    "make_fx": lambda function, x: make_fx(function)(x),
    "make_fx and": lambda function, x: make_fx(function, pre_dispatch=True)(x),
}
DRAWS = {
    "into a tensor": lambda rng, x: rng.standard_normal(out=torch.empty(3)),
    "into a strided one": lambda rng, x: rng.standard_normal(out=torch.empty(6)[::2]),
    "in place": lambda rng, x: rng.normal(x, 1, out=x),
    "from a parameter": lambda rng, x: torch.from_numpy(rng.normal(x)),
    "a NumPy result": lambda rng, x: torch.from_numpy(rng.standard_normal(3)),
    "a number": lambda rng, x: rng.normal(),
    "a lazy array": lambda rng, x: rng.lazy_normal(size=3)[0],
    "by name": lambda rng, x: gt.randn(3, generator=rng),
}


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize("tracer", TRACERS)
@pytest.mark.parametrize("draw", DRAWS)
def test_a_tracer_would_replay_an_empty_tensor_or_a_constant(tracer, draw):
    rng = gpugauss.default_rng(1, device="cpu")
    with refused(rng, RuntimeError, f"{tracer}.* cannot record"):
        TRACERS[tracer](lambda x: x + DRAWS[draw](rng, x), torch.ones(3))


@pytest.mark.parametrize("draw", DRAWS)
def test_export_and_vmap_would_repeat_a_draw(draw):
    class Noisy(torch.nn.Module):
        def forward(self, x):
            return x + DRAWS[draw](rng, torch.ones(3))

    rng = gpugauss.default_rng(1, device="cpu")
    with refused(rng, (RuntimeError, ValueError), r"export cannot record|it is fake"):
        torch.export.export(Noisy(), (torch.ones(3),))
    with refused(rng, RuntimeError, "each element the same noise"):
        torch.vmap(Noisy(), randomness="different")(torch.ones(2, 3))


@pytest.mark.slow
def test_a_generator_draws_whatever_state_pytorch_is_in():
    code = """
        import importlib, threading, numpy as np, gpugauss
        rng = gpugauss.default_rng(1, device="cpu")
        def draw():
            rng.normal([1, 2]), rng.standard_normal(out=np.empty(4)[::2]), rng.normal()
        draw()
        for name in "torch", "torch._dynamo":
            (thread := threading.Thread(target=importlib.import_module, args=(name,))).start()
            while thread.is_alive():
                draw()
                thread.join(0.01)
        import torch
        del torch._guards.CompileContext, torch._C._is_tracing
        from gpugauss._util import tensors
        tensors._private_query.cache_clear(), tensors._tracer_queries.cache_clear()
        draw()
        print("drawn")
    """
    assert python(code) == "drawn"


@pytest.mark.parametrize(
    ("call", "match"),
    [
        (lambda rng, x: rng.normal(x), "loc is a dual tensor"),
        (lambda rng, x: rng.normal(0, x[0]), "scale is a dual tensor"),
        (lambda rng, x: rng.normal([[0, x[0]], [x[1], 1]]), "loc is a dual tensor"),
        (lambda rng, x: rng.lazy_normal(x), "loc is a dual tensor"),
        (lambda rng, x: rng.multivariate_normal(x, torch.eye(3)), "mean is a dual tensor"),
        (lambda rng, x: rng.brownian_paths(x.cumsum(0)), "times is a dual tensor"),
        (lambda rng, x: rng.standard_normal(out=x), "out is a dual tensor"),
        (lambda rng, x: gt.normal_(torch.empty(2), x[0], generator=rng), "mean is a dual tensor"),
        (lambda rng, x: gt.normal_(x, generator=rng), "leave a dual tensor its old tangent"),
    ],
)
def test_a_tangent_is_never_dropped(call, match):
    rng = gpugauss.default_rng(1, device="cpu")
    with forward_ad.dual_level(), refused(rng, ValueError, match):
        call(rng, forward_ad.make_dual(torch.ones(3), torch.ones(3)))


def test_a_tangent_passes_through_added_noise_and_a_detached_parameter_has_none():
    rng, expected = (gpugauss.default_rng(1, device="cpu") for _ in range(2))
    with forward_ad.dual_level():
        x = forward_ad.make_dual(torch.ones(6), torch.full((6,), 2.0))
        gt.add_noise_([x[:2], x[2::2]], generator=rng)
        assert forward_ad.unpack_dual(x).tangent.tolist() == [2] * 6
        assert x.detach()[[0, 1, 2, 4]].tolist() == expected.normal(1, 1, 4, dtype="f4").tolist()
        assert rng.normal(x.detach()[3]) == expected.normal(1)
