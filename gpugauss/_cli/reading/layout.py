"""Where a table starts, and how it is laid out. What has two readings is refused."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from gpugauss._cli.reading import lines
from gpugauss._cli.reading.lines import Line, LineError, is_fraction, is_number, is_value, shown

COMMA_ADVICE = "write numbers with a decimal point and no grouping"
TELLING = 200  # rows show a table's layout, and numbers their spelling
UNKNOWN_WIDTH = 1 << 62  # of a first row that has not ended
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")


class Layout(NamedTuple):
    separator: str
    taken: slice  # the columns that hold samples
    has_decimal_commas: bool


class Header:
    """The lines above the table."""

    def __init__(self, column: str | None) -> None:
        self._column = column
        place = int(column) if column and column.isdecimal() else 0
        self._chosen = slice(max(place - 1, 0), place)  # empty, unless the column is a number
        self.last: Line = (0, "")  # of words, which may name the columns
        self.doubtful: Line | None = None  # the first after it that looks like a row of bad values
        self.labelled: Line | None = None  # the first that looks like a row with a label

    def separator(self, row: str) -> str:
        """A row's labels may hold other marks, so a header that names the column decides."""
        names = lines.fields(self.last[1])
        return lines.separator_of(self.last[1] if len(names) > 1 and self._column in names else row)

    def names(self, row: str) -> list[str]:
        """Return a name for each of a row's fields, or none."""
        separator = self.separator(row)
        names, width = lines.fields(self.last[1], separator), len(lines.fields(row, separator))
        is_quoted_once = row.startswith('"') and row.count('"') == 2
        if len(names) == width - 1 and (is_quoted_once or self._column in names):
            return ["", *names]  # R gives the column of the rows' labels no name.
        return names if len(names) == width else []

    def ends_at(self, line: str) -> bool:
        fields, names = lines.fields(line), self.names(line)
        filled = list(filter(None, fields))
        if filled == list(map(str, range(len(filled)))) and not self.last[0]:
            return False  # pandas numbers the columns that have no names
        if all(map(is_number, filled)) or all(map(is_number, line.split())):
            return True
        if self._column is None:
            return names[:1] == [""] and all(map(is_number, filled[1:] or [""]))
        return self._column in names or any(map(is_fraction, fields[self._chosen]))

    def add(self, line: Line) -> None:
        fields = lines.fields(line[1])
        holds_values = all(map(is_value, fields[self._chosen] or fields))
        if holds_values and not all(map(is_number, filter(None, fields))):
            self.doubtful = self.doubtful or line
        else:
            self.last, self.doubtful = line, None
        if len(fields) > 1 and any(map(is_fraction, fields)):
            self.labelled = self.labelled or line


def _place(column: str, names: Sequence[str], width: int, number: int) -> int:
    places = {place + 1 for place, name in enumerate(names) if name == column}
    places |= {int(column)} if column.isdecimal() and 1 <= int(column) <= width else set()
    if len(places) == 1:
        return places.pop() - 1
    if places:
        raise LineError(
            number,
            f"--column {column!r} is ambiguous: by the header's names and by counting, it may be"
            f" column {' or '.join(map(str, sorted(places)))}; pass over the header with --skip,"
            " and give that number",
        )
    advice = f"give a name from the header, or a number from 1 to {width}"
    raise LineError(number, f"there is no column {column!r}; {advice}")


def _index_column(rows: Sequence[Sequence[str]]) -> int | None:
    """Return the place of a column of whole numbers among fractions, or of one that counts."""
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


def of_table(
    first_rows: Sequence[Line], header: Header, column: str | None, goes_on: bool
) -> Layout:
    number, line = first_rows[0]
    separator, names = header.separator(line), header.names(line)
    if header.doubtful or (len(names) > 1 and any(map(is_fraction, names))):
        number, line = header.doubtful or header.last
        raise LineError(
            number, f"{shown(line)} is no row of numbers; if it is a header, give --skip"
        )
    if line.startswith("\t") and not names:
        separator = " "  # It is indented.
    may_be_one = _GROUPED.fullmatch(line.strip()) or ("." not in line and re.search(r"\d,\d", line))
    if separator == "," and may_be_one and not names:
        advice = f"{COMMA_ADVICE}, or name the columns in a header"
        raise LineError(
            number,
            f"the commas in {shown(line)} may be parts of numbers or separate them; {advice}",
        )

    rows = [lines.fields(text, separator) for _, text in first_rows]
    taken = slice(int(len(names) > 1 and not names[0]), None)  # A column with no name holds labels.
    if column is not None:
        width = UNKNOWN_WIDTH if goes_on else len(rows[0])
        taken = slice(place := _place(column, names, width, number), place + 1)
    if any(name and not field for name, field in zip(names[taken], rows[0][taken], strict=False)):
        raise LineError(number, "a value is missing")
    rows = [row[taken][:100] for row in rows]
    if (index := _index_column(rows)) is not None:
        fault = f"column {taken.start + index + 1} holds only whole numbers, as an index does"
        raise LineError(number, f"{fault}; pick the samples with --column")
    fractions = [field for row in rows for field in row if is_fraction(field)]
    has_commas = bool(fractions) and "," in fractions[0] and (separator != " " or '"' in line)
    if has_commas and all(map(_GROUPED.fullmatch, fractions)):
        raise LineError(
            number, f"{shown(fractions[0])} may have a decimal comma or not; {COMMA_ADVICE}"
        )
    return Layout(separator, taken, has_commas)


def states_a_count(first_rows: Sequence[Line]) -> bool:
    """Return whether the first row is of whole numbers, above rows that all end in fractions.

    Above only a few rows that may be chance, so it must then be their count or far from them.
    """
    first, *others = (lines.fields(text) for _, text in first_rows)
    if not (others and all(map(str.isdecimal, first)) and all(is_fraction(r[-1]) for r in others)):
        return False
    counts, reach = list(map(int, first)), max(abs(lines.number(row[-1])) for row in others)
    is_right = len(others) in counts or sum(map(len, others)) in counts
    return max(counts) > 1 and (is_right or len(first_rows) == TELLING or max(counts) > 3 * reach)
