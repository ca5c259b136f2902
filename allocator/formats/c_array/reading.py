"""Finds the one model in a C or C++ file, and reads its bytes."""

import re

from allocator.base.errors import InputError
from allocator.base.text import listed
from allocator.formats.c_array.array_file import ArrayFile
from allocator.formats.c_array.lengths import lengths_in
from allocator.formats.c_array.syntax import code_of, statement_start, without_directives
from allocator.formats.files import decode

_FIRST_BYTES = re.compile(r"\{((?:[^,;{}]*,){8})")
_BYTE = re.compile(r"\s*(0[xX][0-9a-fA-F]{1,2}|0[0-7]{0,3}|[1-9][0-9]{0,2})[uU]?\s*")
_NAMED = r"\b(?P<name>[A-Za-z_]\w*+)"
_DECLARATORS = [
    re.compile(_NAMED + r"\s*\[(?P<bound>[^][]*)\][^][=]*?(?P<initialiser>\s*=?\s*)\Z"),
    re.compile(
        rf"\barray\s*<[^,<>]+,(?P<bound>[^<>]+)>\s*(?:const\s+)?(?:\w+::)*{_NAMED}"
        r"[^=]*?(?P<initialiser>\s*=?\s*)\Z"
    ),
    re.compile(_NAMED + r"(?P<bound>)(?P<initialiser>\s*=\s*(?:std::)?to_array\s*<[^<>]+>\s*\(\s*)\Z"),
]
"""What may stand before the opening brace: a plain array, a `std::array`, or a call of `std::to_array`."""
_LONGEST_DECLARATION = 500


def parse(data: bytes, *, is_header: bool = False) -> tuple[bytes, ArrayFile]:
    """The one TFLite model that the file holds, and the rest of the file."""
    text = decode(data, errors="surrogateescape")  # A comment may be in any encoding, and is written back.
    code = code_of(text)
    plain = without_directives(code)
    declarator, start = _only_model(plain)
    if (end := plain.find("}", start)) < 0:
        cause = (
            f"the array {declarator['name']!r} does not end: the file is truncated; copy or export it again"
        )
        raise InputError(cause)
    if (directive := code.find("#", start, end)) >= 0:
        cause = "the array's bytes depend on the preprocessor; leave only those of one model"
        raise InputError(cause, _line(text, directive))
    model = _bytes(plain, start, end)
    rest = code[:start] + code[end:]
    lengths = tuple(lengths_in(rest, declarator, len(model)))
    return model, ArrayFile(
        text[:start] + text[end:], rest, declarator, start, len(model), lengths, is_header
    )


def _line(text: str, position: int) -> str:
    number = text.count("\n", 0, position) + 1
    return f"line {number}"


def _only_model(code: str) -> tuple[re.Match[str], int]:
    """The declarator of the model's array, and where its bytes start."""
    starts = [
        first.start(1)
        for first in _FIRST_BYTES.finditer(code)
        if [_byte(item) for item in first[1].split(",")[4:8]] == list(b"TFL3")
    ]
    if not starts:
        raise InputError("it has no array of bytes that is a TFLite model; write one with xxd -i")
    declarators = [_declarator(code, start) for start in starts]
    # Under #if, another definition of the same name may be the one that is compiled, whatever it holds.
    namesakes = re.finditer(rf"\b({declarators[0]['name']})\s*\[[^][]*\][\w\s()]*=\s*[{{;]", code)
    found = {each.start(): each[1] for each in namesakes}
    found |= {each.start("name"): each["name"] for each in declarators}
    if len(found) > 1:
        models = listed(f"{found[position]} on {_line(code, position)}" for position in sorted(found))
        raise InputError(f"it has several models, {models}; give a file with only the one that you build")
    return declarators[0], starts[0]


def _declarator(code: str, start: int) -> re.Match[str]:
    before = code[: start - 1]
    if before.rstrip().endswith("{"):  # A std::array may have two pairs of braces.
        before = before.rstrip()[:-1]
    first = max(statement_start(before, len(before)), len(before) - _LONGEST_DECLARATION)
    for form in _DECLARATORS:
        if declarator := form.search(before, first):
            return declarator
    cause = "the model is not in an array or a std::array; declare it as const unsigned char NAME[]"
    raise InputError(cause, _line(code, start))


def _byte(item: str) -> int | None:
    if not (match := _BYTE.fullmatch(item)):
        return None
    is_octal = match[1].isdigit() and match[1].startswith("0")
    value = int(match[1], 8 if is_octal else 0)
    return value if value < 256 else None


def _bytes(code: str, start: int, end: int) -> bytes:
    items = code[start:end].rstrip().removesuffix(",").split(",")
    values = {item: _byte(item) for item in set(items)}
    if None in values.values():
        index = next(index for index, item in enumerate(items) if values[item] is None)
        position = start + sum(map(len, items[: index + 1])) + index - len(items[index].lstrip())
        raise InputError(f"{items[index].strip()[:40]!r} is not a byte", _line(code, position))
    return bytes(values[item] or 0 for item in items)
