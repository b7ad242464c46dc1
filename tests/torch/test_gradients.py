"""Right gradients, or an error. For y = x * noise at x = 1, the gradient must equal y."""

import contextlib
import itertools
import threading
import weakref

import pytest
import torch
from torch.utils.checkpoint import checkpoint

import gpugauss
import gpugauss.torch as gt
from gpugauss.torch import _keys, _repeats, _tape
from tests.helpers import python
from tests.torch.helpers import assert_equal, assert_near, seeded, state_after

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::FutureWarning", "ignore:None of the inputs"
)

CONTEXTS = {
    "off": contextlib.nullcontext,
    "normal": lambda: gt.override("normal"),
    "all": gt.override,
}
reentrant_or_not = pytest.mark.parametrize("use_reentrant", [False, True])


def noisy(x):
    return torch.nn.functional.dropout(x * torch.randn_like(x), 0.25) * torch.rand_like(x)


def partly(x):
    x = x * torch.randn(9)
    with gt.override():
        x = noisy(x)
    return x * torch.rand(9)


class Remade(torch.autograd.Function):
    """It keeps a seed in place of its noise."""

    @staticmethod
    def forward(ctx, x):
        return x * torch.randn(9, generator=seeded(5))

    @staticmethod
    def backward(ctx, grad):
        return grad * torch.randn(9, generator=seeded(5))


class Reseeded(torch.autograd.Function):
    """It seeds the default generator again, as transformers' Reformer does."""

    @staticmethod
    def forward(ctx, x):
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(5)
            return noisy(torch.ones_like(x)) * x

    @staticmethod
    def backward(ctx, grad):
        return Reseeded.forward(ctx, grad)


class Reversed(torch.autograd.Function):
    """It restores two saved states in turn, as a reversible network does, or copies of them."""

    @staticmethod
    def forward(ctx, x, keep):
        ctx.states = []
        for _ in range(2):
            ctx.states.append(keep(torch.get_rng_state()))
            x = x * noisy(torch.ones_like(x))
        return x

    @staticmethod
    def backward(ctx, grad):
        with torch.random.fork_rng(devices=[]):
            for state in reversed(ctx.states):
                torch.set_rng_state(state)
                grad = grad * noisy(torch.ones_like(grad))
        return grad, None


def checkpointed(function, use_reentrant):
    return lambda x: checkpoint(function, x, use_reentrant=use_reentrant)


def nested(outer, inner):
    return checkpointed(lambda x: noisy(checkpointed(noisy, inner)(noisy(x))), outer)


MODELS = {
    "remade": Remade.apply,
    "reseeded": Reseeded.apply,
    "reversed": lambda x: Reversed.apply(x, lambda state: state),
    "reversed with copies": lambda x: Reversed.apply(x, torch.clone),
    "a checkpoint that saves no state": lambda x: checkpoint(
        lambda x: Reseeded.forward(None, x), x, use_reentrant=False, preserve_rng_state=False
    ),
    "remade in a checkpoint": checkpointed(lambda x: noisy(Remade.apply(noisy(x))), True),
    **{f"checkpoint {r}": checkpointed(noisy, r) for r in (False, True)},
    **{f"partly {r}": checkpointed(partly, r) for r in (False, True)},
    **{f"nested {a} {b}": nested(a, b) for a, b in itertools.product((False, True), repeat=2)},
}


def forward(model, context=contextlib.nullcontext, seed=0, seeding=torch.manual_seed, on="cpu"):
    seeding(seed)
    x = torch.ones(9, requires_grad=True, device=on)
    with context():
        return x, model(x)


def assert_right(x, y):
    y.sum().backward()
    torch.testing.assert_close(x.grad, y.detach())


@pytest.fixture(autouse=True)
def installed():
    with gt.override():
        pass


@pytest.mark.parametrize("name", MODELS)
def test_one_seed_in_turn_with_backward_anywhere(name):
    for during_forward, during_backward in itertools.product(CONTEXTS.values(), repeat=2):
        x, y = forward(MODELS[name], during_forward)
        before = torch.get_rng_state()
        with during_backward():
            assert_right(x, y)
        assert_equal(torch.get_rng_state(), before)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("seeds", [(0, 0, 0), (1, 2, 3)])
def test_forward_passes_that_interleave(name, seeds):
    for contexts in itertools.permutations(CONTEXTS.values()):
        passes = [forward(MODELS[name], *pair) for pair in zip(contexts, seeds, strict=True)]
        with torch.no_grad():
            forward(MODELS[name], contexts[1])
        for place in 1, 0, 2:
            assert_right(*passes[place])


