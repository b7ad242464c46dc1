"""Values, arguments and errors."""

import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats

import gpugauss
import gpugauss.jax as gj
from tests.helpers import REAL_DTYPES, assert_same, ks_accepts
from tests.jax.helpers import assert_right, normals, truncated

KEY = np.uint32([0, 7])
BOUNDS = [(-2, 2), (0, np.inf), (-np.inf, np.inf), (10, 11), (-np.inf, -40), (1, 1 + 2**-6)]


@pytest.mark.parametrize("name", gj.__all__)
def test_the_arguments_are_those_of_jax(name):
    def described(module):
        parameters = inspect.signature(getattr(module, name)).parameters.values()
        return [(each.name, each.kind, each.default) for each in parameters]

    theirs = described(jax.random)
    has_mode = any(name == "mode" for name, *_ in theirs)  # It is new in JAX 0.12.
    assert [each for each in described(gj) if has_mode or each[0] != "mode"] == theirs


@pytest.mark.parametrize("mode", ["low", "high", "highest"])
def test_the_mode_changes_nothing(mode):
    assert_same(gj.normal(KEY, 9, mode=mode), gj.normal(KEY, 9))
    assert_same(gj.truncated_normal(KEY, 10, 11, mode=mode), gj.truncated_normal(KEY, 10, 11))


@pytest.mark.parametrize("dtype", [*REAL_DTYPES, "complex64", "complex128"])
def test_normals(route, dtype):
    with jax.enable_x64(dtype in ("float64", "complex128")):
        found = gj.normal(KEY, (3, 1667), dtype)
    assert found.dtype == dtype
    assert_right(found, normals(KEY, (3, 1667), dtype))


@pytest.mark.parametrize("dtype", REAL_DTYPES)
def test_truncated_normals(route, dtype):
    lower, upper = np.array(BOUNDS).T
    with jax.enable_x64(dtype == "float64"):
        by_arrays = np.asarray(gj.truncated_normal(KEY, lower, upper, (901, 6), dtype))
        assert by_arrays.dtype == dtype
        assert_right(by_arrays, truncated(KEY, lower, upper, (901, 6)))
        assert ((lower < by_arrays) & (by_arrays < upper)).all()
        for column, pair in enumerate(BOUNDS):
            by_numbers = np.asarray(gj.truncated_normal(KEY, *pair, (901, 6), dtype))
            assert_same(by_numbers[:, column], by_arrays[:, column])


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_constant_bounds_equal_traced_ones(route, dtype):
    def draw(key, lower=-0.1, upper=0.7):
        return gj.truncated_normal(key, lower, upper, 999, dtype)

    assert_same(jax.jit(draw)(KEY), jax.jit(draw)(KEY, -0.1, 0.7))


def test_a_result_of_several_huge_pages():
    assert_right(gj.normal(KEY, 1_600_001), normals(KEY, (1_600_001,)))


def test_scalars_and_empty_results(route):
    assert_right(gj.normal(KEY), normals(KEY, ()))
    assert_right(gj.truncated_normal(KEY, 5, 6), truncated(KEY, 5, 6, (1,))[0])
    keys = np.uint32([[1, 2], [3, 4], [5, 6]])
    assert_right(jax.vmap(gj.normal)(keys), [normals(key, ()) for key in keys])
    assert gj.normal(KEY, (4, 0)).shape == (4, 0)
    assert gj.truncated_normal(KEY, np.zeros((0, 1)), np.ones(3)).shape == (0, 3)
    assert jax.vmap(gj.normal)(np.zeros((0, 2), np.uint32)).shape == (0,)


def test_arrays_of_bad_bounds_give_nan(route):
    lower, upper = np.array([[0, 1], [1, 1], [2, 1], [np.nan, 1], [0, np.nan], [np.inf] * 2]).T
    found = np.asarray(gj.truncated_normal(KEY, lower, upper))
    assert_right(found[:1], truncated(KEY, 0, 1, (1,)))
    assert np.isnan(found[1:]).all()


@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float8_e5m2"])
def test_eight_bit_floats(dtype):
    assert_same(gj.normal(KEY, 999, dtype), gj.normal(KEY, 999).astype(dtype))
    for upper in 2, np.inf, np.array(np.inf):
        found = gj.truncated_normal(KEY, -2, upper, 999, dtype)
        assert_right(found, truncated(KEY, -2, upper, (999,)))


