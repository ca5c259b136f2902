"""A model as an array in C source, as `xxd -i` and TFLite Micro's generator write it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from allocator.base.errors import InputError
from allocator.base.text import listed
from allocator.formats.c_text import comment, prefix_from
from allocator.formats.files import decode

ENDINGS = (".c", ".cc", ".cpp")
_PER_LINE = 16
_BYTES = [f"0x{byte:02x}," for byte in range(256)]
_IGNORED = re.compile(r'("(?:\\.|[^"\\\n])*")|//[^\n]*|/\*.*?(?:\*/|\Z)|#[ \t]*\w+[^\n]*', re.DOTALL)
_OPENING = re.compile(r"\[[^][;{}]{0,200}\]([^][;{}=]{0,200})=\s*\{")
_NAME = re.compile(r"([^;{}]*?)\b([A-Za-z_]\w*)\s*\Z", re.ASCII)
_LENGTH = re.compile(
    r"\b(unsigned int|unsigned|int|size_t|u?int32_t)\s+(\w{1,200})\s*=\s*"
    r"(0[xX][\da-fA-F]{1,12}|[1-9]\d{0,11}|sizeof)",
    re.ASCII,
)
_SECTION = re.compile(r'\bsection\s*\(\s*"([\w.$-]{1,200})"\s*\)', re.ASCII)
_USUAL_WORDS = """const constexpr extern static std unsigned char uint8_t alignas _Alignas __attribute__
    aligned section used"""


@dataclass(frozen=True)
class Declaration:
    array: str
    length: str
    length_type: str = "unsigned int"
    section: str = ""
    dropped: tuple[str, ...] = ()
    """What else it had, such as macros, which would mean nothing without its includes."""


def parse(data: bytes) -> tuple[bytes, Declaration]:
    """The one array that holds a TFLite model."""
    text = _IGNORED.sub(lambda match: match[1] or " " + "\n" * match[0].count("\n"), decode(data))
    found = {}
    for opening in _OPENING.finditer(text):
        first = [_byte(item) for item in text[opening.end() : opening.end() + 2000].split(",")[4:8]]
        if first == list(b"TFL3") and (
            name := _NAME.search(text[max(0, opening.start() - 400) : opening.start()])
        ):
            found[name[2]] = opening.end(), f"{name[1]} {opening[1]}"
    if len(found) != 1:
        cause = f"several models, {listed(found)}" if found else "no array of bytes that is a TFLite model"
        raise InputError(f"it has {cause}; give a file with one, as xxd -i writes it")
    ((array, (start, specifiers)),) = found.items()
    if (end := text.find("}", start)) < 0:
        raise InputError(f"the array {array!r} does not end: the file is truncated; copy or export it again")
    model, section = _model(text, start, end), _SECTION.search(specifiers)
    words = re.findall(r"\b[A-Za-z_]\w*", _SECTION.sub("", specifiers), re.ASCII)
    dropped = [word for word in words if word not in _USUAL_WORDS.split()]
    dropped += ["its namespace"] * bool(re.search(r"\bnamespace\b", text[:start]))
    kind, length = _length(text[:start] + text[end:], array, len(model))
    return model, Declaration(array, length, kind, section[1] if section else "", tuple(dropped))


def _length(text: str, array: str, size: int) -> tuple[str, str]:
    """The type and name of the constant that has the array's size."""
    for kind, name, value in _LENGTH.findall(text):
        if re.fullmatch(f"{array}_?(len|length|size)", name, re.IGNORECASE):
            if value != "sizeof" and int(value, 0) != size:
                raise InputError(f"{name!r} is {value}, but the array has {size} bytes; export it again")
            return kind, name
        if value != "sizeof" and int(value, 0) == size:
            return kind, name
    return "unsigned int", f"{array}_len"


def _byte(item: str) -> int | None:
    match = re.fullmatch(r"\s*(0[xX][0-9a-fA-F]{1,2}|0[0-7]{0,3}|[1-9][0-9]{0,2})[uU]?\s*", item)
    value = match and int(match[1], 8 if match[1].isdigit() and match[1][0] == "0" else 0)
    return value if isinstance(value, int) and value < 256 else None


def _model(text: str, start: int, end: int) -> bytes:
    items = text[start:end].rstrip().removesuffix(",").split(",")
    values = {item: _byte(item) for item in set(items)}
    if None in values.values():
        index = next(index for index, item in enumerate(items) if values[item] is None)
        position = start + sum(map(len, items[: index + 1])) + index - len(items[index].lstrip())
        line = text.count("\n", 0, position) + 1
        raise InputError(f"{items[index].strip()[:40]!r} is not a byte", f"line {line}")
    return bytes(values[item] or 0 for item in items)


def render(
    model: bytes, names: Declaration | None, stem: str, arena: int | None, notes: Iterable[str]
) -> str:
    """Without `names`, they are those that `xxd -i` gives a file `stem.tflite`."""
    word = f"{prefix_from(stem).lower()}_tflite"
    names = names or Declaration(word, f"{word}_len")
    numbers = {f"{names.length_type} {names.length}": len(model)}
    numbers |= {} if arena is None else {f"unsigned int {names.array}_arena_size": arena}
    section = names.section and f' __attribute__((section("{names.section}")))'
    rows = (model[start : start + _PER_LINE] for start in range(0, len(model), _PER_LINE))
    return "".join(
        [
            *map(comment, ["Written by tensor-allocator. Plan again instead of editing it.", *notes]),
            "#include <stddef.h>\n#include <stdint.h>\n",
            "#ifndef __cplusplus\n#include <stdalign.h>\n#endif\n\n",
            f"alignas(16) extern const unsigned char {names.array}[];\n",
            *(f"extern const {each};\n" for each in numbers),
            *(f"\nconst {each} = {value};" for each, value in numbers.items()),
            f"\n\nalignas(16) const unsigned char {names.array}[]{section} = {{\n",
            *(f"    {' '.join([_BYTES[byte] for byte in row])}\n" for row in rows),
            "};\n",
        ]
    )
