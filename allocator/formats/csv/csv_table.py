"""A table of whole numbers, as spreadsheets and people save it.

Cells may be quoted, and have commas, semicolons, tabs or bars between them. Columns may come in any order and
case, and there may be blank rows and a title. A repeated column, a row with too many or too few cells, and a
buffer above the header are refused.

A number may be written as `4096.0`, `"4,096"`, `4 096` or `1.048.576`. But `4.096`, and `4,096` between
semicolons, are refused since they may be decimals, and `1.05E+06` since it has lost digits.
"""

import csv
import io
import json
import re
import reprlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from fractions import Fraction
from itertools import chain, compress, islice
from typing import Any, TextIO

import numpy as np

from allocator.base.errors import InputError
from allocator.base.sizes import parse_size
from allocator.formats.files import decode
from allocator.problem.columns import Column, IntArray, Numbers

_DELIMITERS = ",;\t|"
_MOST_TITLE_LINES = 100

_BATCH = 512
"""How many rows are handled at once. Their cells then stay in the cache."""
_LARGEST = 2**62
"""The largest number that is kept in 64 bits."""
_NO_NUMBERS = Numbers.of(np.zeros(0, dtype=np.int64))

_PLAIN_NUMBERS = re.compile(r"(?:[0-9,]++|(?<![0-9])-(?=[0-9]{1,18}\b))++")
_GROUPED = re.compile(r"([-+]?[1-9]\d{0,2}([,.'\u2019\s])\d{3}(?:\2\d{3}){0,9})(?:(?!\2)[.,]0{1,30})?")
_GROUPED_IN_LAKHS = re.compile(r"\d{1,2}(?:,\d\d){1,9},\d{3}")
_DECIMAL = re.compile(r"([-+]?\d{1,30})(?:[.,](\d{0,30}))?(?:[eE]([-+]?\d{1,2}))?")
_NEED_QUOTES = frozenset(',"\r\n')


