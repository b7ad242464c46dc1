"""Reading a text file of numbers, a part at a time.

Every line is read, or counted and named in a note, or an error.
"""

import collections
import contextlib
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from typing import TextIO

import numpy as np

from gpugauss._check.chunks import Chunk
from gpugauss._cli.reading import layout, lines
from gpugauss._cli.reading.lines import Line, LineError, is_number, shown
from gpugauss._util.dtypes import HostArray

MOST_EMPTY_ROWS = 10
ENCODING_ADVICE = "if it is text in another encoding, give that with --encoding, such as utf-16"
_TOTAL = re.compile(r'[\s,;"]*(grand )?(total|sum|mean|average)\b', re.IGNORECASE)
_CHUNK = 1 << 19  # values


class Table:
    """Turns rows into numbers. A row that is too long comes in pieces."""

    def __init__(self, found: layout.Layout) -> None:
        self.layout = found
        self.first_texts: list[str] = []  # of numbers, which show how they were printed
        self.width = self.rows = self.values = self._passed = 0

    def _numbers(self, texts: list[str], line: int) -> HostArray:
        given = texts
        if self.layout.has_decimal_commas:  # A point then fails, as the comma that it becomes.
            texts = [text.translate(lines.SWAPPED_MARKS) for text in texts]
        try:
            try:
                numbers = np.array(texts, np.float64)
            except ValueError:
                numbers = np.array(texts := list(map(lines.respelled, texts)), np.float64)
        except ValueError:
            wrong = "." if self.layout.has_decimal_commas else ","
            bad = next(text.strip() for text in given if wrong in text or not is_number(text))
            advice = layout.COMMA_ADVICE if is_number(bad) else "--column picks one column"
            fault = f"{shown(bad)} is not a number" if bad else "a value is missing"
            is_helpful = is_number(bad) or len(texts) > 1
            raise LineError(line, f"{fault}; {advice}" if is_helpful else fault) from None
        self.first_texts = self.first_texts or texts[: layout.TELLING]
        return numbers

    def read(self, rows: Sequence[str], line: int, goes_on: bool) -> HostArray:
        """Return the rows' samples. If it raises, which names `line`, it has changed nothing."""
        separator, taken, _ = self.layout
        if self.width == 1 and not (goes_on or self._passed):
            with contextlib.suppress(LineError):  # The commonest file needs no splitting.
                numbers = self._numbers(list(rows), line)
                self.rows = self.values = self.rows + len(rows)
                return numbers
        whole = rows[0]
        if taken.stop is None and separator != " " and not goes_on:
            rows = [row.rstrip(separator + " ") for row in rows]
        table = lines.split(rows, separator, line)
        end = self._passed + len(table[0])
        width = self.width or end
        if not goes_on and {end, *map(len, table[1:])} != {width}:
            if end < width and whole.count(separator) >= width - 1 and separator != " ":
                raise LineError(line, "a value is missing")
            raise LineError(line, f"{shown(whole)} has {end} fields, but the first row has {width}")
        if not goes_on and taken.start >= width:
            raise LineError(line, f"there is no column {taken.start + 1}, as it has {width} fields")
        stop = None if taken.stop is None else max(taken.stop - self._passed, 0)
        texts = table[0][max(taken.start - self._passed, 0) : stop]
        texts += [field for row in table[1:] for field in row[taken]]
        numbers = self._numbers(texts, line)
        self.values += numbers.size
        self._passed = end if goes_on else 0
        if not goes_on:
            self.width, self.rows = width, self.rows + len(rows)
        return numbers

    def chunk(self, vectors: list[HostArray]) -> Chunk:
        row = len(range(self.width or layout.UNKNOWN_WIDTH)[self.layout.taken])
        return Chunk(np.concatenate(vectors), *(({0: row}, row) if row > 1 else ({}, 0)))


