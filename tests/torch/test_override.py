"""PyTorch's own samplers, under `override()`."""

import signal
import threading

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.init import trunc_normal_

import gpugauss.torch as gt
from gpugauss.torch._levels import IN_FORCE, OFF
from tests.helpers import python
from tests.torch.helpers import assert_equal, jit, keyed, seeded

ONES = torch.ones(2, 3)


@pytest.mark.parametrize(
    ("call", "mean", "std"),
    [
        (lambda: torch.randn(2, 3), 0, 1),
        (lambda: torch.randn(size=(2, 3), layout=torch.strided, device="cpu", dtype=None), 0, 1),
        (lambda: torch.randn((2, 3), out=torch.empty(0)), 0, 1),
        (lambda: torch.randn_like(ONES.long(), dtype=torch.float32), 0, 1),
        (lambda: torch.normal(1, 2, (2, 3)), 1, 2),
        (lambda: torch.normal(ONES), 1, 1),
        (lambda: torch.normal(3.0, 2 * ONES, out=torch.empty(0)), 3, 2),
        (lambda: torch.normal(mean=torch.ones(2, 1), std=torch.ones(3) / 2), 1, 0.5),
        (lambda: torch.empty(2, 3).normal_(1, std=2), 1, 2),
        (lambda: torch.nn.init.normal_(torch.nn.Parameter(ONES * 0), std=2), 0, 2),
        (lambda: torch.nn.init.kaiming_normal_(torch.empty(2, 3)), 0, (2 / 3) ** 0.5),
        (lambda: torch.distributions.Normal(ONES, 2).rsample(), 1, 2),
        (lambda: torch.distributions.Normal(ONES, 2).sample(), 1, 2),
    ],
)
def test_each_sampler_is_ours(call, mean, std):
    torch.manual_seed(1)
    with gt.override():
        drawn = call().detach()
    torch.testing.assert_close(drawn, mean + std * gt.randn(2, 3, generator=seeded(1)))


def test_errors_and_gradients_are_pytorchs():
    leaf = torch.ones(3, requires_grad=True)
    with gt.override():
        with pytest.raises(RuntimeError, match="leaf Variable"):
            leaf.normal_()
        with pytest.raises(RuntimeError, match="std >= 0"):
            torch.normal(ONES, -ONES)
        (torch.normal(leaf, leaf) + (2 * leaf).normal_()).sum().backward()
    assert leaf.grad.tolist() == [0, 0, 0]


def draw():
    return torch.randn(3, generator=seeded(1))


def uniform():
    torch.manual_seed(1)
    return torch.rand(3)


def test_it_applies_to_all_threads_until_the_last_one_ends():
    theirs, ours, elsewhere = draw(), gt.randn(3, generator=seeded(1)), []
    with pytest.raises(KeyError), gt.override():
        (thread := threading.Thread(target=lambda: elsewhere.append(draw()))).start()
        thread.join()
        with gt.override():
            assert_equal(draw(), ours)
        assert_equal(draw(), ours)
        raise KeyError
    assert_equal(elsewhere[0], ours)
    assert_equal(draw(), theirs)


def test_the_widest_override_counts():
    theirs, ours = uniform(), keyed(1).random(3, "f4")
    with gt.override(samplers="normal"):
        assert_equal(uniform(), theirs)
        with gt.override(), gt.override(samplers="normal"):
            assert_equal(uniform(), ours)
        assert_equal(uniform(), theirs)


def constants(device="cpu"):
    generator, weights = torch.Generator(device).manual_seed(1), torch.ones(9, device=device)
    return [
        torch.randperm(9, generator=generator, device=device),
        torch.nn.init.kaiming_uniform_(torch.empty(3, 3, device=device), generator=generator),
        torch.multinomial(weights, 3, generator=generator),
        torch.poisson(weights, generator),
        torch.randint(99, (9,), generator=generator, device=device),
    ]


def test_other_samplers_with_their_own_generator_stay_pytorchs():
    torch.testing.assert_close(gt.override()(constants)(), constants(), rtol=0, atol=0)


