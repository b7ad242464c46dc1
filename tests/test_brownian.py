"""Brownian motion at any time."""

import concurrent.futures
import functools
import itertools
import math
import pickle
from fractions import Fraction

import hypothesis
import ml_dtypes
import numpy as np
import pytest
from hypothesis import strategies

import gpugauss
from gpugauss._backends import devices
from gpugauss._backends.cpu import motion as cpu_motion
from gpugauss.reference import _motion
from tests.backends.cuda.launches import launches
from tests.brownian_law import UNEVEN, is_brownian
from tests.helpers import (
    BOUND,
    REAL_DTYPES,
    assert_same,
    assert_within,
    capture,
    host,
    refused,
)


@pytest.mark.parametrize(
    ("call", "error", "match"),
    [
        (lambda g: g.brownian_motion(1, 1), ValueError, "t0 must be before t1"),
        (lambda g: g.brownian_motion(0, np.inf), ValueError, "t1 must be finite"),
        (lambda g: g.brownian_motion(-1e308, 1e308), ValueError, "too large for float64"),
        (lambda g: g.brownian_motion("0", 1), TypeError, "t0 must be one real number"),
        (lambda g: g.brownian_motion(0, np.array("1")), TypeError, "t1 must be one real number"),
        (lambda g: g.brownian_motion(0, np.True_), TypeError, "t1 must be one real number"),
        (lambda g: g.brownian_motion(0, 1, -1), ValueError, "size must not be negative"),
        (lambda g: g.brownian_motion(0, 1, resolution=0), ValueError, "must be positive"),
        (lambda g: g.brownian_motion(0, 1, resolution=24), ValueError, "is a length of time"),
        (lambda g: g.brownian_motion(0, 1, resolution=-1), ValueError, "must be positive"),
        (lambda g: g.brownian_motion(0, 1, resolution=np.nan), ValueError, "must be finite"),
        (lambda g: g.brownian_motion(0, 1, resolution="1"), TypeError, "resolution must be one"),
        (lambda g: g.brownian_motion(0, 4, resolution=2**-42), ValueError, r"at least 2\^-43"),
        (lambda g: g.brownian_motion(0, 1, resolution=256.0), ValueError, "is a length of time"),
        (lambda g: g.brownian_motion(0, 1, levels=53), ValueError, "from 0 to 52"),
        (lambda g: g.brownian_motion(0, 1, levels=0.5), TypeError, "levels"),
        (lambda g: g.brownian_motion(0, 1, resolution=1, levels=9), TypeError, "not both"),
    ],
)
def test_refusals(machine, call, error, match):
    with refused(rng := machine.rng(1), error, match):
        call(rng)


@pytest.mark.parametrize(
    ("times", "out", "match"),
    [
        ((0.5,), None, "t must be from 1.0 to 3.0, not 0.5"),
        ((1, 3.00001), None, "t must be from 1.0 to 3.0"),
        ((np.nan, 2), None, "s must be finite"),
        ((3.1, 2), None, "s must be from 1.0 to 3.0"),
        ((2,), np.empty(3, "f4"), r"out must hold float64 in shape \(3,\)"),
    ],
)
def test_a_motions_refusals(machine, times, out, match):
    with pytest.raises(ValueError, match=match):
        machine.rng(1).brownian_motion(1, 3, 3)(*times, out=out)


@pytest.mark.parametrize("option", ["return_U", "return_A"])
def test_a_levy_area_is_refused(machine, option):
    motion = machine.rng(1).brownian_motion(0, 1, 3)
    assert_same(motion(0.1, 0.2, **{option: False}), motion(0.1, 0.2))
    with pytest.raises(ValueError, match="has no Lévy area"):
        motion(0.1, 0.2, **{option: True})


def by_bisection(streams, time, levels, dtype, count=9):
    """Return W(time) on [1, 5], by midpoints in exact arithmetic."""

    def z(node, deviation):
        normals = streams.generator(node, device="cpu").standard_normal(count, dtype)
        return np.array([Fraction(deviation * x) for x in normals.tolist()])

    time, low, high, w_low, w_high, node = Fraction(time), Fraction(1), Fraction(5), 0, z(0, 2), 1
    for _ in range(levels):
        middle, w = (low + high) / 2, (w_low + w_high) / 2 + z(node, (high - low) ** 0.5 / 2)
        if time < middle:
            high, w_high, node = middle, w, 2 * node
        else:
            low, w_low, node = middle, w, 2 * node + 1
    return w_low + (w_high - w_low) * (time - low) / (high - low)


