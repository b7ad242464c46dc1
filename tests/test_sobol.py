"""Sobol points: SciPy's when unscrambled, balanced when scrambled, and the same however drawn."""

import copy
import json
import pickle
import warnings

import hypothesis
import hypothesis.strategies as st
import numpy as np
import pytest
from scipy import integrate, stats

import gpugauss
from gpugauss import reference
from gpugauss._backends.cuda import transfer
from gpugauss.reference import _sobol
from tests.helpers import (
    BOUND,
    REAL_DTYPES,
    assert_same,
    assert_within,
    capture,
    host,
    ks_accepts,
    python,
    refused,
    words_of,
)

END = 2**46


@pytest.fixture
def sobol(machine):
    return lambda d, seed=1, **options: gpugauss.Sobol(d, seed, device=machine.device, **options)


def words(d, seed, first, count):
    shifts, directions = _sobol.scrambled(_sobol.directions(d), words_of(seed, 64 * d))
    return _sobol.points(shifts, directions, np.arange(first, first + count, dtype=np.uint64))


def scipys(d, first, count):
    engine = stats.qmc.Sobol(d, scramble=False, bits=64)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about counts that are no power of two
        return engine.random(first + count)[first:]


@pytest.mark.parametrize(("d", "first", "count"), [(1, 0, 700), (3, 2**20 - 9, 99), (21201, 0, 9)])
def test_unscrambled_points_are_scipys(sobol, d, first, count):
    assert_same(sobol(d, scramble=False).advance(first).random(count), scipys(d, first, count))


def test_every_direction_number_follows_its_recurrence():
    """SciPy cannot skip to the later ones, which are checked in plain integers."""
    data = np.load(_sobol.__file__.replace("_sobol.py", "joe_kuo.npz"))
    directions = _sobol.directions(21201)
    for j in *range(1, 40), *range(40, 21201, 997), 21200:
        polynomial = int(data["polynomials"][j])
        degree = polynomial.bit_length() - 1
        v = [int(m) << 63 - k for k, m in enumerate(data["initial"][:degree, j])]
        while len(v) < 46:
            following = v[-degree] ^ v[-degree] >> degree
            for back in range(1, degree):
                following ^= v[-back] * (polynomial >> degree - back & 1)
            v.append(following)
        assert directions[:, j].tolist() == v


def test_scrambling_is_a_matrix_product_and_a_shift():
    mine, plain = words_of(5, 128).tolist()[64:], _sobol.directions(2)[:, 1].tolist()
    matrix = np.eye(64, dtype=int)
    for column in range(63):
        matrix[column + 1 :, column] = list(map(int, f"{mine[1 + column]:064b}"))[: 63 - column]
    point = plain[0] ^ plain[2] ^ plain[45]
    digits = matrix @ list(map(int, f"{point:064b}")) % 2
    assert words(2, 5, END - 1 - 6, 1)[0, 1] == int("".join(map(str, digits)), 2) ^ mine[0]


@pytest.mark.parametrize("d", [1, 3, 64, 1001])
@pytest.mark.parametrize("first", [0, 2**15 - 3, 2**40 - 5, END - 11])
def test_each_kind_against_the_definition(sobol, d, first):
    def draw(name, dtype):
        return getattr(sobol(d).advance(first), name)(11, dtype)

    expected = words(d, 1, first, 11)
    assert_same(draw("random", "f8"), reference.uniform64(expected))
    assert_same(draw("random", "f4"), ((expected >> 40) / 2**24).astype("f4"))
    for dtype, bound in BOUND.items():
        assert_within(draw("standard_normal", dtype), reference.inverse_cdf(expected), bound)


@hypothesis.given(
    d=st.sampled_from([1, 5, 300]),
    dtype=st.sampled_from(REAL_DTYPES),
    cuts=st.lists(st.integers(0, 700), min_size=1, max_size=4),
)
@hypothesis.settings(max_examples=12)
def test_any_cuts_change_nothing(sobol, d, dtype, cuts):
    sequence = sobol(d)
    parts = [host(sequence.normal(0.3, 1.7, n, dtype=dtype)) for n in cuts]
    assert_same(np.concatenate(parts), sobol(d).normal(0.3, 1.7, sum(cuts), dtype=dtype))


