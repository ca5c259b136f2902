"""Warnings of what a rewritten file lacks, or keeps although it may be true only of the old model."""

import re
from collections.abc import Iterator
from pathlib import PurePath

from allocator.base.text import listed, shortened
from allocator.formats.c_array.array_file import ArrayFile
from allocator.formats.c_array.lengths import is_length_of, length_spans
from allocator.formats.c_array.syntax import NAME, NUMBER, value_of
from allocator.formats.files import FileName

_DEFINED = re.compile(r"\bdefine[ \t]+(\w+)|\b(\w+)\s*(?:\[[^][]*\]\s*)?[={]")
_OF_THE_MODEL = re.compile(r"arena_?size|crc|checksum|hash|digest|md5|sha_?(?:1|256)", re.IGNORECASE)


def warnings_about(path: FileName, model: bytes, original: ArrayFile) -> Iterator[str]:
    """Yields a sentence for each thing that the user should look at in the file that `render` makes."""
    if not original.compiles_as(path):
        yield f"The input is C++, so {PurePath(path).name} has only its array and length; .cc keeps the rest."
        return
    if len(model) != original.size:
        for advice in _about_the_length(original):
            yield f"The model now has {len(model):,} bytes, not {original.size:,}. {advice}"
    if names := _names_that_may_be_stale(original):
        yield f"These are kept as they were, so check them against the planned model: {listed(names)}."


def _about_the_length(original: ArrayFile) -> Iterator[str]:
    if lines := _lines_with_old_length(original):
        yield f"Change these lines if they mean its length: {listed(lines)}."
    bound, lengths = NAME.findall(original.declarator["bound"]), {each.name[0] for each in original.lengths}
    elsewhere = [name for name in bound if name not in lengths] or ([] if lengths else original.own_includes)
    if elsewhere:
        yield f"Change its length where {listed(elsewhere, 'or')} gives it."
    surely = re.compile(f"{original.name}|model|tflite", re.IGNORECASE)
    changed = [each.name[0] for each in original.lengths if each.number]
    if doubtful := [name for name in changed if name not in bound and not surely.search(name)]:
        yield f"These had that length, and were changed with it: {listed(doubtful)}."


def _lines_with_old_length(original: ArrayFile) -> list[str]:
    code, lines = original.code, []
    renewed = length_spans(code, original.declarator, original.lengths)
    for number in NUMBER.finditer(code):
        if value_of(number) == original.size and not any(a <= number.start() < b for a, b in renewed):
            line = code[code.rfind("\n", 0, number.start()) + 1 :].partition("\n")[0]
            lines.append(repr(shortened(" ".join(line.split()))))
    return list(dict.fromkeys(lines))


def _names_that_may_be_stale(original: ArrayFile) -> list[str]:
    """Checksums, the user's own size for the arena, and lengths whose formulas we cannot work out."""
    renewed = {original.name, *(each.name[0] for each in original.lengths)}
    if original.earlier_arena:
        renewed.add(f"{original.name}_arena_size")
    names = dict.fromkeys(macro or variable for macro, variable in _DEFINED.findall(original.code))
    suspects = [name for name in names if _OF_THE_MODEL.search(name) or is_length_of(original.name, name)]
    return [name for name in suspects if name not in renewed]
