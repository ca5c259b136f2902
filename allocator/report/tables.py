"""Tables for a terminal or a spreadsheet, in which any name stays harmless text."""

import unicodedata
from collections.abc import Mapping, Sequence
from fractions import Fraction
from math import ceil

from allocator.base.text import formulas_among, number, printable
from allocator.formats.csv import csv_table
from allocator.problem.plan import Plan


def percent(gap: float | None) -> str:
    """A gap as a percentage, rounded up so that only a closed gap reads 0%."""
    if gap is None:
        return "-"
    return f"{ceil(Fraction(str(gap)) * 10_000) / 100:.2f}%" if gap else "0%"


def aligned(rows: Sequence[Sequence[str]], sides: str) -> str:
    """The rows in aligned columns. `sides` has `<` or `>` for each column."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]

    def padded(cell: str, width: int, side: str) -> str:
        return f"{cell:{side}{width - _width(cell) + len(cell)}}"

    return "\n".join("  ".join(map(padded, row, widths, sides)).rstrip() for row in cells)


def _width(text: str) -> int:
    wide = sum(unicodedata.east_asian_width(character) in "WF" for character in text)
    return len(text) + wide - sum(bool(unicodedata.combining(character)) for character in text)


def spreadsheet(rows: Sequence[Mapping[str, object]]) -> str:
    """The rows as CSV. Text that a spreadsheet would run as a formula gets an apostrophe before it."""

    def cell(value: object) -> object:
        if not isinstance(value, str):
            return "" if value is None else value
        text = printable(value)
        return f"'{text}" if formulas_among([text]) else text

    return csv_table.render(list(rows[0]), [[str(cell(row[key])) for row in rows] for key in rows[0]])


def front(plans: Sequence[Plan], pools: Sequence[str]) -> str:
    """A table of a front's points, and how much slower each is than the fastest. Several `pools` show too."""
    fastest = min(plan.cycles or 0 for plan in plans)
    shown = pools if len(pools) > 1 else ()
    rows = [["Point", "Peak", "Cycles", "Slower by", "Proved", *shown]]
    for index, plan in enumerate(plans, 1):
        slower = ((plan.cycles or 0) - fastest) / fastest if fastest else None
        sizes = [number(plan.pools.get(pool)) for pool in shown]
        proved = "yes" if plan.explanation and plan.explanation.proved else "no"
        rows.append([str(index), number(plan.peak), number(plan.cycles), percent(slower), proved, *sizes])
    legend = "Proved: no plan takes fewer cycles without more memory."
    return f"{aligned(rows, '>' * len(rows[0]))}\n\n{legend}"
