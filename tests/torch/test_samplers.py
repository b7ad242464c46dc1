"""The samplers that only `override()` has, against their definitions in docs/stream.md."""

import collections
import itertools
import math

import numpy as np
import pytest
import torch
from scipy import stats

import gpugauss.torch as gt
from gpugauss.reference import _samplers as definitions
from gpugauss.torch import _choices, _originals
from gpugauss.torch._samplers import SAMPLERS
from tests.helpers import ks_accepts
from tests.torch import calls
from tests.torch.helpers import assert_equal, keyed, seeded, state_after

REAL = [torch.float64, torch.float32, torch.float16, torch.bfloat16]
X = calls.weights(6, 7)
on_both_engines = pytest.mark.parametrize("machine", ["numpy", "numba"], indirect=True)


def ours(call, seed=0):
    torch.manual_seed(seed)
    with gt.override():
        return call()


def words(count, seed=0):
    return keyed(seed).random_raw(count).tolist()


KNOWN = [
    (lambda: torch.rand(3), [0.005813539, 0.7015504, 0.3773396]),
    (lambda: torch.rand(2, dtype=torch.float64), [0.7015504, 0.9738882]),
    (
        lambda: torch.empty(3, dtype=torch.bfloat16).uniform_(-1, 3),
        [-0.9765625, 1.804688, 0.5078125],
    ),
    (lambda: torch.randint(-5, 1000, (4,)), [700, 973, 862, 506]),
    (lambda: torch.randint(10**18, (2,)), [863548937710067618, 508581741526687187]),
    (
        lambda: torch.empty(2, dtype=torch.int64).random_(),
        [6470660033662058396, 8982533584787909242],
    ),
    (lambda: torch.empty(8).bernoulli_(0.6), [0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 0.0]),
    (
        lambda: torch.nn.functional.dropout(torch.ones(8), 0.5),
        [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0],
    ),
    (lambda: torch.randperm(8), [0, 1, 3, 2, 5, 6, 7, 4]),
    (lambda: torch.multinomial(torch.arange(8.0), 4), [4, 1, 7, 5]),
    (lambda: torch.multinomial(torch.arange(8.0), 4, True), [6, 7, 7, 5]),
    (lambda: torch.empty(3).exponential_(2), [0.1772313, 0.01322936, 0.07335237]),
    (lambda: torch.empty(3).log_normal_(), [14.37788, 2.122649, 3.151624]),
]


@on_both_engines
@pytest.mark.parametrize(("call", "expected"), KNOWN)
def test_known_answers(machine, call, expected):
    drawn = ours(call)
    is_exact = not drawn.is_floating_point()
    assert drawn.tolist() == (expected if is_exact else pytest.approx(expected, rel=1e-5))


@pytest.mark.parametrize("name", calls.ALL)
def test_each_takes_one_key_and_returns_what_pytorchs_does(name):
    theirs, drawn = calls.ALL[name](X), ours(lambda: calls.ALL[name](X))
    assert_equal(torch.get_rng_state(), state_after(0, 1))
    assert (drawn.shape, drawn.dtype, drawn.stride()) == (
        theirs.shape,
        theirs.dtype,
        theirs.stride(),
    )
    assert_equal(ours(lambda: calls.ALL[name](X)), drawn)
    assert not torch.equal(ours(lambda: calls.ALL[name](X), seed=1), drawn)


@pytest.mark.parametrize("backend", ["CPU", "CUDA"] if torch.version.cuda else ["CPU"])
def test_every_kernel_that_takes_a_generator_is_replaced(backend):
    covered = {f"aten::{sampler.name}" for sampler in SAMPLERS}
    names = [name for name in torch._C._dispatch_get_all_op_names() if name.startswith("aten::")]
    found = [n for n in names if torch._C._dispatch_has_kernel_for_dispatch_key(n, backend)]
    samplers = {n for n in found if "Generator" in str(_originals.operator(n[6:])._schema)}
    assert len(samplers) > 20 and samplers - covered <= {
        "aten::_fused_dropout"
    }  # Nothing calls it.


@pytest.mark.parametrize("dtype", REAL)
def test_uniform_log_normal_and_exponential(dtype):
    def empty():
        return torch.empty(5, 301, dtype=dtype)

    assert_equal(ours(lambda: empty().uniform_(-1, 3)), keyed(0).uniform(-1, 3, out=empty()))
    assert_equal(ours(lambda: torch.rand_like(empty())), keyed(0).uniform(out=empty()))
    assert_equal(ours(lambda: empty().log_normal_(0, 0.5)), keyed(0).lognormal(0, 0.5, out=empty()))
    exact = [-math.log((w + 0.5) / 2**64) / 4 for w in words(5 * 301)]
    expected = torch.tensor(exact, dtype=torch.float64).to(dtype).view(5, 301)
    torch.testing.assert_close(ours(lambda: empty().exponential_(4)), expected)


def test_a_complex_uniform_is_its_real_view():
    drawn = ours(lambda: torch.rand(5, dtype=torch.complex64))
    assert_equal(torch.view_as_real(drawn), ours(lambda: torch.rand(5, 2)))


