"""Parameters: scalars, broadcasting, arrays on either side of the bus, and overlap with `out`."""

import decimal

import numpy as np
import pytest

from gpugauss._backends.cuda import backend
from tests.helpers import assert_same, assert_within, host, refused, state_before


def standard(machine, shape, dtype="float64", seed=1):
    return host(machine.rng(seed).standard_normal(shape, dtype))


def test_scalars(machine):
    assert_within(machine.rng(1).normal(-3, 2.5, 1001), -3 + 2.5 * standard(machine, 1001), 4e-15)


@pytest.mark.parametrize(
    "loc",
    [2, np.float32(2), np.int8(2), np.longdouble(2), np.array(2.0), decimal.Decimal(2)],
    ids=repr,
)
def test_any_number_is_a_scalar(machine, loc):
    value = machine.rng(1).normal(loc)
    assert type(value) is float
    assert value == machine.rng(1).normal(2.0)


def test_no_size_gives_python_scalars(machine):
    rng = machine.rng(1)
    values = rng.standard_normal(dtype="bfloat16"), rng.random_raw(), rng.normal(dtype="complex64")
    assert list(map(type, values)) == [float, int, complex]
    assert rng.standard_normal(()).shape == ()


@pytest.mark.parametrize("zero", [0, -0.0, [0.0, -0.0, 0.0]], ids=repr)
def test_scale_zero_gives_loc(machine, zero):
    assert host(machine.rng(1).normal(1.5, zero, 3)).tolist() == [1.5] * 3


def test_lists_broadcast_as_in_numpy(machine):
    samples = machine.rng(1).normal([0, 100], [1, 10], (1000, 2))
    assert_within(samples, [0, 100] + [1, 10] * standard(machine, (1000, 2)), 3e-14)


@pytest.mark.parametrize(
    ("loc_shape", "scale_shape", "size"),
    [
        ((), (64,), (50, 64)),
        ((), (50, 1), (50, 64)),
        ((37,), (50, 1), None),
        ((5, 1, 3), (7, 1), (2, 5, 7, 3)),
        ((1,), (1, 1), (1, 1)),
        *[((2500, 1), (columns,), None) for columns in (2, 3, 5)],
        ((900, 1), (1000,), None),
        ((900, 1001), (), None),
    ],
    ids=str,
)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("spare", [0, 1])
def test_arrays_broadcast(machine, loc_shape, scale_shape, size, dtype, spare):
    source = np.random.default_rng(0)
    loc, scale = source.normal(size=loc_shape), source.uniform(size=scale_shape)
    shape = size or np.broadcast_shapes(loc_shape, scale_shape)
    z = standard(machine, int(np.prod(shape)) + spare, dtype)[spare:].reshape(shape)
    results = []
    for place in np.asarray, machine.xp.asarray:
        rng = machine.rng(1)
        rng.standard_normal(spare, dtype)
        results.append(rng.normal(place(loc), place(scale), size, dtype=dtype))
    assert_within(results[0], loc + scale * z, 10 * np.finfo(dtype).eps)
    assert_same(*results)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64", "int8", "uint64", "bool"])
def test_arrays_of_any_real_dtype_equal_scalars(machine, dtype):
    ones = machine.xp.asarray(np.ones((2, 50), dtype))[0, ::-1]
    samples = machine.rng(1).normal(ones, ones, dtype="float32")
    assert_same(samples, machine.rng(1).normal(1, 1, 50, dtype="float32"))


def test_large_host_parameters_go_in_blocks(machine, monkeypatch):
    monkeypatch.setattr(backend, "UPLOAD_ELEMENTS", 1000)
    loc = np.arange(7 * 1001.0).reshape(7, 1001)
    expected = machine.rng(1).normal(machine.xp.asarray(loc), 2, dtype="float32")
    for capturable in False, True:
        assert_same(machine.rng(1, capturable=capturable).normal(loc, 2, dtype="float32"), expected)


OVERLAPS = {
    "the same array": (lambda x: x, lambda x: x),
    "the same odd start": (lambda x: x.reshape(-1)[1:], lambda x: x.reshape(-1)[1:]),
    "the same strides": (lambda x: x.T, lambda x: x.T),
    "shifted": (lambda x: x[:-1], lambda x: x[1:]),
    "shifted back": (lambda x: x[1:], lambda x: x[:-1]),
    "reversed": (lambda x: x[::-1], lambda x: x),
    "transposed": (lambda x: x.T, lambda x: x),
    "one row": (lambda x: x[0], lambda x: x),
    "one element": (lambda x: x[200, 7:8], lambda x: x),
}


@pytest.mark.parametrize(("parameter", "target"), OVERLAPS.values(), ids=OVERLAPS)
@pytest.mark.parametrize("on_host", [False, True])
def test_overlap_with_out_acts_as_a_copy(machine, parameter, target, on_host):
    values = np.random.default_rng(0).normal(size=(400, 400)).astype("float32")
    shape = target(values).shape
    expected = host(machine.rng(1).normal(parameter(values), 0.1, shape, dtype="float32"))
    x = values if on_host else machine.xp.asarray(values)
    machine.rng(1).normal(parameter(x), 0.1, out=target(x))
    assert_same(target(x), expected)


