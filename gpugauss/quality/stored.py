"""Surveying samples that are in a file."""

import io
import itertools
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gpugauss.cpu.backend import CPU
from gpugauss.dtypes import HostArray
from gpugauss.quality import rounding, survey, text
from gpugauss.quality.survey import Progress, Survey

_TELLING_VALUES = 4096  # are enough to show how a file was rounded


def is_npy(path: Path) -> bool:
    return path.suffix.lower() == ".npy"


def mapped(path: Path) -> HostArray:
    """Map a .npy file. Unlike `numpy.load`, this has no way to unpickle."""
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError) as error:
        if "Python objects" in str(error):
            raise ValueError(f"{path} holds pickled objects, which are never loaded") from None
        raise ValueError(f"{path} is not a whole .npy file: {error}") from None


def _narrowed(chunks: Iterator[HostArray], found: rounding.Rounding) -> Iterator[HostArray]:
    """Give back a dtype's exact values, which their shortest digits only come near."""
    for chunk in chunks:
        with np.errstate(over="ignore"):
            narrow = chunk.astype(found.dtype)
        yield narrow


def of_text(path: Path, column: str | None, loc: float, scale: float, progress: Progress) -> Survey:
    """Survey a text file, or standard input for the path "-"."""
    is_stdin = str(path) == "-"
    with io.TextIOWrapper(sys.stdin.buffer if is_stdin else path.open("rb"), "utf-8-sig") as file:
        reader = text.Reader(file, "standard input" if is_stdin else str(path), column)
        chunks = iter(reader)
        first = next(chunks)
        found = rounding.of_printed(first[:: -(-first.size // _TELLING_VALUES)])
        hypothesis = survey.hypothesis_for(loc, scale, found)
        result = survey.of_chunks(
            _narrowed(itertools.chain([first], chunks), found), hypothesis, CPU, progress
        )
    notes = reader.notes
    if found != rounding.Rounding():
        notes.append(f"The values are rounded to {found}, and the tests allow for that.")
    return result._replace(notes=tuple(notes), is_text=True)
