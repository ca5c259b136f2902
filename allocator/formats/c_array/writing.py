"""Writes a model as C or C++: into the file that it came from, or else as a new file.

The copy of a file has the summary's notes at its top, and these changes:

- The array has the new bytes and bound. Unless it states an alignment of 16 or more, it gets one.
- A constant, macro or function that gave the old length, and is named like one, gives the new one.
- Other files can link to a source file's array and length, unless they were `static` in a source file. An
  array that is writable for no reason, as from `xxd -i`, becomes `const`.
- A source file that lacks `NAME_len` or `NAME_arena_size` gets them.

If C++ is written as `.c`, only the array and its length are kept.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import NamedTuple

from allocator.formats.c_array import SOURCES
from allocator.formats.c_array.array_file import SIGNATURE, ArrayFile
from allocator.formats.c_array.lengths import length_spans
from allocator.formats.c_array.syntax import NAME, is_global, statement_start
from allocator.formats.c_text import comment, prefix_from
from allocator.formats.files import FileName, ending

_ALIGNMENT = 16
_PER_LINE = 16
_BYTES = [f"0x{byte:02x}," for byte in range(256)]
_INCLUDES = "#include <stddef.h>\n#include <stdint.h>\n"
_CONSTANT = re.compile(r"\bconst(?:expr)?\b")
_BYTE_TYPE = re.compile(r"\b(?:unsigned\s+char|uint8_t)\s+\Z")
_LOCAL = re.compile(r"\b(?:static|inline)\b[ \t]*")
_NOT_OF_THE_TYPE = ("const", "constexpr", "extern", "inline", "static", "std")


class _Edit(NamedTuple):
    start: int
    end: int
    text: str


def render(
    path: FileName, model: bytes, original: ArrayFile | None, arena: int | None, notes: Sequence[str]
) -> bytes:
    """The file's bytes. Without an `original`, the names are those that `xxd -i` gives `STEM.tflite`."""
    comments = "".join(map(comment, [SIGNATURE, *notes])) + "\n"
    if original is None:
        array = f"{prefix_from(PurePath(path).stem).lower()}_tflite"
        return (comments + _new_file(model, arena, array, f"unsigned int {array}_len")).encode()
    if not original.compiles_as(path):
        return (comments + _only_the_array(original, model, arena)).encode()
    is_source = ending(path) in SOURCES
    edits = [_Edit(original.gap, original.gap, f"\n{_rows(model)}"), *_aligning(original)]
    edits += _renewing(original, len(model), arena)
    if is_source:
        edits += _exporting(original, is_cpp=ending(path) != ".c")
        edits.append(_Edit(len(original.text), len(original.text), _missing(original, len(model), arena)))
    ours = original.earlier_notes
    includes = _INCLUDES if is_source and original.is_header else ""
    edits.insert(0, _Edit(0, ours.end() if ours else 0, comments + includes))
    return _edited(original.text, edits).encode(errors="surrogateescape")


def _rows(model: bytes) -> str:
    rows = (model[start : start + _PER_LINE] for start in range(0, len(model), _PER_LINE))
    return "".join(f"    {' '.join([_BYTES[byte] for byte in row])}\n" for row in rows)


def _constant(declaration: str, value: int) -> str:
    """A definition that other files can link to, in both C and C++."""
    return f"\nextern const {declaration};\nconst {declaration} = {value};\n"


def _new_file(model: bytes, arena: int | None, array: str, length: str, attribute: str = "") -> str:
    return (
        f"{_INCLUDES}#ifndef __cplusplus\n#include <stdalign.h>\n#endif\n"
        + _constant(length, len(model))
        + ("" if arena is None else _constant(f"unsigned int {array}_arena_size", arena))
        + f"\nalignas({_ALIGNMENT}) extern const unsigned char {array}[];\n"
        + f"alignas({_ALIGNMENT}) const unsigned char {array}[]{attribute} = {{\n{_rows(model)}}};\n"
    )


