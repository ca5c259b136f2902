"""The C or C++ file around a model's array."""

import re
from dataclasses import dataclass
from functools import cached_property

from allocator.formats.c_array.lengths import Length
from allocator.formats.c_array.syntax import NAME, is_global, without_directives
from allocator.formats.files import FileName, ending

SIGNATURE = "Written by tensor-allocator. Plan again instead of editing it."
_OUR_COMMENTS = re.compile(rf"/\* {SIGNATURE} \*/\r?\n(?:/\*[^*]*\*/\r?\n)*(?:\r?\n)?")
_ONLY_CPP = re.compile(r"::|\b(?:namespace|constexpr|class|template)\b|<c[a-z]+>")


@dataclass(frozen=True)
class ArrayFile:
    """A file with the model's bytes cut out of it. All matches and positions refer to what is left."""

    text: str
    code: str
    """The text with its comments and quotations blanked."""
    declarator: re.Match[str]
    """The array's `name` and `bound`, and the start of its `initialiser`."""
    gap: int
    """The position at which the model's bytes were."""
    size: int
    lengths: tuple[Length, ...]
    is_header: bool

    @property
    def name(self) -> str:
        return self.declarator["name"]

    @cached_property
    def statements(self) -> str:
        """The code with its preprocessor lines blanked too."""
        return without_directives(self.code)

    @cached_property
    def length_variables(self) -> list[re.Match[str]]:
        """The names of the lengths that are global variables, and not macros, members or functions."""
        code = self.statements
        names = [each.name for each in self.lengths if code.startswith(each.name[0], each.name.start())]
        return [n for n in names if is_global(code, n.start()) and code[n.end() :].lstrip()[:1] != "("]

    @property
    def own_includes(self) -> list[str]:
        """The headers that it includes in quotation marks."""
        return re.findall(r'^[ \t]*#[ \t]*include[ \t]*"([^"\r\n]+)"', self.text, re.MULTILINE)

    @property
    def earlier_notes(self) -> re.Match[str] | None:
        """The comments at the top, if we wrote this file."""
        return _OUR_COMMENTS.match(self.text)

    @property
    def earlier_arena(self) -> re.Match[str] | None:
        """The definition of the arena's size, if we wrote it."""
        definition = rf"\nconst unsigned int {self.name}_arena_size = (\d+);"
        return self.earlier_notes and re.search(definition, self.code)

    def compiles_as(self, path: FileName) -> bool:
        """Whether its text is valid in the language that the path's ending names."""
        lacks_alignas = "alignas" in NAME.findall(self.code) and "<stdalign.h>" not in self.code
        needs_cpp = lacks_alignas or _ONLY_CPP.search(self.code) or "=" not in self.declarator["initialiser"]
        return ending(path) != ".c" or not needs_cpp
