"""BatchGenerator: row i is what seed i would draw alone."""

import copy
import json
import pickle

import numpy as np
import pytest

import gpugauss
from gpugauss._backends.cuda import transfer
from tests.helpers import METHODS, assert_same, host, refused

SEEDS = [1, 2, 2**80, [3, 4], 2]


def alone(generators, draw):
    return np.stack([host(draw(generator)) for generator in generators])


@pytest.mark.parametrize("dtype", ["float64", "float32", "bfloat16", "complex64"])
@pytest.mark.parametrize("method", METHODS)
def test_rows_match_call_after_call(machine, dtype, method):
    batch = gpugauss.BatchGenerator(SEEDS, device=machine.device)
    singles = list(map(machine.rng, SEEDS))
    for size in (1,), 1024, (3, 11), 0, (), 70_001, 8:

        def draw(generator, size=size):
            return generator.standard_normal(size, dtype, method=method)

        assert_same(draw(batch), alone(singles, draw))


def test_changes_of_kind_and_parameters(machine):
    batch = gpugauss.BatchGenerator(np.arange(300), device=machine.device)
    singles = list(map(machine.rng, range(300)))
    for draw in (
        lambda rng: rng.normal(1, 2, 3, dtype="float32"),
        lambda rng: rng.normal([1, 2, 3, 4], [[1], [2]]),
        lambda rng: rng.normal(),
        lambda rng: rng.normal(np.arange(8), 2, (5, 8), dtype="float32"),
    ):
        assert_same(draw(batch), alone(singles, draw))


def test_a_parameter_for_each_row(machine):
    samples = gpugauss.BatchGenerator([1, 2], device=machine.device).normal([[5], [7]], 0, 3)
    assert host(samples).tolist() == [[5] * 3, [7] * 3]


@pytest.mark.parametrize("columns", [37, 3001])
def test_out(machine, monkeypatch, columns):
    monkeypatch.setattr(transfer, "BUFFER_BYTES", 1000)
    expected = alone(map(machine.rng, SEEDS), lambda rng: rng.standard_normal(columns))
    for out in machine.xp.empty((columns, 5)).T, np.empty((5, columns)):
        gpugauss.BatchGenerator(SEEDS, device=machine.device).standard_normal(out=out)
        assert_same(out, expected)
    with pytest.raises(ValueError, match=r"out has shape \(4, 3\), but the draw has \(5, 3\)"):
        gpugauss.BatchGenerator(SEEDS, device=machine.device).standard_normal(out=np.empty((4, 3)))


def test_one_launch_on_any_stream(software):
    batch, expected = gpugauss.BatchGenerator(SEEDS), software.rng(2).standard_normal(200).get()
    batch.standard_normal(100)
    before = software.software.softgpuLaunches()
    with software.xp.cuda.Stream(non_blocking=True):
        assert_same(batch.standard_normal(100)[1], expected[100:])
    assert software.software.softgpuLaunches() == before + 1


def test_copies_continue_alike(machine):
    batch = gpugauss.BatchGenerator(SEEDS, device=machine.device)
    batch.standard_normal(3)
    twins = copy.copy(batch), copy.deepcopy(batch), pickle.loads(pickle.dumps(batch))
    expected = batch.standard_normal(4)
    for twin in twins:
        assert_same(twin.standard_normal(4), expected)


def test_no_seeds_and_bad_seeds(machine):
    assert gpugauss.BatchGenerator([], device=machine.device).standard_normal(3).shape == (0, 3)
    with pytest.raises(TypeError, match="seeds must be a sequence"):
        gpugauss.BatchGenerator(5)
    with pytest.raises(ValueError, match="not -1"):
        gpugauss.BatchGenerator([1, -1])


@pytest.mark.parametrize("drawn", [0, 3, 1000])
def test_a_state_holds_each_rows_own(machine, drawn):
    batch, other = (gpugauss.BatchGenerator(s, device=machine.device) for s in (SEEDS, [9]))
    singles = list(map(machine.rng, SEEDS))
    for generator in batch, *singles:
        generator.standard_normal(drawn, "float32")
    other.state = saved = json.loads(json.dumps(batch.state))
    assert saved["rows"] == [rng.state | {"seed": None} for rng in singles]
    assert other.state == saved and len(other) == len(SEEDS)
    assert_same(other.standard_normal(5, "float32"), batch.standard_normal(5, "float32"))


def test_a_bad_state_is_refused(machine):
    batch, odd = gpugauss.BatchGenerator([1, 2], device=machine.device), machine.rng(1)
    odd.standard_normal(1)
    for state, error, match in (
        (odd.state, TypeError, "read from BatchGenerator.state"),
        ({"version": 2, "rows": []}, ValueError, "upgrade gpugauss"),
        (
            {"version": 1, "rows": [odd.state, machine.rng(1).state]},
            ValueError,
            "the same kind of spare",
        ),
    ):
        with refused(batch, error, match):
            batch.state = state


@pytest.mark.parametrize("shape", [(3, 4), (3,)])
def test_a_first_axis_as_long_as_the_seeds_needs_a_size(machine, shape):
    batch = gpugauss.BatchGenerator([1, 2, 3], device=machine.device)
    with refused(batch, ValueError, "ambiguous for 3 seeds.*give size or out"):
        batch.normal(np.zeros(shape), 0.1)
    assert batch.normal(np.zeros(shape), 0.1, shape[1:]).shape == shape
    assert batch.normal(np.zeros(shape), 0.1, shape).shape == (3, *shape)