def test_out_and_parameters(machine, sobol, monkeypatch):
    monkeypatch.setattr(transfer, "BUFFER_BYTES", 10_000)
    z, xp = host(sobol(7).standard_normal(40_001)), machine.xp
    for out in xp.empty((7, 40_001)).T, np.empty((40_001, 7)), xp.empty(280_008)[1:].reshape(-1, 7):
        assert sobol(7).standard_normal(out=out) is out
        assert_same(out, z)
    assert_within(sobol(7).normal(np.arange(7), 2, 40_001), np.arange(7) + 2 * z, 1e-14)
    x = xp.ones((301, 7))
    assert_within(sobol(7).normal(x, 2, out=x), 1 + 2 * z[:301], 1e-14)
    assert sobol(7).random().shape == (1, 7)


@pytest.mark.parametrize(("d", "rows"), [(1, 1), (2, 3), (3, 3), (4, 2), (20, 20)])
def test_multivariate(sobol, d, rows):
    factor, mean = np.random.default_rng(0).normal(size=(rows, d)), np.arange(rows)
    expected = mean + host(sobol(d).standard_normal(1003)) @ factor.T
    sequence = sobol(d)
    parts = [host(sequence.multivariate_normal(mean, factor=factor, size=n)) for n in (3, 1000)]
    assert_within(np.concatenate(parts), expected, 1e-13)


def is_balanced(points):
    """Of 1,024 points, each box of volume 1/1,024 in the first two dimensions holds one."""
    cells = (points[:, :2] * [[[2**k, 2 ** (10 - k)]] for k in range(11)]).astype(int)
    in_pairs = all(len(np.unique(boxes, axis=0)) == 1024 for boxes in cells)
    return in_pairs and (np.arange(1024) == np.sort((points * 1024).astype(int), axis=0).T).all()


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_the_net_stays_balanced(sobol, dtype):
    assert is_balanced(host(sobol(50).advance(2**41).random(1024, dtype)))
    assert not is_balanced(
        (scipys(50, 0, 1024) + np.random.default_rng(1).random(50) / 3) ** 1.1 % 1
    )


def test_a_point_is_normal_across_scramblings():
    first = [child.standard_normal(2) for child in gpugauss.Sobol(400, 1, device="cpu").spawn(8)]
    assert ks_accepts(np.array(first)[:, 0], stats.norm.cdf)
    plain = gpugauss.Sobol(3200, scramble=False, device="cpu").standard_normal(1)
    assert np.isfinite(plain).all() and not ks_accepts(plain, stats.norm.cdf)


def test_state_pickle_and_children(sobol):
    sequence = sobol(3)
    sequence.random(5), sequence.spawn(2)
    assigned = sobol(9, scramble=False)
    assigned.state = json.loads(json.dumps(sequence.state))
    third = np.random.SeedSequence(1).spawn(3)[2]
    for each in assigned, pickle.loads(pickle.dumps(sequence)), copy.copy(sequence), sequence:
        assert_same(each.random(4), reference.uniform64(words(3, 1, 5, 4)))
        assert_same(each.spawn(1)[0].random(2), reference.uniform64(words(3, third, 0, 2)))
        assert_same(each.advance(-9).random(), sobol(3).random())
    assert_same(sobol(5).random(4)[:, :3], sobol(3).random(4))


