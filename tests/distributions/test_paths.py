"""Brownian paths at given times, of one motion or several."""

import functools
import tracemalloc

import numpy as np
import pytest
from scipy import linalg

import gpugauss
from gpugauss._backends import second_pass
from gpugauss._distributions import paths
from gpugauss.reference import _bridge
from tests.brownian_law import UNEVEN, is_brownian
from tests.helpers import BOUND, REAL_DTYPES, assert_same, assert_within, capture, host, refused

CONSTRUCTIONS = ["bridge", "pca"]
COV = np.array([[1, 0.6, -0.2], [0.6, 2.25, 0.3], [-0.2, 0.3, 0.49]])
GRIDS = [[2.0], [1, 2], UNEVEN, np.geomspace(1e-9, 5, 64), np.linspace(0.5, 3, 301)]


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


def test_a_bridge_is_the_same_with_its_levels_cut_up(monkeypatch):
    times, z = np.geomspace(1, 9, 301), np.random.default_rng(1).normal(size=(3, 301))
    monkeypatch.setattr(_bridge, "_MAX_LEVEL", 5)
    bridge = _bridge.Bridge.of(times, np.dtype(float))
    assert_within(_bridge.brownian_paths(z, bridge)[:, 1:], by_definition(z, times), 1e-14)
    lengths = np.linalg.norm(by_definition(np.eye(301), times), axis=1)
    assert_within(bridge.deviations(times), lengths, 1e-13)


def components(precision):
    """Return the principal components, with their signs, if the eigenvalues all differ."""
    values, vectors = np.linalg.eigh(precision)
    pivots = (abs(vectors) >= np.pi / 4 * abs(vectors).max(axis=0)).argmax(axis=0)
    return vectors / np.sqrt(values) * np.sign(vectors[pivots, range(len(values))])


def several_by_definition(z, times, cov, construction, method):
    in_time = by_definition(np.eye(len(times)), times).T
    if construction == "pca":
        differences = np.diff(np.eye(len(times)), axis=0, prepend=0)
        in_time = components(differences.T / np.diff(times, prepend=0) @ differences)
    if method is None:
        deviations = np.sqrt(np.diag(cov))[:, None]
        root = deviations * linalg.sqrtm(cov / deviations / deviations.T)
        return root @ z.reshape(len(z), len(times), -1).mT @ in_time.T
    factor = np.kron(components(np.linalg.inv(cov)), in_time)
    return z @ factor[:, np.argsort(-np.linalg.norm(factor, axis=0))].T


def some_cov(motions):
    root = np.random.default_rng(motions).normal(size=(motions, 2 * motions))
    return root @ root.T / (2 * motions)


def some_times(count):
    return np.random.default_rng(count).uniform(0.5, 1.5, count).cumsum() / count


@pytest.mark.parametrize(("motions", "count"), [(2, 1), (3, 7), (5, 16), (20, 9), (2, 41)])
@pytest.mark.parametrize("construction", CONSTRUCTIONS)
@pytest.mark.parametrize("dtype", BOUND)
@pytest.mark.parametrize("method", [None, "eigh"])
def test_several_motions_follow_the_definition(
    machine, motions, count, construction, dtype, method
):
    times, cov, d = some_times(count), some_cov(motions), motions * count
    sobol = functools.partial(gpugauss.Sobol, d, device=machine.device)
    for make, size in (machine.rng, (19, d)), (sobol, 19):
        z = host(make(1).standard_normal(size, dtype)).astype(float)
        expected = several_by_definition(z, times, cov, construction, method)
        options = {"cov": cov, "construction": construction, "method": method, "dtype": dtype}
        w = make(1).brownian_paths(times, 19, **options)
        assert w.dtype == dtype
        assert_within(w, expected.reshape(w.shape), max(BOUND[dtype], 1e-11))


