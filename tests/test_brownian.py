"""Brownian paths on a grid, and Brownian motion at any time."""

import pickle

import numpy as np
import pytest
from scipy import stats

import gpugauss
from gpugauss._backends import second_pass
from gpugauss.reference import _bridge
from tests.helpers import REAL_DTYPES, assert_same, assert_within, capture, host, refused

UNEVEN = np.array([0.001, 0.3, 0.31, 1 / 3, 1.7, 2.0, 2.9])
GRIDS = [[2.0], [1, 2], UNEVEN, np.geomspace(1e-9, 5, 64), np.linspace(0.5, 3, 301)]


def is_brownian(w, times):
    """Test each covariance against min(s, t), and the increments for law and independence."""
    w, count, expected = host(w).astype(float), len(w), np.minimum.outer(times, times)
    errors = (w.T @ w / count - expected) / np.sqrt((np.outer(times, times) + expected**2) / count)
    z = np.diff(w, axis=1, prepend=0) / np.sqrt(np.diff(times, prepend=0))
    is_normal = min(stats.kstest(column, "norm").pvalue for column in z.T) > 1e-4
    apart = max(abs(np.corrcoef(x.T) - np.eye(len(times))).max() for x in (z, z * z)) * count**0.5
    return {"covariance": abs(errors).max() < 4.2, "law": is_normal, "independence": apart < 4.2}


def by_definition(z, times):
    t, w = [0, *times], {0: 0, len(times): np.sqrt(times[-1]) * z[:, 0]}
    ranges, normals = [(0, len(times))], iter(z.T[1:])
    for before, after in ranges:
        if after - before > 1:
            at = (before + after) // 2
            share = (t[at] - t[before]) / (t[after] - t[before])
            deviation = np.sqrt(share * (t[after] - t[at]))
            w[at] = (1 - share) * w[before] + share * w[after] + deviation * next(normals)
            ranges += [(before, at), (at, after)]
    return np.column_stack([w[at] for at in range(1, len(t))])


@pytest.mark.parametrize("times", GRIDS, ids=len)
@pytest.mark.parametrize(("dtype", "bound"), [("float64", 1e-14), ("float32", 1e-5)])
def test_paths_follow_the_definition(machine, times, dtype, bound):
    for make in machine.rng, lambda seed: gpugauss.Sobol(len(times), seed, device=machine.device):
        size = (37, len(times)) if make is machine.rng else 37
        z = host(make(1).standard_normal(size, dtype)).astype(float)
        assert_within(
            make(1).brownian_paths(times, 37, dtype=dtype), by_definition(z, times), bound
        )


def test_paths_are_brownian(machine):
    assert all(is_brownian(machine.rng(1).brownian_paths(UNEVEN, 20_000), UNEVEN).values())
    sobol = gpugauss.Sobol(7, 1, device=machine.device).brownian_paths(UNEVEN, 2**14, dtype="f4")
    assert all(is_brownian(sobol, UNEVEN).values())


def test_bad_constructions_are_noticed():
    z, roots = (
        np.random.default_rng(1).normal(size=(20_000, 7)),
        np.sqrt(np.diff(UNEVEN, prepend=0)),
    )
    as_if_even = by_definition(z, np.arange(1, 8) * 2.9 / 7)
    assert not is_brownian(as_if_even, UNEVEN)["covariance"]
    assert not is_brownian(z * np.sqrt(UNEVEN), UNEVEN)["independence"]
    coin_flips = is_brownian((np.sign(z) * roots + 1e-9 * z).cumsum(axis=1), UNEVEN)
    assert coin_flips["covariance"] and not coin_flips["law"]


