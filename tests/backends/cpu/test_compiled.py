"""What is particular to the compiled CPU path. The behaviour tests run on it as well."""

import os
import runpy
from pathlib import Path

import hypothesis
import hypothesis.strategies as st
import numpy as np
import pytest

import gpugauss
from gpugauss import reference
from gpugauss._backends.cpu import backend
from gpugauss._backends.cpu.compiled import native
from gpugauss._backends.cpu.compiled.recipes import Variant
from gpugauss._backends.cpu.compiled.source.loops import STEP
from gpugauss.reference._rounding import rounded_down, rounded_up
from tests.helpers import BOUND, REAL_DTYPES, assert_same, assert_within, python, refused

ANGLES, RADII = 1 << 23, 1 << 41
DRAW = "import gpugauss; print(round(gpugauss.default_rng(42, device='cpu').normal(), 6))"
WHICH = "from gpugauss._backends.cpu.backend import CPU; print(CPU.engine.name)"


@pytest.fixture(autouse=True)
def compiled(monkeypatch):
    monkeypatch.delenv("GPUGAUSS_CPU", raising=False)
    monkeypatch.setattr(backend.CPU, "_engine", None)


def rng(seed=1):
    return gpugauss.default_rng(seed, device="cpu")


def transformed(method, words, dtype, samples):
    out, variant = np.empty(words.size * samples, dtype), Variant(method, "plain", dtype)
    native.function("loops.loop", variant).call(
        words, 0, out, words.size // STEP // variant.words, 0, 0
    )
    return out


def spread(start, stop, count=1 << 20):
    """Return both ends of a range, and an even spread of it."""
    few = np.arange(count // 4, dtype=np.uint64)
    between = np.arange(count // 2, dtype=np.uint64) * ((stop - start) // (count // 2))
    return np.concatenate([start + few, start + between, stop - 1 - few])


def exact_pairs(words):
    radius = np.sqrt(-2 * np.log(((words >> 23) + 0.5) / RADII))
    angle = (words % ANGLES + 0.5) * (2 * np.pi / ANGLES)
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle)]).ravel()