class Reader:
    """Iterates over chunks of a file's numbers, row by row: all of them, or one column's."""

    table: Table

    def __init__(self, file: TextIO, name: str, column: str | None = None, skip: int = 0) -> None:
        self._file, self._name, self._column, self._skip = file, name, column, skip
        self._header: layout.Header | None = layout.Header(column)  # until the table starts
        self._skipped: collections.Counter[str] = collections.Counter()  # lines, by the reason
        self._first_skipped: dict[str, Line] = {}
        self._stated: Line | None = None  # a first row that should be the count of the rest
        self._last: Line = (0, "")
        self._is_garbled = False

    def notes(self) -> Iterator[str]:
        for reason, (number, text) in sorted(self._first_skipped.items(), key=lambda x: x[1]):
            first = f"line {number:,}, {shown(text)}" if text.strip() else f"line {number:,}"
            more = self._skipped[reason] - 1
            yield f"Skipped {reason}: {first}{f', and {more:,} more' * bool(more)}."
        _, taken, has_decimal_commas = self.table.layout
        if taken.start and taken.stop is None:
            yield "The first column has no name, and was left out as the rows' labels."
        if has_decimal_commas:
            yield "Commas were read as decimal points."
        if (columns := self.table.values // self.table.rows) > 1:
            yield f"All {columns:,} columns were read, row by row."

    def _pass_over(self, line: Line, reason: str, count: int = 1) -> None:
        self._skipped[reason] += count
        self._first_skipped.setdefault(reason, line)

    def _content(self, batch: Sequence[str], first: int) -> Iterator[Line]:
        for number, whole in enumerate(batch, first):
            text = lines.without_comment(whole, may_have_labels=self._column is not None)
            if number <= self._skip:
                self._pass_over((number, whole), "by --skip")
            elif text.strip(' \t,;"'):
                yield number, text
            elif text != whole or not whole.strip(" "):
                self._pass_over((number, whole), "as comments" if text != whole else "as blank")
            else:
                self._pass_over((number, whole), reason := "as empty rows")
                if self._skipped[reason] > MOST_EMPTY_ROWS:
                    fault = f"it is the first of over {MOST_EMPTY_ROWS} rows with no values"
                    raise LineError(self._first_skipped[reason][0], fault)

    def _below_header(self, header: layout.Header, rows: list[Line], goes_on: bool) -> list[Line]:
        for place, line in enumerate(rows):
            if goes_on or header.ends_at(line[1]):
                if layout.states_a_count(rows[place : place + layout.TELLING]):
                    self._stated, place = line, place + 1
                first_rows = rows[place : place + layout.TELLING]
                self.table = Table(layout.of_table(first_rows, header, self._column, goes_on))
                self._header = None
                return rows[place:]
            header.add(line)
            self._pass_over(line, "as a header")
        return []

    def _slowly(self, batch: Sequence[str], first: int, goes_on: bool) -> Iterator[HostArray]:
        rows = list(self._content(batch, first))
        if self._header:
            rows = self._below_header(self._header, rows, goes_on)
        try:
            yield self.table.read([text for _, text in rows], 0, goes_on) if rows else np.empty(0)
        except LineError:  # Find which line it was.
            yield from (self.table.read([text], number, goes_on) for number, text in rows)

    def _vectors(self) -> Iterator[HostArray]:
        for batch, first, goes_on in lines.batches(self._file):
            text = "".join(batch)
            self._is_garbled |= "\ufffd" in text
            if "\0" in text:
                raise ValueError(f"{self._name} is not text; {ENCODING_ADVICE}")
            upward = zip(itertools.count(first + len(batch) - 1, -1), reversed(batch))
            self._last = next((line for line in upward if line[1].strip()), self._last)
            try:
                if self._header or "#" in text or not text:
                    raise LineError(first, "there may be lines to pass over")
                yield self.table.read(filled := list(filter(None, batch)), first, goes_on)
                if blanks := len(batch) - len(filled):
                    self._pass_over((first + batch.index(""), ""), "as blank", blanks)
            except LineError:
                yield from self._slowly(batch, first, goes_on)
        if self._header and self._header.labelled:
            number, text = self._header.labelled
            advice = "--column picks one column"
            if self._column is not None:
                advice = f"no column {self._column!r} was found in it or named above it"
            raise LineError(number, f"{shown(text)} is no row of numbers; {advice}")
        if not self._header and _TOTAL.match(self._last[1]):
            raise LineError(self._last[0], f"{shown(self._last[1])} sums up the rows; remove it")
        if self._stated:
            self._confirm(self._stated)

    def _confirm(self, line: Line) -> None:
        counts, found = list(map(int, lines.fields(line[1]))), self.table.values
        if self.table.rows not in counts and found != math.prod(counts):
            advice = "pass over it with --skip, or write a sample with a decimal point"
            fault = f"{shown(line[1])} looks like a count, but {found:,} values follow"
            raise LineError(line[0], f"{fault}; {advice}")
        self._pass_over(line, "as the count of what follows")

    def __iter__(self) -> Iterator[Chunk]:
        vectors, size, fault = [], 0, " holds no numbers"
        try:
            for vector in self._vectors():
                vectors.append(vector)
                if (size := size + vector.size) >= _CHUNK:
                    yield self.table.chunk(vectors)
                    vectors, size = [], 0
            if not self._header:
                yield from [self.table.chunk(vectors)] if size else []
                return
        except LineError as error:
            fault = f", {error}"
        raise ValueError(f"{self._name}{fault}{f'; {ENCODING_ADVICE}' * self._is_garbled}")