@reentrant_or_not
def test_one_backward_through_passes_with_and_without(use_reentrant):
    passes = [forward(checkpointed(noisy, use_reentrant), c) for c in CONTEXTS.values()]
    sum(y.sum() for _, y in passes).backward()
    for x, y in passes:
        torch.testing.assert_close(x.grad, y.detach())


@reentrant_or_not
@pytest.mark.parametrize("order", [("off", "all"), ("all", "off")])
def test_one_seed_twice_within_a_function(use_reentrant, order):
    def twice(x):
        for name in order:
            torch.manual_seed(3)
            with CONTEXTS[name]():
                x = x * torch.randn(9)
        return x

    assert_right(*forward(checkpointed(twice, use_reentrant)))


def in_thread(function):
    results = []
    (thread := threading.Thread(target=lambda: results.append(function()))).start()
    thread.join()
    return results[0]


@reentrant_or_not
def test_a_forward_pass_in_another_thread(use_reentrant):
    model = checkpointed(noisy, use_reentrant)
    with gt.override():
        first, second = in_thread(lambda: forward(model)), in_thread(lambda: forward(model, seed=1))
    assert_right(*first)
    forward(model, seed=1)
    assert_right(*second)


@reentrant_or_not
def test_another_thread_that_switches_the_override_within_a_checkpoint(use_reentrant):
    stack, switches = contextlib.ExitStack(), [gt.override()]

    def switched(x):
        x = noisy(x)
        in_thread(lambda: switches and stack.enter_context(switches.pop()))
        return noisy(x)

    with stack:
        pair = forward(checkpointed(switched, use_reentrant))
    with pytest.raises(RuntimeError, match="began or ended in the middle"):
        assert_right(*pair)


def test_a_function_that_keeps_seeds_and_is_only_partly_overridden():
    class Partly(Remade):
        @staticmethod
        def forward(ctx, x):
            torch.randn(1)
            with gt.override():
                return Remade.forward(ctx, x)

    with pytest.raises(RuntimeError, match="began or ended in the middle"):
        assert_right(*forward(Partly.apply))


@reentrant_or_not
def test_a_state_that_the_forward_pass_uses_as_a_seed(use_reentrant):
    state = torch.get_rng_state()  # It is saved with no override.

    def restored(x):
        torch.set_rng_state(state)
        return noisy(x)

    assert_right(*forward(checkpointed(restored, use_reentrant), gt.override))


@pytest.mark.slow
def test_passes_from_before_the_first_override():
    code = """
        import warnings
        warnings.filterwarnings("ignore", "None of the inputs have requires_grad")
        import torch, torch.utils.checkpoint
        ones = torch.ones(9, requires_grad=True)
        dropped = torch.utils.checkpoint.checkpoint(
            torch.nn.functional.dropout, ones, use_reentrant=False
        )  # This is even before the import.
        from tests.torch.test_gradients import *
        early = [forward(MODELS[name]) for name in MODELS if "partly" not in name for _ in "ab"]
        first = forward(checkpointed(partly, False), seed=9)
        late = [forward(model, gt.override) for model in MODELS.values()]
        for pair in early[::2] + late:
            assert_right(*pair)
        with gt.override():
            for pair in [*early[1::2], first, (ones, dropped)]:
                assert_right(*pair)
        print("right")
    """
    assert python(code) == "right"


@pytest.fixture
def short_memory(monkeypatch):
    monkeypatch.setattr(_tape, "CAPACITY", 8)
    monkeypatch.setattr(_repeats._thread, "tape", _tape.Tape())


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("context", CONTEXTS.values())
def test_any_number_of_draws_may_come_before_backward(short_memory, name, context):
    x, y = forward(MODELS[name], context)
    for seed in range(100):
        with CONTEXTS["all" if seed % 2 else "off"]():
            torch.randn(1, generator=seeded(seed))
    with gt.override("normal"):
        assert_right(x, y)


def test_only_a_saved_state_keeps_draws_in_memory(short_memory):
    state = torch.get_rng_state()
    for _ in range(100):
        gt.randn(1, generator=seeded(1))
    page = _repeats._marks[state].bookmark.page
    assert len(page) == 16
    page, state = weakref.ref(page), None
    assert page() is None


GENERATORS = {
    "ours": lambda d: (lambda x, g: gt.randn_like(x, generator=g), torch.Generator(d)),
    "normal_": lambda d: (lambda x, g: x.new_empty(9).normal_(generator=g), torch.Generator(d)),
    "uniform_": lambda d: (lambda x, g: x.new_empty(9).uniform_(generator=g), torch.Generator(d)),
    "a list": lambda d: (lambda x, g: gt.randn_like(x, generator=g), [*map(seeded, range(9))]),
    "a Generator": lambda d: (
        lambda x, g: gt.randn_like(x, generator=g),
        gpugauss.default_rng(1, device=d),
    ),
    "a batch": lambda d: (
        lambda x, g: gt.randn_like(x, generator=g),
        gpugauss.BatchGenerator(range(9), device=d),
    ),
    "seeded inside": lambda d: (
        lambda x, g: (
            torch.randn(9, device=d, generator=g.manual_seed(1))
            * torch.rand(9, device=d, generator=g)
        ),
        torch.Generator(d),
    ),
}


