"""Detecting where a text table starts and how it is laid out. Ambiguous input is an error."""

import collections
import itertools
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from gpugauss._cli.reading import lines
from gpugauss._cli.reading.lines import Line, LineError, is_fraction, is_number, is_value, shown

COMMA_ADVICE = "write numbers with a decimal point and no grouping"
SNIFF_ROWS = 200  # rows used to detect the layout, and numbers used to detect the format
UNKNOWN_WIDTH = 1 << 62  # for a first row that has not been read to its end
# How many lines above a table may name its columns, and how many rows below a line are examined.
_NEAR = 5
_QUOTED_LABEL = re.compile('"[^"]*"[^"]*')
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")


class Columns(NamedTuple):
    separator: str
    taken: slice  # the columns that hold samples
    has_decimal_commas: bool
    other_widths: range  # allowed for rows that differ from the first only in trailing text
    names: list[str]  # the names of the first column in `taken`


def _end(row: Sequence[str], counts: Callable[[str], bool]) -> int:
    """Return a row's width, up to the last field for which `counts` is true."""
    return next((end for end in range(len(row), 0, -1) if counts(row[end - 1])), 0)


def _is_above_numbers(texts: Sequence[str], separator: str) -> bool:
    """Return whether a line such as "Gain,1.5" is a header and not a labelled row.

    It is if it, or a later line, has a word in a column where numbers follow.
    """
    top = next((place for place, text in enumerate(texts) if lines.is_numbers(text)), 1)
    rows = [lines.fields(text, separator) for text in texts[: top + _NEAR]]
    columns = itertools.zip_longest(*rows, fillvalue="0" if separator == " " else "")
    of_numbers = (cells for cells in columns if cells[top:] and all(map(is_number, cells[top:])))
    return any(not is_value(cell) for cells in of_numbers for cell in cells[:top])


def _names(text: str, row: str, separator: str) -> list[str]:
    """Split a header line into names. If it is right-aligned with `row`, names may have spaces."""
    ends = [field.end() for field in re.finditer(r"\S+", row)]
    is_aligned = separator == " " and ends[-1:] == [len(text.rstrip())] and '"' not in text + row
    if is_aligned and not any(text[end : end + 1].strip() for end in ends):
        return [text[start:end].strip() for start, end in itertools.pairwise([0, *ends])]
    return lines.fields(text, separator) if text else []


class Header:
    """The lines above the table."""

    def __init__(self, column: str | None) -> None:
        self.column = column
        self._number = int(column) if column and column.isdecimal() else None
        self._name = column.lower() if column is not None and self._number is None else None
        self.near: collections.deque[Line] = collections.deque([(0, "")], _NEAR)
        # The first line that looks like a row and is followed by no line of words.
        self.doubtful: Line | None = None
        # The separator of a line that names the column, since labels may contain other separators.
        self._separator = ""

    def align(self, texts: Sequence[str]) -> tuple[str, list[list[str]], list[list[str]]]:
        """Return the rows' separator, their fields, and the column names in each nearby line."""
        row = texts[0] if any("\t" in text for _, text in self.near) else texts[0].lstrip("\t")
        separator = self._separator or lines.separator_of(row)
        rows = [lines.fields(text, separator) for text in texts]
        width = max(_end(row, bool) for row in rows)
        header = [_names(text, texts[0], separator) for _, text in self.near]
        for names in filter(None, header):
            is_by_r = self._name in [name.lower() for name in names] or _QUOTED_LABEL.fullmatch(row)
            if len(names) == width - 1 and is_by_r and not is_fraction(rows[0][0]):
                names.insert(0, "")  # R does not name the column of row labels.
            elif len(names) < width or (len(names) > width and separator == " "):
                names.clear()
        return separator, rows, header

    def places(self, header: Sequence[Sequence[str]], width: int) -> list[int]:
        """Return the columns that --column may mean, by name or number. Exact case is preferred."""
        named = [pair for names in header for pair in enumerate(names)]
        places = {place for place, name in named if name == self.column}
        places = places or {place for place, name in named if name.lower() == self._name}
        return sorted(place for place in {*places, (self._number or 0) - 1} if 0 <= place < width)

    def takes(self, line: Line, below: Sequence[str]) -> bool:
        """Add a line to the header and return True, or return False if it is the first row."""
        text, (_, previous) = line[1], self.near[-1]
        separator, (fields,), header = self.align([text])
        places, filled = self.places(header, len(fields)), list(filter(None, fields))
        chosen = [fields[place] for place in places] or fields[header[-1][:1] == [""] :]
        if lines.is_numbers(text):  # pandas names unnamed columns 0, 1, 2 and so on.
            if previous or filled != list(map(str, range(len(filled)))):
                return False
        elif all(map(is_value, chosen)) and not _is_above_numbers([text, *below], separator):
            if all(map(is_fraction if self._number else is_number, chosen)):
                return False
            self.doubtful = self.doubtful or line
        elif text == previous and any(map(str.isalnum, text)):  # Header lines never repeat.
            self.doubtful = self.doubtful or self.near[-1]
        else:  # Below the column's name, a word next to a number is a bad value, not a unit.
            is_word = self._name and places and not is_value(chosen[0])
            self.doubtful = line if is_word and any(map(is_number, fields)) else None
        if len(names := lines.fields(text.lower())) > 1 and self._name in names:
            self._separator = lines.separator_of(text)
        self.near.append(line)
        return True


