"""Under torch.compile and torch.export, and as operators."""

import concurrent.futures
import contextlib
import gc
import itertools

import numpy as np
import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.checkpoint import checkpoint

import gpugauss
import gpugauss.torch as gt
from gpugauss.torch._levels import IN_FORCE
from tests.helpers import python
from tests.torch import calls
from tests.torch.helpers import jit, keyed, seeded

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
        jit().trace(Noisy(), x)


def every_sampler(x, left_out):
    return [call(x) for name, call in calls.ALL.items() if not name.startswith(left_out)]


def results(function, *arguments):
    torch.manual_seed(0)
    return function(*arguments), torch.get_rng_state()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("backend", "dynamic"), [("aot_eager", False), ("aot_eager", True), ("inductor", False)]
)
def test_every_overridden_sampler_equals_eager(backend, dynamic):
    torch.compiler.reset()
    # torch.compile itself breaks the graph at these.
    left_out = ("random_", "binomial", "gamma", "dirichlet") if dynamic else "random_"
    compiled = torch.compile(every_sampler, backend=backend, dynamic=dynamic, fullgraph=True)
    with gt.override():
        given = calls.weights(6, 7), left_out
        torch.testing.assert_close(results(compiled, *given), results(every_sampler, *given))


def dropped(x):
    torch.randn(2)  # It is unused, and takes a key all the same.
    return torch.nn.functional.dropout(x * torch.randn_like(x) + torch.randn_like(x), 0.3)


@pytest.mark.slow
def test_a_compiled_function_follows_the_override_with_warm_caches():
    x = torch.ones(4, 3)
    for _ in range(2):
        torch.compiler.reset()
        compiled = torch.compile(dropped, fullgraph=True)
        theirs = results(compiled, x)
        for _ in range(2):
            with gt.override():
                torch.testing.assert_close(results(compiled, x), ours := results(dropped, x))
                with concurrent.futures.ThreadPoolExecutor() as pool:
                    torch.testing.assert_close(pool.submit(results, compiled, x).result(), ours)
            torch.testing.assert_close(results(compiled, x), theirs)
        assert not torch.equal(theirs[0], ours[0])


@pytest.mark.slow
def test_code_that_was_compiled_before_the_first_override():
    code = """
        import logging
        logging.disable(logging.WARNING)  # A CUDA build of PyTorch warns if there is no card.
        from tests.torch.test_compile import *
        compiled, x = torch.compile(dropped, fullgraph=True), torch.ones(4, 3)
        compiled(x)
        with gt.override():
            print(torch.allclose(results(compiled, x)[0], results(dropped, x)[0]))
    """
    assert python(code) == "True"


def broken(x):
    with gt.override():
        y = x * torch.randn(4, 3)
        torch._dynamo.graph_break()
        y = y + torch.rand(4, 3, generator=seeded(1))
        return y * torch.nn.init.trunc_normal_(torch.empty(3))


def with_a_generator(x, generator=torch.Generator()):  # noqa: B008
    with gt.override():
        return x * torch.randn(4, 3, generator=generator.manual_seed(1)) * torch.rand(3)


def in_a_checkpoint(x):
    return checkpoint(gt.override()(dropped), x, use_reentrant=False) * gt.randn(3)


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
@pytest.mark.parametrize("function", [broken, with_a_generator, overridden])
def test_an_override_within_a_compiled_function(function, backend):
    assert_equals_eager(function, backend=backend)


def test_an_override_within_a_compiled_checkpoint():
    assert_equals_eager(in_a_checkpoint, fullgraph=True)


def test_a_sampler_that_breaks_the_graph():
    with gt.override():
        assert_equals_eager(lambda x: x.long().random_(1000) + torch.rand(3), requires_grad=False)


def test_an_override_around_a_compiled_checkpoint_and_initialiser():
    def function(x):
        y = dropped(checkpoint(dropped, dropped(x), use_reentrant=False))
        return y * torch.nn.init.trunc_normal_(torch.empty(3))

    with gt.override():
        assert_equals_eager(function)


def test_an_error_within_a_graph_ends_its_override():
    @gt.override()
    def failing(x):
        return torch.bernoulli(x)

    with pytest.raises(RuntimeError, match="p to be in"):
        torch.compile(failing, backend="eager", fullgraph=True)(torch.full((3,), 2.0))
    gc.collect()
    assert IN_FORCE.level() == 0


def views(x):
    y, z, w = x * 1, x * 2, x * 3
    gt.add_noise_(y[2:], 2.0)
    gt.normal_(z[1:, 1:])
    gt.add_noise_([w, w, w[1:]], 0.5)
    return y * y + z * z + w * w + gt.add_noise(x, 0.1, out=torch.empty_like(x))


@pytest.mark.slow
@pytest.mark.parametrize("requires_grad", [False, True])
@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_views_and_repeated_tensors(backend, requires_grad):
    assert_equals_eager(views, requires_grad, backend, fullgraph=True)


def test_a_repeated_input():
    def function(x):
        return gt.add_noise_([x, x], 0.5)[0] * 2

    assert_equals_eager(function, requires_grad=False, fullgraph=True)


