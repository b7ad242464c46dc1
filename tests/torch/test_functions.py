"""gpugauss.torch in eager code."""

import contextlib
import mmap
import re
import threading
from pathlib import Path

import pytest
import torch
from scipy import stats
from torch._subclasses import FakeTensorMode
from torch.utils.checkpoint import checkpoint

import gpugauss
import gpugauss.torch as gt
from gpugauss.torch import _eager
from tests.helpers import ks_accepts
from tests.torch.helpers import assert_equal, keyed, seeded

REAL = [torch.float64, torch.float32, torch.float16, torch.bfloat16]


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(7)


@contextlib.contextmanager
def refused(error, match):
    before = torch.get_rng_state()
    with pytest.raises(error, match=match):
        yield
    assert_equal(torch.get_rng_state(), before)


def test_known_answers():
    torch.manual_seed(0)
    assert gt.randn(3).tolist() == pytest.approx([0.832845, -0.123668, 0.073959], abs=1e-5)
    assert gt.randn(2, dtype=torch.float64).tolist() == pytest.approx(
        [-0.2757152363453823, 0.14901764536590503], abs=1e-14
    )


@pytest.mark.parametrize("dtype", REAL)
@pytest.mark.parametrize("shape", [(), (0,), (5, 3), (301, 1001)])
def test_each_call_draws_the_stream_of_its_key(machine, dtype, shape):
    def empty():
        return torch.empty(shape, dtype=dtype)

    assert_equal(gt.randn(shape, dtype=dtype), keyed(7, 0).standard_normal(out=empty()))
    assert_equal(gt.randn_like(empty()), keyed(7, 1).standard_normal(out=empty()))
    assert_equal(gt.normal_(empty(), 1, 2), keyed(7, 2).normal(1, 2, out=empty()))
    expected = keyed(7, 3).truncated_normal(0, 0.5, low=-2, high=2, out=empty())
    assert_equal(gt.trunc_normal_(empty(), std=0.5), expected)
    assert_equal(gt.add_noise_(empty().fill_(3), 0.5), keyed(7, 4).normal(3, 0.5, out=empty()))


