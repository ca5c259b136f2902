"""JSON as text: read strictly and with exact numbers, written with one item of a list to a line.

A whole number may be written as `4096.0` or `4e3`. Comments, trailing commas and repeated keys are refused.
A fraction with no exact decimal, such as a third, is rounded up when it is written, with a warning.
"""

import json
import re
import reprlib
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from decimal import ROUND_CEILING, Context, Decimal, Inexact
from fractions import Fraction
from itertools import chain
from json.encoder import encode_basestring_ascii
from numbers import Integral, Real
from typing import Any

import numpy as np

from allocator.base.errors import AllocatorWarning, InputError
from allocator.formats.files import decode, error_context
from allocator.problem.columns import Columns
from allocator.problem.declarations import Field, declared

MOST_DEPTH = 100
MOST_DIGITS = 100
_BATCH = 4096
_FORMS: dict[type | None, str] = {str: "%s", int: "%s", tuple: "[%s, %s]"}

_TOKEN = re.compile(r'("(?:[^"\\]++|\\.)*+")(\s*+:)?|[\[\]{}]|-?\d[\d.eE+-]*+')
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


def parse(data: bytes | str, file: str = "") -> object:
    """Reads a document. A number that no `float` prints as becomes a `Decimal`, so that none is rounded."""
    with error_context(file):
        text = data if isinstance(data, str) else decode(data)
        try:
            document = json.loads(text, object_pairs_hook=_object, parse_float=_number)
        except json.JSONDecodeError as error:
            raise _syntax_error(error) from None
        except (ValueError, RecursionError):
            _scan(text)
            raise InputError("it is nested too deeply") from None
        if _SURROGATE.search(text):
            _scan(text)
        return document


def _object(pairs: list[tuple[str, object]]) -> dict[str, object]:
    found = dict(pairs)
    if len(found) < len(pairs):
        raise ValueError
    return found


def _too_long(number: str) -> bool:
    return len(number) > MOST_DIGITS or len(number.lower().partition("e")[2].lstrip("+-0")) > 3


def _number(text: str) -> float | Decimal:
    if _too_long(text):
        raise ValueError
    rounded = float(text)
    return rounded if repr(rounded) == text or Decimal(repr(rounded)) == Decimal(text) else Decimal(text)


def _scan(text: str) -> None:
    """Finds the line of a fault that the parser notices but cannot place."""
    open_keys: list[set[str]] = []
    for match in _TOKEN.finditer(text):
        token, fault = match[0], None
        if token in "[{":
            open_keys.append(set())
            if len(open_keys) > MOST_DEPTH:
                fault = f"it is nested more than {MOST_DEPTH} levels deep"
        elif token in "]}":
            del open_keys[-1:]
        elif match[1]:
            fault = _string_fault(match[1], open_keys[-1] if match[2] and open_keys else None)
        elif _too_long(token):
            fault = f"the number {reprlib.repr(token)} is too long or too large"
        if fault:
            line = text.count("\n", 0, match.start()) + 1
            raise InputError(fault, f"line {line}")


def _string_fault(token: str, keys: set[str] | None) -> str | None:
    string = json.loads(token) if "\\" in token else token[1:-1]
    if not string.isascii() and re.search("[\ud800-\udfff]", string):
        return f"the string {reprlib.repr(string)} holds half of a surrogate pair, which is not text"
    if keys is not None:
        if string in keys:
            return f"the key {reprlib.repr(string)} is repeated"
        keys.add(string)
    return None


def _syntax_error(error: json.JSONDecodeError) -> InputError:
    text, at = error.doc, error.pos
    before, rest = text[:at].rstrip(), text[at:].lstrip()
    if not text.strip():
        return InputError("it is empty")
    if rest.startswith(("//", "/*", "#")):
        cause = "JSON has no comments; remove this one, or put it under the key 'meta'"
    elif "trailing comma" in error.msg or (before.endswith(",") and rest.startswith(("]", "}"))):
        cause = "JSON allows no trailing comma; remove it"
        at = at if rest.startswith(",") else len(before) - 1
    elif not rest:
        cause = "the JSON ends too early; is the file cut short?"
    elif rest.startswith(("'", "\N{LEFT DOUBLE QUOTATION MARK}")):
        cause = 'JSON strings need straight double quotes (")'
    else:
        expected = error.msg.removesuffix(" at").removesuffix(" starting")
        cause = f"this is not valid JSON: {expected[0].lower()}{expected[1:]}"
    place = json.JSONDecodeError("", text, at)
    return InputError(cause, f"line {place.lineno}, column {place.colno}")