def test_a_float16_exponential_is_never_zero():
    assert ours(lambda: torch.empty(1000, dtype=torch.float16).exponential_(1e6)).min() > 0


@on_both_engines
@pytest.mark.parametrize(
    ("low", "count"),
    [
        (0, 1),
        (-3, 10),
        (0, 2**32),
        (5, 2**32 + 1),
        (0, 2**63 - 1),
        (-(2**63), 2**64 - 1),
        (1, 2**62),
    ],
)
def test_integers(machine, low, count):
    drawn, w = ours(lambda: torch.randint(low, low + count, (300,))).tolist(), words(600)
    if count <= 2**32 or count.bit_count() == 1:
        assert drawn == [low + (word * count >> 64) for word in w[:300]]
    else:
        assert drawn == [low + ((w[300 + i] << 64 | w[i]) * count >> 128) for i in range(300)]


@pytest.mark.parametrize(
    ("dtype", "count"),
    [
        (torch.bool, 2),
        (torch.uint8, 256),
        (torch.int16, 2**15),
        (torch.int64, 2**63),
        (torch.bfloat16, 257),
        (torch.float32, 2**24 + 1),
    ],
)
def test_the_default_range_is_pytorchs(dtype, count):
    drawn = ours(lambda: torch.empty(50, dtype=dtype).random_())
    assert drawn.long().tolist() == [word * count >> 64 for word in words(50)]


def test_integers_are_unbiased():
    def is_even_split(x):
        return stats.binomtest(int((x < 2**61).sum()), len(x), 1 / 3).pvalue > 1e-3

    assert is_even_split(ours(lambda: torch.randint(3 * 2**61, (20_000,))))
    assert not is_even_split(keyed(0).random_raw(20_000) % (3 * 2**61))  # as PyTorch reduces them


@pytest.mark.parametrize("dtype", [*REAL, torch.bool, torch.int32])
@pytest.mark.parametrize("p", [0, 0.3, 1])
def test_one_mask_for_every_dtype_and_form(dtype, p):
    expected = torch.as_tensor(keyed(0).random(999) < p).to(dtype)
    assert_equal(ours(lambda: torch.empty(999, dtype=dtype).bernoulli_(p)), expected)
    each = torch.full((999,), p, dtype=torch.float64)
    assert_equal(ours(lambda: torch.empty(999, dtype=dtype).bernoulli_(each)), expected)


@pytest.mark.parametrize("p", [0, 0.25, 1])
@pytest.mark.parametrize("x", [X, X.T, X[:0]])
def test_the_dropout_of_cuda_equals_that_of_the_cpu(p, x):
    expected = ours(lambda: (torch.nn.functional.dropout(x, p), torch.get_rng_state()))
    fused = ours(lambda: (torch.native_dropout(x, p, True)[0], torch.get_rng_state()))
    torch.testing.assert_close(fused, expected)


@on_both_engines
@pytest.mark.parametrize("count", [0, 1, 2, 3, 1000])
def test_a_permutation_is_fisher_yates(machine, count):
    expected = definitions.permutation(keyed(0).random_raw(count))
    assert_equal(ours(lambda: torch.randperm(count)), expected)
    strided = torch.empty(2 * count)[::2]
    assert_equal(ours(lambda: torch.randperm(count, out=strided)), expected.astype("f4"))


def test_the_parallel_shuffle_for_all_targets_of_five_and_the_longest_chain():
    for targets in [*itertools.product(*map(range, range(1, 6))), (0, *range(99))]:
        items = list(range(len(targets)))
        for i, j in enumerate(targets):
            items[i], items[j] = items[j], items[i]
        assert _choices._shuffled(torch.tensor(targets)).tolist() == items


def fits(outcomes, probabilities):
    counts = collections.Counter(outcomes)
    observed = [counts[outcome] for outcome in probabilities]
    expected = len(outcomes) * np.array(list(probabilities.values()))
    return sum(observed) == len(outcomes) and stats.chisquare(observed, expected).pvalue > 1e-3


def test_permutations_are_equally_likely():
    equal = dict.fromkeys(itertools.permutations(range(4)), 1 / 24)
    assert fits(ours(lambda: [tuple(torch.randperm(4).tolist()) for _ in range(3000)]), equal)
    tied = np.random.default_rng(0).integers(4, size=(3000, 4)).argsort(kind="stable")
    assert not fits(list(map(tuple, tied.tolist())), equal)


@pytest.mark.parametrize("replacement", [False, True])
def test_multinomial_has_the_right_probabilities(replacement):
    p = [0.1, 0.0, 0.3, 0.6]

    def pairs(replacement):
        rows = (5 * torch.tensor(p)).expand(5000, 4)
        return list(map(tuple, ours(lambda: torch.multinomial(rows, 2, replacement)).tolist()))

    expected = {
        (a, b): p[a] * p[b] / (1 if replacement else 1 - p[a])
        for a, b in itertools.product((0, 2, 3), repeat=2)
        if replacement or a != b
    }
    assert fits(pairs(replacement), expected)
    assert not fits(pairs(not replacement), expected)


