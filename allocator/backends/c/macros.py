"""The macros and tables that every header has.

A name always comes last in a macro, after words that begin no other macro, so two kinds of macro
cannot collide. The names themselves appear only escaped, in string literals and comments.

In a macro, a name is upper-case ASCII with `_` for anything else. In a table it is UTF-8, up to 4,095 bytes.
"""

from collections import Counter
from collections.abc import Iterable, Sequence

from allocator.formats.c_text import identifier, string


class Macros:
    """Writes macros and tables whose identifiers start with one prefix."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix

    def preamble(self) -> str:
        return (
            "#include <stdint.h>\n\n#if defined(__GNUC__) || defined(__clang__)\n"
            f"#define {self._prefix}_TABLE static const __attribute__((unused))\n#else\n"
            f"#define {self._prefix}_TABLE static const\n#endif\n"
        )

    def names(self, what: str, names: Sequence[str], **figures: Sequence[int | str]) -> list[str]:
        """A count, the macros of each name, and a table of the names."""
        lines = [f"#define {self._prefix}_{what}_COUNT {len(names)}\n"]
        for index, word in enumerate(_identifiers(names)):
            values = {"ID": index, **{figure: column[index] for figure, column in figures.items()}}
            lines += [
                f"#define {self._prefix}_{what}_{key}_{word} {value}\n" for key, value in values.items()
            ]
        table = self.table("char *const", f"{what.lower()}_names", list(map(string, names)), '""')
        return ["".join(lines), table]

    def table(self, kind: str, name: str, rows: Sequence[str], filler: str) -> str:
        body = "".join(f"    {row},\n" for row in rows) or f"    {filler} /* C has no empty arrays. */\n"
        return f"{self._prefix}_TABLE {kind} {self._prefix.lower()}_{name}[] = {{\n{body}}};\n"


def numbered(names: Iterable[str]) -> dict[str, int]:
    return {name: index for index, name in enumerate(dict.fromkeys(names))}


def _identifiers(names: Sequence[str]) -> list[str]:
    """A C identifier for each name. Those that would look alike all get their index."""
    words = [identifier(name) for name in names]
    counts, unique = Counter(words), []
    for index, word in enumerate(words):
        if not word or counts[word] > 1:
            word = f"{word}_{index}".lstrip("_")
            while word in counts:
                word += f"_{index}"
        unique.append(word)
    return unique