def _only_the_array(original: ArrayFile, model: bytes, arena: int | None) -> str:
    """A new file with the original's names, its length's type and its linker section."""
    code, length = original.statements, f"unsigned int {original.name}_len"
    if original.length_variables:
        name = original.length_variables[0]
        words = NAME.findall(code, statement_start(code, name.start()), name.end())
        length = " ".join(word for word in words if word not in _NOT_OF_THE_TYPE)
    declaration = original.text[statement_start(code, original.declarator.start()) : original.gap]
    section = re.search(r'\bsection\s*\(\s*"[\w.$-]+"\s*\)', declaration, re.ASCII)
    attribute = f" __attribute__(({section[0]}))" if section else ""
    return _new_file(model, arena, original.name, length, attribute)


def _edited(text: str, edits: Sequence[_Edit]) -> str:
    pieces, position = [], 0
    newline = "\r\n" if "\r\n" in text else "\n"
    for edit in sorted(edits, key=lambda edit: (edit.start, edit.end)):
        pieces += [text[position : edit.start], edit.text.replace("\n", newline)]
        position = edit.end
    return "".join([*pieces, text[position:]])


def _aligning(original: ArrayFile) -> Iterator[_Edit]:
    code, end = original.statements, original.declarator.start("initialiser")
    stated = re.findall(r"align\w*\s*\(\s*(\d{1,9})", code[statement_start(code, end) : end], re.IGNORECASE)
    if max(map(int, stated), default=0) < _ALIGNMENT:
        # Unlike alignas, this means the same in C and C++, and may differ from a header's declaration.
        yield _Edit(end, end, f" __attribute__((aligned({_ALIGNMENT})))")


def _renewing(original: ArrayFile, size: int, arena: int | None) -> Iterator[_Edit]:
    """Edits that put the new length, and the new arena if we wrote the old one, wherever they are stated."""
    for start, end in length_spans(original.code, original.declarator, original.lengths):
        yield _Edit(start, end, str(size))
    if arena is not None and (earlier := original.earlier_arena):
        yield _Edit(*earlier.span(1), str(arena))


def _exporting(original: ArrayFile, *, is_cpp: bool) -> Iterator[_Edit]:
    """Edits with which other files can link to the array and its length, unless a source file hid them."""
    code, array = original.statements, original.declarator.start("name")
    names = {array: original.name} | {each.start(): each[0] for each in original.length_variables}
    for position, name in names.items():
        start = statement_start(code, position)
        local = list(_LOCAL.finditer(code, start, position))
        is_member = code[start:position].endswith("::") or not is_global(code, position)
        is_exported = re.search(rf"\bextern\b[^;{{}}]*\b{name}\b", code)
        if is_member or is_exported or (local and not original.is_header):
            continue
        yield from (_Edit(*each.span(), "") for each in local)
        linkage = "extern " if is_cpp else ""
        if constant := _CONSTANT.search(code, start, position):
            yield _Edit(constant.start(), constant.start(), linkage)
        elif position == array and (writable := _needlessly_writable(original, start)):
            yield _Edit(writable.start(), writable.start(), f"{linkage}const ")
    if original.is_header:
        for once in re.finditer(r"#[ \t]*pragma[ \t]+once", original.code):
            yield _Edit(*once.span(), "")


def _needlessly_writable(original: ArrayFile, start: int) -> re.Match[str] | None:
    """The array's type if, as from `xxd -i`, it would be copied to RAM though nothing here needs that."""
    uses = re.findall(rf"(\bsizeof[\s(]*)?\b{original.name}\b", original.code)
    if uses.count("") > 1 or original.own_includes:
        return None
    return _BYTE_TYPE.search(original.statements, start, original.declarator.start())


def _missing(original: ArrayFile, size: int, arena: int | None) -> str:
    """Definitions of the length and the arena's size, where the file has none."""
    wanted = {"len": None if original.length_variables else size, "arena_size": arena}
    taken = set(NAME.findall(original.code))
    return "".join(
        _constant(f"unsigned int {original.name}_{suffix}", value)
        for suffix, value in wanted.items()
        if value is not None and f"{original.name}_{suffix}" not in taken
    )
