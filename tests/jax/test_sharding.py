"""Four CPU devices give what one does."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import P
from jax.sharding import AxisType, Mesh, NamedSharding

import gpugauss
import gpugauss.jax as gj
from tests.helpers import assert_same, refused
from tests.jax.helpers import assert_right, normals, truncated

KEYS = np.arange(8, dtype=np.uint32).reshape(4, 2)
KEY = KEYS[0]


@pytest.fixture(params=[AxisType.Auto, AxisType.Explicit], ids=str)
def mesh(request):
    devices = np.reshape(jax.devices("cpu"), (2, 2))
    with jax.set_mesh(made := Mesh(devices, ("x", "y"), axis_types=(request.param,) * 2)):
        yield made


# These meshes are of CPU devices.
on_hosts = pytest.mark.parametrize("route", ["numba", "numpy", "other platform"], indirect=True)


@pytest.mark.parametrize(
    ("shape", "spec", "dtype"),
    [
        ((40,), P(("x", "y")), "float32"),
        ((6, 3, 20), P("y", None, "x"), "bfloat16"),
        ((3, 6), P(None, "x"), "complex64"),
        ((3, 6), P(None, "x"), "float32"),  # The runs end within a pair.
        ((3, 6), P(), "float32"),
    ],
)
def test_out_sharding_changes_no_value(mesh, shape, spec, dtype):
    found = gj.normal(KEY, shape, dtype, out_sharding=spec)
    assert found.sharding.is_equivalent_to(NamedSharding(mesh, spec), len(shape))
    assert_right(found, normals(KEY, shape, dtype))


@on_hosts
@pytest.mark.parametrize("lower", [-1.0, np.arange(6.0) - 5], ids=["number", "array"])
def test_a_sharded_truncated_result(route, mesh, lower):
    sharding = NamedSharding(mesh, P("x", "y"))
    found = gj.truncated_normal(KEY, lower, 2, (4, 6), out_sharding=sharding)
    assert found.sharding.is_equivalent_to(sharding, 2)
    assert_right(found, truncated(KEY, lower, 2, (4, 6)))


def test_a_named_sharding_needs_no_current_mesh():
    sharding = NamedSharding(Mesh(jax.devices("cpu"), ("x",)), P("x"))
    with jax.enable_x64(True):
        found = gj.normal(KEY, 40, out_sharding=sharding)
    assert found.sharding == sharding
    assert_right(found, normals(KEY, (40,), "float64"))


def test_each_device_makes_only_its_shard(mesh):
    draw = jax.jit(lambda key: gj.normal(key, (1024, 4096), out_sharding=P("x", "y")))
    memory = draw.lower(KEY).compile().memory_analysis()
    assert memory.output_size_in_bytes == 4 << 20
    assert memory.temp_size_in_bytes < 1 << 20


@on_hosts
def test_the_compiler_may_shard_the_result(route):
    sharding = NamedSharding(Mesh(jax.devices("cpu"), ("x",)), P("x"))
    found = jax.jit(lambda key: gj.normal(key, (8, 5)), out_shardings=sharding)(KEY)
    assert_right(found, normals(KEY, (8, 5)))


@on_hosts
def test_sharded_keys(route, mesh):
    keys = jax.device_put(KEYS, NamedSharding(mesh, P("x")))
    found = jax.jit(jax.vmap(lambda key: gj.normal(key, 5)))(keys)
    assert_right(found, [normals(key, (5,)) for key in KEYS])


def test_sharded_bounds_and_their_gradient(mesh):
    lower = np.arange(4.0)
    given = jax.device_put(lower, NamedSharding(mesh, P("x")))
    assert_right(gj.truncated_normal(KEY, given, 5), truncated(KEY, lower, 5, (4,)))
    found = jax.grad(lambda x: gj.truncated_normal(KEY, x, 5).sum())(given)
    ahead, behind = (truncated(KEY, lower + h, 5, (4,)) for h in (1e-6, -1e-6))
    assert_right(found, (ahead - behind) / 2e-6)


@on_hosts
def test_shard_map(route, mesh):
    both = "x", "y"

    @jax.jit
    @jax.shard_map(in_specs=(P(both), P(both)), out_specs=(P(both), P(), P()))
    def draw(keys, lower):
        own = gj.normal(keys[0], (1, 5))
        return own, jax.lax.psum(own, both), jax.lax.psum(gj.truncated_normal(KEY, lower, 5), both)

    own, total, bounded = draw(*jax.device_put((KEYS, jnp.arange(4.0)), P(both)))
    assert_right(own, expected := [normals(key, (5,)) for key in KEYS])
    assert_right(total, [sum(expected)])
    assert_right(bounded, sum(truncated(KEY, lower, 5, (1,)) for lower in range(4)))


def test_a_gradient_through_shard_map(mesh):
    @jax.shard_map(in_specs=(P("x"), P()), out_specs=P())
    def total(keys, lower):
        return jax.lax.psum(gj.truncated_normal(keys[0], lower, 9), "x")

    found = jax.jit(jax.grad(total, 1))(jax.device_put(KEYS[:2], P("x")), 1.0)
    ahead, behind = (sum(truncated(k, 1 + h, 9, (1,))[0] for k in KEYS[:2]) for h in (1e-6, -1e-6))
    assert_right(found, (ahead - behind) / 2e-6)


@pytest.mark.parametrize("spec", [P("x"), P()], ids=["sharded", "replicated"])
@pytest.mark.parametrize("platform", ["cpu", "default"])
def test_an_array_on_several_devices_is_read_but_not_written(machine, platform, spec):
    devices = jax.devices("cpu" if platform == "cpu" else None)
    values, rng = normals(KEY, (1000,)).astype("float32"), machine.rng(1)
    x = jax.device_put(values, NamedSharding(Mesh(devices[:2], ("x",)), spec))
    if len(x.devices()) < 2:
        pytest.skip("needs two GPUs")
    assert str(gpugauss.check(x)) == str(gpugauss.check(values))
    assert_same(rng.normal(x), machine.rng(1).normal(values))
    with refused(rng, ValueError, "out is read-only"):
        rng.standard_normal(out=x)