def test_that_holds_on_a_gpu(torch):
    torch.testing.assert_close(gt.override()(constants)("cuda"), constants("cuda"), rtol=0, atol=0)


def test_the_upgrade_step_gives_their_old_values():
    with gt.override(), torch.random.fork_rng(devices=[]):
        torch.manual_seed(1)
        assert_equal(torch.rand(3), keyed(1).random(3, "f4"))


def test_an_interrupt_never_leaves_it_on():
    with gt.override():
        before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for count in range(1000):
            try:
                signal.setitimer(signal.ITIMER_REAL, 1e-4 + count * 1e-7)
                while True:
                    with gt.override():
                        pass
            except KeyboardInterrupt:
                assert IN_FORCE.level() == OFF
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


@pytest.mark.slow
def test_a_spawned_process_has_the_override_of_its_start():
    code = """
        import multiprocessing, torch, gpugauss.torch as gt
        draw = "__import__('torch').manual_seed(0) and __import__('torch').randn(()).item()"
        def elsewhere(method):
            with multiprocessing.get_context(method).Pool(1) as pool:
                return pool.apply(eval, (draw,))
        with gt.override():
            ours = {eval(draw), elsewhere("spawn"), elsewhere("forkserver")}
        print(len(ours), {eval(draw), elsewhere("forkserver")} - ours == {eval(draw)})
    """
    assert python(code) == "1 True"


def test_a_wrapped_function_takes_any_of_its_arguments():
    fill = gt.override()(lambda **given: torch.nn.init._no_grad_trunc_normal_(**given))
    given = {"mean": 0, "std": 1, "a": -1, "b": 1}
    drawn = fill(tensor=torch.empty(9), **given, generator=seeded(1))
    assert_equal(drawn, gt.trunc_normal_(torch.empty(9), **given, generator=seeded(1)))
    with pytest.raises(TypeError, match=r"_no_grad_trunc_normal_\(\) got an unexpected keyword"):
        fill(tensor=drawn, **given, unknown=1)


@pytest.mark.parametrize(
    ("call", "match"),
    [
        (lambda x: gt.normal_(x, std=-1), "^std "),
        (lambda x: gt.normal_(x, mean=1e99), "^mean "),
        (lambda x: gt.add_noise_([x, x], 1e99), "^alpha "),
        (lambda x: gt.trunc_normal_(x, a=1, b=0), r"^a .* b\b"),
        (lambda x: gt.normal_(x[:1].expand(3)), "^the tensor overlaps itself"),
    ],
)
def test_errors_use_pytorchs_words(call, match):
    with pytest.raises(ValueError, match=match):
        call(torch.zeros(3))


def test_as_a_decorator():
    theirs, decorated = draw(), gt.override()(draw)
    assert_equal(decorated(), gt.randn(3, generator=seeded(1)))
    assert_equal(draw(), theirs)
    assert decorated.__name__ == "draw"
    with pytest.raises(TypeError, match="use a with statement"):
        gt.override()(lambda: (yield))
    with pytest.raises(ValueError, match="samplers must be 'all' or 'normal'"):
        gt.override(draw)
    with pytest.raises(TypeError, match="decorate a method"):
        gt.override()(torch.nn.Linear)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")
def test_trunc_normal_works_wherever_pytorchs_does():
    def scaled(x):
        return x * torch.nn.init.trunc_normal_(torch.empty(2))

    x = torch.ones(2)
    with gt.override():
        rows = torch.vmap(scaled, randomness="same")(x)
        assert_equal(rows[0], rows[1])
        assert torch.func.functionalize(scaled)(x).all()
        assert torch.nn.init.trunc_normal_(x, a=1.5, b=1.5).tolist() == [1.5, 1.5]
        assert jit().trace(scaled, x, check_trace=False)(x).all()


def test_normal_draws_in_the_dtype_of_out():
    with gt.override():
        out = torch.normal(torch.zeros(3), 1.0, generator=seeded(1), out=torch.empty(3).cfloat())
    assert_equal(out, gt.randn(3, generator=seeded(1), dtype=torch.cfloat))


