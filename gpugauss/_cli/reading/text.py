"""Reading a text file of numbers, a part at a time.

No line is dropped silently: each is either read, or counted in a note, or raises an error.
"""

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

MAX_EMPTY_ROWS = 10
ENCODING_ADVICE = "if it is text in another encoding, give that with --encoding, such as utf-16"
_TOTAL = re.compile(r'[\s,;"]*(grand )?(total|sum|mean|average)\b', re.IGNORECASE)
_CHUNK = 1 << 19  # values


class Table:
    """Converts rows to numbers. A very long row arrives in pieces."""

    def __init__(self, found: layout.Columns) -> None:
        self.layout = found
        self.first_texts: list[str] = []  # the first numbers, to show how they were printed
        self.short_row: LineError | None = None  # raised unless the short row is the last
        self.width = self.rows = self.values = self._passed = 0

    def _numbers(self, texts: list[str], line: int) -> HostArray:
        given = texts
        # A decimal point becomes a comma, and so fails to parse.
        if self.layout.has_decimal_commas:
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
        self.first_texts = self.first_texts or texts[: layout.SNIFF_ROWS]
        return numbers

    def read(self, rows: Sequence[str], line: int, continues: bool) -> HostArray:
        """Return the rows' samples. On an error, which names `line`, the table is unchanged."""
        separator, taken, _, other_widths, names = self.layout
        if self.short_row:
            raise self.short_row
        if self.width == 1 and not (continues or self._passed):
            with contextlib.suppress(LineError):  # A file of one column needs no splitting.
                numbers = self._numbers(list(rows), line)
                self.rows = self.values = self.rows + len(rows)
                return numbers
        whole = rows[0]
        if taken.stop is None and separator != " " and not continues:
            rows = [row.rstrip(separator + " ") for row in rows]
        table = lines.split(rows, separator, line)
        end = self._passed + len(table[0])
        width, fault = self.width or end, None
        if not continues and {end, *map(len, table[1:])} - {width, *other_widths}:
            has_gap = end < width and whole.count(separator) >= width - 1 and separator != " "
            differs = f"{shown(whole)} has {end} fields, but the first row has {width}"
            fault = LineError(line, "a value is missing" if has_gap else differs)
            may_be_last = len(rows) == 1 and 0 < end < width and taken == slice(0, None)
            if not may_be_last or (has_gap and names):
                raise fault
        if not continues and taken.start >= width:
            raise LineError(line, f"there is no column {taken.start + 1}, as it has {width} fields")
        stop = None if taken.stop is None else max(taken.stop - self._passed, 0)
        texts = table[0][max(taken.start - self._passed, 0) : stop]
        texts += [field for row in table[1:] for field in row[taken]]
        numbers = self._numbers(texts, line)
        self.values += numbers.size
        self._passed = end if continues else 0
        if not continues:
            self.width, self.rows, self.short_row = width, self.rows + len(rows), fault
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
        # For each reason: the first line that was skipped, and the number skipped.
        self._skipped: dict[str, tuple[Line, int]] = {}
        self._stated: Line | None = None  # a first row that should be the count of the values
        self._last: Line = (0, "")
        self._unclosed: Line | None = None  # a partial row that ends inside quotation marks

    def notes(self) -> Iterator[str]:
        for reason, ((number, text), count) in sorted(self._skipped.items(), key=lambda x: x[1]):
            first = f"line {number:,}, {shown(text)}" if text.strip() else f"line {number:,}"
            yield f"{reason}: {first}{f', and {count - 1:,} more' if count > 1 else ''}."
        table, (_, taken, has_decimal_commas, _, names) = self.table, self.table.layout
        if self._column is not None:
            column = ", ".join([f"column {taken.stop}", *map(shown, names)])
            yield f"Read {column}, whose first value is {table.first_texts[0].strip()}."
        elif taken.start:
            yield f"Left out what is before column {taken.start + 1}: it is empty or has no name."
        if has_decimal_commas:
            yield "Commas were read as decimal points."
        if (columns := len(range(table.width)[taken])) > 1:
            yield f"All {columns:,} columns were read, row by row."
        if table.short_row:
            yield f"The last row has only {table.values % columns:,} of them."

    def _record_skipped(self, line: Line, reason: str) -> tuple[Line, int]:
        first, count = self._skipped.get(reason, (line, 0))
        self._skipped[reason] = first, count + 1
        return self._skipped[reason]

    def _content(self, batch: Sequence[str], first: int) -> Iterator[Line]:
        for number, whole in enumerate(batch, first):
            if self._unclosed and number < self._unclosed[0] + layout.SNIFF_ROWS:
                self._record_skipped((number, whole), "Joined to a quoted field above")
                number, whole = self._unclosed[0], f"{self._unclosed[1]} {whole}"
            elif self._unclosed:
                raise LineError(self._unclosed[0], "a quotation mark is not closed")
            text = lines.without_comment(whole, may_have_labels=self._column is not None)
            self._unclosed = None
            if number <= self._skip:
                self._record_skipped((number, whole), "Skipped by --skip")
            elif lines.ends_in_quotes(text):
                self._unclosed = number, whole
            elif text.strip(' \t,;"'):
                yield number, text
            elif text != whole or not whole.strip(" "):
                kind = "comments" if text != whole else "blank"
                self._record_skipped((number, whole), f"Skipped as {kind}")
            else:
                (earliest, _), count = self._record_skipped(
                    (number, whole), "Skipped as empty rows"
                )
                if count > MAX_EMPTY_ROWS:
                    fault = f"it is the first of over {MAX_EMPTY_ROWS} rows with no values"
                    raise LineError(earliest, fault)

    def _below_header(self, header: layout.Header, rows: list[Line], continues: bool) -> list[Line]:
        texts = [text for _, text in rows]
        for place, line in enumerate(rows):
            if continues or not header.takes(line, texts[place + 1 : place + layout.SNIFF_ROWS]):
                if layout.states_a_count(rows[place : place + layout.SNIFF_ROWS]):
                    self._record_skipped(line, "Skipped as the count of what follows")
                    self._stated, place = line, place + 1
                first_rows = rows[place : place + layout.SNIFF_ROWS]
                self.table, self._header = (
                    Table(layout.of_table(first_rows, header, continues)),
                    None,
                )
                return rows[place:]
            self._record_skipped(line, "Skipped as a header")
        return []

    def _read(self, batch: Sequence[str], first: int, continues: bool) -> list[HostArray]:
        """Parse a batch of lines.

        First try all the lines at once, then only the data rows at once, and finally each row on
        its own, so that an error can name its line.
        """
        if "\0" in (text := "".join(batch)):
            raise ValueError(f"{self._name} is not text; {ENCODING_ADVICE}")
        if not (self._header or self._unclosed or "#" in text or text.count('"') % 2):
            with contextlib.suppress(LineError):
                return [self.table.read(batch, first, continues)]
        rows = list(self._content(batch, first))
        if self._header:
            rows = self._below_header(self._header, rows, continues)
        if len(rows) > 1:
            with contextlib.suppress(LineError):
                return [self.table.read([text for _, text in rows], first, continues)]
        return [self.table.read([text], number, continues) for number, text in rows]

    def _check_the_end(self) -> None:
        if self._unclosed:
            raise LineError(self._unclosed[0], "a quotation mark is not closed")
        if self._header:
            wanted = "row" if self._column is None else f"column {self._column!r}"
            raise ValueError(f"{self._name} has no {wanted} of numbers; --column picks one column")
        if _TOTAL.match(self._last[1]):
            raise LineError(self._last[0], f"{shown(self._last[1])} sums up the rows; remove it")
        if line := self._stated:
            counts, found = list(map(int, lines.fields(line[1]))), self.table.values
            if self.table.rows not in counts and found != math.prod(counts):
                advice = "skip it with --skip, or write a sample with a decimal point"
                fault = f"{shown(line[1])} looks like a count, but {found:,} values follow"
                raise LineError(line[0], f"{fault}; {advice}")

    def __iter__(self) -> Iterator[Chunk]:
        vectors: list[HostArray] = []
        try:
            for batch, first, continues in lines.batches(self._file):
                upward = zip(itertools.count(first + len(batch) - 1, -1), reversed(batch))
                self._last = next((line for line in upward if line[1].strip()), self._last)
                vectors += self._read(batch, first, continues)
                if sum(map(len, vectors)) >= _CHUNK:
                    yield self.table.chunk(vectors)
                    vectors = []
            self._check_the_end()
        except LineError as error:
            raise ValueError(f"{self._name}, {error}") from None
        if any(map(len, vectors)):
            yield self.table.chunk(vectors)