@pytest.mark.parametrize("dtype", REAL_DTYPES)
@pytest.mark.parametrize("capturable", [False, True])
def test_cuts_and_layouts_change_no_path(machine, monkeypatch, dtype, capturable):
    monkeypatch.setattr(second_pass, "BLOCK_BYTES", 1 << 16)
    whole = machine.rng(2).brownian_paths(UNEVEN, (3, 4001), dtype=dtype)
    rng, xp = machine.rng(2, capturable=capturable), machine.xp
    outs = xp.empty((7, 4000), dtype).T, np.empty((4001, 7), dtype), xp.empty((4001, 7), dtype)
    parts = [rng.brownian_paths(UNEVEN, dtype=dtype)[None]]
    parts += [rng.brownian_paths(xp.asarray(UNEVEN), out=out) for out in outs]
    assert_same(np.concatenate(list(map(host, parts))), whole.reshape(-1, 7))


@pytest.mark.parametrize(
    ("call", "error", "match"),
    [
        (lambda g: g.brownian_paths([1, 3, 2]), ValueError, r"times\[2\] is 2.0, after 3.0"),
        (lambda g: g.brownian_paths([1, 1]), ValueError, "must increase"),
        (lambda g: g.brownian_paths([0, 1]), ValueError, "must start after 0"),
        (lambda g: g.brownian_paths([1, np.nan]), ValueError, "must be finite"),
        (lambda g: g.brownian_paths([]), ValueError, "a vector of 1 to"),
        (lambda g: g.brownian_paths(1.0), ValueError, "a vector of 1 to"),
        (lambda g: g.brownian_paths([1e10], dtype="f2"), ValueError, "too large for float16"),
        (lambda g: g.brownian_paths([1], dtype="c8"), TypeError, "dtype must be one of"),
        (lambda g: g.brownian_motion(1, 1), ValueError, "t0 must be before t1"),
        (lambda g: g.brownian_motion(0, np.inf), ValueError, "t1 must be finite"),
        (lambda g: g.brownian_motion(-1e308, 1e308), ValueError, "too large for float64"),
        (lambda g: g.brownian_motion("0", 1), TypeError, "t0 must be one real number"),
        (lambda g: g.brownian_motion(0, np.array("1")), TypeError, "t1 must be one real number"),
        (lambda g: g.brownian_motion(0, np.True_), TypeError, "t1 must be one real number"),
        (lambda g: g.brownian_motion(0, 1, -1), ValueError, "size must not be negative"),
    ],
)
def test_refusals(machine, call, error, match):
    with refused(rng := machine.rng(1), error, match):
        call(rng)


@pytest.mark.parametrize(
    ("times", "out", "match"),
    [
        ((0.5,), None, "t must be from 1.0 to 3.0, not 0.5"),
        ((1, 3.0000001), None, "t must be from 1.0 to 3.0"),
        ((np.nan, 2), None, "s must be finite"),
        ((3, 2), None, "s must not be after t"),
        ((2,), np.empty(3, "f4"), r"out must hold float64 in shape \(3,\)"),
    ],
)
def test_a_motions_refusals(machine, times, out, match):
    with pytest.raises(ValueError, match=match):
        machine.rng(1).brownian_motion(1, 3, 3)(*times, out=out)


def test_a_motion_follows_the_definition(machine):
    streams, motion = machine.rng(3).streams(), machine.rng(3).brownian_motion(1, 5, 9)

    def z(node):
        return streams.generator(node, device="cpu").standard_normal(9)

    for time in 1, 5, 3, 1.1, 4.999999:
        low, high, w_low, w_high, node = 1, 5, 0, 2 * z(0), 1
        for _ in range(24):
            middle, w = (low + high) / 2, (w_low + w_high) / 2 + (high - low) ** 0.5 / 2 * z(node)
            if time < middle:
                high, w_high, node = middle, w, 2 * node
            else:
                low, w_low, node = middle, w, 2 * node + 1
        assert_within(motion(time), w_low + (w_high - w_low) * (time - low) / (high - low), 1e-13)


