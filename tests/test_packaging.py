"""pyproject.toml against the tree."""

import re
import shutil
import sys
import tomllib
from pathlib import Path

import pytest

import gpugauss
from gpugauss._util import extras
from tests.helpers import python

ROOT = Path(__file__).parents[1]
SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text())


def test_every_package_ships():
    folders = ROOT.glob("gpugauss/**/__init__.py")
    found = {".".join(path.parent.relative_to(ROOT).parts) for path in folders}
    assert set(SETTINGS["tool"]["setuptools"]["packages"]) == found | {"gpugauss.kernels"}


@pytest.mark.parametrize("kernels", ["kernels", "gpugauss/kernels"], ids=["checkout", "installed"])
def test_the_kernels_are_found_without_symlinks(cuda, tmp_path, kernels):
    def symlinks(folder, names):
        return [name for name in names if Path(folder, name).is_symlink()]

    shutil.copytree(ROOT / "gpugauss", tmp_path / "gpugauss", ignore=symlinks)
    shutil.copytree(ROOT / "kernels", tmp_path / kernels)
    code = (
        f"import sys; sys.path.insert(0, {str(tmp_path)!r}); import gpugauss;"
        "print(gpugauss.default_rng(42).standard_normal(3).device.id, gpugauss.get_include())"
    )
    assert python(code) == f"0 {tmp_path / kernels}"


def test_only_one_module_imports_cupy():
    sources = ROOT.glob("gpugauss/**/*.py")
    importers = [p.name for p in sources if re.search(r"(import|from) cupy", p.read_text())]
    assert importers == ["gpu.py"]


@pytest.mark.parametrize("extra", extras.REQUIREMENTS)
def test_install_hints_match_the_extras(extra):
    assert extras.REQUIREMENTS[extra] == SETTINGS["project"]["optional-dependencies"][extra]


def test_a_missing_extra_names_the_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "dask.array", None)
    with pytest.raises(ImportError, match=r'pip install "dask\[array\]'):
        gpugauss.default_rng(1).lazy_normal(size=3).to_dask()