class Table:
    """A table whose header is the early line in which `recognise` knows the most cells."""

    def __init__(self, data: bytes | str, recognise: Callable[[str], object]) -> None:
        text = (data if isinstance(data, str) else decode(data)).rstrip()
        self._data = data.encode(errors="surrogatepass") if isinstance(data, str) else data
        self._encoding = "utf-8" if isinstance(data, str) else json.detect_encoding(data)
        best, self.header_line, self.delimiter = -1, 0, ","
        self.header: list[str] = []
        start = list(islice(io.StringIO(self._open().read(2**20), newline=""), _MOST_TITLE_LINES))
        for number, line in enumerate(start, 1):
            if not line.strip():
                continue
            for delimiter in _DELIMITERS:
                cells = _cells(line, delimiter)
                if cells and (known := len({recognise(cell) for cell in cells} - {None})) > best:
                    best, self.header_line, self.delimiter, self.header = known, number, delimiter, cells
        if not self.header:
            raise InputError("it is empty")
        while self.header and not self.header[-1].strip():
            self.header.pop()
        self.above = [_cells(line, self.delimiter) for line in start[: self.header_line - 1]]
        """The lines before the header."""
        self.lines = max(text.count("\n"), text.count("\r")) + 1 - self.header_line
        """How many lines there are below the header, up to the last that is not blank."""

    def columns(self, numeric: Mapping[int, str], optional: Collection[int]) -> list[Column]:
        """The cells of the rows that are not blank, column by column.

        `numeric` has the index and the name of each column of numbers. Those in `optional` may have blanks.
        """
        texts: list[list[str]] = [[] for _ in self.header]
        numbers = {index: [_NO_NUMBERS] for index in numeric}
        done = 0
        for rows in self._batches():
            for index, cells in enumerate(zip(*rows, strict=True)):
                if index in numeric:
                    numbers[index].append(self._numbers(cells, numeric[index], index in optional, done))
                else:
                    texts[index] += cells
            done += len(rows)
        return [
            Numbers(*map(np.concatenate, zip(*numbers[index], strict=True))) if index in numeric else cells
            for index, cells in enumerate(texts)
        ]

    def line(self, row: int | None) -> str:
        """The line of a row, not counting blank rows. For `None`, that of the first row that is not CSV."""
        reader, line, index = self._reader(), self.header_line + 1, 0
        with suppress(csv.Error):
            for cells in reader:
                if any(_texts([cells])):
                    if index == row:
                        break
                    index += 1
                line = self.header_line + reader.line_num + 1
        return f"line {line}"

    def _open(self) -> TextIO:
        """The text as a file. A `StringIO` would take four bytes for each character."""
        return io.TextIOWrapper(io.BytesIO(self._data), self._encoding, "surrogatepass", newline="")

    def _reader(self) -> Any:
        lines = islice(self._open(), self.header_line, None)
        return csv.reader(lines, delimiter=self.delimiter, strict=True)

    def _batches(self) -> Iterator[list[list[str]]]:
        """The rows that are not blank, with exactly the header's columns."""
        reader, width, done = self._reader(), len(self.header), 0
        try:
            while batch := list(islice(reader, _BATCH)):
                batch = list(compress(batch, _texts(batch)))
                if set(map(len, batch)) != {width}:
                    batch = [self._trimmed(cells, row) for row, cells in enumerate(batch, done)]
                yield batch
                done += len(batch)
        except csv.Error as error:
            raise InputError(
                f"this row is not valid CSV ({error}); check its quotes", self.line(None)
            ) from None

    def _trimmed(self, cells: list[str], row: int) -> list[str]:
        width = len(self.header)
        if len(cells) < width or any(_texts([cells[width:]])):
            advice = "; put quotes around a cell that holds the separator" if len(cells) > width else ""
            raise InputError(
                f"the header has {width} columns, but this row has {len(cells)}{advice}", self.line(row)
            )
        return cells[:width]

    def _numbers(self, cells: Sequence[str], name: str, optional: bool, first_row: int) -> Numbers:
        """Reads part of a column. Its array holds Python's integers if one is too large for 64 bits."""
        present = list(filter(str.strip, cells)) if optional else cells
        has_blanks = len(present) < len(cells)
        given = (
            np.fromiter(map(bool, map(str.strip, cells)), bool) if has_blanks else np.ones(len(cells), bool)
        )
        if (found := _plain_numbers(present)) is None:
            values: list[int] = []
            try:
                values.extend(map(self.number, present))
            except InputError as error:
                row = first_row + int(np.flatnonzero(given)[len(values)])
                raise InputError(f"{name!r} {error.cause}", self.line(row)) from None
            fits = all(abs(value) <= _LARGEST for value in values)
            found = np.array(values, dtype=np.int64 if fits else object)
        if not has_blanks:
            return Numbers(found, given)
        column = np.zeros(len(cells), dtype=found.dtype)
        column[given] = found
        return Numbers(column, given)

    def number(self, cell: str) -> int:
        """Reads a cell's number, or raises `InputError` with a cause that follows the column's name."""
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


def _plain_numbers(cells: Sequence[str]) -> IntArray | None:
    """The numbers, if each cell is just digits and perhaps a sign, which NumPy reads far more quickly."""
    joined = ",".join(cells)
    if not (all(cells) and _PLAIN_NUMBERS.fullmatch(joined)) or joined.count(",") >= len(cells):
        return None
    numbers = np.fromstring(joined, dtype=np.int64, sep=",")
    return numbers if numbers.max() <= _LARGEST else None  # One that overflows is read as the largest.


def _texts(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """Each row's text, which is empty if the row is blank."""
    return map(str.strip, map("".join, rows))


def render(header: Sequence[str], columns: Sequence[Sequence[str] | IntArray]) -> str:
    """Writes a table with commas and line feeds, and quotes only where needed, as MiniMalloc reads it."""
    parts, row = [",".join(_quoted(header)) + "\n"], ",".join(["%s"] * len(columns)) + "\n"
    for start in range(0, len(columns[0]), _BATCH):
        batch = [column[start : start + _BATCH] for column in columns]
        cells = [part.tolist() if isinstance(part, np.ndarray) else _quoted(part) for part in batch]
        parts.append(row * len(cells[0]) % tuple(chain.from_iterable(zip(*cells, strict=True))))
    return "".join(parts)


def _quoted(texts: Sequence[str]) -> Sequence[str]:
    everything = "".join(texts)
    if not any(mark in everything for mark in _NEED_QUOTES):
        return texts
    return [
        '"' + text.replace('"', '""') + '"' if _NEED_QUOTES.intersection(text) else text for text in texts
    ]