@pytest.mark.slow
def test_importing_changes_no_sampler_and_enable_lasts():
    code = """
        import sys, torch
        def tables():
            return torch._C._dispatch_dump("aten::normal_"), torch.nn.init._no_grad_trunc_normal_
        def draws():
            torch.manual_seed(1)
            return torch.cat([torch.randn(3), torch.rand(3), torch.poisson(torch.ones(9))]).tolist()
        before, theirs = tables(), draws()
        import gpugauss.torch as gt
        gt.randn(3)
        assert tables() == before and "torch._dynamo" not in sys.modules
        with gt.override():
            ours = draws()
        assert ours != theirs and draws() == theirs and "torch._dynamo" not in sys.modules
        gt.enable()
        with gt.override():
            pass
        print(draws() == ours)
    """
    assert python(code) == "True"


@pytest.mark.slow
def test_a_missing_private_name_fails_the_import():
    code = """
        import torch
        del torch._C._current_graph_task_id
        try:
            import gpugauss.torch
        except ImportError as error:
            print(error)
    """
    assert "needs torch._C._current_graph_task_id, which PyTorch" in python(code)


def test_normal_alone_gives_the_values_of_release_0_2():
    torch.manual_seed(11)
    with gt.override(samplers="normal"):
        drawn = mixed_program()
    assert drawn == pytest.approx(PINNED, abs=1e-5)


def mixed_program():
    drawn = [torch.randn(2), torch.rand(2), torch.nn.Linear(1, 1).weight[0], torch.randperm(3)]
    drawn += [torch.nn.functional.dropout(ONES[0]), torch.normal(ONES.T, 2.0)[1]]
    drawn += [torch.nn.Embedding(1, 2).weight[0], torch.randn(1, dtype=torch.complex64).imag]
    return torch.cat(drawn).tolist()


# What release 0.2.0 gives for that program under `override()`.
PINNED = [
    *(-0.769389, -0.121929, 0.572123, 0.924839, -0.461324, 2.0, 1.0, 0.0),
    *(2.0, 0.0, 2.0, 1.88126, -0.81744, -1.402216, -0.03799, 0.468779),
]


def test_trunc_normal_is_ours_however_it_was_imported():
    for fill in trunc_normal_, torch.nn.init.trunc_normal_:
        with gt.override(samplers="normal"):
            drawn = fill(torch.nn.Parameter(torch.empty(99)), 0, 0.02, -0.03, 0.03, seeded(1))
            assert fill(torch.empty(3, device="meta")).is_meta
        assert_equal(drawn, gt.trunc_normal_(torch.empty(99), 0, 0.02, -0.03, 0.03, seeded(1)))
    assert not torch.equal(trunc_normal_(torch.empty(99), 0, 0.02, -0.03, 0.03, seeded(1)), drawn)


def test_a_generator_of_another_kind_is_left_to_pytorch():
    class Foreign(torch.Generator):
        def get_state(self):
            raise RuntimeError("not implemented")

    with gt.override():
        drawn = trunc_normal_(torch.empty(9), generator=Foreign().manual_seed(1))
    assert not torch.equal(drawn, gt.trunc_normal_(torch.empty(9), generator=seeded(1)))
    with pytest.raises(TypeError, match="cryptographic"):
        gt.randn(3, generator=Foreign())


def test_a_tangent_does_not_pass_through_a_draw():
    with gt.override():
        _, tangent = torch.func.jvp(lambda x: torch.normal(x, 1.0), (ONES,), (ONES,))
        _, other = torch.func.jvp(lambda x: (2 * x).uniform_(), (ONES,), (ONES,))
    assert not tangent.any() and not other.any()


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize(
    "convert",
    [
        lambda function: jit().script(function),
        lambda function: jit().trace(function, ONES, check_trace=False),
        lambda function: make_fx(function)(ONES),
        lambda function: make_fx(function, pre_dispatch=True)(ONES),
    ],
)
def test_torchscript_and_traced_graphs(convert):
    def noisy(x):
        return x + torch.randn(2, 3)

    with gt.override():
        converted = convert(noisy)
        torch.manual_seed(1)
        drawn = [converted(ONES) for _ in range(4)]
    for call, each in enumerate(drawn):
        assert_equal(each, 1 + keyed(1, call).standard_normal((2, 3), "f4"))


