"""Hooks for `mkdocs build`, which let the same Markdown work in the repository and on the site.

MkDocs knows only the files in docs/. These hooks add the README and every other file that a page
links to, so that MkDocs can check those links too.
"""

import os
import posixpath
import re
import runpy
from pathlib import Path
from typing import Any

import griffe
from mkdocs.structure.files import File

ROOT = Path(__file__).resolve().parents[1]
DOCS, README = ROOT / "docs", ROOT / "README.md"
COPIED = {".gif", ".jpg", ".npy", ".npz", ".pdf", ".pickle", ".png", ".svg"}  # not shown as text
# The first two alternatives skip code, where `a[0](x)` is no link.
LINK = re.compile(
    r"^ *```.*?^ *```|`[^`\n]*`|\]\((?![a-z]+:)(?P<path>[^)#\s/][^)#\s]*)", re.DOTALL | re.MULTILINE
)


class SharedText(griffe.Extension):  # type: ignore[misc]
    """Insert shared text into the docstrings. Griffe reads the source, and runs no decorators."""

    expanded = staticmethod(runpy.run_path(str(ROOT / "gpugauss/_util/docstrings.py"))["expanded"])

    def on_instance(self, *, obj: Any, **_: Any) -> None:
        if obj.docstring:
            obj.docstring.value = self.expanded(obj.docstring.value + "\n").rstrip()


def _uri(path: Path) -> str:
    """Return where a file or directory of the repository goes on the site."""
    if path == README:
        return "index.md"
    if path.is_relative_to(DOCS) and path.is_file():
        return path.relative_to(DOCS).as_posix()
    name = Path(os.path.relpath(path, ROOT)).as_posix()
    name = re.sub(r"(^|/)\.", r"\1_", name)  # MkDocs leaves out hidden files.
    return f"repository/{name}" + ("" if path.suffix in {".md", *COPIED} else ".md")


def _markdown(path: Path) -> str:
    """Return the page for a Markdown file, a source file or a directory."""
    title = f"# {path.relative_to(ROOT).as_posix()}\n\n"
    if path.is_dir():
        shown = sorted(item for item in path.iterdir() if item.is_file())
        return title + "".join(f"- [{item.name}]({item.name})\n" for item in shown)
    text = path.read_text(encoding="utf-8")
    return text if path.suffix == ".md" else f"{title}`````{path.suffix[1:]}\n{text}\n`````\n"


def _target(page: Path, link: str) -> Path:
    return ((page if page.is_dir() else page.parent) / link).resolve()


def _linked(page: Path) -> list[Path]:
    """Return the files and directories of the repository that a page links to, in order."""
    if page.suffix != ".md" and not page.is_dir():
        return []
    links = [match["path"] for match in LINK.finditer(_markdown(page)) if match["path"]]
    targets = [_target(page, link) for link in links]
    return [target for target in targets if target.exists() and target.is_relative_to(ROOT)]


def _with_site_links(page: Path) -> str:
    def moved(match: re.Match[str]) -> str:
        if not match["path"]:
            return match[0]
        uri = _uri(_target(page, match["path"]))
        return "](" + posixpath.relpath(uri, posixpath.dirname(_uri(page)) or ".")

    text = _markdown(page)
    return LINK.sub(moved, text) if page.suffix == ".md" or page.is_dir() else text


def _navigation() -> list[Any]:
    """List the pages in the order of the README's table, followed by any that it leaves out.

    The pages in docs/NAME/ form a section under docs/NAME.md.
    """
    rows = re.findall(r"^\|.*?\]\(([^)#]+\.md)", README.read_text(encoding="utf-8"), re.MULTILINE)
    listed = [page for row in rows if (page := _target(README, row)).exists()]
    entries: list[Any] = [{"Home": "index.md"}]
    for page in dict.fromkeys([*listed, *sorted(DOCS.glob("*.md"))]):
        children = set(page.with_suffix("").glob("*.md"))
        ordered = [child for child in _linked(page) if child in children] + sorted(children)
        section = [_uri(each) for each in dict.fromkeys([page, *ordered])]
        entries.append({page.stem.capitalize(): section} if children else _uri(page))
    return entries


def on_files(files: Any, config: Any) -> Any:
    """Add the linked files. A link to a missing one stays broken, and MkDocs reports it."""
    waiting, seen = [README, *DOCS.rglob("*.md")], set()
    while waiting:
        if (path := waiting.pop()) in seen:
            continue
        seen.add(path)
        waiting += _linked(path)
        if existing := files.get_file_from_path(_uri(path)):
            if path.suffix == ".md":
                existing.content_string = _with_site_links(path)
        elif path.suffix in COPIED:
            files.append(File.generated(config, _uri(path), abs_src_path=str(path)))
        else:
            files.append(File.generated(config, _uri(path), content=_with_site_links(path)))
    config.nav = _navigation()
    return files
