"""The text of floats, against Python's and NumPy's own."""

import ml_dtypes
import numpy as np
import pytest

from gpugauss._files import shortest


def spelled(values):
    endings = np.full(values.size, ord(" "), np.uint8)
    return shortest.spelled(values, endings).tobytes().decode().split(" ")[:-1]


def by_python(values):
    return [repr(float(text)) for text in values.astype(str)]


def assert_reads_back(values):
    read = np.array(spelled(values), np.float64).astype(values.dtype)
    assert np.array_equal(read, values, equal_nan=True)
    assert np.array_equal(np.signbit(read), np.signbit(values) & ~np.isnan(values))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_any_bits_read_back(dtype):
    assert_reads_back(np.frombuffer(np.random.default_rng(1).bytes(800_000), dtype))


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_every_16_bit_value_reads_back(dtype):
    assert_reads_back(np.arange(1 << 16, dtype=np.uint16).view(dtype).astype(np.float32))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_powers_and_their_neighbours_read_back(dtype):
    with np.errstate(over="ignore"):
        tens = np.array([f"1e{power}" for power in range(-323, 309)], float)
        powers = np.r_[2.0 ** np.arange(-1074, 1024), tens].astype(dtype)
        assert_reads_back(np.r_[powers, np.nextafter(powers, 0), -np.nextafter(powers, np.inf)])


def test_a_float32_that_its_shortest_digits_miss_by_way_of_float64():
    assert_reads_back(np.arange(0x15AE43FC, 0x15AE4400, dtype=np.uint32).view(np.float32))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("scale", [1e-30, 1e-4, 1, 1e5, 1e30])
def test_the_digits_are_the_shortest(dtype, scale):
    values = np.random.default_rng(2).normal(0, scale, 5000).astype(dtype)
    assert spelled(values) == by_python(values)


def test_round_and_special_values():
    values = [0.1, 0.0, -0.0, 1e-5, -1.0, 1e-4, 1500.0, 1e15, -1e16, 1.5e300, 5e-324, 2e-7]
    values += [np.inf, -np.inf, np.nan, -np.nan, 3e-100]
    assert spelled(np.array(values)) == list(map(repr, values))
    assert [spelled(np.array([value]))[0] for value in values] == list(map(repr, values))
