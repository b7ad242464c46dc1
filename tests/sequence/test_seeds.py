"""Seeds, batches and children past their limits are refused before any long work begins."""

import itertools

import numpy as np
import pytest

import gpugauss
from gpugauss._sequence import seeds
from tests.helpers import refused

MAKERS = [
    gpugauss.default_rng,
    lambda seed: gpugauss.Sobol(2, seed),
    lambda seed: gpugauss.BatchGenerator([1, seed]),
]
HUGE = {
    "a range": (lambda: range(10**12), r"more than 2\^24 integers"),
    "a range past a machine word": (lambda: range(10**30), r"more than 2\^24 integers"),
    "a nested range": (lambda: [1, [range(10**12)]], r"more than 2\^24 integers"),
    "repeated arrays": (lambda: [np.ones(2**20, "u4")] * 99, r"more than 2\^24 integers"),
    "a broadcast": (lambda: np.broadcast_to(1, 10**12), r"more than 2\^24 integers"),
    "an integer": (lambda: 1 << 10**7, "10,000,001 bits, and the limit is"),
    "one in a list": (lambda: [1, 1 << 10**7], "10,000,001 bits, and the limit is"),
    "one in an array": (lambda: np.array([1 << 10**7]), "10,000,001 bits, and the limit is"),
}


@pytest.mark.parametrize("make", MAKERS)
@pytest.mark.parametrize("name", HUGE)
def test_a_huge_seed(make, name):
    seed, message = HUGE[name]
    with pytest.raises(ValueError, match=message):
        make(seed())


@pytest.mark.parametrize("seed", [2**5000, range(5000)], ids=["int", "range"])
def test_a_long_seed_is_still_numpys(seed):
    assert gpugauss.default_rng(seed).random_raw() == np.random.PCG64DXSM(seed).random_raw()


NESTED = [[[1, 2], [2**40, 4]], np.array([[1, 2], [2**40, 4]]), (range(1, 3), [[2**40], [], 4])]


@pytest.mark.parametrize("make", MAKERS)
@pytest.mark.parametrize("seed", NESTED)
def test_a_nested_seed_is_its_integers_in_order(make, seed):
    assert make(seed).state == make([1, 2, 2**40, 4]).state


def test_a_state_that_was_saved_from_a_nested_seed():
    """The words are those of NumPy 2.4, which still took nested seeds."""
    rng = gpugauss.default_rng(0)
    nested = {"entropy": [["0x1", "0x2"], ["0x10000000000"]], "spawn_key": [["0x3", "0x4"], "0x5"]}
    rng.state |= {"seed": nested | {"pool_size": 4, "spawned": 1}}
    assert [child.random_raw() for child in rng.spawn(2)] == [
        868130315052483883,
        2392052168081944363,
    ]


@pytest.mark.parametrize("given", [range(10**12), range(10**30), np.broadcast_to(1, 10**12)])
def test_a_huge_batch(given):
    with pytest.raises(ValueError, match=r"seeds has more than 2\^24 items"):
        gpugauss.BatchGenerator(given)


def test_a_batch_from_an_iterator_stops_at_the_limit(monkeypatch):
    monkeypatch.setattr(seeds, "MAX_COUNT", 5)
    assert len(gpugauss.BatchGenerator(iter(range(5)))) == 5
    with pytest.raises(ValueError, match="seeds has more than"):
        gpugauss.BatchGenerator(itertools.count())


def test_too_many_children():
    with refused(rng := gpugauss.default_rng(1), ValueError, "from 0 to 16,777,216, not"):
        rng.spawn(2**31)
    with refused(sobol := gpugauss.Sobol(21201, 1), ValueError, "from 0 to 791, not 1,000,000"):
        sobol.spawn(10**6)


@pytest.mark.parametrize("size", [range(10**12), itertools.count()], ids=["range", "endless"])
def test_a_size_with_endless_axes(size):
    with refused(rng := gpugauss.default_rng(1), ValueError, "more than 32 axes"):
        rng.standard_normal(size)


def test_a_tensor_with_no_axes_is_named_as_a_bad_seed():
    with pytest.raises(TypeError, match="seed must be None"):
        gpugauss.default_rng(pytest.importorskip("torch").tensor(3), device="cpu")