@pytest.mark.parametrize("dtype", BOUND)
@pytest.mark.parametrize(
    ("options", "levels"),
    [({}, 40), ({"resolution": 4 / 2**43}, 52), ({"resolution": 0.6}, 12), ({"levels": 0}, 0)],
)
def test_a_motion_follows_the_definition(machine, dtype, options, levels):
    motion = machine.rng(3).brownian_motion(1, 5, 9, dtype=dtype, **options)
    exact = functools.partial(by_bisection, machine.rng(3).streams(), levels=levels, dtype=dtype)
    assert motion.resolution == 4 * 512 / 2**levels
    for time in 1, 5, 3, 1.1, 4.999999:
        assert_within(motion(time), exact(time).astype(float), 10 * BOUND[dtype])
    # In float32 the error shrinks with the step, even across the widest cells' ends.
    for step in 1.3, 1e-2, 1e-5, 4e-9, 3e-12:
        for s in 1, 1.1, 3 - step / 3, 3, 5 - step:
            bound = 1e-13 if dtype == "float64" else 3e-5 * step**0.5
            assert_within(motion(s, s + step), (exact(s + step) - exact(s)).astype(float), bound)


@pytest.mark.parametrize("span", [1, 1e-6])
def test_a_motion_is_brownian_off_the_dyadic_grid(machine, span):
    def judged(levels):
        motion = machine.rng(4).brownian_motion(-1, 2.3, 8000, levels=levels)
        start = -1 if span == 1 else 0.123
        w = np.column_stack([host(motion(start, start + span * time)) for time in UNEVEN])
        return is_brownian(w, span * UNEVEN)

    assert all(judged(None).values())
    coarse = judged(math.ceil(math.log2(3.3 / (0.06 * span))))
    assert not coarse["law"] and not coarse["independence"]


@pytest.mark.parametrize("dtype", BOUND)
@pytest.mark.parametrize(("t0", "t1"), [(0, 1e6), (-7e5, 3e5), (1e7, 1.1e7)])
def test_a_billionth_of_the_interval_keeps_its_variance(monkeypatch, dtype, t0, t1):
    """The variance is the sum of the squared weights, so no sampling is needed to know it."""
    asked = []
    monkeypatch.setattr(devices.backend("cpu"), "fill_increment", lambda job, _: asked.append(job))

    def variance(s, t, resolution=None):
        rng = gpugauss.default_rng(1, device="cpu")
        rng.brownian_motion(t0, t1, 1, dtype=dtype, resolution=resolution)(s, t)
        weights = {}
        for sign, terms in zip((-1, 1, 1), asked.pop().terms, strict=True):
            for node, weight in zip(terms.nodes, terms.weights.astype(dtype).tolist(), strict=True):
                weights[node] = weights.get(node, 0) + sign * weight
        return sum(weight**2 for weight in weights.values())

    starts = [t0, (t0 + t1) / 2 - 4e-4, t1 - 1e-3, *np.random.default_rng(1).uniform(t0, t1, 200)]
    for s in starts:
        assert variance(s, s + 1e-3) == pytest.approx(1e-3, rel=1e-3)
        assert variance(s, s + 1e-3, (t1 - t0) / 2**15) < 0.2e-3
        for step in (t1 - t0) / 2**30, 1e-3:
            assert variance(s, s + step, step) == pytest.approx(step, rel=1e-3)


@pytest.mark.parametrize("dtype", BOUND)
def test_short_steps_have_their_variance(machine, dtype):
    def is_right(resolution):
        motion = machine.rng(6).brownian_motion(0, 1e6, 4000, dtype=dtype, resolution=resolution)
        times = 765_432.1 + 1e-3 * np.arange(6)
        z = np.array([host(motion(*step)) for step in itertools.pairwise(times)]) / 1e-3**0.5
        return abs(z.var() - 1) < 3.3 * (2 / z.size) ** 0.5

    assert is_right(None) and is_right(1e-3) and not is_right(0.512)