@pytest.mark.parametrize("construction", CONSTRUCTIONS)
@pytest.mark.parametrize(
    "cov",
    [np.eye(3), np.diag([1, 2, 4]), 0.5 + 0.5 * np.eye(3), np.outer([1, 2, 5], [1.0, 2, 5])],
    ids=["tied", "ranks tied", "equal correlations", "singular"],
)
def test_the_default_factors_are_continuous(machine, construction, cov):
    def paths_of(rng, cov, method):
        return rng.brownian_paths([1, 2], 64, cov=cov, construction=construction, method=method)

    def largest_move(draw, make, method):
        noises = 1e-9 * np.random.default_rng(1).normal(size=(4, 3, 3))
        moved = [host(draw(make(), cov + noise + noise.T, method)) for noise in noises]
        return abs(np.array(moved) - host(draw(make(), cov, method))).max()

    def vectors_of(rng, cov, method):
        return rng.multivariate_normal(np.zeros(3), cov, 64, method=method)

    def sobol(d):
        return functools.partial(gpugauss.Sobol, d, 1, device=machine.device)

    for make in functools.partial(machine.rng, 1), sobol(6):
        assert largest_move(paths_of, make, None) < 0.01
    if np.linalg.det(cov) > 0.1:
        assert largest_move(vectors_of, sobol(3), None) < 1e-6


def test_only_principal_components_jump(machine):
    def jump(method):
        covs = [[[1, rho], [rho, 1]] for rho in (-1e-6, 1e-6)]
        low, high = (machine.rng(1).brownian_paths([1, 2], 99, cov=c, method=method) for c in covs)
        return float(abs(high - low).max())

    assert jump(None) < 1e-5 and jump("cholesky") < 1e-4 and jump("eigh") > 1


@pytest.mark.parametrize(
    ("motions", "count", "construction"),
    [(1, 5001, "bridge"), (3, 1501, "bridge"), (65, 64, "pca")],
)
def test_long_paths_equal_the_reference(machine, motions, count, construction):
    times, cov = np.append(0, some_times(count)), some_cov(motions)
    distribution = paths.paths("f8", motions * count, "box-muller", (motions, count + 1))
    z = host(machine.rng(1).standard_normal((3, motions * count)))
    schedule = distribution.prepare(times, cov, construction, None)
    expected = distribution.transform.reference(z, schedule)
    rng = machine.rng(1)
    w = [host(rng.brownian_paths(times, n, cov=cov, construction=construction)) for n in (1, 2)]
    assert_within(np.concatenate(w), expected, 1e-13)
    whole = machine.rng(1).brownian_paths(times, 3, cov=cov, construction=construction)
    assert_same(np.concatenate(w), whole)


def whole_factor(times, cov, construction):
    """Return the matrix that takes a path's normals to its values."""
    d = len(cov) * len(times)
    distribution = paths.paths("f8", d, "box-muller", (len(cov), len(times)))
    schedule = distribution.prepare(np.asarray(times, float), np.asarray(cov), construction, "eigh")
    return distribution.transform.reference(np.eye(d), schedule).reshape(d, d).T


@pytest.mark.parametrize(
    "cov", [COV, np.eye(2), 0.5 + 0.5 * np.eye(5), np.ones((3, 3)), np.diag([1e-20, 0, 1e20])]
)
@pytest.mark.parametrize("times", [UNEVEN, np.arange(1, 13) / 12, np.geomspace(1e-12, 5, 20)])
@pytest.mark.parametrize("construction", CONSTRUCTIONS)
def test_the_covariance_is_exact_and_the_first_normals_carry_the_most(cov, times, construction):
    factor = whole_factor(times, cov, construction)
    expected = np.kron(cov, np.minimum.outer(times, times))
    units = np.sqrt(np.outer(np.diag(expected), np.diag(expected)))
    assert_within(factor @ factor.T, expected, 1e-13 * units)
    deviations = np.linalg.norm(factor, axis=0)
    assert (np.diff(deviations) <= 1e-6 * deviations[0]).all()


@pytest.mark.parametrize("cov", [np.eye(3), 0.5 + 0.5 * np.eye(5), np.diag([1, 4, 1])])
@pytest.mark.parametrize("construction", CONSTRUCTIONS)
def test_rounding_breaks_no_tie(cov, construction):
    source, times = np.random.default_rng(1), np.arange(1, 17) / 16
    expected = whole_factor(times, cov, construction)
    for _ in range(5):
        noise = 1e-15 * source.normal(size=cov.shape)
        moved = times + 1e-16 * source.normal(size=16)
        assert_within(whole_factor(moved, cov + noise + noise.T, construction), expected, 1e-11)


