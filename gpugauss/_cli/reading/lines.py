"""Splitting text into lines and fields, and telling what kind of line each is."""

import csv
import re
from collections.abc import Iterator, Sequence
from typing import TextIO

BATCH = 1 << 20  # characters. A longer line is read in pieces, and a field must be shorter.

Line = tuple[int, str]  # its number, from 1, and its text

SWAPPED_MARKS = str.maketrans(",.", ".,")
_SEPARATORS = ";\t,"
_SPELLINGS = str.maketrans("Dd−", "ee-")  # Fortran's exponents, and a typeset minus
# "#N/A", "####" and a label such as "#12" are values.
_COMMENT = re.compile(r'("[^"]*")|(?:^|(?<=\s))(?:#$|##? ).*')
_TIGHT_COMMENT = re.compile(r'("[^"]*")|(?:^|(?<=\s))(?:#$|##? |#[a-z=!%*-]).*')
_NOT_A_NAME = re.compile(  # a malformed number, or a placeholder for a missing one
    r"[-+−(\[]*(\.?\d.*|∞|(?i:[qs]?nan[qs]?|inf)(\W.*)?)"
    r"|#[A-Z#].*|--?|[?.]|\*+|<?N/?A>?|n/a|null|NULL|None|missing|Err:\d+|"
)


class LineError(Exception):
    def __str__(self) -> str:
        return "line {}: {}".format(*self.args)


def separator_of(line: str) -> str:
    unquoted = re.sub('"[^"]*"?', "", line)
    return next((mark for mark in _SEPARATORS if mark in unquoted), " ")


def batches(file: TextIO) -> Iterator[tuple[list[str], int, bool]]:
    """Yield batches of (lines, first line number, whether the line continues in the next batch)."""
    rest, first = "", 1
    while text := file.read(BATCH):
        *lines, rest = (rest + text).split("\n")
        if lines:
            yield lines, first, False
            first += len(lines)
        if len(rest) > BATCH:
            separator = separator_of(rest[:1000])
            if (cut := rest.rstrip(separator + " ").rfind(separator)) < 1:
                raise LineError(first, f"it has a field of over {BATCH:,} characters")
            yield [rest[:cut]], first, True
            rest = rest[cut + 1 :]
    if rest:
        yield [rest], first, False


def without_comment(line: str, may_have_labels: bool) -> str:
    pattern = _COMMENT if may_have_labels else _TIGHT_COMMENT
    return pattern.sub(lambda match: match[1] or "", line) if "#" in line else line


def ends_in_quotes(line: str) -> bool:
    is_odd = line.count('"') % 2 == 1
    return is_odd and bool(re.search(f'(^|{separator_of(line)}) *"([^"]|"")*$', line))


def split(lines: Sequence[str], separator: str, first: int = 0) -> list[list[str]]:
    if '"' not in "".join(lines):
        mark = None if separator == " " else separator
        return [line.split(mark) for line in lines]
    try:
        trimmed = (line.strip(" ") for line in lines)
        rows = list(csv.reader(trimmed, delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        raise LineError(first, error) from None
    if len(rows) != len(lines):
        raise LineError(first, "a quotation mark is not closed")
    return rows


def fields(line: str, separator: str | None = None) -> list[str]:
    return [field.strip() for field in split([line], separator or separator_of(line))[0]]


def respelled(field: str) -> str:
    return field.translate(_SPELLINGS)


def number(field: str) -> float:
    return float(respelled(field).replace(",", "."))


def is_number(field: str) -> bool:
    try:
        number(field)
    except ValueError:
        return False
    return True


def is_fraction(field: str) -> bool:
    return is_number(field) and not field.lstrip("+-−").rstrip(".").isdecimal()


def is_numbers(line: str) -> bool:
    return all(map(is_number, line.split())) or all(map(is_number, filter(None, fields(line))))


def is_value(field: str) -> bool:
    """Return whether a field is a number, a malformed number or a missing-value placeholder."""
    is_prose = len(field.split()) > 1 and not is_number(field.replace(" ", ""))
    return is_number(field) or (not is_prose and bool(_NOT_A_NAME.fullmatch(field)))


def shown(text: str) -> str:
    return repr(text if len(text) <= 40 else text[:40] + "...")
