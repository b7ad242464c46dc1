"""Surveying samples that are in a file."""

import contextlib
import gzip
import io
import itertools
import math
import sys
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from gpugauss._backends.cpu.backend import CPU
from gpugauss._check import survey
from gpugauss._check.hypothesis import Rounding
from gpugauss._check.survey import Progress, Survey
from gpugauss._cli.reading import printed, text
from gpugauss._util import dtypes
from gpugauss._util.blocks import Index
from gpugauss._util.dtypes import COMPLEX, REAL, Dtype, HostArray, Shape

ARRAY_SUFFIXES = (".npy", ".npz", ".bin")


class TextOptions(NamedTuple):
    column: str | None
    skip: int
    encoding: str


class _Streamed(NamedTuple):
    """An array in an open file. Its blocks must be read in file order."""

    file: IO[bytes]
    shape: Shape
    dtype: Dtype

    def read(self, index: Index) -> HostArray:
        size = math.prod(cut.stop - cut.start for cut in index) * self.dtype.itemsize
        if len(data := self.file.read(size)) < size:
            raise EOFError("it ends before its last value")
        return np.frombuffer(data, self.dtype)


def _npy(file: IO[bytes], path: Path) -> _Streamed:
    """Read only the header. Unlike `numpy.load`, this can never unpickle."""
    npy = np.lib.format
    try:
        is_first = npy.read_magic(file) == (1, 0)
        header = (npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0)(file)
    except ValueError as error:
        raise EOFError(error) from None
    shape, is_fortran, dtype = header
    if dtype.hasobject:
        raise ValueError(f"{path} holds pickled objects, which are never loaded")
    return _Streamed(file, shape[::-1] if is_fortran else shape, dtype)


def _raw(file: IO[bytes], path: Path, dtype: str | None) -> _Streamed:
    if dtype is None:
        raise ValueError(f"{path} does not say what dtype it holds; give --dtype")
    kind = dtypes.one_of(dtype, REAL + COMPLEX)
    count, rest = divmod(path.stat().st_size, kind.itemsize)
    if rest:
        raise ValueError(f"{path} does not hold a whole number of {kind} values")
    return _Streamed(file, (count,), kind)


@contextlib.contextmanager
def opened_array(path: Path, dtype: str | None) -> Iterator[_Streamed]:
    """Yield the array of a .npy file, of a .npz file that holds one, or of raw values."""
    suffix = path.suffix.lower()
    try:
        with contextlib.ExitStack() as stack:
            file: IO[bytes] = stack.enter_context(path.open("rb"))
            if suffix == ".npz":
                archive = stack.enter_context(zipfile.ZipFile(file))
                if len(names := archive.namelist()) != 1:
                    raise ValueError(f"{path} holds {len(names)} arrays; save just one in a file")
                file = stack.enter_context(archive.open(names[0]))
            yield _raw(file, path, dtype) if suffix == ".bin" else _npy(file, path)
    except (EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"{path} is not a complete {suffix} file: {error}") from None


def of_text(
    path: Path, options: TextOptions, loc: float, scale: float, progress: Progress
) -> Survey:
    """Survey a text file, or standard input for the path "-"."""
    is_stdin = str(path) == "-"
    name = "standard input" if is_stdin else str(path)
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        # Undecodable bytes are harmless in a header, and cause an error in a number.
        raw = sys.stdin.buffer if is_stdin else opener(path, "rb")
        with raw, io.TextIOWrapper(raw, options.encoding, "replace") as file:
            reader = text.Reader(file, name, options.column, options.skip)
            chunks = iter(reader)
            first = next(chunks)
            found = printed.rounding_of(first.values, reader.table.first_texts)
            hypothesis = survey.hypothesis_for(loc, scale, found)
            hypothesis = survey.with_any_lattice(hypothesis, first.values, is_guess=True)
            result = survey.of_chunks(itertools.chain([first], chunks), hypothesis, CPU, progress)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{name} is not a complete .gz file: {error}") from None
    except UnicodeError as error:
        raise ValueError(f"{name} cannot be read ({error}); {text.ENCODING_ADVICE}") from None
    notes = list(reader.notes())
    if hypothesis.rounding != Rounding():
        notes.append(hypothesis.rounding.note)
    return result._replace(notes=tuple(notes), is_text=True)
