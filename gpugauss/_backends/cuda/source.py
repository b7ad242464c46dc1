"""Finding the CUDA headers, and joining them into one source text."""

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
    """Return the text of the headers, with each `#include` of ours replaced by its file.

    CuPy's kernel cache ignores changes to included files, and would return stale kernels.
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
    """Return the CUDA C++ source that lets your own kernel draw random numbers.

    Put it before your kernel's source in `cupy.RawKernel`, or pass it as the `preamble` of
    `cupy.ElementwiseKernel`. It defines `gpugauss::Streams`, the type of the kernel parameter that
    receives `Generator.streams()`.

    Returns
    -------
    source : str
        The text of `gpugauss.cuh` and the headers that it includes.

    Raises
    ------
    FileNotFoundError
        If the headers are missing from the installation.

    Examples
    --------
    >>> source = gpugauss.device_source() + '''
    ... extern "C" __global__ void fill(gpugauss::Streams streams, float* out) {
    ...   out[threadIdx.x] = streams[threadIdx.x].normal();
    ... }'''
    >>> "struct Streams" in source
    True
    """
    # Compiler messages then count lines from the start of the user's own text.
    return inlined("gpugauss.cuh") + "#line 1\n"


def get_include() -> str:
    """Return the directory of gpugauss's CUDA headers, for compiling with nvcc.

    Pass it to nvcc with `-I`, compile as C++17, and write `#include <gpugauss.cuh>`.

    Returns
    -------
    directory : str
        The path of the directory that holds `gpugauss.cuh`.

    Raises
    ------
    FileNotFoundError
        If the headers are missing from the installation.

    Examples
    --------
    >>> import pathlib
    >>> (pathlib.Path(gpugauss.get_include()) / "gpugauss.cuh").is_file()
    True
    """
    return str(_header("gpugauss.cuh").parent)