@pytest.mark.parametrize(
    ("call", "error", "match"),
    [
        (lambda s: s.random(END), ValueError, "would pass its end"),
        (lambda s: s.brownian_paths([1, 2, 3], END), ValueError, "would pass its end"),
        (lambda s: s.advance(END), ValueError, "would pass its end"),
        (lambda s: s.advance(-3), ValueError, "would pass its start"),
        (lambda s: s.random(-1), ValueError, "n must not be negative"),
        (lambda s: s.random((2, 3)), TypeError, "n must be an integer"),
        (lambda s: s.random(out=np.empty((4, 2))), ValueError, r"the draw has \(4, 3\)"),
        (lambda s: s.random(out="x"), TypeError, "out must be"),
        (lambda s: s.standard_normal(2, "complex64"), TypeError, "dtype must be one of"),
        (lambda s: s.normal([0, 1], n=2), ValueError, "do not broadcast"),
        (lambda s: s.multivariate_normal([0, 0], np.eye(2)), ValueError, "2 columns in cov, but"),
        (lambda s: s.brownian_paths([1, 2]), ValueError, "2 times, but the sequence has 3"),
        (lambda s: s.brownian_paths([0, 1, 2]), ValueError, r"2 times after 0, .* Sobol\(2\)"),
        (lambda s: s.brownian_paths([1, 2, 3], cov=np.eye(2)), ValueError, r"use Sobol\(6\)"),
        (lambda s: s.brownian_paths(range(30_000)), ValueError, "none has more than 21,201"),
        (lambda s: setattr(s, "state", s.state | {"point": -1}), ValueError, "corrupt"),
        (lambda s: setattr(s, "state", s.state | {"version": 2}), ValueError, "upgrade"),
        (lambda s: setattr(s, "state", s.state["scrambler"]), TypeError, "from Sobol.state"),
        (lambda s: gpugauss.Sobol(21202), ValueError, "from 1 to 21,201 dimensions"),
        (lambda s: gpugauss.Sobol(0), ValueError, "from 1 to 21,201 dimensions"),
        (lambda s: gpugauss.Sobol(2, scramble=False).spawn(2), TypeError, "would all be equal"),
    ],
)
def test_refusals(sobol, call, error, match):
    with refused(sequence := sobol(3).advance(2), error, match):
        call(sequence)


@pytest.mark.parametrize("shape", [(8, 2), (2, 8), (8, 1)])
def test_points_lie_along_one_axis(sobol, shape):
    sequence, law = sobol(3), (np.zeros(3), np.eye(3))
    right_call = r"one axis of points.*Sobol\(k \* len\(times\)\).brownian_paths\(times, n, cov=cov"
    for given in {"size": shape}, {"out": np.empty((*shape, 3))}:
        with refused(sequence, ValueError, right_call):
            sequence.brownian_paths([1, 2, 3], **given)
        with refused(sequence, ValueError, right_call):
            sequence.multivariate_normal(*law, **given)
    with refused(sequence, ValueError, right_call):
        sequence.brownian_paths([1], cov=np.eye(3), out=np.empty((*shape, 3, 1)))
    assert_same(sequence.multivariate_normal(*law, (8,)), sobol(3).multivariate_normal(*law, 8))


@pytest.mark.parametrize(
    "law",
    [
        {"mean": np.zeros((4, 3)), "cov": np.eye(3)},
        {"mean": np.zeros(3), "precision": [np.eye(3)] * 4},
        {"mean": np.zeros(3), "factor": [np.eye(3)]},
    ],
)
def test_a_batch_is_refused(sobol, law):
    with refused(sequence := sobol(3), ValueError, "takes no batch"):
        sequence.multivariate_normal(**law, size=4)


@pytest.mark.parametrize("construction", ["bridge", "pca"])
def test_two_assets_price_a_spread_option(sobol, construction):
    """Margrabe's formula gives 10.5243. Neighbouring points do not make two assets."""

    def price(w):
        first, second = (100 * np.exp(host(w)[..., -1] - np.diag(cov) / 2)).T
        return np.maximum(first - second, 0).mean()

    times, cov = np.arange(1, 17) / 16, np.array([[0.09, 0.03], [0.03, 0.04]])
    w = sobol(32).brownian_paths(times, 2**13, cov=cov, construction=construction)
    assert abs(price(w) - 10.5243) < 0.03
    neighbours = host(sobol(16).brownian_paths(times, 2**14)).reshape(-1, 2, 16)
    assert abs(price(np.linalg.cholesky(cov) @ neighbours) - 10.5243) > 1


def test_principal_components_cut_a_baskets_error():
    def error(method):
        children = gpugauss.Sobol(5, 1, device="cpu").spawn(32)
        logs = (each.multivariate_normal(mean, cov, 2**12, method=method) for each in children)
        return np.std([np.maximum(np.exp(x).mean(axis=1) - 1, 0).mean() for x in logs])

    mean, cov = np.full(5, -0.02), 0.02 + 0.02 * np.eye(5)
    assert error(None) > 5 * error("eigh")


