"""pyproject.toml against the tree."""

import re
import sys
import tomllib
from pathlib import Path

import pytest

import gpugauss
from gpugauss._util import extras

ROOT = Path(__file__).parents[1]
SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text())


def test_every_package_ships():
    folders = [*ROOT.glob("gpugauss/**/__init__.py"), ROOT / "gpugauss/kernels/__init__.py"]
    found = {".".join(path.parent.relative_to(ROOT).parts) for path in folders}
    assert set(SETTINGS["tool"]["setuptools"]["packages"]) == found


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
