"""Imports run one way, and what users read names only what is public."""

import ast
import graphlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# Each may import only from those before it.
LAYERS = """
    typing _util reference _sequence _distributions _backends _draw _files
    thread_streams lazy brownian generator batch sobol quality _check
    jax numba torch __init__ _cli __main__
""".split()  # noqa: SIM905


def module_at(dotted):
    path = ROOT.joinpath(*dotted.split("."))
    return next((p for p in (path.with_suffix(".py"), path / "__init__.py") if p.is_file()), None)


def imported(text):
    """Yield the package's files that a text imports, even late or only for its types."""
    for node in ast.walk(ast.parse(text)):
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            parent = getattr(node, "module", None)
            name = f"{parent}.{alias.name}" if parent else alias.name
            if name.split(".")[0] == "gpugauss":
                yield module_at(name) or module_at(parent)


def layer(path):
    return LAYERS.index(path.relative_to(ROOT / "gpugauss").parts[0].removesuffix(".py"))


def upward(graph):
    return [(a.name, b.name) for a, used in graph.items() for b in used if layer(b) > layer(a)]


GRAPH = {path: set(imported(path.read_text())) for path in ROOT.glob("gpugauss/**/*.py")}


def test_no_import_goes_up():
    assert upward(GRAPH) == []


def test_one_that_goes_up_is_noticed():
    late = "def f():\n    from gpugauss.generator import Generator"
    graph = {ROOT / "gpugauss/thread_streams.py": set(imported(late))}
    assert upward(graph) == [("thread_streams.py", "generator.py")]


def test_no_modules_import_each_other():
    assert len(list(graphlib.TopologicalSorter(GRAPH).static_order())) == len(GRAPH)


def test_the_public_objects_know_no_gpu_class():
    for path in ROOT.glob("gpugauss/[a-z]*.py"):
        assert [used for used in GRAPH[path] if "cuda" in used.relative_to(ROOT).parts] == []


@pytest.mark.parametrize("pattern", ["examples/*.py", "README.md", "docs/*.md"])
def test_examples_use_public_names(pattern):
    for path in ROOT.glob(pattern):
        assert not re.search(r"gpugauss(\.\w+)*(\.| import )_[a-z]", path.read_text()), path