@pytest.mark.parametrize("dtype", REAL_DTYPES)
def test_time_may_run_downward(machine, dtype):
    motion = machine.rng(1).brownian_motion(0, 1, 5, dtype=dtype)
    for s, t in (0.9375, 1.0), (0, 0.3), (0.2, 0.9), (0.5 - 1e-7, 0.5 + 2e-7), (0.3, 0.301):
        assert_same(motion(t, s), -host(motion(s, t)))
        if dtype == "float64":
            assert_same(motion(t, s), host(motion(s)) - host(motion(t)))


@pytest.mark.parametrize(
    ("t0", "t1", "time"),
    [
        (0, 1, functools.reduce(float.__add__, [0.01] * 100)),
        (0, 1, functools.reduce(float.__sub__, [0.01] * 100, 1.0)),
        (0.3, 500, 500.00006),
        (0.3, 500, np.float32(500.00006)),
        (0.3, 500, np.array(0.29999998)),
        (0, np.float32(0.7), 0.7),
        (0, 0.7, np.float16(0.7)),
        (0, 0.3, ml_dtypes.bfloat16(0.3)),
        (1e6, 1e6 + 0.1, np.float32(1e6 + 0.1)),
        (1e9, 1e9 + 1, functools.reduce(float.__add__, [0.1] * 10, 1e9)),
    ],
)
def test_a_time_past_an_end_by_rounding_is_that_end(t0, t1, time):
    motion = gpugauss.default_rng(1, device="cpu").brownian_motion(t0, t1, 3)
    assert not float(t0) <= float(time) <= float(t1)
    assert_same(motion(time), motion(t0 if float(time) < t0 else t1))


@pytest.mark.parametrize(
    ("t0", "t1", "time"),
    [(0, 1, 1.000001), (0, 1, -1e-6), (0, 1, np.float32(1.00001)), (1e9, 1e9 + 1, 1e9 + 1.01)],
)
def test_a_time_further_out_is_refused(t0, t1, time):
    with pytest.raises(ValueError, match="t must be from"):
        gpugauss.default_rng(1, device="cpu").brownian_motion(t0, t1)(time)


def test_a_rounded_resolution_gives_the_levels_that_were_meant():
    for resolution in 0.2 / 2**24, np.float32(0.2 / 2**24), 0.39 / 2**24:
        motion = gpugauss.default_rng(1).brownian_motion(0.7, 0.9, resolution=resolution)
        assert motion.resolution == (0.9 - 0.7) / 2**24


TIMES = strategies.sampled_from([0, 1, 0.5, 0.3, 0.3001, 0.3002, 0.30020001, 0.31, 0.7, 0.5 - 1e-9])


@pytest.mark.parametrize("dtype", BOUND)
@hypothesis.settings(max_examples=15)
@hypothesis.given(steps=strategies.lists(strategies.tuples(TIMES, TIMES), min_size=4, max_size=9))
def test_what_is_kept_changes_no_bit(machine, dtype, steps):
    used = machine.rng(5).brownian_motion(0, 1, 7, dtype=dtype)
    for step in steps:
        assert_same(used(*step), machine.rng(5).brownian_motion(0, 1, 7, dtype=dtype)(*step))


@pytest.mark.parametrize("dtype", BOUND)
def test_a_step_makes_no_more_normals_than_one_value(machine, monkeypatch, dtype):
    backend, counts = devices.backend(machine.device), []
    fill = backend.fill_increment

    def counted(increment, out):
        counts.append(sum(len(terms.nodes) for terms in increment.terms))
        fill(increment, out)

    monkeypatch.setattr(backend, "fill_increment", counted)
    for times in np.linspace(0.1, 0.11, 11), np.linspace(0.7, 0.7 - 10 / 256, 11):
        motion = machine.rng(1).brownian_motion(0, 1, 2, dtype=dtype)
        counts.clear()
        for step in itertools.pairwise(times):
            motion(*step)
        assert counts[0] > 60 and np.mean(counts[1:]) < _motion.DEFAULT_LEVELS + 3


