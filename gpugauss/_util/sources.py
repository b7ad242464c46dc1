"""Identifying this package's code, for the keys of caches."""

import functools
import hashlib
import importlib.resources
from collections.abc import Iterator
from importlib.resources.abc import Traversable


def _sources(folder: Traversable) -> Iterator[bytes]:
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.name.endswith(".py"):
            yield entry.read_bytes()
        elif entry.name != "__pycache__" and entry.is_dir():
            yield from _sources(entry)


@functools.cache
def digest(package: str) -> str | None:
    """Hash a package's source, in a folder or a zip. Return None if it came without its source."""
    root = importlib.resources.files(package)
    if not root.joinpath("__init__.py").is_file():
        return None
    return hashlib.sha256(b"\0".join(_sources(root))).hexdigest()[:16]