def test_vmap_and_grad():
    def noisy(x):
        return x * torch.randn(3, generator=seeded(1))

    with gt.override():
        different = torch.vmap(noisy, randomness="different")(ONES)
        same = torch.vmap(noisy, randomness="same")(ONES)
        gradient = torch.func.grad(lambda x: noisy(x).sum())(ONES[0])
        with pytest.raises(RuntimeError, match="randomness"):
            torch.vmap(noisy)(ONES)
    assert_equal(different, gt.randn(2, 3, generator=seeded(1)))
    assert_equal(same, different[0].expand(2, 3))
    assert_equal(gradient, different[0])


def test_jagged_tensors_and_subclasses():
    class Marked(torch.Tensor):
        pass

    jagged = torch.nested.nested_tensor([ONES, ONES[:1]], layout=torch.jagged)
    with gt.override():
        torch.manual_seed(1)
        drawn, marked = torch.randn_like(jagged), ONES.clone().as_subclass(Marked).normal_()
    assert_equal(drawn.values(), keyed(1).standard_normal((3, 3), "f4"))
    assert type(marked) is Marked
    assert marked.tolist() == keyed(1, 1).standard_normal((2, 3), "f4").tolist()


def test_inference_mode_autocast_and_a_default_device():
    expected = gt.randn(3, generator=seeded(1))
    for context in torch.inference_mode(), torch.autocast("cpu"), torch.device("meta"):
        with gt.override(), context:
            drawn = torch.randn(3, generator=seeded(1), device="cpu")
            assert sorted(torch.randperm(5, device="cpu").tolist()) == [0, 1, 2, 3, 4]
        assert_equal(drawn, expected)


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
@torch.no_grad()
def test_strides_and_other_operators_are_as_without_it():
    layer = torch.nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    model, x = torch.nn.TransformerEncoder(layer, 1).eval(), torch.randn(2, 3, 8)
    mask = torch.tensor([[False, False, True], [False, False, False]])
    with gt.override():
        within, strides = model(x, src_key_padding_mask=mask), torch.normal(ONES.T, 1.0).stride()
    assert_equal(within, model(x, src_key_padding_mask=mask))
    assert strides == torch.normal(ONES.T, 1.0).stride()


def test_diffusers_randn_tensor():
    utilities = pytest.importorskip("diffusers.utils.torch_utils")
    with gt.override():
        batch = utilities.randn_tensor((2, 4, 8, 8), [seeded(1), seeded(2)], "cpu", torch.float16)
    assert_equal(batch, gt.randn(2, 4, 8, 8, generator=[seeded(1), seeded(2)], dtype=torch.float16))


@torch.no_grad()
def test_an_image_made_in_a_batch_equals_that_seed_alone():
    diffusers = pytest.importorskip("diffusers")
    torch.manual_seed(0)
    blocks = {"down_block_types": ["DownBlock2D"], "up_block_types": ["UpBlock2D"]}
    model = diffusers.UNet2DModel(8, block_out_channels=[8], norm_num_groups=4, **blocks).eval()

    def images(*seeds):
        generators, scheduler = (
            list(map(seeded, seeds)),
            diffusers.EulerAncestralDiscreteScheduler(),
        )
        scheduler.set_timesteps(5)
        x = diffusers.utils.torch_utils.randn_tensor((len(seeds), 3, 8, 8), generators)
        x *= scheduler.init_noise_sigma
        for t in scheduler.timesteps:
            noise = model(scheduler.scale_model_input(x, t), t).sample
            x = scheduler.step(noise, t, x, generator=generators).prev_sample
        return x, generators[-1]

    with gt.override():
        (batch, _), (alone, generator) = images(1, 2, 3), images(3)
    torch.testing.assert_close(batch[2:], alone, atol=1e-3, rtol=1e-4)
    assert (images(3)[0] - alone).abs().max() > 1
    six_keys = seeded(3)
    gt.randn(6, 1, generator=[six_keys] * 6)
    assert_equal(generator.get_state(), six_keys.get_state())
