"""Every public name is fully documented, and the site shows it. test_docs.py runs the examples."""

import importlib
import inspect
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from gpugauss._util import docstrings

ROOT = Path(__file__).parents[1]
# Each public module, and the optional library that it needs.
MODULES = {
    "gpugauss": None,
    "gpugauss.jax": "jax",
    "gpugauss.numba": "numba",
    "gpugauss.reference": None,
    "gpugauss.torch": "torch",
    "gpugauss.typing": None,
}
MAX_SIGNATURE = 150  # characters


def public_objects(module):
    """Yield the module, its functions and classes, and the classes' methods and properties."""
    yield module.__name__, module
    defined = [
        name
        for name, value in vars(module).items()
        if inspect.isclass(value) and value.__module__ == module.__name__
    ]
    for name in getattr(module, "__all__", defined):
        if inspect.ismodule(value := getattr(module, name)):
            continue
        yield f"{module.__name__}.{name}", value
        if inspect.isclass(value) and not getattr(value, "_is_protocol", False):
            for member, item in inspect.getmembers(value):
                is_public = not member.startswith("_") or member == "__call__"
                if is_public and (inspect.isfunction(item) or isinstance(item, property)):
                    yield f"{module.__name__}.{name}.{member}", item


@pytest.fixture(params=MODULES)
def objects(request):
    if library := MODULES[request.param]:
        pytest.importorskip(library)
    return dict(public_objects(importlib.import_module(request.param)))


def section(value, title):
    pattern = rf"^{title}\n-+\n(.*?)(?=^[A-Z][\w ]+\n-+$|\Z)"
    found = re.search(pattern, inspect.getdoc(value) or "", re.DOTALL | re.MULTILINE)
    return found[1] if found else ""


def described_parameters(value):
    text = section(value, "Parameters") or section(value, "Attributes") * hasattr(
        value, "__match_args__"
    )
    entries = re.findall(r"^(\S.*?) : .*\n    \S", text, re.MULTILINE)
    return [name.lstrip("*") for entry in entries for name in entry.split(", ")]


def parameters(value):
    names = inspect.signature(value).parameters
    return [name for name in names if name not in ("self", "_")]


def callables(objects):
    return {
        name: value
        for name, value in objects.items()
        if callable(value) and not getattr(value, "_is_protocol", False)
    }


def test_every_public_module_is_listed():
    public = {f"gpugauss.{path.parent.name}" for path in ROOT.glob("gpugauss/[a-z]*/__init__.py")}
    assert public - {"gpugauss.quality"} <= MODULES.keys()


def test_every_parameter_is_described_in_order(objects):
    for name, value in callables(objects).items():
        assert described_parameters(value) == parameters(value), name


def test_an_entry_without_a_description_is_noticed():
    def function(x, y):
        """Parameters
        ----------
        x : int
        y : int
            Described.
        """

    assert (described_parameters(function), parameters(function)) == (["y"], ["x", "y"])


def test_every_result_is_described(objects):
    for name, value in objects.items():
        if inspect.isfunction(value):
            returns_nothing = ") -> None:\n" in inspect.getsource(value)
            assert bool(section(value, "Returns")) != returns_nothing, name


def test_signatures_are_short(objects):
    for name, value in callables(objects).items():
        assert len(str(inspect.signature(value))) <= MAX_SIGNATURE, name


def test_every_name_has_an_example_with_its_output(objects):
    for name, value in objects.items():
        assert re.search(r"^(>>>|\.\.\.) .*\n[^>.\n]", section(value, "Examples"), re.M), name


def test_no_placeholder_is_left(objects):
    for name, value in objects.items():
        assert not re.search(r"^ *\{\w+\}$", inspect.getdoc(value), re.MULTILINE), name


def test_shared_text_takes_the_indentation_of_its_placeholder():
    lines = docstrings.expanded("Uses {n}\n  {n}\n  {'a': 1}\n").splitlines()
    shared = docstrings.SHARED["n"].splitlines()[1:]
    assert lines == ["Uses {n}", *(f"  {line}" for line in shared), "  {'a': 1}"]


def test_an_unknown_placeholder_raises():
    with pytest.raises(KeyError, match="sise"):
        docstrings.expanded("Draw.\n    {sise}\n")


def run(*arguments, **options):
    command = [sys.executable, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


@pytest.mark.slow
def test_it_works_without_docstrings():
    code = (
        "import gpugauss; [getattr(gpugauss, name) for name in gpugauss.__all__];"
        "print(gpugauss.Generator.normal.__doc__, gpugauss.default_rng(42, device='cpu').random())"
    )
    result = run("-OO", "-c", code, env=os.environ | {"GPUGAUSS_CPU": "numpy"})
    assert result.stdout == "None 0.6684007764691958\n", result.stderr


@pytest.mark.slow
def test_the_skipped_examples_in_a_process_of_their_own():
    """`enable()` cannot be undone, and the examples of `gpugauss.typing` need PyTorch."""
    pytest.importorskip("torch")
    code = """if True:
        import doctest, gpugauss, gpugauss.torch, gpugauss.typing as types
        runner = doctest.DocTestRunner()
        for item in types.TorchDtype, types.TorchDevice, gpugauss.torch.enable:
            text = item.__doc__.replace("# doctest: +SKIP", "")
            runner.run(doctest.DocTestParser().get_doctest(text, globals(), "example", None, 0))
        print(runner.failures, runner.tries)"""
    result = run("-c", code)
    assert result.stdout == "0 9\n", result.stdout + result.stderr


@pytest.fixture
def build(tmp_path):
    """Return a function that builds the site from a copy of the reference, with a given README."""
    pytest.importorskip("mkdocstrings")
    for name in "gpugauss", "scripts", "docs/reference":
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in "mkdocs.yml", "docs/reference.md":
        shutil.copy(ROOT / name, tmp_path / name)

    def build(readme):
        (tmp_path / "README.md").write_text(readme)
        return run("-m", "mkdocs", "build", cwd=tmp_path)

    return build


@pytest.mark.slow
def test_the_site_shows_every_public_name(build, tmp_path):
    result = build("[A script](scripts/fit_polynomials.py), [all](scripts/), `a[0](x)`")
    assert result.returncode == 0, result.stderr
    site = tmp_path / "build" / "site"
    assert (site / "repository/scripts/fit_polynomials.py.html").is_file()
    html = "".join(page.read_text() for page in site.glob("reference/*.html"))
    assert "The shape of the result. The default" in html and "{size}" not in html
    for module, library in MODULES.items():
        if library is None or importlib.util.find_spec(library):
            names = {name for name, _ in public_objects(importlib.import_module(module))}
            assert [name for name in names - {"gpugauss"} if f'id="{name}"' not in html] == []


@pytest.mark.slow
def test_broken_links_fail_the_build(build):
    result = build("[a](docs/absent.md) [b](examples/absent.py) [c](docs/reference.md#no-heading)")
    assert result.returncode != 0
    warnings = "".join(re.findall(r"WARNING.*", result.stderr))
    assert all(name in warnings for name in ("absent.md", "absent.py", "#no-heading"))
