"""The CUDA headers, as one text."""

import functools
import re
from pathlib import Path

_INCLUDE = re.compile(r'^#include "(\w+\.cuh)"\n', re.MULTILINE)
_PACKAGE = Path(__file__).parents[2]


class MissingKernelsError(FileNotFoundError):
    """This copy of the package lacks a CUDA header."""


def _header(name: str) -> Path:
    """Find a header: inside the package once it is installed, and beside it in a checkout."""
    for folder in _PACKAGE, _PACKAGE.parent:
        if (path := folder / "kernels" / name).is_file():
            return path
    raise MissingKernelsError(
        f"gpugauss's CUDA kernels are missing: there is no kernels/{name} in {_PACKAGE} or beside"
        " it; install gpugauss again"
    )


@functools.cache
def inlined(*headers: str) -> str:
    """Return the headers with all that they include written out.

    CuPy's kernel cache does not look into included files, and would serve stale kernels.
    """
    seen = set()

    def text(name: str) -> str:
        if name in seen:
            return ""
        seen.add(name)
        source = _header(name).read_text(encoding="utf-8").replace("#pragma once\n", "")
        return _INCLUDE.sub(lambda match: text(match[1]), source)

    return "".join(map(text, headers))


def device_source() -> str:
    """Return CUDA text that defines `gpugauss::Streams`, to put before your kernel's source.

    >>> "struct Streams" in gpugauss.device_source()
    True
    """
    # Compiler messages then count lines from the start of the user's own text.
    return inlined("gpugauss.cuh") + "#line 1\n"


def get_include() -> str:
    """Return the folder to give nvcc with -I, for `#include <gpugauss.cuh>`.

    >>> import pathlib
    >>> (pathlib.Path(gpugauss.get_include()) / "gpugauss.cuh").is_file()
    True
    """
    return str(_header("gpugauss.cuh").parent)
