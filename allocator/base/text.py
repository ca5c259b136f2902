"""Names, numbers and lists as people read them, in messages, tables and pictures alike."""

from collections.abc import Iterable, Sequence
from fractions import Fraction

MOST_LISTED = 6
_LONGEST_NAME = 64


def printable(text: str) -> str:
    """Spells out what a terminal would obey or XML forbids, such as an escape or a line break."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def shortened(name: str) -> str:
    """Cuts the middle out of a long name. Converters join those of fused ops, to hundreds of characters."""
    half = _LONGEST_NAME // 2 - 2
    return name if len(name) <= _LONGEST_NAME else f"{name[:half]}...{name[-half:]}"


def formulas_among(cells: Sequence[str]) -> list[str]:
    """The cells that a spreadsheet would run."""
    everything = "".join(cells)
    signs = tuple(sign for sign in "=+-@" if sign in everything)
    return [cell for cell in cells if cell.lstrip().startswith(signs)] if signs else []


def number(value: float | Fraction | None) -> str:
    if value is None:
        return "-"
    if value == int(value):
        return f"{int(value):,}"
    return f"{float(value):,.2f}".rstrip("0").rstrip(".") if value >= 1 else f"{float(value):.3g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def byte_count(size: int) -> str:
    return counted(size, "byte")


def listed(phrases: Iterable[str], joint: str = "and") -> str:
    """Joins phrases as `a, b and c`, or the first few of many with `and 9 more`."""
    items = list(phrases)
    if len(items) > MOST_LISTED:
        items[MOST_LISTED - 1 :] = [f"{len(items) - MOST_LISTED + 1:,} more"]
    return f"{', '.join(items[:-1])} {joint} {items[-1]}" if len(items) > 1 else "".join(items)