@pytest.mark.parametrize("construction", CONSTRUCTIONS)
def test_several_motions_are_brownian_and_correlated(machine, construction):
    def are_independent_motions(cov):
        white = np.linalg.solve(np.linalg.cholesky(cov), w)
        end_to_end = white + np.pad(white[:, :-1, -1:].cumsum(axis=1), ((0, 0), (1, 0), (0, 0)))
        times = (UNEVEN + UNEVEN[-1] * np.arange(3)[:, None]).ravel()
        return all(is_brownian(end_to_end.reshape(len(w), -1), times).values())

    w = host(machine.rng(1).brownian_paths(UNEVEN, 10_000, cov=COV, construction=construction))
    assert are_independent_motions(COV)
    assert not are_independent_motions(COV + 0.1 * (1 - np.eye(3)))


@pytest.mark.parametrize("construction", CONSTRUCTIONS)
@pytest.mark.parametrize("cov", [None, COV])
@pytest.mark.parametrize("dtype", ["float64", "float16"])
def test_time_zero_uses_no_normal(machine, construction, cov, dtype):
    options, d = (
        {"cov": cov, "construction": construction, "dtype": dtype},
        7 if cov is None else 21,
    )
    for make in lambda: machine.rng(1), lambda: gpugauss.Sobol(d, 1, device=machine.device):
        rng, twin = make(), make()
        w = host(rng.brownian_paths([0, *UNEVEN], 21, **options))
        assert_same(w[..., 0], np.zeros(w.shape[:-1], dtype))
        assert_within(w[..., 1:], twin.brownian_paths(UNEVEN, 21, **options), 1e-14)
        assert rng.state == twin.state


@pytest.mark.parametrize("construction", CONSTRUCTIONS)
def test_one_motion_with_a_covariance_is_the_plain_one_scaled(machine, construction):
    plain = host(machine.rng(1).brownian_paths(UNEVEN, 9, construction=construction))
    scaled = machine.rng(1).brownian_paths(UNEVEN, 9, cov=[[4]], construction=construction)
    assert_same(scaled, 2 * plain[:, None])


@pytest.mark.parametrize("dtype", REAL_DTYPES)
@pytest.mark.parametrize("construction", CONSTRUCTIONS)
@pytest.mark.parametrize("is_sobol", [False, True])
def test_cuts_and_layouts_change_no_motion(machine, monkeypatch, dtype, construction, is_sobol):
    def make():
        return gpugauss.Sobol(57, 2, device=machine.device) if is_sobol else machine.rng(2)

    monkeypatch.setattr(second_pass, "BLOCK_BYTES", 1 << 16)
    times, xp = np.linspace(0, 1, 20), machine.xp
    options = {"cov": xp.asarray(COV), "construction": construction}
    whole, rng = make().brownian_paths(times, 417, dtype=dtype, **options), make()
    parts = [rng.brownian_paths(times, dtype=dtype, **options)[None]]
    for out in (
        xp.empty((20, 3, 5), dtype).T,
        np.empty((11, 3, 20), dtype),
        xp.empty_like(whole[17:]),
    ):
        parts.append(rng.brownian_paths(times, out=out, **options))
        assert parts[-1] is out
    assert_same(np.concatenate(list(map(host, parts))), whole)


def test_sizes(machine):
    rng = machine.rng(1)
    for size, shape in (None, ()), (0, (0,)), ((2, 4), (2, 4)):
        assert rng.brownian_paths(range(5), size, cov=COV).shape == (*shape, 3, 5)


@pytest.mark.parametrize("times", [[1, 2], [0.5, 2], (1, 2), range(1, 3), [1, 10**30], [1, 2**63]])
def test_times_are_any_sequence_of_numbers(machine, times):
    expected = machine.rng(1).brownian_paths(np.array(times, float), 3)
    assert_same(machine.rng(1).brownian_paths(times, 3), expected)


def test_a_plan_follows_arrays_that_change(machine):
    times, cov = UNEVEN.copy(), COV.copy()
    first = host(machine.rng(1).brownian_paths(times, 3, cov=cov))
    times *= 4
    assert_within(machine.rng(1).brownian_paths(times, 3, cov=cov), 2 * first, 1e-14)
    cov *= 4
    assert_within(machine.rng(1).brownian_paths(times, 3, cov=cov), 4 * first, 1e-14)