@pytest.mark.parametrize("bad", [-3, np.nan])
def test_a_bad_scale_on_the_host_is_an_error(machine, bad):
    rng = machine.rng(1)
    long = np.ones(100_000, "float32")
    long[-1] = bad
    for scale in bad, [1, bad], long:
        with refused(rng, ValueError, rf"scale must not be negative or NaN \(scale={float(bad)}"):
            rng.normal(0, scale)


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16"])
@pytest.mark.parametrize("draw", ["normal", "lognormal", "truncated_normal"])
def test_a_bad_scale_on_the_device_gives_nan(cuda, draw, dtype):
    scale = cuda.xp.asarray([1, -3, np.nan, 0, 2])
    samples = host(getattr(cuda.rng(1), draw)(0, scale, dtype=dtype))
    assert np.isnan(samples).tolist() == [False, True, True, False, False]


def test_reversed_bounds_on_the_device_give_nan(cuda):
    low = cuda.xp.asarray([0.0, 2.0])
    for samples in cuda.rng(1).uniform(low, 1), cuda.rng(1).truncated_normal(low=low, high=1):
        assert np.isnan(host(samples)).tolist() == [False, True]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_uniform(machine, dtype):
    u = host(machine.rng(1).random((500, 2), dtype))
    samples = machine.rng(1).uniform([-1, 10], 12, (500, 2), dtype=dtype)
    assert_within(samples, [-1, 10] + [13, 2] * u, 16 * np.finfo(dtype).eps)
    assert machine.rng(1).uniform(3, 3, dtype=dtype) == 3


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("low", "high"), [(1, 2), (-2, -1), (1e6, 1e6 + 0.25)])
def test_uniform_never_returns_high(machine, dtype, low, high):
    rng = machine.rng()
    rng.state = state_before(2**64 - 1)
    assert rng.uniform(low, high, dtype=dtype) == np.nextafter(np.dtype(dtype).type(high), low)


@pytest.mark.parametrize("dtype", ["float64", "float32", "bfloat16"])
@pytest.mark.parametrize(("spare", "offset"), [(0, 0), (1, 0), (0, 1), (1, 3)])
@pytest.mark.parametrize("capturable", [False, True])
def test_noise_in_place_at_any_alignment(cuda, dtype, spare, offset, capturable):
    rng, twin = cuda.rng(8, capturable=capturable), cuda.rng(8)
    for generator in rng, twin:
        generator.standard_normal(spare, dtype)
    x = cuda.rng(9).standard_normal(1_100_003, dtype)  # enough for several rows a thread
    expected, part = host(x), x[offset:-1]
    expected[offset:-1] = host(twin.normal(part.copy(), 0.1, dtype=dtype))
    assert rng.normal(part, 0.1, out=part) is part
    assert_same(x, expected)


@pytest.mark.parametrize("dtype", ["float64", "float32", "complex64"])
def test_a_scale_of_minus_zero_in_an_array_gives_loc(machine, dtype):
    scale = machine.xp.asarray([-0.0, 0.0])
    assert host(machine.rng(1).normal(1.5, scale, dtype=dtype)).tolist() == [1.5] * 2
    assert host(machine.rng(1).truncated_normal(1.5, scale, low=0)).tolist() == [1.5] * 2


def test_bounds_may_hold_a_large_loc_within_float16(machine):
    assert machine.rng(1).truncated_normal(1e5, 1, high=1000, dtype="float16") == 1000


@pytest.mark.parametrize(("low", "high"), [(-0.1, 0.1), (0.3, 1e9), ([-1, 0.7], 3.3)])
def test_uniform_has_numpys_bits(machine, low, high):
    u = np.random.Generator(np.random.PCG64DXSM(1)).random((5000, 2))
    expected = low + np.subtract(high, low) * u  # as NumPy's uniform, which may fuse on Arm
    assert_same(machine.rng(1).uniform(low, high, u.shape), expected)


@pytest.mark.parametrize(
    ("dtype", "low", "high", "values"),
    [
        ("float32", 1e8 + 1, 1e8 + 9, [1e8 + 8]),
        ("float32", 1e8 + 1, 1e8 + 24, [1e8 + 8, 1e8 + 16]),
        ("float32", 0.1, 0.1, [float(np.float32(0.1))]),
        ("float16", 2049, 2054, [2050, 2052]),
        ("float16", -1e-7, 0, [-(2.0**-24)]),
        ("bfloat16", -260, -255.5, [-260, -258, -256]),
    ],
)
def test_uniform_stays_inside_its_exact_bounds(machine, dtype, low, high, values):
    for bound in low, np.full(999, low), machine.xp.asarray(np.full(999, low, float)):
        samples = host(machine.rng(1).uniform(bound, high, 999, dtype=dtype))
        assert np.unique(samples.astype(float)).tolist() == values


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_narrow_uniforms_are_the_same_on_every_device(machine, dtype):
    u = np.random.Generator(np.random.PCG64DXSM(1)).random(20_001, "float32")
    wide = np.float32(-0.3) + (np.float32(1) - np.float32(-0.3)) * u
    samples = host(machine.rng(1).uniform(-0.3, 1, len(u), dtype=dtype))
    inside = (wide.astype(dtype).astype(float) >= -0.3) & (wide.astype(dtype) < 1)
    assert_same(samples[inside], wide.astype(dtype)[inside])
    assert inside.mean() > 0.99 and -0.3 <= float(samples.min()) < float(samples.max()) < 1


def test_device_bounds_that_hold_no_value_give_nan(cuda):
    low = cuda.xp.asarray([1e8, 1e8 + 1, 1e8 + 3.5])
    samples = host(cuda.rng(1).uniform(low, 1e8 + 3, dtype="float32"))
    assert np.isnan(samples).tolist() == [False, True, True]