@pytest.mark.parametrize("budget", [0.0, 0.1, 0.5])
@pytest.mark.parametrize("draw", [gt.randn_like, gt.override()(lambda x: torch.rand_like(x))])
def test_a_budget_for_activation_memory(budget, draw):
    def function(x):
        for _ in range(3):
            x = (x * draw(x)).sin() @ x.T @ x
        return x

    with torch._functorch.config.patch(activation_memory_budget=budget):
        assert_equals_eager(function, fullgraph=True)


def test_a_function_with_its_own_backward():
    class Scaled(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(noise := gt.randn_like(x))
            return x * noise

        @staticmethod
        def backward(ctx, grad):
            return grad * ctx.saved_tensors[0]

    assert_equals_eager(lambda x: Scaled.apply(x), fullgraph=True)


@pytest.mark.parametrize("draw", [gt.randn_like, torch.rand_like])
def test_a_draw_in_a_branch(draw):
    def branching(x):
        return torch.cond(x.sum() > 0, lambda x: draw(x) - draw(x), lambda x: x * 2, (x,))

    with gt.override():
        first, second, *_ = assert_equals_eager(branching, requires_grad=False, fullgraph=True)
    assert first.all() and (first != second).all()


class Wrapped(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_override(strict):
    x = torch.ones(4, 3)
    program = torch.export.export(Wrapped(overridden), (x,), strict=strict)
    for each in program, program.run_decompositions():
        torch.testing.assert_close(results(each.module(), x), results(overridden, x))


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_sampler_follows_the_override_that_it_runs_under(strict):
    def function(x):
        return x + torch.randn_like(x)

    x = torch.ones(4, 3)
    with gt.override():
        program = torch.export.export(Wrapped(function), (x,), strict=strict)
        modules = program.module(), program.run_decompositions().module()
    for module, context in itertools.product(modules, (gt.override, contextlib.nullcontext)):
        with context():
            torch.testing.assert_close(results(module, x), results(function, x))


def test_an_exported_override_with_a_generator_is_not_dropped():
    function = gt.override()(lambda x: x + torch.randn(3, generator=generator))
    generator = seeded(1)
    # PyTorch 2.11 cannot export a generator at all.
    with pytest.raises(RuntimeError, match=r"overridden sampler with a generator|_C\.Generator"):
        torch.export.export(Wrapped(function), (torch.ones(3),)).run_decompositions()


def test_vmap_of_an_exported_program_is_refused():
    exported = torch.export.export(Wrapped(lambda x: x + gt.randn(3)), (torch.ones(3),)).module()
    with pytest.raises(RuntimeError, match="the same noise"):
        torch.vmap(exported, randomness="different")(torch.ones(2, 3))


@pytest.mark.parametrize("pre_dispatch", [False, True])
def test_make_fx_records_the_draws(pre_dispatch):
    x = torch.ones(4, 3)
    for function in twins, in_place:
        graph = make_fx(function, pre_dispatch=pre_dispatch)(x)
        torch.testing.assert_close(results(graph, x), results(function, x))


def test_inductor_sees_each_draw_on_its_tensors_device():
    """It goes by an operator's first tensor, and declares its streams at the first CUDA node."""
    with FakeTensorMode():
        graph = make_fx(lambda: gt.add_noise_(gt.randn(3, device="cuda")))()
    ours = [node for node in graph.graph.nodes if "gpugauss" in str(node.target)]
    assert len(ours) == 4
    assert all(node.all_input_nodes[0].meta["val"].is_cuda for node in ours)


def test_the_operators_in_programs_of_release_0_2():
    key = torch.ops.gpugauss.recomputable_key
    torch.manual_seed(0)
    for call, taken in enumerate([torch.ops.gpugauss.key(), key(7, device=torch.device("cpu"))]):
        drawn = torch.ops.gpugauss.randn(taken, [5], torch.float32, torch.device("cpu"))
        assert drawn.tolist() == keyed(0, call).standard_normal(5, "f4").tolist()


KEY, PLACE = torch.arange(4), torch.empty(0)


@pytest.mark.parametrize(
    ("name", "arguments", "keywords"),
    [
        ("key", (PLACE,), {}),
        ("draw", (PLACE, KEY, "normal", [2, 3], torch.bfloat16, [], [0.0, 1.0]), {}),
        ("draw", (PLACE, KEY, "multinomial", [2], torch.int64, [torch.ones(5)], [True]), {}),
        ("normal_", (torch.zeros(3, 2).T, KEY, 1.0, 2.0), {}),
        ("trunc_normal_", (torch.zeros(5), KEY, 0.0, 1.0, -2.0, 2.0), {}),
        ("add_noise_", ([torch.zeros(5), torch.ones(2)], KEY, -0.5), {}),
    ],
)
def test_opcheck(name, arguments, keywords):
    operator = getattr(torch.ops.gpugauss, name).default
    assert set(torch.library.opcheck(operator, arguments, keywords).values()) == {"SUCCESS"}
    assert torch.Tag.cudagraph_unsafe in operator.tags