def test_threads_may_share_a_motion(machine):
    def walk(motion, start):
        return np.array([host(motion(t, t + 0.001)) for t in start + 0.001 * np.arange(20)])

    shared, starts = machine.rng(1).brownian_motion(0, 1, 300), [0.1, 0.1, 0.6, 0.85]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        walks = list(pool.map(functools.partial(walk, shared), starts))
    for start, found in zip(starts, walks, strict=True):
        assert_same(found, walk(machine.rng(1).brownian_motion(0, 1, 300), start))


def test_a_call_that_fails_leaves_nothing_half_made(machine, monkeypatch):
    motion, twin = (machine.rng(1).brownian_motion(0, 1, 5) for _ in range(2))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(devices.backend(machine.device), "fill_increment", lambda *_: 1 / 0)
        motion(0.1, 0.3)
    assert_same(motion(0.1, 0.3), twin(0.1, 0.3))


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


@pytest.mark.parametrize(("resolution", "is_read"), [(2**-15, True), (None, False), (0.1, False)])
def test_a_reader_of_version_1_opens_only_24_levels(resolution, is_read):
    """Release 0.2.0 assumes 24 levels, and asks for an upgrade if the version is not 1."""
    motion = gpugauss.default_rng(1).brownian_motion(0, 1, resolution=resolution)
    saved = motion.__getstate__()
    assert pickle.loads(pickle.dumps(motion)).resolution == motion.resolution
    assert saved["version"] == (1 if is_read else 2)
    with pytest.raises(ValueError, match="upgrade gpugauss"):
        motion.__setstate__(saved | {"version": 3})


def outputs(machine, shape, dtype):
    """Yield arrays of this shape in several layouts, each with the NaN-filled array around it."""
    rows, columns = shape
    for xp in {np, machine.xp}:
        for whole, part in (
            ((rows * columns + 16,), lambda a: a[8:-8].reshape(shape)),
            ((rows * columns + 2,), lambda a: a[1:-1].reshape(shape)),
            ((columns, rows), lambda a: a.T),
            ((2 * rows, columns + 1), lambda a: a[::-2, 1:]),
        ):
            around = xp.asarray(np.full(whole, np.nan, dtype))
            yield part(around), around


@pytest.mark.parametrize("dtype", REAL_DTYPES)
@pytest.mark.parametrize("columns", [1, 7, 520])
def test_layouts_batches_and_blocks_change_no_bit(machine, monkeypatch, dtype, columns):
    step, batch = (0.3, 0.3001), gpugauss.BatchGenerator([1, 2, 3], device=machine.device)
    rows = [machine.rng(seed).brownian_motion(0, 1, 521, dtype=dtype)(*step) for seed in (1, 2, 3)]
    expected = np.stack([host(row)[:columns] for row in rows])
    saved = pickle.dumps(batch.brownian_motion(0, 1, columns, dtype=dtype))
    monkeypatch.setattr(cpu_motion, "SMALL", 2)
    monkeypatch.setattr("gpugauss._util.threads.cores", lambda: 7 if columns > 7 else 2)
    for out, around in outputs(machine, expected.shape, dtype):
        motion = pickle.loads(saved)
        for _ in range(2):  # The second call reads what the first has kept.
            assert motion(*step, out=out) is out
            assert_same(out, expected)
        assert np.isfinite(host(around).astype(float)).sum() == expected.size


@pytest.mark.parametrize("dtype", BOUND)
def test_a_large_motion_has_the_bits_of_a_small_one(machine, dtype):
    small, large = (machine.rng(1).brownian_motion(0, 1, n, dtype=dtype) for n in (9, 70_001))
    streams = machine.rng(1).streams()
    assert_same(host(large(0.3, 0.3001))[:9], small(0.3, 0.3001))
    line, hat = (host(streams.generator(k).standard_normal(70_001, dtype)) for k in (0, 1))
    assert_same(large(0.5), (line + hat) / 2)