def assert_a_checkpoint_changes_nothing(name, use_reentrant, device):
    """The second step shows that the recomputation has not moved the generator."""

    def gradients(wrap):
        draw, generator = GENERATORS[name](device)
        model = wrap(lambda x: wrap(lambda x: x * draw(x, generator))(x) * draw(x, generator))
        for _ in range(2):
            x, y = forward(model, gt.override, on=device)
            y.sum().backward()
            yield x.grad

    expected = list(gradients(lambda function: function))
    torch.testing.assert_close(list(gradients(lambda f: checkpointed(f, use_reentrant))), expected)


@reentrant_or_not
@pytest.mark.parametrize("name", GENERATORS)
def test_a_generator_in_a_checkpoint(name, use_reentrant):
    assert_a_checkpoint_changes_nothing(name, use_reentrant, "cpu")


@reentrant_or_not
@pytest.mark.parametrize("name", GENERATORS)
def test_a_generator_in_a_gpus_checkpoint(torch, name, use_reentrant):
    assert_a_checkpoint_changes_nothing(name, use_reentrant, "cuda")


def test_a_generator_that_a_checkpoint_cannot_repeat(cuda, torch, short_memory):
    def model(generator, count):
        def function(x):
            for _ in range(count):
                x = x * gt.randn_like(x, generator=generator)
            return x

        return checkpointed(function, False)

    with pytest.raises(RuntimeError, match="cannot repeat the draws of a capturable generator"):
        assert_right(*forward(model(cuda.rng(1, capturable=True), 1), on="cuda"))
    with pytest.raises(RuntimeError, match="too many draws"):
        assert_right(*forward(model(seeded(1), 20), on="cuda"))


def test_a_checkpoint_that_outlasts_the_memory_of_its_draws(short_memory):
    def long(x):
        for _ in range(100):
            x = x * (1 + torch.rand(9) / 100)
        return x

    assert_right(*forward(checkpointed(long, False), gt.override))


def test_a_long_run_that_draws_in_backward_never_raises(short_memory):
    for step in range(100):
        x, y = forward(noisy, gt.override, seed=step)
        torch.rand(1)
        x.register_hook(lambda _: torch.randn(9, generator=seeded(1000 + step)))  # noqa: B023
        y.sum().backward()
        assert_equal(x.grad, torch.randn(9, generator=seeded(1000 + step)))


def test_a_function_under_torch_func():
    class Functional(torch.autograd.Function):
        forward = staticmethod(lambda x: Remade.forward(None, x))
        setup_context = staticmethod(lambda *_: None)
        backward = staticmethod(Remade.backward)

    for during_forward, during_backward in itertools.product(CONTEXTS.values(), repeat=2):
        with during_forward():
            y, pull_back = torch.func.vjp(Functional.apply, torch.ones(9))
        with during_backward():
            assert_equal(pull_back(torch.ones(9))[0], y)


def test_a_selective_checkpoint_that_saves_a_samplers_result():
    def function(x):
        return x * torch.randn(9, generator=generator) * gt.randn(9, generator=generator)

    def contexts():
        saved = [torch.ops.aten.randn.generator]
        return torch.utils.checkpoint.create_selective_checkpoint_contexts(saved)

    def model(x):
        return checkpoint(function, x, use_reentrant=False, context_fn=contexts)

    generator = seeded(1)
    assert_right(*forward(model, gt.override))


def test_many_passes_with_one_seed():
    passes = [forward(MODELS["remade"], context) for context in 10 * list(CONTEXTS.values())]
    for pair in passes:
        assert_right(*pair)


def test_a_new_draw_in_a_functions_backward_follows_the_override_then():
    class NoisyGradient(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x.clone())
        backward = staticmethod(lambda ctx, grad: grad * torch.randn(9))

    x, y = forward(checkpointed(NoisyGradient.apply, True))
    with gt.override():
        y.sum().backward()
    assert_equal(x.grad, gt.randn(9, generator=seeded(0)))


def test_a_new_draw_in_backward_follows_the_override_then():
    def gradient(context):
        torch.manual_seed(0)
        x = torch.ones(3, requires_grad=True)
        x.register_hook(lambda _: torch.randn(3))
        with context():
            (2 * x).sum().backward()
        return x.grad

    drawn = [gradient(context) for context in 2 * (gt.override, contextlib.nullcontext)]
    expected = [gt.randn(3, generator=seeded(0)), torch.randn(3, generator=seeded(0))]
    torch.testing.assert_close(drawn, 2 * expected)


