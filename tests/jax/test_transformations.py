"""jit, vmap, loops and gradients."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import gpugauss
import gpugauss.jax as gj
from tests.helpers import assert_same, refused
from tests.jax.helpers import assert_right, normals, truncated

KEYS = np.arange(12, dtype=np.uint32).reshape(2, 3, 2)
KEY = KEYS[0, 0]


def test_loops_draw_anew_at_each_step(route):
    def step(key, _=None):
        key, own = jax.random.split(key)
        return key, gj.normal(own, 5)

    def body(carry):
        key, noise = step(carry[1])
        return carry[0] + 1, key, noise

    key, expected = KEY, []
    for _ in range(4):
        key, own = jax.random.split(key)
        expected.append(normals(own, (5,)))
    assert_right(lax.scan(step, KEY, length=4)[1], expected)
    assert_right(lax.while_loop(lambda c: c[0] < 4, body, (0, KEY, jnp.zeros(5)))[2], expected[3])


def test_without_jit():
    with jax.disable_jit():
        assert_right(gj.normal(KEY, 5), normals(KEY, (5,)))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "complex64"])
def test_a_nested_batch_of_keys_is_one_fill(route, dtype):
    draw = jax.jit(jax.vmap(jax.vmap(lambda key: gj.normal(key, (3, 67), dtype)), 1, 1))
    assert_right(draw(KEYS), [[normals(key, (3, 67), dtype) for key in row] for row in KEYS])
    program = draw.lower(KEYS).as_text()
    assert program.count("custom_call") == 1 and "while" not in program


@pytest.mark.parametrize("own", [(), (5,)])
@pytest.mark.parametrize(
    ("outer", "inner"),
    [
        ((0, 0, 0), (0, 0, 0)),
        ((0, None, None), (0, None, None)),
        ((0, 0, None), (0, None, 0)),
        ((None, 0, None), (0, None, None)),
        ((0, None, None), (None, 0, 0)),
    ],
)
def test_keys_and_bounds_batch_apart(route, outer, inner, own):
    lower = np.linspace(-3, 6, 6 * np.prod(own, dtype=int), dtype="float32").reshape(2, 3, *own)
    given = KEYS, lower, lower / 2 + 8
    picks = [
        tuple(0 if axis is None else slice(None) for axis in axes)
        for axes in zip(outer, inner, strict=True)
    ]
    draw = functools.partial(gj.truncated_normal, shape=(7, 5))
    found = jax.vmap(jax.vmap(draw, inner), outer)(*map(lambda x, at: x[at], given, picks))
    for i, j in np.ndindex(2, 3):
        rows = zip(given, outer, inner, strict=True)
        arguments = (x[i * (a is not None), j * (b is not None)] for x, a, b in rows)
        assert_right(np.asarray(found)[i, j], truncated(*arguments, (7, 5)))


@pytest.mark.parametrize("wrap", [lambda f: f, jax.checkpoint], ids=["plain", "checkpoint"])
def test_gradients_pass_the_noise(route, wrap):
    def loss(scale, key):
        return jnp.sum((scale * gj.normal(key, 9) * gj.truncated_normal(key, -2, 2, 9)) ** 2) / 2

    expected = (normals(KEY, (9,)) * truncated(KEY, -2, 2, (9,))) ** 2
    assert_right(jax.jit(jax.grad(wrap(loss)))(jnp.ones(9), KEY), expected)


@pytest.mark.parametrize(
    "bounds", [(-1, 2), (0.5, np.inf), (-np.inf, -3), (8, 9), (-7.1, -7), (1, 1.01)]
)
@pytest.mark.parametrize(("dtype", "error"), [("float64", 1e-6), ("float32", 1e-4)])
def test_gradients_of_the_bounds_equal_differences(bounds, dtype, error):
    def difference(h):
        ahead, behind = (truncated(KEY, *(bounds + step), (50,)) for step in (h, -h))
        return (ahead - behind) / 2e-6

    expected = np.stack([difference(h) for h in np.eye(2) * 1e-6], -1)
    with jax.enable_x64(dtype == "float64"):
        for derive in jax.jacfwd, jax.jacrev:
            found = derive(lambda x: gj.truncated_normal(KEY, *x, 50))(jnp.array(bounds, dtype))
            np.testing.assert_allclose(found, expected, atol=error)


@pytest.mark.parametrize("lower", [100.0, 1e4, 1e8])
def test_derivatives_far_in_a_tail(lower):
    """A sample is the bound plus an exponential over the bound, so it moves with the bound."""
    slope = jax.grad(lambda x: gj.truncated_normal(KEY, x, np.inf, 9).mean())
    assert abs(slope(lower) - 1) < 4 / lower**2 + 1e-6
    assert abs(jax.grad(slope)(lower)) < 1e-5


def test_an_empty_interval_that_is_masked_spoils_no_gradient():
    def total(lower):
        return jnp.where(lower < 1, gj.truncated_normal(KEY, lower, 1), 0).sum()

    found = jax.grad(total)(jnp.array([0.0, 1.0, 2.0]))
    assert 0 < found[0] < 1 and found[1:].tolist() == [0, 0]


def test_gradients_of_arrays_of_bounds_in_bfloat16(route):
    lower = np.array([-1.0, 0.5, 3.0])
    found = jax.grad(lambda x: gj.truncated_normal(KEY, x, 4, (9, 3), "bfloat16").sum())(lower)
    ahead, behind = (truncated(KEY, lower + h, 4, (9, 3)).sum(0) for h in (1e-6, -1e-6))
    np.testing.assert_allclose(found, (ahead - behind) / 2e-6, rtol=2**-7)


@pytest.mark.parametrize("upper", [2.0, np.inf])
def test_second_derivatives(upper):
    a, b, c = (truncated(KEY, 0.5 + h, upper, (9,)).sum() for h in (-1e-4, 0, 1e-4))
    with jax.enable_x64(True):
        found = jax.grad(jax.grad(lambda x: gj.truncated_normal(KEY, x, upper, 9).sum()))(0.5)
    np.testing.assert_allclose(found, (a - 2 * b + c) / 1e-8, atol=1e-5)


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.standard_normal(),
        lambda rng: rng.normal(size=3),
        lambda rng: rng.truncated_normal(low=np.zeros(3)),
        lambda rng: rng.multivariate_normal([0, 0], np.eye(2)),
        lambda rng: rng.brownian_paths([1, 2], 3),
        lambda rng: rng.lazy_normal(size=3),
        lambda rng: rng.brownian_motion(0, 1),
    ],
)
def test_a_generator_does_not_draw_into_a_program(machine, draw):
    rng = machine.rng(1)
    for trace in jax.jit, jax.checkpoint, lambda f: functools.partial(lax.map, f):
        with refused(rng, RuntimeError, r"use gpugauss\.jax\.normal"):
            trace(lambda x: (draw(rng), x)[1])(np.ones(2))


def test_a_generator_does_not_draw_under_vmap():
    rng = gpugauss.default_rng(1, device="cpu")
    for wrap in (lambda f: f), jax.grad:
        with refused(rng, RuntimeError, "every element the same values"):
            jax.vmap(wrap(lambda x: x * rng.normal()))(jnp.zeros(3))


@pytest.mark.parametrize("derive", [jax.jacfwd, jax.hessian])
def test_forward_derivatives_are_named_with_the_way_out(derive):
    rng = gpugauss.default_rng(1, device="cpu")
    with refused(rng, RuntimeError, r"jacfwd and jax\.hessian .* draw the noise first"):
        derive(lambda x: jnp.exp(x * rng.normal()))(0.0)
    z = rng.normal()
    assert_right(derive(lambda x: jnp.exp(x * z))(0.0), z if derive is jax.jacfwd else z * z)


def test_a_motion_does_not_take_a_traced_time():
    motion = gpugauss.default_rng(1, device="cpu").brownian_motion(0, 1)
    for transform in jax.grad, jax.jit:
        with pytest.raises(TypeError, match="t is a JAX tracer"):
            transform(lambda t: motion(t))(0.4)


def test_a_batch_does_not_either():
    batch = gpugauss.BatchGenerator([1, 2], device="cpu")
    with refused(batch, RuntimeError, r"use gpugauss\.jax\.normal"):
        jax.jit(lambda: batch.normal(size=3))()


def test_a_generator_draws_where_nothing_repeats_by_accident():
    rng, twin = (gpugauss.default_rng(1, device="cpu") for _ in range(2))

    def noise():
        return rng.standard_normal(3, "float32")

    def constant():
        with jax.ensure_compile_time_eval():
            return noise()

    found = [
        jax.grad(lambda x: x @ noise())(jnp.ones(3)),
        jax.jit(constant)(),
        jax.jit(lambda: jax.experimental.io_callback(noise, jax.ShapeDtypeStruct((3,), "f4")))(),
    ]
    assert_same(np.array(found), twin.standard_normal((3, 3), "float32"))