def _index_column(rows: Sequence[Sequence[str]]) -> int | None:
    """Find an index column: consecutive numbers, or whole numbers next to fractional columns."""
    columns = [
        [lines.number(field) for field in column if is_number(field)]
        for column in zip(*rows, strict=False)
    ]
    is_whole = [all(map(float.is_integer, column)) for column in columns]
    for place, column in enumerate(columns if len(columns) > 1 else ()):
        counts = len(column) > 2 and column == [column[0] + step for step in range(len(column))]
        if counts or (is_whole[place] and not all(is_whole) and len(set(column)) > 1):
            return place
    return None


def of_table(first_rows: Sequence[Line], header: Header, continues: bool) -> Columns:
    (number, line), column, last = first_rows[0], header.column, header.near[-1]
    separator, rows, above = header.align([text for _, text in first_rows])
    names, first = above[-1], rows[0]
    if header.doubtful or (len(names) > 1 and any(map(is_fraction, names))):
        number, line = header.doubtful or last
        advice = "if it is a header, give --skip"
        raise LineError(number, f"{shown(line)} is not a row of numbers; {advice}")
    may_be_one = _GROUPED.fullmatch(line.strip()) or ("." not in line and re.search(r"\d,\d", line))
    if separator == "," and may_be_one and len(lines.fields(last[1], ",")) != len(first):
        fault = f"the commas in {shown(line)} may be parts of numbers or separate them"
        raise LineError(number, f"{fault}; {COMMA_ADVICE}, or name the columns in a header")

    # Leading columns are skipped if they are empty, or are unnamed and so hold row labels.
    empty = min(len(row) - _end(row[::-1], bool) for row in rows)
    taken, others = slice(max(empty, int(len(names) > 1 and not names[0])), None), range(0)
    if column is not None:
        places = header.places(above, UNKNOWN_WIDTH if continues else len(first))
        if not places:
            advice = f"give a number from 1 to {len(first)}, or a name from the header"
            advice += ", which must have one name for each column, and not be a comment"
            raise LineError(number, f"there is no column {column!r}; {advice}")
        if len(places) > 1:
            options = " or ".join(str(place + 1) for place in places)
            fault = f"--column {column!r} is ambiguous: by name or number, it is column {options}"
            raise LineError(number, f"{fault}; give one number, and --skip for the header")
        taken = slice(places[0], places[0] + 1)
        others = range(max(_end(first, is_number), taken.stop), max(map(len, above)) + 1)
    if any(name and not field for name, field in zip(names[taken], first[taken], strict=False)):
        raise LineError(number, "a value is missing")
    rows = [row[taken][:100] for row in rows]
    if (index := _index_column(rows)) is not None:
        fault = f"column {taken.start + index + 1} holds only whole numbers, as an index does"
        raise LineError(number, f"{fault}; pick the samples with --column")
    fractions = [field for row in rows for field in row if is_fraction(field)]
    has_commas = bool(fractions) and "," in fractions[0] and (separator != " " or '"' in line)
    if has_commas and all(map(_GROUPED.fullmatch, fractions)):
        fault = f"{shown(fractions[0])} may have a decimal comma or not"
        raise LineError(number, f"{fault}; {COMMA_ADVICE}")
    titles = [name for names in above for name in names[taken][:1] if not is_fraction(name)]
    return Columns(separator, taken, has_commas, others, list(filter(None, titles)))


def states_a_count(first_rows: Sequence[Line]) -> bool:
    """Return whether the first row is a count: whole numbers above rows that end in fractions.

    With only a few rows that could be chance, so it must then equal their count or be much larger
    than their values.
    """
    first, *others = (lines.fields(text) for _, text in first_rows)
    if not (others and all(map(str.isdecimal, first)) and all(is_fraction(r[-1]) for r in others)):
        return False
    counts, reach = list(map(int, first)), max(abs(lines.number(row[-1])) for row in others)
    is_right = len(others) in counts or sum(map(len, others)) in counts
    is_unlike_a_sample = len(first_rows) == SNIFF_ROWS or max(counts) > 3 * reach
    return max(counts) > 1 and (is_right or is_unlike_a_sample)