@reentrant_or_not
def test_a_backward_pass_that_failed_leaves_nothing_behind(use_reentrant):
    model = checkpointed(noisy, use_reentrant)
    x, y = forward(model, gt.override)
    x.register_hook(lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError) as kept:
        y.sum().backward()
    assert kept.tb and _repeats._thread.repeat is None
    assert_right(*forward(model))


def test_a_composable_checkpoint():
    from torch.distributed._composable import checkpoint as composable

    class Noisy(torch.nn.Module):
        def forward(self, x):
            return noisy(x)

    assert_right(*forward(composable(Noisy()), gt.override))


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["eager", "aot_eager", "inductor"])
def test_a_checkpoint_of_a_compiled_block(backend):
    torch.compiler.reset()
    for use_reentrant in False, True:
        model = checkpointed(torch.compile(noisy, backend=backend, fullgraph=True), use_reentrant)
        ours, theirs = forward(model, gt.override), forward(model)
        torch.testing.assert_close(ours[1], forward(noisy, gt.override, seed=0)[1])
        assert_right(*ours)
        with gt.override():
            assert_right(*theirs)


def test_the_adjoint_of_a_stochastic_differential_equation():
    torchsde = pytest.importorskip("torchsde")

    class Geometric(torch.nn.Module):
        noise_type, sde_type = "diagonal", "stratonovich"

        def f(self, t, y):
            return 0 * y

        def g(self, t, y):
            return y

    def solution(x):
        noise = torchsde.BrownianInterval(0.0, 1.0, (9, 1), entropy=1, cache_size=2)
        options = {"bm": noise, "dt": 1 / 64, "method": "reversible_heun"}
        return torchsde.sdeint_adjoint(Geometric(), x[:, None], [0.0, 1.0], **options)[-1, :, 0]

    passes = [forward(solution, context) for context in (gt.override, contextlib.nullcontext)]
    assert not torch.allclose(passes[0][1], passes[1][1])
    for x, y in passes:
        y.sum().backward()
        torch.testing.assert_close(x.grad, y.detach(), rtol=1e-3, atol=1e-3)


# On CUDA, a draw's key comes from the CPU's generator, and is remembered by the device's position.


def raced(x):
    """Another thread draws on the CPU, at a moment that differs between forward and backward."""
    if torch._C._current_graph_task_id() != -1:
        in_thread(_keys.from_cpu)
    return x


@reentrant_or_not
@pytest.mark.parametrize("draw", [noisy, lambda x: x * gt.randn_like(x) * gt.randn_like(x)])
def test_a_gpus_checkpoint_while_another_thread_draws(torch, use_reentrant, draw):
    inner = checkpointed(lambda x: draw(raced(x)), use_reentrant)
    model = checkpointed(lambda x: draw(inner(draw(raced(x)))), use_reentrant)
    for earlier_keys in range(3):  # The same positions get other keys each time.

        def seeding(seed, count=earlier_keys):
            torch.manual_seed(seed)
            for _ in range(count):
                _keys.from_cpu()

        assert_right(*forward(model, gt.override, seeding=seeding, on="cuda"))


@reentrant_or_not
def test_a_checkpoint_that_draws_on_both_devices(torch, use_reentrant):
    model = checkpointed(lambda x: noisy(noisy(noisy(x).cpu()).cuda()), use_reentrant)
    passes = []
    for earlier_keys, context in enumerate([gt.override, gt.override, contextlib.nullcontext]):
        torch.manual_seed(0)
        torch.set_rng_state(state_after(0, earlier_keys))
        passes.append(forward(model, context, seeding=lambda _: None, on="cuda"))
    for pair in passes[:2]:
        assert_right(*pair)


def test_a_gpus_key_outlasts_later_draws(torch, short_memory):
    def model(x):
        y = checkpoint(lambda x: x * gt.randn_like(x), x, use_reentrant=False)
        for _ in range(30):
            gt.randn_like(x)
        return y

    def own_seed(seed):
        torch.manual_seed(seed)
        torch.cuda.manual_seed(1)

    assert_right(*forward(model, on="cuda"))
    assert_right(*forward(model, seeding=own_seed, on="cuda"))


def test_a_gpus_new_draw_in_backward_takes_a_new_key(torch):
    for count in 3, 1, 2:
        torch.manual_seed(0)
        torch.set_rng_state(state_after(0, count))
        x = torch.ones(3, requires_grad=True, device="cuda")
        x.register_hook(gt.randn_like)
        loss = sum((x * gt.randn_like(x)).sum() for _ in range(count))
        expected = gt.randn(3, generator=torch.default_generator.clone_state())
        loss.backward()
        assert_near(x.grad, expected)
