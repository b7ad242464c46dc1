"""On PyTorch's own sample inputs, the override changes values and nothing else."""

import contextlib
import warnings

import pytest
import torch
from torch.autograd import forward_ad

import gpugauss.torch as gt
from tests.torch import calls

pytest.importorskip("expecttest", reason="PyTorch's sample inputs need expecttest")
pytestmark = pytest.mark.slow

OPERATORS = """bernoulli cauchy exponential geometric log_normal multinomial normal rand_like
randint randint_like randn randn_like uniform nn.functional.alpha_dropout nn.functional.dropout
nn.functional.dropout2d nn.functional.dropout3d nn.functional.feature_alpha_dropout
nn.functional.rrelu""".split()  # noqa: SIM905
DTYPES = torch.float32, torch.float64, torch.bfloat16, torch.complex64, torch.int64


@pytest.fixture(scope="module")
def op_db():
    """Importing it seeds the generators, and stops later tests from setting PyTorch's flags."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.backends, "disable_global_flags", lambda: None)
        from torch.testing._internal.common_methods_invocations import op_db
    return op_db


def outcome(call, context):
    """Return all that a call shows, except its values."""
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()  # The software GPU may still owe an earlier call's warning.
    with warnings.catch_warnings(record=True, action="always") as caught, context():
        try:
            results = call()
        except (RuntimeError, TypeError, ValueError) as error:
            return next(k for k in (RuntimeError, TypeError, ValueError) if isinstance(error, k))
    described = [
        (x.shape, x.dtype, x.device, x.requires_grad, x.numel() > 1 and x.stride())
        for x in (results if isinstance(results, tuple) else [results])
    ]
    return described, any("was resized" in str(each.message) for each in caught)


def differences(named_calls):
    found = {
        n: [outcome(c, k) for k in (contextlib.nullcontext, gt.override)] for n, c in named_calls
    }
    assert found
    return {name: pair for name, pair in found.items() if pair[0] != pair[1]}


def variants(op, sample, device):
    def call(function, first=sample.input, **options):
        def run():
            given = first.clone() if isinstance(first, torch.Tensor) else first
            outs = {name: make() for name, make in options.items()}
            return function(given, *sample.args, **sample.kwargs, **outs)

        return run

    yield "plain", call(op)
    if isinstance(sample.input, torch.Tensor) and sample.input.ndim > 1:
        yield "column-major", call(op, sample.input.mT.contiguous().mT)
    if op.inplace_variant and isinstance(sample.input, torch.Tensor):
        yield "in place", call(op.inplace_variant)
    if op.supports_out and not isinstance(plain := outcome(call(op), contextlib.nullcontext), type):
        dtype = plain[0][0][1]
        # With one number and one tensor, PyTorch's own `normal` fails to resize `out`.
        kinds = {isinstance(x, torch.Tensor) for x in (sample.input, *sample.args)}
        for n in () if op.name == "normal" and len(kinds) == 2 else (0, 7):
            yield f"out {n}", call(op, out=lambda n=n: torch.empty(n, dtype=dtype, device=device))


def sample_differences(op_db, name, device):
    return differences(
        (f"{op.variant_test_name} {dtype} {number} {variant}", call)
        for op in op_db
        if op.name == name
        for dtype in DTYPES
        if op.supports_dtype(dtype, device)
        for number, sample in enumerate(op.sample_inputs(device, dtype))
        for variant, call in variants(op, sample, device)
    )


@pytest.mark.parametrize("name", OPERATORS)
def test_pytorchs_samples_on_the_cpu(cuda, op_db, name):
    """Some of them put their result on a GPU."""
    assert sample_differences(op_db, name, "cpu") == {}


@pytest.mark.parametrize("name", OPERATORS)
def test_pytorchs_samples_on_a_gpu(torch, op_db, name):
    assert sample_differences(op_db, name, "cuda") == {}


def dual(x, name):
    with forward_ad.dual_level():
        made = forward_ad.make_dual(x.clone(), torch.ones_like(x))
        tangent = forward_ad.unpack_dual(getattr(made, name)()).tangent
    assert not tangent.any()
    return tangent


def other_calls(device):
    """Yield calls of the samplers that have no sample inputs, and cases that those leave out."""
    x = calls.weights(2, 3, 4, 5).to(device)
    layouts = {"last": x.to(memory_format=torch.channels_last), "mT": x.mT, "cut": x[..., ::2]}
    for layout, y in layouts.items():
        for name, call in calls.ALL.items():
            yield f"{name}, {layout}", lambda call=call, y=y: call(y)
    yield "binomial", lambda: torch.binomial(x.new_tensor(10.0), x[0, 0, 0])
    yield "binomial, other way", lambda: torch.binomial(x[0, 0].ceil(), x[0, 0, 0])
    yield "randperm, out", lambda: torch.randperm(5, out=x.new_empty(3, dtype=torch.int64))
    yield "rand, out", lambda: torch.rand(5, out=x.new_empty(3))
    for name in "normal_", "log_normal_", "uniform_", "exponential_", "cauchy_", "bernoulli_":
        yield f"dual {name}", lambda name=name: dual(x, name)
        yield f"dual {name}, mT", lambda name=name: dual(x.mT, name)


def test_other_calls_on_the_cpu():
    assert differences(other_calls("cpu")) == {}


def test_other_calls_on_a_gpu(torch):
    assert differences(other_calls("cuda")) == {}