@pytest.mark.skipif(not Path("/sys/kernel/mm/transparent_hugepage").exists(), reason="none here")
def test_only_a_new_large_tensor_asks_for_huge_pages():
    def has_asked(tensor):
        middle, maps = tensor[len(tensor) // 2].data_ptr(), Path("/proc/self/smaps").read_text()
        regions = re.findall(r"^(\w+)-(\w+) .*?^VmFlags:(.*?)$", maps, re.MULTILINE | re.DOTALL)
        return next("hg" in flags for a, b, flags in regions if int(a, 16) <= middle < int(b, 16))

    assert has_asked(gt.randn(2**24))
    own = torch.frombuffer(mmap.mmap(-1, 2**23), dtype=torch.float32)
    assert not has_asked(gt.normal_(own))


def test_strides_and_options_change_no_value():
    like = torch.empty(2, 3, 4, 5).to(memory_format=torch.channels_last)
    ours = gt.randn_like(like, requires_grad=True)
    assert ours.stride() == like.stride() and ours.requires_grad and ours.is_leaf
    assert_equal(ours.detach(), gt.randn(2, 3, 4, 5, generator=seeded(7)))
    out = torch.empty(0, dtype=torch.float64)
    assert gt.randn(size=(2, 3), out=out, generator=seeded(1)) is out
    assert_equal(out, keyed(1).standard_normal((2, 3)))
    with torch.inference_mode():
        assert_equal(gt.randn([5], generator=seeded(1)), keyed(1).standard_normal(5, "f4"))


@pytest.mark.parametrize("dtype", [torch.complex64, torch.complex128])
def test_complex(dtype):
    assert_equal(gt.randn(5, dtype=dtype), keyed(7).standard_normal(5, dtype))
    ours = gt.normal_(torch.empty(5, dtype=dtype), 3, 2)
    torch.testing.assert_close(ours, torch.as_tensor(keyed(7, 1).normal(3 + 3j, 2, 5, dtype=dtype)))


def test_the_first_values_of_many_calls_are_normal():
    assert ks_accepts([gt.randn(1).item() for _ in range(3000)], stats.norm.cdf)
    repeating = [gt.randn(1, generator=seeded(call % 20)).item() for call in range(3000)]
    assert not ks_accepts(repeating, stats.norm.cdf)


@pytest.mark.parametrize("is_mixed", [False, True])
def test_noise_on_a_list_is_one_stream_and_can_be_taken_back(machine, is_mixed):
    tensors = [
        torch.ones(3),
        torch.ones(0),
        torch.ones(300_001),
        torch.nn.Parameter(torch.ones(2, 2)),
    ]
    tensors += [torch.ones(5, 3, dtype=torch.float64).T, torch.ones(4)] * is_mixed
    assert gt.add_noise_(tensors, -0.25) is tensors
    rng = keyed(7)
    for tensor in tensors:
        expected = 1 - 0.25 * rng.standard_normal(out=torch.empty_like(tensor.detach()))
        torch.testing.assert_close(tensor.detach(), expected)
    gt.add_noise_(iter(tensors), 0.25, seeded(7))
    assert all(((tensor - 1).abs() < 1e-6).all() for tensor in tensors)


def test_autograd_notices_a_write():
    weight = torch.nn.Parameter(torch.ones(3))
    loss = (weight * weight).sum()
    gt.add_noise_([weight], 1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_fork_rng_and_threads():
    with torch.random.fork_rng():
        inside = gt.randn(5)
    drawn = []
    (thread := threading.Thread(target=lambda: drawn.append(gt.randn(5)))).start()
    thread.join()
    assert_equal(drawn[0], inside)


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_a_checkpoint_recomputes_the_same_noise(use_reentrant):
    x = torch.ones(5, requires_grad=True)
    y = checkpoint(lambda x: x * gt.randn_like(x), x, use_reentrant=use_reentrant)
    gt.randn(1)
    y.sum().backward()
    assert_equal(x.grad, y.detach())


def test_a_data_loaders_workers_and_epochs_differ():
    def epochs():
        torch.manual_seed(1)
        loader = torch.utils.data.DataLoader(
            range(4),
            num_workers=2,
            collate_fn=lambda _: gt.randn(()).item(),
            multiprocessing_context="fork",
        )
        return [*loader, *loader]

    gt.randn(())
    assert len(set(first := epochs())) == 8 and epochs() == first


def test_a_row_equals_its_generator_alone(machine):
    generators = [seeded(1), seeded(2), seeded(3)]
    first, second = gt.randn(3, 5, generator=generators), torch.empty(3, 1, 7)
    gt.trunc_normal_(second, generator=generators)
    third = gt.add_noise_(torch.ones(3, 3), -1, generators)
    for row, alone in enumerate(map(seeded, (1, 2, 3))):
        assert_equal(first[row], gt.randn(5, generator=alone))
        assert_equal(second[row], gt.trunc_normal_(torch.empty(1, 7), generator=alone))
        assert_equal(third[row], gt.add_noise_(torch.ones(3), -1, alone))


@pytest.mark.parametrize("capturable", [False, True])
def test_our_generators_give_their_own_stream(machine, capturable):
    before, rng = torch.get_rng_state(), machine.rng(5, capturable=capturable)
    ours = torch.cat([gt.randn(3, generator=rng), gt.randn_like(torch.ones(4), generator=rng)])
    expected = gpugauss.default_rng(5, device="cpu").standard_normal(7, "f4")
    torch.testing.assert_close(ours, torch.as_tensor(expected))
    batch = gpugauss.BatchGenerator([4, 5], device=machine.device)
    assert_equal(gt.randn(2, 7, generator=batch)[1], expected)
    assert_equal(torch.get_rng_state(), before)


def test_randn_into_out_can_require_grad():
    out = torch.empty(3)
    assert gt.randn(3, out=out, requires_grad=True) is out and out.requires_grad
    assert_equal(out.detach(), keyed(7).standard_normal(3, "f4"))


def test_a_rocm_tensor_gets_its_values_from_the_cpu(monkeypatch):
    class Rocm(torch.Tensor):
        is_cpu, is_cuda = False, True

        def get_device(self):
            return 0

        def cpu(self):
            return torch.tensor(self.tolist())

    monkeypatch.setattr(_eager, "IS_ROCM", True)
    monkeypatch.setattr(_eager, "PLAIN", (Rocm,))
    x, y = (torch.ones(5).as_subclass(Rocm) for _ in "xy")
    gt.normal_(x, generator=seeded(1))
    gt.add_noise_([x, y], 2, seeded(2))
    z, noise = gt.randn(5, generator=seeded(1)), 2 * gt.randn(2, 5, generator=seeded(2))
    assert (x.tolist(), y.tolist()) == ((z + noise[0]).tolist(), (1 + noise[1]).tolist())


@pytest.mark.parametrize("dtype", [*REAL, torch.complex64])
def test_add_noise_leaves_its_inputs_alone(dtype):
    def new():
        return [torch.full((5,), 3, dtype=dtype), torch.ones(3, 7, dtype=dtype).T]

    tensors, out = new(), [torch.nn.Parameter(torch.empty(x.shape, dtype=dtype)) for x in new()]
    assert gt.add_noise(iter(tensors), -0.5, seeded(1), out=out) is out
    for actual, expected in zip(
        out + tensors, gt.add_noise_(new(), -0.5, seeded(1)) + new(), strict=True
    ):
        assert_equal(actual.detach(), expected)


def test_noise_in_place_drifts_in_bfloat16():
    weights = gt.randn(1000, dtype=torch.bfloat16)
    moved = weights.clone()
    for alpha in 0.1, -0.1:
        gt.add_noise_(moved, alpha, seeded(1))
    assert 0 < (moved - weights).abs().max() < 0.04


def test_meta_and_fake_tensors_take_no_key():
    before = torch.get_rng_state()
    for context in torch.device("meta"), FakeTensorMode():
        with context:
            x = gt.randn(2, 3, dtype=torch.bfloat16)
            y = gt.add_noise_(gt.trunc_normal_(gt.normal_(gt.randn_like(x.T))), 2)
        assert (y.shape, y.dtype, y.untyped_storage().device.type) == ((3, 2), x.dtype, "meta")
    assert_equal(torch.get_rng_state(), before)


@pytest.mark.parametrize(
    ("call", "error", "match"),
    [
        (lambda x: gt.randn(3, dtype=torch.int32), TypeError, "not int32"),
        (lambda x: gt.randn(3, generator=5), TypeError, "generator must be a torch.Generator"),
        (
            lambda x: gt.randn(3, 2, generator=[seeded(1)] * 2),
            ValueError,
            "2 generators, one per row",
        ),
        (lambda x: gt.randn(3, out=x, dtype=torch.half), TypeError, "out holds torch.float32"),
        (lambda x: gt.randn(3, out=x, device="cuda"), ValueError, "out is on cpu"),
        (lambda x: gt.add_noise(x, out=None), TypeError, "takes tensors, not NoneType"),
        (lambda x: gt.normal_(x, std=-1), ValueError, "must not be negative"),
        (lambda x: gt.normal_(x, x), TypeError, "mean must be one real number"),
        (lambda x: gt.normal_(x, torch.ones((), requires_grad=True)), ValueError, "requires grad"),
        (lambda x: gt.normal_(x.numpy()), TypeError, "fills tensors, not ndarray"),
        (lambda x: gt.trunc_normal_(x, a=2, b=1), ValueError, "a must be below b"),
        (lambda x: gt.trunc_normal_(x.to(torch.cfloat)), TypeError, "a truncated normal is real"),
        (lambda x: gt.add_noise_(x, float("nan")), ValueError, "alpha must be finite"),
        (lambda x: gt.add_noise_([x, x.long()]), TypeError, "not int64"),
        (lambda x: gt.add_noise_([x, x.half()], 1e6), ValueError, "too large for float16"),
        (lambda x: gt.add_noise_([x, x.expand(2, 3)]), ValueError, "overlaps itself"),
        (lambda x: gt.add_noise_([x, x.to_sparse()]), TypeError, "dense tensor"),
        (lambda x: gt.add_noise(x, out=x), ValueError, "out shares memory"),
        (lambda x: gt.add_noise([x + 1, x + 1], out=[x, x]), ValueError, "out shares memory"),
        (lambda x: gt.add_noise([x + 1, x], out=[x]), ValueError, "2 tensors, but out has 1"),
        (lambda x: gt.add_noise(torch.ones(1), out=x), ValueError, "shape, dtype, device"),
        (lambda x: gt.add_noise([1.0], out=[x]), TypeError, "takes tensors, not float"),
        (lambda x: gt.add_noise(x + 1, float("inf"), out=x), ValueError, "alpha must be finite"),
        (lambda x: gt.add_noise(x + 1, generator=5, out=x), TypeError, "generator must be"),
        (lambda x: torch.vmap(lambda row: row + gt.randn(()))(x), RuntimeError, "the same noise"),
        (lambda x: torch.vmap(lambda _: gt.randn(1, generator=seeded(1)))(x), RuntimeError, "vmap"),
    ],
)
def test_a_refused_call_changes_nothing(call, error, match):
    x = torch.zeros(3)
    with refused(error, match):
        call(x)
    assert not x.any()
