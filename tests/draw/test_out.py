"""`out` of any shape, alignment and strides gets the values of a plain array."""

import numpy as np
import pytest

from tests.helpers import REAL_DTYPES, assert_same, assert_within, host, reference_normals, refused

VIEWS = {
    "transposed": lambda x: x.T,
    "every other row": lambda x: x[::2],
    "reversed": lambda x: x[::-1, ::-1],
    "some columns": lambda x: x[:, 4:68],
    "a column": lambda x: x[:, 5],
    "three axes": lambda x: x.reshape(6, 10, 71)[1:, ::3, ::-2],
}


def guarded(machine, shape, dtype):
    return machine.xp.asarray(np.full(shape, np.nan, dtype))


@pytest.mark.parametrize("shape", [(0,), (), (1,), (1, 3), (3, 0), (1000, 1000)], ids=str)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_every_cell_is_written_and_no_other(machine, shape, dtype):
    count = int(np.prod(shape))
    buffer = guarded(machine, count + 80, dtype)
    out = buffer[40 : 40 + count].reshape(shape)
    assert machine.rng(1).standard_normal(out=out) is out
    assert_same(out, machine.rng(1).standard_normal(shape, dtype))
    assert np.isnan(host(buffer)).sum() == 80
    assert np.isfinite(host(out)).all()


@pytest.mark.parametrize("dtype", [*REAL_DTYPES, "complex64", "complex128"])
@pytest.mark.parametrize("spare", [0, 1])
@pytest.mark.parametrize("count", [2, 70, 5003])
def test_any_alignment_with_any_start(machine, dtype, spare, count):
    def started():
        rng = machine.rng(2)
        rng.standard_normal(spare, "float64" if dtype in ("float64", "complex128") else "float32")
        return rng

    plain = host(started().standard_normal(count, dtype))
    for offset in *range(10), 31, 32, 33, 63:
        buffer = guarded(machine, count + 80, dtype)
        started().standard_normal(out=buffer[offset : offset + count])
        expected = np.full(count + 80, np.nan, dtype)
        expected[offset : offset + count] = plain
        assert_same(buffer, expected)


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16", "complex64"])
@pytest.mark.parametrize("spare", [0, 1])
def test_any_strides(machine, view, dtype, spare):
    buffer, expected = guarded(machine, (60, 71), dtype), np.full((60, 71), np.nan, dtype)
    rng, twin = machine.rng(3), machine.rng(3)
    for generator in rng, twin:
        generator.standard_normal(spare, "float64" if dtype == "float64" else "float32")
    rng.standard_normal(out=view(buffer))
    view(expected)[...] = host(twin.standard_normal(view(expected).shape, dtype))
    assert_same(buffer, expected)


@pytest.mark.parametrize("columns", [700, 701])
def test_a_large_strided_output(machine, columns):
    out = guarded(machine, (columns, 1100), "float32").T
    machine.rng(4).standard_normal(out=out)
    assert_same(out, machine.rng(4).standard_normal(out.shape, "float32"))


def test_strides_that_need_64_bits(roomy):
    out = roomy.xp.empty((2**22 + 1, 1024), "float32")[:, ::2]
    with roomy.only_end_blocks(2):
        roomy.rng(5).standard_normal(out=out)
    expected = reference_normals(5, 512, "float32", first=out.size - 512)
    assert_within(out[-1], expected, 1e-5)


@pytest.mark.parametrize("draw", ["random", "uniform", "lognormal", "truncated_normal", "normal"])
def test_every_draw_takes_out(machine, draw):
    out = guarded(machine, (7, 9), "float32").T
    assert getattr(machine.rng(6), draw)(out=out) is out
    assert_same(out, getattr(machine.rng(6), draw)(size=(9, 7), dtype="float32"))


def test_a_host_array_at_an_odd_address(machine):
    out = np.zeros(8 * 100 + 1, np.uint8)[1:].view(np.float64)
    machine.rng(7).standard_normal(out=out)
    assert_same(out, machine.rng(7).standard_normal(100))


def test_bad_outputs_are_refused(machine):
    rng, xp = machine.rng(8), machine.xp
    rng.standard_normal(1)
    frozen = np.zeros(4)
    frozen.flags.writeable = False
    one = xp.zeros(4)
    for out, options, error, match in [
        (frozen, {}, ValueError, "read-only"),
        (xp.ndarray((4,), "f8", one.data, strides=(0,)), {}, ValueError, "overlaps itself"),
        (xp.ndarray((2, 2), "f8", one.data, strides=(8, 8)), {}, ValueError, "overlaps itself"),
        (xp.zeros(4, "int32"), {}, TypeError, "not int32"),
        (np.zeros(4, ">f8"), {}, TypeError, "not >f8"),
        (one, {"dtype": "float32"}, TypeError, "out holds float64, but dtype is float32"),
        (one, {"size": 5}, ValueError, r"out has shape \(4,\), but the draw has \(5,\)"),
        (one, {"size": (2, 2)}, ValueError, "out has shape"),
        ([0.0] * 4, {}, TypeError, "not list"),
    ]:
        with refused(rng, error, match):
            rng.standard_normal(out=out, **options)
    assert not host(one).any()


def test_device_elements_must_be_aligned(cuda):
    rng, pointer = cuda.rng(9), cuda.xp.zeros(8).data + 1
    with refused(rng, ValueError, "not a multiple of their size"):
        rng.standard_normal(out=cuda.xp.ndarray((4,), "f8", pointer))
