"""The CUDA headers, as one text."""

import functools
import importlib.resources
import re

_INCLUDE = re.compile(r'^#include "(\w+\.cuh)"\n', re.MULTILINE)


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
        header = importlib.resources.files("gpugauss.kernels").joinpath(name)
        source = header.read_text(encoding="utf-8").replace("#pragma once\n", "")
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
    return str(importlib.resources.files("gpugauss.kernels"))
