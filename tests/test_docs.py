"""The examples in the docstrings and the docs run, and the docs' links lead somewhere."""

import doctest
import importlib
import inspect
import re
import shlex
from pathlib import Path

import numpy as np
import pytest

import gpugauss
from gpugauss import _cli as cli
from gpugauss._backends.cuda import detect

ROOT = Path(__file__).parents[1]
PAGES = sorted(page for place in (".", "docs", "bench") for page in (ROOT / place).glob("*.md"))
GPU_PAGE = ROOT / "docs" / "simulations.md"
MODULES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(ROOT.glob("gpugauss/**/*.py"))
    if ">>>" in path.read_text()
]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def run_page(page):
    names = {}
    for block in blocks(page, "python"):
        exec(compile(block, page, "exec"), names)
    assert "gpugauss" in names


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", MODULES)
def test_docstrings(name, monkeypatch):
    if name.startswith("gpugauss.torch"):
        pytest.importorskip("torch")
    if name.startswith("gpugauss.jax"):
        pytest.importorskip("jax")
    monkeypatch.setattr(detect, "driver_version", lambda: None)
    result = doctest.testmod(
        importlib.import_module(name), extraglobs={"gpugauss": gpugauss, "np": np}
    )
    assert result.attempted and not result.failed


def public_objects():
    for owner in gpugauss, gpugauss.reference:
        for name in owner.__all__:
            yield name, (value := getattr(owner, name))
            if inspect.isclass(value):
                for member, item in inspect.getmembers(value):
                    if not member.startswith("_") and (
                        callable(item) or isinstance(item, property)
                    ):
                        yield f"{name}.{member}", item


def test_every_public_name_has_an_example():
    assert [
        name for name, value in public_objects() if ">>>" not in (inspect.getdoc(value) or "")
    ] == []


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if page != GPU_PAGE and blocks(page, "python")],
    ids=lambda p: p.name,
)
def test_python_examples(page):
    if "import torch" in page.read_text():
        pytest.importorskip("torch")
    if "import flax" in page.read_text():
        pytest.importorskip("flax")
    run_page(page)


def test_the_examples_that_need_a_gpu(torch):
    run_page(GPU_PAGE)


def test_command_examples():
    lines = "".join(blocks(ROOT / "docs" / "commands.md", "sh")).splitlines()
    assert len(lines) > 4
    for line in lines:
        program, *arguments = shlex.split(line, comments=True)
        assert (program, cli.run(arguments)) == ("gpugauss", 0)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
