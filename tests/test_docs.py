"""The examples in the docstrings and the docs run, and the docs' links lead somewhere.

CONTRIBUTING.md says how each language of code block is run.
"""

import doctest
import importlib
import inspect
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import gpugauss
from gpugauss._backends.cuda import detect

ROOT = Path(__file__).parents[1]
PAGES = sorted(page for place in (".", "docs", "bench") for page in (ROOT / place).glob("*.md"))
LANGUAGES = {"python", "py", "text", "sh", "console"}
OPTIONAL = ["torch", "torchsde", "jax", "flax", "dask", "dask_cuda", "zarr"]
MODULES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(ROOT.glob("gpugauss/**/*.py"))
    if ">>>" in path.read_text()
]


class Block(NamedTuple):
    page: Path
    line: int
    language: str
    code: str
    output: str | None  # the text block that follows it


def blocks(page, *languages):
    text = page.read_text()
    fence = r"^```(\w*)\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?"
    return [
        Block(page, text.count("\n", 0, match.start(2)), *match.groups())
        for match in re.finditer(fence, text, re.DOTALL | re.MULTILINE)
        if not languages or match[1] in languages
    ]


def programs():
    """Yield the lists of blocks that each run as one program."""
    for page in PAGES:
        if joined := blocks(page, "python"):
            yield joined
        yield from ([block] for block in blocks(page, "py"))


def imports(program):
    code = "".join(block.code for block in program)
    return set(re.findall(r"^(?:import|from) (?:gpugauss\.)?(\w+)", code, re.MULTILINE))


def for_programs(condition):
    chosen = [program for program in programs() if condition(imports(program))]
    names = [f"{program[0].page.name}:{program[0].line}" for program in chosen]
    return pytest.mark.parametrize("program", chosen, ids=names)


def run(program, capsys):
    code = "".join(block.code for block in program)
    for library in OPTIONAL:
        if library in code:
            pytest.importorskip(library)
    names = {"__name__": "__main__"}
    for block in program:
        exec(compile("\n" * block.line + block.code, block.page, "exec"), names)
        printed = capsys.readouterr().out
        assert block.output in (None, printed), f"line {block.line} printed:\n{printed}"


def shell(script):
    """Run commands in bash, with `gpugauss` standing for the package under test."""
    command = f"{shlex.quote(sys.executable)} -m gpugauss"
    start = f'set -eo pipefail; gpugauss() {{ PYTHONPATH="$0:$PYTHONPATH" {command} "$@"; }}'
    done = subprocess.run(
        ["bash", "-c", f"{start}\n{script}", ROOT], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def commands(page):
    """Return the shell blocks that use gpugauss. The others install or test the project."""
    return [
        block.code
        for block in blocks(page, "sh")
        if all(line.startswith("gpugauss ") for line in block.code.splitlines())
    ]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", MODULES)
def test_docstrings(name, monkeypatch, request):
    if name.startswith("gpugauss.torch"):
        pytest.importorskip("torch")
    if name.startswith("gpugauss.jax"):
        jax = pytest.importorskip("jax")
        request.addfinalizer(lambda: jax.config.update("jax_default_device", None))
        jax.config.update("jax_default_device", "cpu")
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


@for_programs(lambda libraries: not libraries & {"cupy", "torch", "jax"})
def test_python_examples(program, capsys):
    run(program, capsys)


@pytest.mark.slow
@for_programs(lambda libraries: "cupy" not in libraries and libraries & {"torch", "jax"})
def test_the_examples_whose_library_chooses_the_device(cuda, program, capsys):
    run(program, capsys)


@for_programs(lambda libraries: not libraries & {"cupy", "torch", "jax", "numba"})
def test_python_examples_print_the_same_on_a_gpu(cuda, program, capsys):
    run(program, capsys)


@for_programs(lambda libraries: "cupy" in libraries)
def test_the_examples_that_need_a_gpu(cuda, program, capsys, request):
    for library, fixture in ("torch", "torch"), ("jax", "jax_gpu"):
        if library in imports(program):
            request.getfixturevalue(fixture)
    run(program, capsys)


def test_wrong_output_is_noticed(tmp_path, capsys):
    page = tmp_path / "page.md"
    page.write_text("```python\nprint(1 + 1)\n```\n\n```text\n3\n```\n")
    with pytest.raises(AssertionError, match="line 1 printed"):
        run(blocks(page), capsys)


@pytest.mark.slow
@pytest.mark.parametrize("page", list(filter(commands, PAGES)), ids=lambda page: page.name)
def test_command_examples(page):
    missing = set()
    for script in commands(page):
        others = set(re.findall(r"\| (\w+)", script)) - {"gpugauss"}
        if absent := {program for program in others if not shutil.which(program)}:
            missing |= absent
        else:
            shell(script)
    if missing:
        pytest.skip(f"the other commands ran, but not those that need {', '.join(sorted(missing))}")


@pytest.mark.parametrize(
    "block",
    [block for page in PAGES for block in blocks(page, "console")],
    ids=lambda block: f"{block.page.name}:{block.line}",
)
def test_console_examples(block):
    command, _, output = block.code.partition("\n")
    assert shell(command.removeprefix("$ ")) == output


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_block_has_a_known_language(page):
    assert {block.language for block in blocks(page)} <= LANGUAGES


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
