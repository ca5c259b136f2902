"""A table of whole numbers, as spreadsheets and people save it."""

import csv
import io
import re
import reprlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from itertools import islice

from allocator.base.errors import InputError
from allocator.base.sizes import parse_size
from allocator.formats.files import decode

_DELIMITERS = ",;\t|"
_MOST_TITLE_LINES = 100

_GROUPED = re.compile(r"([-+]?[1-9]\d{0,2}([,.'\u2019\s])\d{3}(?:\2\d{3}){0,9})(?:(?!\2)[.,]0{1,30})?")
_GROUPED_IN_LAKHS = re.compile(r"\d{1,2}(?:,\d\d){1,9},\d{3}")
_DECIMAL = re.compile(r"([-+]?\d{1,30})(?:[.,](\d{0,30}))?(?:[eE]([-+]?\d{1,2}))?")
_NEEDS_QUOTES = re.compile('[,"\r\n]')


class Table:
    """The header is the early line in which `recognise` knows the most cells."""

    def __init__(self, data: bytes | str, recognise: Callable[[str], object]) -> None:
        self._text = data if isinstance(data, str) else decode(data)
        best, self.header_line, self.delimiter = -1, 0, ","
        self.header: list[str] = []
        start = list(islice(io.StringIO(self._text[: 2**20], newline=""), _MOST_TITLE_LINES))
        for number, line in enumerate(start, 1):
            for delimiter in _DELIMITERS if line.strip() else "":
                cells = _cells(line, delimiter)
                if cells and (known := len({recognise(cell) for cell in cells} - {None})) > best:
                    best, self.header_line, self.delimiter, self.header = known, number, delimiter, cells
        if not self.header:
            raise InputError("it is empty")
        while self.header and not self.header[-1].strip():
            self.header.pop()
        self.above = [_cells(line, self.delimiter) for line in start[: self.header_line - 1]]
        """The lines before the header."""

    @property
    def lines(self) -> int:
        """How many there are below the header, up to the last that is not blank."""
        text = self._text.rstrip()
        return max(text.count("\n"), text.count("\r")) + 1 - self.header_line

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row that is not blank, with its line, and with exactly the header's columns."""
        lines = islice(io.StringIO(self._text, newline=""), self.header_line, None)
        reader, width = csv.reader(lines, delimiter=self.delimiter, strict=True), len(self.header)
        line = self.header_line + 1
        try:
            for cells in reader:
                if "".join(cells).strip():
                    yield line, cells if len(cells) == width else _trimmed(cells, width, line)
                line = self.header_line + reader.line_num + 1
        except csv.Error as error:
            raise InputError(
                f"this row is not valid CSV ({error}); check its quotes", f"line {line}"
            ) from None

    def number(self, cell: str) -> int:
        """Raises `InputError` with a cause that follows the column's name."""
        if len(cell) < 20 and cell.isdecimal():
            return int(cell)
        text = cell.strip().replace("\N{MINUS SIGN}", "-")
        if _GROUPED_IN_LAKHS.fullmatch(text):
            return int(text.replace(",", ""))
        if grouped := _GROUPED.fullmatch(text):
            digits, mark = grouped.groups()
            might_be_decimal = mark == "." or (mark == "," and self.delimiter == ";")
            if might_be_decimal and digits == text and text.count(mark) == 1:
                raise InputError(
                    f"is ambiguous: {mark!r} in {text!r} may mark thousands or decimals; remove it"
                )
            return int(digits.replace(mark, ""))
        if decimal := _DECIMAL.fullmatch(text):
            units, decimals, exponent = decimal.groups("")
            value = int(units + decimals) * Fraction(10) ** (int(exponent or 0) - len(decimals))
            if decimals.strip("0") and int(exponent or 0) > len(decimals):
                raise InputError(f"may have lost digits in {text!r}; save it without an exponent")
            if value.denominator == 1:
                return int(value)
        elif text[:1].isdecimal() and (text[-1].isalpha() or text[:2].lower() == "0x"):
            return parse_size(text)
        raise InputError(f"must be a whole number, not {reprlib.repr(text)}" if text else "is empty")


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return []


def _trimmed(cells: list[str], width: int, line: int) -> list[str]:
    if len(cells) < width or "".join(cells[width:]).strip():
        advice = "; put quotes around a cell that holds the separator" if len(cells) > width else ""
        raise InputError(
            f"the header has {width} columns, but this row has {len(cells)}{advice}", f"line {line}"
        )
    return cells[:width]


def render(rows: Iterable[Sequence[object]]) -> str:
    """Commas and line feeds, and quotes only where needed, since MiniMalloc reads nothing else."""

    def written(cell: object) -> str:
        if isinstance(cell, str) and _NEEDS_QUOTES.search(cell):
            return '"' + cell.replace('"', '""') + '"'
        return str(cell)

    return "".join([",".join(map(written, row)) + "\n" for row in rows])