def test_the_scipy_engine_gives_the_next_points(sobol):
    sequence, expected = sobol(3).advance(4), host(sobol(3).advance(4).random(32))
    before, engine = sequence.state, sequence.to_scipy()
    assert isinstance(engine, stats.qmc.QMCEngine) and engine.d == 3
    assert type(engine.random(0)) is np.ndarray
    assert_same(engine.random(8), expected[:8])
    assert_same(engine.fast_forward(8).random(), expected[16:17])
    assert engine.num_generated == 17
    for twin in pickle.loads(pickle.dumps(engine)), copy.deepcopy(engine), copy.copy(engine):
        assert_same(twin.random(3), expected[17:20])
    assert_same(engine.random(3), expected[17:20])
    assert_same(engine.reset().integers(10, n=32), (10 * expected).astype(np.int64))
    for call in engine.random, engine.fast_forward:
        with pytest.raises(ValueError, match="n must not be negative"):
            call(-1)
    assert engine.num_generated == 32 and sequence.state == before


def test_scipys_multivariate_normal_runs_on_our_points(sobol):
    mean, cov = [1, 2], [[1, 0.5], [0.5, 2]]
    theirs = stats.qmc.MultivariateNormalQMC(mean, cov, engine=sobol(2).to_scipy()).random(256)
    assert_within(theirs, sobol(2).multivariate_normal(mean, cov, 256, method="cholesky"), 1e-6)


@pytest.mark.parametrize("scramble", [True, False])
def test_qmc_quad_scrambles_anew_for_each_estimate(sobol, scramble):
    def integral(seed):
        def integrand(x):
            firsts.append(x[0, 0] if x.shape == (2, 1024) else None)
            return np.exp(x[0] + x[1])

        engine = sobol(2, seed, scramble=scramble).to_scipy()
        return integrate.qmc_quad(integrand, [0, 0], [1, 1], qrng=engine)

    firsts = []
    result = integral(1)
    assert len(set(firsts) - {None}) == 8
    assert 0 < result.standard_error < 1e-3  # Random points would give 1.3e-2.
    assert abs(result.integral - (np.e - 1) ** 2) < 4 * result.standard_error
    assert integral(1).integral == result.integral
    assert (integral(2).integral != result.integral) == scramble


@pytest.mark.filterwarnings("error:Use of keyword argument `seed`::gpugauss")
@pytest.mark.skipif(not hasattr(stats, "Normal"), reason="needs SciPy 1.15")
def test_scipys_distributions_sample_from_the_engine(sobol):
    def sample(seed, **options):
        return stats.Normal().sample((64, 2), rng=sobol(1, seed, **options).to_scipy())

    x = sample(1)
    cells = np.sort((64 * stats.norm.cdf(x)).astype(int), axis=0)
    assert (np.arange(64) == cells.T).all()  # Random points would leave a third of them empty.
    assert (x[:, 0] != x[:, 1]).all() and (x != sample(2)).all()
    assert_same(sample(1), x)
    assert_same(sample(1, scramble=False)[:, 0], stats.Normal().icdf(scipys(1, 0, 64)[:, 0]))


def test_the_last_point_is_drawn_once(sobol):
    sequence = sobol(2).advance(END - 1)
    assert_same(sequence.random(), reference.uniform64(words(2, 1, END - 1, 1)))
    with refused(sequence, ValueError, "would pass its end"):
        sequence.multivariate_normal([0, 0], np.eye(2))


def test_a_capture_is_refused(cuda):
    sequence = gpugauss.Sobol(2, 1, device="cuda")
    with capture(cuda), refused(sequence, RuntimeError, "a replay would repeat its points"):
        sequence.random(4)


def test_only_one_process_draws_from_an_inherited_sequence():
    code = """
        import os, gpugauss
        sobol = gpugauss.Sobol(2, 1, device="cpu")
        if not (child := os.fork()):
            sobol.random()
            os._exit(0)
        os.waitpid(child, 0)
        try:
            sobol.random()
        except RuntimeError as error:
            print(error)"""
    assert "another process has already drawn" in python(code, PYTHONWARNINGS="ignore")
