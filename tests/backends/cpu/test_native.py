"""Compiled code comes from the cache without Numba, and a damaged cache is rebuilt."""

import os
import zipfile
from pathlib import Path

import numpy as np
import pytest

import gpugauss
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


@pytest.mark.parametrize("mode", [0o646, 0o664])
def test_a_file_that_others_can_write_is_replaced(tmp_path, load, mode):
    load()
    (path,) = tmp_path.glob("first/*")
    path.chmod(mode)
    mask = os.umask(0)
    try:
        assert [load(), load()] == [(MASS, True), (MASS, False)]
    finally:
        os.umask(mask)
    assert path.stat().st_mode & 0o777 == 0o644


@pytest.mark.parametrize(("owner", "is_trusted"), [(0, True), (1000, True), (1001, False)])
def test_only_the_users_and_roots_files_are_trusted(monkeypatch, owner, is_trusted):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    assert native._is_trusted(os.stat_result((0o644, 0, 0, 1, owner, *[0] * 5))) == is_trusted


def test_a_zip_has_the_version_of_its_source(tmp_path):
    def version(name, addition):
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            for path in package.rglob("*.py"):
                source = path.read_text() + addition * (path.name == "pcg.py")
                archive.writestr(str(path.relative_to(package.parent)), source)
        return python(f"""
            import sys; sys.path.insert(0, {str(tmp_path / name)!r})
            from gpugauss._util import sources
            assert ".zip" in sources.__file__
            print(sources.digest("gpugauss"))""")

    package = Path(gpugauss.__file__).parent
    assert version("same.zip", "") == native.VERSION != version("next.zip", "changed = 1")


def test_nothing_is_cached_without_the_source(monkeypatch):
    monkeypatch.setattr(native.sources, "digest", lambda _: None)
    assert list(native._folders()) == []


@pytest.mark.slow
def test_the_target_in_numbas_config_file_is_followed(tmp_path):
    pytest.importorskip("yaml")
    (tmp_path / "generic").mkdir()
    (tmp_path / "generic/.numba_config.yaml").write_text("cpu_name: generic")
    code = """
        import os, gpugauss; os.chdir({!r})
        from gpugauss._backends.cpu.compiled import native
        print(gpugauss.default_rng(42, device="cpu").standard_normal(1, "float16"), end=" ")
        print(native._target().processor == "generic")"""
    for folder, is_generic in (tmp_path / "generic", True), (tmp_path, False):
        printed = python(code.format(str(folder)), NUMBA_CACHE_DIR=str(tmp_path))
        assert printed == f"[0.1439] {is_generic}"


BROKEN = """
    import warnings, gpugauss, numba.core.codegen
    from gpugauss._backends.cpu.backend import CPU
    rng = gpugauss.default_rng(42, device="cpu")
    {}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            print(round(rng.normal(), 6), rng.random(9).shape, CPU.engine.name, len(caught))
        except RuntimeError as error:
            print("raised", "cannot compile with this Numba" in str(error))"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("damage", "choice", "expected"),
    [
        ("del numba.core.codegen.CPUCodegen.magic_tuple", "", "0.896807 (9,) numpy 1"),
        ("del numba.core.codegen.CPUCodegen.magic_tuple", "numba", "raised True"),
        ("rng.normal(); del numba.cfunc, numba.core.cgutils.voidptr_t", "", "raised True"),
    ],
)
def test_a_numba_that_renamed_something(tmp_path, damage, choice, expected):
    settings = {"NUMBA_CACHE_DIR": str(tmp_path), "GPUGAUSS_CPU": choice}
    assert python(BROKEN.format(damage), **settings) == expected


def test_another_version_compiles_anew(load, monkeypatch):
    assert load() == (MASS, True)
    monkeypatch.setattr(native, "VERSION", "other")
    monkeypatch.setattr(native, "_build_key", native._build_key.__wrapped__)
    assert load() == (MASS, True)


@pytest.mark.parametrize("arguments", [(), (None, 1), (np.zeros(4)[::2], 1), (np.zeros(4), 0.5)])
def test_bad_arguments_raise_before_any_code_runs(arguments):
    with pytest.raises((TypeError, ValueError)):
        native.function("choices.shuffle").call(*arguments)
