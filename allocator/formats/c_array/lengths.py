"""Finds the places in a C or C++ file that state an array's length."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from allocator.base.errors import InputError
from allocator.formats.c_array.syntax import DIRECTIVE, NAME, NUMBER, value_of

_CLAUSE = re.compile(rf"{DIRECTIVE}|[^;,}}#]+")
_LENGTH_WORD = re.compile(r"([Ll]en(gth)?|[Ss]ize|[Bb]ytes)(?![a-z])|(LEN(GTH)?|SIZE|BYTES)(?![A-Z])")
_OF_SOMETHING_ELSE = re.compile(r"^size_t$|arena|input|output", re.IGNORECASE)


class Length(NamedTuple):
    """A constant, macro or function that gives the array's length."""

    name: re.Match[str]
    number: re.Match[str] | None
    """The number that states it, or `None` if the compiler works it out."""


def lengths_in(code: str, declarator: re.Match[str], size: int) -> Iterator[Length]:
    """Yields each definition of the array's size that is its bound, or is named like a length."""
    array = declarator["name"]
    for clause in _CLAUSE.finditer(code):
        names = NAME.finditer(code, *clause.span())
        name = next((each for each in names if _may_be_length(each[0], declarator)), None)
        if name is None or clause.start() <= declarator.start("name") < clause.end():
            continue
        number = _whole_value(code, name.end(), clause.end())
        if number and value_of(number) == size:
            yield Length(name, number)
        elif number and is_length_of(array, name[0]):
            raise InputError(f"{name[0]!r} is {number[0]}, but the array has {size} bytes; export it again")
        elif re.search(rf"\bsizeof[\s(]*{array}\b|\b{array}\.size\b", clause[0]):
            yield Length(name, None)


def is_length_of(array: str, name: str) -> bool:
    """Whether the name can mean nothing but the array's length."""
    return bool(re.fullmatch(f"{array}_?(len|length|size)", name, re.IGNORECASE))


def _may_be_length(name: str, declarator: re.Match[str]) -> bool:
    array = declarator["name"]
    if name == declarator["bound"].strip() or is_length_of(array, name):
        return True
    return name != array and bool(_LENGTH_WORD.search(name)) and not _OF_SOMETHING_ELSE.search(name)


def _whole_value(code: str, start: int, end: int) -> re.Match[str] | None:
    """The number with which a definition ends, unless that is only part of a formula."""
    numbers = list(NUMBER.finditer(code, start, end))
    if not numbers or re.search(r"[-+*/%|&?]|<<|>>", code[start:end]):
        return None
    return None if code[numbers[-1].end() : end].strip("uUlLzZ) \t\r\n") else numbers[-1]


def length_spans(code: str, declarator: re.Match[str], lengths: Sequence[Length]) -> set[tuple[int, int]]:
    """Where a new length goes: the lengths' numbers, and each bound of the array that is not one of them."""
    array, names = declarator["name"], {each.name[0] for each in lengths}
    declarations = re.finditer(
        rf"\bextern\b[^;]*?(?:\b{array}\s*\[([^][]+)\]|,([^,<>;]+)>\s*{array}\b)[^;=]*;", code
    )
    spans = {each.number.span() for each in lengths if each.number}
    for start, end in [declarator.span("bound"), *(each.span(each.lastindex or 0) for each in declarations)]:
        bound = code[start:end].strip()
        if bound and bound not in names:
            first = code.index(bound, start)
            spans.add((first, first + len(bound)))
    return spans