def render(document: Mapping[str, object], nested: Collection[str] = ()) -> str:
    """Writes a document with one key to a line, and one line to each object in a list or in `Columns`.

    That makes it easy to read, search and compare. The objects under the `nested` keys are written alike.
    """
    parts, separator = ["{\n"], ""
    for key, value in document.items():
        parts += [separator, f"  {_inline(key)}: "]
        if isinstance(value, Columns):
            parts += ["[\n    ", *_column_lines(value), "\n  ]"]
        elif key in nested and isinstance(value, dict):
            parts.append(render(value).rstrip().replace("\n", "\n  "))
        elif isinstance(value, list) and value and isinstance(value[0], dict):
            parts += ["[\n    ", _lines(value), "\n  ]"]
        else:
            parts.append(_inline(value))
        separator = ",\n"
    return "".join([*parts, "\n}\n"])


_plain = json.JSONEncoder(check_circular=False).encode


def _column_lines(objects: Columns[Any]) -> Iterator[str]:
    """Writes objects of names, integers and pairs without making them. Their first field is required."""
    kind: Any = objects.kind  # mypy takes no class for hashable.
    for start in range(0, len(objects), _BATCH):
        batch = objects.take(np.arange(start, min(start + _BATCH, len(objects))))
        forms, cells = [], list[Iterable[object]]()
        for key, field in declared(kind).items():
            form, given = f', "{key}": {_FORMS[field.type.ranged]}', batch.given(field.name)
            if given.all():
                forms.append(form)
                cells += _cells(batch, field)
            elif given.any():
                texts = map(form.__mod__, zip(*_cells(batch.take(given), field), strict=True))
                forms.append("%s")
                cells.append([next(texts) if is_given else "" for is_given in given.tolist()])
        lines = ",\n    ".join(["{" + "".join(forms).removeprefix(", ") + "}"] * len(batch))
        yield (",\n    " if start else "") + lines % tuple(chain.from_iterable(zip(*cells, strict=True)))


def _cells(objects: Columns[Any], field: Field) -> list[Iterable[object]]:
    """What fills each placeholder of a field's form."""
    if field.type.ranged is tuple:
        return [side.tolist() for side in objects.spans(field.name)]
    values = objects.values(field.name)
    return [map(encode_basestring_ascii, values) if field.type.ranged is str else values]


def _lines(items: list[dict[str, object]]) -> str:
    """Encodes the objects in one call, which is three times as fast, if the text shows where each begins."""
    with suppress(TypeError, RecursionError):
        text = _plain(items)[1:-1].replace('}, {"', '},\n    {"')
        if all(items) and text.count("\n") == len(items) - 1:
            return text
    return ",\n    ".join(map(_inline, items))


def _inline(value: object, depth: int = 0) -> str:
    try:
        return _plain(value)
    except (TypeError, RecursionError):  # Exact numbers, which the encoder cannot write, are within.
        if depth > MOST_DEPTH:
            raise InputError(f"a 'meta' is nested more than {MOST_DEPTH} levels deep") from None
    if isinstance(value, Mapping):
        pairs = (f"{_plain(str(key))}: {_inline(item, depth + 1)}" for key, item in value.items())
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(_inline(item, depth + 1) for item in value) + "]"
    if isinstance(value, Fraction):
        return _decimal(value)
    if isinstance(value, Decimal | Integral | Real):
        return str(value)
    raise InputError(f"JSON cannot hold {reprlib.repr(value)}")


def _decimal(value: Fraction) -> str:
    exactly = Context(prec=MOST_DIGITS - 10, traps=[Inexact])
    try:
        return str(exactly.divide(value.numerator, value.denominator))
    except Inexact:
        # Upward, since a stride just under a third would put row 3's window at input row 0.
        rounded = Context(prec=16, rounding=ROUND_CEILING).divide(value.numerator, value.denominator)
        message = f"{value} has no exact decimal form, and is written as {rounded}"
        warnings.warn(message, AllocatorWarning, stacklevel=2)
        return str(rounded)