def test_only_one_long_plan_is_kept(monkeypatch):
    monkeypatch.setattr(paths.KEPT, "max_bytes", 1 << 20)
    rng, held = gpugauss.default_rng(1, device="cpu"), []
    rng.brownian_paths(np.arange(2**15))
    tracemalloc.start()
    for start in 1, 2, 3:
        rng.brownian_paths(start + np.arange(2**15))
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[2] < 1.2 * held[0]


@pytest.mark.parametrize("construction", CONSTRUCTIONS)
@pytest.mark.parametrize("cov", [None, COV])
def test_a_plan_is_no_larger_than_it_is_counted(cuda, monkeypatch, construction, cov):
    monkeypatch.setattr(paths.KEPT, "entries", ())
    cuda.rng(1).brownian_paths(some_times(50), cov=cov, construction=construction)
    ((_, arrays, counted, schedule),) = paths.KEPT.entries
    in_time, mixing, order, _ = schedule.plan
    held = [*arrays, *(in_time[:2] if construction == "bridge" else ()), schedule.in_time.host]
    held += [] if cov is None else [mixing, order]
    assert counted / 2 < sum(array.nbytes for array in held) <= counted


@pytest.mark.parametrize(
    ("times", "options", "error", "match"),
    [
        ([1, 3, 2], {}, ValueError, r"times\[2\] is 2.0, after 3.0"),
        ([1, 1], {}, ValueError, "must increase"),
        ([0, 0, 1], {}, ValueError, "must increase"),
        ([-1, 1], {}, ValueError, "must not be negative"),
        ([0], {}, ValueError, "must hold a time after 0"),
        ([1, np.nan], {}, ValueError, "must be finite"),
        ([], {}, ValueError, "a vector of 1 to"),
        (1.0, {}, ValueError, "a vector of 1 to"),
        ([1e10], {"dtype": "f2"}, ValueError, "too large for float16"),
        ([1], {"dtype": "c8"}, TypeError, "dtype must be one of"),
        (range(10**9), {}, ValueError, "times has more than 2,097,152 values"),
        ([range(10**30)], {}, ValueError, "times has more than 2,097,152 values"),
        (np.broadcast_to(1, 10**12), {}, ValueError, "times has more than 2,097,152 values"),
        (range(1026), {"construction": "pca"}, ValueError, "at most 1,024 times after 0"),
        (range(2**20), {"cov": COV}, ValueError, "past the limit of 2\\^21 values"),
        ([1], {"cov": np.broadcast_to(1, (1025, 1025))}, ValueError, "cov has more than 1,048,576"),
        ([1], {"construction": "PCA"}, ValueError, "must be 'bridge' or 'pca', not 'PCA'"),
        ([1], {"cov": COV, "method": "pca"}, ValueError, "method must be 'cholesky'"),
        ([1], {"cov": 0.04}, ValueError, "cov must be one k × k matrix"),
        ([1], {"cov": [0.2, 0.3]}, ValueError, "cov must be one k × k matrix"),
        ([1], {"cov": [COV, COV]}, ValueError, "cov must be one k × k matrix"),
        ([1], {"cov": np.ones((2, 3))}, ValueError, "cov must be one k × k matrix"),
        ([1], {"cov": np.linalg.cholesky(COV)}, ValueError, "cov is asymmetric"),
        ([1], {"cov": [[1, 1.01], [1.01, 1]]}, ValueError, "cov is indefinite"),
        ([1], {"cov": [[np.nan]]}, ValueError, "cov is not finite"),
        ([1e4], {"cov": [[1e4]], "dtype": "f2"}, ValueError, "cov is too large for float16"),
        ([1], {"cov": COV, "out": np.empty((4, 1, 3))}, ValueError, r"the draw has \(4, 3, 1\)"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(machine, times, options, error, match):
    with refused(rng := machine.rng(1), error, match):
        rng.brownian_paths(times, **options)


def test_a_capture_is_refused(cuda):
    rng = cuda.rng(1, capturable=True)
    before = rng.state
    with capture(cuda) as graph:
        for options in {}, {"cov": COV, "construction": "pca"}:
            with pytest.raises(RuntimeError, match="refused during CUDA graph capture"):
                rng.brownian_paths([1, 2], 3, **options)
    graph.replay()
    assert rng.state == before
