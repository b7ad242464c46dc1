"""Reading a text file of numbers, a part at a time. What has two readings is refused."""

import csv
import re
from collections.abc import Iterator
from typing import TextIO

import numpy as np

from gpugauss.dtypes import HostArray

LONGEST_LINE = 1 << 26  # characters
MOST_HEADER_LINES = 5
_CHUNK = 1 << 16  # values

# A spreadsheet's "#N/A" and an old C library's "1.#INF" are bad values, not comments.
_COMMENT = re.compile(r"(?<!\.)#(?!N/A|[A-Z]+(/0)?[!?]).*")
_LOOKS_NUMERIC = re.compile(r"[-+(\[]*\.?\d|#|[-+]?(nan|inf|infinity)$", re.IGNORECASE)
_FRACTION = re.compile(r"[-+]?\d*\.\d+(e[-+]?\d+)?", re.IGNORECASE)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_INNER_COMMA = re.compile(r"\d,\d")
_COMMA_ADVICE = "write numbers with a decimal point and no grouping"


class _LineError(Exception):
    """What is wrong with the current line."""


def _shown(text: str) -> str:
    return repr(text if len(text) <= 40 else text[:40] + "...")


def _separator(line: str) -> str:
    unquoted = re.sub('"[^"]*"', "", line)
    return next((mark for mark in ";\t," if mark in unquoted), " ")


def _fields(line: str, separator: str) -> list[str]:
    if '"' in line:
        fields = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    else:
        fields = line.split(None if separator == " " else separator)
    fields = [field.strip() for field in fields]
    while fields and not fields[-1]:
        fields.pop()
    return fields


def _number(field: str) -> float:
    try:
        return float(field)
    except ValueError:
        if not field:
            raise _LineError("a value is missing") from None
        advice = f"; {_COMMA_ADVICE}" if _INNER_COMMA.search(field) else ""
        raise _LineError(f"{_shown(field)} is not a number{advice}") from None


def _has_doubtful_commas(line: str) -> bool:
    return bool(_GROUPED.fullmatch(line) or ("." not in line and _INNER_COMMA.search(line)))


def _is_header(line: str, may_have_labels: bool) -> bool:
    separator = _separator(line)
    named = [field for field in _fields(line, separator) if field]
    if named == [str(place) for place in range(len(named))]:  # as pandas names unnamed columns
        return True
    # A row of a table may begin with a label, but then it goes on with a fraction.
    if (may_have_labels or separator != " ") and any(map(_FRACTION.fullmatch, named)):
        return False
    return not _LOOKS_NUMERIC.match(named[0])


class Reader:
    """Iterates over vectors of a file's numbers, row by row: all of them, or one column's."""

    def __init__(self, file: TextIO, name: str, column: str | None = None) -> None:
        self.notes: list[str] = []
        self._file, self._name, self._column = file, name, column
        self._headers: list[str] = []
        self._line_number = 0
        self._separator = " "
        self._width = 0  # of the first row of data
        self._place: int | None = None  # of the chosen column

    def _lines(self) -> Iterator[str]:
        while line := self._file.readline(LONGEST_LINE):
            self._line_number += 1
            if len(line) == LONGEST_LINE:
                raise _LineError(f"it is past the limit of {LONGEST_LINE:,} characters")
            line = (_COMMENT.sub("", line) if "#" in line else line).replace("−", "-").strip()
            if line.strip(" \t,;"):
                yield line

    def _begin(self, line: str) -> None:
        """Take the table's layout from its first row of data, and the header above it."""
        self._separator = _separator(line)
        self._width = len(_fields(line, self._separator))
        names = _fields(self._headers[-1], self._separator) if self._headers else []
        has_names = len(names) == self._width
        if self._separator == "," and not has_names and _has_doubtful_commas(line):
            raise _LineError(
                f"the commas in {_shown(line)} may be parts of numbers or separate them;"
                f" {_COMMA_ADVICE}, or name the columns in a header"
            )
        if self._headers:
            self.notes.append(f"Skipped as a header: {', '.join(map(_shown, self._headers))}.")
        if self._column is None:
            if self._width > 1:
                self.notes.append(f"All {self._width:,} columns were read, row by row.")
        elif has_names and self._column in names and not self._column.isdecimal():
            self._place = names.index(self._column)
        elif self._column.isdecimal() and 1 <= int(self._column) <= self._width:
            self._place = int(self._column) - 1
        else:
            raise _LineError(
                f"there is no column {self._column!r}; give a name from the header,"
                f" or a number from 1 to {self._width}"
            )

    def _values(self, line: str) -> list[float]:
        if self._width == 1:
            try:  # The commonest file needs no splitting.
                return [float(line)]
            except ValueError:
                pass
        fields = _fields(line, self._separator)
        if len(fields) != self._width:
            raise _LineError(
                f"{_shown(line)} has {len(fields)} fields, but the first row has {self._width}"
            )
        if self._place is not None:
            return [_number(fields[self._place])]
        try:
            return [_number(field) for field in fields]
        except _LineError as error:
            raise _LineError(
                f"{error}{'; --column picks one column' * (self._width > 1)}"
            ) from None

    def _rows(self) -> Iterator[list[float]]:
        for line in self._lines():
            if not self._width:
                room = len(self._headers) < MOST_HEADER_LINES
                if room and _is_header(line, self._column is not None):
                    self._headers.append(line)
                    continue
                self._begin(line)
            yield self._values(line)

    def _checked(self, values: list[float]) -> HostArray:
        vector = np.array(values)
        if self._place is None and self._width > 1:
            steps = np.diff(vector[:: self._width])
            if steps.size > 1 and (steps == 1).all():
                raise ValueError(
                    f"{self._name}: its first column counts rows; pick the samples with --column"
                )
        return vector

    def __iter__(self) -> Iterator[HostArray]:
        values: list[float] = []
        try:
            for row in self._rows():
                values += row
                if len(values) >= _CHUNK:
                    yield self._checked(values)
                    values = []
        except (_LineError, csv.Error) as error:
            raise ValueError(f"{self._name}, line {self._line_number}: {error}") from None
        except UnicodeDecodeError:
            raise ValueError(f"{self._name} is neither UTF-8 text nor named .npy") from None
        if not self._width:
            raise ValueError(f"{self._name} holds no numbers")
        if values:
            yield self._checked(values)