@pytest.mark.parametrize("span", [1, 0.05])  # The least step is then 250 times the resolution.
def test_a_motion_is_brownian_off_the_dyadic_grid(machine, monkeypatch, span):
    def judged():
        motion, start = machine.rng(4).brownian_motion(-1, 2.3, 8000), -1 if span == 1 else 0.123
        w = np.column_stack([host(motion(start, start + span * time)) for time in UNEVEN])
        return is_brownian(w, span * UNEVEN)

    assert all(judged().values())
    if machine.device == "cpu":
        monkeypatch.setattr(_bridge, "LEVELS", 6)
        assert not judged()["law"] and not judged()["independence"]


@pytest.mark.parametrize("dtype", REAL_DTYPES)
def test_any_order_and_a_pickle_give_the_same_bits(machine, dtype):
    rng = machine.rng(5)
    motion, times = rng.brownian_motion(0, 1, (2, 3), dtype=dtype), [0.7, 0.2, 1 / 3, 0.2, 0.7]
    assert_same(rng.random_raw(1), machine.rng(5).advance(4).random_raw(1))
    forward = [host(motion(0.1, time)).copy() for time in times]
    motion(0.7)[...] = 0  # An answer is the caller's own.
    saved = pickle.dumps(motion)
    assert len(saved) < 500
    for each in motion, pickle.loads(saved):
        for time, expected in reversed(list(zip(times, forward, strict=True))):
            assert_same(each(0.1, time), expected)
    for out in np.empty((2, 3), dtype), machine.xp.empty((3, 2), dtype).T:
        assert_same(motion(0.1, 0.7, out=out), forward[0])
    assert not host(motion(0)).any() and not host(motion(0.4, 0.4)).any()


def test_sizes_and_batches(machine):
    batch = gpugauss.BatchGenerator([1, 2], device=machine.device)
    batch.standard_normal(1)
    rows, alone = batch.brownian_motion(0, 1, 5), machine.rng(2)
    alone.standard_normal(1)
    assert_same(
        pickle.loads(pickle.dumps(rows))(0.3, 0.6)[1], alone.brownian_motion(0, 1, 5)(0.3, 0.6)
    )
    assert_same(batch.standard_normal(3)[1], alone.standard_normal(3))
    scalar = machine.rng(1).brownian_motion(0, 1)(0.3)
    assert scalar == float(machine.rng(1, capturable=True).brownian_motion(0, 1, 4)(0.3)[0])
    assert machine.rng(1).brownian_motion(0, 1, 0)(0.3).shape == (0,)


def test_a_capture_is_refused(cuda):
    rng = cuda.rng(1, capturable=True)
    motion, before = rng.brownian_motion(0, 1, 3), rng.state
    with capture(cuda) as graph:
        for call in lambda: motion(0.5), lambda: rng.brownian_paths([1, 2], 3):
            with pytest.raises(RuntimeError, match="refused during CUDA graph capture"):
                call()
    graph.replay()
    assert rng.state == before


@pytest.mark.parametrize(("method", "order"), [("euler", 0.5), ("milstein", 1)])
def test_torchsde_converges_strongly(method, order):
    torchsde, torch = pytest.importorskip("torchsde"), pytest.importorskip("torch")

    class Geometric:
        noise_type, sde_type = "diagonal", "ito"

        def f(self, t, y):
            return 0.3 * y

        def g(self, t, y):
            return 0.8 * y

    def motion(seed):
        return gpugauss.default_rng(seed, device="cpu").brownian_motion(
            0, 0.7, (500, 1), dtype="f4"
        )

    def slope(motions):
        start, ends, errors = torch.ones(500, 1), torch.tensor([0, 0.7]), []
        exact = torch.exp((0.3 - 0.8**2 / 2) * 0.7 + 0.8 * motion(1)(ends[1]))
        for steps, bm in zip((10, 30, 90), motions, strict=True):
            y = torchsde.sdeint(Geometric(), start, ends, bm, method, dt=0.7 / steps)[1]
            errors.append((y - exact).abs().mean().item())
        return -np.polyfit(np.log([10, 30, 90]), np.log(errors), 1)[0]

    assert abs(slope([motion(1)] * 3) - order) < 0.1
    assert abs(slope(map(motion, (2, 3, 4)))) < 0.1  # New noise for each step count