@pytest.mark.parametrize("dtype", REAL_DTYPES)
def test_a_call_is_one_launch(software, dtype):
    for rng in software.rng(1), gpugauss.BatchGenerator([1, 2, 3], device="cuda"):
        motion = rng.brownian_motion(0, 1, (4, 6), dtype=dtype)
        strided = software.xp.empty(motion.shape[::-1], dtype).T
        for out in None, strided, np.empty(motion.shape, dtype):
            for times in (0.3,), (0.3, 0.31), (0.31, 0.32), (0.9, 0.1), (0,):
                assert launches(software, functools.partial(motion, *times, out=out)) == 1


def test_each_cuda_stream_keeps_its_own_sums(cuda):
    motion, twin = (cuda.rng(1).brownian_motion(0, 1, 100) for _ in range(2))
    expected = host(twin(0.2, 0.3))
    with cuda.xp.cuda.Stream(non_blocking=True):
        motion(0.1, 0.2)
    with cuda.xp.cuda.Stream(non_blocking=True):
        assert_same(motion(0.2, 0.3), expected)


def test_a_tensor_on_the_gpu_is_filled_on_its_own_stream(cuda, torch):
    motion = cuda.rng(1).brownian_motion(0, 1, 6, dtype="float32")
    with torch.cuda.stream(torch.cuda.Stream()):
        found = motion(0.1, 0.2, out=torch.empty((6,), device="cuda")).tolist()
    assert found == host(motion(0.1, 0.2)).tolist()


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
        for call in lambda: motion(0.5), lambda: rng.brownian_motion(0, 1):
            with pytest.raises(RuntimeError, match="refused during CUDA graph capture"):
                call()
    graph.replay()
    assert rng.state == before


@pytest.mark.parametrize("dtype", REAL_DTYPES)
@pytest.mark.parametrize("size", [None, 0, (2, 3)])
def test_a_tensor_for_a_time_gives_a_tensor(dtype, size):
    torch = pytest.importorskip("torch")
    motion = gpugauss.default_rng(1, device="cpu").brownian_motion(0, 0.3, size, dtype=dtype)
    found = motion(0.1, torch.tensor(0.3, dtype=torch.bfloat16))
    assert (found.shape, found.dtype) == (motion.shape, getattr(torch, dtype))
    assert_same(found.double().numpy(), np.asarray(motion(0.1, 0.3), float))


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


@pytest.mark.parametrize("dtype", BOUND)
@pytest.mark.parametrize(
    ("kind", "method"), [("ito", "milstein"), ("stratonovich", "reversible_heun")]
)
def test_torchsde_gets_the_right_gradients(dtype, kind, method):
    torchsde, torch = pytest.importorskip("torchsde"), pytest.importorskip("torch")
    real = getattr(torch, dtype)

    class Geometric(torch.nn.Module):
        noise_type, sde_type = "diagonal", kind

        def __init__(self):
            super().__init__()
            self.drift = torch.nn.Parameter(torch.full((50, 1), 0.3, dtype=real))
            self.volatility = torch.nn.Parameter(torch.full((50, 1), 0.5, dtype=real))

        def f(self, t, y):
            return self.drift * y

        def g(self, t, y):
            return self.volatility * y

    def motion(seed):
        return gpugauss.default_rng(seed, device="cpu").brownian_motion(0, 0.7, (50, 1), dtype=real)

    def error(solve, seed):
        sde, y0 = Geometric(), torch.ones(50, 1, dtype=real, requires_grad=True)
        ts, inputs = torch.tensor([0, 0.7], dtype=real), (y0, sde.drift, sde.volatility)
        y = solve(sde, y0, ts, bm=motion(seed), method=method, dt=0.7 / 128)[1]
        assert y.dtype == real
        drift = sde.drift - (kind == "ito") * sde.volatility**2 / 2
        exact = y0 * torch.exp(drift * 0.7 + sde.volatility * motion(1)(ts[1]))
        found, known = (torch.stack(torch.autograd.grad(x.sum(), inputs)) for x in (y, exact))
        return (found - known).abs().mean(dim=1).max().item()

    assert error(torchsde.sdeint, 1) < 0.01
    assert error(torchsde.sdeint_adjoint, 1) < 0.01
    assert error(torchsde.sdeint_adjoint, 2) > 0.3
