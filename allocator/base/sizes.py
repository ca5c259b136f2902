"""Sizes as people write them: `4096`, `0x1000`, `4K`, `1.5 MiB`."""

import re
import reprlib
from fractions import Fraction

from allocator.base.errors import InputError

SIZE_PATTERN = r"^\s*(0[xX][0-9a-fA-F]+|\d+(\.\d+)?\s?([kKmMgGtT]([iI][bB]?)?|[bB]([yY][tT][eE][sS]?)?)?)\s*$"
"""The pattern of a size, for JSON Schema, which cannot ignore case."""
_SIZE = re.compile(r"(\d{1,30}(?:\.\d{1,30})?)\s?(?:([kmgt])(ib?|b)?|b|bytes?)?", re.IGNORECASE | re.ASCII)
_HEXADECIMAL = re.compile(r"0x[0-9a-f]{1,30}", re.IGNORECASE | re.ASCII)


def parse_size(text: str) -> int:
    """Reads a size. `K` and `KiB` are 1024 bytes; `KB` is refused, since people mean different things by it.

    >>> parse_size("1.5K")
    1536
    """
    text = text.strip()
    if _HEXADECIMAL.fullmatch(text):
        return int(text, 16)
    if not (match := _SIZE.fullmatch(text)):
        raise InputError(f"must be a size such as 4096, 256K or 1MiB, not {reprlib.repr(text)}")
    number, prefix, unit = match.groups("")
    power = "KMGT".index(prefix.upper()) + 1 if prefix else 0
    if unit.lower() == "b":
        raise InputError(
            f"is ambiguous: write {number}{prefix.upper()}iB for powers of 1024, or the number of bytes, "
            f"not {text!r}"
        )
    if not prefix and re.fullmatch(r"\d{1,3}\.\d{3}", number):
        raise InputError(f"is ambiguous: write {text!r} without the point")
    size = Fraction(number) * 1024**power
    if size.denominator != 1:
        raise InputError(f"must be a whole number of bytes, not {text!r}")
    return int(size)