def test_multinomial_by_its_definition():
    w, u = X.double().numpy(), keyed(0).random((6, 9))
    times = -np.log((keyed(0).random_raw((6, 7)) + 0.5) / 2**64)
    assert_equal(ours(lambda: torch.multinomial(X, 3)), np.argsort(-w / times)[:, :3].copy())
    expected = (w.cumsum(1)[:, None] <= (u * w.sum(1)[:, None])[..., None]).sum(2)
    assert_equal(ours(lambda: torch.multinomial(X, 9, True)), expected)
    few = ours(lambda: torch.multinomial(torch.eye(7)[2], 7))
    assert few.tolist() == [2, *(i for i in np.argsort(times[0]) if i != 2)]


def test_multinomial_with_extreme_weights():
    def picks(weights, count):
        rows = torch.tensor(weights, dtype=torch.float64).expand(3000, -1)
        return list(map(tuple, ours(lambda: torch.multinomial(rows, count)).tolist()))

    tiny = picks([0, 1, 1e-320, 3e-320], 4)
    assert fits(tiny, {(1, 2, 3, 0): 0.25, (1, 3, 2, 0): 0.75})
    assert not fits(tiny, {(1, 2, 3, 0): 0.5, (1, 3, 2, 0): 0.5})
    assert fits(picks([4e307, 12e307], 1), {(0,): 0.25, (1,): 0.75})


def test_exponentials_and_pytorchs_own_samplers_have_their_distributions():
    for fill, cdf in (torch.Tensor.exponential_, stats.expon), (torch.Tensor.cauchy_, stats.cauchy):
        drawn = ours(lambda: [fill(torch.empty(2)) for _ in range(2000)])  # noqa: B023
        assert ks_accepts(torch.cat(drawn), cdf.cdf)
        assert not ks_accepts(1.3 * torch.cat(drawn), cdf.cdf)


def test_pytorchs_own_samplers_get_a_whole_state_from_a_key():
    state = _originals._generator(bytes(range(32)), torch.device("cpu"))
    same_seed = seeded(state.initial_seed())
    assert not torch.equal(torch.rand(4, generator=state), torch.rand(4, generator=same_seed))


@pytest.mark.parametrize(
    "call",
    [
        lambda: torch.empty(3).normal_(0, -1),
        lambda: torch.randn(3, dtype=torch.int32),
        lambda: torch.normal(X, -1.0),
        lambda: torch.normal(X, -X),
        lambda: torch.normal(X, X.T),
        lambda: torch.empty(3).uniform_(2, 1),
        lambda: torch.empty(3).uniform_(0, math.inf),
        lambda: torch.empty(1).expand(3).uniform_(),
        lambda: torch.randint(5, 5, (3,)),
        lambda: torch.randint(300, (3,), dtype=torch.uint8),
        lambda: torch.empty(3, dtype=torch.complex64).random_(),
        lambda: torch.empty(3).bernoulli_(1.5),
        lambda: torch.empty(3).bernoulli_(math.nan),
        lambda: torch.bernoulli(X + 1),
        lambda: torch.bernoulli(X.long()),
        lambda: torch.empty(3).bernoulli_(X),
        lambda: torch.empty(3).exponential_(0),
        lambda: torch.empty(3).log_normal_(0, 0),
        lambda: torch.randperm(5000, dtype=torch.float16),
        lambda: torch.randperm(300, dtype=torch.uint8),
        lambda: torch.randperm(40_000, out=torch.empty(0, dtype=torch.int16)),
        lambda: torch.normal(X, 3.0, out=torch.empty(X.shape, dtype=torch.uint8)),
        lambda: torch.multinomial(X, 8),
        lambda: torch.multinomial(X, 0),
        lambda: torch.multinomial(X[None], 1),
        lambda: torch.multinomial(X.long(), 1),
        lambda: torch.multinomial(X - 0.5, 1),
        lambda: torch.multinomial(X * 0, 2, True),
        lambda: torch.multinomial(X / 0, 2, True),
        lambda: torch.multinomial(X * math.nan, 1),
        lambda: torch.multinomial(X, 1, out=torch.empty(0)),
    ],
)
def test_what_pytorch_refuses_raises_the_same_type_and_takes_no_key(call):
    with pytest.raises(RuntimeError):
        call()
    with pytest.raises(RuntimeError):
        ours(call)
    assert_equal(torch.get_rng_state(), state_after(0, 0))


@pytest.mark.filterwarnings("ignore:.*out of bounds")
@pytest.mark.parametrize(
    "call",
    [
        lambda: torch.empty(9, dtype=torch.bfloat16).uniform_(1.001, 1.002),
        lambda: torch.randint(10**6, (9,), dtype=torch.bfloat16),
        lambda: torch.empty(9, dtype=torch.int32).random_(-(2**63), None),
    ],
)
def test_what_only_pytorch_accepts_takes_one_key(call):
    try:
        theirs = call()
    except RuntimeError:
        with pytest.raises(RuntimeError):
            ours(call)
        return
    assert ours(call).dtype == theirs.dtype
    assert_equal(torch.get_rng_state(), state_after(0, 1))
