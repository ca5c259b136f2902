"""Users' text as identifiers, strings and comments in C, where it can mean nothing else."""

import re
import textwrap

_LONGEST_IDENTIFIER = 96
_LONGEST_STRING = 4095
"""The most bytes in a string literal. C99 promises no more."""
_COMMENT_WIDTH = 96


def identifier(name: str) -> str:
    return re.sub("[^A-Za-z0-9]+", "_", name)[:_LONGEST_IDENTIFIER].strip("_").upper()


def prefix_from(text: str) -> str:
    word = identifier(text)
    return word if word[:1].isalpha() else f"PLAN_{word}".rstrip("_")


def string(name: str) -> str:
    return f'"{_escaped(name)}"'


def comment(text: str) -> str:
    lines = [
        line
        for paragraph in text.split("\n")
        for line in textwrap.wrap(
            _escaped(paragraph), _COMMENT_WIDTH, break_long_words=False, break_on_hyphens=False
        )
    ]
    return "/* " + "\n   ".join(lines) + " */\n"


def _escaped(text: str) -> str:
    """Escapes `?` against trigraphs, and `*` so that no comment begins or ends."""
    data = text.encode(errors="backslashreplace")[:_LONGEST_STRING]
    return re.sub(rb'[^ -~]|["\\?*]', lambda match: b"\\%03o" % match[0][0], data).decode()
