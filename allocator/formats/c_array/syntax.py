"""As much of C's and C++'s syntax as it takes to find an array and its length."""

import re

NAME = re.compile(r"\b[A-Za-z_]\w*")
NUMBER = re.compile(r"(?<![\w.'])(0[xX][\da-fA-F']{1,20}|[1-9][\d']{0,20})(?=[uUlLzZ]{0,3}(?![\w.']))")
"""A positive integer, without its suffix."""
DIRECTIVE = r"#(?:\\\r?\n|[^\r\n])*"
_NOT_CODE = re.compile(
    r"""//[^\r\n]*|/\*.*?(?:\*/|\Z)|"(?:\\.|[^"\\\r\n])*"|'(?:\\.|[^'\\\r\n])'""", re.DOTALL
)
_BRACE = re.compile(r"(\b(?:namespace\b[\w\s:]{0,200}|extern\s+))?\{|\}")


def code_of(text: str) -> str:
    """The text with spaces for its comments and quotations, so that every position stays the same."""
    return _NOT_CODE.sub(_blank, text)


def without_directives(code: str) -> str:
    return re.sub(DIRECTIVE, _blank, code)


def _blank(match: re.Match[str]) -> str:
    return re.sub(r"[^\r\n]", " ", match[0])


def value_of(number: re.Match[str]) -> int:
    digits = number[0].replace("'", "")
    return int(digits.removeprefix("0x").removeprefix("0X") or "0", 10 if digits.isdigit() else 16)


def statement_start(code: str, position: int) -> int:
    """Where the declaration that holds the position begins, in code that has no directives."""
    return max(code.rfind(mark, 0, position) for mark in ";{}") + 1


def is_global(code: str, position: int) -> bool:
    """Whether only namespaces and `extern "C"` enclose the position, in code that has no directives."""
    enclosing: list[bool] = []
    for brace in _BRACE.finditer(code, 0, position):
        if brace[0] != "}":
            enclosing.append(brace[1] is not None)
        elif enclosing:
            enclosing.pop()
    return all(enclosing)