def test_the_default_dtype_follows_x64():
    for is_wide, dtype in (False, "float32"), (True, "float64"):
        with jax.enable_x64(is_wide):
            assert_right(found := gj.normal(KEY, 5), normals(KEY, (5,), dtype))
            assert found.dtype == gj.truncated_normal(KEY, 0, 1).dtype == dtype
            assert gj.normal(KEY, 5, float).dtype == dtype
    with pytest.warns(UserWarning, match="float64"):
        assert_same(gj.normal(KEY, 5, "float64"), gj.normal(KEY, 5))


def test_bfloat16_has_the_tails_that_jax_lacks():
    key = jax.random.key(1)
    assert gpugauss.check(gj.normal(key, 10**6, "bfloat16")).passed
    assert not gpugauss.check(jax.random.normal(key, (10**6,), "bfloat16")).passed


def test_a_far_tail_is_right():
    key, cdf = jax.random.key(1), scipy.stats.truncnorm(6, 9).cdf
    assert ks_accepts(gj.truncated_normal(key, 6, 9, 10**4), cdf)
    assert not ks_accepts(jax.random.truncated_normal(key, 6, 9, (10**4,)), cdf)


@pytest.mark.parametrize(
    ("call", "error", "match"),
    [
        (lambda: gj.normal(42), TypeError, "key must come from jax.random.key"),
        (lambda: gj.normal(None), TypeError, "key must come from jax.random.key"),
        (lambda: gj.normal(gpugauss.default_rng(1)), TypeError, "key must come from"),
        (lambda: gj.normal(jnp.zeros(2)), TypeError, "key must come from"),
        (lambda: gj.normal(jnp.zeros(3, "uint32")), TypeError, "key must come from"),
        (lambda: gj.normal(jax.random.split(KEY)), ValueError, "single key.*vmap"),
        (lambda: gj.normal(KEY, (2, -1)), ValueError, "shape must not be negative"),
        (lambda: gj.normal(KEY, (2.5,)), TypeError, "shape must be an integer"),
        (lambda: gj.normal(KEY, (jnp.ones((), int),)), TypeError, "shape must be an integer"),
        (lambda: gj.normal(KEY, (2**40, 2**40)), ValueError, "shape .* past the limit"),
        (lambda: gj.normal(KEY, (), "int32"), ValueError, "dtype must be .* not int32"),
        (lambda: gj.normal(KEY, (), "float8_e8m0fnu"), ValueError, "dtype must be a signed"),
        (lambda: gj.normal(KEY, mode="exact"), ValueError, "mode must be .* not 'exact'"),
        (lambda: gj.truncated_normal(KEY, 0, 1, mode=1), ValueError, "mode must be"),
        (lambda: gj.normal(KEY, (), "real"), TypeError, "'real'"),
        (lambda: gj.normal(KEY, 4, out_sharding="x"), TypeError, "out_sharding must be"),
        (lambda: gj.normal(KEY, 4, out_sharding=jax.P("x")), ValueError, "needs a mesh"),
        (lambda: gj.truncated_normal(KEY, 0, 1, (), "complex64"), ValueError, "not complex64"),
        (lambda: gj.truncated_normal(KEY, 1, 1), ValueError, "lower must be below upper"),
        (lambda: gj.truncated_normal(KEY, np.nan, 1), ValueError, "lower must be below upper"),
        (lambda: gj.truncated_normal(KEY, 1, 1.001, (), "bfloat16"), ValueError, "in bfloat16"),
        (lambda: gj.truncated_normal(KEY, 1j, 2), TypeError, "must be real"),
        (lambda: gj.truncated_normal(KEY, [0, 1], 2), TypeError, "numbers or arrays"),
        (lambda: gj.truncated_normal(KEY, None, 2), TypeError, "numbers or arrays"),
        (lambda: gj.truncated_normal(KEY, np.zeros(3), 1, ()), ValueError, "do not fit shape"),
        (lambda: gj.truncated_normal(KEY, np.zeros(3), 1, 4), ValueError, "broadcast"),
    ],
)
def test_bad_input_is_named_when_traced(call, error, match):
    with pytest.raises(error, match=match):
        jax.eval_shape(call)