@pytest.mark.parametrize("radius", [0, RADII // 2, RADII - 1])
def test_every_float32_angle(radius):
    words = np.arange(ANGLES, dtype=np.uint64) + radius * ANGLES
    samples = transformed("box_muller", words, "float32", 2)
    assert samples.all() and abs(samples / exact_pairs(words) - 1).max() < 1e-6


@pytest.mark.parametrize("bits", [20, 24, 32, 41])
def test_radii_and_quantiles_near_both_ends(bits):
    words = spread(0, 1 << bits) * ANGLES
    for each in words, ~words:
        samples = transformed("box_muller", each, "float32", 2)
        assert samples.all() and abs(samples / exact_pairs(each) - 1).max() < 1e-6
    for each in words, ~words, words ^ 1 << 63, words >> 23, ~(words >> 23) ^ 1 << 63:
        for dtype, bound in BOUND.items():
            samples = transformed("inverse_cdf", each, dtype, 1)
            assert_within(samples, reference.inverse_cdf(each), bound)
            assert samples.all()
        pairs = np.column_stack([each, np.roll(each, 12345) * np.uint64(3**39)]).ravel()
        samples = transformed("box_muller", pairs, "float64", 1)
        assert_within(samples, reference.box_muller64(pairs), BOUND["float64"])
        assert samples.all()


DRAWS = {
    "plain": lambda g, n, dtype: g.standard_normal(n, dtype),
    "affine": lambda g, n, dtype: g.normal(0.3, 1.7, n, dtype=dtype),
    "inverse": lambda g, n, dtype: g.standard_normal(n, dtype, method="inverse-cdf"),
    "clt": lambda g, n, dtype: g.standard_normal(n, dtype, method="clt", terms=5),
    "truncated": lambda g, n, dtype: g.truncated_normal(1, 2, n, low=-3, high=2, dtype=dtype),
    "uniform": lambda g, n, dtype: g.uniform(1, 5, n, dtype=dtype),
}


@pytest.mark.parametrize("name", DRAWS)
@hypothesis.given(
    dtype=st.sampled_from(REAL_DTYPES),
    cuts=st.lists(st.none() | st.integers(1, 40) | st.integers(120, 1100), min_size=1, max_size=9),
)
def test_scalars_pieces_and_long_runs_give_the_same_bits(name, dtype, cuts):
    generator = rng()
    parts = [np.array(DRAWS[name](generator, size, dtype), dtype).reshape(-1) for size in cuts]
    assert_same(np.concatenate(parts), DRAWS[name](rng(), sum(map(len, parts)), dtype))


@pytest.mark.parametrize("dtype", REAL_DTYPES)
def test_numbers_and_arrays_for_parameters_give_the_same_bits(dtype):
    ones = np.ones(3001)
    assert_same(
        rng().normal(0.3 * ones, 1.7, dtype=dtype), rng().normal(0.3, 1.7, 3001, dtype=dtype)
    )
    bounds = [(-2, 2), (-np.inf, -1), (5, 6), (0, 2**-7), (3.9, np.inf)]
    low, high = np.resize(bounds, (3001, 2)).T
    mixed = rng().truncated_normal(low=low, high=high, dtype=dtype)
    for place, (low, high) in enumerate(bounds):
        alone = rng().truncated_normal(size=3001, low=low, high=high, dtype=dtype)
        assert_same(mixed[place::5], alone[place::5])


@hypothesis.given(
    shape=st.lists(st.sampled_from([1, 2, 3, 8, 9, 33, 700]), min_size=1, max_size=4),
    kept=st.lists(st.booleans(), min_size=8, max_size=8),
    dtype=st.sampled_from(REAL_DTYPES),
    skipped=st.integers(0, 1),
)
@hypothesis.example([5000, 3], [True] * 4 + [True, False] * 2, "float32", 1)
@hypothesis.example([5000, 3], [False, True] * 4, "float64", 0)
@hypothesis.example([300, 9, 3], [True, False, True, True] * 2, "float32", 0)
def test_parameters_broadcast_as_in_numpy(shape, kept, dtype, skipped):
    hypothesis.assume(np.prod(shape) < 10**6)
    working = "float64" if dtype == "float64" else "float32"
    loc, scale = (
        rng(k).random(np.where(kept[k:][: len(shape)], shape, 1), working) for k in (0, 4)
    )
    z = rng().standard_normal(skipped + np.prod(shape), working)[skipped:].reshape(shape)
    memory, generator = np.full(z.size + 500, 7, dtype), rng()
    generator.standard_normal(skipped, working)
    out = generator.normal(loc, scale, out=memory[: z.size].reshape(shape))
    assert_same(out, reference.normal(z, loc, scale).astype(dtype))
    assert (memory[z.size :] == 7).all()


@pytest.mark.parametrize("dtype", REAL_DTYPES)
@pytest.mark.parametrize(("d", "k"), [(1, 1), (2, 2), (3, 16), (5, 1), (9, 4), (16, 16)])
def test_a_small_product_has_the_references_bits(dtype, d, k):
    mean, factor, rows = rng(2).normal(size=d), rng(3).normal(size=(d, k)), 4099
    z = rng().standard_normal((rows, k), "float64" if dtype == "float64" else "float32")
    memory = np.full((rows + 99, d), 7, dtype)
    rng().multivariate_normal(mean, factor=factor, out=memory[:rows])
    assert_same(memory[:rows], reference.multivariate_normal(z, mean, factor).astype(dtype))
    assert (memory[rows:] == 7).all()


@pytest.mark.parametrize("dtype", REAL_DTYPES)
def test_truncated_draws_of_every_kind_of_interval(dtype):
    count, source = 200_000, np.random.default_rng(5)
    low = source.choice([-1, 1], count) * 10 ** source.uniform(-3, 3, count)
    width = 10 ** source.uniform(-9 if dtype == "float64" else -1.8, 2, count) * np.maximum(
        abs(low), 1
    )
    high = np.where(source.random(count) < 0.2, np.inf, low + width)
    found = rng().truncated_normal(low=low, high=high, dtype=dtype).astype(np.float64)
    exact = reference.truncated_normal(rng().random_raw(count), 0, 1, low, high, dtype)
    bound = BOUND.get(dtype, 2**-7)  # In 16 bits, the two may round to neighbours.
    assert (abs(found - exact.astype(np.float64)) <= bound * np.maximum(abs(found), 1)).all()
    assert ((low <= found) & (found <= high)).all()


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_bounds_are_rounded_inward_as_the_reference_does(dtype):
    sizes = np.r_[2.0 ** np.arange(-150, 130), 10 ** np.linspace(-45, 39, 300), 0, np.inf]
    for bound in *sizes, *-sizes:
        found = np.resize([0, 1, bound, bound], 9)
        native.function("intervals.of_numbers", dtype).call(found)
        ends = (each(bound, np.dtype(dtype)) for each in (rounded_up, rounded_down))
        assert found[6:8].tolist() == list(ends), bound


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_complex_numbers_and_arrays_give_the_same_bits(dtype):
    generator, expected = rng(), rng().normal(np.full(3001, 2 + 2j), 1.7, dtype=dtype)
    parts = [np.array(generator.normal(2 + 2j, 1.7, n, dtype=dtype), dtype) for n in (None, 3000)]
    assert_same(np.hstack(parts), expected)
    assert_same(rng().standard_normal(99, dtype), rng().normal(np.zeros(99), dtype=dtype))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_every_16_bit_value_in_place(dtype):
    x = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    with np.errstate(all="ignore"):
        expected = reference.normal(rng().standard_normal(x.size, "f4"), x, 300).astype(dtype)
        rng().normal(x, 300, out=x)
        np.testing.assert_array_equal(x.astype("f4"), expected.astype("f4"))


def test_scalars_follow_the_position_and_their_parameters():
    generator, expected = rng(), rng().standard_normal(2000)
    assert [generator.standard_normal() for _ in range(700)] == expected[:700].tolist()
    saved = generator.state
    assert generator.normal(1, 2.5) == expected[700] * 2.5 + 1
    assert generator.standard_normal(3).tolist() == expected[701:704].tolist()
    assert generator.standard_normal() == expected[704]
    generator.state = saved
    assert generator.standard_normal() == expected[700]
    with refused(generator, ValueError, "scale must not be negative"):
        generator.normal(0, -1)
    with refused(generator, ValueError, "loc must be a number"):
        generator.normal(10**400)


OTHER_PROCESSOR = """
    import numpy as np, gpugauss
    from gpugauss._backends.cpu.compiled.source import machine
    machine.FEATURES |= {features}
    from tests.helpers import assert_same, assert_within, reference_normals
    for dtype, bound in ("float64", 1e-14), ("float32", 1e-5), ("float16", 4e-3):
        rng = gpugauss.default_rng(1, device="cpu")
        parts = np.concatenate([rng.standard_normal(n, dtype) for n in (1, 70, 3000, 5)])
        assert_within(parts, reference_normals(1, 3076, dtype), bound)
        assert_same(parts, gpugauss.default_rng(1, device="cpu").standard_normal(3076, dtype))
    print("right")"""


@pytest.mark.parametrize(
    ("name", "features"), [("generic", "set()"), ("", "{'avx512dq'}")], ids=["oldest", "widest"]
)
@pytest.mark.slow
def test_the_code_for_other_processors(tmp_path, name, features):
    """LLVM splits the wide vectors of AVX-512's code for a processor that lacks them."""
    settings = {"NUMBA_CACHE_DIR": str(tmp_path)} | ({"NUMBA_CPU_NAME": name} if name else {})
    assert python(OTHER_PROCESSOR.format(features=features), **settings) == "right"


@pytest.mark.parametrize(
    ("before", "settings", "expected"),
    [
        ("pass", {}, "numba"),
        ("pass", {"GPUGAUSS_CPU": "numpy"}, "numpy"),
        ("pass", {"NUMBA_DISABLE_JIT": "1"}, "numpy"),
        ("import sys; sys.modules['numba'] = None", {}, "numpy"),
    ],
)
def test_which_path_is_used(before, settings, expected):
    assert python(f"{before}; {DRAW}; {WHICH}", **settings).split() == ["0.896807", expected]


def test_a_choice_that_cannot_be_met(monkeypatch):
    monkeypatch.setitem(os.environ, "GPUGAUSS_CPU", "fast")
    with refused(generator := rng(), ValueError, "GPUGAUSS_CPU must be numpy or numba, not 'fast'"):
        generator.normal(size=3)
    monkeypatch.setitem(os.environ, "GPUGAUSS_CPU", "numba")
    monkeypatch.setattr(backend, "compiled_engine", lambda: "no Numba")
    with refused(generator, RuntimeError, "cannot be used: no Numba"):
        generator.normal([1, 2])


def test_a_gpu_generator_never_loads_numba(cuda):
    code = """
        import sys, numpy, gpugauss
        rng = gpugauss.default_rng(1, device="cuda")
        rng.normal(), rng.streams(), rng.standard_normal(out=numpy.empty(9))
        gpugauss.check(rng.lazy_normal(size=100))
        print("numba" in sys.modules)"""
    assert python(code) == "False"


@pytest.mark.slow
def test_the_polynomials_are_those_of_the_script():
    script = runpy.run_path(Path(__file__).parents[3] / "scripts" / "fit_polynomials.py")
    for path, write in script["FILES"].items():
        assert path.read_text() == write()
