"""Compiled code comes from the cache without Numba, and a damaged cache is rebuilt."""

import numpy as np
import pytest

from gpugauss._backends.cpu.compiled import native
from gpugauss._backends.cpu.compiled.source import intervals
from tests.helpers import python

DRAWS = """
    import sys, numpy as np, gpugauss
    rng = gpugauss.default_rng(42, device="cpu")
    print(round(rng.normal(), 6), end=" ")
    rng.normal(np.zeros(3)), rng.truncated_normal(low=1), rng.multivariate_normal([0], [[1]])
    rng.brownian_paths([1, 2], 9), rng.brownian_motion(0, 1, 9)(0.3), gpugauss.Sobol(2).random(4)
    rng.lazy_normal(size=(9, 9))[:, 1]
    print("numba" in sys.modules)"""


@pytest.mark.slow
def test_a_second_process_needs_no_numba(tmp_path):
    outputs = [python(DRAWS, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2)]
    assert outputs == ["0.896807 True", "0.896807 False"]


@pytest.mark.slow
@pytest.mark.parametrize("setting", ["NUMBA_BOUNDSCHECK=1", "NUMBA_OPT=0"])
def test_code_that_needs_numbas_runtime_is_not_loaded_without_it(tmp_path, setting):
    code = "from gpugauss import *; print(default_rng(1, device='cpu').brownian_motion(0, 1)(0.3))"
    settings = dict([setting.split("=")], NUMBA_CACHE_DIR=str(tmp_path))
    assert python(code, **settings) == python(code, **settings) == python(code)


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Load a small function as a new process would. Return its result, and whether it compiled."""
    compiled, describe = [], intervals.of_numbers
    monkeypatch.setattr(intervals, "of_numbers", lambda x: compiled.append(x) or describe(x))
    monkeypatch.setattr(native, "_folders", lambda: [tmp_path / "first", tmp_path / "second"])

    def run():
        compiled.clear()
        numbers = np.resize([0.0, 1, -1, 1], 9)
        native.function.__wrapped__("intervals.of_numbers", "float64").call(numbers)
        return round(numbers[3], 6), bool(compiled)

    return run


DAMAGE = {
    "a page zeroed": lambda data: (data[:512] + bytes(4096) + data[4608:])[: len(data)],
    "a bit flipped": lambda data: data[:900] + bytes([data[900] ^ 1]) + data[901:],
    "truncated": lambda data: data[: len(data) // 2],
    "empty": lambda data: b"",
}
MASS = 0.682689


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_rebuilt(tmp_path, load, damage):
    assert load() == (MASS, True)
    (path,) = tmp_path.glob("first/*")
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    assert [load(), load()] == [(MASS, True), (MASS, False)]


def test_a_folder_that_cannot_be_written_is_passed_over(tmp_path, load):
    (tmp_path / "first").touch()
    (tmp_path / "second").touch()
    assert [load(), load()] == [(MASS, True), (MASS, True)]
    (tmp_path / "second").unlink()
    assert [load(), load()] == [(MASS, True), (MASS, False)]


def test_another_version_compiles_anew(load, monkeypatch):
    assert load() == (MASS, True)
    monkeypatch.setattr(native, "VERSION", "other")
    monkeypatch.setattr(native, "_build_key", native._build_key.__wrapped__)
    assert load() == (MASS, True)


@pytest.mark.parametrize("arguments", [(), (None, 1), (np.zeros(4)[::2], 1), (np.zeros(4), 0.5)])
def test_bad_arguments_raise_before_any_code_runs(arguments):
    with pytest.raises((TypeError, ValueError)):
        native.function("choices.shuffle").call(*arguments)
